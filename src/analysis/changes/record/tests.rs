//! Tests the record, on a ledger in memory, while others write and the remote fails.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::base::git::{Ledger, LedgerCommit};

/// What becomes of one push.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    Arrives,
    IsLost,
    /// It arrives, and the answer does not.
    GoesUnanswered,
}

struct StoredCommit {
    parents: Vec<Commit>,
    files: BTreeMap<String, Vec<u8>>,
    message: String,
}

/// The objects of all clones, the remote's ref, and each clone's.
#[derive(Default)]
pub(crate) struct Refs {
    commits: BTreeMap<Commit, StoredCommit>,
    pub remote: Option<Commit>,
    local: BTreeMap<usize, Commit>,
}

/// What may go wrong around one command.
pub(crate) trait Network: Send + Sync {
    fn push(&self) -> Delivery;

    /// After terrace has been killed, nothing that its code still does has any effect.
    fn is_killed(&self) -> bool;
}

impl Network for Delivery {
    fn push(&self) -> Delivery {
        *self
    }

    fn is_killed(&self) -> bool {
        false
    }
}

pub(crate) struct MemoryLedger {
    pub refs: Arc<Mutex<Refs>>,
    pub clone: usize,
    pub network: Arc<dyn Network>,
}

impl Refs {
    /// All that has ever been written.
    pub fn text(&self) -> String {
        let files = self
            .commits
            .values()
            .flat_map(|commit| commit.files.values().map(|it| String::from_utf8_lossy(it)));
        files.chain(self.commits.values().map(|commit| commit.message.as_str().into())).collect()
    }

    fn history(&self, tip: &Commit) -> Vec<Commit> {
        let mut found = vec![tip.clone()];
        let mut next = 0;
        while let Some(commit) = found.get(next).cloned() {
            let parents = self.commits[&commit].parents.iter().filter(|it| self.commits.contains_key(it));
            found.extend(parents.filter(|it| !found.contains(it)).cloned().collect::<Vec<_>>());
            next += 1;
        }
        found
    }
}

impl Ledger for MemoryLedger {
    fn remote(&self) -> Option<&str> {
        Some("origin")
    }

    fn local_tip(&self) -> Result<Option<Commit>> {
        Ok(self.refs.lock().local.get(&self.clone).cloned())
    }

    fn move_local_tip(&self, from: Option<&Commit>, to: &Commit) -> Result<()> {
        let local = &mut self.refs.lock().local;
        if self.network.is_killed() || local.get(&self.clone) != from {
            return Err(Diagnostic::error("the ref has moved"));
        }
        local.insert(self.clone, to.clone());
        Ok(())
    }

    fn fetch(&self) -> Result<Option<Commit>> {
        Ok(self.refs.lock().remote.clone())
    }

    fn push(&self, from: Option<&Commit>, to: &Commit) -> Result<()> {
        let delivery = self.network.push();
        let mut refs = self.refs.lock();
        if delivery == Delivery::IsLost || refs.remote.as_ref() != from {
            return Err(Diagnostic::error("the push has failed"));
        }
        refs.remote = Some(to.clone());
        if delivery == Delivery::Arrives {
            Ok(())
        } else {
            Err(Diagnostic::error("the connection has dropped"))
        }
    }

    fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool {
        self.refs.lock().history(later).contains(earlier)
    }

    fn files(&self, commit: &Commit, since: Option<&Commit>) -> Result<Vec<LedgerFile>> {
        let commits = &self.refs.lock().commits;
        let new = &commits[commit].files;
        let none = BTreeMap::new();
        let old = since.map_or(&none, |since| &commits[since].files);
        let differing = new.keys().chain(old.keys()).filter(|path| new.get(*path) != old.get(*path));
        Ok(differing.map(|path| (path.clone(), new.get(path).cloned())).collect())
    }

