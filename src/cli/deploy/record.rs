//! `terrace record` adds entries to the record, and drops them.

use std::process::ExitCode;

use crate::analysis::changes::{self, RecordStore};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::git::{Commit, Repository};
use crate::cli::selection::SelectionArgs;
use crate::cli::{Context, Outcome};
use crate::codegen::project::Project;
use crate::deploy;

/// Edit the record of what has been applied
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace record seed deployed")]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record the stacks of a commit as applied, but for those that have an entry
    #[command(after_help = "Example:\n  terrace record seed deployed")]
    Seed {
        /// A commit, branch or tag that has been deployed in full
        #[arg(value_name = "REV")]
        revision: String,
    },
    /// Drop entries, so that an existing stack is pending and a removed one is never destroyed
    #[command(after_help = "Example:\n  terrace record forget /legacy /apps/web@staging")]
    Forget {
        /// With all its deployments, or as STACK@DEPLOYMENT
        #[arg(required = true, value_name = "STACK")]
        stacks: Vec<String>,
    },
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let selector = SelectionArgs::default().selector(cx)?;
    let project = cx.project_to_deploy()?;
    let mut store = RecordStore::open(project)?;
    cx.report(store.warnings.clone());
    let verb = if matches!(args.command, Command::Seed { .. }) { "Recorded" } else { "Forgot" };
    let count = match args.command {
        Command::Seed { revision } => {
            deploy::seed(project, &selector, &mut store, &resolve(project, &revision)?)?
        }
        Command::Forget { stacks } => {
            let outside = |name: &String| Diagnostic::error(format!("{name} is outside the project"));
            let names = stacks.iter().map(|name| {
                Ok(selector.criteria.dir.resolve(name).ok_or_else(|| outside(name))?.to_string())
            });
            changes::forget(&mut store, &names.collect::<Result<Vec<_>>>()?)?
        }
    };
    cx.say(format!("{verb} {count} stack{}", if count == 1 { "" } else { "s" }));
    Ok(ExitCode::SUCCESS)
}

/// The commit that `revision` names.
fn resolve(project: &Project, revision: &str) -> Result<Commit> {
    Repository::open(project.root())
        .resolve(revision)
        .ok_or_else(|| Diagnostic::error(format!("git knows no commit `{revision}`")))
}
