//! Changes the project's own files: creates, clones, moves and triggers stacks, formats files, and sets a project up.
//!
//! A move or a copy is worked out in memory first. `paths` finds the paths to rewrite, `relocated_files` and `preview`
//! show the project as it will be, and `stale_paths` reports what would change its meaning. Only then is anything
//! written, through a journal.

pub(crate) mod clone;
pub(crate) mod create;
pub(crate) mod format;
pub(crate) mod ids;
pub(crate) mod init;
pub(crate) mod r#move;
mod paths;
mod preview;
mod relocated_files;
mod relocation;
pub(crate) mod roots;
mod splice;
mod stale_paths;
pub(crate) mod trigger;
pub(crate) mod units;

use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::{Journal, ProjectLock};
use crate::base::process;

/// Does all of `edit` or none of it, whatever fails and whichever signal comes.
fn edit_atomically(
    lock: &ProjectLock,
    command: &str,
    edit: impl FnOnce(&mut Journal) -> Result<()>,
) -> Result<(), Diagnostics> {
    process::defer_stop()?;
    Journal::run(lock, command, &process::check_stop, edit)
}
