//! The working tree, with word of each later change to what was read from it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, EventKindMask, PathOp, RecommendedWatcher, Watcher};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::{Disk, Entry, EntryKind, Files, is_temporary};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;

/// A read with a lower limit only looks for a header, or compares generated code.
const WHOLE_READ: usize = 1 << 20;

/// These systems watch a tree at the cost of one directory. Linux would need a watch for all of `.git` and `.terraform`.
const WATCHES_TREES: bool = cfg!(any(target_os = "macos", windows));

pub(crate) struct Watched {
    disk: Disk,
    seen: Arc<Mutex<Seen>>,
    watcher: Mutex<notify::Result<RecommendedWatcher>>,
}

#[derive(Default)]
struct Seen {
    /// Those in which it matters what entries there are.
    dirs: FxHashSet<PathBuf>,
    /// Those whose content matters.
    files: FxHashSet<PathBuf>,
}

impl Watched {
    /// `on_change` is called in another thread, with the root if the system has lost track of the changes.
    pub fn new(root: &Path, on_change: impl Fn(PathBuf) + Send + 'static) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let (known, top) = (seen.clone(), root.to_owned());
        let handle = move |event: notify::Result<Event>| match event {
            Ok(Event { kind, paths, .. }) if !paths.is_empty() => {
                paths.into_iter().filter(|path| known.lock().matters(kind, path)).for_each(&on_change)
            }
            _ => on_change(top.clone()),
        };
        let watcher =
            RecommendedWatcher::new(handle, Config::default().with_event_kinds(EventKindMask::CORE));
        Self { disk: Disk::new(root), seen, watcher: Mutex::new(watcher) }
    }

    /// Watches all that has been read. If it returns true, some of that is new, and may have changed unnoticed.
    pub fn follow(&self) -> Result<bool> {
        let failed = |cause: &dyn std::fmt::Display| {
            Diagnostic::error(format!("cannot watch {}: {cause}", self.root().display()))
                .hint("a `.tmskip` file keeps terrace out of a large directory")
        };
        let mut watcher = self.watcher.lock();
        let watcher = watcher.as_mut().map_err(|cause| failed(cause))?;
        let watched = watcher.watched_paths().map_err(|cause| failed(&cause))?;
        let watched: FxHashSet<_> = watched.iter().map(|watched| &*watched.path).collect();
        let mut additions = Vec::new();
        if !WATCHES_TREES {
            let dirs = &mut self.seen.lock().dirs;
            dirs.retain(|dir| watched.contains(&**dir) || dir.is_dir());
            additions.extend(
                dirs.iter().filter(|dir| !watched.contains(&***dir)).map(PathOp::watch_non_recursive),
            );
        } else if watched.is_empty() {
            additions.push(PathOp::watch_recursive(self.root()));
        }
        if additions.is_empty() {
            return Ok(false);
        }
        match watcher.update_paths(additions) {
            // A directory that has just been removed is forgotten by the next call.
            Err(error) if !matches!(error.source.kind, notify::ErrorKind::PathNotFound) => {
                Err(failed(&error.source))
            }
            _ => Ok(true),
        }
    }

    /// Notes the directories on the way to `path`, in any of which it can appear or vanish.
    fn note_way_to(&self, path: &Path) {
        let (mut seen, parent) = (self.seen.lock(), path.parent());
        for dir in
            path.ancestors().skip(1).take_while(|dir| Some(*dir) == parent || dir.starts_with(self.root()))
        {
            if seen.dirs.contains(dir) {
                break;
            }
            seen.dirs.insert(dir.to_owned());
        }
    }

    fn noting(&self, path: &ProjectPath) -> &Disk {
        if !path.is_root() {
            self.note_way_to(&path.to_host(self.root()));
        }
        &self.disk
    }

    fn note_file(&self, path: PathBuf) {
        self.note_way_to(&path);
        self.seen.lock().files.insert(path);
    }
}

impl Seen {
    fn matters(&self, kind: EventKind, path: &Path) -> bool {
        let is_listed = || {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            !is_temporary(&name) && path.parent().is_some_and(|dir| self.dirs.contains(dir))
        };
        match kind {
            EventKind::Access(_) => false,
            EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
                is_listed()
            }
            _ => self.files.contains(path),
        }
    }
}

impl Files for Watched {
    fn root(&self) -> &Path {
        self.disk.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let host = dir.to_host(self.root());
        self.note_way_to(&host.join("entry"));
        let entries = self.disk.list(dir)?;
        let links = entries.iter().filter(|entry| entry.kind == EntryKind::Link);
        let targets = links.filter_map(|link| host.join(&*link.name).canonicalize().ok());
        targets.filter(|target| target.is_file()).for_each(|target| self.note_file(target));
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        if limit >= WHOLE_READ {
            self.note_file(path.to_host(self.root()));
        }
        self.disk.read(path, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.noting(path).kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.noting(path).link_target(path)
    }
}
