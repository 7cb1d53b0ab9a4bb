//! Files by their absolute paths on this machine: from a tree inside its root, and from the disk elsewhere.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Disk, Entry, EntryKind, Files, read_start};
use crate::base::path::ProjectPath;

impl dyn Files + '_ {
    pub fn inside(&self, path: &Path) -> Option<ProjectPath> {
        ProjectPath::from_host(self.root(), path)
    }

    pub fn kind_host(&self, path: &Path) -> io::Result<EntryKind> {
        self.inside(path).map_or_else(|| Ok(fs::metadata(path)?.file_type().into()), |path| self.kind(&path))
    }

    pub fn list_host(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        self.inside(dir).map_or_else(|| Disk::new(dir).list(&ProjectPath::root()), |dir| self.list(&dir))
    }

    /// All of a regular file. One of more than `limit` bytes is an error.
    pub fn read_host(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let inside = self.inside(path);
        match (inside.as_ref().map_or_else(|| self.kind_host(path), |path| self.kind(path))?, inside) {
            (EntryKind::File, Some(path)) => within(self.read(&path, limit + 1)?, limit),
            (EntryKind::File, None) => read_whole(File::open(path)?, limit),
            (EntryKind::Directory, _) => Err(ErrorKind::IsADirectory.into()),
            // Reading a pipe or a device might never end.
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// `path` with its links followed. It need not exist.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        const MOST_LINKS: usize = 40;
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let start = if path.starts_with(self.root()) { self.root() } else { Path::new("") };
            let (mut real, mut ahead) = (start.to_owned(), path.iter().skip(start.iter().count()));
            let target = loop {
                let Some(name) = ahead.next() else { return real };
                real = crate::base::path::clean(&real.join(name));
                let target = match self.inside(&real) {
                    Some(inside) => self.link_target(&inside).ok().flatten(),
                    None => fs::read_link(&real).ok(),
                };
                if let Some(target) = target {
                    break target;
                }
            };
            real.pop();
            real.push(target);
            real.extend(ahead);
            path = real;
        }
        path
    }
}

/// All of a stream. One of more than `limit` bytes is an error.
pub(crate) fn read_whole(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    within(read_start(source, limit + 1)?, limit)
}

fn within(bytes: Vec<u8>, limit: usize) -> io::Result<Vec<u8>> {
    if bytes.len() > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("the limit is {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
