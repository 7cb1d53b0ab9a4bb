//! Moves a state to the location that its stack now names, once `.state-moved` approves that.
//!
//! `plan` only reads the old state. `apply` copies it with Terraform's own `state pull` and `state push`, each in the
//! code and the environment of its own commit. The old state stays, and the record remembers it as stale.

mod former;
mod private_copy;

use serde_json::Value;

pub(in crate::deploy) use self::former::{FormerDeployment, approved_moves};
use super::guards::StateGuard;
use super::init::InitResult;
use super::plan::SecretFile;
use super::runner::StackRunner;
use super::state::PulledState;
use crate::analysis::changes::Entry;
use crate::base::diagnostic::Diagnostic;
use crate::deploy::client::Failure;

/// A state that is still in its old location.
pub(in crate::deploy) struct PendingMove {
    pub old: PulledState,
    /// Whether the new location holds a copy that terrace has left there, and that the record knows to be stale.
    replaces_stale_copy: bool,
}

/// How far the move of a stack's state has come.
pub(in crate::deploy) enum MoveStatus {
    /// There is no move to make, so the state that the stack names is used as it is.
    Nothing,
    /// A move is approved, but the old location holds no state.
    NothingToMove,
    /// The user has copied the state already. This is the old one, which is left behind.
    AlreadyCopied(PulledState),
    /// The state has yet to be copied.
    Pending(PendingMove),
}

impl StateGuard<'_> {
    /// Finds out whether the target's state has yet to be moved. `new` is the state in the location that the stack
    /// names.
    pub fn find_move(&self, new: &PulledState, entry: Option<&Entry>) -> Result<MoveStatus, Failure> {
        let Some(former) = &self.target.former else { return Ok(MoveStatus::Nothing) };
        let recorded = entry.and_then(|entry| entry.state_seen.as_ref());
        let is_stale = entry.is_some_and(|entry| entry.stale_copy_at(&new.seen).is_some());
        let is_in_use = !new.is_blank() && !is_stale;
        // The record alone can vouch for a copy, so the old account need not be in reach any more.
        if recorded.is_some_and(|then| is_in_use || then.is_in_same_place(&new.seen)) {
            return Ok(MoveStatus::Nothing);
        }
        let old = match self.read_old_state(former, entry) {
            Err(_) if is_in_use => return Ok(MoveStatus::Nothing),
            old => old?,
        };
        if old.is_blank() {
            return Ok(MoveStatus::NothingToMove);
        }
        if old.seen.is_in_same_place(&new.seen) && old.seen.has_same_lineage(&new.seen) {
            return Ok(MoveStatus::Nothing);
        }
        if is_in_use {
            let is_copy = old.seen.has_same_lineage(&new.seen) && new.seen.serial >= old.seen.serial;
            if is_copy || old.seen.has_same_resources(&new.seen) || content_of(&old) == content_of(new) {
                return Ok(MoveStatus::AlreadyCopied(old));
            }
            let error =
                Diagnostic::error(format!("its state cannot move to {}, which has another state", new.seen));
            return Err(error.hint("give the stack a location of its own").into());
        }
        if self.runner.unit.is_some() || self.runner.session.options.is_remote {
            let error = Diagnostic::error("terrace moves no state for a Terragrunt unit, or with `--remote`");
            let locations = format!("it is in {}\nit belongs in {}", old.seen, new.seen);
            return Err(error
                .note(locations)
                .hint("copy it with `state pull` and `state push`, and plan again")
                .into());
        }
        Ok(MoveStatus::Pending(PendingMove { old, replaces_stale_copy: is_stale }))
    }

    /// Reads the state with the code from before the move, and checks it against `entry` if there is one.
    fn read_old_state(
        &self,
        former: &FormerDeployment,
        entry: Option<&Entry>,
    ) -> Result<PulledState, Failure> {
        let read = || {
            let runner = StackRunner::new(self.runner.session, former.tree, former.deployment)?;
            runner.retrying(|| runner.read_state(&*runner.init()?))
        };
        let commit = former.tree.removed_from.as_ref().map(|commit| commit.short()).unwrap_or_default();
        let old = read().map_err(|failure| {
            Failure::new(format!("its old state cannot be read with the code of {commit}: {failure}"))
        })?;
        if entry.is_some() {
            self.check_against_record(&old, entry)?;
        }
        Ok(old)
    }

    /// Copies the state to its new location, checks the copy, and returns it.
    pub fn copy_state(
        &self,
        pending: &PendingMove,
        initialised: &InitResult,
    ) -> Result<PulledState, Failure> {
        let runner = self.runner;
        let mode = if pending.replaces_stale_copy { PushMode::Force } else { PushMode::Checked };
        runner.push_state(&pending.old, mode)?;
        let copy = runner.retrying(|| runner.read_state(initialised))?;
        // Most backends give the first state in a place a new lineage, so only the content can be compared.
        if content_of(&copy) != content_of(&pending.old) {
            return Err(Failure::new(format!("the copy in {} is not the state that was pushed", copy.seen)));
        }
        // Reading a state takes no lock, so someone may have applied to the old one meanwhile.
        if let Some(former) = &self.target.former
            && self.read_old_state(former, None)?.seen != pending.old.seen
        {
            return Err(Failure::new("the old state has changed while it was copied; plan again"));
        }
        Ok(copy)
    }
}

/// Whether `state push` may overwrite what the location holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PushMode {
    /// Terraform refuses to overwrite another state or a newer one.
    Checked,
    /// The push has `-force`.
    Force,
}

impl StackRunner<'_> {
    /// Runs `state push` with `state`.
    fn push_state(&self, state: &PulledState, mode: PushMode) -> Result<(), Failure> {
        let file = SecretFile(
            self.session.scratch.path().join(format!("{}.tfstate", uuid::Uuid::new_v4().simple())),
        );
        std::fs::write(&file.0, &state.text)
            .map_err(|cause| Diagnostic::io("write", "a copy of the state", &cause))?;
        let mut flags = self.all_arguments.flags().words_for(&["lock-timeout"]);
        if mode == PushMode::Force {
            flags.push("-force".to_owned());
        }
        let push = |variables: &[String]| {
            let arguments = [&flags, variables, &[file.0.display().to_string()]].concat();
            self.client().run("state push", &arguments, &[("TF_CLI_ARGS", "")])
        };
        self.retrying(|| self.with_variables_if_needed(push)).map(drop)
    }
}

/// A state's objects with their attributes, and its outputs. Another release may spell the rest of a state in its own
/// way.
fn content_of(state: &PulledState) -> (Vec<String>, Value) {
    let json: Value = serde_json::from_str(&state.text).unwrap_or_default();
    let mut objects = Vec::new();
    for resource in json["resources"].as_array().into_iter().flatten() {
        for instance in resource["instances"].as_array().into_iter().flatten() {
            let [module, kind, name] = ["module", "type", "name"].map(|key| &resource[key]);
            objects
                .push(format!("{module} {kind} {name} {} {}", instance["index_key"], instance["attributes"]));
        }
    }
    objects.sort_unstable();
    (objects, json["outputs"].clone())
}
