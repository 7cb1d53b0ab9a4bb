//! Records the paths that functions such as `tm_file` ask for, since those files are configuration too.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

/// A wrapper around [`Files`] that records each path that is listed, read or tested.
pub(super) struct RecordingFiles {
    files: Arc<dyn Files>,
    paths: RwLock<FxHashSet<ProjectPath>>,
}

impl RecordingFiles {
    pub fn new(files: Arc<dyn Files>) -> Self {
        Self { files, paths: RwLock::default() }
    }

    /// Whether `path`, or a directory above it, has been asked for.
    pub fn has_recorded(&self, path: &ProjectPath) -> bool {
        let paths = self.paths.read();
        path.ancestors().any(|ancestor| paths.contains(ancestor))
    }

    /// Records `path`, and returns the files to pass the request on to.
    fn record(&self, path: &ProjectPath) -> &dyn Files {
        if !self.paths.read().contains(path) {
            self.paths.write().insert(path.clone());
        }
        &*self.files
    }
}

impl Files for RecordingFiles {
    fn root(&self) -> &Path {
        self.files.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        self.record(dir).list(dir)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.record(path).read(path, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.record(path).kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.files.link_target(path)
    }
}
