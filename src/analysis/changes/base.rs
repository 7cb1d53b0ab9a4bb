//! The two sides that change detection compares: the working tree, and the base commit.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::ChangedPaths;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Files;
use crate::base::git::{Commit, PendingStatus, Repository, Snapshot, Status};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Root};

/// The checkout, with the result of `git status`, which runs at most once.
pub(crate) struct WorkingTree {
    pub root: Root,
    /// A `git status` that has been started and not yet waited for.
    pending: Mutex<Option<PendingStatus>>,
    status: OnceLock<Result<Status>>,
}

impl WorkingTree {
    pub fn new(root: Root) -> Self {
        Self { root, pending: Mutex::new(None), status: OnceLock::new() }
    }

    /// Starts `git status` ahead of [`Self::status`]. Call this before loading the project, so that git works
    /// meanwhile.
    pub fn start_status(&self) {
        if self.root.is_git {
            self.pending.lock().get_or_insert_with(|| PendingStatus::start(&self.root.dir));
        }
    }

    /// A tree in which everything is committed. Git is not asked.
    #[cfg(all(test, unix))]
    pub fn clean(root: Root) -> Self {
        Self { root, pending: Mutex::new(None), status: OnceLock::from(Ok(Status::default())) }
    }

    /// The uncommitted and untracked files. The first call waits for git.
    pub fn status(&self) -> Result<&Status> {
        let started = || self.pending.lock().take();
        let wait = || started().unwrap_or_else(|| PendingStatus::start(&self.root.dir)).wait();
        self.status.get_or_init(wait).as_ref().map_err(Diagnostic::clone)
    }
}

/// The commit that the working tree is compared with. Its files and its project are loaded on first use.
pub(crate) struct Base {
    pub commit: Commit,
    /// The paths that differ between this commit and the working tree.
    pub paths: ChangedPaths,
    head: Commit,
    /// The uncommitted and untracked paths that count as changes.
    local: Vec<ProjectPath>,
    root: PathBuf,
    files: OnceLock<Result<Arc<dyn Files>>>,
    project: OnceLock<Result<Project, Diagnostics>>,
}

impl Base {
    /// Compares `commit` with `head`, and adds `local`: the uncommitted and untracked paths that count as changes.
    pub fn new(
        repository: &Repository,
        commit: Commit,
        head: Commit,
        local: Vec<ProjectPath>,
    ) -> Result<Self> {
        let paths =
            repository.changed_between(&commit, &head)?.into_iter().chain(local.iter().cloned()).collect();
        let root = repository.root.clone();
        Ok(Self { commit, paths, head, local, root, files: OnceLock::new(), project: OnceLock::new() })
    }

    /// The paths that have changed since the last commit to `path`, or `None` if its change is not committed yet.
    pub(super) fn changed_after(&self, path: &ProjectPath) -> Result<Option<ChangedPaths>> {
        let repository = Repository::open(&self.root);
        let Some(commit) = repository.last_change(&self.head, path).filter(|_| !self.local.contains(path))
        else {
            return Ok(None);
        };
        let committed = repository.changed_between(&commit, &self.head)?;
        Ok(Some(committed.into_iter().chain(self.local.iter().cloned()).collect()))
    }

    /// The files of the base commit.
    pub fn files(&self) -> Result<&Arc<dyn Files>> {
        let open = || Ok(Arc::new(Snapshot::of_commit(&self.root, &self.commit)?) as Arc<dyn Files>);
        self.files.get_or_init(open).as_ref().map_err(Diagnostic::clone)
    }

    /// The project of the base commit, which shares with `now` the parsed files that are the same.
    ///
    /// Loading uses the thread pool, so do not call this from one of its threads.
    pub fn project(&self, now: &Project) -> Result<&Project, Diagnostics> {
        let load = || {
            let (project, errors) = Project::read(self.files()?.clone(), Some(now));
            let in_base = |error: Diagnostic| error.note(format!("in the base, {}", self.commit));
            errors.into_iter().map(in_base).collect::<Diagnostics>().or_ok(project)
        };
        self.project.get_or_init(load).as_ref().map_err(Diagnostics::clone)
    }
}
