//! Writes files atomically: whatever happens, a file has either its old content or all of the new.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The start of a temporary file's name. It hides the file from Terraform and from terrace, and lets the next run
/// recognise it if this one is killed.
const TEMPORARY_PREFIX: &str = ".terrace-tmp-";

/// Whether `name` is that of a temporary file from [`Staged`].
pub(crate) fn is_temporary(name: &str) -> bool {
    name.starts_with(TEMPORARY_PREFIX)
}

/// Replaces or creates the file at `path`, keeping its mode. A link there is replaced, not followed.
pub(crate) fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    Staged::new(path.to_owned(), content)?.commit()
}

/// Like [`write_file`], but the file gets the mode `bits` whatever it had.
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) fn write_with_mode(path: &Path, content: &[u8], bits: u32) -> io::Result<()> {
    let (staged, _) = Staged::with_mode(path.to_owned(), content, unix_mode(bits))?;
    staged.commit()
}

/// Permissions such as `0o600`, on a system that has them.
pub(crate) fn unix_mode(_bits: u32) -> Option<Permissions> {
    #[cfg(unix)]
    return Some(Permissions::from_mode(_bits));
    #[cfg(not(unix))]
    None
}

/// New content in a temporary file beside its target, until `commit` renames it. Dropping it deletes the temporary
/// file.
pub(crate) struct Staged {
    /// The temporary file, or `None` once it has been renamed.
    temporary: Option<PathBuf>,
    target: PathBuf,
}

impl Staged {
    /// Stages `content` with the mode of the file that is at `target`, if there is one.
    pub fn new(target: PathBuf, content: &[u8]) -> io::Result<Self> {
        let old = target.symlink_metadata().ok().filter(fs::Metadata::is_file);
        Ok(Self::with_mode(target, content, old.map(|old| old.permissions()))?.0)
    }

    /// Stages `content` with `mode`, or with the default mode. Also returns the open file, for a caller that has to
    /// sync it or write more.
    pub fn with_mode(target: PathBuf, content: &[u8], mode: Option<Permissions>) -> io::Result<(Self, File)> {
        let mut options = File::options();
        // A private file is never open to others, even while it is empty.
        #[cfg(unix)]
        options.mode(mode.as_ref().map_or(0o666, Permissions::mode));
        let (temporary, mut file) = create_beside(&target, options.write(true).create_new(true))?;
        let staged = Self { temporary: Some(temporary), target };
        if let Some(mode) = mode
            && mode != file.metadata()?.permissions()
        {
            file.set_permissions(mode)?;
        }
        file.write_all(content)?;
        Ok((staged, file))
    }

    /// Stages a symbolic link at `target` that leads `to` another path.
    pub fn link(target: PathBuf, to: &Path) -> io::Result<Self> {
        let (staged, _) = Self::with_mode(target, b"", None)?;
        if let Some(temporary) = &staged.temporary {
            fs::remove_file(temporary)?;
            symlink(to, temporary)?;
        }
        Ok(staged)
    }

    /// Replaces the target with the staged content, in one step.
    pub fn commit(mut self) -> io::Result<()> {
        if let Some(temporary) = &self.temporary {
            fs::rename(temporary, &self.target)?;
        }
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            _ = fs::remove_file(temporary);
        }
    }
}

#[cfg(windows)]
fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if link.with_file_name(target).is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}

/// Creates a temporary file in the directory of `target`, and that directory too if it is missing.
fn create_beside(target: &Path, options: &fs::OpenOptions) -> io::Result<(PathBuf, File)> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    static PROCESS: LazyLock<u32> = LazyLock::new(std::process::id);
    let mut has_made_directory = false;
    loop {
        let name = format!("{TEMPORARY_PREFIX}{}-{}", *PROCESS, NEXT.fetch_add(1, Ordering::Relaxed));
        let temporary = target.with_file_name(name);
        match (options.open(&temporary), target.parent()) {
            // Containers give every run the same process id.
            (Err(cause), _) if cause.kind() == ErrorKind::AlreadyExists => {}
            (Err(cause), Some(dir)) if cause.kind() == ErrorKind::NotFound && !has_made_directory => {
                fs::create_dir_all(dir)?;
                has_made_directory = true;
            }
            (created, _) => return Ok((temporary, created?)),
        }
    }
}

/// A lock that lets only one command at a time write to a project. Take it before reading the project, so that what was
/// read cannot go stale.
///
/// The lock is on the root directory itself: it leaves no file behind, and ends with the process.
pub(crate) struct ProjectLock {
    root: PathBuf,
    /// The locked directory, or `None` where directories cannot be locked, as on Windows. Each write is still atomic.
    handle: Option<File>,
}

impl ProjectLock {
    /// Takes the lock. If another run has it, calls `on_wait` and then waits.
    pub fn acquire(root: &Path, on_wait: impl FnOnce()) -> Self {
        let handle = File::open(root).ok().filter(|handle| match handle.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                on_wait();
                handle.lock().is_ok()
            }
            result => result.is_ok(),
        });
        Self { root: root.to_owned(), handle }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the system could lock the directory.
    pub fn is_held(&self) -> bool {
        self.handle.is_some()
    }
}
