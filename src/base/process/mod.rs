//! Finds and starts other programs, passes on their output, and handles signals.

mod output;
#[cfg(unix)]
mod pipe_relay;
#[cfg_attr(windows, path = "platform/windows.rs")]
#[cfg_attr(unix, path = "platform/unix.rs")]
mod platform;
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
pub(crate) use supervise::{Grouping, REQUESTS_TO_KILL, pass_on_stops, with_deadline};

use crate::base::diagnostic::{Diagnostic, Result};

/// A command that runs `program` in `dir`.
pub(crate) fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir);
    command
}

/// Runs a short command with no input, and captures its output. Requests to stop are not passed on to it.
pub(crate) fn ask(command: &mut Command) -> Result<std::process::Output> {
    command.stdin(Stdio::null()).output().map_err(|cause| cannot_run(command, &cause))
}

/// The error for a command that could not be started.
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

/// The kind of a program, as far as that decides how it is stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    /// Terraform or OpenTofu. It stops its providers itself, and cannot save their work if a signal ends them first.
    Terraform,
    /// Terragrunt. It passes a signal on to Terraform once: after 15 seconds, or as soon as it gets the same one again.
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
