//! What `apply` writes to the record about one stack.
//!
//! An attempt that changes anything is recorded twice: as started before Terraform runs, and with its outcome
//! afterwards. So an apply that is killed leaves an entry that says so. An attempt with nothing to change records only
//! its outcome.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Recorder;
use super::entry_update::EntryUpdate;
use crate::analysis::changes::{
    Attempt, Entry, Event, EventChange, OtherInputs, SecretPlace, StateSeen, now,
};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::deploy::operation::targets::DeployTarget;
use crate::deploy::review::{Action, RawChanges};

/// Records the attempts to apply one stack.
pub(in crate::deploy) struct StackRecorder<'a> {
    recorder: &'a Recorder<'a>,
    target: &'a DeployTarget<'a>,
    /// The digest of the stack's inputs, which the entry gets once the stack is applied.
    digest: &'a str,
    /// The inputs that the digest does not cover. A removed stack has none.
    other_inputs: Option<OtherInputs>,
    /// The entry as this run last saw or wrote it.
    seen: Option<Entry>,
    /// The record's counter when the stack began to read the outputs of others.
    read_at: u64,
    /// An id that the start and the end of one attempt share in the history.
    attempt_id: String,
    /// The changes of the attempt that has started, for the history. It is `None` between attempts.
    changes: Option<Vec<EventChange>>,
    /// The old state of a move, until the next update records it.
    left_behind: Option<StateSeen>,
}

/// What the record keeps about a state.
#[derive(Clone)]
pub(in crate::deploy) struct RecordedState {
    pub seen: StateSeen,
    /// Where the state holds secrets of other stacks, or `None` if the stack takes nothing from others.
    pub secret_places: Option<Vec<SecretPlace>>,
    /// Whether the state may also hold such secrets elsewhere.
    pub has_unplaced_secrets: bool,
}

/// How an attempt has ended.
pub(in crate::deploy) struct AttemptEnd {
    pub attempt: Attempt,
    /// The state after the attempt, or the one before it if that cannot be read.
    pub state: Option<RecordedState>,
    /// The serial of an `errored.tfstate` that Terraform could not save to the backend.
    pub unsaved_serial: Option<u64>,
}

impl Default for AttemptEnd {
    fn default() -> Self {
        Self { attempt: Attempt::Failed, state: None, unsaved_serial: None }
    }
}

impl<'a> StackRecorder<'a> {
    pub fn new(
        recorder: &'a Recorder<'a>,
        target: &'a DeployTarget<'a>,
        digest: &'a str,
        other_inputs: Option<OtherInputs>,
    ) -> Self {
        Self {
            recorder,
            target,
            digest,
            other_inputs,
            seen: target.entry.cloned(),
            read_at: 0,
            attempt_id: String::new(),
            changes: None,
            left_behind: None,
        }
    }

    /// The entry as this run knows it now.
    pub fn entry(&self) -> Option<&Entry> {
        self.seen.as_ref()
    }

    /// Remembers the record's counter, so that any later change to an output that the stack reads makes it pending.
    ///
    /// Call it before the stack reads the outputs of others.
    pub fn mark_start_of_reads(&mut self) {
        self.read_at = self.recorder.status.store().record().update_count();
    }

    /// Records that the state `old` is about to be copied to `location`.
    ///
    /// Until the stack is applied there, the copy counts as stale. So a move that is stopped half way leaves exactly
    /// one state that counts.
    pub fn start_copy(&mut self, old: &StateSeen, location: &StateSeen) -> Result<()> {
        let Some(mut entry) = self.seen.clone() else { return Ok(()) };
        entry.state_seen = Some(old.clone());

        // OpenTofu counts the push itself as a write.
        let serial = old.serial.max(location.serial) + 1;
        let copy = StateSeen { lineage: None, serial, contents: old.contents.clone(), ..location.clone() };
        if !entry.stale_states.contains(&copy) {
            entry.stale_states.push(copy);
        }
        let commit_subject = format!("Copy the state of {}", self.target.name);
        self.write(Arc::new(EntryUpdate::new(commit_subject, self.seen.clone(), Some(entry))))
    }

