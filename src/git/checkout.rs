//! A commit's files in a directory of their own.

use std::path::Path;

use super::repository::{command, output};
use super::{Commit, Repository, Snapshot};
use crate::diagnostic::{Diagnostic, Result};

impl Repository {
    /// Writes `commit` to the new directory `target`, with the submodules that are checked out here.
    /// The repository and its index stay as they are.
    pub fn export(&self, commit: &Commit, target: &Path) -> Result<()> {
        let cannot_create = |cause| Diagnostic::io("create", target.display(), &cause);
        std::fs::create_dir_all(target).map_err(cannot_create)?;
        let scratch = tempfile::tempdir().map_err(cannot_create)?;
        let mut git = command(&self.root);
        git.env("GIT_INDEX_FILE", scratch.path().join("index")).arg("--work-tree").arg(target);
        git.args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]);
        output(git.args(["read-tree", "--reset", "-u", "--no-recurse-submodules", &commit.0]))?;
        for (path, commit) in Snapshot::of_commit(&self.root, commit)?.submodules() {
            let submodule = path.to_host(&self.root);
            if submodule.join(".git").exists() {
                Self::open(&submodule).export(&commit, &path.to_host(target))?;
            }
        }
        Ok(())
    }
}
