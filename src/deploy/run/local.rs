//! Runs commands on this machine.

use std::path::{Path, PathBuf};

use super::{Executor, Job};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process;

/// The executor that starts each command as a child process.
pub(crate) struct Local {
    /// The project's root on this machine.
    pub root: PathBuf,
}

impl Executor for Local {
    fn check(&self, job: Job<'_>) -> Result<(), Diagnostics> {
        find_program(&job.command[0], job.env, &job.stack.dir.to_host(&self.root))?;
        Ok(())
    }

    fn execute(&self, job: Job<'_>) -> Result<i32, Diagnostics> {
        if let Some(unit) = &job.stack.generated {
            super::generate_units(&self.root, unit, job.env)?;
        }
        let dir = job.stack.dir.to_host(&self.root);
        let mut command = process::command(find_program(&job.command[0], job.env, &dir)?, &dir);
        command.args(&job.command[1..]).env("PWD", &dir).envs(job.env.iter().cloned());
        let status = process::run(&mut command, job.output)
            .map_err(|cause| Diagnostic::io("run", format_args!("`{}`", job.command[0]), &cause))?;
        Ok(process::exit_code(status))
    }
}

/// The path of the program `name`, on the `PATH` that `env` gives or else on ours. A relative path starts at `dir`.
pub(super) fn find_program(name: &str, env: &[(String, String)], dir: &Path) -> Result<PathBuf> {
    if name.contains('/') {
        let missing = || Diagnostic::error(format!("cannot find the program `{name}`"));
        return Some(dir.join(name)).filter(|path| path.exists()).ok_or_else(missing);
    }
    let dirs = match env.iter().rfind(|(name, _)| name == "PATH") {
        Some((_, configured)) => std::env::split_paths(configured).collect(),
        None => process::search_path(),
    };
    process::find(&[name], &dirs.iter().map(|entry| dir.join(entry)).collect::<Vec<_>>())
        .ok_or_else(|| Diagnostic::error(format!("cannot find the program `{name}` on PATH")))
}
