//! The outcome of selecting.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{DeploymentGraph, Direction, MovedStack, Order, StateReads};
use crate::analysis::changes::{Analysis, Changed, Reason, Step};
use crate::analysis::deployments::{Dependencies, DependencyKind, Deployment, DeploymentId, Deployments};
use crate::analysis::terraform::InputKind;
use crate::base::diagnostic::Result;
use crate::base::git::Commit;
use crate::codegen::project::{Project, Stack};

pub(crate) struct Selection<'p> {
    /// Those of the project that the selection is made in: with `--deleted`, the base.
    pub all: Deployments<'p>,
    /// The selected ones, sorted.
    pub chosen: Vec<DeploymentId>,
    /// For each deployment that has any.
    pub reasons: FxHashMap<DeploymentId, Vec<Reason>>,
    /// Set if the project is that of the base.
    pub base: Option<Commit>,
    /// Those that are left out although they are gone, since another has their state.
    pub moved: Vec<MovedStack>,
    /// The names of those that are left out although they are gone, since the user keeps them.
    pub kept: Vec<String>,
    /// Whether state reads order stacks and count as dependencies.
    pub state_reads: StateReads,
    dependencies: OnceLock<Arc<Dependencies>>,
}

impl<'p> Selection<'p> {
    pub fn new(all: Deployments<'p>, chosen: Vec<DeploymentId>) -> Self {
        let state_reads = StateReads::of(all.project);
        Self {
            all,
            chosen,
            reasons: FxHashMap::default(),
            base: None,
            moved: Vec::new(),
            kept: Vec::new(),
            state_reads,
            dependencies: OnceLock::new(),
        }
    }

    pub fn of_changes(all: Deployments<'p>, changed: Changed) -> Self {
        let chosen = changed.iter().map(|(index, _)| *index).collect();
        Self { reasons: changed.into_iter().collect(), ..Self::new(all, chosen) }
    }

    pub fn project(&self) -> &'p Project {
        self.all.project
    }

    pub fn deployments(&self) -> impl Iterator<Item = &Deployment<'p>> {
        self.chosen.iter().map(|&index| &self.all[index])
    }

    /// Sorted by path, each once.
    pub fn stacks(&self) -> Vec<&'p Stack> {
        self.all.stacks_of(&self.chosen)
    }

    pub fn has(&self, deployment: &Deployment) -> bool {
        self.chosen.binary_search(&deployment.id).is_ok()
    }

    pub fn reasons_of(&self, deployment: &Deployment) -> &[Reason] {
        self.reasons.get(&deployment.id).map_or(&[], Vec::as_slice)
    }

    /// The dependencies of all deployments, selected or not. They are read once, on demand.
    pub fn dependencies(&self) -> &Dependencies {
        self.dependencies
            .get_or_init(|| Arc::new(Dependencies::new(&self.all, self.project().listed_files())))
    }

    /// Takes the dependencies from the command's analysis, so that no code is read twice.
    pub fn share_dependencies(&self, analysis: &Analysis) {
        self.dependencies.get_or_init(|| analysis.dependencies(&self.all).clone());
    }

    pub fn graph(&self) -> Result<DeploymentGraph<'_, 'p>> {
        DeploymentGraph::new(&self.all, &self.chosen, self.dependencies(), self.state_reads)
    }

    pub fn order(&self, direction: Direction) -> Result<Order<'p>> {
        // One deployment has no other to wait for, so the project's code need not be read.
        if self.chosen.len() <= 1 {
            let graph =
                DeploymentGraph::new(&self.all, &self.chosen, &Dependencies::default(), self.state_reads)?;
            return graph.order(direction);
        }
        self.graph()?.order(direction)
    }

    /// Gives a reason to each deployment that a state read has added to those of `start`.
    pub(super) fn explain_state_reads(&mut self, start: &[DeploymentId]) {
        let mut found = Vec::new();
        for (read, owner) in self.dependencies().edges() {
            let is_state_read = matches!(read.kind, DependencyKind::StateRead | DependencyKind::UnitOutputs);
            if !is_state_read || !self.state_reads.counts(read) {
                continue;
            }
            let step = |other: DeploymentId| Step {
                kind: InputKind::State,
                path: self.all[other].stack.dir.clone(),
                span: Some(read.span.clone()),
            };
            let is_in = |list: &[DeploymentId], index: DeploymentId| list.binary_search(&index).is_ok();
            let is_added_by = |index, other| {
                is_in(&self.chosen, index)
                    && !is_in(start, index)
                    && (is_in(start, other) || is_in(&self.chosen, other))
            };
            found.extend(
                is_added_by(read.reader, owner)
                    .then(|| (!is_in(start, owner), read.reader, Reason::ReadsState(step(owner)))),
            );
            found.extend(
                is_added_by(owner, read.reader)
                    .then(|| (!is_in(start, read.reader), owner, Reason::StateIsRead(step(read.reader)))),
            );
        }
        found
            .sort_by_key(|(is_indirect, _, reason)| (*is_indirect, matches!(reason, Reason::StateIsRead(_))));
        found.into_iter().for_each(|(_, index, reason)| self.reasons.entry(index).or_default().push(reason));
    }
}