    fn commit(&self, commit: &LedgerCommit) -> Result<Commit> {
        let commits = &mut self.refs.lock().commits;
        let mut files = commit.base.map(|base| commits[base].files.clone()).unwrap_or_default();
        for (path, content) in commit.files {
            match content {
                Some(content) => files.insert(path.clone(), content.clone()),
                None => files.remove(path),
            };
        }
        let id = numbered(commits.len() + 1000);
        let parents = commit.base.into_iter().chain(commit.kept).cloned().collect();
        commits.insert(id.clone(), StoredCommit { parents, files, message: commit.message.to_owned() });
        Ok(id)
    }

    fn messages(&self, tip: &Commit) -> Result<Vec<String>> {
        let refs = self.refs.lock();
        Ok(refs.history(tip).iter().map(|commit| refs.commits[commit].message.clone()).collect())
    }

    fn pause(&self, _: u32) {}
}

fn numbered(number: usize) -> Commit {
    format!("{number:040}").try_into().unwrap()
}

/// The record as clone `clone` sees it, with the project's commit `head` checked out.
fn open(refs: &Arc<Mutex<Refs>>, clone: usize, head: usize, network: Delivery) -> RecordStore {
    let ledger = MemoryLedger { refs: refs.clone(), clone, network: Arc::new(network) };
    RecordStore::open_in(Box::new(ledger), Some(numbered(head))).unwrap()
}

/// The stack as applied at the project's commit `version`, which has raised its state to that serial.
fn applied(stack: &str, version: usize) -> Entry {
    let identity = Identity {
        stack: stack.to_owned(),
        deployment: None,
        id: None,
        state: None,
        workspace: None,
        variant: Variant::default(),
    };
    let state = StateSeen { lineage: Some(stack.to_owned()), serial: version as u64, ..StateSeen::default() };
    let entry = Entry::new(identity, numbered(version));
    Entry { attempt: Attempt::Applied, digest: Some(version.to_string()), state_seen: Some(state), ..entry }
}

fn put(store: &mut RecordStore, entry: Entry) -> Result<()> {
    let change = |record: &mut Record| record.insert(entry.clone());
    store.update(&Update {
        subject: "Note",
        events: &[],
        kept: &[],
        change: &change,
        when_offline: WhenOffline::KeepLocally,
    })
}

