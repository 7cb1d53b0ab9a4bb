//! The notes that an apply writes to the record.
//!
//! The note that a stack is starting must be on the remote before Terraform touches anything. The note of its end
//! follows at once. Notes about stacks that were not touched wait, and travel with the next one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::changes::{
    Attempt, Entry, Event, EventChange, OtherInputs, Record, RecordStatus, SecretPlace, StateSeen, Update,
    WhenOffline, merge_entry, now,
};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::git::Commit;
use crate::deploy::actor::Actor;
use crate::deploy::review::RawChanges;
use crate::deploy::session::Session;
use crate::deploy::targets::Target;

pub(super) struct Recorder<'a> {
    session: &'a Session<'a>,
    status: &'a RecordStatus,
    review: &'a str,
    actor: Actor,
    /// The keys that the record had when this apply began.
    first_keys: FxHashSet<String>,
    waiting: Mutex<Vec<Arc<Note>>>,
    /// The note that a stack is starting could not be written, so no other stack may start.
    is_out_of_reach: AtomicBool,
    /// The last write has reached only this clone.
    has_unpushed: AtomicBool,
    /// The outputs that this apply has changed, by the name of their stack.
    changed_outputs: Mutex<FxHashMap<String, BTreeSet<String>>>,
}

/// One change to one entry.
struct Note {
    subject: String,
    /// The entry as this run last saw it.
    base: Option<Entry>,
    /// What it is to be. With `None` it leaves the record.
    entry: Option<Entry>,
    /// The outputs that count as changed at the turn of this note.
    changed_outputs: Vec<String>,
    /// The keys of other entries that are about the same state.
    superseded: Vec<String>,
    event: Option<Event>,
    /// The entry as this note has put it, with its turns filled in.
    written: Mutex<Option<Entry>>,
    /// Set if another writer has meanwhile used this other state for the stack. A start is then not noted.
    other_state: Mutex<Option<StateSeen>>,
    outcome: Mutex<Option<Result<()>>>,
}

/// One stack's way through the record.
pub(super) struct Work<'a> {
    recorder: &'a Recorder<'a>,
    target: &'a Target<'a>,
    digest: &'a str,
    other_inputs: Option<OtherInputs>,
    /// The entry as this run last saw or wrote it.
    seen: Option<Entry>,
    read_at: u64,
    attempt_id: String,
    /// What the attempt that has started is to change.
    changes: Option<Vec<EventChange>>,
    /// The state that a move has left behind, until the record has been told.
    left_behind: Option<StateSeen>,
}

/// What the record keeps of a state.
#[derive(Clone)]
pub(super) struct StateNote {
    pub seen: StateSeen,
    pub secret_places: Option<Vec<SecretPlace>>,
    pub has_unplaced_secrets: bool,
}

/// How an attempt has ended.
pub(super) struct Ending {
    pub attempt: Attempt,
    pub state: Option<StateNote>,
    pub unsaved_serial: Option<u64>,
}

impl Default for Ending {
    fn default() -> Self {
        Self { attempt: Attempt::Failed, state: None, unsaved_serial: None }
    }
}

impl<'a> Recorder<'a> {
    pub fn new(session: &'a Session<'a>, status: &'a RecordStatus, review: &'a str) -> Self {
        Self {
            session,
            status,
            review,
            actor: Actor::find(session.project.root()),
            first_keys: status.store().record().entries().map(|entry| entry.identity.key()).collect(),
            waiting: Mutex::default(),
            is_out_of_reach: AtomicBool::new(false),
            has_unpushed: AtomicBool::new(false),
            changed_outputs: Mutex::default(),
        }
    }

    pub fn is_out_of_reach(&self) -> bool {
        self.is_out_of_reach.load(Ordering::SeqCst)
    }

    pub fn changed_outputs(&self, stack: &str) -> BTreeSet<String> {
        self.changed_outputs.lock().get(stack).cloned().unwrap_or_default()
    }