    /// Makes the next update say that the state has moved away from `old`.
    pub fn leave_behind(&mut self, old: StateSeen) {
        self.left_behind = Some(old);
    }

    /// Records and pushes that Terraform is about to make `changes` to `state`.
    ///
    /// It fails if the push fails, or if another apply has meanwhile used a different state. Nothing may be applied
    /// then.
    pub fn start(&mut self, state: RecordedState, changes: &RawChanges) -> Result<()> {
        let secrets = self.recorder.session.secrets.known();
        let change = |(address, action): (String, Action)| EventChange {
            address: secrets.hide_address(&address),
            action: action.word().to_owned(),
        };
        self.changes = Some(changes.addresses().into_iter().map(change).collect());
        drop(secrets);
        self.attempt_id = uuid::Uuid::new_v4().simple().to_string();
        let mut entry = self.next_entry(Attempt::Started, Some(state));
        entry.changing_outputs.extend(changes.changed_outputs());
        entry.changing_outputs.sort_unstable();
        entry.changing_outputs.dedup();
        let update =
            Arc::new(self.new_update("Start", entry.changing_outputs.clone(), Some(entry), Attempt::Started));
        if let Err(error) = self.write(update.clone()) {
            self.recorder.is_unreachable.store(true, Ordering::SeqCst);
            return Err(error);
        }
        let Some(other_state) = update.other_state.lock().take() else { return Ok(()) };
        let event =
            update.event.clone().map(|it| Event { outcome: Attempt::Refused.word().to_owned(), ..it });
        let refusal =
            EntryUpdate { event, ..EntryUpdate::new(format!("Refuse {}", self.target.name), None, None) };
        self.recorder.waiting.lock().push(Arc::new(refusal));
        let error = Diagnostic::error(format!("another apply has meanwhile used the state in {other_state}"));
        Err(error.hint("applying to both states would create everything twice, so plan again"))
    }

    /// Records how the attempt has ended.
    ///
    /// An update that cannot be pushed now is pushed with the next one, or by [`Recorder::finish`]. So this fails only
    /// if another apply of this stack has used a different state at the same time.
    pub fn end(&mut self, AttemptEnd { attempt, state, unsaved_serial }: AttemptEnd) -> Result<()> {
        let recorded = self.seen.as_ref().and_then(|entry| entry.state_seen.as_ref());
        let has_moved = self.left_behind.is_some()
            || recorded.zip(state.as_ref()).is_some_and(|(old, new)| !old.is_in_same_place(&new.seen));
        if let Some(new) = state.as_ref().filter(|_| has_moved) {
            self.add_move_to_history(&new.seen);
        }
        let has_acted = self.changes.is_some();
        let mut entry = self.next_entry(attempt, state);

        // An attempt that was killed may have changed outputs after its start was recorded.
        let changed_outputs = std::mem::take(&mut entry.changing_outputs);
        if unsaved_serial.is_some() {
            // These change for the readers only when that state is pushed.
            entry.changing_outputs = changed_outputs.clone();
        }
        entry.unsaved_serial = unsaved_serial;
        if attempt == Attempt::Applied {
            entry.digest = Some(self.digest.to_owned());
            entry.other_inputs = self.other_inputs.clone();
        }
        let is_gone = attempt == Attempt::Applied && self.target.is_removed();
        let is_urgent = has_acted || has_moved || attempt == Attempt::Failed || !changed_outputs.is_empty();
        self.recorder
            .changed_outputs
            .lock()
            .insert(self.target.name.clone(), changed_outputs.iter().cloned().collect());
        let update = Arc::new(self.new_update("End", changed_outputs, (!is_gone).then_some(entry), attempt));
        self.changes = None;
        if is_urgent {
            _ = self.write(update.clone());
        } else {
            self.recorder.waiting.lock().push(update.clone());
        }
        let Some(other_state) = update.other_state.lock().take() else { return Ok(()) };
        let error =
            Diagnostic::error(format!("{} was applied to two states at the same time", self.target.name));
        Err(error
            .note(format!("another apply has used the state in {other_state}"))
            .hint("its resources may now exist twice, so destroy those of the state that is not meant"))
    }

