//! Has Terragrunt write the units of a stack file, before anything runs in one.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::local::find_program;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Memo;
use crate::base::process;
use crate::codegen::project::{GeneratedUnit, TERRAGRUNT_STACK_FILE};

/// Generates `unit` and all others of its stack file, in the project at `root`.
///
/// That happens once in this process, since generating again would rewrite the files of units that are running.
pub(crate) fn generate_units(root: &Path, unit: &GeneratedUnit, env: &[(String, String)]) -> Result<()> {
    static DONE: LazyLock<Memo<PathBuf, Result<()>>> = LazyLock::new(Memo::default);
    let dir = unit.generated_by.to_host(root);
    DONE.get(dir.clone(), || {
        let mut command = process::command(find_program("terragrunt", env, &dir)?, &dir);
        command.args(["stack", "generate", "--non-interactive", "--no-color", "--log-level=error"]);
        // Terragrunt would take every stack file below the directory, templates and other stacks' among them.
        for stack_dir in unit.stack_dirs.iter() {
            let pattern = globset::escape(&stack_dir.relative_to(&unit.generated_by));
            command.arg(format!("--filter={{./{pattern}}} | type=stack"));
        }
        command.env("PWD", &dir).envs(env.iter().cloned()).stdin(std::process::Stdio::null());
        let output = process::capture(&mut command).map_err(|cause| process::cannot_run(&command, &cause))?;
        if output.status.success() {
            return Ok(());
        }
        let file = unit.generated_by.child(TERRAGRUNT_STACK_FILE);
        let error = Diagnostic::error(format!("Terragrunt cannot generate the units of {file}"));
        Err(error.note(String::from_utf8_lossy(&output.stderr).trim()))
    })
}
