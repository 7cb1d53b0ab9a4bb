//! Defines the result of selecting: the chosen deployments, and why each is chosen.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{DeploymentGraph, Direction, MovedStack, Order, StateReads};
use crate::analysis::changes::{Analysis, Changed, Reason, Step};
use crate::analysis::deployments::{Dependencies, DependencyKind, Deployment, DeploymentId, Deployments};
use crate::analysis::terraform::InputKind;
use crate::base::diagnostic::Result;
use crate::base::git::Commit;
use crate::codegen::project::{Project, Stack};

/// The chosen deployments of one project, with their reasons.
pub(crate) struct Selection<'p> {
    /// All deployments of the project that the selection is made in. With `--deleted`, that is the base.
    pub all: Deployments<'p>,
    /// The selected deployments, sorted.
    pub chosen: Vec<DeploymentId>,
    /// Why each deployment is selected, for those that have a reason.
    pub reasons: FxHashMap<DeploymentId, Vec<Reason>>,
    /// The earlier commit that the project is from, in a selection of removed stacks.
    pub base: Option<Commit>,
    /// The removed stacks that are left out because another has their state.
    pub moved: Vec<MovedStack>,
    /// The names of the removed stacks that are left out because of `--keep-deleted`.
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

    /// The selection of the `changed` deployments, with their reasons.
    pub fn of_changes(all: Deployments<'p>, changed: Changed) -> Self {
        let chosen = changed.iter().map(|(index, _)| *index).collect();
        Self { reasons: changed.into_iter().collect(), ..Self::new(all, chosen) }
    }

    pub fn project(&self) -> &'p Project {
        self.all.project
    }

    /// The selected deployments, sorted.
    pub fn deployments(&self) -> impl Iterator<Item = &Deployment<'p>> {
        self.chosen.iter().map(|&index| &self.all[index])
    }

    /// The stacks of the selected deployments, sorted by path, each once.
    pub fn stacks(&self) -> Vec<&'p Stack> {
        self.all.stacks_of(&self.chosen)
    }

    /// Whether `deployment` is selected.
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

    /// The selected deployments in the order in which they run, or an error that names a cycle.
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
            let contains = |list: &[DeploymentId], index: DeploymentId| list.binary_search(&index).is_ok();
            let is_added_by = |index, other| {
                contains(&self.chosen, index)
                    && !contains(start, index)
                    && (contains(start, other) || contains(&self.chosen, other))
            };
            if is_added_by(read.reader, owner) {
                let is_indirect = !contains(start, owner);
                found.push((is_indirect, read.reader, Reason::ReadsState(step(owner))));
            }
            if is_added_by(owner, read.reader) {
                let is_indirect = !contains(start, read.reader);
                found.push((is_indirect, owner, Reason::StateIsRead(step(read.reader))));
            }
        }
        found
            .sort_by_key(|(is_indirect, _, reason)| (*is_indirect, matches!(reason, Reason::StateIsRead(_))));
        for (_, id, reason) in found {
            self.reasons.entry(id).or_default().push(reason);
        }
    }
}
