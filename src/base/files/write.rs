//! Safe writes: whatever happens, a file is either as it was or whole and new.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Hidden from Terraform and from terrace, and recognised by the next run if this one is killed.
const TEMPORARY_PREFIX: &str = ".terrace-tmp-";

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

/// New content that waits beside its file. Dropping it removes it.
pub(crate) struct Staged {
    temporary: Option<PathBuf>,
    target: PathBuf,
}

impl Staged {
    /// With the mode of the file that is there, if any.
    pub fn new(target: PathBuf, content: &[u8]) -> io::Result<Self> {
        let old = target.symlink_metadata().ok().filter(fs::Metadata::is_file);
        Ok(Self::with_mode(target, content, old.map(|old| old.permissions()))?.0)
    }

    /// Also gives the open file, for a caller that has to sync it.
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

    /// A symbolic link that leads `to` somewhere.
    pub fn link(target: PathBuf, to: &Path) -> io::Result<Self> {
        let (staged, _) = Self::with_mode(target, b"", None)?;
        staged
            .temporary
            .iter()
            .try_for_each(|name| fs::remove_file(name).and_then(|()| symlink(to, name)))?;
        Ok(staged)
    }

    pub fn commit(mut self) -> io::Result<()> {
        self.temporary.iter().try_for_each(|temporary| fs::rename(temporary, &self.target))?;
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.temporary.iter().for_each(|temporary| _ = fs::remove_file(temporary));
    }
}

#[cfg(windows)]
fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if link.with_file_name(target).is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}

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

/// Makes commands that write take turns. Take it before reading the project, so that the plan cannot go stale.
///
/// The lock is on the root directory itself: it leaves no file behind, and ends with the process.
pub(crate) struct ProjectLock {
    root: PathBuf,
    /// `None` where directories cannot be locked, as on Windows. Writes are still whole.
    handle: Option<File>,
}

impl ProjectLock {
    /// Calls `on_wait` if another run has the lock, and then waits for it.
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

    pub fn is_held(&self) -> bool {
        self.handle.is_some()
    }
}
