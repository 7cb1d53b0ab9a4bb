//! Widens or narrows a selection along `wants`, shared outputs and state reads.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::groups::Groups;
use super::order::flipped;
use crate::deployments::{Deployment, Deployments, StateGraph};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::globals::Globals;
use crate::project::{Project, Stack};
use crate::terragrunt::Reader;

/// `selected` and all that they want, however indirectly, with warnings.
pub(crate) fn with_wanted<'p>(
    project: &'p Project,
    selected: &[&'p Stack],
) -> Result<(Vec<&'p Stack>, Diagnostics)> {
    let all = project.stacks();
    let mut groups = Groups::new(project);
    // After the stacks come two nodes for each group: one leads to its members, and they lead to the other.
    let mut edges = vec![Vec::new(); all.len()];
    let mut junctions = FxHashMap::default();
    for stack in all {
        for (is_wanted, references) in [(true, &stack.wants), (false, &stack.wanted_by)] {
            for group in groups.named(stack, references)? {
                let junction = *junctions.entry((is_wanted, group)).or_insert(edges.len());
                if junction == edges.len() {
                    edges.push(Vec::new());
                    for member in groups.members(group) {
                        let (from, to) =
                            if is_wanted { (junction, member.index) } else { (member.index, junction) };
                        edges[from].push(to);
                    }
                }
                let (from, to) = if is_wanted { (stack.index, junction) } else { (junction, stack.index) };
                edges[from].push(to);
            }
        }
    }
    let start: Vec<usize> = selected.iter().map(|stack| stack.index).collect();
    let wanted = reach(&edges, &start, Reach::All);
    Ok((stacks_at(project, [start, wanted].concat()), groups.warnings))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Direct,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    /// The stacks whose outputs a stack takes as inputs.
    Dependencies,
    Dependents,
}

#[derive(Default)]
pub(crate) struct DependencyFilter {
    /// Replaces the selection.
    pub only: Option<(Relation, Reach)>,
    pub include: Vec<(Relation, Reach)>,
    pub exclude: Vec<Relation>,
}

impl DependencyFilter {
    pub fn is_empty(&self) -> bool {
        self.only.is_none() && self.include.is_empty() && self.exclude.is_empty()
    }

    /// The indexes of the deployments that are selected now, in order, and warnings.
    pub fn apply(
        &self,
        all: &Deployments,
        start: &[usize],
        reads: Option<&StateGraph>,
    ) -> Result<(Vec<usize>, Diagnostics), Diagnostics> {
        let (of_stacks, warnings) = dependencies(all.project)?;
        let of_deployment = |it: &Deployment| {
            let stacks = of_stacks[it.stack.index].iter().map(|&index| &all.project.stacks()[index]);
            stacks
                .flat_map(|stack| all.counterparts(stack, it.name()))
                .map(|other| other.index)
                .collect::<Vec<_>>()
        };
        let mut dependencies: Vec<_> = all.iter().map(of_deployment).collect();
        let of_units;
        let reads = match reads {
            Some(all_kinds) => all_kinds,
            None => {
                of_units = StateGraph::of_units(all, &Reader::new(all.project.listed_files()));
                &of_units
            }
        };
        reads.output_edges().for_each(|(read, owner)| dependencies[read.reader].push(owner));
        let dependents = flipped(&dependencies);
        let related = |start: &[usize], (relation, how_far)| {
            reach(
                if relation == Relation::Dependencies { &dependencies } else { &dependents },
                start,
                how_far,
            )
        };
        let mut result = self.only.map_or_else(|| start.to_vec(), |only| related(start, only));
        result.extend(self.include.iter().flat_map(|&include| related(start, include)));
        let excluded: rustc_hash::FxHashSet<usize> =
            self.exclude.iter().flat_map(|&relation| related(&result, (relation, Reach::All))).collect();
        result.retain(|index| !excluded.contains(index));
        result.sort_unstable();
        result.dedup();
        Ok((result, warnings))
    }
}

/// For each stack, the indexes of those that its `input` blocks name.
fn dependencies(project: &Project) -> Result<(Vec<Vec<usize>>, Diagnostics), Diagnostics> {
    let globals = Globals::new(project);
    let of_stack = |stack: &Stack| -> Result<(Vec<usize>, Diagnostics)> {
        let (directory, mut found, mut warnings) =
            (project.directory_of(stack), Vec::new(), Diagnostics::default());
        let mut scope = None;
        for input in directory.inputs() {
            let scope = scope.get_or_insert_with(|| globals.as_far_as_possible(directory, &[]).0);
            let id = scope.evaluator().evaluate_string(&input.from_stack_id, "from_stack_id");
            let id = id.map_err(|error| error.in_stack(&stack.dir))?;
            match project.stack_with_id(&id) {
                Some(other) => found.push(other.index),
                None => warnings.push(unknown_id(&id).at(&input.from_stack_id.span).into_warning()),
            }
        }
        Ok((found, warnings))
    };
    let found: Vec<_> = project.stacks().par_iter().map(of_stack).collect();
    let (edges, warnings): (Vec<_>, Vec<_>) =
        found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
    Ok((edges, warnings.into_iter().flatten().collect()))
}

pub(crate) fn unknown_id(id: &str) -> Diagnostic {
    Diagnostic::error(format!("no stack has the id {id:?}"))
}

/// The nodes that at least one edge leads to from `start`.
fn reach(edges: &[Vec<usize>], start: &[usize], how_far: Reach) -> Vec<usize> {
    let (mut is_reached, mut pending) = (vec![false; edges.len()], start.to_vec());
    while let Some(node) = pending.pop() {
        for &next in &edges[node] {
            if !std::mem::replace(&mut is_reached[next], true) && how_far == Reach::All {
                pending.push(next);
            }
        }
    }
    (0..edges.len()).filter(|&node| is_reached[node]).collect()
}

fn stacks_at(project: &Project, mut indexes: Vec<usize>) -> Vec<&Stack> {
    indexes.sort_unstable();
    indexes.dedup();
    indexes.into_iter().filter_map(|index| project.stacks().get(index)).collect()
}
