//! Holds a deep directory open, so that the kernel need not follow its whole path for each file below it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, FileType, Mode, OFlags};

use super::{Disk, Entry, EntryKind, Files, read_start};
use crate::base::path::ProjectPath;

/// The files on the disk, with those below `dir` reached through an open handle.
pub(super) struct OpenDirectory {
    disk: Disk,
    dir: ProjectPath,
    handle: OwnedFd,
}

impl OpenDirectory {
    pub fn new(disk: Disk, dir: &ProjectPath) -> io::Result<Self> {
        Ok(Self { handle: File::open(dir.to_host(disk.root()))?.into(), dir: dir.clone(), disk })
    }

    /// Opens `path` for reading through the handle. Returns `None` if it is not below `dir`, or on any error.
    fn open(&self, path: &ProjectPath, flags: OFlags) -> Option<OwnedFd> {
        let below = path.below(&self.dir)?;
        rustix::fs::openat(&self.handle, below, flags | OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
    }

    /// Lists `dir` through the handle. Returns `None` on any error, and for a special file or a name that is not UTF-8.
    fn usual_entries(&self, dir: &ProjectPath) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in Dir::new(self.open(dir, OFlags::DIRECTORY)?).ok()? {
            let entry = entry.ok()?;
            let kind = match entry.file_type() {
                FileType::RegularFile => EntryKind::File,
                FileType::Directory => EntryKind::Directory,
                FileType::Symlink => EntryKind::Link,
                _ => return None,
            };
            let name = entry.file_name().to_str().ok()?;
            if !matches!(name, "." | "..") {
                entries.push(Entry { name: name.into(), kind });
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Some(entries)
    }
}

/// Whatever fails or is unusual is left to the disk.
impl Files for OpenDirectory {
    fn root(&self) -> &Path {
        self.disk.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        self.usual_entries(dir).map_or_else(|| self.disk.list(dir), Ok)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        match self.open(path, OFlags::empty()) {
            Some(file) => read_start(File::from(file), limit),
            None => self.disk.read(path, limit),
        }
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.disk.kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.disk.link_target(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_directory_answers_as_the_disk_does() {
        let root = tempfile::tempdir().unwrap();
        let script =
            "mkdir -p a/b/c a/odd z; echo one > a/b/f; echo two > z/f; ln -s f a/b/l; mkfifo a/odd/p";
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", script]).current_dir(&root).status().unwrap().success());
        let disk = Disk::new(root.path());
        let top = ProjectPath::root();
        let opened = OpenDirectory::new(Disk::new(root.path()), &top.child("a")).unwrap();
        assert_eq!(opened.usual_entries(&top.resolve("a/b").unwrap()).unwrap().len(), 3);
        for path in ["/", "a", "a/b", "a/b/c", "a/b/f", "a/b/l", "a/odd", "a/none", "z", "z/f"] {
            let path = top.resolve(path).unwrap();
            let answers = |files: &dyn Files| format!("{:?} {:?}", files.list(&path), files.read(&path, 3));
            assert_eq!(answers(&opened), answers(&disk), "{path}");
        }
    }
}
