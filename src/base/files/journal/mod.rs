//! A journal makes an edit of many files end either complete or undone, even if the process is killed.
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

use self::log::{Fingerprint, JournalStep, LogHeader, VERSION};
use super::{ProjectLock, Staged, write_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;

/// The journal's directory, at the project's root.
const DIRECTORY: &str = ".terrace-journal";
const LOG: &str = "log";

/// An edit in progress. Each of its methods changes the disk in a way that can be undone.
pub(crate) struct Journal<'a> {
    root: &'a Path,
    dir: PathBuf,
    log: File,
    steps: Vec<JournalStep>,
    check_stop: &'a dyn Fn() -> Result<()>,
}

impl<'a> Journal<'a> {
    /// Runs `edit`, keeps its changes if it succeeds, and undoes them if not.
    ///
    /// `check_stop` is called before each step, and its error ends the edit. `command` is the name by which a later run
    /// reports the edit if this one is killed.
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
        Err(match undo::undo_steps(journal.root, &journal.steps) {
            Ok(warnings) if warnings.is_empty() => error.note("nothing was changed").into(),
            Ok(warnings) => [error].into_iter().chain(warnings).collect(),
            Err(failure) => [error, failure].into_iter().collect(),
        })
    }

    /// Creates the journal's directory and a log with its header.
    fn begin(root: &'a Path, command: &str, check_stop: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        let dir = root.join(DIRECTORY);
        let cannot_create = |cause| Diagnostic::io("create", DIRECTORY, &cause);
        fs::create_dir(&dir).map_err(cannot_create)?;
        let start = || {
            let mut file = File::create_new(dir.join(LOG))?;
            // Where the project cannot be locked, this tells a running edit from one that was killed.
            _ = file.lock();
            fs::write(dir.join(".gitignore"), "*\n")?;
            log::append(&mut file, &LogHeader { version: VERSION, command: command.to_owned() })?;
            Ok(file)
        };
        let log = start().inspect_err(|_| _ = fs::remove_dir_all(&dir)).map_err(cannot_create)?;
        Ok(Self { root, dir, log, steps: Vec::new(), check_stop })
    }

    /// Moves a file or directory to `to`, which must not exist.
    pub fn rename(&mut self, from: &ProjectPath, to: &ProjectPath) -> Result<()> {
        self.take_step(&format!("move {from} to"), to, |journal, target| {
            journal.record(JournalStep::Rename { from: from.clone(), to: to.clone() })?;
            fs::rename(from.to_host(journal.root), target)
        })
    }

    pub fn create_directory(&mut self, path: &ProjectPath) -> Result<()> {
        self.take_step("create", path, |journal, _| journal.create_directories(Some(path.clone())))
    }

    /// Copies a file with its mode, and with `edited` in place of its content if that is given.
    pub fn copy(&mut self, from: &ProjectPath, to: &ProjectPath, edited: Option<&[u8]>) -> Result<()> {
        self.take_step(&format!("copy {from} to"), to, |journal, target| {
            let source = from.to_host(journal.root);
            let fingerprint =
                edited.map_or_else(|| Fingerprint::at(&source), |content| Ok(Fingerprint::of(content)))?;
            journal.record_change(to, fingerprint)?;
            let mode = Some(source.metadata()?.permissions());
            let (staged, mut file) = Staged::with_mode(target, edited.unwrap_or_default(), mode)?;
            if edited.is_none() {
                io::copy(&mut File::open(source)?, &mut file)?;
            }
            staged.commit()
        })
    }

    pub fn write(&mut self, path: &ProjectPath, content: &[u8]) -> Result<()> {
        self.take_step("write", path, |journal, host| {
            journal.record_change(path, Fingerprint::of(content))?;
            write_file(&host, content)
        })
    }

    /// Makes `path` a symbolic link to `target`.
    pub fn link(&mut self, path: &ProjectPath, target: &Path) -> Result<()> {
        self.take_step("link", path, |journal, host| {
            journal.record_change(path, Fingerprint::of_link(target))?;
            Staged::link(host, target)?.commit()
        })
    }

    pub fn remove(&mut self, path: &ProjectPath) -> Result<()> {
        self.take_step("delete", path, |journal, host| {
            journal.record_change(path, Fingerprint::Absent)?;
            undo::remove(&host)
        })
    }

    /// Creates the directories above `path`, and calls `step` with its host path. An error says "cannot `action`
    /// `path`".
    fn take_step(
        &mut self,
        action: &str,
        path: &ProjectPath,
        step: impl FnOnce(&mut Self, PathBuf) -> io::Result<()>,
    ) -> Result<()> {
        (self.check_stop)()?;
        let done = self.create_directories(path.parent()).and_then(|()| step(self, path.to_host(self.root)));
        done.map_err(|cause| Diagnostic::io(action, path, &cause))
    }

    /// Creates `deepest` and the directories above it where they are missing, and logs each.
    fn create_directories(&mut self, deepest: Option<ProjectPath>) -> io::Result<()> {
        let above = std::iter::successors(deepest, ProjectPath::parent);
        let missing: Vec<_> = above.take_while(|dir| !dir.to_host(self.root).exists()).collect();
        for path in missing.into_iter().rev() {
            let host = path.to_host(self.root);
            self.record(JournalStep::Directory { path })?;
            fs::create_dir(host)?;
        }
        Ok(())
    }

    /// Saves what is at `path`, and logs that it will become `new`.
    fn record_change(&mut self, path: &ProjectPath, new: Fingerprint) -> io::Result<()> {
        let host = path.to_host(self.root);
        let replaces = host.symlink_metadata().is_ok();
        if replaces {
            // A second name keeps the old content, so the file itself is there at every moment.
            let saved = self.dir.join(self.steps.len().to_string());
            fs::hard_link(&host, &saved).or_else(|_| copy_file_or_link(&host, saved))?;
        }
        self.record(JournalStep::File { path: path.clone(), new, replaces })
    }

    /// Logs a step that is about to be taken.
    fn record(&mut self, step: JournalStep) -> io::Result<()> {
        log::append(&mut self.log, &step)?;
        self.steps.push(step);
        Ok(())
    }
}

/// Puts a copy of a file or link at `to`, for paths that are on different file systems.
fn copy_file_or_link(from: &Path, to: PathBuf) -> io::Result<()> {
    match fs::read_link(from) {
        Ok(target) => Staged::link(to, &target)?.commit(),
        Err(_) => {
            let (staged, _) = Staged::with_mode(to, &fs::read(from)?, Some(from.metadata()?.permissions()))?;
            staged.commit()
        }
    }
}
