//! Chooses the commit that `check` compares with.

use std::path::PathBuf;
use std::sync::Arc;

use crate::check::Base;
use crate::diagnostic::{Diagnostic, Result};
use crate::git::{self, Commit, PendingStatus, Repository, Snapshot};
use crate::project::{Project, Root};

pub(super) struct History {
    root: PathBuf,
    /// `None` outside a repository.
    status: Option<PendingStatus>,
}

/// The commits, while `git status` is still at work.
pub(super) enum Comparison {
    Impossible(String),
    Possible(Box<Commits>),
}

pub(super) struct Commits {
    root: PathBuf,
    repository: Repository,
    status: PendingStatus,
    head: Commit,
    /// Or why there is none.
    base: Result<Commit, String>,
    is_on_default_branch: bool,
}

impl History {
    /// Start it before loading the project, so that git works meanwhile.
    pub fn start(root: Root) -> Self {
        Self { status: root.is_git.then(|| PendingStatus::start(&root.dir)), root: root.dir }
    }

    /// Fails only if a base was `requested`, and is not there.
    pub fn compare(self, project: &Project, requested: Option<&str>) -> Result<Comparison> {
        let requested = requested.filter(|revision| !revision.is_empty());
        let repository = Repository::open(&self.root);
        let Some((status, head)) = self.status.and_then(|status| Some((status, repository.resolve("HEAD")?)))
        else {
            return match requested {
                Some(revision) => {
                    Err(Diagnostic::error(format!("cannot compare with {revision}: there is no git history")))
                }
                None => Ok(Comparison::Impossible("there is no git history".to_owned())),
            };
        };
        let base = match repository.comparison(&project.config, requested) {
            Ok(git::Comparison::Between { base, .. }) => Ok(base),
            Ok(git::Comparison::Everything) => Err("the branch is new".to_owned()),
            Err(error) if requested.is_some() => return Err(error),
            Err(error) => Err(error.message.replace("`--changed`", "a comparison")),
        };
        let branch = repository.default_branch(&project.config);
        let tip = || {
            repository.resolve(&format!("refs/remotes/{branch}")).or_else(|| repository.resolve(&branch.name))
        };
        let is_on_default_branch = requested.is_none() && tip().as_ref() == Some(&head);
        let commits = Commits { root: self.root, repository, status, head, base, is_on_default_branch };
        Ok(Comparison::Possible(Box::new(commits)))
    }
}

impl Comparison {
    pub fn base(self) -> Result<Base, String> {
        match self {
            Self::Impossible(reason) => Err(reason),
            Self::Possible(commits) => commits.base(),
        }
    }
}

impl Commits {
    fn base(self) -> Result<Base, String> {
        let status = self.status.wait().map_err(|error| error.to_string())?;
        let has_edits = !status.uncommitted.is_empty();
        let base = match self.base {
            // What the default branch has is deployed, so edits on top of it are what is new.
            _ if has_edits && self.is_on_default_branch => self.head.clone(),
            base => base?,
        };
        let committed =
            self.repository.changed_between(&base, &self.head).map_err(|error| error.to_string())?;
        let changed = [committed, status.uncommitted, status.untracked].concat();
        let root = self.root;
        Ok(Base::new(changed, move || Ok(Arc::new(Snapshot::of_commit(&root, &base)?))))
    }
}
