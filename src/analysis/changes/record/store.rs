//! Reads the record from its ref and writes it back, while others do the same and the remote may fail.
//!
//! The record has two tips: the remote's ref, and this clone's. The local one is ahead only if an update could not be
//! pushed. It is then merged into what is read, and goes out with the next update.

use super::{Event, Record};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::{Commit, GitLedger, Ledger, LedgerCommit, Repository};
use crate::base::process;
use crate::codegen::project::{Project, RecordRemote};

pub(crate) const RECORD_REF: &str = "refs/terrace/deployed";

/// How often others may come first before an update gives up.
const MOST_COLLISIONS: u32 = 30;
/// How often the remote may fail before it counts as out of reach.
const MOST_FAILURES: u32 = 4;

/// One change to the record.
pub(crate) struct Update<'a> {
    /// The first line of the commit's message.
    pub subject: &'a str,
    /// What to add to the history.
    pub events: &'a [Event],
    /// The commits whose code a removal may need, so they must stay reachable.
    pub kept: &'a [Commit],
    /// Makes the change. It is called again, on the newer record, if another writer comes first.
    pub change: &'a dyn Fn(&mut Record),
    pub when_offline: WhenOffline,
}

/// What an update does if the remote cannot be written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenOffline {
    /// Nothing is written, since the others must know of the change before it is acted on.
    GiveUp,
    /// The update still fails, but this clone keeps the change and pushes it with its next one.
    KeepLocally,
}

/// The record as one commit has it.
#[derive(Clone)]
struct Version {
    commit: Commit,
    record: Record,
}

/// The record with the refs that it is read from and written to.
pub(crate) struct RecordStore {
    ledger: Box<dyn Ledger>,
    /// The commit that is checked out.
    head: Option<Commit>,
    local_tip: Option<Commit>,
    remote_tip: Option<Commit>,
    /// The version that the next one is written on top of.
    base: Option<Version>,
    /// The local tip, if `record` has what only that commit has.
    merged_tip: Option<Commit>,
    record: Record,
    /// What the user should know of how the record was read.
    pub warnings: Diagnostics,
}

impl RecordStore {
    /// Reads the project's record, and fetches it first if there is a remote. Reading never writes to the remote.
    pub fn open(project: &Project) -> Result<Self> {
        let repository = Repository::open(project.root());
        let remote = match &project.settings.record_remote {
            RecordRemote::Named(name) => Some(name.clone()),
            RecordRemote::None => None,
            RecordRemote::Default => {
                let name = project.config.git.default_remote.as_deref().unwrap_or("origin");
                repository.has_remote(name).then(|| name.to_owned())
            }
        };
        let head = repository.resolve("HEAD");
        Self::open_in(Box::new(GitLedger { repository, reference: RECORD_REF, remote }), head)
    }

    /// Reads the record that `ledger` holds. `head` is the commit that is checked out.
    pub fn open_in(ledger: Box<dyn Ledger>, head: Option<Commit>) -> Result<Self> {
        let mut store = Self {
            ledger,
            head,
            local_tip: None,
            remote_tip: None,
            base: None,
            merged_tip: None,
            record: Record::default(),
            warnings: Diagnostics::default(),
        };
        let remote_tip = store.fetch_with_retries().map_err(|cause| store.out_of_reach("read", &cause))?;
        store.load_tips(remote_tip)?;
        Ok(store)
    }

    /// The latest version that is known.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Whether this clone has updates that the remote lacks.
    pub fn has_unshared(&self) -> bool {
        let is_ahead = self.base.as_ref().map(|base| &base.commit) != self.remote_tip.as_ref();
        self.ledger.remote().is_some() && (is_ahead || self.merged_tip.is_some())
    }

    /// Every attempt that the record has seen, newest first.
    pub fn history(&self) -> Result<Vec<Event>> {
        let mut messages = Vec::new();
        for tip in self.merged_tip.iter().chain(self.base.as_ref().map(|base| &base.commit)) {
            messages.extend(self.ledger.messages(tip)?);
        }
        let mut events = Event::all_in(&messages);
        events.sort_by(|one, other| other.time.cmp(&one.time));
        Ok(events)
    }

