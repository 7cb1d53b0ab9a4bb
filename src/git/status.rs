//! What differs between `HEAD` and the working tree.

use std::path::Path;
use std::thread::JoinHandle;

use super::repository::{command, output, project_path, records};
use crate::diagnostic::{Diagnostic, Result};
use crate::path::ProjectPath;

#[derive(Default)]
pub(crate) struct Status {
    /// Staged or not.
    pub uncommitted: Vec<ProjectPath>,
    pub untracked: Vec<ProjectPath>,
}

/// `git status` at work. It takes as long as loading the project, so it is started first.
pub(crate) struct PendingStatus(JoinHandle<Result<Status>>);

impl PendingStatus {
    pub fn start(root: &Path) -> Self {
        let mut git = command(root);
        git.args(["status", "--porcelain=v1", "-z", "--untracked-files=all", "--no-renames"]);
        Self(std::thread::spawn(move || {
            let mut status = Status::default();
            for record in records(&output(&mut git)?) {
                match record {
                    [b'?', b'?', b' ', name @ ..] => status.untracked.push(project_path(name)),
                    [_, _, b' ', name @ ..] => status.uncommitted.push(project_path(name)),
                    _ => return Err(Diagnostic::error("cannot understand the output of `git status`")),
                }
            }
            Ok(status)
        }))
    }

    pub fn wait(self) -> Result<Status> {
        self.0.join().unwrap_or_else(|_| Err(Diagnostic::error("cannot run `git status`")))
    }
}
