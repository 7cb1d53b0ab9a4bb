//! Safe writes: whatever happens, a file is either as it was or whole and new.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Hidden from Terraform and from terrace, and recognised by the next run if this one is killed.
const TEMPORARY_PREFIX: &str = ".terrace-tmp-";

pub(super) fn is_temporary(name: &str) -> bool {
    name.starts_with(TEMPORARY_PREFIX)
}

/// Replaces or creates the file at `path`, keeping its mode. A link there is replaced, not followed.
pub(crate) fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    Staged::new(path.to_owned(), content)?.commit()
}

/// New content that waits beside its file. Dropping it removes it.
pub(super) struct Staged {
    temporary: Option<PathBuf>,
    target: PathBuf,
}

impl Staged {
    pub fn new(target: PathBuf, content: &[u8]) -> io::Result<Self> {
        let (temporary, mut file) = create_beside(&target)?;
        let staged = Self { temporary: Some(temporary), target };
        // Before the content, which the old mode may keep private.
        if let Some(old) = staged.target.symlink_metadata().ok().filter(fs::Metadata::is_file)
            && old.permissions() != file.metadata()?.permissions()
        {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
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

fn create_beside(target: &Path) -> io::Result<(PathBuf, File)> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let mut has_made_directory = false;
    loop {
        let name =
            format!("{TEMPORARY_PREFIX}{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let temporary = target.with_file_name(name);
        match (File::create_new(&temporary), target.parent()) {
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

    pub(super) fn is_held(&self) -> bool {
        self.handle.is_some()
    }
}
