//! Changes to the project's own files: creating, cloning, moving and triggering stacks.

pub(crate) mod clone;
pub(crate) mod create;
pub(crate) mod ids;
pub(crate) mod init;
pub(crate) mod r#move;
mod moved;
mod paths;
mod preview;
mod relocation;
pub(crate) mod roots;
mod splice;
mod stale;
pub(crate) mod trigger;
pub(crate) mod units;

use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::{Journal, ProjectLock};
use crate::base::process;

/// Does all of `edit` or none of it, whatever fails and whichever signal comes.
fn whole_or_undone(
    lock: &ProjectLock,
    command: &str,
    edit: impl FnOnce(&mut Journal) -> Result<()>,
) -> Result<(), Diagnostics> {
    process::defer_stop()?;
    Journal::run(lock, command, &process::check_stop, edit)
}
