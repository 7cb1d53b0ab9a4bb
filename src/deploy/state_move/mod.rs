//! Moving a state to the place that its stack now names, once `.state-moved` approves that.
//!
//! `plan` only reads the old state. `apply` copies it with Terraform's own `state pull` and `state push`, each in the
//! code and the environment of its own commit. The old state stays, and the record remembers it as stale.

mod former;
mod private_copy;

use serde_json::Value;

pub(super) use self::former::{Former, approved_moves};
use super::guards::Guard;
use super::init::Initialised;
use super::runner::Runner;
use super::stack_plan::PlanFile;
use super::state::State;
use crate::analysis::changes::Entry;
use crate::base::diagnostic::Diagnostic;
use crate::deploy::client::Failure;

/// A state that is still in its old place.
pub(super) struct PendingMove {
    pub old: State,
    /// The new place holds a copy that terrace has left there, and that the record knows to be stale.
    replaces_stale_copy: bool,
}

/// What the old place says of a stack whose move is approved.
pub(super) enum MoveFinding {
    /// The new place is to be used as it is.
    Nothing,
    /// The old place has been read, and holds nothing.
    NothingToMove,
    /// The user has copied the state, which leaves this one behind.
    AlreadyCopied(State),
    Pending(PendingMove),
}

impl Guard<'_> {
    /// `new` is the state in the place that the stack names now.
    pub fn find_move(&self, new: &State, entry: Option<&Entry>) -> Result<MoveFinding, Failure> {
        let Some(former) = &self.target.former else { return Ok(MoveFinding::Nothing) };
        let recorded = entry.and_then(|entry| entry.state_seen.as_ref());
        let is_stale = entry.is_some_and(|entry| entry.stale_copy_at(&new.seen).is_some());
        let is_in_use = !new.is_blank() && !is_stale;
        // The record alone can vouch for a copy, so the old account need not be in reach any more.
        if recorded.is_some_and(|then| is_in_use || then.is_in_same_place(&new.seen)) {
            return Ok(MoveFinding::Nothing);
        }
        let old = match self.read_old_state(former, entry) {
            Err(_) if is_in_use => return Ok(MoveFinding::Nothing),
            old => old?,
        };
        if old.is_blank() {
            return Ok(MoveFinding::NothingToMove);
        }
        if old.seen.is_in_same_place(&new.seen) && old.seen.has_same_lineage(&new.seen) {
            return Ok(MoveFinding::Nothing);
        }
        if is_in_use {
            let is_copy = old.seen.has_same_lineage(&new.seen) && new.seen.serial >= old.seen.serial;
            if is_copy || old.seen.has_same_resources(&new.seen) || content_of(&old) == content_of(new) {
                return Ok(MoveFinding::AlreadyCopied(old));
            }
            let error =
                Diagnostic::error(format!("its state cannot move to {}, which has another state", new.seen));
            return Err(error.hint("give the stack a location of its own").into());
        }
        if self.runner.unit.is_some() || self.runner.session.options.is_remote {
            let error = Diagnostic::error("terrace moves no state for a Terragrunt unit, or with `--remote`");
            let places = format!("it is in {}\nit belongs in {}", old.seen, new.seen);
            return Err(error
                .note(places)
                .hint("copy it with `state pull` and `state push`, and plan again")
                .into());
        }
        Ok(MoveFinding::Pending(PendingMove { old, replaces_stale_copy: is_stale }))
    }

    fn read_old_state(&self, former: &Former, entry: Option<&Entry>) -> Result<State, Failure> {
        let read = || {
            let runner = Runner::new(self.runner.session, former.site, former.deployment)?;
            runner.retrying(|| runner.read_state(&*runner.init()?))
        };
        let commit = former.site.removed_from.as_ref().map(|commit| commit.short()).unwrap_or_default();
        let old = read().map_err(|failure| {
            Failure::new(format!("its old state cannot be read with the code of {commit}: {failure}"))
        })?;
        if entry.is_some() {
            self.check_against_record(&old, entry)?;
        }
        Ok(old)
    }

    /// Copies the state to its new place, and returns what can then be read there.
    pub fn carry_out(&self, pending: &PendingMove, initialised: &Initialised) -> Result<State, Failure> {
        let runner = self.runner;
        runner.push_state(&pending.old, pending.replaces_stale_copy)?;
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

impl Runner<'_> {
    /// Without `may_replace`, Terraform refuses to overwrite a state that is another or newer.
    fn push_state(&self, state: &State, may_replace: bool) -> Result<(), Failure> {
        let file =
            PlanFile(self.session.scratch.path().join(format!("{}.tfstate", uuid::Uuid::new_v4().simple())));
        std::fs::write(&file.0, &state.text)
            .map_err(|cause| Diagnostic::io("write", "a copy of the state", &cause))?;
        let mut flags = self.all_arguments.flags().words_for(&["lock-timeout"]);
        if may_replace {
            flags.push("-force".to_owned());
        }
        let push = |variables: &[String]| {
            let arguments = [&flags, variables, &[file.0.display().to_string()]].concat();
            self.client().run("state push", &arguments, &[("TF_CLI_ARGS", "")])
        };
        self.retrying(|| self.with_variables_if_needed(push)).map(drop)
    }
}

/// The objects with their attributes, and the outputs. Another release may spell the rest of a state in its own way.
fn content_of(state: &State) -> (Vec<String>, Value) {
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