    /// Commits `update` and pushes it with a lease.
    ///
    /// After a failed push the remote is fetched again. If a tip has moved, another writer came first, and the change
    /// is made anew on the newer record. If none has, the remote has failed. Both are tried a limited number of times,
    /// and then [`Update::when_offline`] decides.
    pub fn update(&mut self, update: &Update) -> Result<()> {
        let mut collisions = 0;
        let mut failures = 0;
        let cause = loop {
            let version = self.next_version(update, self.ledger.remote().is_some())?;
            let Err(cause) = self.publish(&version) else {
                self.set_base(version);
                return Ok(());
            };
            self.ledger.pause(collisions + failures + 1);
            let tips = (self.local_tip.clone(), self.remote_tip.clone());
            if let Ok(remote_tip) = self.ledger.fetch() {
                // The push may have arrived although its answer did not.
                let has_arrived =
                    remote_tip.as_ref().is_some_and(|tip| self.ledger.is_ancestor(&version.commit, tip));
                if has_arrived {
                    _ = self.ledger.move_local_tip(self.local_tip.as_ref(), &version.commit);
                    return self.load_tips(remote_tip);
                }
                self.load_tips(remote_tip)?;
            }
            if tips == (self.local_tip.clone(), self.remote_tip.clone()) {
                failures += 1;
            } else {
                collisions += 1;
            }
            if failures >= MOST_FAILURES || collisions >= MOST_COLLISIONS || process::stop_requests() > 2 {
                break cause;
            }
        };
        let error = self.out_of_reach("write", &cause);
        if update.when_offline == WhenOffline::GiveUp || self.ledger.remote().is_none() {
            return Err(error);
        }
        let version = self.next_version(update, false)?;
        self.ledger.move_local_tip(self.local_tip.as_ref(), &version.commit)?;
        self.local_tip = Some(version.commit.clone());
        self.set_base(version);
        Err(error.note("this clone has kept the note, and pushes it with the next one"))
    }

    /// Commits the record with `update` made, and moves no ref. `is_shared` says that the commit is to be pushed.
    fn next_version(&self, update: &Update, is_shared: bool) -> Result<Version> {
        let mut record = self.record.clone();
        record.header.update_count += 1;
        record.header.is_shared = is_shared;
        record.header.based_on = if is_shared { None } else { self.remote_tip.clone() };
        (update.change)(&mut record);
        let stored = self.base.as_ref().map(|base| base.record.clone()).unwrap_or_default();
        let events: String = update.events.iter().map(Event::to_line).collect();
        let kept: Vec<Commit> = self.merged_tip.iter().chain(update.kept).cloned().collect();
        let commit = self.ledger.commit(&LedgerCommit {
            base: self.base.as_ref().map(|base| &base.commit),
            kept: &kept,
            message: &format!("{}\n\n{events}", update.subject.replace(char::is_control, " ")),
            files: &record.files_since(&stored),
        })?;
        record.header.format = super::FORMAT;
        Ok(Version { commit, record })
    }

