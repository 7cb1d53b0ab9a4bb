//! Runs the `git` program. Every git process that terrace starts comes from here.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::base::process;

/// A `git` command with no arguments yet, to be run in `dir`.
pub(crate) fn command(dir: &Path) -> Command {
    process::command("git", dir)
}

/// Runs a `git` command that must succeed, and returns its standard output.
pub(crate) fn output(git: &mut Command) -> Result<Vec<u8>> {
    let output = process::ask(git)?;
    stdout_if_successful(output, || git.get_args().map(OsStr::to_string_lossy).join(" "))
}

/// Runs a `git` command as [`output`] does, with `input` as its standard input. Errors call it `git {verb}`.
///
/// The command runs to its end even after a request to stop, since the record must still be written. The third
/// request ends it, as it does Terraform.
pub(super) fn output_despite_stop(git: &mut Command, verb: &str, input: &[u8]) -> Result<Vec<u8>> {
    let output = run_despite_stop(git, input).map_err(|cause| process::cannot_run(git, &cause))?;
    stdout_if_successful(output, || verb.to_owned())
}

fn run_despite_stop(git: &mut Command, input: &[u8]) -> io::Result<Output> {
    // Unlike a pipe, a file cannot be held open by a hook or an SSH master that git leaves behind.
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    git.stdin(input_file(input)?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = git.spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if process::stop_requests() >= process::REQUESTS_TO_KILL {
            child.kill()?;
        }
        let pause = (start.elapsed() / 10).clamp(Duration::from_micros(500), Duration::from_millis(50));
        std::thread::sleep(pause);
    };
    Ok(Output { status, stdout: read_from_start(stdout)?, stderr: read_from_start(stderr)? })
}

/// Clones the repository at `url` to `target`. git is started in `dir`, and asks for no password.
pub(crate) fn clone_repository(dir: &Path, url: &str, target: &Path) -> Result<()> {
    run_on_other_repository(dir, &["clone", "--quiet", "--", url], target.as_os_str())
}

/// Checks out `reference` in a clone that [`clone_repository`] has made. The reference must not start with `-`.
pub(crate) fn check_out(clone: &Path, reference: &str) -> Result<()> {
    run_on_other_repository(clone, &["checkout", "--quiet", reference], "--".as_ref())
}

/// Runs a command that concerns another repository than the project's. Errors leave out the `last` argument.
fn run_on_other_repository(dir: &Path, arguments: &[&str], last: &OsStr) -> Result<()> {
    let mut git = command(dir);
    // A git hook sets these for the project's own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.env("GIT_TERMINAL_PROMPT", "0").args(arguments).arg(last);
    stdout_if_successful(process::ask(&mut git)?, || arguments.join(" ")).map(drop)
}

fn stdout_if_successful(output: Output, shown_arguments: impl FnOnce() -> String) -> Result<Vec<u8>> {
    if output.status.success() { Ok(output.stdout) } else { Err(failure(&shown_arguments(), &output)) }
}

/// The error for a failed `git {shown_arguments}`, which quotes git's standard error.
pub(super) fn failure(shown_arguments: &str, output: &Output) -> Diagnostic {
    let cause = String::from_utf8_lossy(&output.stderr);
    Diagnostic::error(format!("`git {shown_arguments}` failed: {}", cause.trim()))
}

/// A temporary file with this content, to serve as a command's standard input.
pub(super) fn input_file(content: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

fn read_from_start(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The records in the output of a command that was run with `-z`, each of which ends with a zero byte.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// The project path for a path that git has printed.
///
/// A name that is not UTF-8 is garbled but keeps its directory, which is all that decides which stacks read it.
pub(super) fn project_path(name: &[u8]) -> ProjectPath {
    ProjectPath::root().resolve_clamped(&String::from_utf8_lossy(name))
}
