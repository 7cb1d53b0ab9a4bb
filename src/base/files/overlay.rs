//! Shows a tree as it would be after a change, so that the effects can be worked out before anything is written.

use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

/// A tree with some files added, replaced or removed.
pub(crate) struct Overlay<Base = Arc<dyn Files>> {
    base: Base,
    /// The new content of each changed file, or `None` for a file that is removed.
    contents: FxHashMap<ProjectPath, Option<Vec<u8>>>,
    /// The entries that each directory gains or, with `None`, loses.
    entries: FxHashMap<ProjectPath, BTreeMap<Box<str>, Option<EntryKind>>>,
    /// The directories that the base lacks, so that it need not be asked what is in them.
    new_dirs: FxHashSet<ProjectPath>,
}

impl Overlay {
    pub fn new(base: Arc<dyn Files>) -> Self {
        Self::over(base)
    }
}

impl<Base: Deref<Target: Files>> Overlay<Base> {
    /// Like [`Overlay::new`], for any kind of pointer to the base, such as a reference.
    pub fn over(base: Base) -> Self {
        Self {
            base,
            contents: FxHashMap::default(),
            entries: FxHashMap::default(),
            new_dirs: FxHashSet::default(),
        }
    }

    pub fn write(&mut self, path: &ProjectPath, content: impl Into<Vec<u8>>) {
        self.contents.insert(path.clone(), Some(content.into()));
        self.add_entry(path, EntryKind::File);
    }

    /// Lists `path` in its parent, and so on up to the root.
    fn add_entry(&mut self, path: &ProjectPath, kind: EntryKind) {
        let Some(parent) = path.parent() else { return };
        let siblings = self.entries.entry(parent.clone()).or_default();
        if siblings.insert(path.name().into(), Some(kind)) == Some(Some(kind)) {
            return;
        }
        self.add_entry(&parent, EntryKind::Directory);
        let is_missing = |cause: io::Error| cause.kind() == io::ErrorKind::NotFound;
        if kind == EntryKind::Directory
            && self.base_for(path).and_then(|base| base.kind(path)).is_err_and(is_missing)
        {
            self.new_dirs.insert(path.clone());
        }
    }

    /// Whether the base has anything at `path`, a broken link included.
    pub fn base_has(&self, path: &ProjectPath) -> bool {
        self.base_for(path).and_then(|base| base.link_target(path)).is_ok()
    }

    /// The base, or "not found" at once if `path` is in a directory that the base is known to lack.
    fn base_for(&self, path: &ProjectPath) -> io::Result<&Base::Target> {
        match path.ancestors().nth(1) {
            Some(parent) if self.new_dirs.contains(parent) => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(&self.base),
        }
    }

    pub fn remove(&mut self, path: &ProjectPath) {
        self.contents.insert(path.clone(), None);
        if let Some(parent) = path.parent() {
            self.entries.entry(parent).or_default().insert(path.name().into(), None);
        }
    }

    /// The overlay's own content for `path`: "not found" if the file is removed, and `None` if it is unchanged.
    fn content(&self, path: &ProjectPath) -> Option<io::Result<&[u8]>> {
        Some(self.contents.get(path)?.as_deref().ok_or_else(|| io::ErrorKind::NotFound.into()))
    }
}

impl<Base: Deref<Target: Files> + Send + Sync> Files for Overlay<Base> {
    fn root(&self) -> &Path {
        self.base.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let Some(changed) = self.entries.get(dir) else { return self.base.list(dir) };
        let existing = match self.base_for(dir).and_then(|base| base.list(dir)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        let mut entries = changed.clone();
        let kept = existing.into_iter().filter(|entry| changed.get(&entry.name) != Some(&None));
        entries.extend(kept.map(|entry| (entry.name, Some(entry.kind))));
        Ok(entries.into_iter().filter_map(|(name, kind)| Some(Entry { name, kind: kind? })).collect())
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        let Some(content) = self.content(path).transpose()? else { return self.base.read(path, limit) };
        Ok(content[..limit.min(content.len())].to_vec())
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        match self.content(path) {
            Some(content) => content.and(Ok(EntryKind::File)),
            None if self.entries.contains_key(path) => Ok(EntryKind::Directory),
            None => self.base_for(path)?.kind(path),
        }
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.content(path).transpose()?;
        let is_in_overlay = self.contents.contains_key(path) || self.entries.contains_key(path);
        self.base_for(path)
            .and_then(|base| base.link_target(path))
            .or_else(|cause| if is_in_overlay { Ok(None) } else { Err(cause) })
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        self.base.origin(path)
    }
}

/// A view of a tree with CRLF read as LF, which gives the repository's text for files that git checked out with CRLF.
pub(crate) struct UnixLineEnds(pub Arc<dyn Files>);

impl Files for UnixLineEnds {
    fn root(&self) -> &Path {
        self.0.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        self.0.list(dir)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = match String::from_utf8(self.0.read(path, limit.saturating_mul(2))?) {
            Ok(text) => text.replace("\r\n", "\n").into_bytes(),
            Err(binary) => binary.into_bytes(),
        };
        bytes.truncate(limit);
        Ok(bytes)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.0.kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.0.link_target(path)
    }
}
