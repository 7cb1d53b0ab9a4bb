//! The entries that an apply writes to the record.

use std::sync::{Mutex, PoisonError};

use crate::changes::{Attempt, Entry, Identity, Record, Standing};
use crate::diagnostic::Result;
use crate::git::Commit;
use crate::project::Project;

pub(crate) struct Recorder<'a> {
    project: &'a Project,
    standing: &'a Standing,
    head: &'a Commit,
    review: &'a str,
    /// Held while writing. It has the latest turn that is known.
    turn: Mutex<u64>,
}

/// Whose entry is meant.
pub(super) enum Subject<'a> {
    /// By the index of a deployment.
    Living(crate::deployments::DeploymentId),
    /// With the commit that has its code.
    Removed(&'a Identity, &'a Commit),
}

impl<'a> Recorder<'a> {
    pub fn new(project: &'a Project, standing: &'a Standing, head: &'a Commit, review: &'a str) -> Self {
        Self { project, standing, head, review, turn: Mutex::new(standing.record.turn) }
    }

    pub(super) fn turn(&self) -> u64 {
        *self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As it was when the apply began.
    pub(super) fn entry(&self, subject: &Subject) -> Option<&Entry> {
        match subject {
            Subject::Living(index) => self.standing.entry(*index),
            Subject::Removed(identity, _) => {
                self.standing.orphans().into_iter().find(|entry| entry.identity.name() == identity.name())
            }
        }
    }

    /// How an earlier apply of this very review ended.
    pub(super) fn earlier_attempt(&self, subject: &Subject) -> Option<Attempt> {
        self.entry(subject)
            .filter(|entry| entry.review.as_deref() == Some(self.review))
            .map(|entry| entry.attempt)
    }

    /// An attempt that can change resources. `outputs` are those that it changes, and `read_at` is the turn of its plan.
    pub(super) fn note_work(
        &self,
        subject: &Subject,
        attempt: Attempt,
        digest: &str,
        outputs: &[String],
        read_at: u64,
    ) -> Result<()> {
        let (identity, commit) = self.identify(subject);
        self.write(&format!("{attempt:?} {}", identity.name()), commit, |record| {
            let (turn, place) = (record.turn, self.place(subject, record));
            let mut entry = place.map_or_else(
                || Entry::new(identity.clone(), commit.clone(), turn),
                |place| record.stacks.remove(place),
            );
            if attempt == Attempt::Applied && matches!(subject, Subject::Removed(..)) {
                return;
            }
            (entry.identity, entry.commit, entry.review, entry.read_at) =
                (identity.clone(), commit.clone(), Some(self.review.to_owned()), read_at);
            entry.outputs_changed_at.extend(outputs.iter().map(|name| (name.clone(), turn)));
            entry.digest = (attempt == Attempt::Applied).then(|| digest.to_owned()).or(entry.digest);
            entry.note(attempt);
            record.stacks.push(entry);
        })
    }

    /// An attempt that has touched nothing. A stack that has no entry is pending anyway.
    pub(super) fn note_idle(&self, subject: &Subject, attempt: Attempt) -> Result<()> {
        if self.entry(subject).is_none_or(|entry| entry.attempt != Attempt::Applied) {
            return Ok(());
        }
        let (identity, commit) = self.identify(subject);
        self.write(&format!("{attempt:?} {}", identity.name()), commit, |record| {
            if let Some(place) = self.place(subject, record) {
                record.stacks[place].note(attempt);
                record.stacks[place].review = None;
            }
        })
    }

    /// Drops those of `names` that are no deployment's entries.
    pub fn forget_moved(&self, names: &[String]) -> Result<()> {
        let stale: Vec<_> = self
            .standing
            .orphans()
            .into_iter()
            .map(|entry| &entry.identity)
            .filter(|it| names.contains(&it.name()))
            .collect();
        if stale.is_empty() {
            return Ok(());
        }
        self.write("Forget what has moved", self.head, |record| {
            record.stacks.retain(|entry| !stale.contains(&&entry.identity))
        })
    }

    fn identify<'s>(&'s self, subject: &Subject<'s>) -> (&'s Identity, &'s Commit) {
        match *subject {
            Subject::Living(index) => (&self.standing.identities[index], self.head),
            Subject::Removed(identity, commit) => (identity, commit),
        }
    }

    fn place(&self, subject: &Subject, record: &Record) -> Option<usize> {
        let places = record.places(&self.standing.identities);
        match subject {
            Subject::Living(index) => places[*index],
            Subject::Removed(identity, _) => (0..record.stacks.len()).find(|&place| {
                record.stacks[place].identity.name() == identity.name() && !places.contains(&Some(place))
            }),
        }
    }

    fn write(&self, message: &str, kept: &Commit, change: impl Fn(&mut Record)) -> Result<()> {
        let mut turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = std::cell::Cell::new(*turn);
        Record::update(self.project, message, kept, |record| {
            latest.set(record.turn);
            change(record);
        })?;
        *turn = latest.get();
        Ok(())
    }
}
