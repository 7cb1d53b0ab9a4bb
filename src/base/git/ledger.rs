//! A ledger keeps a few files with their history in a git ref of their own, which several machines may update. The
//! record of what has been applied is stored in one.

use std::time::SystemTime;

use super::program::{command, output_despite_stop};
use super::{Commit, Repository, Snapshot};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::base::retry::sleep_with_jitter;

/// The committer of every commit of a ledger. A CI runner often has no identity of its own.
const COMMITTER: &str = "terrace <terrace@localhost>";

/// The path of a file in a ledger, and its content or `None` if it is deleted.
pub(crate) type LedgerFile = (String, Option<Vec<u8>>);

/// What a new commit of a ledger holds.
pub(crate) struct LedgerCommit<'a> {
    /// The commit whose files it starts from.
    pub base: Option<&'a Commit>,
    /// Further parents, which stay reachable through it.
    pub kept: &'a [Commit],
    pub message: &'a str,
    /// The files that differ from `base`.
    pub files: &'a [LedgerFile],
}

/// A ref in this clone, and its copy on a remote. It is a trait so that the simulation can keep one in memory.
pub(crate) trait Ledger: Send {
    /// The name of the remote, unless the ledger is kept in this clone alone.
    fn remote(&self) -> Option<&str>;

    /// The commit of the local ref, or `None` if there is no such ref.
    fn local_tip(&self) -> Result<Option<Commit>>;

    /// Moves the local ref to `to`. Fails if it is no longer at `from`.
    fn move_local_tip(&self, from: Option<&Commit>, to: &Commit) -> Result<()>;

    /// Fetches the remote's ref and returns its commit, whose files can then be read. No local ref moves.
    fn fetch(&self) -> Result<Option<Commit>>;

    /// Moves the remote's ref to `to`. Fails if it is no longer at `from`.
    fn push(&self, from: Option<&Commit>, to: &Commit) -> Result<()>;

    /// Whether `earlier` is `later` or in its history.
    fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool;

    /// The files of `commit`: all of them, or those that differ from `since`.
    fn files(&self, commit: &Commit, since: Option<&Commit>) -> Result<Vec<LedgerFile>>;

    /// Writes a commit, and moves no ref.
    fn commit(&self, commit: &LedgerCommit) -> Result<Commit>;

    /// The messages of the ledger's own commits up to `tip`, newest first.
    fn messages(&self, tip: &Commit) -> Result<Vec<String>>;

    /// Waits before another try, for a time that is random and grows with the number of `tries` so far.
    fn pause(&self, tries: u32) {
        let factor = u64::from(tries.min(4));
        sleep_with_jitter(50 * factor..306 * factor);
    }
}

/// A [`Ledger`] in a real repository.
pub(crate) struct GitLedger {
    pub repository: Repository,
    pub reference: &'static str,
    pub remote: Option<String>,
}

impl Ledger for GitLedger {
    fn remote(&self) -> Option<&str> {
        self.remote.as_deref()
    }

    fn local_tip(&self) -> Result<Option<Commit>> {
        let listed = self.repository.git(&["for-each-ref", "--format=%(objectname)", self.reference])?;
        Ok(first_commit_in(&listed))
    }

    fn move_local_tip(&self, from: Option<&Commit>, to: &Commit) -> Result<()> {
        self.repository.git(&["update-ref", self.reference, &to.0, hash_or_nothing(from)]).map(drop)
    }

    fn fetch(&self) -> Result<Option<Commit>> {
        let Some(remote) = self.remote() else { return Ok(None) };
        self.repository.fetch_ref(remote, self.reference)
    }

    fn push(&self, from: Option<&Commit>, to: &Commit) -> Result<()> {
        let remote = self.remote().unwrap_or_default();
        let mut git = command(&self.repository.root);
        // Neither a mirror's setting nor a wish to sign pushes is meant for this ref.
        git.args(["-c", &format!("remote.{remote}.mirror=false"), "push", "--quiet", "--no-signed"]);
        git.args(["--no-verify", "--no-follow-tags", "--recurse-submodules=no"]);
        git.arg(format!("--force-with-lease={}:{}", self.reference, hash_or_nothing(from)));
        git.args(["--", remote, &format!("{to}:{}", self.reference)]);
        output_despite_stop(&mut git, "push", &[]).map(drop)
    }

    fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool {
        self.repository.is_ancestor(earlier, later)
    }

