//! The files of a sparse checkout, with those that it leaves out.

use std::io;
use std::path::{Path, PathBuf};

use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

pub(super) struct Tree<'a> {
    pub project: &'a Project,
    pub fallback: &'a dyn Files,
}

impl Tree<'_> {
    fn ask<T>(&self, question: impl Fn(&dyn Files) -> io::Result<T>) -> io::Result<T> {
        question(self.project.listed_files()).or_else(|_| question(self.fallback))
    }
}

impl Files for Tree<'_> {
    fn root(&self) -> &Path {
        self.project.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let mut entries = self.ask(|files| files.list(dir))?;
        if let Ok(others) = self.fallback.list(dir) {
            entries.extend(others);
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            entries.dedup_by(|a, b| a.name == b.name);
        }
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.ask(|files| files.read(path, limit))
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.ask(|files| files.kind(path))
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.ask(|files| files.link_target(path))
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        self.project.files().origin(path)
    }
}
