//! Takes an edit back. Each step looks at what is there first, so undoing can itself be killed and repeated, and
//! never overwrites what someone has changed since.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::log::{self, Print, Step};
use super::{DIRECTORY, LOG, duplicate};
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
    let unreadable = |cause| stuck(Diagnostic::io("read", format!("{DIRECTORY}/{LOG}"), &cause));
    let mut file = match Print::at(&path).map_err(unreadable)? {
        Print::File(_) => Some(File::open(&path).map_err(unreadable)?),
        _ => None,
    };
    // Without the project's lock, the edit may be running still.
    file.iter().for_each(|file| _ = file.lock());
    let logged = match &mut file {
        Some(file) if path.exists() => log::read(file).map_err(unreadable)?,
        _ => None,
    };
    let Some((header, steps)) = logged else {
        _ = fs::remove_dir_all(root.join(DIRECTORY));
        return Ok(Diagnostics::default());
    };
    let left = take_back(root, &steps)?;
    let warning = Diagnostic::warning(format!("`{}` was killed halfway, and is now undone", header.command));
    Ok([warning.hint("run it again, if you still want it")].into_iter().chain(left).collect())
}

fn stuck(error: Diagnostic) -> Diagnostic {
    let hint = format!(
        "mend that, and the next command undoes it; or delete {DIRECTORY} and restore the files with git"
    );
    error.note("an edit of the project is half done").hint(hint)
}

/// Undoes `steps` and deletes the journal. Returns a warning for each thing that has to stay as it is.
pub(super) fn take_back(root: &Path, steps: &[Step]) -> Result<Diagnostics> {
    let dir = root.join(DIRECTORY);
    let (mut changed, mut warnings) = (Vec::<ProjectPath>::new(), Diagnostics::default());
    let mut swept = rustc_hash::FxHashSet::default();
    for (number, step) in steps.iter().enumerate().rev() {
        let (Step::Directory { path } | Step::File { path, .. } | Step::Rename { to: path, .. }) = step;
        let failure = |cause| stuck(Diagnostic::io("restore", path, &cause));
        let host = path.to_host(root);
        match step {
            _ if !is_ours(root, path) => changed.push(path.clone()),
            // One that someone has put files in stays.
            Step::Directory { .. } => _ = fs::remove_dir(host),
            Step::File { new, replaces, .. } => {
                if swept.insert(path.parent()) {
                    remove_temporaries(host.parent().unwrap_or(root));
                }
                let saved = replaces.then(|| dir.join(number.to_string()));
                if !restore(&host, new, saved.as_deref()).map_err(failure)? {
                    changed.push(path.clone());
                }
            }
            Step::Rename { .. } if host.symlink_metadata().is_err() => {}
            Step::Rename { from, to }
                if from.to_host(root).symlink_metadata().is_ok() || !is_ours(root, from) =>
            {
                let warning =
                    Diagnostic::warning(format!("{to} is not moved back, since {from} is there again"));
                warnings.push(warning.hint("keep one of the two"));
            }
            Step::Rename { from, to } => {
                let source = from.to_host(root);
                let parent = fs::create_dir_all(source.parent().unwrap_or(root));
                parent.and_then(|()| fs::rename(host, source)).map_err(failure)?;
                for path in &mut changed {
                    *path = path.below(to).map_or_else(|| path.clone(), |rest| from.resolve_clamped(rest));
                }
            }
        }
    }
    remove(&dir.join(LOG)).map_err(|cause| stuck(Diagnostic::io("delete", DIRECTORY, &cause)))?;
    _ = fs::remove_dir_all(dir);
    changed.sort();
    changed.dedup();
    warnings.extend(changed.iter().map(|path| {
        Diagnostic::warning(format!("{path} has changed since, and is left as it is"))
            .hint("it may hold a part of the edit that was undone")
    }));
    Ok(warnings)
}

/// No edit reaches into `.git` or through a link. A log is only a file in the tree, and cannot ask for that either.
fn is_ours(root: &Path, path: &ProjectPath) -> bool {
    let mut above = std::iter::successors(path.parent(), ProjectPath::parent).filter(|dir| !dir.is_root());
    !path.names().any(|name| name.eq_ignore_ascii_case(".git"))
        && !above.any(|dir| dir.to_host(root).is_symlink())
}

/// Puts back what was at `path` before it became `new`. False if it is neither by now.
fn restore(path: &Path, new: &Print, saved: Option<&Path>) -> io::Result<bool> {
    let (now, old) = (Print::at(path)?, saved.map_or(Ok(Print::Absent), Print::at)?);
    match saved {
        // An earlier attempt has moved it back.
        Some(_) if old == Print::Absent => {}
        _ if now == old => {}
        _ if now != *new => return Ok(false),
        Some(saved) => fs::rename(saved, path).or_else(|_| duplicate(saved, path.to_owned()))?,
        None => remove(path)?,
    }
    Ok(true)
}

pub(super) fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file)
        .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

fn remove_temporaries(dir: &Path) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let temporaries = entries.filter(|entry| is_temporary(&entry.file_name().to_string_lossy()));
    temporaries.for_each(|entry| _ = fs::remove_file(entry.path()));
}