    fn files(&self, commit: &Commit, since: Option<&Commit>) -> Result<Vec<LedgerFile>> {
        let snapshot = Snapshot::of_commit(&self.repository.root, commit)?;
        let paths: Vec<ProjectPath> = match since {
            Some(since) => self.repository.changed_between(since, commit)?,
            None => snapshot.objects().map(|(path, _)| path).collect(),
        };
        let read = |path: ProjectPath| {
            let content = match snapshot.read(&path, usize::MAX) {
                Ok(content) => Some(content),
                Err(_) if snapshot.kind(&path).is_err() => None,
                Err(cause) => return Err(Diagnostic::io("read", path.relative(), &cause)),
            };
            Ok((path.relative().to_owned(), content))
        };
        paths.into_iter().map(read).collect()
    }

    fn commit(&self, commit: &LedgerCommit) -> Result<Commit> {
        let mut git = command(&self.repository.root);
        git.args(["fast-import", "--quiet"]);
        let printed = output_despite_stop(&mut git, "fast-import", &import_stream(commit))?;
        first_commit_in(&printed).ok_or_else(|| Diagnostic::error("`git fast-import` named no commit"))
    }

    fn messages(&self, tip: &Commit) -> Result<Vec<String>> {
        let committer = format!("--committer={COMMITTER}");
        let arguments =
            ["rev-list", "--topo-order", "--fixed-strings", &committer, "--format=%x00%B%x00", &tip.0, "--"];
        let listed = self.repository.git(&arguments)?;
        Ok(String::from_utf8_lossy(&listed).split('\0').skip(1).step_by(2).map(str::to_owned).collect())
    }
}

impl Repository {
    /// Whether `earlier` is `later` or in its history.
    pub fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool {
        earlier == later || self.merge_base(earlier, later).as_ref() == Some(earlier)
    }

    /// Fetches the objects of `reference` from `remote`, and returns its commit if it exists there. No ref of this
    /// clone moves.
    pub fn fetch_ref(&self, remote: &str, reference: &str) -> Result<Option<Commit>> {
        let mut list = command(&self.root);
        list.args(["ls-remote", "--", remote, reference]);
        let Some(tip) = first_commit_in(&output_despite_stop(&mut list, "ls-remote", &[])?) else {
            return Ok(None);
        };
        if self.resolve(&tip.0).is_none() {
            let mut fetch = command(&self.root);
            fetch.args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]);
            fetch.args(["--refmap=", "--", remote, reference]);
            output_despite_stop(&mut fetch, "fetch", &[])?;
        }
        Ok(Some(tip))
    }

    pub fn has_remote(&self, name: &str) -> bool {
        self.setting(&format!("remote.{name}.url")).is_some()
    }

    pub fn user_name(&self) -> Option<String> {
        self.setting("user.name")
    }

    /// The value of `name` in git's configuration.
    fn setting(&self, name: &str) -> Option<String> {
        let from_library = || self.library.as_ref()?.config().ok()?.get_string(name).ok();
        from_library().or_else(|| self.git_text(&["config", "--get", name]))
    }

    /// The parents of the latest commits that changed `path`, among those that `head` has and `known` has not.
    pub fn commits_before_changes(&self, head: &Commit, known: &Commit, path: &ProjectPath) -> Vec<Commit> {
        let range = format!("{known}..{head}");
        let arguments = ["--literal-pathspecs", "rev-list", "--max-count=20", &range, "--", path.relative()];
        let changes = self.git_text(&arguments).unwrap_or_default();
        changes.lines().filter_map(|change| self.resolve(&format!("{change}^"))).collect()
    }
}

/// The hash of `commit`, or the empty text that git takes for "the ref does not exist".
fn hash_or_nothing(commit: Option<&Commit>) -> &str {
    commit.map_or("", |commit| &commit.0)
}

/// The first word of git's `output`, if it is a hash.
fn first_commit_in(output: &[u8]) -> Option<Commit> {
    Commit::try_from(String::from_utf8_lossy(output).split_whitespace().next()?.to_owned()).ok()
}

/// The input with which `git fast-import` writes the blobs, the trees and the commit in one go.
fn import_stream(commit: &LedgerCommit) -> Vec<u8> {
    const BRANCH: &str = "refs/terrace/unwritten";
    let data = |bytes: &[u8]| [format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat();
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut stream =
        format!("commit {BRANCH}\nmark :1\ncommitter {COMMITTER} {seconds} +0000\n").into_bytes();
    stream.extend(data(commit.message.as_bytes()));
    if let Some(base) = commit.base {
        stream.extend(format!("from {base}\n").bytes());
    }
    for kept in commit.kept {
        stream.extend(format!("merge {kept}\n").bytes());
    }
    for (path, content) in commit.files {
        match content {
            Some(content) => stream.extend(format!("M 100644 inline {path}\n").bytes().chain(data(content))),
            None => stream.extend(format!("D {path}\n").bytes()),
        }
    }
    // A branch that is reset to nothing is not written.
    stream.extend(format!("\nget-mark :1\nreset {BRANCH}\n\n").bytes());
    stream
}
