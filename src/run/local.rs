//! Runs commands on this machine.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::platform::{exit_code, program_at};
use super::{Executor, Job, Output};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};

pub(crate) struct Local {
    pub root: PathBuf,
}

impl Executor for Local {
    fn check(&self, job: Job<'_>) -> Result<(), Diagnostics> {
        find_program(&job, &job.stack.dir.to_host(&self.root))?;
        Ok(())
    }

    fn execute(&self, job: Job<'_>) -> Result<i32, Diagnostics> {
        let dir = job.stack.dir.to_host(&self.root);
        let mut command = Command::new(find_program(&job, &dir)?);
        command.args(&job.command[1..]).current_dir(&dir).env("PWD", &dir).envs(job.env.iter().cloned());
        if job.output.is_some() {
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        let status = (job.interrupts)
            .supervise(&mut command, |child| {
                job.output.into_iter().for_each(|output| copy_output(child, output))
            })
            .map_err(|cause| Diagnostic::io("run", format_args!("`{}`", job.command[0]), &cause))?;
        Ok(exit_code(status))
    }
}

/// Looks on the `PATH` that the command will have. A relative path starts at the stack.
fn find_program(job: &Job, dir: &Path) -> Result<PathBuf> {
    let name = &job.command[0];
    if name.contains('/') {
        let missing = || Diagnostic::error(format!("cannot find the program `{name}`"));
        return Some(dir.join(name)).filter(|path| path.exists()).ok_or_else(missing);
    }
    let configured = job.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| OsString::from(path));
    let search_path = configured.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let found = std::env::split_paths(&search_path).find_map(|place| program_at(dir.join(place).join(name)));
    found.ok_or_else(|| Diagnostic::error(format!("cannot find the program `{name}` on PATH")))
}

fn copy_output(child: &mut Child, output: Output) {
    let Some((mut stdout, mut stderr)) = child.stdout.take().zip(child.stderr.take()) else { return };
    std::thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut stderr, output.stderr));
        _ = io::copy(&mut stdout, output.stdout);
    });
}
