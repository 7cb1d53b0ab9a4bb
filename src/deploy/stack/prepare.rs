//! Gets a deployment ready to be planned: runs `init`, reads its state, and checks that it is the right state.

use std::sync::Arc;

use super::guards::StateGuard;
use super::init::InitResult;
use super::state::PulledState;
use super::state_move::MoveStatus;
use crate::analysis::changes::Entry;
use crate::deploy::client::Failure;
use crate::deploy::secrets::RecordedSecrets;

/// A deployment that is initialised, and whose state has passed the guards.
pub(in crate::deploy) struct PreparedStack {
    pub initialised: Arc<InitResult>,
    /// The state in the backend and workspace that the stack names.
    pub state: PulledState,
    /// Whether the state has yet to be moved there.
    pub state_move: MoveStatus,
    pub recorded_secrets: RecordedSecrets,
}

impl PreparedStack {
    /// The state that a plan is made against.
    pub fn effective_state(&self) -> &PulledState {
        match &self.state_move {
            MoveStatus::Pending(pending) => &pending.old,
            MoveStatus::Nothing | MoveStatus::NothingToMove | MoveStatus::AlreadyCopied(_) => &self.state,
        }
    }
}

/// Whether the user has confirmed that the deployment may get a new state beside one in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::deploy) enum NewState {
    Confirmed,
    Unconfirmed,
}

impl StateGuard<'_> {
    /// Initialises the deployment, and reads and checks its state.
    ///
    /// `entry` is what the record knows of it, which changes during an apply.
    pub fn prepare(&self, new_state: NewState, entry: Option<&Entry>) -> Result<PreparedStack, Failure> {
        self.refuse_errored_state()?;
        // Terragrunt's errors may quote the outputs of dependencies, and it fetches those for `init` already.
        if self.runner.unit.is_some() {
            self.runner.learn_secrets_of_producers();
        }
        let initialised = self.runner.init()?;
        let state = self.checked_state(&initialised, new_state, entry);
        if state.is_err()
            && let Some(former) = &initialised.former_backend
        {
            self.runner.restore_backend(former);
        }
        let (state, state_move) = state?;
        let mut prepared =
            PreparedStack { initialised, state, state_move, recorded_secrets: RecordedSecrets::default() };
        prepared.recorded_secrets = RecordedSecrets::new(entry, prepared.effective_state());
        Ok(prepared)
    }

    /// Reads the state, looks for a move, and runs the guards on what it finds.
    fn checked_state(
        &self,
        initialised: &InitResult,
        new_state: NewState,
        entry: Option<&Entry>,
    ) -> Result<(PulledState, MoveStatus), Failure> {
        let must_check_new_state = new_state == NewState::Unconfirmed && self.is_first_apply();
        // Reading the state would create the workspace, which a refusal should not leave behind.
        let checks_before_reading = initialised.lacks_workspace && self.target.former.is_none();
        if must_check_new_state && checks_before_reading {
            self.refuse_new_state(initialised)?;
        }
        let state = self.runner.retrying(|| self.runner.read_state(initialised))?;
        let state_move = self.find_move(&state, entry)?;
        if matches!(state_move, MoveStatus::Pending(_)) {
            return Ok((state, state_move));
        }
        self.refuse_stale_copy(&state, entry)?;
        // The record describes the old location, which `find_move` has just checked against it.
        if !(matches!(state_move, MoveStatus::NothingToMove)
            && entry.is_some_and(|it| it.state_seen.is_some()))
        {
            self.check_against_record(&state, entry)?;
        }

        if must_check_new_state && !checks_before_reading && state.is_blank() {
            self.refuse_new_state(initialised)?;
        }
        Ok((state, state_move))
    }
}
