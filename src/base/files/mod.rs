//! A project's files are read through the trait [`Files`], so that they can come from the disk, a commit, the index or
//! a planned edit. This module also has the safe ways to write them.

mod diff;
mod glob;
mod host;
mod journal;
mod links;
mod memo;
mod mounted;
#[cfg(unix)]
mod opened;
mod overlay;
mod scratch;
mod versioned;
mod watched;
mod write;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use diff::line_edits;
pub(crate) use glob::Glob;
pub(crate) use host::read_whole;
pub(crate) use journal::{Journal, has_journal, recover};
pub(crate) use links::follow_links;
pub(crate) use memo::Memo;
pub(crate) use mounted::{Mount, Mounted, Original};
pub(crate) use overlay::{Overlay, UnixLineEnds};
pub(crate) use scratch::{Scratch, link};
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use versioned::check_format;
pub(crate) use versioned::{FormatError, parse_versioned, versioned_json};
pub(crate) use watched::Watched;
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use write::write_with_mode;
pub(crate) use write::{ProjectLock, Staged, is_temporary, unix_mode, write_file};

use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::base::path::ProjectPath;

/// What kind of thing is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Directory,
    Link,
    /// A device, socket or pipe, or anything whose name is not UTF-8.
    Other,
}

/// One entry in the listing of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub name: Box<str>,
    pub kind: EntryKind,
}

/// A tree of files. As on a disk, links are followed unless a method says otherwise.
pub(crate) trait Files: Send + Sync {
    /// The absolute host path that the tree has, or would have if it were checked out.
    fn root(&self) -> &Path;

    /// The entries of a directory, sorted by name. A link is listed as a link.
    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>>;

    /// The first `limit` bytes of a file, or all of a shorter one.
    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>>;

    /// The kind of what `path` leads to, which is never [`EntryKind::Link`].
    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind>;

    /// The text of the link at `path`, or `None` if it is something else.
    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>>;

    /// The path that `path` is a copy of, if it lies in a directory that another program generates.
    fn origin(&self, _path: &ProjectPath) -> Option<ProjectPath> {
        None
    }

    /// The same tree with quicker access to the paths below `dir`, if this kind of tree offers that.
    fn opened_at(&self, _dir: &ProjectPath) -> Option<Arc<dyn Files>> {
        None
    }
}

/// The files on the disk below one directory, such as the working tree.
pub(crate) struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }
}

impl Files for Disk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir.to_host(&self.root))? {
            let entry = entry?;
            entries.push(match entry.file_name().into_string() {
                Ok(name) => Entry { name: name.into(), kind: entry.file_type()?.into() },
                Err(name) => Entry { name: name.to_string_lossy().into(), kind: EntryKind::Other },
            });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        read_start(File::open(path.to_host(&self.root))?, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        Ok(fs::metadata(path.to_host(&self.root))?.file_type().into())
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        let host = path.to_host(&self.root);
        if host.symlink_metadata()?.is_symlink() { fs::read_link(&host).map(Some) } else { Ok(None) }
    }

    #[cfg(unix)]
    fn opened_at(&self, dir: &ProjectPath) -> Option<Arc<dyn Files>> {
        Some(Arc::new(opened::OpenDirectory::new(Self::new(&self.root), dir).ok()?))
    }
}

/// Decodes the content of the file `name` as UTF-8. An error points at the first invalid byte.
pub(crate) fn text(name: &str, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let bytes = error.as_bytes();
        let offset = error.utf8_error().valid_up_to();
        let source = Source::new(name, String::from_utf8_lossy(&bytes[..=offset]));
        Diagnostic::error(format!("the byte 0x{:02X} is not UTF-8", bytes[offset]))
            .at(&Span::new(&source, offset..source.text.len()))
            .hint("the file may be in UTF-16, Latin-1 or Windows-1252; save it as UTF-8")
    })
}

/// Reads the first `limit` bytes of `file`, or all of a shorter one.
fn read_start(file: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    // Most files fit in one read of this size, which is cheaper than asking for their length.
    const USUAL_SIZE: usize = 4096;
    let mut bytes = Vec::with_capacity(limit.min(USUAL_SIZE));
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl From<fs::FileType> for EntryKind {
    fn from(kind: fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}
