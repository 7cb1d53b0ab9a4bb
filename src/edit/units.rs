//! Works out the stacks that Terragrunt's units become.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::create::{self, Attributes, NewStack, already_there};
use crate::analysis::terraform::UNIT_FILES;
use crate::analysis::terragrunt::{
    StackReader, TemplateCatalog, Unit, UnitDependency, find_units, hidden_units, missing_dependencies,
    module_sources, unfollowed_stack_files,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::git::Ignored;
use crate::base::graph::{Cycle, Graph, Node};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, TERRAGRUNT_STACK_FILE};

/// The stacks to create for Terragrunt's units.
#[derive(Default)]
pub(crate) struct UnitStacks {
    /// The new stacks, in the order of Terramate's messages.
    pub stacks: Vec<NewStack>,
    /// The directories of all units' local sources, which are no root modules.
    pub sources: FxHashSet<ProjectPath>,
    pub warnings: Diagnostics,
}

impl UnitStacks {
    /// Makes a stack for each unit at or below `within` that `is_wanted` and is no stack yet. If the project follows
    /// stack files, also makes one for each of those that is no template.
    pub fn new(
        project: &Project,
        within: &ProjectPath,
        is_wanted: &dyn Fn(&ProjectPath) -> bool,
        attributes: &Attributes,
    ) -> Result<Self, Diagnostics> {
        let ignored = Ignored::new(project.root());
        let is_eligible = |dir: &ProjectPath, file: &str| {
            dir.is_within(within) && is_wanted(dir) && !ignored.contains(&dir.child(file))
        };
        let is_new = |dir: &ProjectPath| project.stack_at(dir.as_str()).is_none();
        let mut stacks = Vec::new();
        if project.settings.follows_stack_files {
            for dir in TemplateCatalog::of(project)
                .live
                .into_iter()
                .filter(|dir| is_eligible(dir, TERRAGRUNT_STACK_FILE) && is_new(dir))
            {
                stacks.push(NewStack::new(project.root(), dir, attributes)?);
            }
        }
        // A unit may depend on one that these generate.
        let with_generated = if stacks.is_empty() { None } else { Some(create::preview(project, &stacks)?) };
        let later = with_generated.as_ref().unwrap_or(project);

        let reader = StackReader::new(later.listed_files());
        let mut units = find_units(later, &reader);
        let sources = module_sources(later, &reader);
        units.retain(|unit| is_eligible(&unit.dir, UNIT_FILES[0]));
        if stacks.is_empty() && units.iter().all(|unit| !unit.errors.is_empty()) {
            units.iter().flat_map(|unit| unit.errors.clone()).collect::<Diagnostics>().or_ok(())?;
        }
        units.retain(|unit| later.stack_at(unit.dir.as_str()).is_none());
        refuse_cycle(&units)?;
        let mut errors: Diagnostics =
            stacks.iter().filter_map(|stack| already_there(project, &stack.dir)).collect();
        for unit in &units {
            errors.extend(already_there(project, &unit.dir));
            let attributes = Attributes { after: after(later, unit), ..attributes.clone() };
            stacks.extend(errors.keep(NewStack::new(project.root(), unit.dir.clone(), &attributes)));
        }
        stacks.sort_by(|a, b| a.dir.cmp(&b.dir));

        let mut warnings: Diagnostics =
            units.iter().flat_map(|unit| unit.warnings().in_stack(&unit.dir)).collect();
        warnings.extend(missing_dependencies(&units));
        warnings.extend(unfollowed_stack_files(project, within));
        let mut hidden = hidden_units(project, within);
        hidden.retain(|dir| is_eligible(dir, UNIT_FILES[0]) && !later.stack_files.defines_units(dir));
        if !hidden.is_empty() {
            let warning = Diagnostic::warning(
                "Terragrunt finds these units, but a hidden directory cannot hold a stack",
            );
            warnings.push(
                warning
                    .note(listing(&hidden))
                    .hint("if they are deployed, rename the directory and try again"),
            );
        }
        errors.or_ok(Self { stacks, sources, warnings })
    }
}

/// The dependencies that `after` can name. It cannot name a stack above or inside this one, or a directory that
/// is no stack. terrace orders by the dependencies themselves, so only Terramate needs the list.
fn after(project: &Project, unit: &Unit) -> Vec<String> {
    let can_be_named = |needed: &&UnitDependency| {
        let is_nested =
            unit.dir.is_within(&needed.dir) || (needed.dir.is_within(&unit.dir) && !unit.dir.is_root());
        let is_stack = match project.stack_at(needed.dir.as_str()) {
            Some(stack) => stack.generated.is_none(),
            None => !needed.is_missing && project.directory(needed.dir.as_str()).is_some(),
        };
        is_stack && !is_nested
    };
    unit.dependencies.iter().filter(can_be_named).map(|needed| needed.dir.to_string()).collect()
}

/// Fails if the dependencies of `units` have a cycle.
fn refuse_cycle(units: &[Arc<Unit>]) -> Result<()> {
    let mut graph = Graph::default();
    let nodes: FxHashMap<_, _> = units.iter().map(|unit| (&unit.dir, graph.add(Node::Item(unit)))).collect();
    for unit in units {
        for needed in unit.dependencies.iter().filter_map(|needed| nodes.get(&needed.dir)) {
            graph.add_edge(*needed, nodes[&unit.dir]);
        }
    }
    let Some(Cycle(cycle)) = graph.find_cycle() else { return Ok(()) };
    let names: Vec<_> = cycle.iter().chain(cycle.first()).map(|unit| unit.dir.as_str()).collect();
    let error =
        Diagnostic::error(format!("the dependencies of units have a cycle: {}", names.join(" needs ")));
    let closing =
        cycle.last().and_then(|last| last.dependencies.iter().find(|needed| needed.dir.as_str() == names[0]));
    Err(match closing {
        Some(needed) => error.at(&needed.span),
        None => error,
    })
}
