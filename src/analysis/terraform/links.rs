//! Symbolic links: on the way to a path, and below a directory.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::files::{EntryKind, Files, Memo};
use crate::base::path::ProjectPath;

/// As on Linux. More than this is taken for a loop.
const MOST_LINKS: usize = 40;

pub(super) struct Links<'f> {
    files: &'f dyn Files,
    followed: Memo<ProjectPath, Arc<Followed>>,
    below: Memo<ProjectPath, Arc<[ProjectPath]>>,
    directly_in: Memo<ProjectPath, Arc<[ProjectPath]>>,
}

pub(super) struct Followed {
    /// With no link left in it. `None` if it is outside the project, or the links form a loop.
    pub target: Option<ProjectPath>,
    /// The links that were passed.
    pub links: Vec<ProjectPath>,
}

impl<'f> Links<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self { files, followed: Memo::default(), below: Memo::default(), directly_in: Memo::default() }
    }

    pub fn follow(&self, path: &ProjectPath) -> Arc<Followed> {
        self.followed.get(path.clone(), || {
            let mut links = Vec::new();
            Arc::new(Followed { target: self.walk(path, &mut links), links })
        })
    }

    fn walk(&self, path: &ProjectPath, links: &mut Vec<ProjectPath>) -> Option<ProjectPath> {
        let root = self.files.root();
        // A host path, since a link may leave the project and come back.
        let mut reached = root.to_owned();
        let mut ahead: Vec<PathBuf> = path.names().rev().map(PathBuf::from).collect();
        while let Some(name) = ahead.pop() {
            reached = crate::base::path::clean(&reached.join(name));
            let Some(here) = ProjectPath::from_host(root, &reached) else { continue };
            if let Ok(Some(target)) = self.files.link_target(&here) {
                links.push(here);
                if links.len() > MOST_LINKS {
                    return None;
                }
                reached.pop();
                ahead.extend(target.iter().rev().map(PathBuf::from));
            }
        }
        ProjectPath::from_host(root, &reached)
    }

    /// The links in a directory that many may ask about, and in those below it.
    pub fn below(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.below.get(dir.clone(), || self.find(dir, &|_| false).into())
    }

    pub fn directly_in(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.directly_in.get(dir.clone(), || self.find(dir, &|_| true).into())
    }

    /// Hidden directories hold the links that Terraform itself makes, and are left out.
    pub fn find(&self, dir: &ProjectPath, is_foreign: &dyn Fn(&ProjectPath) -> bool) -> Vec<ProjectPath> {
        let (mut links, mut pending) = (Vec::new(), vec![dir.clone()]);
        while let Some(dir) = pending.pop() {
            for entry in self.files.list(&dir).unwrap_or_default() {
                match entry.kind {
                    EntryKind::Link => links.push(dir.child(&entry.name)),
                    EntryKind::Directory if !entry.name.starts_with('.') => {
                        pending.extend(Some(dir.child(&entry.name)).filter(|child| !is_foreign(child)));
                    }
                    _ => {}
                }
            }
        }
        links
    }
}
