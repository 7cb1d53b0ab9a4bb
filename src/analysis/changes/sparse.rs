//! Shows a sparse checkout together with the files that it leaves out.

use std::io;
use std::path::{Path, PathBuf};

use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// The project's files, and those of `fallback` where the project has none.
pub(super) struct SparseTree<'a> {
    pub project: &'a Project,
    pub fallback: &'a dyn Files,
}

impl SparseTree<'_> {
    /// The result of `operation` on the project's files, or on the fallback if that fails.
    fn first_success<T>(&self, operation: impl Fn(&dyn Files) -> io::Result<T>) -> io::Result<T> {
        operation(self.project.listed_files()).or_else(|_| operation(self.fallback))
    }
}

impl Files for SparseTree<'_> {
    fn root(&self) -> &Path {
        self.project.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let mut entries = self.first_success(|files| files.list(dir))?;
        if let Ok(others) = self.fallback.list(dir) {
            entries.extend(others);
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            entries.dedup_by(|a, b| a.name == b.name);
        }
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.first_success(|files| files.read(path, limit))
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.first_success(|files| files.kind(path))
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.first_success(|files| files.link_target(path))
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        self.project.files().origin(path)
    }
}
