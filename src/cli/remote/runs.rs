//! `terrace remote runs`, `logs` and `cancel` list, follow and stop runs.

use std::process::ExitCode;

use kube::ResourceExt;
use serde_json::json;

use super::console::{self, Attachment, OnInterrupt};
use super::target::ClusterArgs;
use super::{Context, Outcome, exit_with, table_under};
use crate::kubernetes::{Input, Run};

/// List the runs of a workspace, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote runs --workspace network")]
pub(super) struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Show the output of a run from its start, follow it, and exit with its status
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote logs apply-3f2a9c01de")]
pub(super) struct Logs {
    /// The run [default: your oldest unfinished one in the workspace, or else the latest]
    run: Option<String>,
    /// Only watch, even if the run is yours and reads input
    #[arg(long)]
    no_tty: bool,
}

/// Take a run out of the queue, or interrupt it gracefully
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote cancel apply-3f2a9c01de")]
pub(super) struct Cancel {
    /// The run, as `runs` names it
    run: String,
}

pub(super) fn list(args: List, target: &ClusterArgs, cx: &Context) -> Outcome {
    let cluster = target.connect()?;
    let runs = cluster.runs(&cluster.workspace(&target.workspace_here(&cluster, cx)?)?.reference())?;
    if args.json {
        let describe = |run: &Run| json!({"name": run.name_any(), "spec": run.spec, "status": run.status});
        cx.print_json(&runs.iter().map(describe).collect::<Vec<_>>())?;
    } else {
        let row = |run: &Run| {
            let code = run.status.exit_code.map(|code| code.to_string()).unwrap_or_default();
            // Other users wrote this text, and it goes to a terminal.
            let command = run.spec.invocation.to_string().replace(char::is_control, " ");
            [run.name_any(), format!("{:?}", run.status.phase), code, run.spec.user.clone(), command]
        };
        cx.print(table_under(["NAME", "PHASE", "EXIT", "USER", "COMMAND"], runs.iter().map(row)))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn logs(args: Logs, target: &ClusterArgs, cx: &Context) -> Outcome {
    let cluster = target.connect()?;
    let module = target.root_module(cx)?;
    let run = match &args.run {
        Some(name) => cluster.run_named(target.namespace_here(cx)?.as_deref(), name)?,
        None => cluster.current_run(&target.choose(&cluster, &module)?.workspace)?,
    };
    let sends_input = run.spec.input != Input::None && !args.no_tty && cluster.is_own(&run)?;
    let input = match (console::input(&run.spec.invocation, args.no_tty), run.spec.input) {
        _ if !sends_input => Input::None,
        (Input::Terminal, Input::Pipe) => Input::Pipe,
        (ours, _) => ours,
    };
    let (mut console, controls) = Attachment::open(cx, &run.spec.invocation, input, OnInterrupt::Detach)?;
    let outcome = cluster.reattach(run, &module, controls, &mut |event| console.show(event));
    Ok(exit_with(console.close(outcome)?))
}

pub(super) fn cancel(args: Cancel, target: &ClusterArgs, cx: &Context) -> Outcome {
    let cluster = target.connect()?;
    cluster.cancel(&cluster.run_named(target.namespace_here(cx)?.as_deref(), &args.run)?)?;
    cx.say(format!("{} is cancelled", args.run));
    Ok(ExitCode::SUCCESS)
}
