//! One change to one entry of the record, and how it is merged with what other writers have done meanwhile.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::analysis::changes::{Attempt, Entry, Event, Record, StateSeen, merge_entry};
use crate::base::diagnostic::Result;

/// One change to one entry of the record.
///
/// The fields behind a mutex are results. They are set by whichever thread commits the update, and read by the thread
/// that made it.
pub(super) struct EntryUpdate {
    /// The first line of the message of the record's commit.
    pub commit_subject: String,
    /// The entry as this run last saw it.
    pub base: Option<Entry>,
    /// The new entry, or `None` to remove the entry from the record.
    pub entry: Option<Entry>,
    /// The outputs that count as changed from this update on.
    pub changed_outputs: Vec<String>,
    /// The keys of other entries that are about the same state, and are removed.
    pub superseded: Vec<String>,
    /// What the update adds to the history.
    pub event: Option<Event>,
    /// The entry as it was written, with the record's counters for its changed outputs filled in.
    pub written: Mutex<Option<Entry>>,
    /// The different state that another writer has meanwhile used for the stack, if any. A start is then not recorded.
    pub other_state: Mutex<Option<StateSeen>>,
    /// The result of committing and pushing the update, once that has been tried.
    pub outcome: Mutex<Option<Result<()>>>,
}

impl EntryUpdate {
    pub fn new(commit_subject: String, base: Option<Entry>, entry: Option<Entry>) -> Self {
        Self {
            commit_subject,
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

    /// Whether the update says that Terraform is about to apply.
    fn is_start(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.attempt == Attempt::Started)
    }

    /// The entry that another writer has meanwhile added for this stack, from a checkout where it has another path.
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

    /// The state in another writer's entry, if this update is about an apply to a different state.
    ///
    /// Terraform's lock and serial protect only against two applies to the same state.
    fn other_state_in<'e>(&self, theirs: &'e Entry) -> Option<&'e StateSeen> {
        let ours = self.entry.as_ref().filter(|_| self.event.is_some())?;
        let other = theirs.state_seen.as_ref()?;
        let is_news = self.base.as_ref().is_none_or(|base| base.state_seen.as_ref() != Some(other));
        (is_news && !ours.state_seen.as_ref()?.is_in_same_place(other)).then_some(other)
    }

    /// Writes the update into `record`, merged with any change that another writer has made to the same entry.
    ///
    /// It is called again with a newer record whenever a push loses a race. `first_keys` are the keys that the record
    /// had when this apply began.
    pub fn merge_into(&self, record: &mut Record, first_keys: &FxHashSet<String>) {
        let mut ours = self.entry.clone();
        if let Some(ours) = &mut ours {
            ours.outputs_changed_at
                .extend(self.changed_outputs.iter().map(|name| (name.clone(), record.update_count())));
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
