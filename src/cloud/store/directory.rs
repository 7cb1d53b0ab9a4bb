//! Keeps a store's objects as files in a local directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::{Backend, Object, Version};
use crate::base::files::{Staged, unix_mode};

/// A directory with one private file for each object.
pub(super) struct DirectoryBackend {
    root: PathBuf,
}

impl DirectoryBackend {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    fn read(&self, key: &str) -> io::Result<Option<Object>> {
        let path = self.root.join(key);
        let modified = || path.metadata().and_then(|metadata| metadata.modified()).ok();
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(Object { version: version_of(&bytes), bytes, modified: modified() })),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Replaces the object in one step if it is still at `expected`, and returns whether it did.
    fn write(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> io::Result<bool> {
        let path = self.root.join(key);
        let parent = path.parent().unwrap_or(&self.root);
        create_private_dir(&self.root)?;
        create_private_dir(parent)?;
        let (draft, file) = Staged::with_mode(path.clone(), bytes, unix_mode(0o600))?;
        file.sync_all()?;

        let writers = File::create(parent.join(".writers"))?;
        writers.lock()?;
        if self.read(key)?.map(|object| object.version).as_ref() != expected {
            return Ok(false);
        }
        draft.commit()?;
        Ok(true)
    }

    /// The keys of all files below `directory`, at any depth. A missing directory has none.
    fn keys_below(&self, directory: &str) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.root.join(directory)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut keys = Vec::new();
        for entry in entries {
            let entry = entry?;
            let key = format!("{directory}/{}", entry.file_name().to_string_lossy());
            if !super::is_key(&key) {
                continue;
            }
            if entry.file_type()?.is_dir() {
                keys.extend(self.keys_below(&key)?);
            } else {
                keys.push(key);
            }
        }
        Ok(keys)
    }
}

impl Backend for DirectoryBackend {
    fn get(&self, key: &str) -> Result<Option<Object>, String> {
        self.read(key).map_err(|cause| cause.to_string())
    }

    fn put_if(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, String> {
        let written = self.write(key, bytes, expected).map_err(|cause| cause.to_string())?;
        Ok(written.then(|| version_of(bytes)))
    }

    fn delete(&self, key: &str) -> Result<(), String> {
        match fs::remove_file(self.root.join(key)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause.to_string()),
            _ => Ok(()),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, String> {
        self.keys_below(directory).map_err(|cause| cause.to_string())
    }
}

/// The version of an object in a directory, which is a hash of its content.
fn version_of(bytes: &[u8]) -> Version {
    Version { tag: Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, bytes).to_string()), generation: None }
}

/// Creates `dir` for its owner alone, with a `.gitignore` that hides it.
/// A directory that exists is left as it is, since it may hold the user's own files.
pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)?;
    fs::write(dir.join(".gitignore"), "*\n")
}
