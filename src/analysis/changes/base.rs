//! The commit that the working tree is compared with.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::ChangedPaths;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Files;
use crate::base::git::{Commit, PendingStatus, Repository, Snapshot, Status};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Root};

/// What git says of the working tree, which is asked at most once.
pub(crate) struct WorkingTree {
    pub root: Root,
    pending: Mutex<Option<PendingStatus>>,
    status: OnceLock<Result<Status>>,
}

impl WorkingTree {
    /// If the status `is_needed`, make this before loading the project, so that git works meanwhile.
    pub fn new(root: Root, is_needed: bool) -> Self {
        let pending = Mutex::new((is_needed && root.is_git).then(|| PendingStatus::start(&root.dir)));
        Self { root, pending, status: OnceLock::new() }
    }

    /// A tree in which everything is committed. Git is not asked.
    #[cfg(all(test, unix))]
    pub fn clean(root: Root) -> Self {
        Self { root, pending: Mutex::new(None), status: OnceLock::from(Ok(Status::default())) }
    }

    pub fn status(&self) -> Result<&Status> {
        let started = || self.pending.lock().take();
        let wait = || started().unwrap_or_else(|| PendingStatus::start(&self.root.dir)).wait();
        self.status.get_or_init(wait).as_ref().map_err(Diagnostic::clone)
    }
}

/// Its files are opened, and its project is loaded, only when there is reason to look.
pub(crate) struct Base {
    pub commit: Commit,
    /// What differs in the working tree.
    pub paths: ChangedPaths,
    head: Commit,
    local: Vec<ProjectPath>,
    root: PathBuf,
    files: OnceLock<Result<Arc<dyn Files>>>,
    project: OnceLock<Result<Project, Diagnostics>>,
}

impl Base {
    /// `local` is what differs between `head` and the working tree, as far as that counts.
    pub fn new(
        repository: &Repository,
        commit: Commit,
        head: Commit,
        local: Vec<ProjectPath>,
    ) -> Result<Self> {
        let paths =
            repository.changed_between(&commit, &head)?.into_iter().chain(local.iter().cloned()).collect();
        let (root, files, project) = (repository.root.clone(), OnceLock::new(), OnceLock::new());
        Ok(Self { commit, paths, head, local, root, files, project })
    }

    /// What has changed since the commit that last changed `path`. `None` if that is still to come.
    pub(super) fn changed_after(&self, path: &ProjectPath) -> Result<Option<ChangedPaths>> {
        let repository = Repository::open(&self.root);
        let Some(commit) = repository.last_change(&self.head, path).filter(|_| !self.local.contains(path))
        else {
            return Ok(None);
        };
        Ok(Some(
            repository
                .changed_between(&commit, &self.head)?
                .into_iter()
                .chain(self.local.iter().cloned())
                .collect(),
        ))
    }

    pub fn files(&self) -> Result<&Arc<dyn Files>> {
        let open = || Ok(Arc::new(Snapshot::of_commit(&self.root, &self.commit)?) as Arc<dyn Files>);
        self.files.get_or_init(open).as_ref().map_err(Diagnostic::clone)
    }

    /// Loading uses the thread pool, so call it from outside. Files that are the same `now` are not parsed again.
    pub fn project(&self, now: &Project) -> Result<&Project, Diagnostics> {
        let load = || {
            let (project, errors) = Project::read(self.files()?.clone(), Some(now));
            let in_base = |error: Diagnostic| error.note(format!("in the base, {}", self.commit));
            errors.into_iter().map(in_base).collect::<Diagnostics>().or_ok(project)
        };
        self.project.get_or_init(load).as_ref().map_err(Diagnostics::clone)
    }
}
