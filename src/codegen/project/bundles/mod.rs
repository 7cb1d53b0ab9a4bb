//! Evaluates bundles and components. A component is a directory of templates with inputs; a bundle makes stacks and
//! puts components in them. An instance is one use of a bundle.
//!
//! Instances are evaluated when the project loads, since they give stacks their tags and order. A component is
//! evaluated when its stack is rendered.

mod address;
mod blocks;
mod component;
mod definition;
mod inputs;
mod instance;
mod library;
mod load;
mod merge;
mod registry;
mod schedule;
mod stack_lists;
#[cfg(test)]
mod tests;
mod types;
pub(super) mod yaml;

use std::collections::BTreeMap;

pub(crate) use self::component::Component;

pub(crate) use self::instance::Instance;
use self::instance::MadeStack;
use self::library::DefinitionLibrary;
use self::registry::InstanceRegistry;
use super::Stack;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;

/// Whether a file of this name holds a bundle instance in YAML.
pub(crate) fn is_instance_file(name: &str) -> bool {
    name.ends_with(".tm.yml") || name.ends_with(".tm.yaml")
}

/// A project's bundle definitions, evaluated instances and components.
#[derive(Default)]
pub(crate) struct Bundles {
    library: DefinitionLibrary,
    registry: InstanceRegistry,
    /// The claims on each stack directory, which may not exist yet.
    claims: BTreeMap<ProjectPath, Vec<Claim>>,
    /// The components of each stack, by its directory.
    components: BTreeMap<ProjectPath, Vec<Component>>,
}

/// The statement of one instance that there is a stack in some directory: a `stack` block of its bundle, evaluated.
pub(crate) struct Claim {
    /// The index of the instance in the registry.
    instance: usize,
    /// The index of the `stack` block among those of the bundle's definition.
    stack: usize,
    /// The source of the stack's `path`.
    pub span: Span,
    /// Whether the `condition` of the `stack` block holds.
    pub is_wanted: bool,
}

impl Bundles {
    /// The metadata that bundles give the stack in `dir`: each attribute's name, its value, and its expression.
    pub fn metadata(&self, dir: &ProjectPath) -> Vec<(&'static str, Vec<&str>, &Span)> {
        let mut all = Vec::new();
        for claim in self.claims(dir).iter().filter(|claim| claim.is_wanted) {
            let made = self.made_by(claim);
            let written = &self.instance(claim).definition.stacks[claim.stack].metadata;
            if let Some(expr) = &written.name {
                all.push(("name", vec![&*made.name], &expr.span));
            }
            if let Some(expr) = &written.description {
                all.push(("description", vec![&*made.description], &expr.span));
            }
            for ((name, list), (_, expr)) in made.lists.named().into_iter().zip(written.lists.named()) {
                if let Some(expr) = expr {
                    all.push((name, list.iter().map(|entry| &*entry.text).collect(), &expr.span));
                }
            }
        }
        all
    }

    /// The evaluated `stack` block behind `claim`.
    fn made_by(&self, claim: &Claim) -> &MadeStack {
        let mut stacks = self.instance(claim).stacks.iter();
        stacks.find(|made| made.index == claim.stack).expect("a claim comes from a stack of its instance")
    }

    /// The instance that makes `claim`.
    pub fn instance(&self, claim: &Claim) -> &Instance {
        &self.registry.instances[claim.instance]
    }

    /// All claims on a stack in `dir`, even those whose condition is false.
    pub fn claims(&self, dir: &ProjectPath) -> &[Claim] {
        self.claims.get(dir).map_or(&[], Vec::as_slice)
    }

    /// The first claim on a stack in `dir` whose condition holds, or `None` if no bundle makes that stack.
    pub fn maker(&self, dir: &ProjectPath) -> Option<&Claim> {
        self.claims(dir).iter().find(|claim| claim.is_wanted)
    }

    /// The stacks that instances make, whether they exist or not, sorted by path.
    pub fn made(&self) -> impl Iterator<Item = (&ProjectPath, &Claim)> {
        self.claims.iter().filter_map(|(dir, all)| Some((dir, all.iter().find(|claim| claim.is_wanted)?)))
    }

    /// The stack's own components, then those of its bundles.
    pub fn components(&self, stack: &Stack) -> &[Component] {
        self.components.get(&stack.dir).map_or(&[], Vec::as_slice)
    }
}
