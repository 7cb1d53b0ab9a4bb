//! A policy with a `command`: a program, such as `conftest`, gets the plan as JSON and passes it by exiting with 0.

use std::io::{Seek, Write};

use super::{PolicyCheck, PolicyResults};
use crate::base::process;
use crate::codegen::project::Reference;
use crate::deploy::client::Failure;
use crate::deploy::stack::runner::StackRunner;

/// Runs the command in `words` on the plan, and adds its objection or its remarks to `results`.
pub(super) fn check(
    words: &[Reference],
    policy: &PolicyCheck,
    results: &mut PolicyResults,
) -> Result<(), Failure> {
    let &PolicyCheck { block, runner, planned, saved } = policy;
    match run_command(words, runner, &saved.json) {
        Ok(printed) if printed.is_empty() || planned.changes.is_empty() => {}
        Ok(printed) => {
            results.notes.push(format!("the policy {} passes, and says:\n{printed}", block.name.text))
        }
        Err(message) => results.add_violation(block, message),
    }
    process::check_stop()?;
    Ok(())
}

/// Runs the command at the project's root, with `plan` on its standard input.
///
/// It returns what the command printed: as `Ok` if it exits with 0, and as `Err` if it does not, or cannot run.
fn run_command(words: &[Reference], runner: &StackRunner, plan: &str) -> Result<String, String> {
    let root = runner.session.project.root();
    let name = &*words[0].text;
    let cannot_run = |cause: std::io::Error| format!("cannot run `{name}`: {cause}");
    // A file with no name, since the plan holds secrets.
    let mut input = tempfile::tempfile_in(runner.session.scratch.path()).map_err(cannot_run)?;
    input.write_all(plan.as_bytes()).and_then(|()| input.rewind()).map_err(cannot_run)?;
    let mut command = if name.contains('/') {
        process::command(root.join(name), root)
    } else {
        process::command(name, root)
    };
    command.args(words[1..].iter().map(|word| &*word.text)).stdin(input).env("NO_COLOR", "1");
    command.env("TERRACE_STACK", runner.deployment.stack.dir.as_str());
    command.env("TERRACE_DEPLOYMENT", runner.deployment.name().unwrap_or_default());
    let output =
        process::with_deadline(runner.deadline(), || process::capture(&mut command)).map_err(cannot_run)?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let printed = anstream::adapter::strip_str(&printed).to_string().trim().to_owned();
    match process::exit_code(output.status) {
        0 => Ok(printed),
        code if printed.is_empty() => Err(format!("`{name}` exited with {code}")),
        _ => Err(printed),
    }
}
