//! Answers questions about the git repository: which commits to compare, which paths changed, what is ignored, and
//! which files another commit has.
//!
//! The git2 library reads refs and trees, since it needs no process. Whatever it cannot answer goes to the `git`
//! program, which also knows partial clones and newer formats.

mod checkout;
mod comparison;
mod ledger;
mod program;
mod push;
mod repository;
mod snapshot;
mod status;
#[cfg(test)]
pub(crate) mod tests;
mod tracking;
mod work_tree;

pub(crate) use comparison::{BranchSettings, Comparison};
pub(crate) use ledger::{GitLedger, Ledger, LedgerCommit, LedgerFile};
pub(crate) use program::{check_out, clone_repository};
pub(crate) use repository::{Commit, Repository};
pub(crate) use snapshot::Snapshot;
pub(crate) use status::{PendingStatus, Status};
pub(crate) use tracking::{Ignored, exposed_by_move, ignored_below, is_committed};
pub(crate) use work_tree::WorkTree;

/// A name for the repository at `root` that all its clones share: the last name in the URL of `origin`, in lower case.
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) fn origin_name(root: &std::path::Path) -> Option<String> {
    let config = git2::Repository::open(root).ok()?.config().ok()?;
    let url = config.get_string("remote.origin.url").ok()?.to_lowercase();
    let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    path.rsplit(['/', ':']).next().map(str::to_owned)
}
