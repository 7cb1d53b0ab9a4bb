//! The working tree that a directory is in.

use std::path::{Path, PathBuf};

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
        let (Ok(relative), Ok(index)) = (path.strip_prefix(&self.root), self.repository.index()) else {
            return false;
        };
        index.get_path(relative, 0).is_some() || index.find_prefix(relative.join("")).is_ok()
    }

    /// Whether git ignores the absolute `path`, and does not track it all the same.
    pub fn ignores(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.root) else { return false };
        let matches_a_rule =
            relative.file_name().is_some() && self.repository.is_path_ignored(relative).unwrap_or(false);
        matches_a_rule && !self.tracks(path)
    }
}
