//! Shows a tree in which some directories already hold what another program, such as Terragrunt, will copy there.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

/// A tree with further, mounted directories.
///
/// A mounted directory is reached by its path alone. Its parent does not list it, so code that walks the tree to copy,
/// move or load it sees only what is really there.
#[derive(Clone)]
pub(crate) struct Mounted {
    base: Arc<dyn Files>,
    mounts: FxHashMap<ProjectPath, Arc<Mount>>,
}

/// The content of one mounted directory.
pub(crate) struct Mount {
    /// The directory that is copied, or `None` if it is not available, as before a download.
    pub original: Option<Original>,
    /// The files that are written beside the copy, by name.
    pub written: BTreeMap<&'static str, String>,
}

/// The file or directory that something in a mount is a copy of.
#[derive(Clone)]
pub(crate) struct Original {
    /// The tree that holds it, or `None` for the tree that the mount is in.
    pub tree: Option<Arc<dyn Files>>,
    pub path: ProjectPath,
}

/// Where the contents of a path are.
enum ContentLocation<'m> {
    /// In another directory or tree, or at the path itself.
    Original(Original),
    /// In this text, from [`Mount::written`].
    Written(&'m str),
    /// The path is a mount whose original is not available.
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

    /// The file or directory to copy in order to get what `path` shows, if there is one.
    pub fn original_of(&self, path: &ProjectPath) -> Option<Original> {
        match self.locate(path) {
            ContentLocation::Original(original) => Some(original),
            _ => None,
        }
    }

    /// Finds the content of `path`, by way of the nearest mount at or above it.
    fn locate(&self, path: &ProjectPath) -> ContentLocation<'_> {
        let unmounted = || ContentLocation::Original(Original { tree: None, path: path.clone() });
        let Some((dir, mount)) = path.ancestors().find_map(|dir| self.mounts.get_key_value(dir)) else {
            return unmounted();
        };
        let rest = path.below(dir).unwrap_or_default();
        match (mount.written.get(rest), &mount.original) {
            (Some(text), _) => ContentLocation::Written(text),
            // A run leaves its state in the copy.
            _ if rest.contains(".tfstate") => unmounted(),
            (None, Some(Original { tree, path })) => {
                ContentLocation::Original(Original { tree: tree.clone(), path: path.resolve_clamped(rest) })
            }
            (None, None) if rest.is_empty() => ContentLocation::EmptyDirectory,
            (None, None) => ContentLocation::Nowhere,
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
            ContentLocation::Original(original) => self.tree_of(&original).list(&original.path)?,
            ContentLocation::EmptyDirectory => Vec::new(),
            ContentLocation::Written(_) => return Err(io::ErrorKind::NotADirectory.into()),
            ContentLocation::Nowhere => return Err(io::ErrorKind::NotFound.into()),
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
            ContentLocation::Original(original) => self.tree_of(&original).read(&original.path, limit),
            ContentLocation::Written(text) => Ok(text.as_bytes()[..limit.min(text.len())].to_vec()),
            ContentLocation::EmptyDirectory => Err(io::ErrorKind::IsADirectory.into()),
            ContentLocation::Nowhere => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        match self.locate(path) {
            ContentLocation::Original(original) => self.tree_of(&original).kind(&original.path),
            ContentLocation::Written(_) => Ok(EntryKind::File),
            ContentLocation::EmptyDirectory => Ok(EntryKind::Directory),
            ContentLocation::Nowhere => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Inside a mount nothing is a link, since a copy has what the link leads to.
    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        if self.is_in_mount(path) { self.kind(path).map(|_| None) } else { self.base.link_target(path) }
    }

    fn origin(&self, path: &ProjectPath) -> Option<ProjectPath> {
        let original = self.original_of(path).filter(|original| original.tree.is_none())?;
        (original.path != *path).then_some(original.path)
    }
}
