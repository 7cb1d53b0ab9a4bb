//! `terrace status`

use std::process::ExitCode;

use serde::Serialize;

use crate::changes::{Attempt, Entry, why};
use crate::cli::selection::SelectionArgs;
use crate::cli::{Context, Outcome};
use crate::deployments::Deployment;
use crate::diagnostic::Diagnostics;
use crate::generate::Abandoned;
use crate::git::Commit;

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
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip)]
    name: String,
    stack: String,
    deployment: Option<String>,
    status: &'static str,
    reason: Option<String>,
    attempt: Option<Attempt>,
    commit: Option<&'a Commit>,
    time: Option<&'a str>,
}

impl<'a> Row<'a> {
    fn new(
        deployment: &Deployment,
        status: &'static str,
        reason: Option<String>,
        entry: Option<&'a Entry>,
    ) -> Self {
        Self {
            name: deployment.to_string(),
            stack: deployment.stack.dir.to_string(),
            deployment: deployment.name().map(str::to_owned),
            status,
            reason,
            attempt: entry.map(|entry| entry.attempt),
            commit: entry.map(|entry| &entry.commit),
            time: entry.map(|entry| &*entry.time),
        }
    }
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let mut selector = args.selection.selector(cx)?;
    (selector.criteria.by_deployment, selector.criteria.takes_removed) = (true, true);
    let living = selector.select_living(cx.project()?)?;
    let (standing, (digests, _)) =
        (selector.standing(&living.all)?, selector.digests(&living.all, &living.chosen)?);
    let abandoned = living.stacks().into_iter().filter_map(|stack| Abandoned::find(living.project(), stack));
    cx.report(abandoned.map(|it| it.warning).collect::<Diagnostics>());
    let mut rows = Vec::new();
    for (deployment, reason) in
        living.deployments().zip(standing.pending(&living.all, &living.chosen, &digests))
    {
        let status = if reason.is_some() { "pending" } else { "applied" };
        rows.push(Row::new(
            deployment,
            status,
            reason.map(|reason| format!("stack {reason}")),
            standing.entry(deployment.id),
        ));
    }
    let orphans = standing.orphans();
    for removed in selector.removed_by_record(&living.all)? {
        for old in removed.deployments() {
            let entry = orphans.iter().find(|entry| entry.identity.name() == old.to_string()).copied();
            rows.push(Row::new(old, "removed", Some(why(removed.reasons_of(old).first())), entry));
        }
    }
    match args.format {
        Format::Text => cx.print(table(&rows)),
        Format::Json => cx.print_json(&serde_json::json!({ "stacks": rows })),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn table(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    let line = |Row { name, status, reason, commit, time, .. }: &Row| {
        let (commit, time) = (commit.map_or("-", Commit::short), time.unwrap_or("-"));
        format!("{name:width$}  {status}  {commit:10}  {time:20}  {}", reason.as_deref().unwrap_or(""))
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}
