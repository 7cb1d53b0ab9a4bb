//! The record says what has been applied to which state, and is kept in a git ref.
//!
//! [`Attempt`] describes the states of an entry and their transitions, and `docs/record.md` the stored format.

mod entry;
mod history;
mod matching;
mod merge;
mod store;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::entry::{Attempt, Entry, Identity, SecretPlace, StateSeen, Variant, now};
pub(crate) use self::history::{Event, EventChange};
pub(crate) use self::matching::find_entries;
pub(crate) use self::merge::merge_entry;
pub(crate) use self::store::{RecordStore, Update, WhenOffline};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::versioned_json;
use crate::base::git::{Commit, LedgerFile};
use crate::base::hash::sha256_hex;

const FORMAT: u32 = 2;
/// The highest update count that is believed. No record gets there, and it leaves room to count on without overflow.
const MOST_UPDATES: u64 = u64::MAX / 2;
const HEADER_FILE: &str = "record.json";

/// The entries of one file, by their keys. A copy of the record shares them until they change.
type Bucket = Arc<BTreeMap<String, Entry>>;

/// One version of the record, in memory.
///
/// The entries are spread over up to 256 files, so an update costs the same in a large project as in a small one.
#[derive(Clone, Default)]
pub(crate) struct Record {
    header: Header,
    /// The entries, by the path of the file that holds them.
    buckets: BTreeMap<String, Bucket>,
}

/// The content of `record.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Header {
    format: u32,
    /// How often the record has been updated. It orders events without a clock.
    #[serde(rename = "turn")]
    update_count: u64,
    /// Whether this version has been on the remote.
    #[serde(default)]
    is_shared: bool,
    /// For a version that could not be pushed, the remote's version that it builds on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    based_on: Option<Commit>,
    /// All entries of a record in format 1. They are moved to the buckets when it is read.
    #[serde(default, skip_serializing)]
    stacks: Vec<Entry>,
}

impl Record {
    /// How often the record has been updated. It orders events without a clock.
    pub fn update_count(&self) -> u64 {
        self.header.update_count
    }

    /// All entries, in no useful order.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.buckets.values().flat_map(|bucket| bucket.values())
    }

    /// The entry whose [`Identity::key`] is `key`.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.buckets.get(&bucket_path(key))?.get(key)
    }

    /// Adds `entry`, in place of any other with its key.
    pub fn insert(&mut self, entry: Entry) {
        let key = entry.identity.key();
        Arc::make_mut(self.buckets.entry(bucket_path(&key)).or_default()).insert(key, entry);
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(bucket) = self.buckets.get_mut(&bucket_path(key)) {
            Arc::make_mut(bucket).remove(key);
        }
    }

    /// This record with `files` read into it. A file with no content has been deleted.
    fn with_files(mut self, files: Vec<LedgerFile>) -> Result<Self> {
        for (path, content) in files {
            match content {
                Some(content) if path == HEADER_FILE => {
                    self.header = versioned_json(&content, FORMAT, HEADER_FILE, "a record")?;
                }
                Some(content) if path.starts_with("stacks/") => {
                    let entries: Vec<Entry> = serde_json::from_slice(&content)
                        .map_err(|cause| Diagnostic::error(format!("{path} is damaged: {cause}")))?;
                    // Such an entry would never be found, and its stack would seem new.
                    if let Some(stray) = entries.iter().find(|it| bucket_path(&it.identity.key()) != path) {
                        let name = stray.identity.name();
                        return Err(Diagnostic::error(format!(
                            "{path} is damaged: {name} belongs in another file"
                        )));
                    }
                    let keyed = entries.into_iter().map(|entry| (entry.identity.key(), entry));
                    self.buckets.insert(path, Arc::new(keyed.collect()));
                }
                _ => _ = self.buckets.remove(&path),
            }
        }
        if self.header.format == 0 {
            return Err(Diagnostic::error(format!("it has no {HEADER_FILE}")));
        }
        if self.header.update_count > MOST_UPDATES {
            return Err(Diagnostic::error(format!("{HEADER_FILE} is damaged: its `turn` is too large")));
        }
        for entry in std::mem::take(&mut self.header.stacks) {
            self.insert(entry);
        }
        Ok(self)
    }

    /// The files to write in order to get from `stored` to this record.
    fn files_since(&self, stored: &Self) -> Vec<LedgerFile> {
        let header = Header { format: FORMAT, ..self.header.clone() };
        let mut files = vec![(HEADER_FILE.to_owned(), Some(json(&header)))];
        let no_buckets = BTreeMap::new();
        let written = if stored.is_in_current_format() { &stored.buckets } else { &no_buckets };
        for (path, bucket) in &self.buckets {
            if !written.get(path).is_some_and(|old| Arc::ptr_eq(old, bucket)) {
                let entries: Vec<&Entry> = bucket.values().collect();
                files.push((path.clone(), (!entries.is_empty()).then(|| json(&entries))));
            }
        }
        files
    }

    fn is_in_current_format(&self) -> bool {
        self.header.format == FORMAT
    }
}

/// The file that holds the entry with `key`, as in `stacks/3/f.json`.
fn bucket_path(key: &str) -> String {
    let hash = sha256_hex(key);
    format!("stacks/{}/{}.json", &hash[..1], &hash[1..2])
}

/// `value` as the content of one of the record's files.
fn json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("a record has only text for keys");
    bytes.push(b'\n');
    bytes
}