    /// Adds the move of the state to `new` to the changes that the history shows for this attempt.
    fn add_move_to_history(&mut self, new: &StateSeen) {
        if self.changes.is_none() {
            self.attempt_id = uuid::Uuid::new_v4().simple().to_string();
        }
        let change = EventChange { address: format!("the state, to {new}"), action: "move".to_owned() };
        self.changes.get_or_insert_default().insert(0, change);
    }

    /// The stack's entry as it is to be after `attempt`, with this run's commit, review, time and actor.
    fn next_entry(&mut self, attempt: Attempt, state: Option<RecordedState>) -> Entry {
        let recorder = self.recorder;
        let identity = self.target.identity.clone();
        let commit = self.target.tree.removed_from.clone().unwrap_or_else(|| recorder.session.head.clone());
        let mut entry = self.seen.clone().unwrap_or_else(|| Entry::new(identity.clone(), commit.clone()));
        entry.take_identity(identity);
        entry.commit = commit;
        entry.attempt = attempt;
        entry.review = Some(recorder.review.to_owned());
        entry.time = now();
        entry.actor = recorder.actor.name.clone();
        entry.read_at = self.read_at;
        entry.unsaved_serial = None;
        entry.state_seen = self.left_behind.take().or(entry.state_seen);
        if let Some(state) = state {
            entry.take_state(state.seen);
            entry.secret_places = state.secret_places;
            entry.has_unplaced_secrets = state.has_unplaced_secrets;
        }
        entry
    }

    /// An update that turns the last seen entry into `entry`. `verb` starts the subject of its commit.
    fn new_update(
        &self,
        verb: &str,
        changed_outputs: Vec<String>,
        entry: Option<Entry>,
        attempt: Attempt,
    ) -> EntryUpdate {
        let recorder = self.recorder;
        let identity = &self.target.identity;
        let event = self.changes.as_ref().map(|changes| Event {
            stack: identity.stack.clone(),
            deployment: identity.deployment.clone(),
            id: identity.id.clone(),
            time: now(),
            outcome: if entry.is_none() { "destroyed" } else { attempt.word() }.to_owned(),
            actor: recorder.actor.name.clone(),
            job: recorder.actor.job.clone(),
            commit: recorder.session.head.clone(),
            review: Some(recorder.review.to_owned()),
            changes: changes.clone(),
            attempt_id: self.attempt_id.clone(),
        });
        // A state has one entry, under whatever name it was applied before.
        let state = entry.as_ref().and_then(|entry| entry.state_seen.as_ref());
        let is_same_state = |other: &&Entry| {
            let states = other.state_seen.as_ref().zip(state);
            other.identity.stack == identity.stack
                && states.is_some_and(|(old, new)| old.has_same_lineage(new) && old.is_in_same_place(new))
        };
        let superseded =
            recorder.status.unclaimed().iter().filter(is_same_state).map(|it| it.identity.key()).collect();
        let commit_subject = format!("{verb} {}", self.target.name);
        EntryUpdate {
            changed_outputs,
            superseded,
            event,
            ..EntryUpdate::new(commit_subject, self.seen.clone(), entry)
        }
    }

    /// Commits and pushes `update` at once, with all that are waiting.
    fn write(&mut self, update: Arc<EntryUpdate>) -> Result<()> {
        self.recorder.waiting.lock().push(update.clone());
        let outcome = self.recorder.write_waiting(Some(&update));
        self.seen = update.written.lock().clone();
        outcome
    }
}
