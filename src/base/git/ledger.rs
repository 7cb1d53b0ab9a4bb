//! A few files with their history in a ref of their own, which several machines may update.

use std::io::{Read, Seek, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use super::repository::command;
use super::{Commit, Repository, Snapshot};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::base::process;

/// The committer of every note. A runner often has no identity of its own.
const COMMITTER: &str = "terrace <terrace@localhost>";

/// A file of a ledger with its content, or with none if it is gone.
pub(crate) type LedgerFile = (String, Option<Vec<u8>>);

/// What a new commit of a ledger holds.
pub(crate) struct LedgerCommit<'a> {
    /// The commit whose files it starts from.
    pub base: Option<&'a Commit>,
    /// Further parents, which stay reachable through it.
    pub kept: &'a [Commit],
    pub message: &'a str,
    pub files: &'a [LedgerFile],
}

/// A ref in this clone, and its copy on a remote. The simulation has one in memory.
pub(crate) trait Ledger: Send {
    /// The name of the remote, unless the ledger is kept in this clone alone.
    fn remote(&self) -> Option<&str>;

    fn local_tip(&self) -> Result<Option<Commit>>;

    /// Fails if the local ref is no longer at `from`.
    fn move_local_tip(&self, from: Option<&Commit>, to: &Commit) -> Result<()>;

    /// The remote's tip, whose files can then be read.
    fn fetch(&self) -> Result<Option<Commit>>;

    /// Fails if the remote's ref is no longer at `from`.
    fn push(&self, from: Option<&Commit>, to: &Commit) -> Result<()>;

    /// Whether `earlier` is `later` or in its history.
    fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool;

    /// The files of `commit`: all of them, or those that differ from `since`.
    fn files(&self, commit: &Commit, since: Option<&Commit>) -> Result<Vec<LedgerFile>>;

    /// Writes a commit, and moves no ref.
    fn commit(&self, commit: &LedgerCommit) -> Result<Commit>;

    /// The messages of the ledger's own commits up to `tip`, newest first.
    fn messages(&self, tip: &Commit) -> Result<Vec<String>>;

    /// Waits before another try. Writers that have collided must not try again in step.
    fn pause(&self, tries: u32) {
        let jitter = u32::from(uuid::Uuid::new_v4().as_bytes()[0]);
        std::thread::sleep(Duration::from_millis(u64::from((50 + jitter) * tries.min(4))));
    }
}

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
        run_patiently(&mut git, "push", &[]).map(drop)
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
        let printed = run_patiently(&mut git, "fast-import", &import_stream(commit))?;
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

    /// The commit that `reference` has on the remote, whose objects are then here. No ref of this clone moves.
    pub fn fetch_ref(&self, remote: &str, reference: &str) -> Result<Option<Commit>> {
        let mut list = command(&self.root);
        list.args(["ls-remote", "--", remote, reference]);
        let Some(tip) = first_commit_in(&run_patiently(&mut list, "ls-remote", &[])?) else {
            return Ok(None);
        };
        if self.resolve(&tip.0).is_none() {
            let mut fetch = command(&self.root);
            fetch.args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]);
            fetch.args(["--refmap=", "--", remote, reference]);
            run_patiently(&mut fetch, "fetch", &[])?;
        }
        Ok(Some(tip))
    }

    pub fn has_remote(&self, name: &str) -> bool {
        self.setting(&format!("remote.{name}.url")).is_some()
    }

    pub fn user_name(&self) -> Option<String> {
        self.setting("user.name")
    }

    fn setting(&self, name: &str) -> Option<String> {
        let quick = || self.library.as_ref()?.config().ok()?.get_string(name).ok();
        quick().or_else(|| self.answer(&["config", "--get", name]))
    }

    /// The parents of the latest commits that changed `path`, among those that `head` has and `known` has not.
    pub fn commits_before_changes(&self, head: &Commit, known: &Commit, path: &ProjectPath) -> Vec<Commit> {
        let range = format!("{known}..{head}");
        let arguments = ["--literal-pathspecs", "rev-list", "--max-count=20", &range, "--", path.relative()];
        let changes = self.answer(&arguments).unwrap_or_default();
        changes.lines().filter_map(|change| self.resolve(&format!("{change}^"))).collect()
    }
}

fn hash_or_nothing(commit: Option<&Commit>) -> &str {
    commit.map_or("", |commit| &commit.0)
}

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

/// Runs git to its end, also after a request to stop, since the record must still be written. The third request
/// ends it, as it does Terraform.
fn run_patiently(git: &mut Command, verb: &str, input: &[u8]) -> Result<Vec<u8>> {
    const REQUESTS_TO_KILL: usize = 3;
    let run = |git: &mut Command| -> std::io::Result<_> {
        // Unlike a pipe, a file cannot be held open by a hook or an SSH master that git leaves behind.
        let mut stdin = tempfile::tempfile()?;
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        git.stdin(Stdio::from(stdin)).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut child = git.spawn()?;
        let start = std::time::Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if process::stop_requests() >= REQUESTS_TO_KILL {
                child.kill()?;
            }
            std::thread::sleep(
                (start.elapsed() / 10).clamp(Duration::from_micros(500), Duration::from_millis(50)),
            );
        };
        Ok((status, whole(stdout)?, whole(stderr)?))
    };
    let (status, stdout, stderr) = run(git).map_err(|cause| process::cannot_run(git, &cause))?;
    if !status.success() {
        let cause = String::from_utf8_lossy(&stderr);
        return Err(Diagnostic::error(format!("`git {verb}` failed: {}", cause.trim())));
    }
    Ok(stdout)
}

fn whole(mut file: std::fs::File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
