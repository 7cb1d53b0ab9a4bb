//! A temporary copy of an earlier commit, to run in the stacks that have been removed since.

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::deployments::Placement;
use crate::diagnostic::{Diagnostic, Result};
use crate::git::{Commit, Repository};
use crate::select::Selection;
use crate::terraform::{LOCAL_STATE, WORKSPACE_STATES};
use crate::terragrunt::Reader;

pub(crate) struct Checkout {
    pub dir: PathBuf,
    _scratch: TempDir,
}

impl Checkout {
    /// `removed` is a selection in the project of `commit`.
    pub fn new(removed: &Selection, commit: &Commit) -> Result<Self> {
        let cannot_create = |cause| Diagnostic::io("create", "a temporary checkout", &cause);
        let (project, scratch) = (removed.project(), tempfile::tempdir().map_err(cannot_create)?);
        let root = project.root();
        let dir =
            scratch.path().canonicalize().map_err(cannot_create)?.join(root.file_name().unwrap_or_default());
        Repository::open(root).export(commit, &dir)?;
        // Local state is not in git, so it stays behind when its stack is removed. Without it, nothing is destroyed.
        let reader = Reader::new(project.listed_files());
        for deployment in removed.deployments() {
            let own = &deployment.stack.dir;
            let named = Placement::new(&reader, &reader.module(own), &project.config, &deployment.invocation)
                .state()
                .local_file();
            for state in [LOCAL_STATE, WORKSPACE_STATES].map(|name| own.child(name)).into_iter().chain(named)
            {
                let [kept, link] = [root, &dir].map(|top| state.to_host(top));
                if kept.exists() && !link.exists() {
                    link.parent()
                        .map_or(Ok(()), std::fs::create_dir_all)
                        .and_then(|()| symlink(kept, &link))
                        .map_err(cannot_create)?;
                }
            }
        }
        Ok(Self { dir, _scratch: scratch })
    }
}
