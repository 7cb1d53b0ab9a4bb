//! Takes shared and exclusive locks that name their holder.
//!
//! All locks of a store are rows of one object. A holder therefore takes its whole claim or nothing, which rules out
//! deadlock, and no lock relies on a conditional delete, which MinIO does not honour.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Document, Store};
use crate::base::diagnostic::Result;

/// The key of the object that holds all locks.
const TABLE: &str = "locks/table.json";

/// The names that one operation locks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub exclusive: BTreeSet<String>,
    pub shared: BTreeSet<String>,
}

impl Claim {
    /// Whether the claim locks `name` in either way.
    pub fn covers(&self, name: &str) -> bool {
        self.exclusive.contains(name) || self.shared.contains(name)
    }

    /// A name that the two claims cannot hold at the same time.
    pub fn conflict<'a>(&'a self, other: &Self) -> Option<&'a str> {
        let written = self.exclusive.iter().find(|name| other.covers(name));
        let read = || self.shared.iter().find(|name| other.exclusive.contains(*name));
        written.or_else(read).map(String::as_str)
    }
}

/// An operation that holds a claim, with what a user needs to find its process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub id: String,
    pub user: String,
    pub host: String,
    pub pid: u32,
    pub operation: String,
    /// The time at which the holder was made, in RFC 3339.
    pub since: String,
    pub claim: Claim,
}

impl Holder {
    /// A holder for this process. No other holder may have the same `id`.
    pub fn this_process(id: String, operation: String, claim: Claim) -> Self {
        Self {
            id,
            user: user_name(),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
            operation,
            since: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            claim,
        }
    }
}

/// The login name of the user, from the environment, or `unknown`.
pub(crate) fn user_name() -> String {
    let name = ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
    name.unwrap_or_else(|| "unknown".into())
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, host, pid, operation, since, .. } = self;
        write!(f, "{user}@{host} (`{operation}`, process {pid}, since {since})")
    }
}

/// All locks that are held in a store.
#[derive(Default, Serialize, Deserialize)]
struct LockTable {
    holders: Vec<Holder>,
}

impl Document for LockTable {
    const FORMAT: u32 = 1;
}

impl Store {
    /// Takes all of the claim of `holder` and returns an empty list, or takes nothing and returns the holders that are
    /// in its way.
    pub fn try_lock(&self, holder: &Holder) -> Result<Vec<Holder>> {
        let mut blockers = Vec::new();
        self.update(TABLE, |table: &mut LockTable| {
            table.holders.retain(|other| other.id != holder.id);
            let in_the_way = |other: &&Holder| holder.claim.conflict(&other.claim).is_some();
            blockers = table.holders.iter().filter(in_the_way).cloned().collect();
            table.holders.push(holder.clone());
            blockers.is_empty()
        })?;
        Ok(blockers)
    }

    /// Releases everything that the holder with this id holds.
    pub fn unlock(&self, id: &str) -> Result<()> {
        self.update(TABLE, |table: &mut LockTable| {
            table.holders.extract_if(.., |holder| holder.id == id).count() > 0
        })
    }

    pub fn holders(&self) -> Result<Vec<Holder>> {
        Ok(self.load::<LockTable>(TABLE)?.map(|(table, _)| table.holders).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::scratch_store;
    use super::*;

    #[test]
    fn readers_share_and_a_writer_stands_alone() {
        let (_scratch, store) = scratch_store();
        let blockers = |id: &str, exclusive: &str, shared: &str| -> Vec<String> {
            let names = |names: &str| names.split_whitespace().map(String::from).collect();
            let claim = Claim { exclusive: names(exclusive), shared: names(shared) };
            let holder = Holder::this_process(id.into(), "test".into(), claim);
            store.try_lock(&holder).unwrap().into_iter().map(|holder| holder.id).collect()
        };
        assert!(blockers("a", "pods/a", "eks").is_empty());
        assert!(blockers("b", "pods/b", "eks").is_empty());
        assert_eq!(blockers("c", "eks", "vpc"), ["a", "b"]);
        assert!(blockers("d", "vpc", "").is_empty(), "a refused claim holds nothing");
        for id in ["a", "b", "d"] {
            store.unlock(id).unwrap();
        }
        assert!(blockers("c", "eks", "vpc").is_empty());
        assert_eq!(blockers("a", "pods/a", "eks"), ["c"]);
    }
}
