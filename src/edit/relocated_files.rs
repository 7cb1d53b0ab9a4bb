//! Shows the project's files as they will be after a directory has been moved or copied.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::relocation::Relocation;
use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;

/// A view of `base` with one directory moved or copied. The content of files is as it was.
pub(super) struct RelocatedFiles {
    pub base: Arc<dyn Files>,
    pub relocation: Relocation,
    /// For a copy, the old paths of all that is copied below the top directory. `None` for a move.
    pub copied: Option<BTreeSet<ProjectPath>>,
    /// The links that get a new target, by their new paths.
    pub links: BTreeMap<ProjectPath, PathBuf>,
}

impl RelocatedFiles {
    /// The path in `base` of the file that will be at `path`, or "not found" if nothing will be there.
    fn old_path(&self, path: &ProjectPath) -> io::Result<ProjectPath> {
        let Relocation { from, to, .. } = &self.relocation;
        let old_path = self.relocation.undo(path);
        let is_there = match &self.copied {
            None => path.is_within(to) || !path.is_within(from),
            Some(copied) => {
                // What is reached through a link was not copied itself.
                let is_behind_link = || {
                    let mut above = std::iter::successors(old_path.parent(), ProjectPath::parent);
                    above.any(|dir| {
                        copied.contains(&dir) && self.base.link_target(&dir).is_ok_and(|link| link.is_some())
                    })
                };
                path == to || !path.is_within(to) || copied.contains(&old_path) || is_behind_link()
            }
        };
        if is_there { Ok(old_path) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// The name in `dir` that leads down to the new directory, if `dir` is above that.
    fn step_towards_destination(&self, dir: &ProjectPath) -> Option<&str> {
        self.relocation.to.below(dir)?.split('/').next().filter(|name| !name.is_empty())
    }
}

impl Files for RelocatedFiles {
    fn root(&self) -> &Path {
        self.base.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let step = self.step_towards_destination(dir);
        let mut entries = match self.base.list(&self.old_path(dir)?) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && step.is_some() => Vec::new(),
            listed => listed?,
        };
        entries.retain(|entry| Some(&*entry.name) != step && self.old_path(&dir.child(&entry.name)).is_ok());
        entries.extend(step.map(|name| Entry { name: name.into(), kind: EntryKind::Directory }));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.base.read(&self.old_path(path)?, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        match self.step_towards_destination(path) {
            Some(_) => Ok(EntryKind::Directory),
            None => self.base.kind(&self.old_path(path)?),
        }
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        match self.links.get(path) {
            Some(target) => Ok(Some(target.clone())),
            None if self.step_towards_destination(path).is_some() => Ok(None),
            None => self.base.link_target(&self.old_path(path)?),
        }
    }
}
