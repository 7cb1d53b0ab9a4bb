//! The base commit, the changed paths, and trees other than the working one.
//!
//! git2 answers for refs and trees, since it needs no process. Whatever it cannot answer goes to `git`, which
//! also knows partial clones and newer formats.

mod base;
mod checkout;
mod ledger;
mod push;
mod repository;
mod snapshot;
mod status;
#[cfg(test)]
pub(crate) mod tests;
mod tracking;
mod work_tree;

pub(crate) use base::{BranchSettings, Comparison};
pub(crate) use ledger::{GitLedger, Ledger, LedgerCommit, LedgerFile};
pub(crate) use repository::{Commit, Repository, command, output};
pub(crate) use snapshot::Snapshot;
pub(crate) use status::{PendingStatus, Status};
pub(crate) use tracking::{Ignored, exposed_by_move, ignored_below, is_committed};
pub(crate) use work_tree::WorkTree;

/// What every clone calls the repository at `root`: the last name in the URL of `origin`, in lower case.
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) fn origin_name(root: &std::path::Path) -> Option<String> {
    let config = git2::Repository::open(root).ok()?.config().ok()?;
    let url = config.get_string("remote.origin.url").ok()?.to_lowercase();
    let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    path.rsplit(['/', ':']).next().map(str::to_owned)
}
