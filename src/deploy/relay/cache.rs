//! Keeps on the disk what one run has learnt for the next: checksums of packages, their protocols and their schemas.
//!
//! The cache is in the user's own directory and never in a repository, where a commit could fill it. An entry that is
//! damaged, of another format, or open to other users counts as missing.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};

use crate::base::hash::sha256_hex;

/// The cache's directory, whose name holds the version of the format.
const DIRECTORY: &str = "terrace/relay-1";
const MOST_BYTES: u64 = 256 << 20;
const MOST_ENTRIES: usize = 2000;

/// A directory of entries, each a file that starts with a digest of its name and content.
pub(crate) struct Cache {
    dir: Option<PathBuf>,
}

impl Cache {
    /// A cache that has nothing and keeps nothing.
    pub fn none() -> Self {
        Self { dir: None }
    }

    /// The cache below `$XDG_CACHE_HOME`, or else below `~/.cache`.
    pub fn of_user() -> Self {
        let directory = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        match directory("XDG_CACHE_HOME").or_else(|| Some(directory("HOME")?.join(".cache"))) {
            Some(parent) => Self::at(parent.join(DIRECTORY)),
            None => Self::none(),
        }
    }

    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir: Some(dir) }
    }

    /// The content of an entry, or `None` if it is missing or cannot be trusted. `kind` is a word such as `schema`.
    pub(super) fn read(&self, kind: &str, key: &str) -> Option<Vec<u8>> {
        let name = file_name(kind, key);
        // A pipe in the entry's place must not make this wait.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let path = self.dir.as_ref()?.join(&name);
        let mut file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
        let metadata = file.metadata().ok()?;
        if !metadata.is_file() || !is_private(&metadata) || metadata.len() > MOST_BYTES {
            return None;
        }
        let mut stored_digest = [0; 32];
        let mut content = Vec::new();
        file.read_exact(&mut stored_digest).ok()?;
        file.read_to_end(&mut content).ok()?;
        // `prune` removes the entries that were used longest ago, which it tells by this time.
        _ = file.set_modified(SystemTime::now());
        (stored_digest == digest(&name, &content)).then_some(content)
    }

    pub(super) fn read_text(&self, kind: &str, key: &str) -> Option<String> {
        String::from_utf8(self.read(kind, key)?).ok()
    }

    /// Stores an entry if it can. Without it the next run is only slower.
    pub(super) fn write(&self, kind: &str, key: &str, content: &[u8]) {
        if let Some(dir) = &self.dir {
            _ = write_entry(dir, &file_name(kind, key), content).and_then(|()| prune(dir));
        }
    }
}

fn file_name(kind: &str, key: &str) -> String {
    format!("{kind}-{}", sha256_hex(key))
}

/// The digest at the start of an entry. It covers the name too, so that a renamed file counts as damaged.
fn digest(name: &str, content: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(content).finalize().into()
}

/// Whether a file or a directory belongs to this user, and is closed to all others.
fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

/// Writes an entry in one step, unless other users can use `dir`.
fn write_entry(dir: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let metadata = fs::symlink_metadata(dir)?;
    if !metadata.is_dir() || !is_private(&metadata) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(&digest(name, content))?;
    file.write_all(content)?;
    file.persist(dir.join(name))?;
    Ok(())
}

/// Removes the entries that were used longest ago, until the rest is within the limits.
fn prune(dir: &Path) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        entries.push((entry.path(), entry.metadata()?));
    }
    entries.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified().ok()));
    let mut bytes = 0;
    for (number, (path, metadata)) in entries.iter().enumerate() {
        bytes += metadata.len();
        if bytes > MOST_BYTES || number >= MOST_ENTRIES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_entry_that_is_damaged_renamed_or_open_to_others_is_missing() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("cache");
        let cache = Cache::at(dir.clone());
        let path = dir.join(file_name("schema", "a"));
        cache.write("schema", "a", b"content");
        assert_eq!(cache.read_text("schema", "a").unwrap(), "content");

        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[position] ^= 1;
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.read("schema", "a"), None);
            fs::write(&path, &whole[..position]).unwrap();
            assert_eq!(cache.read("schema", "a"), None);
        }

        cache.write("schema", "a", b"content");
        fs::copy(&path, dir.join(file_name("schema", "b"))).unwrap();
        assert_eq!(cache.read("schema", "b"), None);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o660)).unwrap();
        assert_eq!(cache.read("schema", "a"), None);
    }

    #[test]
    fn nothing_is_written_to_a_directory_that_others_can_use() {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Cache::at(dir.path().to_owned()).write("schema", "a", b"content");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }

    #[test]
    fn the_entries_used_longest_ago_make_room() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("cache");
        let cache = Cache::at(dir.clone());
        cache.write("schema", "old", b"");
        let old = File::options().write(true).open(dir.join(file_name("schema", "old"))).unwrap();
        old.set_len(MOST_BYTES).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.write("schema", "new", b"content");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
        assert!(cache.read("schema", "new").is_some());
    }
}