    pub fn begin(
        &'a self,
        target: &'a Target<'a>,
        digest: &'a str,
        other_inputs: Option<OtherInputs>,
    ) -> Work<'a> {
        Work {
            recorder: self,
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

    /// Makes a stack pending that the record has as applied. Any other is pending already, and keeps its reason.
    pub fn note_untouched(&self, target: &Target, attempt: Attempt) {
        let Some(base) = target.entry.filter(|entry| entry.attempt == Attempt::Applied) else { return };
        let latest = self.status.store().record().get(&base.identity.key()).cloned();
        if latest.as_ref() == Some(base) {
            let entry = Entry { attempt, review: None, time: now(), ..base.clone() };
            self.waiting.lock().push(Arc::new(Note::new(
                format!("Hold back {}", target.name),
                latest,
                Some(entry),
            )));
        }
    }

    /// Drops the entries of stacks that have moved, if the stacks that they became have entries of their own.
    pub fn forget_moved(&self, names: &[String]) {
        for entry in self.status.orphans().into_iter().filter(|entry| names.contains(&entry.identity.name()))
        {
            let is_taken_over =
                |other: &Entry| other.identity != entry.identity && other.lineage() == entry.lineage();
            if entry.lineage().is_none() || self.status.store().record().entries().any(is_taken_over) {
                let subject = format!("Forget {}, which has moved", entry.identity.name());
                self.waiting.lock().push(Arc::new(Note::new(subject, Some(entry.clone()), None)));
            }
        }
    }

    /// Writes the notes that still wait, and pushes what an earlier write could not.
    pub fn finish(&self) -> Result<()> {
        let must_push = self.has_unpushed.load(Ordering::SeqCst) || self.status.store().has_unshared();
        if self.is_out_of_reach() || (self.waiting.lock().is_empty() && !must_push) {
            return Ok(());
        }
        self.write_waiting(None)
    }

    /// Writes all waiting notes as one commit, unless another thread has meanwhile written `awaited` with its own.
    fn write_waiting(&self, awaited: Option<&Note>) -> Result<()> {
        let mut store = self.status.store();
        if let Some(outcome) = awaited.and_then(|note| note.outcome.lock().clone()) {
            return outcome;
        }
        let notes = std::mem::take(&mut *self.waiting.lock());
        let subject = match &notes[..] {
            [] => "Share the notes that were kept in a clone".to_owned(),
            [only] => only.subject.clone(),
            [.., last] => format!("{}, with {} more notes", last.subject, notes.len() - 1),
        };
        let kept: BTreeSet<Commit> =
            notes.iter().filter_map(|note| Some(note.entry.as_ref()?.commit.clone())).collect();
        let outcome = store.update(&Update {
            subject: &subject,
            events: &notes.iter().filter_map(|note| note.event.clone()).collect::<Vec<_>>(),
            kept: &Vec::from_iter(kept),
            change: &|record| notes.iter().for_each(|note| note.put_into(record, &self.first_keys)),
            when_offline: WhenOffline::KeepLocally,
        });
        self.has_unpushed.store(outcome.is_err(), Ordering::SeqCst);
        for note in &notes {
            *note.outcome.lock() = Some(outcome.clone());
        }
        outcome
    }
}

impl Note {
    fn new(subject: String, base: Option<Entry>, entry: Option<Entry>) -> Self {
        Self {
            subject,
            base,
            written: Mutex::new(entry.clone()),
            entry,
            changed_outputs: Vec::new(),
            superseded: Vec::new(),
            event: None,
            other_state: Mutex::new(None),
            outcome: Mutex::new(None),
        }
    }

    fn is_start(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.attempt == Attempt::Started)
    }

    /// The entry that another writer has meanwhile noted for this stack, in a checkout where it has another path.
    fn moved_entry_in<'r>(&self, record: &'r Record, first_keys: &FxHashSet<String>) -> Option<&'r Entry> {
        let ours = &self.entry.as_ref().or(self.base.as_ref())?.identity;
        let id = ours.id.as_ref()?;
        record.entries().find(|entry| {
            let theirs = &entry.identity;
            theirs.id.as_ref() == Some(id)
                && theirs.deployment == ours.deployment
                && theirs.variant == ours.variant
                && !first_keys.contains(&theirs.key())
        })
    }

    /// The state in another writer's entry, if this note is of an apply to a different one.
    /// Terraform's lock and serial guard only one state against two applies.
    fn other_state_in<'e>(&self, theirs: &'e Entry) -> Option<&'e StateSeen> {
        let ours = self.entry.as_ref().filter(|_| self.event.is_some())?;
        let other = theirs.state_seen.as_ref()?;
        let is_news = self.base.as_ref().is_none_or(|base| base.state_seen.as_ref() != Some(other));
        (is_news && !ours.state_seen.as_ref()?.is_in_same_place(other)).then_some(other)
    }

    fn put_into(&self, record: &mut Record, first_keys: &FxHashSet<String>) {
        let mut ours = self.entry.clone();
        if let Some(ours) = &mut ours {
            ours.outputs_changed_at
                .extend(self.changed_outputs.iter().map(|name| (name.clone(), record.turn())));
        }
        *self.written.lock() = ours.clone();
        let mut keys: Vec<String> =
            self.entry.iter().chain(&self.base).map(|entry| entry.identity.key()).collect();
        let theirs = keys
            .iter()
            .find_map(|key| record.get(key))
            .or_else(|| self.moved_entry_in(record, first_keys))
            .cloned();
        keys.extend(theirs.as_ref().map(|entry| entry.identity.key()));
        let other_state = theirs.as_ref().and_then(|theirs| self.other_state_in(theirs));
        *self.other_state.lock() = other_state.cloned();
        if other_state.is_some() && self.is_start() {
            return;
        }
        let merged = match (ours, &theirs) {
            // Terraform is about to run whatever another writer has noted, and refuses by itself if its plan is stale.
            (Some(mut ours), Some(theirs)) if ours.attempt == Attempt::Started => {
                ours.take_outputs_of(theirs);
                *self.written.lock() = Some(ours.clone());
                Some(ours)
            }
            (ours, _) => merge_entry(self.base.as_ref(), ours.as_ref(), theirs.as_ref()),
        };
        for key in keys.iter().chain(&self.superseded) {
            record.remove(key);
        }
        if let Some(merged) = merged {
            record.insert(merged);
        }
    }
}

