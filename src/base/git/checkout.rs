//! Writes the files of a commit to a directory of their own.

use std::path::Path;

use super::program::{command, output};
use super::{Commit, Repository, Snapshot};
use crate::base::diagnostic::{Diagnostic, Result};

impl Repository {
    /// Makes `target`, an export of `commit`, a repository that is at that commit and borrows this one's objects.
    /// Terragrunt asks git for the root of the code, and so do the scripts that units run.
    pub fn lend_objects(&self, commit: &Commit, target: &Path) -> Result<()> {
        let objects = output(command(&self.root).args(["rev-parse", "--git-path", "objects"]))?;
        let objects = self.root.join(String::from_utf8_lossy(&objects).trim_end());
        let write = |name: &str, text: String| {
            let file = target.join(".git").join(name);
            std::fs::create_dir_all(file.parent().unwrap_or(target))?;
            std::fs::write(file, text)
        };
        // These files are all that git needs. `git init` could follow `GIT_DIR` into another repository.
        write("HEAD", format!("{}\n", commit.0))
            .and_then(|()| write("objects/info/alternates", format!("{}\n", objects.display())))
            .and_then(|()| std::fs::create_dir_all(target.join(".git/refs")))
            .map_err(|cause| Diagnostic::io("create", target.display(), &cause))
    }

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
