//! `terrace trigger` writes trigger files.

use std::process::ExitCode;

use super::cloud::StatusFilters;
use super::{Context, Outcome, selection};
use crate::analysis::changes::WorkingTree;
use crate::analysis::changes::trigger::TriggerKind;
use crate::base::diagnostic::Diagnostic;
use crate::edit::trigger;
use crate::language::syntax::go_quote;

/// Mark a stack as changed, or hide its changes, until the trigger is merged
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace trigger stacks/dns --reason 'undo drift'")]
pub(super) struct Args {
    /// The stack's directory; with a leading `/`, from the project's root
    stack: Option<String>,
    /// Trigger every stack at and below that directory
    #[arg(long)]
    recursive: bool,
    /// Mark it as changed (the default)
    #[arg(long, conflicts_with = "ignore_change")]
    change: bool,
    /// Hide its changes
    #[arg(long)]
    ignore_change: bool,
    /// Say why, for whoever reviews the trigger
    #[arg(long, default_value = "No reason was given.", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    status: StatusFilters,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    args.status.refuse()?;
    let path = args.stack.ok_or_else(|| Diagnostic::error("`trigger` needs the path of a stack"))?;
    let project = cx.project()?;
    let dir = cx
        .current_dir(project.root())?
        .resolve(&path)
        .filter(|dir| project.directory(dir.as_str()).is_some());
    let dir = dir.ok_or_else(|| Diagnostic::error(format!("{path} is not a directory of the project")))?;
    let stacks = if args.recursive {
        let tags = selection::tags(cx);
        tags.refuse_near_misses(&[project])?;
        let (stacks, warnings) = tags.within(project, &dir)?;
        cx.report(warnings);
        stacks
    } else {
        let no_stack = || {
            Diagnostic::error(format!("{dir} is not a stack")).hint("`--recursive` triggers those below it")
        };
        vec![project.stack_at(dir.as_str()).ok_or_else(no_stack)?]
    };
    let (kind, name) = if args.ignore_change {
        (TriggerKind::IgnoreChange, "ignore")
    } else {
        (TriggerKind::Changed, "change")
    };
    let tree = WorkingTree::new(cx.root()?);
    trigger::create(project, &tree, &stacks, kind, &args.reason)?;
    for stack in stacks {
        cx.print(format!("Created {name} trigger for stack {}\n", go_quote(stack.dir.as_str())))?;
    }
    Ok(ExitCode::SUCCESS)
}
