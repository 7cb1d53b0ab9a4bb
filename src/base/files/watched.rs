//! Reads the working tree, and reports each later change to what was read from it.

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

/// The least limit of a read that counts as reading the file. One with a lower limit only looks for a header, or
/// compares generated code.
const FULL_READ_LIMIT: usize = 1 << 20;

/// Whether the system watches a whole tree at the cost of one directory. Linux would need a watch for each directory,
/// those in `.git` and `.terraform` included.
const WATCHES_TREES: bool = cfg!(any(target_os = "macos", windows));

/// The files on the disk, with a note of every path that is read, so that those paths can be watched.
pub(crate) struct Watched {
    disk: Disk,
    seen: Arc<Mutex<ReadPaths>>,
    watcher: Mutex<notify::Result<RecommendedWatcher>>,
}

/// The paths that have been read, and whose changes therefore matter.
#[derive(Default)]
struct ReadPaths {
    /// The directories in which it matters what entries there are.
    dirs: FxHashSet<PathBuf>,
    /// The files whose content matters.
    files: FxHashSet<PathBuf>,
}

impl Watched {
    /// Opens the tree at `root`. `on_change` is called in another thread with each changed path, or with the root if
    /// the system has lost track of the changes.
    pub fn new(root: &Path, on_change: impl Fn(PathBuf) + Send + 'static) -> Self {
        let seen = Arc::<Mutex<ReadPaths>>::default();
        let known = seen.clone();
        let top = root.to_owned();
        let handle = move |event: notify::Result<Event>| match event {
            Ok(Event { kind, paths, .. }) if !paths.is_empty() => {
                for path in paths {
                    let matters = known.lock().matters(kind, &path);
                    if matters {
                        on_change(path);
                    }
                }
            }
            _ => on_change(top.clone()),
        };
        let watcher =
            RecommendedWatcher::new(handle, Config::default().with_event_kinds(EventKindMask::CORE));
        Self { disk: Disk::new(root), seen, watcher: Mutex::new(watcher) }
    }

    /// Starts to watch all that has been read. Returns true if some of that was not watched before, and so may have
    /// changed unnoticed.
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
        let mut seen = self.seen.lock();
        let parent = path.parent();
        for dir in
            path.ancestors().skip(1).take_while(|dir| Some(*dir) == parent || dir.starts_with(self.root()))
        {
            if seen.dirs.contains(dir) {
                break;
            }
            seen.dirs.insert(dir.to_owned());
        }
    }

    /// Notes the way to `path`, and returns the disk to read it from.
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

impl ReadPaths {
    /// Whether an event of this kind at `path` changes anything that has been read.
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
        for target in targets.filter(|target| target.is_file()) {
            self.note_file(target);
        }
        Ok(entries)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        if limit >= FULL_READ_LIMIT {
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
