//! A [`ProjectPath`] names a file or directory inside a project, and cannot lead out of it.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// A path from the project root, such as `/stacks/prod`. Never holds `.`, `..` or an empty name.
///
/// Paths order by their bytes, as Terramate lists them: `/a`, `/a-b`, `/a/b`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProjectPath(Arc<str>);

/// What `..` does at the project's root.
#[derive(Clone, Copy, PartialEq)]
enum AboveRoot {
    Fail,
    Stay,
}

impl ProjectPath {
    pub fn root() -> Self {
        Self("/".into())
    }

    /// The project path of `host`, if it is at or below `root`. Links are not resolved.
    pub fn from_host(root: &Path, host: &Path) -> Option<Self> {
        let plain = || {
            let rest = host.to_str().filter(|_| cfg!(unix))?.strip_prefix(root.to_str()?)?;
            let mut names = rest.strip_prefix('/')?.split('/');
            names.all(|name| !matches!(name, "" | "." | "..")).then(|| Self(rest.into()))
        };
        plain().or_else(|| Self::from_any_host(root, host))
    }

    /// The slow way of [`Self::from_host`], for Windows and for a path that has `.`, `..` or an empty name.
    fn from_any_host(root: &Path, host: &Path) -> Option<Self> {
        let cleaned = clean(host);
        let names: Option<Vec<&str>> =
            cleaned.strip_prefix(root).ok()?.iter().map(|name| name.to_str()).collect();
        Self::root().resolve(&names?.join("/"))
    }

    /// The path on this machine, for a project whose root is at `root`.
    pub fn to_host(&self, root: &Path) -> PathBuf {
        let mut host = PathBuf::with_capacity(root.as_os_str().len() + self.0.len());
        host.push(root);
        if cfg!(windows) {
            host.extend(self.names());
        } else if !self.is_root() {
            host.push(self.relative());
        }
        host
    }

    /// Follows `path` from this directory, or from the root if it starts with `/`.
    /// `None` if it leaves the project.
    pub fn resolve(&self, path: &str) -> Option<Self> {
        self.walk(path, AboveRoot::Fail)
    }

    /// Like [`Self::resolve`], but `..` at the root stays there.
    pub fn resolve_clamped(&self, path: &str) -> Self {
        self.walk(path, AboveRoot::Stay).unwrap_or_else(Self::root)
    }

    /// Follows the names of `path` from this directory, or from the root if `path` starts with `/`. Links are not
    /// looked at.
    fn walk(&self, path: &str, above_root: AboveRoot) -> Option<Self> {
        let mut text = String::with_capacity(self.0.len() + path.len() + 1);
        if !path.starts_with('/') && !self.is_root() {
            text.push_str(&self.0);
        }
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => match last_slash(&text) {
                    Some(slash) => text.truncate(slash),
                    None if above_root == AboveRoot::Stay => {}
                    None => return None,
                },
                _ => {
                    text.push('/');
                    text.push_str(name);
                }
            }
        }
        Some(if text.is_empty() { Self::root() } else { Self(text.into()) })
    }

    /// The entry called `name` in this directory.
    pub fn child(&self, name: &str) -> Self {
        debug_assert!(!matches!(name, "" | "." | "..") && !name.contains('/'));
        let prefix = if self.is_root() { "" } else { &self.0 };
        Self([prefix, "/", name].concat().into())
    }

    pub fn parent(&self) -> Option<Self> {
        self.ancestors().nth(1).map(|text| Self(text.into()))
    }

    /// This path, then each directory above it up to the root, as keys for maps of paths.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |text| {
            last_slash(text).filter(|_| text.len() > 1).map(|slash| &text[..slash.max(1)])
        })
    }

    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    /// Whether this is `dir` or lies below it.
    pub fn is_within(&self, dir: &Self) -> bool {
        self.below(dir).is_some()
    }

    /// The part after `dir`, with no leading slash; empty for `dir` itself.
    pub fn below(&self, dir: &Self) -> Option<&str> {
        if dir.is_root() {
            return Some(self.relative());
        }
        let rest = self.0.strip_prefix(&*dir.0)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// The relative path from the directory `from` to this path, such as `../b`, or `.` if they are the same.
    pub fn relative_to(&self, from: &Self) -> String {
        if let Some(rest) = self.below(from).filter(|rest| !rest.is_empty()) {
            return rest.to_owned();
        }
        let shared = self.names().zip(from.names()).take_while(|(a, b)| a == b).count();
        let steps: Vec<&str> =
            from.names().skip(shared).map(|_| "..").chain(self.names().skip(shared)).collect();
        if steps.is_empty() { ".".to_owned() } else { steps.join("/") }
    }

    /// The names that make up the path, from the root down.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The last name; empty for the root.
    pub fn name(&self) -> &str {
        &self.0[last_slash(&self.0).map_or(0, |slash| slash + 1)..]
    }

    /// The path with no leading slash, as git spells it; empty for the root.
    pub fn relative(&self) -> &str {
        &self.0[1..]
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for ProjectPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl serde::Serialize for ProjectPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

/// The offset of the last `/` in `text`. Names are too short for the setup of `rfind` to pay.
fn last_slash(text: &str) -> Option<usize> {
    text.bytes().rposition(|byte| byte == b'/')
}

/// Removes `.` and `..` from a host path without asking the file system.
pub(crate) fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => match cleaned.components().next_back() {
                Some(Component::RootDir) => {}
                Some(Component::Normal(_)) => _ = cleaned.pop(),
                _ => cleaned.push(component),
            },
            _ => cleaned.push(component),
        }
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> ProjectPath {
        ProjectPath::root().resolve(text).unwrap()
    }

    #[test]
    fn resolving_never_leaves_the_project() {
        assert_eq!(path("/a/b").resolve("../c/./d//"), Some(path("/a/c/d")));
        assert_eq!(path("/a/b").resolve("/c"), Some(path("/c")));
        assert_eq!(path("/a").resolve(".."), Some(ProjectPath::root()));
        assert_eq!(path("/a").resolve("../../a"), None);
        assert_eq!(path("/a").resolve_clamped("../../b"), path("/b"));
    }

    #[test]
    fn a_longer_name_is_not_below() {
        assert_eq!(path("/a/b/c").below(&path("/a")), Some("b/c"));
        assert!(!path("/ab").is_within(&path("/a")));
        assert!(path("/ab").is_within(&ProjectPath::root()));
    }

    #[test]
    fn ancestors_end_at_the_root() {
        assert_eq!(path("/a/b").ancestors().collect::<Vec<_>>(), ["/a/b", "/a", "/"]);
        assert_eq!(ProjectPath::root().parent(), None);
    }

    #[test]
    fn a_relative_path_leads_back() {
        for (from, to) in [("/a/b", "/a/c/d"), ("/", "/a"), ("/a", "/"), ("/a", "/a")] {
            assert_eq!(path(from).resolve(&path(to).relative_to(&path(from))), Some(path(to)));
        }
    }

    #[test]
    fn host_paths_outside_the_root_have_no_project_path() {
        let root = Path::new("/repo");
        assert_eq!(ProjectPath::from_host(root, Path::new("/repo/a/../b")), Some(path("/b")));
        assert_eq!(ProjectPath::from_host(root, Path::new("/repo/../b")), None);
        assert_eq!(ProjectPath::from_host(root, Path::new("/repository/b")), None);
        assert_eq!(ProjectPath::from_host(root, Path::new("/repo/a/b")), Some(path("/a/b")));
        assert_eq!(ProjectPath::from_host(root, Path::new("/repo/a//b/")), Some(path("/a/b")));
    }
}
