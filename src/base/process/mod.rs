//! The one door to other programs: finding them, starting them, relaying their output, and signals.

mod output;
#[cfg_attr(windows, path = "platform/windows.rs")]
#[cfg_attr(unix, path = "platform/unix.rs")]
mod platform;
#[cfg(unix)]
mod relay;
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) mod session;
mod stop;
mod supervise;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use output::pump;
pub(crate) use output::{Output, Stream, capture, lost_output, run, run_guarded};
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use platform::on_resize;
pub(crate) use platform::{exit_code, hand_over_to};
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use stop::has_hung_up;
pub(crate) use stop::{Signal, check_stop, defer_stop, on_stop, stop_requests};
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use supervise::deadline;
pub(crate) use supervise::{Grouping, pass_on_stops, with_deadline};

use crate::base::diagnostic::{Diagnostic, Result};

/// `program`, to be run in `dir`.
pub(crate) fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir);
    command
}

/// Asks a program that needs no input, and no protection from signals.
pub(crate) fn ask(command: &mut Command) -> Result<std::process::Output> {
    command.stdin(Stdio::null()).output().map_err(|cause| cannot_run(command, &cause))
}

pub(crate) fn cannot_run(command: &Command, cause: &std::io::Error) -> Diagnostic {
    Diagnostic::io("run", command.get_program().display(), cause)
}

/// The directories of this process's `PATH`.
pub(crate) fn search_path() -> Vec<PathBuf> {
    std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect()
}

/// The first of `names` that is a program in one of `dirs`.
pub(crate) fn find(names: &[&str], dirs: &[PathBuf]) -> Option<PathBuf> {
    let mut candidates = names.iter().flat_map(|name| dirs.iter().map(move |dir| dir.join(name)));
    std::path::absolute(candidates.find_map(platform::program_at)?).ok()
}

/// What matters about a program when it is to be stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    /// It stops its providers itself, and cannot save their work if a signal ends them first.
    Terraform,
    /// It passes a signal on to Terraform once: after 15 seconds, or as soon as it gets the same one again.
    Terragrunt,
    Other,
}

impl Program {
    fn of(command: &Command) -> Self {
        match Path::new(command.get_program()).file_stem().and_then(OsStr::to_str) {
            Some("terraform" | "tofu") => Self::Terraform,
            Some("terragrunt") => Self::Terragrunt,
            _ => Self::Other,
        }
    }
}
