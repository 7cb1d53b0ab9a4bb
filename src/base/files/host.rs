//! Reads files by their absolute paths on this machine: through a [`Files`] tree inside its root, and from the disk
//! elsewhere.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Disk, Entry, EntryKind, Files, follow_links, read_start};
use crate::base::path::ProjectPath;

impl dyn Files + '_ {
    /// The project path of the host path `path`, or `None` if it is outside the root.
    pub fn inside(&self, path: &Path) -> Option<ProjectPath> {
        ProjectPath::from_host(self.root(), path)
    }

    /// Like [`Files::kind`], for any host path.
    pub fn kind_host(&self, path: &Path) -> io::Result<EntryKind> {
        self.inside(path).map_or_else(|| Ok(fs::metadata(path)?.file_type().into()), |path| self.kind(&path))
    }

    /// Like [`Files::list`], for any host path.
    pub fn list_host(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        self.inside(dir).map_or_else(|| Disk::new(dir).list(&ProjectPath::root()), |dir| self.list(&dir))
    }

    /// Reads all of the regular file at any host path. A file of more than `limit` bytes is an error.
    pub fn read_host(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let inside = self.inside(path);
        let kind = match &inside {
            Some(inside) => self.kind(inside)?,
            None => self.kind_host(path)?,
        };
        match (kind, inside) {
            (EntryKind::File, Some(path)) => check_size(self.read(&path, limit + 1)?, limit),
            (EntryKind::File, None) => read_whole(File::open(path)?, limit),
            (EntryKind::Directory, _) => Err(ErrorKind::IsADirectory.into()),
            // Reading a pipe or a device might never end.
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// The path that `path` leads to, with its links followed. It need not exist. A loop is followed only so far.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        let link_target = |path: &Path| match self.inside(path) {
            Some(inside) => self.link_target(&inside).ok().flatten(),
            None => fs::read_link(path).ok(),
        };
        follow_links(self.root(), path, link_target).unwrap_or_else(|link_loop| link_loop.partly_resolved)
    }
}

/// Reads all of a stream. A stream of more than `limit` bytes is an error.
pub(crate) fn read_whole(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    check_size(read_start(source, limit + 1)?, limit)
}

fn check_size(bytes: Vec<u8>, limit: usize) -> io::Result<Vec<u8>> {
    if bytes.len() > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("the limit is {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
