//! `terrace remote workspace backups` and `restore` list the backups of a state, and go back to one.

use std::process::ExitCode;

use super::console::{Attachment, OnInterrupt};
use super::target::{ClusterArgs, TimeoutArgs};
use super::{Context, Outcome, exit_with, table_under};
use crate::base::diagnostic::Diagnostic;
use crate::cli::console::{Console, confirm};
use crate::kubernetes::client::{Cluster, Controls, Waiter};
use crate::kubernetes::{BackupSummary, Input, Invocation, Workspace, WorkspaceRef};

/// List the backups of a workspace's state, newest first; `*` marks the current state
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote workspace backups network --limit 5")]
pub(super) struct List {
    /// The workspace [default: this directory's]
    #[arg(value_name = "[NAMESPACE/]NAME")]
    name: Option<WorkspaceRef>,
    /// List this many, up to 100
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=BackupSummary::MOST_LISTED as i64))]
    limit: u16,
    /// List only those that are older than this one
    #[arg(long, value_name = "NUMBER")]
    before: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

/// Go back to a backup of the state, after backing up the current one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote workspace restore 41 --workspace network")]
pub(super) struct Restore {
    /// The backup, as `backups` lists it
    number: u64,
    /// Do not ask
    #[arg(long)]
    auto_approve: bool,
    /// Even if the backup has another lineage than the state
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

pub(super) fn list(args: List, cluster: &Cluster, target: &ClusterArgs, cx: &Context) -> Outcome {
    let name =
        args.name.map_or_else(|| target.workspace_here(cluster, cx), |name| Ok(target.in_namespace(name)))?;
    let workspace = cluster.workspace(&name)?;
    let newest = args.before.map_or(u64::MAX, |it| it.saturating_sub(1));
    let (mut console, controls) =
        Attachment::open(cx, &Invocation::default(), Input::None, OnInterrupt::Interrupt)?;
    let waiter =
        Waiter { timeouts: args.timeouts.timeouts(), controls, on_event: &mut |event| console.show(event) };
    let backups = match cluster.backups(&workspace, args.limit.into(), newest, waiter)? {
        Ok(backups) => backups,
        Err(code) => return Ok(exit_with(code)),
    };
    if args.json {
        cx.print_json(&backups)?;
        return Ok(ExitCode::SUCCESS);
    }
    cx.print(table_under(["  NUMBER", "TIME", "SERIAL", "RESOURCES", "LINEAGE"], backups.iter().map(row)))?;
    if let Some(oldest) =
        backups.last().filter(|oldest| backups.len() == usize::from(args.limit) && oldest.number > 1)
    {
        cx.say(format!("`--before {}` lists older ones", oldest.number));
    }
    Ok(ExitCode::SUCCESS)
}

/// The cells of `backup` in the table: its number, time, serial, resources and lineage.
fn row(backup: &BackupSummary) -> [String; 5] {
    let number = format!("{} {}", if backup.current { '*' } else { ' ' }, backup.number);
    let time = backup.time.as_ref().map(|time| time.0.to_string()).unwrap_or_default();
    if backup.damaged {
        return [number, time, "damaged".into(), String::new(), String::new()];
    }
    let resources = backup.resources.map_or_else(|| "unknown".into(), |count| count.to_string());
    // A run wrote this text, and it goes to a terminal.
    [number, time, backup.serial.to_string(), resources, backup.lineage.replace(char::is_control, " ")]
}

pub(super) fn restore(args: Restore, cluster: &Cluster, target: &ClusterArgs, cx: &Context) -> Outcome {
    let choice = target.choose(cluster, &target.root_module(cx)?)?;
    let workspace = cluster.workspace(&choice.workspace)?;
    cx.say(choice.announce(cluster));
    // Signals are not handled until the question is answered, so that Ctrl-C ends it.
    let timeouts = args.timeouts.timeouts();
    let waiter = Waiter {
        timeouts,
        controls: Controls::new(futures_util::stream::empty()),
        on_event: &mut |event| Console::new(cx).show(event),
    };
    let found = cluster.backups(&workspace, 1, args.number, waiter)?.unwrap_or_default();
    let backup = found.into_iter().find(|backup| backup.number == args.number).ok_or_else(|| {
        Diagnostic::error(format!("the workspace {} has no backup {}", workspace.reference(), args.number))
            .hint("`terrace remote workspace backups` lists them")
    })?;
    if backup.damaged {
        return Err(Diagnostic::error(format!("backup {} is damaged", backup.number)).into());
    }
    if !args.auto_approve {
        confirm(&question(&backup, &workspace), "did not go back")?;
    }
    let (mut console, controls) =
        Attachment::open(cx, &Invocation::default(), Input::None, OnInterrupt::Interrupt)?;
    let waiter = Waiter { timeouts, controls, on_event: &mut |event| console.show(event) };
    Ok(exit_with(cluster.restore(&workspace, &backup, args.force, waiter)?))
}

/// The prompt before a restore, which compares `backup` with the present state.
fn question(backup: &BackupSummary, workspace: &Workspace) -> String {
    let [_, time, serial, resources, _] = row(backup);
    let now = workspace.status.state.as_ref().map(|state| {
        format!(
            "The state now has serial {}, resources: {}.\n",
            state.serial,
            super::workspace::resources(workspace)
        )
    });
    format!(
        "{}Backup {} of {time} has serial {serial}, resources: {resources}.\n\
         Going back changes no infrastructure: what was created since stays, and is no longer tracked.\nGo back?",
        now.unwrap_or_default(),
        backup.number
    )
}