fn summary(store: &RecordStore) -> Vec<String> {
    let line = |it: &Entry| {
        format!("{} {} {}", it.identity.stack, it.attempt.word(), it.digest.as_deref().unwrap_or("-"))
    };
    let mut lines: Vec<String> = store.record().entries().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_note_that_could_not_be_pushed_goes_with_the_next_and_hides_no_later_apply() {
    let refs = Arc::default();
    put(&mut open(&refs, 0, 1, Delivery::Arrives), applied("/a", 1)).unwrap();
    let mut offline = open(&refs, 0, 2, Delivery::IsLost);
    assert!(put(&mut offline, applied("/a", 2)).is_err() && put(&mut offline, applied("/b", 2)).is_err());
    put(&mut open(&refs, 1, 3, Delivery::Arrives), applied("/a", 3)).unwrap();
    put(&mut open(&refs, 0, 3, Delivery::Arrives), applied("/c", 3)).unwrap();
    assert_eq!(
        summary(&open(&refs, 2, 3, Delivery::Arrives)),
        ["/a applied 3", "/b applied 2", "/c applied 3"]
    );
}

#[test]
fn a_push_whose_answer_is_lost_counts_once() {
    let refs = Arc::default();
    put(&mut open(&refs, 0, 1, Delivery::GoesUnanswered), applied("/a", 1)).unwrap();
    assert_eq!(open(&refs, 1, 1, Delivery::Arrives).record().update_count(), 1);
}

#[test]
fn a_deleted_ref_comes_back_from_each_clone_and_a_stale_copy_vouches_for_nothing() {
    let refs = Arc::default();
    put(&mut open(&refs, 0, 1, Delivery::Arrives), applied("/a", 1)).unwrap();
    put(&mut open(&refs, 1, 2, Delivery::Arrives), applied("/b", 2)).unwrap();
    refs.lock().remote = None;

    let current = open(&refs, 1, 2, Delivery::Arrives);
    assert_eq!(summary(&current), ["/a applied 1", "/b applied 2"]);
    assert!(current.has_unshared() && !current.warnings.is_empty());
    assert_eq!(summary(&open(&refs, 0, 3, Delivery::Arrives)), ["/a unconfirmed 1"]);

    // A fresh clone starts a new history, which the old copy then joins.
    put(&mut open(&refs, 2, 3, Delivery::Arrives), applied("/c", 3)).unwrap();
    put(&mut open(&refs, 1, 3, Delivery::Arrives), applied("/d", 3)).unwrap();
    let expected = ["/a unconfirmed 1", "/b unconfirmed 2", "/c applied 3", "/d applied 3"];
    assert_eq!(summary(&open(&refs, 3, 3, Delivery::Arrives)), expected);
}

#[test]
fn a_note_writes_two_files_however_large_the_record() {
    let mut stored = Record::default();
    stored.header.format = FORMAT;
    for number in 0..5000 {
        stored.insert(applied(&format!("/s{number}"), 1));
    }
    let mut next = stored.clone();
    next.insert(applied("/s7", 2));
    let written = next.files_since(&stored);
    let bytes: usize = written.iter().flat_map(|(_, content)| content).map(Vec::len).sum();
    assert!(written.len() == 2 && bytes < 30_000, "{} files, {bytes} bytes", written.len());
}

#[test]
fn where_two_applies_cannot_be_ordered_the_stack_is_pending() {
    let base = applied("/a", 1);
    let other_code = Entry { digest: Some("other".into()), ..applied("/a", 2) };
    let merged = merge_entry(Some(&base), Some(&applied("/a", 2)), Some(&other_code));
    assert_eq!(merged.unwrap().attempt, Attempt::Unconfirmed);
}

#[test]
fn a_damaged_record_is_refused_or_can_be_merged_and_written() {
    use crate::tests::mutation::{fuzz, mutated_json};

    let mut moved = applied("/b", 2);
    moved.stale_states.extend(applied("/b", 1).state_seen);
    moved.outputs_changed_at.insert("id".to_owned(), 3);
    let entries = [applied("/a", 1), moved];
    let header = serde_json::json!({ "format": 2, "turn": 4, "is_shared": true, "based_on": numbered(1) });
    let sample = serde_json::json!({ "header": header, "first": [entries[0]], "second": [entries[1]] });
    fuzz(|random| {
        let damaged = mutated_json(&sample, random);
        let files = [
            (HEADER_FILE.to_owned(), Some(json(&damaged["header"]))),
            (bucket_path(&entries[0].identity.key()), Some(json(&damaged["first"]))),
            (bucket_path(&entries[1].identity.key()), Some(json(&damaged["second"]))),
        ];
        let refs = Arc::<Mutex<Refs>>::default();
        // The second clone has a note of its own, which it must merge with what the remote has.
        _ = put(&mut open(&refs, 1, 1, Delivery::IsLost), applied("/a", 3));
        let ledger = MemoryLedger { refs: refs.clone(), clone: 0, network: Arc::new(Delivery::Arrives) };
        let commit =
            ledger.commit(&LedgerCommit { base: None, kept: &[], message: "", files: &files }).unwrap();
        ledger.push(None, &commit).unwrap();

        let ledger = MemoryLedger { clone: random.usize(..2), ..ledger };
        let Ok(mut store) = RecordStore::open_in(Box::new(ledger), Some(numbered(1))) else { return false };
        put(&mut store, applied("/b", 9)).unwrap();
        let reread = open(&refs, 2, 1, Delivery::Arrives);
        let keys: Vec<String> = reread.record().entries().map(|entry| entry.identity.key()).collect();
        assert!(
            keys.iter().all(|key| reread.record().get(key).is_some()),
            "an entry cannot be found: {damaged}"
        );
        true
    });
}
