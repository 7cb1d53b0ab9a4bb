//! Works out how the plans of one review affect each other: whose outputs a stack is planned with, and which readers a
//! plan would break.
//!
//! A *producer* is a stack whose outputs another reads, and that other stack is its *reader*.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Planner;
use super::raw_plan::RawPlan;
use crate::analysis::deployments::{Dependency, DependencyKind, DeploymentId};
use crate::base::diagnostic::{Diagnostic, Result, listing};
use crate::base::graph::{Earlier, Graph, Node, Outcome, Position, Schedule};
use crate::deploy::operation::targets::{DeployTarget, SourceTree};
use crate::deploy::preview::{PlannedOutputs, UnitOutputs, Upstreams};
use crate::deploy::review::Status;
use crate::deploy::stack::state_move::FormerDeployment;

/// For each deployment of `tree`, the deployments that read its outputs.
pub(super) fn readers_by_owner(tree: &SourceTree) -> FxHashMap<DeploymentId, Vec<DeploymentId>> {
    let mut readers: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (dependency, owner) in tree.dependencies().edges().filter(|(it, _)| it.kind.passes_outputs()) {
        let known = readers.entry(owner).or_default();
        if known.last() != Some(&dependency.reader) {
            known.push(dependency.reader);
        }
    }
    readers
}

/// The order of the plans. Planning changes nothing, so a stack waits only for those whose outputs it reads.
pub(super) struct ReadOrder(Schedule<Position>);

/// Builds the [`ReadOrder`] of the planner's targets.
pub(super) fn order_of_reads(planner: &Planner) -> ReadOrder {
    let mut graph = Graph::default();
    let nodes: Vec<_> =
        planner.targets.schedule.positions().map(|position| graph.add(Node::Item(position))).collect();
    for position in planner.targets.schedule.positions() {
        for producer in planner.producers(position) {
            graph.add_edge(nodes[producer.position], nodes[position]);
        }
    }
    ReadOrder(Schedule::new(graph, |_| true).expect("each edge leads to a later position"))
}

impl ReadOrder {
    /// Calls `work` with the position of each target, on up to `threads` threads.
    pub fn run(&self, threads: usize, work: impl Fn(Position, Earlier) -> Outcome + Sync) {
        self.0.run(threads, |own, earlier| work(self.0.items()[own], earlier));
    }
}

/// A stack that is applied before a reader of its outputs.
pub(super) struct Producer<'a> {
    pub position: Position,
    /// The producer's id in the reader's own source tree.
    pub id: DeploymentId,
    /// How the reader depends on it.
    pub read: &'a Dependency,
}

