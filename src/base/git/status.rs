//! Asks `git status` what differs between `HEAD` and the working tree.

use std::path::Path;
use std::thread::JoinHandle;

use super::program::{command, output, project_path, records};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;

/// The paths that differ between `HEAD` and the working tree.
#[derive(Default)]
pub(crate) struct Status {
    /// The tracked paths that have changed, staged or not. A submodule that differs is here even if git is configured
    /// to say nothing of it.
    pub uncommitted: Vec<ProjectPath>,
    pub untracked: Vec<ProjectPath>,
}

/// A `git status` that runs in the background. It takes as long as loading the project, so it is started first.
pub(crate) struct PendingStatus(JoinHandle<Result<Status>>);

impl PendingStatus {
    /// Starts `git status` on a thread of its own.
    pub fn start(root: &Path) -> Self {
        let root = root.to_owned();
        Self(std::thread::spawn(move || {
            let mut status = read_status(&root, &["--untracked-files=all"])?;
            if root.join(".gitmodules").exists() {
                let with_submodules =
                    read_status(&root, &["--untracked-files=no", "--ignore-submodules=untracked"])?;
                for path in with_submodules.uncommitted {
                    if path.to_host(&root).is_dir() && !status.uncommitted.contains(&path) {
                        status.uncommitted.push(path);
                    }
                }
            }
            Ok(status)
        }))
    }

    pub fn wait(self) -> Result<Status> {
        self.0.join().unwrap_or_else(|_| Err(Diagnostic::error("cannot run `git status`")))
    }
}

/// Runs `git status` with these further options, and parses its output.
fn read_status(root: &Path, options: &[&str]) -> Result<Status> {
    let mut status = Status::default();
    // terrace may end before this does, and a lock on the index would then make the user's next git command fail.
    let arguments = ["--no-optional-locks", "status", "--porcelain=v1", "-z", "--no-renames"];
    for record in records(&output(command(root).args(arguments).args(options))?) {
        match record {
            [b'?', b'?', b' ', name @ ..] => status.untracked.push(project_path(name)),
            [_, _, b' ', name @ ..] => status.uncommitted.push(project_path(name)),
            _ => return Err(Diagnostic::error("cannot understand the output of `git status`")),
        }
    }
    Ok(status)
}
