//! What differs between `HEAD` and the working tree.

use std::path::Path;
use std::thread::JoinHandle;

use super::repository::{command, output, project_path, records};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;

#[derive(Default)]
pub(crate) struct Status {
    /// Staged or not. A submodule that differs is here even if git is told to say nothing of it.
    pub uncommitted: Vec<ProjectPath>,
    pub untracked: Vec<ProjectPath>,
}

/// `git status` at work. It takes as long as loading the project, so it is started first.
pub(crate) struct PendingStatus(JoinHandle<Result<Status>>);

impl PendingStatus {
    pub fn start(root: &Path) -> Self {
        let root = root.to_owned();
        Self(std::thread::spawn(move || {
            let mut status = ask(&root, &["--untracked-files=all"])?;
            if root.join(".gitmodules").exists() {
                let with_submodules = ask(&root, &["--untracked-files=no", "--ignore-submodules=untracked"])?;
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

fn ask(root: &Path, options: &[&str]) -> Result<Status> {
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
