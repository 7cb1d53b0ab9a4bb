//! Infers order from dependencies that no `after` declares, and warns wherever one gives no order.

use super::DeploymentGraph;
use crate::analysis::deployments::{Dependency, DependencyKind, DeploymentId, Deployments, UnresolvedRead};
use crate::base::diagnostic::{Diagnostic, listing};
use crate::base::graph::{Edge, Graph};

/// A dependency that gives no order, so that its reader may run before its owner.
pub(crate) struct Unordered {
    pub kind: DependencyKind,
    /// An error, which a run shows as a warning.
    pub problem: Diagnostic,
}

/// The edges that dependencies add to the declared order, and the dependencies that add none.
#[derive(Default)]
pub(super) struct InferredOrder {
    /// The edges from owners to readers. They close no cycle with one another, or with the declared order.
    pub edges: Vec<Edge>,
    pub unordered: Vec<Unordered>,
}

impl InferredOrder {
    /// Adds `dependencies` to `graph`, which has the declared order. Only those between chosen deployments are
    /// reported.
    ///
    /// Known owners come first. Then come the likely owners of the reads that could not be resolved.
    pub fn new(
        all: &Deployments,
        is_chosen: &[bool],
        mut graph: Graph<DeploymentId>,
        mut dependencies: Vec<&Dependency>,
    ) -> Self {
        // Of the dependencies on a cycle, the last one gives way. A unit or an input fails without its outputs.
        dependencies.sort_by_key(|it| (it.kind == DependencyKind::StateRead, !it.is_certain));
        let unresolved = undeclared_reads(&graph, &dependencies);
        let mut inferred = Self::default();

        let known: Vec<_> =
            dependencies.iter().flat_map(|&it| it.owners.iter().map(move |&owner| (it, owner))).collect();
        for (&(dependency, owner), was_added) in known.iter().zip(inferred.add(&mut graph, &known)) {
            if !was_added && is_chosen[owner] && is_chosen[dependency.reader] {
                inferred.report(dependency, circular(all, dependency, owner));
            }
        }

        let likely: Vec<_> = unresolved
            .iter()
            .flat_map(|&(dependency, read)| {
                read.likely_owners().iter().map(move |&owner| (dependency, owner))
            })
            .collect();
        let mut were_added = &inferred.add(&mut graph, &likely)[..];
        for (dependency, read) in unresolved {
            let (own, rest) = were_added.split_at(read.likely_owners().len());
            were_added = rest;
            // A likely owner that runs after the reader anyway is hardly the one that is meant.
            let is_ordered = own.contains(&true);
            let is_other_chosen = |&owner: &DeploymentId| is_chosen[owner] && owner != dependency.reader;
            if !is_ordered && is_chosen[dependency.reader] && read.possible_owners.iter().any(is_other_chosen)
            {
                inferred.report(dependency, not_understood(all, dependency, read));
            }
        }
        inferred
    }

    /// Puts each reader after the owner unless that closes a cycle, and returns for each whether it did.
    fn add(&mut self, graph: &mut Graph<DeploymentId>, pairs: &[(&Dependency, DeploymentId)]) -> Vec<bool> {
        let edge = |&(dependency, owner): &(&Dependency, DeploymentId)| Edge {
            earlier: DeploymentGraph::node(owner),
            later: DeploymentGraph::node(dependency.reader),
        };
        let edges: Vec<_> = pairs.iter().map(edge).collect();
        let were_added = graph.add_edges_unless_circular(&edges);
        for (edge, &was_added) in edges.into_iter().zip(&were_added) {
            if was_added {
                self.edges.push(edge);
            }
        }
        were_added
    }

    fn report(&mut self, dependency: &Dependency, problem: Diagnostic) {
        self.unordered.push(Unordered { kind: dependency.kind, problem: problem.at(&dependency.span) });
    }
}

/// The unresolved reads, less those whose reader is declared to run after one of the possible owners.
fn undeclared_reads<'d>(
    declared: &Graph<DeploymentId>,
    dependencies: &[&'d Dependency],
) -> Vec<(&'d Dependency, &'d UnresolvedRead)> {
    let mut reads: Vec<_> =
        dependencies.iter().flat_map(|&it| it.unresolved.iter().map(move |read| (it, read))).collect();
    if reads.is_empty() {
        return reads;
    }
    let backwards = declared.reversed();
    reads.retain(|(dependency, read)| {
        let earlier =
            backwards.walk([DeploymentGraph::node(dependency.reader)], |node| !declared.is_gate(node));
        !earlier
            .filter_map(|node| declared.item(node))
            .any(|id| read.possible_owners.binary_search(id).is_ok())
    });
    reads
}

/// The error for a dependency whose edge from `owner` would close a cycle.
fn circular(all: &Deployments, dependency: &Dependency, owner: DeploymentId) -> Diagnostic {
    let reader = &all[dependency.reader].stack.dir;
    let owner = &all[owner].stack.dir;
    let relation = match dependency.kind {
        DependencyKind::StateRead => "whose state it reads",
        DependencyKind::Input => "whose outputs it takes",
        DependencyKind::UnitOutputs | DependencyKind::UnitOrder => "which it depends on",
    };
    Diagnostic::error(format!("{reader} cannot run after {owner}, {relation}: that would close a cycle"))
        .in_stack(reader)
        .hint("it gets the outputs of the run before; `after` chooses which of them runs first")
}

/// The error for a state read whose owner cannot be told.
fn not_understood(all: &Deployments, dependency: &Dependency, read: &UnresolvedRead) -> Diagnostic {
    let others = read.possible_owners.iter().filter(|&&owner| owner != dependency.reader);
    let others: Vec<_> = others.map(|&owner| &all[owner]).collect();
    let remedy = if read.state.has_known_name() {
        "say where these stacks keep their state, in a `deployment` block"
    } else {
        "give what is unknown in `run.env` or a `deployment` block"
    };
    Diagnostic::error("cannot tell whose state this reads, so its stack may run before the state's owner")
        .in_stack(&all[dependency.reader].stack.dir)
        .note(format!("it reads {}, which may be the state of:\n{}", read.state, listing(&others)))
        .hint(format!("name the owner in the stack's `after`, or {remedy}"))
}
