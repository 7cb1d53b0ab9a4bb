//! Bundles and components. A component is a folder of templates with inputs; a bundle makes stacks and puts
//! components in them.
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
#[cfg(test)]
mod tests;
mod types;
pub(super) mod yaml;

use std::collections::BTreeMap;

pub(crate) use self::component::Component;
use self::definition::STACK_LISTS;
pub(crate) use self::instance::Instance;
use self::instance::MadeStack;
use self::library::Library;
use self::registry::Registry;
use super::Stack;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;

pub(crate) fn is_instance_file(name: &str) -> bool {
    name.ends_with(".tm.yml") || name.ends_with(".tm.yaml")
}

#[derive(Default)]
pub(crate) struct Bundles {
    library: Library,
    registry: Registry,
    /// By the directory of the stack, which may not exist yet.
    claims: BTreeMap<ProjectPath, Vec<Claim>>,
    components: BTreeMap<ProjectPath, Vec<Component>>,
}

/// A `stack` block of a bundle, as one instance evaluates it.
pub(crate) struct Claim {
    instance: usize,
    /// Its place among the stacks of the definition.
    stack: usize,
    /// The expression of its path.
    pub span: Span,
    /// Whether its `condition` holds.
    pub is_wanted: bool,
}

impl Bundles {
    /// The metadata that bundles give the stack in `dir`: each attribute's name, its value, and its expression.
    pub fn metadata(&self, dir: &ProjectPath) -> Vec<(&'static str, Vec<&str>, &Span)> {
        let mut all = Vec::new();
        for claim in self.claims(dir).iter().filter(|claim| claim.is_wanted) {
            let (made, written) =
                (self.made_by(claim), &self.instance(claim).definition.stacks[claim.stack].metadata);
            let lists = made.lists.iter().map(|list| list.iter().map(|entry| &*entry.text).collect());
            let values = [vec![&*made.name], vec![&*made.description]].into_iter().chain(lists);
            let exprs = [&written.name, &written.description].into_iter().chain(&written.lists);
            let attributes = ["name", "description"].into_iter().chain(STACK_LISTS).zip(values).zip(exprs);
            all.extend(
                attributes.filter_map(|((name, value), expr)| Some((name, value, &expr.as_ref()?.span))),
            );
        }
        all
    }

    fn made_by(&self, claim: &Claim) -> &MadeStack {
        let mut stacks = self.instance(claim).stacks.iter();
        stacks.find(|made| made.index == claim.stack).expect("a claim comes from a stack of its instance")
    }

    pub fn instance(&self, claim: &Claim) -> &Instance {
        &self.registry.instances[claim.instance]
    }

    /// All that name `dir` as the path of a stack, even under a false condition.
    pub fn claims(&self, dir: &ProjectPath) -> &[Claim] {
        self.claims.get(dir).map_or(&[], Vec::as_slice)
    }

    /// The first instance's reason for a stack to be in `dir`.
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
