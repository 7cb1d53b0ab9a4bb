//! Gives functions such as `tm_file` and `tm_merge_config` their view of the project's files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Directory;
use super::recording_files::RecordingFiles;
use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::language::config_merge;
use crate::language::eval::World;
use crate::language::syntax::Name;

/// The [`World`] of a project: its files, the directories that loading found, and its experiments.
pub(super) struct FileWorld {
    pub files: Arc<dyn Files>,
    /// The same files, with a record of what functions ask for.
    pub recording: RecordingFiles,
    pub experiments: Vec<Name>,
    /// The directories, sorted by path, so the root is first and a parent comes before its children. It is empty during
    /// the walk.
    pub directories: Vec<Directory>,
    /// The index of each directory in `directories`.
    pub by_path: FxHashMap<ProjectPath, usize>,
    config_cache: config_merge::Cache,
}

impl FileWorld {
    pub fn new(files: Arc<dyn Files>) -> Self {
        let config_cache = config_merge::Cache::new(files.root().to_owned());
        Self {
            recording: RecordingFiles::new(files.clone()),
            files,
            experiments: Vec::new(),
            directories: Vec::new(),
            by_path: FxHashMap::default(),
            config_cache,
        }
    }

    /// Reads the project from `files` from here on. They must have all that the present files have.
    pub fn replace_files(&mut self, files: Arc<dyn Files>) {
        self.files = files;
    }

    pub fn directory(&self, path: &str) -> Option<&Directory> {
        self.by_path.get(path).map(|&index| &self.directories[index])
    }

    /// The kind of entry that the walk found at `path`, or `None` if it found none or a link.
    fn listed_kind(&self, path: &ProjectPath) -> Option<EntryKind> {
        let entry = self.directory(path.ancestors().nth(1)?)?.entry(path.name())?;
        (entry.kind != EntryKind::Link).then_some(entry.kind)
    }

    /// Returns `path`, or fails if a link leads it out of the project, from where it could bring anything into a
    /// commit.
    fn confined<'p>(&self, path: &'p ProjectPath) -> io::Result<&'p ProjectPath> {
        if self.listed_kind(path).is_some() {
            return Ok(path);
        }
        let real = (self as &dyn Files).real_path(&path.to_host(self.root()));
        if real.starts_with(self.root()) {
            return Ok(path);
        }
        Err(io::Error::other(format!("a link leads out of the project, to {}", real.display())))
    }
}

impl World for FileWorld {
    fn files(&self) -> &dyn Files {
        &self.recording
    }

    fn experiment_enabled(&self, name: &str) -> bool {
        self.experiments.iter().any(|experiment| &**experiment == name)
    }

    fn merge_cache(&self) -> (&config_merge::Cache, &dyn Files) {
        (&self.config_cache, self)
    }
}

/// The files for `tm_merge_config`, which end where the project does. The listings of the walk save a second look.
impl Files for FileWorld {
    fn root(&self) -> &Path {
        self.files.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        match self.directory(dir.as_str()) {
            // A root that is skipped has no entries, whatever it holds.
            Some(directory) if !directory.entries.is_empty() => Ok(directory.entries.clone()),
            _ => self.files.list(self.confined(dir)?),
        }
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.files.read(self.confined(path)?, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        match self.listed_kind(path) {
            Some(kind) => Ok(kind),
            None => self.files.kind(path),
        }
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        if self.listed_kind(path).is_some() {
            return Ok(None);
        }
        self.files.link_target(path)
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        self.files.origin(path)
    }
}
