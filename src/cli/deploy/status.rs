//! `terrace status` shows each stack as applied, pending or removed.

use std::process::ExitCode;

use crate::base::diagnostic::printable;
use crate::base::git::Commit;
use crate::base::table;
use crate::cli::selection::SelectionArgs;
use crate::cli::{Context, Outcome};
use crate::deploy::{self, StatusRow};

/// Show what has been applied, and why a stack is pending
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace status --pending")]
pub(in crate::cli) struct Args {
    /// How to show it
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub(super) enum Format {
    Text,
    Json,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let mut selector = args.selection.selector(cx)?;
    selector.tree.start_status();
    selector.criteria.by_deployment = true;
    selector.criteria.takes_removed = true;
    let (rows, warnings) = deploy::status(cx.project()?, &selector)?;
    cx.report(warnings);
    match args.format {
        Format::Text => cx.print(table::text(&rows.iter().map(cells).collect::<Vec<_>>())),
        Format::Json => cx.print_json(&serde_json::json!({ "stacks": rows })),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The cells of `row`. The commit and the time keep their width, even if no stack has been applied.
fn cells(row: &StatusRow) -> [String; 5] {
    let commit = row.commit.as_ref().map_or("-", Commit::short);
    let time = printable(row.time.as_deref().unwrap_or("-"));
    let reason = printable(row.reason.as_deref().unwrap_or_default());
    [
        printable(&row.name).into_owned(),
        row.status.to_string(),
        format!("{commit:10}"),
        format!("{time:20}"),
        reason.into_owned(),
    ]
}
