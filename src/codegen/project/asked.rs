//! A record of the files that functions have asked for, which are configuration as much as any other.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

pub(super) struct Asked {
    files: Arc<dyn Files>,
    paths: RwLock<FxHashSet<ProjectPath>>,
}

impl Asked {
    pub fn new(files: Arc<dyn Files>) -> Self {
        Self { files, paths: RwLock::default() }
    }

    pub fn includes(&self, path: &ProjectPath) -> bool {
        let paths = self.paths.read();
        path.ancestors().any(|ancestor| paths.contains(ancestor))
    }

    fn noting(&self, path: &ProjectPath) -> &dyn Files {
        if !self.paths.read().contains(path) {
            self.paths.write().insert(path.clone());
        }
        &*self.files
    }
}

impl Files for Asked {
    fn root(&self) -> &Path {
        self.files.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        self.noting(dir).list(dir)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.noting(path).read(path, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.noting(path).kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.files.link_target(path)
    }
}
