//! Writes and deletes the files of a [`Generation`].

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use rayon::prelude::*;

use super::{Change, ChangeKind, DirectoryChanges, Generation};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Journal, ProjectLock, Staged};

impl Generation {
    /// Makes the changes on the disk, with directories in parallel. Afterwards `self` holds only the changes that
    /// were made, and an error for each directory where one failed.
    pub fn apply(&mut self, lock: &ProjectLock) {
        let root = lock.root();
        if lock.is_held() {
            for path in self.stale_temporary_files.drain(..) {
                _ = fs::remove_file(path.to_host(root));
            }
        }
        with_writers(self.directories.len(), || {
            self.directories.par_iter_mut().with_max_len(4).for_each(|directory| {
                let mut done = 0;
                if let Err(error) = apply_directory(directory, root, &mut done) {
                    directory.changes.truncate(done);
                    directory.errors.push(error);
                }
            });
        });
    }

    /// Makes the changes through `journal`, so that they are undone if the larger edit that it records fails.
    pub fn apply_in(&self, journal: &mut Journal) -> Result<()> {
        for change in self.changes() {
            match change.kind {
                ChangeKind::Delete => journal.remove(&change.path)?,
                _ => journal.write(&change.path, change.content.as_bytes())?,
            }
        }
        Ok(())
    }
}

/// Runs `write` in a thread pool that suits the number of `directories`. Replacing a file can wait for the disk, so
/// many writes get more threads than there are cores.
fn with_writers(directories: usize, write: impl FnOnce() + Send) {
    const DIRECTORIES_FOR_A_WRITER: usize = 64;
    const MOST_WRITERS: usize = 48;
    let writers = (directories / DIRECTORIES_FOR_A_WRITER).min(MOST_WRITERS);
    let usual = rayon::current_num_threads();
    if usual > 1
        && writers > usual
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(writers).build()
    {
        pool.install(write);
    } else {
        write();
    }
}

/// Makes the changes of one directory, and counts in `done` those that succeed. All content is first written to
/// temporary files, so that a full disk leaves the directory as it was.
fn apply_directory(directory: &DirectoryChanges, root: &Path, done: &mut usize) -> Result<()> {
    let failure = |action: &str, change: &Change, cause| Diagnostic::io(action, &change.path, &cause);
    let stage = |change: &Change| match change.kind {
        ChangeKind::Delete => Ok(None),
        ChangeKind::Create => {
            Staged::with_mode(change.path.to_host(root), change.content.as_bytes(), None).map(|it| Some(it.0))
        }
        ChangeKind::Update => Staged::new(change.path.to_host(root), change.content.as_bytes()).map(Some),
    };
    let staged =
        directory.changes.iter().map(|change| stage(change).map_err(|cause| failure("write", change, cause)));
    let staged = staged.collect::<Result<Vec<_>>>()?;
    for (change, staged) in directory.changes.iter().zip(staged) {
        match staged {
            Some(staged) => staged.commit().map_err(|cause| failure("write", change, cause))?,
            None => match fs::remove_file(change.path.to_host(root)) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(failure("delete", change, cause));
                }
                _ => {}
            },
        }
        *done += 1;
    }
    Ok(())
}
