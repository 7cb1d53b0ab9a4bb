//! Matches a state read with the deployments that keep that state.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Dependency, DependencyKind, Deployment, DeploymentId, Deployments, StateLocation};
use crate::analysis::terraform::{State, StateIndex, StateRead};
use crate::analysis::terragrunt::StackReader;
use crate::base::files::{Files, Memo};

/// A read that matches more deployments than this says too little to order them.
const MOST_LIKELY_OWNERS: usize = 16;

/// A state whose owner cannot be told, because its name or those of some stacks' states are known only in part.
pub(crate) struct UnresolvedRead {
    pub state: State,
    /// The deployments that may keep it. Sorted, and never empty. The reader may be among them.
    pub possible_owners: Arc<[DeploymentId]>,
    /// Whether what is known of the name points at these few, as `"${var.env}/network"` does at each network.
    are_likely: bool,
}

impl UnresolvedRead {
    /// The possible owners, if there is reason enough to run after all of them.
    pub fn likely_owners(&self) -> &[DeploymentId] {
        if self.are_likely { &self.possible_owners } else { &[] }
    }
}

/// Tells which deployment of a project keeps which state.
pub(crate) struct StateOwners<'a> {
    all: &'a Deployments<'a>,
    by_name: StateIndex,
    /// The answer for each state and each name of a reader's deployment, since many stacks read the same state.
    answers: Memo<(State, Option<&'a str>), Ownership>,
}

/// The deployments that may keep one state, and the reason to think so.
#[derive(Clone)]
struct Ownership {
    owners: Arc<[DeploymentId]>,
    evidence: Evidence,
}

/// The reason to think that some deployments keep a state.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// The state is known, and is the state of those deployments.
    Certain,
    /// What is known of the state's name matches the names of their states.
    Name,
    /// Nothing rules those deployments out.
    None,
}

impl<'a> StateOwners<'a> {
    /// Reads the backend of every deployment in `all`.
    pub fn read(all: &'a Deployments<'a>, files: &dyn Files) -> Self {
        let reader = StackReader::new(files);
        let states = |it: &Deployment| {
            states_of(&StateLocation::new(
                &reader,
                &reader.module(&it.stack.dir),
                &all.project.config,
                &it.invocation,
            ))
        };
        Self::new(all, all.par_iter().map(states).collect())
    }

    /// Indexes `states`, which has those that each deployment may keep, in the order of `all`.
    pub(super) fn new(all: &'a Deployments<'a>, states: Vec<Vec<State>>) -> Self {
        let mut by_name = StateIndex::default();
        for (id, kept) in all.ids().zip(states) {
            for state in kept {
                by_name.add(state, id.index());
            }
        }
        Self { all, by_name, answers: Memo::default() }
    }

    /// The first of the deployments whose state matches `state` best.
    pub fn owner_of(&self, state: &State) -> Option<&'a Deployment<'a>> {
        let (owners, _) = self.by_name.of(state);
        Some(&self.all[*owners.first()?])
    }

    /// The dependency that a state read gives `reader`.
    ///
    /// A state's owners count if they are certain, or if its name matches the deployments of just one stack. Otherwise
    /// the state is noted as unresolved.
    pub(super) fn resolve(&self, reader: DeploymentId, read: StateRead) -> Dependency {
        let mut dependency = Dependency::new(reader, DependencyKind::StateRead, &read.span);
        dependency.used = read.used;
        dependency.needed = read.outputs;
        let name = self.all[reader].name();
        for state in read.states {
            let Ownership { owners, evidence } =
                self.answers.get((state.clone(), name), || self.answer(&state, name));
            dependency.is_certain &= evidence == Evidence::Certain;
            if evidence == Evidence::None && state.has_known_name() {
                dependency.foreign.push(state.clone());
            }
            let others = || owners.iter().copied().filter(|&owner| owner != reader);
            let Some(first) = others().next() else { continue };
            let is_one_stack =
                || others().all(|owner| self.all[owner].stack.index == self.all[first].stack.index);
            if evidence == Evidence::Certain || (evidence == Evidence::Name && is_one_stack()) {
                dependency.owners.extend(others());
                continue;
            }
            // A name that matches the reader's own state too, such as `"dev/${var.name}"`, singles out nobody.
            let are_likely =
                evidence == Evidence::Name && owners.len() <= MOST_LIKELY_OWNERS && !owners.contains(&reader);
            dependency.unresolved.push(UnresolvedRead { state, possible_owners: owners, are_likely });
        }
        dependency.owners.sort_unstable();
        dependency.owners.dedup();
        dependency
    }

    /// Looks up the owners of `state` for a reader in the deployment `reader_name`.
    fn answer(&self, state: &State, reader_name: Option<&str>) -> Ownership {
        let (matching, is_certain) = self.by_name.of(state);
        let mut owners: Vec<_> = matching.into_iter().map(DeploymentId::new).collect();
        if is_certain {
            return Ownership { owners: owners.into(), evidence: Evidence::Certain };
        }
        if owners.is_empty() {
            let owners = self.by_name.possible(state).into_iter().map(DeploymentId::new).collect();
            return Ownership { owners, evidence: Evidence::None };
        }
        // Where several deployments of a stack match, a reader means its own.
        let has_same_name = |&id: &DeploymentId| self.all[id].name() == reader_name;
        if owners.iter().any(has_same_name) {
            owners.retain(has_same_name);
        }
        Ownership { owners: owners.into(), evidence: Evidence::Name }
    }
}

/// The states that a deployment may keep: any workspace's, unless its configuration chooses one.
pub(super) fn states_of(state_location: &StateLocation) -> Vec<State> {
    let mut states = vec![state_location.default_state()];
    if state_location.workspace.is_none() {
        states.push(state_location.other_states());
    }
    states.dedup();
    states
}
