//! `terrace remote` runs Terraform on Kubernetes, and manages what that needs.

mod backups;
mod command;
mod console;
mod install;
mod internal;
mod runs;
mod stacks;
mod target;
mod values;
mod workspace;

use std::process::ExitCode;

pub(super) use self::stacks::RemoteArgs;
use self::target::ClusterArgs;
use super::{Context, Outcome};
use crate::base::table;

/// Run Terraform or OpenTofu on Kubernetes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote plan -- -out=my.plan")]
pub(super) struct Args {
    #[command(flatten)]
    target: ClusterArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Install(install::Install),
    Uninstall(install::Uninstall),
    /// Manage workspaces, each with a state and a queue
    #[command(subcommand, after_help = "Example:\n  terrace remote workspace new network")]
    Workspace(workspace::Command),
    Runs(runs::List),
    Logs(runs::Logs),
    Cancel(runs::Cancel),
    #[command(flatten)]
    Terraform(command::Command),
    #[command(flatten)]
    Internal(internal::Command),
}

pub(super) fn run(Args { target, command }: Args, cx: &Context) -> Outcome {
    match command {
        Command::Install(args) => install::install(args, &target, cx),
        Command::Uninstall(args) => install::uninstall(args, &target, cx),
        Command::Workspace(command) => workspace::run(command, &target, cx),
        Command::Runs(args) => runs::list(args, &target, cx),
        Command::Logs(args) => runs::logs(args, &target, cx),
        Command::Cancel(args) => runs::cancel(args, &target, cx),
        Command::Terraform(command) => command::run(command, &target, cx),
        Command::Internal(command) => internal::run(command, &target),
    }
}

/// The exit status for a command's exit `code`. One that does not fit becomes 1.
fn exit_with(code: i32) -> ExitCode {
    ExitCode::from(u8::try_from(code).unwrap_or(1))
}

/// Columns that line up, under a heading.
fn table_under<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    table::text(&rows)
}
