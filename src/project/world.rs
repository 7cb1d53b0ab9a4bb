//! What functions such as `tm_file` see: the project's files inside it, and the disk outside.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::files::read_host_file;
use super::{EntryKind, Files};
use crate::eval::World;
use crate::eval::functions::FileKind;
use crate::hierarchy;
use crate::path::ProjectPath;
use crate::syntax::Name;
use crate::value::limits::MAX_WEIGHT;

pub(super) struct FileWorld {
    pub files: Arc<dyn Files>,
    pub experiments: Vec<Name>,
    config_cache: hierarchy::Cache,
}

impl FileWorld {
    pub fn new(files: Arc<dyn Files>, experiments: Vec<Name>) -> Self {
        Self { config_cache: hierarchy::Cache::new(files.root().to_owned()), files, experiments }
    }

    fn inside(&self, path: &Path) -> Option<ProjectPath> {
        ProjectPath::from_host(self.files.root(), path)
    }
}

impl World for FileWorld {
    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        // Reading a pipe or a device might never end.
        if self.file_kind(path)? == FileKind::Other {
            return Err(io::Error::other("it is not a regular file"));
        }
        let bytes = match self.inside(path) {
            Some(path) => self.files.read(&path, MAX_WEIGHT + 1)?,
            None => read_host_file(path, MAX_WEIGHT + 1)?,
        };
        if bytes.len() > MAX_WEIGHT {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("the limit is {} MiB", MAX_WEIGHT >> 20),
            ));
        }
        Ok(bytes)
    }

    fn file_kind(&self, path: &Path) -> io::Result<FileKind> {
        let kind = match self.inside(path) {
            Some(path) => self.files.kind(&path)?,
            None => fs::metadata(path)?.file_type().into(),
        };
        Ok(match kind {
            EntryKind::File => FileKind::File,
            EntryKind::Directory => FileKind::Directory,
            EntryKind::Link | EntryKind::Other => FileKind::Other,
        })
    }

    fn list_dir(&self, path: &Path) -> io::Result<Vec<String>> {
        match self.inside(path) {
            Some(path) => Ok(self.files.list(&path)?.into_iter().map(|entry| entry.name.into()).collect()),
            None => fs::read_dir(path)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
        }
    }

    fn experiment_enabled(&self, name: &str) -> bool {
        self.experiments.iter().any(|experiment| &**experiment == name)
    }

    fn config_cache(&self) -> Option<&hierarchy::Cache> {
        Some(&self.config_cache)
    }
}
