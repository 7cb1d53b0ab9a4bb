//! Reads the files of a commit or of the index without a checkout.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::program::{project_path, records};
use super::{Commit, Repository};
use crate::base::diagnostic::Result;
use crate::base::files::{Entry, EntryKind, Files, follow_links};
use crate::base::path::ProjectPath;

/// The [`Files`] of a commit or of the index. They have the bytes that git stores: no filter is applied. A submodule is
/// an empty directory.
pub(crate) struct Snapshot {
    root: PathBuf,
    repository: Mutex<Repository>,
    directories: FxHashMap<ProjectPath, BTreeMap<Box<str>, SnapshotNode>>,
}

/// A file, link, directory or submodule in a snapshot.
struct SnapshotNode {
    kind: EntryKind,
    /// The hash of the blob, or of a submodule's commit. It is empty for any other directory.
    object: Box<str>,
}

impl Snapshot {
    pub fn of_commit(root: &Path, commit: &Commit) -> Result<Self> {
        Self::read(root, &["ls-tree", "-r", "-z", &commit.0], 2)
    }

    /// The files that the next commit would hold.
    pub fn of_index(root: &Path) -> Result<Self> {
        Self::read(root, &["ls-files", "--stage", "-z"], 1)
    }

    /// Builds a snapshot from the output of the git command `listing`.
    ///
    /// Each record has the mode and two more fields, then a tab and the path. `object_field` is the index of the field
    /// with the hash.
    fn read(root: &Path, listing: &[&str], object_field: usize) -> Result<Self> {
        let repository = Repository::open(root);
        let mut directories = FxHashMap::from_iter([(ProjectPath::root(), BTreeMap::new())]);
        for record in records(&repository.git(listing)?) {
            let Some(tab) = memchr::memchr(b'\t', record) else { continue };
            let fields = String::from_utf8_lossy(&record[..tab]);
            let mut path = project_path(&record[tab + 1..]);
            // The mode is 120000 for a link, and 160000 for a submodule.
            let kind = match fields.get(..2) {
                Some("12") => EntryKind::Link,
                Some("16") => EntryKind::Directory,
                _ => EntryKind::File,
            };
            if kind == EntryKind::Directory {
                directories.entry(path.clone()).or_default();
            }
            let mut node =
                SnapshotNode { kind, object: fields.split(' ').nth(object_field).unwrap_or("").into() };
            // Lists the path in its parent, and so on up to a directory that is listed already.
            while let Some(parent) = path.parent() {
                if directories.entry(parent.clone()).or_default().insert(path.name().into(), node).is_some() {
                    break;
                }
                path = parent;
                node = SnapshotNode { kind: EntryKind::Directory, object: "".into() };
            }
        }
        Ok(Self { root: root.to_owned(), repository: Mutex::new(repository), directories })
    }

    /// Each file, link and submodule, with the name of its object.
    pub fn objects(&self) -> impl Iterator<Item = (ProjectPath, &str)> {
        let nodes = self
            .directories
            .iter()
            .flat_map(|(dir, nodes)| nodes.iter().map(move |(name, node)| (dir, name, node)));
        nodes
            .filter(|(.., node)| !node.object.is_empty())
            .map(|(dir, name, node)| (dir.child(name), &*node.object))
    }

    /// Each submodule, with the commit that it is at.
    pub(super) fn submodules(&self) -> impl Iterator<Item = (ProjectPath, Commit)> {
        self.directories.iter().flat_map(|(dir, nodes)| {
            let submodules =
                nodes.iter().filter(|(_, node)| node.kind == EntryKind::Directory && !node.object.is_empty());
            submodules.map(|(name, node)| (dir.child(name), Commit(node.object.to_string())))
        })
    }

    fn node(&self, dir: &ProjectPath, name: &str) -> io::Result<&SnapshotNode> {
        self.directories
            .get(dir)
            .and_then(|nodes| nodes.get(name))
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The content of a file, or the text of a link. In a partial clone, git may fetch it.
    fn content(&self, node: &SnapshotNode) -> io::Result<Vec<u8>> {
        let repository = self.repository.lock();
        let from_library = || {
            Some(repository.library.as_ref()?.find_blob(node.object.parse().ok()?).ok()?.content().to_owned())
        };
        let from_program = || repository.git(&["cat-file", "blob", &node.object]);
        from_library().map_or_else(from_program, Ok).map_err(|error| io::Error::other(error.message.clone()))
    }

    /// The node that is listed at `path`, without following any link. The root has none.
    fn node_at(&self, path: &ProjectPath) -> io::Result<Option<&SnapshotNode>> {
        let Some(parent) = path.parent() else { return Ok(None) };
        if !self.directories.contains_key(&parent) {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        self.node(&parent, path.name()).map(Some)
    }

    /// The text of `node` if it is a link.
    fn target_of(&self, node: &SnapshotNode) -> io::Result<Option<PathBuf>> {
        if node.kind != EntryKind::Link {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&self.content(node)?).into_owned().into()))
    }

    /// Follows the links in `path`, and returns the real path with the file there, or with `None` for a directory.
    fn follow(&self, path: &ProjectPath) -> io::Result<(ProjectPath, Option<&SnapshotNode>)> {
        // Nothing is listed below a link, so a listed path has none on its way.
        let is_real = self.node_at(path).is_ok_and(|node| node.is_none_or(|it| it.kind != EntryKind::Link));
        let real = if is_real { path.clone() } else { self.real_path(path)? };
        let file = self.node_at(&real)?.filter(|node| node.kind != EntryKind::Directory);
        Ok((real, file))
    }

    /// `path` with its links resolved. Each path on the way must exist, and be inside the repository.
    fn real_path(&self, path: &ProjectPath) -> io::Result<ProjectPath> {
        let inside = |host: &Path| {
            ProjectPath::from_host(&self.root, host)
                .ok_or_else(|| io::Error::other("a link leads out of the repository"))
        };
        let link_at =
            |host: &Path| self.node_at(&inside(host)?)?.map_or(Ok(None), |node| self.target_of(node));
        let mut first_error = None;
        let followed = follow_links(&self.root, &path.to_host(&self.root), |host| {
            link_at(host).unwrap_or_else(|error| {
                first_error.get_or_insert(error);
                None
            })
        });
        match first_error {
            Some(error) => Err(error),
            None => inside(&followed.map_err(|_| io::Error::other("too many links"))?),
        }
    }
}

impl Files for Snapshot {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        let nodes = match self.directories.get(dir) {
            Some(nodes) => nodes,
            None => self.directories.get(&self.follow(dir)?.0).ok_or(io::ErrorKind::NotADirectory)?,
        };
        Ok(nodes.iter().map(|(name, node)| Entry { name: name.clone(), kind: node.kind }).collect())
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        let mut content = self.content(self.follow(path)?.1.ok_or(io::ErrorKind::IsADirectory)?)?;
        content.truncate(limit);
        Ok(content)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        Ok(self.follow(path)?.1.map_or(EntryKind::Directory, |file| file.kind))
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        let Some(parent) = path.parent() else { return Ok(None) };
        self.target_of(self.node(&self.follow(&parent)?.0, path.name())?)
    }
}
