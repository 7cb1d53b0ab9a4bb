//! Refs, merge bases and differences between commits.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::base::process;

/// The full hash of a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Commit(pub(super) String);

/// Whatever is stored goes on git's command line.
impl TryFrom<String> for Commit {
    type Error = &'static str;

    fn try_from(hash: String) -> Result<Self, Self::Error> {
        let is_hash = hash.len() >= 40 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_hash { Ok(Self(hash)) } else { Err("this is not the hash of a commit") }
    }
}

impl Commit {
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) struct Repository {
    pub root: PathBuf,
    pub(super) library: Option<git2::Repository>,
}

pub(crate) fn command(dir: &Path) -> Command {
    process::command("git", dir)
}

/// The standard output of a `git` command that must succeed.
pub(crate) fn output(git: &mut Command) -> Result<Vec<u8>> {
    let output = process::ask(git)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let arguments: Vec<_> = git.get_args().map(|argument| argument.to_string_lossy()).collect();
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(Diagnostic::error(format!("`git {}` failed: {}", arguments.join(" "), cause.trim())))
}

/// A name that is not UTF-8 keeps its directory, which is all that decides who reads it.
pub(super) fn project_path(name: &[u8]) -> ProjectPath {
    ProjectPath::root().resolve_clamped(&String::from_utf8_lossy(name))
}

pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

impl Repository {
    /// `root` is the top of a working tree.
    pub fn open(root: &Path) -> Self {
        let is_redirected = std::env::var_os("GIT_DIR").is_some();
        let library = if is_redirected { None } else { git2::Repository::open(root).ok() };
        Self { root: root.to_owned(), library }
    }

    pub(super) fn git(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        output(command(&self.root).args(arguments))
    }

    pub(super) fn answer(&self, arguments: &[&str]) -> Option<String> {
        let answer = String::from_utf8_lossy(&self.git(arguments).ok()?).trim().to_owned();
        (!answer.is_empty()).then_some(answer)
    }

    pub fn resolve(&self, revision: &str) -> Option<Commit> {
        let quick =
            || Some(self.library.as_ref()?.revparse_single(revision).ok()?.peel_to_commit().ok()?.id());
        let commit = format!("{revision}^{{commit}}");
        let thorough = || self.answer(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]);
        quick().map(|id| id.to_string()).or_else(thorough).map(Commit)
    }

    /// Fails if git itself cannot use the repository, as when it distrusts its owner. That is no lack of history.
    pub fn check_usable(&self) -> Result<()> {
        self.git(&["rev-parse", "--git-dir"]).map(drop)
    }

    pub fn has_file(&self, commit: &Commit, path: &str) -> bool {
        self.git(&["cat-file", "-e", &format!("{commit}:{path}")]).is_ok()
    }

    /// The last commit up to `head` that changed `path`.
    pub fn last_change(&self, head: &Commit, path: &ProjectPath) -> Option<Commit> {
        self.answer(&["--literal-pathspecs", "rev-list", "-1", &head.0, "--", path.relative()]).map(Commit)
    }

    /// The name of the ref that a symbolic one, such as `HEAD`, stands for.
    pub(super) fn symbolic_target(&self, name: &str) -> Option<String> {
        match self.library.as_ref().and_then(|library| library.find_reference(name).ok()) {
            Some(reference) => Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).into_owned()),
            None => self.answer(&["symbolic-ref", "--quiet", name]),
        }
    }

    pub fn merge_base(&self, one: &Commit, other: &Commit) -> Option<Commit> {
        let quick = || self.library.as_ref()?.merge_base(one.0.parse().ok()?, other.0.parse().ok()?).ok();
        quick()
            .map(|id| id.to_string())
            .or_else(|| self.answer(&["merge-base", &one.0, &other.0]))
            .map(Commit)
    }

    pub fn is_shallow(&self) -> bool {
        self.answer(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true")
    }

    /// Whether some tracked files may be missing from the working tree on purpose.
    pub fn is_sparse(&self) -> bool {
        let lacks_patterns =
            |library: &git2::Repository| !library.path().join("info/sparse-checkout").exists();
        !self.library.as_ref().is_some_and(lacks_patterns)
            && self
                .answer(&["config", "--bool", "core.sparseCheckout"])
                .is_some_and(|answer| answer == "true")
    }

    /// The paths that differ. A renamed file is there under both names, and a submodule as its directory.
    pub fn changed_between(&self, old: &Commit, new: &Commit) -> Result<Vec<ProjectPath>> {
        if let Some(paths) = self.library.as_ref().and_then(|library| changed_between(library, old, new).ok())
        {
            return Ok(paths);
        }
        let options = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        let names = self.git(&[&["diff-tree"], &options[..], &[&old.0, &new.0]].concat())?;
        Ok(records(&names).map(project_path).collect())
    }
}

/// git2's own diff would open every directory, and not only those that differ.
fn changed_between(
    library: &git2::Repository,
    old: &Commit,
    new: &Commit,
) -> Result<Vec<ProjectPath>, git2::Error> {
    const DIRECTORY: i32 = 0o040000;
    let top = |commit: &Commit| Ok::<_, git2::Error>(Some(library.find_commit(commit.0.parse()?)?.tree_id()));
    let (mut changed, mut pending) = (Vec::new(), vec![(Vec::new(), [top(old)?, top(new)?])]);
    while let Some((dir, trees)) = pending.pop() {
        let mut entries = std::collections::BTreeMap::<Vec<u8>, [Option<(i32, git2::Oid)>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            for entry in tree.map(|id| library.find_tree(id)).transpose()?.iter().flatten() {
                entries.entry(entry.name_bytes().to_owned()).or_default()[side] =
                    Some((entry.filemode(), entry.id()));
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = [&dir, &b"/"[..], &name].concat();
            if sides.iter().flatten().any(|(mode, _)| *mode != DIRECTORY) {
                changed.push(project_path(&path));
            }
            pending.push((
                path,
                sides.map(|side| side.filter(|(mode, _)| *mode == DIRECTORY).map(|(_, id)| id)),
            ));
        }
    }
    Ok(changed)
}
