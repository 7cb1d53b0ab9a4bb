//! Finds symbolic links: those on the way to a path, and those below a directory.

use std::path::Path;
use std::sync::Arc;

use crate::base::files::{EntryKind, Files, Memo, follow_links};
use crate::base::path::ProjectPath;

/// The symbolic links of a project. Answers are cached, since many root modules share directories.
pub(super) struct Links<'f> {
    files: &'f dyn Files,
    followed: Memo<ProjectPath, Arc<Followed>>,
    below: Memo<ProjectPath, Arc<[ProjectPath]>>,
    directly_in: Memo<ProjectPath, Arc<[ProjectPath]>>,
}

/// The result of following the links on the way to a path.
pub(super) struct Followed {
    /// The real path, with no link left in it. `None` if it is outside the project, or the links form a loop.
    pub target: Option<ProjectPath>,
    /// The links that were passed.
    pub links: Vec<ProjectPath>,
}

impl<'f> Links<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self { files, followed: Memo::default(), below: Memo::default(), directly_in: Memo::default() }
    }

    /// Resolves every link in `path`, which need not exist.
    pub fn follow(&self, path: &ProjectPath) -> Arc<Followed> {
        self.followed.get(path.clone(), || {
            let mut links = Vec::new();
            Arc::new(Followed { target: self.walk(path, &mut links), links })
        })
    }

    /// The real path of `path`. Each link that is passed is added to `links`.
    fn walk(&self, path: &ProjectPath, links: &mut Vec<ProjectPath>) -> Option<ProjectPath> {
        let root = self.files.root();
        // The walk is over host paths, since a link may leave the project and come back.
        let link_target = |host: &Path| {
            let here = ProjectPath::from_host(root, host)?;
            let target = self.files.link_target(&here).ok()??;
            links.push(here);
            Some(target)
        };
        let real = follow_links(root, &path.to_host(root), link_target).ok()?;
        ProjectPath::from_host(root, &real)
    }

    /// The links in `dir` and in the directories below it.
    pub fn below(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.below.get(dir.clone(), || self.find(dir, &|_| false).into())
    }

    /// The links in `dir` itself.
    pub fn directly_in(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.directly_in.get(dir.clone(), || self.find(dir, &|_| true).into())
    }

    /// The links in and below `dir`, uncached, and without those in directories that are `is_foreign`.
    ///
    /// Hidden directories hold the links that Terraform itself makes, and are left out.
    pub fn find(&self, dir: &ProjectPath, is_foreign: &dyn Fn(&ProjectPath) -> bool) -> Vec<ProjectPath> {
        let mut links = Vec::new();
        let mut pending = vec![dir.clone()];
        while let Some(dir) = pending.pop() {
            for entry in self.files.list(&dir).unwrap_or_default() {
                match entry.kind {
                    EntryKind::Link => links.push(dir.child(&entry.name)),
                    EntryKind::Directory if !entry.name.starts_with('.') => {
                        let child = dir.child(&entry.name);
                        if !is_foreign(&child) {
                            pending.push(child);
                        }
                    }
                    _ => {}
                }
            }
        }
        links
    }
}
