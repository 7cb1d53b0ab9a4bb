//! Commits and pushes the updates that an apply makes to the record.
//!
//! The update that says a stack is starting must be on the remote before Terraform touches anything. The update with
//! its outcome is pushed at once too. Updates about stacks that were not touched wait, and go into the next commit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::actor::Actor;
use super::entry_update::EntryUpdate;
use crate::analysis::changes::{Attempt, Entry, RecordStatus, Update, WhenOffline, now};
use crate::base::diagnostic::Result;
use crate::base::git::Commit;
use crate::deploy::operation::session::Session;
use crate::deploy::operation::targets::DeployTarget;

/// The writer of the record that all stacks of one apply share.
pub(in crate::deploy) struct Recorder<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) status: &'a RecordStatus,
    /// The id of the review that is being applied.
    pub(super) review: &'a str,
    pub(super) actor: Actor,
    /// The keys that the record had when this apply began.
    first_keys: FxHashSet<String>,
    /// The updates that are not committed yet.
    pub(super) waiting: Mutex<Vec<Arc<EntryUpdate>>>,
    /// Set if the start of a stack could not be recorded. No other stack may start after that.
    pub(super) is_unreachable: AtomicBool,
    /// Set if the last write has reached only this clone.
    has_unpushed: AtomicBool,
    /// The outputs that this apply has changed, by the name of their stack.
    pub(super) changed_outputs: Mutex<FxHashMap<String, BTreeSet<String>>>,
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
            is_unreachable: AtomicBool::new(false),
            has_unpushed: AtomicBool::new(false),
            changed_outputs: Mutex::default(),
        }
    }

    /// Whether the start of some stack could not be recorded, so that no other may start.
    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable.load(Ordering::SeqCst)
    }

    /// The names of the outputs of `stack` that this apply has changed.
    pub fn changed_outputs(&self, stack: &str) -> BTreeSet<String> {
        self.changed_outputs.lock().get(stack).cloned().unwrap_or_default()
    }

    /// Records that a stack was deferred, refused or not planned, so that it becomes pending.
    ///
    /// Only an entry that says "applied" is updated. Any other is pending already, and keeps its reason.
    pub fn record_untouched(&self, target: &DeployTarget, attempt: Attempt) {
        let Some(base) = target.entry.filter(|entry| entry.attempt == Attempt::Applied) else { return };
        let latest = self.status.store().record().get(&base.identity.key()).cloned();
        if latest.as_ref() == Some(base) {
            let entry = Entry { attempt, review: None, time: now(), ..base.clone() };
            self.waiting.lock().push(Arc::new(EntryUpdate::new(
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
                self.waiting.lock().push(Arc::new(EntryUpdate::new(subject, Some(entry.clone()), None)));
            }
        }
    }

    /// Writes the updates that still wait, and pushes what an earlier write could not.
    pub fn finish(&self) -> Result<()> {
        let must_push = self.has_unpushed.load(Ordering::SeqCst) || self.status.store().has_unshared();
        if self.is_unreachable() || (self.waiting.lock().is_empty() && !must_push) {
            return Ok(());
        }
        self.write_waiting(None)
    }

    /// Writes all waiting updates as one commit.
    ///
    /// If another thread has meanwhile written `awaited` along with its own updates, this only returns that result.
    pub(super) fn write_waiting(&self, awaited: Option<&EntryUpdate>) -> Result<()> {
        let mut store = self.status.store();
        if let Some(outcome) = awaited.and_then(|update| update.outcome.lock().clone()) {
            return outcome;
        }
        let updates = std::mem::take(&mut *self.waiting.lock());
        let subject = match &updates[..] {
            [] => "Share the notes that were kept in a clone".to_owned(),
            [only] => only.commit_subject.clone(),
            [.., last] => format!("{}, with {} more notes", last.commit_subject, updates.len() - 1),
        };
        let kept: BTreeSet<Commit> =
            updates.iter().filter_map(|update| Some(update.entry.as_ref()?.commit.clone())).collect();
        let outcome = store.update(&Update {
            subject: &subject,
            events: &updates.iter().filter_map(|update| update.event.clone()).collect::<Vec<_>>(),
            kept: &Vec::from_iter(kept),
            change: &|record| {
                for update in &updates {
                    update.merge_into(record, &self.first_keys);
                }
            },
            when_offline: WhenOffline::KeepLocally,
        });
        self.has_unpushed.store(outcome.is_err(), Ordering::SeqCst);
        for update in &updates {
            *update.outcome.lock() = Some(outcome.clone());
        }
        outcome
    }
}