impl<'a> Planner<'a> {
    /// The targets whose outputs the one at `position` reads, and that come before it in the order.
    pub(super) fn producers(&self, position: Position) -> Vec<Producer<'a>> {
        let DeployTarget { tree, deployment, .. } = &self.targets.list[position];
        let mut producers = Vec::new();
        for read in tree.dependencies().of(deployment.id).iter().filter(|it| it.kind.passes_outputs()) {
            for &id in &read.owners {
                let earlier = self.targets.position_of(&tree.selection.all[id]).filter(|it| *it < position);
                producers.extend(earlier.map(|position| Producer { position, id, read }));
            }
        }
        producers
    }

    /// The planned outputs that differ, for this stack, from what it would read today.
    pub(super) fn upstreams(&self, position: Position) -> Upstreams {
        let mut upstreams = Upstreams::new();
        for producer in self.producers(position) {
            let Some(planned) = self.raw_plan(producer.position).and_then(|it| it.outputs.as_ref()) else {
                continue;
            };
            if !planned.has_state || planned.changed_among(producer.read.used.as_deref()).next().is_some() {
                upstreams.insert(producer.id, planned.clone());
            }
        }
        upstreams
    }

    /// The planned outputs of the units that this one depends on, directly or through others of the review.
    pub(super) fn unit_outputs(&self, position: Position) -> UnitOutputs {
        let mut outputs = UnitOutputs::new();
        let mut seen = FxHashSet::default();
        let mut pending = vec![position];
        while let Some(reader) = pending.pop() {
            for producer in self.producers(reader) {
                if producer.read.kind != DependencyKind::UnitOutputs || !seen.insert(producer.position) {
                    continue;
                }
                pending.push(producer.position);
                let planned = self.raw_plan(producer.position).and_then(|raw_plan| raw_plan.outputs.clone());
                let dir = &self.targets.list[producer.position].deployment.stack.dir;
                outputs.extend(planned.map(|planned| (dir.clone(), planned)));
            }
        }
        outputs
    }

    /// Whether the stack belongs in the review: it is selected, or reads an output that changes.
    pub(super) fn is_affected(&self, position: Position) -> bool {
        let target = &self.targets.list[position];
        target.is_removed()
            || !self.selected.joined.contains(&target.deployment.id)
            || !self.upstreams(position).is_empty()
    }

    /// The deferred stacks whose outputs this one reads. Nothing can be told of those outputs.
    pub(super) fn deferred_producers(&self, position: Position) -> Vec<&str> {
        let is_deferred =
            |it: &Producer| self.raw_plan(it.position).is_some_and(|it| it.status == Status::Deferred);
        let deferred = self.producers(position).into_iter().filter(is_deferred);
        let mut names: Vec<&str> = deferred.map(|it| &*self.targets.list[it.position].name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether any stack may read the outputs of `target`, now or in the commit of a removed stack.
    pub(super) fn is_read(&self, target: &DeployTarget) -> bool {
        !target.is_removed()
            && (self.readers.contains_key(&target.deployment.id) || !self.selected.removed.is_empty())
    }

    /// Names the readers that this review leaves out, and refuses to take an output away from one of them.
    pub(super) fn check_readers_outside(
        &self,
        target: &DeployTarget,
        planned: &PlannedOutputs,
        raw_plan: &mut RawPlan,
    ) -> Result<()> {
        let tree = target.tree;
        let readers = self.readers.get(&target.deployment.id).into_iter().flatten();
        let mut stranded = Vec::new();
        for reader in readers.map(|&id| &tree.selection.all[id]).filter(|it| !tree.selection.has(it)) {
            let reads = tree.dependencies().of(reader.id).iter();
            let reads: Vec<_> = reads
                .filter(|it| it.kind.passes_outputs() && it.owners.contains(&target.deployment.id))
                .collect();
            let changed = reads.iter().flat_map(|read| planned.changed_among(read.used.as_deref()));
            let mut names: Vec<String> = changed.map(|name| format!("`{name}`")).collect();
            names.sort_unstable();
            names.dedup();
            if !names.is_empty() {
                let names = names.join(", ");
                raw_plan.notes.push(format!(
                    "{reader} reads {names}, and is not in this review; it will be pending afterwards"
                ));
            }
            for name in reads.iter().flat_map(|read| read.required_outputs()) {
                if planned.changed.contains(&**name) && !planned.has(name) {
                    stranded.push(format!("{reader} reads `{name}`"));
                }
            }
        }
        if stranded.is_empty() || self.session.arguments.is_destroy() {
            return Ok(());
        }
        let error = Diagnostic::error("its plan removes an output that another stack still reads");
        Err(error.note(listing(&stranded)).hint("keep the output until those stacks no longer read it"))
    }

    /// Fails if an existing stack still reads the removed `target`, since it could not be planned afterwards.
    pub(super) fn refuse_removal_that_is_read(&self, target: &DeployTarget) -> Result<()> {
        let mut readers = self.readers_of_former_state(target.tree, target.deployment.id);
        readers.extend(self.readers_of_stale_copies(target));
        let dir = &target.deployment.stack.dir;
        let units = self.targets.existing.units.values();
        let units = units.filter(|unit| unit.dependencies.iter().any(|it| it.is_missing && it.dir == *dir));
        readers.extend(units.map(|unit| unit.dir.to_string()));
        if readers.is_empty() {
            return Ok(());
        }
        let error =
            Diagnostic::error("it is removed, but other stacks still read its state").note(listing(&readers));
        Err(error.hint(format!(
            "remove those reads, or pass `--keep-deleted {}` to leave it for now",
            target.name
        )))
    }

    /// The existing stacks that read a location from which the state of `target` has once been moved.
    fn readers_of_stale_copies(&self, target: &DeployTarget) -> Vec<String> {
        let Some(entry) = target.entry.filter(|entry| !entry.former_states.is_empty()) else {
            return Vec::new();
        };
        let existing = self.targets.existing;
        let is_reader =
            |read: &&Dependency| read.foreign.iter().any(|it| entry.former_states.contains(&it.to_string()));
        let reads = existing.dependencies().iter().filter(is_reader);
        reads.map(|read| existing.selection.all[read.reader].to_string()).collect()
    }

    /// Fails if a stack still reads the old location of a state that moves, since it would get stale outputs for ever.
    pub(super) fn refuse_move_that_is_read(&self, former: &FormerDeployment) -> Result<()> {
        let readers = self.readers_of_former_state(former.tree, former.deployment);
        if readers.is_empty() {
            return Ok(());
        }
        let error = Diagnostic::error("its state moves, but other stacks still read it in the old place");
        Err(error.note(listing(&readers)).hint("point those reads at the new place, in the same change"))
    }

    /// The existing stacks that read the state which a deployment of an earlier commit had, and which none has now.
    fn readers_of_former_state(&self, tree: &SourceTree, deployment: DeploymentId) -> Vec<String> {
        let state = tree.analysis.state_location(&tree.selection.all[deployment]).default_state();
        let existing = self.targets.existing;
        let is_reader =
            |read: &&Dependency| state.has_known_name() && read.foreign.iter().any(|it| it.may_be(&state));
        let reads = existing.dependencies().iter().filter(is_reader);
        let mut readers: Vec<String> =
            reads.map(|read| existing.selection.all[read.reader].to_string()).collect();
        readers.dedup();
        readers
    }
}
