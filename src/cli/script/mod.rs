//! `terrace script` runs and describes the project's `script` blocks.

mod describe;
mod tree;

use std::process::ExitCode;

use rustc_hash::FxHashMap;

use super::debug::{RangeOf, terramate_range};
use super::run::{RunFlags, RunTerminal};
use super::{Context, Outcome, selection};
use crate::analysis::select::Selection;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::codegen::project::Project;
use crate::deploy::run::{Origin, script};

/// Run and inspect the project's `script` blocks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace script run --changed deploy")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the scripts above and below the working directory
    #[command(after_help = "Example:\n  terrace script list")]
    List,
    /// Show which directories define which scripts
    #[command(after_help = "Example:\n  terrace script tree")]
    Tree,
    /// Show a script's definitions, with their stacks and jobs
    #[command(after_help = "Example:\n  terrace script info deploy")]
    Info {
        /// The script's labels
        #[arg(required = true)]
        labels: Vec<String>,
    },
    /// Run a script in each selected stack that has it, in order
    #[command(after_help = "Example:\n  terrace script run --changed --parallel 4 deploy")]
    Run {
        /// The script's labels
        #[arg(required = true)]
        labels: Vec<String>,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let project = || -> Result<_, Diagnostics> { Ok(with_scripts(cx.project()?)?) };
    let text = match args.command {
        Command::Run { labels, flags } => return run_script(&labels, &flags, cx),
        Command::List => {
            let project = project()?;
            describe::list(project, cx.current_directory(project)?)
        }
        Command::Tree => {
            let project = project()?;
            tree::draw(project, cx.current_directory(project)?)
        }
        Command::Info { labels } => {
            let project = project()?;
            script::definitions(project, &labels, &selection::select(cx, project)?)?
                .iter()
                .map(describe::info)
                .collect()
        }
    };
    cx.print(text)?;
    Ok(ExitCode::SUCCESS)
}

/// `project`, or an error if it has not enabled scripts.
fn with_scripts(project: &Project) -> Result<&Project> {
    if project.config.has_experiment("scripts") {
        return Ok(project);
    }
    let error = Diagnostic::error("scripts are experimental, and not enabled");
    Err(error.hint("add \"scripts\" to `terramate.config.experiments` at the project's root"))
}

/// Runs the script called `labels` in each selected stack that has it.
fn run_script(labels: &[String], flags: &RunFlags, cx: &Context) -> Outcome {
    let terminal = RunTerminal { cx, flags };
    let origin = Origin { script: Some(labels.to_vec()), ..Origin::default() };
    let mut session = terminal.start(origin, Vec::new())?;
    let definitions =
        script::definitions(with_scripts(session.selection.project())?, labels, &session.selection.stacks())?;
    if flags.dry_run {
        cx.say("This is a dry run, commands will not be executed.");
    }
    let mut number_for = FxHashMap::default();
    for (number, definition) in definitions.iter().enumerate().filter(|(_, found)| !found.stacks.is_empty()) {
        let range = terramate_range(&definition.script.span, RangeOf::Block);
        let jobs = definition.script.jobs.len();
        cx.say(format_args!("Script {number} at {range} having {jobs} job(s)"));
        number_for.extend(definition.stacks.iter().map(|stack| (stack.index, number)));
    }
    let Selection { all, chosen, .. } = &mut session.selection;
    chosen.retain(|&index| number_for.contains_key(&all[index].stack.index));
    let reports = session.execute(|stack, evaluator| {
        let number = number_for[&stack.index];
        script::tasks(definitions[number].script, number, evaluator)
    })?;
    RunTerminal::outcome(&reports)
}
