//! Makes private temporary directories for plans and copies of code, which may hold secrets.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const PREFIX: &str = "terrace-scratch-";
/// The file in a scratch directory that stays locked for as long as the directory is in use.
const LOCK: &str = "in-use";

/// A temporary directory that only this user can enter. If the process is killed, the next one that makes a scratch
/// directory removes it.
pub(crate) struct Scratch {
    path: PathBuf,
    _dir: TempDir,
    _lock: File,
}

impl Scratch {
    /// Makes and locks a private directory, after removing those that earlier runs have abandoned.
    pub fn new() -> io::Result<Self> {
        remove_abandoned(&std::env::temp_dir());
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX);
        if let Some(private) = super::unix_mode(0o700) {
            builder.permissions(private);
        }
        let dir = builder.tempdir()?;
        // The lock gets its name only once it is held, so no other run finds it free.
        let unnamed = dir.path().join("starting");
        let lock = File::create(&unnamed)?;
        lock.lock()?;
        fs::rename(unnamed, dir.path().join(LOCK))?;
        // A Terraform that outlives terrace inherits the lock, and so keeps the directory that it works in.
        #[cfg(unix)]
        rustix::io::fcntl_setfd(&lock, rustix::io::FdFlags::empty())?;
        Ok(Self { path: dir.path().canonicalize()?, _dir: dir, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes and returns a directory below `name` that stands in for the parent of `root`. It and the directories above
    /// it have links to all that surrounds `root`.
    ///
    /// From a copy of the project in that directory, a path that leads out of the project finds what it finds from the
    /// real one.
    pub fn surroundings_of(&self, root: &Path, name: &str) -> io::Result<PathBuf> {
        let mut mirror = self.path.join(name);
        fs::create_dir(&mirror)?;
        let mut downwards: Vec<&Path> = root.ancestors().collect();
        downwards.reverse();
        for [dir, next] in downwards.array_windows() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                if entry.path() != *next && !entry.file_name().to_string_lossy().starts_with(PREFIX) {
                    // Without the right to make links, as on Windows, the copy only sees less.
                    _ = link(&entry.path(), &mirror.join(entry.file_name()));
                }
            }
            if *next != root {
                mirror.push(next.file_name().unwrap_or_default());
                fs::create_dir(&mirror)?;
            }
        }
        Ok(mirror)
    }
}

/// Makes a symbolic link to `target` at the path `at`.
pub(crate) fn link(target: &Path, at: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, at);
    #[cfg(windows)]
    if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, at)
    } else {
        std::os::windows::fs::symlink_file(target, at)
    }
}

/// Removes the scratch directories in `temporary` whose lock no process holds.
fn remove_abandoned(temporary: &Path) {
    for entry in fs::read_dir(temporary).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_scratch && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_directory_that_nobody_holds_is_removed() {
        let temporary = tempfile::tempdir().unwrap();
        let [held, free] = ["held", "free"].map(|name| temporary.path().join(format!("{PREFIX}{name}")));
        for dir in [&held, &free] {
            fs::create_dir(dir).unwrap();
            fs::write(dir.join(LOCK), "").unwrap();
        }
        let lock = File::open(held.join(LOCK)).unwrap();
        lock.lock().unwrap();
        remove_abandoned(temporary.path());
        assert!(held.exists() && !free.exists());
    }
}
