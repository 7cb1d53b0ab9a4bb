//! Undoes an edit from its journal.
//!
//! Each step first looks at what is on the disk. So undoing can itself be killed and repeated, and never overwrites
//! what someone has changed since.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use rustc_hash::FxHashSet;

use super::log::{self, Fingerprint, JournalStep};
use super::{DIRECTORY, LOG, copy_file_or_link};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{ProjectLock, is_temporary};
use crate::base::path::ProjectPath;

/// Whether an edit of the project at `root` is under way, or was killed. It takes one system call.
pub(crate) fn has_journal(root: &Path) -> bool {
    root.join(DIRECTORY).symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Undoes an edit that was killed, if there is one, and returns warnings that say so.
pub(crate) fn recover(lock: &ProjectLock) -> Result<Diagnostics> {
    let root = lock.root();
    if !has_journal(root) {
        return Ok(Diagnostics::default());
    }
    let path = root.join(DIRECTORY).join(LOG);
    let unreadable = |cause| half_done(Diagnostic::io("read", format!("{DIRECTORY}/{LOG}"), &cause));
    let mut file = match Fingerprint::at(&path).map_err(unreadable)? {
        Fingerprint::File(_) => Some(File::open(&path).map_err(unreadable)?),
        _ => None,
    };
    // Without the project's lock, the edit may be running still.
    if let Some(file) = &file {
        _ = file.lock();
    }
    let logged = match &mut file {
        Some(file) if path.exists() => log::read(file).map_err(unreadable)?,
        _ => None,
    };
    let Some((header, steps)) = logged else {
        _ = fs::remove_dir_all(root.join(DIRECTORY));
        return Ok(Diagnostics::default());
    };
    let warnings = undo_steps(root, &steps)?;
    let warning = Diagnostic::warning(format!("`{}` was killed halfway, and is now undone", header.command));
    Ok([warning.hint("run it again, if you still want it")].into_iter().chain(warnings).collect())
}

/// Adds to `error` that an edit could not be undone, and how to go on.
fn half_done(error: Diagnostic) -> Diagnostic {
    let hint = format!(
        "fix that, and the next command undoes it; or delete {DIRECTORY} and restore the files with git"
    );
    error.note("an edit of the project is half done").hint(hint)
}

/// Undoes `steps` and deletes the journal. Returns a warning for each thing that has to stay as it is.
pub(super) fn undo_steps(root: &Path, steps: &[JournalStep]) -> Result<Diagnostics> {
    let dir = root.join(DIRECTORY);
    let mut changed = Vec::<ProjectPath>::new();
    let mut warnings = Diagnostics::default();
    let mut cleaned_dirs = FxHashSet::default();
    for (number, step) in steps.iter().enumerate().rev() {
        let (JournalStep::Directory { path }
        | JournalStep::File { path, .. }
        | JournalStep::Rename { to: path, .. }) = step;
        let failure = |cause| half_done(Diagnostic::io("restore", path, &cause));
        let host = path.to_host(root);
        match step {
            _ if !may_undo_at(root, path) => changed.push(path.clone()),
            // A directory that someone has put files in stays.
            JournalStep::Directory { .. } => _ = fs::remove_dir(host),
            JournalStep::File { new, replaces, .. } => {
                if cleaned_dirs.insert(path.parent()) {
                    remove_temporaries(host.parent().unwrap_or(root));
                }
                let saved = replaces.then(|| dir.join(number.to_string()));
                if !restore(&host, new, saved.as_deref()).map_err(failure)? {
                    changed.push(path.clone());
                }
            }
            JournalStep::Rename { .. } if host.symlink_metadata().is_err() => {}
            JournalStep::Rename { from, to }
                if from.to_host(root).symlink_metadata().is_ok() || !may_undo_at(root, from) =>
            {
                let warning =
                    Diagnostic::warning(format!("{to} is not moved back, since {from} is there again"));
                warnings.push(warning.hint("keep one of the two"));
            }
            JournalStep::Rename { from, to } => {
                let source = from.to_host(root);
                let parent = fs::create_dir_all(source.parent().unwrap_or(root));
                parent.and_then(|()| fs::rename(host, source)).map_err(failure)?;
                for path in &mut changed {
                    *path = path.below(to).map_or_else(|| path.clone(), |rest| from.resolve_clamped(rest));
                }
            }
        }
    }
    remove(&dir.join(LOG)).map_err(|cause| half_done(Diagnostic::io("delete", DIRECTORY, &cause)))?;
    _ = fs::remove_dir_all(dir);
    changed.sort();
    changed.dedup();
    warnings.extend(changed.iter().map(|path| {
        Diagnostic::warning(format!("{path} has changed since, and is left as it is"))
            .hint("it may hold a part of the edit that was undone")
    }));
    Ok(warnings)
}

/// Whether a log may have `path` changed: it is neither in `.git` nor behind a link. No edit reaches those, but a log
/// is only a file in the tree, which anyone may have committed.
fn may_undo_at(root: &Path, path: &ProjectPath) -> bool {
    let mut above = std::iter::successors(path.parent(), ProjectPath::parent).filter(|dir| !dir.is_root());
    !path.names().any(|name| name.eq_ignore_ascii_case(".git"))
        && !above.any(|dir| dir.to_host(root).is_symlink())
}

/// Puts back what was at `path` before it became `new`: the `saved` file, or nothing. Returns false, and changes
/// nothing, if `path` has neither the old nor the new content.
fn restore(path: &Path, new: &Fingerprint, saved: Option<&Path>) -> io::Result<bool> {
    let now = Fingerprint::at(path)?;
    let old = saved.map_or(Ok(Fingerprint::Absent), Fingerprint::at)?;
    match saved {
        // An earlier attempt has moved it back.
        Some(_) if old == Fingerprint::Absent => {}
        _ if now == old => {}
        _ if now != *new => return Ok(false),
        Some(saved) => fs::rename(saved, path).or_else(|_| copy_file_or_link(saved, path.to_owned()))?,
        None => remove(path)?,
    }
    Ok(true)
}

/// Deletes `file`, if it exists.
pub(super) fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file)
        .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Deletes the temporary files that a killed write has left in `dir`.
fn remove_temporaries(dir: &Path) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let temporaries = entries.filter(|entry| is_temporary(&entry.file_name().to_string_lossy()));
    for entry in temporaries {
        _ = fs::remove_file(entry.path());
    }
}