impl Work<'_> {
    /// The entry as this run knows it now.
    pub fn entry(&self) -> Option<&Entry> {
        self.seen.as_ref()
    }

    /// Call it before the stack reads the outputs of others.
    pub fn note_reading(&mut self) {
        self.read_at = self.recorder.status.store().record().turn();
    }

    /// Notes that `old` is about to be copied to `place`. Until the stack is applied there, that copy counts as stale,
    /// so a move that is stopped half way leaves one state that counts.
    pub fn start_copy(&mut self, old: &StateSeen, place: &StateSeen) -> Result<()> {
        let Some(mut entry) = self.seen.clone() else { return Ok(()) };
        entry.state_seen = Some(old.clone());

        // OpenTofu counts the push itself as a write.
        let serial = old.serial.max(place.serial) + 1;
        let copy = StateSeen { lineage: None, serial, contents: old.contents.clone(), ..place.clone() };
        if !entry.stale_states.contains(&copy) {
            entry.stale_states.push(copy);
        }
        let subject = format!("Copy the state of {}", self.target.name);
        self.write(Arc::new(Note::new(subject, self.seen.clone(), Some(entry))))
    }

    /// The next note says that the state has moved away from `old`.
    pub fn leave_behind(&mut self, old: StateSeen) {
        self.left_behind = Some(old);
    }

    /// Fails if the others cannot be told that the stack is about to change.
    pub fn start(&mut self, state: StateNote, changes: &RawChanges) -> Result<()> {
        let secrets = self.recorder.session.secrets.known();
        let change = |(address, action): (String, crate::deploy::review::Action)| EventChange {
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
        let note =
            Arc::new(self.note("Start", entry.changing_outputs.clone(), Some(entry), Attempt::Started));
        if let Err(error) = self.write(note.clone()) {
            self.recorder.is_out_of_reach.store(true, Ordering::SeqCst);
            return Err(error);
        }
        let Some(other_state) = note.other_state.lock().take() else { return Ok(()) };
        let event = note.event.clone().map(|it| Event { outcome: Attempt::Refused.word().to_owned(), ..it });
        let refusal = Note { event, ..Note::new(format!("Refuse {}", self.target.name), None, None) };
        self.recorder.waiting.lock().push(Arc::new(refusal));
        let error = Diagnostic::error(format!("another apply has meanwhile used the state in {other_state}"));
        Err(error.hint("applying to both states would create everything twice, so plan again"))
    }

    /// A note that cannot be pushed now is pushed with the next one, or by [`Recorder::finish`].
    ///
    /// It fails only if another apply of this stack has used a different state at the same time.
    pub fn end(&mut self, Ending { attempt, state, unsaved_serial }: Ending) -> Result<()> {
        let recorded = self.seen.as_ref().and_then(|entry| entry.state_seen.as_ref());
        let has_moved = self.left_behind.is_some()
            || recorded.zip(state.as_ref()).is_some_and(|(old, new)| !old.is_in_same_place(&new.seen));
        if let Some(new) = state.as_ref().filter(|_| has_moved) {
            self.add_move_to_history(&new.seen);
        }
        let has_acted = self.changes.is_some();
        let mut entry = self.next_entry(attempt, state);

        // An attempt that was killed may have changed outputs after its note that it was starting.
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
        let note = Arc::new(self.note("End", changed_outputs, (!is_gone).then_some(entry), attempt));
        self.changes = None;
        if is_urgent {
            _ = self.write(note.clone());
        } else {
            self.recorder.waiting.lock().push(note.clone());
        }
        let Some(other_state) = note.other_state.lock().take() else { return Ok(()) };
        let error =
            Diagnostic::error(format!("{} was applied to two states at the same time", self.target.name));
        Err(error
            .note(format!("another apply has used the state in {other_state}"))
            .hint("its resources may now exist twice, so destroy those of the state that is not meant"))
    }

    fn add_move_to_history(&mut self, new: &StateSeen) {
        if self.changes.is_none() {
            self.attempt_id = uuid::Uuid::new_v4().simple().to_string();
        }
        let change = EventChange { address: format!("the state, to {new}"), action: "move".to_owned() };
        self.changes.get_or_insert_default().insert(0, change);
    }

    fn next_entry(&mut self, attempt: Attempt, state: Option<StateNote>) -> Entry {
        let recorder = self.recorder;
        let identity = self.target.identity.clone();
        let commit = self.target.site.removed_from.clone().unwrap_or_else(|| recorder.session.head.clone());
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

    fn note(&self, verb: &str, changed_outputs: Vec<String>, entry: Option<Entry>, attempt: Attempt) -> Note {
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
        let subject = format!("{verb} {}", self.target.name);
        Note { changed_outputs, superseded, event, ..Note::new(subject, self.seen.clone(), entry) }
    }

    fn write(&mut self, note: Arc<Note>) -> Result<()> {
        self.recorder.waiting.lock().push(note.clone());
        let outcome = self.recorder.write_waiting(Some(&note));
        self.seen = note.written.lock().clone();
        outcome
    }
}
