//! `terrace history` shows the attempts that the record has seen.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::status::Format;
use crate::analysis::changes::{Event, RecordStore};
use crate::analysis::deployments::split_full_name;
use crate::base::diagnostic::{Diagnostic, printable};
use crate::cli::{Context, Outcome};
use crate::deploy;

/// Show who applied what, and when, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace history /apps/web@production")]
pub(in crate::cli) struct Args {
    /// A directory with all below it, or STACK@DEPLOYMENT [default: the working directory]
    #[arg(value_name = "STACK")]
    stack: Option<String>,
    /// How to show it
    #[arg(long, default_value = "text")]
    format: Format,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let project = cx.project()?;
    let named = args.stack.as_deref().unwrap_or(".");
    let (path, deployment) = split_full_name(named);
    let dir = cx.current_dir(project.root())?.resolve(path);
    let dir = dir.ok_or_else(|| Diagnostic::error(format!("{named} is outside the project")))?;
    let store = RecordStore::open(project)?;
    cx.report(store.warnings.clone());
    let events = deploy::history(project, &store, &dir, deployment)?;
    match args.format {
        Format::Text if events.is_empty() => cx.say(format!("The record has no apply at or below {dir}")),
        Format::Text => cx.print(events.iter().map(text).join("\n"))?,
        Format::Json => cx.print_json(&events.iter().map(as_json).collect::<Vec<_>>())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The lines for one attempt: a heading, its CI job and its changes.
fn text(event: &Event) -> String {
    let actor = event.actor.as_deref().unwrap_or("someone unknown");
    let head =
        format!("{}  {}  {} by {actor} at {}", event.time, event.name(), event.outcome, event.commit.short());
    let mut lines = vec![head];
    if let Some(job) = &event.job {
        lines.push(format!("  job: {job}"));
    }
    for change in &event.changes {
        lines.push(format!("  {:8} {}", change.action, change.address));
    }
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}

fn as_json(event: &Event) -> serde_json::Value {
    let Event { stack, deployment, time, outcome, actor, job, commit, review, changes, .. } = event;
    json!({
        "stack": stack, "deployment": deployment, "time": time, "outcome": outcome, "actor": actor, "job": job,
        "commit": commit, "review": review, "changes": changes,
    })
}
