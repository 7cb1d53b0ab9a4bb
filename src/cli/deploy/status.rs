//! `terrace status`

use std::process::ExitCode;

use crate::base::diagnostic::printable;
use crate::base::git::Commit;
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
    selector.criteria.by_deployment = true;
    selector.criteria.takes_removed = true;
    let (rows, warnings) = deploy::status(cx.project()?, &selector)?;
    cx.report(warnings);
    match args.format {
        Format::Text => cx.print(table(&rows)),
        Format::Json => cx.print_json(&serde_json::json!({ "stacks": rows })),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn table(rows: &[StatusRow]) -> String {
    let width = rows.iter().map(|row| printable(&row.name).chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for row in rows {
        let name = printable(&row.name);
        let commit = row.commit.as_ref().map_or("-", Commit::short);
        let time = printable(row.time.as_deref().unwrap_or("-"));
        let reason = printable(row.reason.as_deref().unwrap_or_default());
        text += format!("{name:width$}  {}  {commit:10}  {time:20}  {reason}", row.status).trim_end();
        text.push('\n');
    }
    text
}