    /// Moves the remote's ref, if there is a remote, and then the local one to `version`.
    fn publish(&mut self, version: &Version) -> Result<()> {
        let is_shared = self.ledger.remote().is_some();
        if is_shared {
            self.ledger.push(self.remote_tip.as_ref(), &version.commit)?;
            self.remote_tip = Some(version.commit.clone());
        }
        match self.ledger.move_local_tip(self.local_tip.as_ref(), &version.commit) {
            Ok(()) => self.local_tip = Some(version.commit.clone()),
            // The remote's ref is the one that counts.
            Err(_) if is_shared => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    /// Makes `version` the present record, and the parent of the next commit.
    fn set_base(&mut self, version: Version) {
        self.record = version.record.clone();
        self.base = Some(version);
        self.merged_tip = None;
    }

    /// The remote's tip, or `None` if there is no remote or it has no record.
    fn fetch_with_retries(&self) -> Result<Option<Commit>> {
        let mut tries = 1;
        loop {
            match self.ledger.fetch() {
                Err(_) if tries < MOST_FAILURES - 1 && process::stop_requests() == 0 => {
                    self.ledger.pause(tries)
                }
                outcome => return outcome,
            }
            tries += 1;
        }
    }

    /// Works out the record from the remote's tip and the local one.
    fn load_tips(&mut self, remote_tip: Option<Commit>) -> Result<()> {
        self.local_tip = self.ledger.local_tip()?;
        self.remote_tip = remote_tip.clone();
        self.merged_tip = None;
        match (self.local_tip.clone(), remote_tip) {
            (None, None) => {}
            (Some(local), None) => {
                let version = self.read(&local)?;
                self.set_base(version);
                if self.ledger.remote().is_some() && self.was_on_remote(&self.record) {
                    self.record = self.restored(&self.record.clone());
                }
            }
            (Some(local), Some(remote)) if !self.ledger.is_ancestor(&local, &remote) => {
                let theirs = self.read(&remote)?;
                self.set_base(theirs);
                // A damaged copy here must not keep anyone from a record that has been repaired.
                if let Ok(ours) = self.read(&local) {
                    self.merge(ours);
                }
            }
            (local, Some(remote)) => {
                let version = self.read(&remote)?;
                self.set_base(version);
                if local.as_ref() != Some(&remote)
                    && self.ledger.move_local_tip(local.as_ref(), &remote).is_ok()
                {
                    self.local_tip = Some(remote);
                }
            }
        }
        Ok(())
    }

    /// Adds what the local ref has and the remote's has not.
    fn merge(&mut self, ours: Version) {
        let is_on_remote = |commit: &&Commit| {
            self.remote_tip.as_ref().is_some_and(|tip| self.ledger.is_ancestor(commit, tip))
        };
        let common =
            ours.record.header.based_on.as_ref().filter(is_on_remote).and_then(|it| self.read(it).ok());
        self.record = match common {
            Some(common) => self.record.merged_with(&common.record, &ours.record),
            None if self.was_on_remote(&ours.record) => {
                let restored = self.restored(&ours.record);
                self.record.merged_with(&Record::default(), &restored)
            }
            None => self.record.merged_with(&Record::default(), &ours.record),
        };
        self.merged_tip = Some(ours.commit);
    }

    fn was_on_remote(&self, record: &Record) -> bool {
        record.header.is_shared || record.header.based_on.is_some()
    }

    /// The record to use in place of one that the remote has lost, made from the local `copy`. It adds a warning.
    ///
    /// Others may have applied later commits meanwhile, so every stack is pending unless the copy knows of `HEAD`.
    fn restored(&mut self, copy: &Record) -> Record {
        let remote = self.ledger.remote().unwrap_or_default();
        let warning = Diagnostic::warning(format!("the remote `{remote}` has lost the record, {RECORD_REF}"))
            .note("this clone's copy is used, and the next `apply` puts it back")
            .hint("a `git push --mirror` from a clone that lacks the ref deletes it");
        if self.warnings.is_empty() {
            self.warnings.push(warning);
        }
        let is_of_this_commit = copy.entries().any(|entry| Some(&entry.commit) == self.head.as_ref());
        if is_of_this_commit { copy.clone() } else { copy.all_unconfirmed() }
    }

    /// The version at `commit`. Only the files that differ from those of the version in memory are read.
    fn read(&self, commit: &Commit) -> Result<Version> {
        let known = self.base.as_ref().filter(|base| base.record.is_in_current_format());
        let since = known.map(|known| &known.commit);
        let files = if since == Some(commit) { Vec::new() } else { self.ledger.files(commit, since)? };
        let record = known.map(|known| known.record.clone()).unwrap_or_default().with_files(files);
        let record = record.map_err(|cause| self.damaged(commit, &cause))?;
        Ok(Version { commit: commit.clone(), record })
    }

    /// The error for a version that cannot be read, with the command that goes back to the one before.
    fn damaged(&self, commit: &Commit, cause: &Diagnostic) -> Diagnostic {
        let way_back = match self.ledger.remote() {
            Some(remote) => format!("git push --force {remote} {}^:{RECORD_REF}", commit.short()),
            None => format!("git update-ref {RECORD_REF} {}^", commit.short()),
        };
        Diagnostic::error(format!("cannot read the record, {RECORD_REF}"))
            .note(cause.message.clone())
            .hint(format!("if it is damaged, `{way_back}` goes back by one note"))
    }

    /// The error for a record that cannot be fetched or pushed. `action` is "read" or "write".
    fn out_of_reach(&self, action: &str, cause: &Diagnostic) -> Diagnostic {
        let error = Diagnostic::error(format!("cannot {action} the record, {RECORD_REF}"))
            .note(cause.message.clone());
        match self.ledger.remote() {
            Some(remote) => error.hint(format!(
                "it is shared through the remote `{remote}`; `record {{ shared = false }}` in terrace.hcl keeps it in this clone"
            )),
            None => error,
        }
    }
}
