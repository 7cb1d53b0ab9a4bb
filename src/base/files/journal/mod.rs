//! Edits of many files that end whole or undone, even if the process is killed.
//!
//! Each step is written to a log before it is taken. The directory of the log also keeps what the steps replace.
//! Deleting the log makes the edit final; while it is there, the edit can be undone.

mod log;
#[cfg(test)]
mod tests;
mod undo;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use undo::{has_journal, recover};

use self::log::{Header, Print, Step, VERSION};
use super::{ProjectLock, Staged, write_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;

/// At the project's root.
const DIRECTORY: &str = ".terrace-journal";
const LOG: &str = "log";

pub(crate) struct Journal<'a> {
    root: &'a Path,
    dir: PathBuf,
    log: File,
    steps: Vec<Step>,
    check_stop: &'a dyn Fn() -> Result<()>,
}

impl<'a> Journal<'a> {
    /// Keeps what `edit` does if it succeeds, and takes it back if not. `check_stop` is asked before each step.
    /// `command` is what a later run calls the edit.
    pub fn run(
        lock: &'a ProjectLock,
        command: &str,
        check_stop: &'a dyn Fn() -> Result<()>,
        edit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(), Diagnostics> {
        let mut journal = Self::begin(lock.root(), command, check_stop)?;
        let finish = |dir: &Path| {
            fs::remove_file(dir.join(LOG)).map_err(|cause| Diagnostic::io("delete", DIRECTORY, &cause))
        };
        let Err(error) = edit(&mut journal).and_then(|()| finish(&journal.dir)) else {
            // What is left is only litter, which the next command would clear.
            _ = fs::remove_dir_all(&journal.dir);
            return Ok(());
        };
        Err(match undo::take_back(journal.root, &journal.steps) {
            Ok(left) if left.is_empty() => error.note("nothing was changed").into(),
            Ok(left) => [error].into_iter().chain(left).collect(),
            Err(failure) => [error, failure].into_iter().collect(),
        })
    }

    fn begin(root: &'a Path, command: &str, check_stop: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        let dir = root.join(DIRECTORY);
        let cannot_create = |cause| Diagnostic::io("create", DIRECTORY, &cause);
        fs::create_dir(&dir).map_err(cannot_create)?;
        let start = || {
            let mut file = File::create_new(dir.join(LOG))?;
            // Where the project cannot be locked, this tells a running edit from one that was killed.
            _ = file.lock();
            fs::write(dir.join(".gitignore"), "*\n")?;
            log::append(&mut file, &Header { version: VERSION, command: command.to_owned() })?;
            Ok(file)
        };
        let log = start().inspect_err(|_| _ = fs::remove_dir_all(&dir)).map_err(cannot_create)?;
        Ok(Self { root, dir, log, steps: Vec::new(), check_stop })
    }

    /// `to` must not exist.
    pub fn rename(&mut self, from: &ProjectPath, to: &ProjectPath) -> Result<()> {
        self.attempt(&format!("move {from} to"), to, |journal, target| {
            journal.record(Step::Rename { from: from.clone(), to: to.clone() })?;
            fs::rename(from.to_host(journal.root), target)
        })
    }

    pub fn create_directory(&mut self, path: &ProjectPath) -> Result<()> {
        self.attempt("create", path, |journal, _| journal.create_directories(Some(path.clone())))
    }

    /// Copies a file with its mode, and with `edited` in place of its content if that is given.
    pub fn copy(&mut self, from: &ProjectPath, to: &ProjectPath, edited: Option<&[u8]>) -> Result<()> {
        self.attempt(&format!("copy {from} to"), to, |journal, target| {
            let source = from.to_host(journal.root);
            let print = edited.map_or_else(|| Print::at(&source), |content| Ok(Print::of(content)))?;
            journal.record_change(to, print)?;
            let mode = Some(source.metadata()?.permissions());
            let (staged, mut file) = Staged::with_mode(target, edited.unwrap_or_default(), mode)?;
            if edited.is_none() {
                io::copy(&mut File::open(source)?, &mut file)?;
            }
            staged.commit()
        })
    }

    pub fn write(&mut self, path: &ProjectPath, content: &[u8]) -> Result<()> {
        self.attempt("write", path, |journal, host| {
            journal.record_change(path, Print::of(content))?;
            write_file(&host, content)
        })
    }

    pub fn link(&mut self, path: &ProjectPath, target: &Path) -> Result<()> {
        self.attempt("link", path, |journal, host| {
            journal.record_change(path, Print::of_link(target))?;
            Staged::link(host, target)?.commit()
        })
    }

    pub fn remove(&mut self, path: &ProjectPath) -> Result<()> {
        self.attempt("delete", path, |journal, host| {
            journal.record_change(path, Print::Absent)?;
            undo::remove(&host)
        })
    }

    /// Runs `step` on the host path, once the directory for it exists.
    fn attempt(
        &mut self,
        action: &str,
        path: &ProjectPath,
        step: impl FnOnce(&mut Self, PathBuf) -> io::Result<()>,
    ) -> Result<()> {
        (self.check_stop)()?;
        let done = self.create_directories(path.parent()).and_then(|()| step(self, path.to_host(self.root)));
        done.map_err(|cause| Diagnostic::io(action, path, &cause))
    }

    fn create_directories(&mut self, deepest: Option<ProjectPath>) -> io::Result<()> {
        let above = std::iter::successors(deepest, ProjectPath::parent);
        let missing: Vec<_> = above.take_while(|dir| !dir.to_host(self.root).exists()).collect();
        for path in missing.into_iter().rev() {
            let host = path.to_host(self.root);
            self.record(Step::Directory { path })?;
            fs::create_dir(host)?;
        }
        Ok(())
    }

    /// Saves what is at `path`, and logs that it will become `new`.
    fn record_change(&mut self, path: &ProjectPath, new: Print) -> io::Result<()> {
        let host = path.to_host(self.root);
        let replaces = host.symlink_metadata().is_ok();
        if replaces {
            // A second name keeps the old content, so the file itself is there at every moment.
            let saved = self.dir.join(self.steps.len().to_string());
            fs::hard_link(&host, &saved).or_else(|_| duplicate(&host, saved))?;
        }
        self.record(Step::File { path: path.clone(), new, replaces })
    }

    fn record(&mut self, step: Step) -> io::Result<()> {
        log::append(&mut self.log, &step)?;
        self.steps.push(step);
        Ok(())
    }
}

/// Puts a copy of a file or link at `to`, for places that are on different file systems.
fn duplicate(from: &Path, to: PathBuf) -> io::Result<()> {
    match fs::read_link(from) {
        Ok(target) => Staged::link(to, &target)?.commit(),
        Err(_) => Staged::with_mode(to, &fs::read(from)?, Some(from.metadata()?.permissions()))?.0.commit(),
    }
}
