//! Finds the git working tree that a directory is in.

use std::path::{Path, PathBuf};

use super::tracking::{is_ignored, is_tracked};

/// A git working tree, which need not be a project.
pub(crate) struct WorkTree {
    repository: git2::Repository,
    /// The top directory, with links resolved.
    pub root: PathBuf,
}

impl WorkTree {
    /// The working tree that holds `dir`, or `None` outside a repository.
    pub fn around(dir: &Path) -> Option<Self> {
        let repository = git2::Repository::discover(dir).ok()?;
        let root = repository.workdir()?.canonicalize().ok()?;
        Some(Self { repository, root })
    }

    /// The `.git` directory that all working trees of the repository share.
    pub fn common_dir(&self) -> &Path {
        self.repository.commondir()
    }

    /// Whether git tracks the file at the absolute `path`, or any file below it.
    pub fn tracks(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|relative| is_tracked(&self.repository, relative))
    }

    /// Whether git ignores the absolute `path`, and does not track it all the same.
    pub fn ignores(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|relative| is_ignored(&self.repository, relative))
    }
}
