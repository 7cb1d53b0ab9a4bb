//! Reads a repository's refs, merge bases and the differences between its commits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::program::{command, output, project_path, records};
use crate::base::diagnostic::Result;
use crate::base::path::ProjectPath;

/// The full hash of a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Commit(pub(super) String);

/// Accepts only a hash, since a stored commit ends up on git's command line.
impl TryFrom<String> for Commit {
    type Error = &'static str;

    fn try_from(hash: String) -> Result<Self, Self::Error> {
        let is_hash = hash.len() >= 40 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_hash { Ok(Self(hash)) } else { Err("this is not the hash of a commit") }
    }
}

impl Commit {
    /// The first ten digits of the hash.
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A git repository with a working tree.
pub(crate) struct Repository {
    pub root: PathBuf,
    /// The repository as git2 has opened it, if it could. Every method that uses this falls back on the `git` program.
    pub(super) library: Option<git2::Repository>,
}

impl Repository {
    /// Opens the repository whose working tree has its top at `root`. Errors show only when it is used.
    pub fn open(root: &Path) -> Self {
        let is_redirected = std::env::var_os("GIT_DIR").is_some();
        let library = if is_redirected { None } else { git2::Repository::open(root).ok() };
        Self { root: root.to_owned(), library }
    }

    /// Runs `git` in the root, and returns its standard output.
    pub(super) fn git(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        output(command(&self.root).args(arguments))
    }

    /// Runs `git` in the root, and returns its trimmed output, or `None` if it fails or prints nothing.
    pub(super) fn git_text(&self, arguments: &[&str]) -> Option<String> {
        let text = String::from_utf8_lossy(&self.git(arguments).ok()?).trim().to_owned();
        (!text.is_empty()).then_some(text)
    }

    /// The commit that `revision` names, if this clone has it.
    pub fn resolve(&self, revision: &str) -> Option<Commit> {
        let from_library =
            || Some(self.library.as_ref()?.revparse_single(revision).ok()?.peel_to_commit().ok()?.id());
        let commit = format!("{revision}^{{commit}}");
        let from_program =
            || self.git_text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]);
        from_library().map(|id| id.to_string()).or_else(from_program).map(Commit)
    }

    /// Fails if git itself cannot use the repository, as when it distrusts its owner. This tells such a failure from
    /// missing history.
    pub fn check_usable(&self) -> Result<()> {
        self.git(&["rev-parse", "--git-dir"]).map(drop)
    }

    pub fn has_file(&self, commit: &Commit, path: &str) -> bool {
        self.git(&["cat-file", "-e", &format!("{commit}:{path}")]).is_ok()
    }

    /// The last commit up to `head` that changed `path`.
    pub fn last_change(&self, head: &Commit, path: &ProjectPath) -> Option<Commit> {
        self.git_text(&["--literal-pathspecs", "rev-list", "-1", &head.0, "--", path.relative()]).map(Commit)
    }

    /// The name of the ref that a symbolic one, such as `HEAD`, stands for.
    pub(super) fn symbolic_target(&self, name: &str) -> Option<String> {
        match self.library.as_ref().and_then(|library| library.find_reference(name).ok()) {
            Some(reference) => Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).into_owned()),
            None => self.git_text(&["symbolic-ref", "--quiet", name]),
        }
    }

    pub fn merge_base(&self, one: &Commit, other: &Commit) -> Option<Commit> {
        let from_library =
            || self.library.as_ref()?.merge_base(one.0.parse().ok()?, other.0.parse().ok()?).ok();
        from_library()
            .map(|id| id.to_string())
            .or_else(|| self.git_text(&["merge-base", &one.0, &other.0]))
            .map(Commit)
    }

    pub fn is_shallow(&self) -> bool {
        self.git_text(&["rev-parse", "--is-shallow-repository"]).is_some_and(|text| text == "true")
    }

    /// Whether some tracked files may be missing from the working tree on purpose.
    pub fn is_sparse(&self) -> bool {
        let lacks_patterns =
            |library: &git2::Repository| !library.path().join("info/sparse-checkout").exists();
        !self.library.as_ref().is_some_and(lacks_patterns)
            && self.git_text(&["config", "--bool", "core.sparseCheckout"]).is_some_and(|text| text == "true")
    }

    /// The paths that differ between two commits. A renamed file is there under both names, and a submodule as its
    /// directory.
    pub fn changed_between(&self, old: &Commit, new: &Commit) -> Result<Vec<ProjectPath>> {
        if let Some(library) = &self.library
            && let Ok(paths) = diff_trees(library, old, new)
        {
            return Ok(paths);
        }
        let options = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        let names = self.git(&[&["diff-tree"], &options[..], &[&old.0, &new.0]].concat())?;
        Ok(records(&names).map(project_path).collect())
    }
}

/// The mode and the object of one entry of a git tree.
#[derive(Clone, Copy, PartialEq)]
struct TreeEntry {
    mode: i32,
    object: git2::Oid,
}

impl TreeEntry {
    /// The tree that the entry stands for, or `None` if it is no directory.
    fn subtree(self) -> Option<git2::Oid> {
        const DIRECTORY: i32 = 0o040000;
        (self.mode == DIRECTORY).then_some(self.object)
    }
}

/// Compares the trees of two commits, and opens only the directories that differ. git2's own diff would open all.
///
/// Each array of two holds the old side and then the new, with `None` for a side that lacks the entry.
fn diff_trees(
    library: &git2::Repository,
    old: &Commit,
    new: &Commit,
) -> Result<Vec<ProjectPath>, git2::Error> {
    let top = |commit: &Commit| Ok::<_, git2::Error>(Some(library.find_commit(commit.0.parse()?)?.tree_id()));
    let mut changed = Vec::new();
    let mut pending = vec![(Vec::new(), [top(old)?, top(new)?])];
    while let Some((dir, trees)) = pending.pop() {
        let mut entries = BTreeMap::<Vec<u8>, [Option<TreeEntry>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for entry in &library.find_tree(tree)? {
                let sides = entries.entry(entry.name_bytes().to_owned()).or_default();
                sides[side] = Some(TreeEntry { mode: entry.filemode(), object: entry.id() });
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = [&dir, &b"/"[..], &name].concat();
            if sides.iter().flatten().any(|entry| entry.subtree().is_none()) {
                changed.push(project_path(&path));
            }
            pending.push((path, sides.map(|side| side.and_then(TreeEntry::subtree))));
        }
    }
    Ok(changed)
}
