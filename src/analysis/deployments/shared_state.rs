//! Finds deployments that have the same state, so that each would destroy what the other has made.
//!
//! [`shared_states`] is the one answer to that question, for `run`, `plan`, `apply`, `clone` and `check`. They differ
//! only in which deployments they compare, and in whether a possible overlap counts.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Deployment, DeploymentId, Deployments, Overlap, StateLocation};
use crate::analysis::terraform::State;
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::codegen::project::Stack;

/// The most earlier deployments with the same state name that one is compared with. A few are enough to find a pair,
/// and the limit keeps the search linear.
const MOST_COMPARED: usize = 500;

/// Two deployments whose configurations name the same state.
#[derive(Clone, Copy)]
pub(crate) struct SharedState {
    pub earlier: DeploymentId,
    pub later: DeploymentId,
    /// Whether a run may still tell them apart.
    pub overlap: Overlap,
}

/// Pairs each deployment with an earlier one that names the same state, if there is any. Of several, the first with
/// the most certain overlap is taken.
pub(crate) fn shared_states<'a>(
    state_locations: impl Iterator<Item = (DeploymentId, &'a StateLocation)>,
) -> Vec<SharedState> {
    let mut by_state = FxHashMap::<State, Vec<(DeploymentId, &StateLocation)>>::default();
    let mut shared = Vec::new();
    for (later, state_location) in state_locations {
        let state = state_location.default_state();
        if !state.has_known_name() {
            continue;
        }
        let others = by_state.entry(state).or_default();
        let mut closest: Option<SharedState> = None;
        for &(earlier, other) in others.iter().take(MOST_COMPARED) {
            let overlap = state_location.overlap(other);
            if closest.as_ref().is_none_or(|closest| overlap > closest.overlap) {
                closest = Some(SharedState { earlier, later, overlap });
            }
            if overlap == Overlap::Certain {
                break;
            }
        }
        shared.extend(closest);
        others.push((later, state_location));
    }
    shared
}

impl Deployments<'_> {
    /// Fails if any of `chosen`, which is sorted, has the state of another deployment in whatever stack.
    pub fn refuse_any_shared_state(&self, chosen: &[DeploymentId]) -> Result<(), Diagnostics> {
        let is_chosen = |id| chosen.binary_search(&id).is_ok();
        let mut errors = Diagnostics::default();
        for (SharedState { earlier, later, .. }, state_location) in
            self.certainly_shared(&Vec::from_iter(self.iter()))
        {
            if is_chosen(earlier) || is_chosen(later) {
                let error =
                    Diagnostic::error(format!("{} and {} have the same state", self[earlier], self[later]))
                        .note(format!("both keep it in {state_location}"))
                        .hint("each would destroy what the other has made; give them locations of their own");
                errors.push(error);
            }
        }
        errors.or_ok(())
    }

    /// Fails if any of `stacks` has one state for two of its own deployments.
    pub fn refuse_shared_state(&self, stacks: &[&Stack]) -> Result<(), Diagnostics> {
        let in_stack = |stack: &&Stack| {
            let own = Vec::from_iter(self.of(stack));
            let (shared, _) = self.certainly_shared(&own).into_iter().next()?;
            let first = self[shared.earlier].declared.as_ref()?;
            let second = self[shared.later].declared.as_ref()?;
            let message =
                format!("the deployments `{}` and `{}` have the same state", first.name, second.name);
            let error = Diagnostic::error(message).at(&second.span).in_stack(&stack.dir);
            Some(error.hint("give each a `workspace` or a `backend_config` of its own"))
        };
        let errors: Vec<_> =
            stacks.par_iter().filter(|stack| self.of(stack).len() > 1).filter_map(in_stack).collect();
        Diagnostics::from_iter(errors).or_ok(())
    }

    /// The pairs among `deployments` that certainly have one state, each with its location.
    fn certainly_shared(&self, deployments: &[&Deployment]) -> Vec<(SharedState, StateLocation)> {
        let reader = StackReader::new(self.project.listed_files());
        let locate = |it: &&Deployment| {
            let module = reader.module(&it.stack.dir);
            let state_location =
                || StateLocation::new(&reader, &module, &self.project.config, &it.invocation);
            module.is_runnable().then(|| (it.id, state_location()))
        };
        let located: Vec<_> = deployments.par_iter().filter_map(locate).collect();
        let mut shared = shared_states(located.iter().map(|(id, state_location)| (*id, state_location)));
        shared.retain(|pair| pair.overlap == Overlap::Certain);
        let location_of = |id| located[located.partition_point(|(other, _)| *other < id)].1.clone();
        shared.into_iter().map(|pair| (pair, location_of(pair.later))).collect()
    }
}
