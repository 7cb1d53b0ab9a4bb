//! Merges what two writers have made of the record. Where it is unclear who came last, the stack becomes pending.

use std::cmp::Ordering;

use super::{Attempt, Entry, Record};

/// The entry to keep after two writers have each changed `base`. `None` stands for no entry, on any side.
pub(crate) fn merge_entry(
    base: Option<&Entry>,
    ours: Option<&Entry>,
    theirs: Option<&Entry>,
) -> Option<Entry> {
    match (ours, theirs) {
        _ if theirs == base || theirs == ours => ours.cloned(),
        _ if ours == base => theirs.cloned(),
        (Some(ours), Some(theirs)) => Some(later_of(ours, theirs)),
        // They have destroyed the stack, and we only say that we have not touched it.
        (Some(ours), None) if base.is_some_and(|base| has_left_alone(ours, base)) => None,
        // Losing an entry could leave resources behind, and keeping one costs only a plan.
        (Some(kept), None) | (None, Some(kept)) => Some(unconfirmed(kept.clone())),
        (None, None) => None,
    }
}

/// Whether `ours` only says that the apply did not take place, and the state is as in `base`.
fn has_left_alone(ours: &Entry, base: &Entry) -> bool {
    matches!(ours.attempt, Attempt::Refused | Attempt::Deferred | Attempt::Failed)
        && ours.state_seen == base.state_seen
        && ours.unsaved_serial == base.unsaved_serial
}

/// The entry of the later apply, with what the earlier one knows of outputs and of an unsaved state.
///
/// The state's serial tells which came last, whenever each update arrived. Without it the clock decides, and the result
/// is unconfirmed unless both have applied the same inputs.
fn later_of(ours: &Entry, theirs: &Entry) -> Entry {
    let by_serial = match (&ours.state_seen, &theirs.state_seen) {
        (Some(own), Some(other)) if own.has_same_lineage(other) => own.serial.cmp(&other.serial),
        _ => Ordering::Equal,
    };
    let (later, earlier) = match by_serial.then(ours.time.cmp(&theirs.time)) {
        Ordering::Greater => (ours, theirs),
        _ => (theirs, ours),
    };
    let has_overtaken = by_serial.is_ne() && earlier.attempt != Attempt::Started;
    let says_the_same = earlier.attempt == Attempt::Applied
        && earlier.digest == later.digest
        && earlier.other_inputs == later.other_inputs;
    let mut merged = later.clone();
    merged.take_outputs_of(earlier);
    merged.unsaved_serial = merged.unsaved_serial.max(earlier.unsaved_serial);
    if has_overtaken || says_the_same { merged } else { unconfirmed(merged) }
}

/// `entry`, made pending if it was not.
fn unconfirmed(mut entry: Entry) -> Entry {
    if entry.attempt == Attempt::Applied {
        entry.attempt = Attempt::Unconfirmed;
    }
    entry
}

impl Record {
    /// This record with what `ours` has changed since `base`.
    pub(super) fn merged_with(&self, base: &Self, ours: &Self) -> Self {
        let mut merged = self.clone();
        let has_moved_on = self.update_count() != base.update_count();
        merged.header.update_count = self.update_count().max(ours.update_count()) + u64::from(has_moved_on);
        for key in ours.entries().chain(base.entries()).map(|entry| entry.identity.key()) {
            if ours.get(&key) == base.get(&key) || ours.get(&key) == self.get(&key) {
                continue;
            }
            let mut own = ours.get(&key).cloned();
            // Each side has counted its own updates since `base`, so the counts cannot be compared. To miss no pending
            // stack, our reads count as early as can be, and our changes of outputs as late.
            if has_moved_on && let Some(own) = &mut own {
                own.read_at = own.read_at.min(base.update_count());
                for changed_at in
                    own.outputs_changed_at.values_mut().filter(|count| **count > base.update_count())
                {
                    *changed_at = merged.header.update_count;
                }
            }
            match merge_entry(base.get(&key), own.as_ref(), self.get(&key)) {
                Some(entry) => merged.insert(entry),
                None => merged.remove(&key),
            }
        }
        merged
    }

    /// This record with every stack pending, for a copy that may lack the latest applies.
    pub(super) fn all_unconfirmed(&self) -> Self {
        let mut record = self.clone();
        for entry in self.entries() {
            record.insert(unconfirmed(entry.clone()));
        }
        record
    }
}
