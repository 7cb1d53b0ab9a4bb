//! Matches a state read with the deployments that keep that state.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Dependency, DependencyKind, Deployment, DeploymentId, Deployments, StateLocation};
use crate::analysis::terraform::{Owners, State, StateRead};
use crate::analysis::terragrunt::Reader;
use crate::base::files::{Files, Memo};

/// A read that fits more deployments than this says too little to order them.
const MOST_LIKELY_OWNERS: usize = 16;

/// A state whose owner cannot be told, because its name or those of some stacks' states are known only in part.
pub(crate) struct UnresolvedRead {
    pub state: State,
    /// Sorted, and never empty. The reader may be among them.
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

/// Who keeps which state in a project.
pub(crate) struct StateOwners<'a> {
    all: &'a Deployments<'a>,

    by_name: Owners,
    /// The answer for each state and each name of a reader's deployment, since many stacks read the same state.
    answers: Memo<(State, Option<&'a str>), Answer>,
}

#[derive(Clone)]
struct Answer {
    owners: Arc<[DeploymentId]>,
    evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// The state is known, and is theirs.
    Certain,
    /// What is known of the state's name fits theirs.
    Name,
    /// Nothing rules them out.
    None,
}

impl<'a> StateOwners<'a> {
    pub fn read(all: &'a Deployments<'a>, files: &dyn Files) -> Self {
        let reader = Reader::new(files);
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

    pub(super) fn new(all: &'a Deployments<'a>, states: Vec<Vec<State>>) -> Self {
        let mut by_name = Owners::default();
        for (id, kept) in all.ids().zip(states) {
            for state in kept {
                by_name.add(state, id.index());
            }
        }
        Self { all, by_name, answers: Memo::default() }
    }

    /// The first of the deployments whose state fits `state` best.
    pub fn owner_of(&self, state: &State) -> Option<&'a Deployment<'a>> {
        let (owners, _) = self.by_name.of(state);
        Some(&self.all[*owners.first()?])
    }

    pub(super) fn resolve(&self, reader: DeploymentId, read: StateRead) -> Dependency {
        let mut dependency = Dependency::new(reader, DependencyKind::StateRead, &read.span);
        dependency.used = read.used;
        dependency.needed = read.outputs;
        let name = self.all[reader].name();
        for state in read.states {
            let Answer { owners, evidence } =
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
            // A name that fits the reader's own state too, such as `"dev/${var.name}"`, singles out nobody.
            let are_likely =
                evidence == Evidence::Name && owners.len() <= MOST_LIKELY_OWNERS && !owners.contains(&reader);
            dependency.unresolved.push(UnresolvedRead { state, possible_owners: owners, are_likely });
        }
        dependency.owners.sort_unstable();
        dependency.owners.dedup();
        dependency
    }

    fn answer(&self, state: &State, reader_name: Option<&str>) -> Answer {
        let (fitting, is_certain) = self.by_name.of(state);
        let mut owners: Vec<_> = fitting.into_iter().map(DeploymentId::new).collect();
        if is_certain {
            return Answer { owners: owners.into(), evidence: Evidence::Certain };
        }
        if owners.is_empty() {
            let owners = self.by_name.possible(state).into_iter().map(DeploymentId::new).collect();
            return Answer { owners, evidence: Evidence::None };
        }
        // Where several deployments of a stack fit, a reader means its own.
        let has_same_name = |&id: &DeploymentId| self.all[id].name() == reader_name;
        if owners.iter().any(has_same_name) {
            owners.retain(has_same_name);
        }
        Answer { owners: owners.into(), evidence: Evidence::Name }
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
