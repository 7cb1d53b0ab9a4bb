//! `terrace remote`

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
use self::target::Target;
use super::{Context, Outcome};

/// Run Terraform or OpenTofu on Kubernetes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote plan -- -out=my.plan")]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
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

fn exit_with(code: i32) -> ExitCode {
    ExitCode::from(u8::try_from(code).unwrap_or(1))
}

/// Columns that line up, under a heading.
fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
