//! Chooses the commit that `check` compares with.

use crate::analysis::changes::{Base, WorkingTree};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::git::{Comparison, Repository};
use crate::codegen::project::Project;

/// The commit that `check` can compare the working tree with, or the reason why there is none.
pub(super) enum BaseLookup {
    Base(Box<Base>),
    /// There is no earlier commit, for this reason.
    None(String),
    /// There may be one, but this clone does not have it.
    NotFetched(Diagnostic),
}

/// Finds the base commit. Fails only if git does, or if a base was `requested` and is not there.
pub(super) fn find(project: &Project, tree: &WorkingTree, requested: Option<&str>) -> Result<BaseLookup> {
    let requested = requested.filter(|revision| !revision.is_empty());
    let repository = Repository::open(project.root());
    let head = if tree.root.is_git { repository.resolve("HEAD") } else { None };
    let Some(head) = head else {
        if tree.root.is_git {
            repository.check_usable()?;
        }
        return match requested {
            Some(revision) => {
                Err(Diagnostic::error(format!("cannot compare with {revision}: there is no git history")))
            }
            None => Ok(BaseLookup::None("there is no git history".to_owned())),
        };
    };
    let commit = match repository.comparison(&project.config.git, requested) {
        Ok(Comparison::Between { base, .. }) => Ok(base),
        Ok(Comparison::Everything) => Err(BaseLookup::None("the branch is new".to_owned())),
        Err(error) if requested.is_some() => return Err(error),
        Err(error) if repository.may_lack_history() => Err(BaseLookup::NotFetched(error)),
        Err(error) => Err(BaseLookup::None(error.message.clone())),
    };
    let branch = repository.default_branch(&project.config.git);
    let tip =
        || repository.resolve(&format!("refs/remotes/{branch}")).or_else(|| repository.resolve(&branch.name));
    let status = tree.status()?;
    // What the default branch has is deployed, so edits on top of it are what is new.
    let is_edit_of_tip =
        !status.uncommitted.is_empty() && requested.is_none() && tip().as_ref() == Some(&head);
    let commit = match commit {
        _ if is_edit_of_tip => head.clone(),
        Ok(commit) => commit,
        Err(history) => return Ok(history),
    };
    let local = [&status.uncommitted[..], &status.untracked].concat();
    Ok(BaseLookup::Base(Box::new(Base::new(&repository, commit, head, local)?)))
}
