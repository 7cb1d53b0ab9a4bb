//! A tree in which some directories show what another program is going to copy there.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

/// A tree with further directories. Each is reached by its path alone: the one above it does not list it, so
/// whoever walks the tree to copy, move or load it sees only what is really there.
#[derive(Clone)]
pub(crate) struct Mounted {
    base: Arc<dyn Files>,
    mounts: FxHashMap<ProjectPath, Arc<Mount>>,
}

/// What one directory shows.
pub(crate) struct Mount {
    /// The directory that is copied, if it is at hand.
    pub original: Option<Original>,
    /// The files that are written beside the copy, by name.
    pub written: BTreeMap<&'static str, String>,
}

#[derive(Clone)]
pub(crate) struct Original {
    /// `None` for the tree itself.
    pub tree: Option<Arc<dyn Files>>,
    pub path: ProjectPath,
}

/// Where the contents of a path are.
enum Located<'m> {
    Original(Original),
    Written(&'m str),
    /// A mount whose original is not at hand.
    EmptyDirectory,
    Nowhere,
}

impl Mounted {
    pub fn new(base: Arc<dyn Files>) -> Self {
        Self { base, mounts: FxHashMap::default() }
    }

    pub fn mount(&mut self, dir: ProjectPath, mount: Mount) {
        self.mounts.insert(dir, Arc::new(mount));
    }

    /// What to copy in order to get what `path` shows.
    pub fn original_of(&self, path: &ProjectPath) -> Option<Original> {
        match self.locate(path) {
            Located::Original(original) => Some(original),
            _ => None,
        }
    }

    fn locate(&self, path: &ProjectPath) -> Located<'_> {
        let in_place = || Located::Original(Original { tree: None, path: path.clone() });
        let Some((dir, mount)) = path.ancestors().find_map(|dir| self.mounts.get_key_value(dir)) else {
            return in_place();
        };
        let rest = path.below(dir).unwrap_or_default();
        match (mount.written.get(rest), &mount.original) {
            (Some(text), _) => Located::Written(text),
            // A run leaves its state in the copy.
            _ if rest.contains(".tfstate") => in_place(),
            (None, Some(Original { tree, path })) => {
                Located::Original(Original { tree: tree.clone(), path: path.resolve_clamped(rest) })
            }
            (None, None) if rest.is_empty() => Located::EmptyDirectory,
            (None, None) => Located::Nowhere,
        }
    }

    fn tree_of<'t>(&'t self, original: &'t Original) -> &'t dyn Files {
        original.tree.as_deref().unwrap_or(&*self.base)
    }

    fn is_in_mount(&self, path: &ProjectPath) -> bool {
        path.ancestors().any(|dir| self.mounts.contains_key(dir))
    }
}

impl Files for Mounted {
    fn root(&self) -> &Path {
        self.base.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let mut entries = match self.locate(dir) {
            Located::Original(original) => self.tree_of(&original).list(&original.path)?,
            Located::EmptyDirectory => Vec::new(),
            Located::Written(_) => return Err(io::ErrorKind::NotADirectory.into()),
            Located::Nowhere => return Err(io::ErrorKind::NotFound.into()),
        };
        if let Some(mount) = self.mounts.get(dir) {
            entries.retain(|entry| !mount.written.contains_key(&*entry.name));
            entries
                .extend(mount.written.keys().map(|&name| Entry { name: name.into(), kind: EntryKind::File }));
            entries.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        match self.locate(path) {
            Located::Original(original) => self.tree_of(&original).read(&original.path, limit),
            Located::Written(text) => Ok(text.as_bytes()[..limit.min(text.len())].to_vec()),
            Located::EmptyDirectory => Err(io::ErrorKind::IsADirectory.into()),
            Located::Nowhere => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        match self.locate(path) {
            Located::Original(original) => self.tree_of(&original).kind(&original.path),
            Located::Written(_) => Ok(EntryKind::File),
            Located::EmptyDirectory => Ok(EntryKind::Directory),
            Located::Nowhere => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// A copy has what a link leads to, and not the link.
    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        if self.is_in_mount(path) { self.kind(path).map(|_| None) } else { self.base.link_target(path) }
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        let original = self.original_of(path).filter(|original| original.tree.is_none())?;
        (original.path != *path).then_some(original.path)
    }
}
