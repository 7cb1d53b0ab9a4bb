//! Widens or narrows a selection along the dependencies through which outputs pass.

use std::collections::BTreeSet;

use super::{DeploymentGraph, StateReads};
use crate::analysis::deployments::{Dependencies, DeploymentId, Deployments};
use crate::base::diagnostic::{Diagnostics, Severity};
use crate::base::graph::{Graph, Node};

/// How far dependencies are followed: one step, or all the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Direct,
    All,
}

/// The direction in which dependencies are followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    /// The stacks whose outputs a stack uses.
    Dependencies,
    /// The stacks that use a stack's outputs.
    Dependents,
}

/// The flags such as `--include-all-dependents`.
#[derive(Default)]
pub(crate) struct DependencyFilter {
    /// The related stacks that replace the selection.
    pub only: Option<(Relation, Reach)>,
    /// The related stacks that are added to it.
    pub include: Vec<(Relation, Reach)>,
    /// The related stacks that are then taken out, however indirectly they are related.
    pub exclude: Vec<Relation>,
}

impl DependencyFilter {
    /// Whether the filter can take stacks out of a selection.
    pub fn narrows(&self) -> bool {
        self.only.is_some() || !self.exclude.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.only.is_none() && self.include.is_empty() && self.exclude.is_empty()
    }

    /// The deployments that are selected in place of `start`, sorted, and warnings.
    pub fn apply(
        &self,
        all: &Deployments,
        start: &[DeploymentId],
        dependencies: &Dependencies,
        state_reads: StateReads,
    ) -> Result<(Vec<DeploymentId>, Diagnostics), Diagnostics> {
        let doubts = dependencies.doubts.iter().map(|doubt| doubt.diagnostic.clone());
        let (errors, warnings): (Diagnostics, Diagnostics) =
            doubts.partition(|it| it.severity == Severity::Error);
        errors.or_ok(())?;

        let mut to_dependents = Graph::default();
        for id in all.ids() {
            to_dependents.add(Node::Item(id));
        }
        for dependency in dependencies.iter().filter(|it| it.kind.passes_outputs() && state_reads.counts(it))
        {
            for &owner in &dependency.owners {
                to_dependents
                    .add_edge(DeploymentGraph::node(owner), DeploymentGraph::node(dependency.reader));
            }
        }
        let to_dependencies = to_dependents.reversed();
        let related = |start: &[DeploymentId], relation, reach| -> Vec<DeploymentId> {
            let graph = match relation {
                Relation::Dependencies => &to_dependencies,
                Relation::Dependents => &to_dependents,
            };
            let found = graph.walk(start.iter().copied().map(DeploymentGraph::node), |_| reach == Reach::All);
            found.filter_map(|node| graph.item(node).copied()).collect()
        };

        let mut selected = match self.only {
            Some((relation, reach)) => related(start, relation, reach),
            None => start.to_vec(),
        };
        for &(relation, reach) in &self.include {
            selected.extend(related(start, relation, reach));
        }
        let excluded: BTreeSet<_> =
            self.exclude.iter().flat_map(|&relation| related(&selected, relation, Reach::All)).collect();
        selected.retain(|id| !excluded.contains(id));
        selected.sort_unstable();
        selected.dedup();
        Ok((selected, warnings))
    }
}
