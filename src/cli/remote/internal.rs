//! Declares the hidden commands that terrace's own pods run.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use super::target::ClusterArgs;
use super::{Outcome, exit_with, values};
use crate::base::diagnostic::Diagnostic;
use crate::kubernetes::operator::{self, Settings};
use crate::kubernetes::runner;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Be the operator; `--namespace` is its own
    #[command(hide = true)]
    Operator {
        #[arg(long)]
        image: String,
        #[arg(long)]
        backups: Option<String>,
        #[arg(long, value_parser = values::duration)]
        keep_runs: Duration,
    },
    /// Try what the operator would need, as the process of the pod that `install` starts
    #[command(hide = true)]
    CheckInstallation {
        #[arg(long)]
        backups: Option<String>,
    },
    /// Carry out a run, as the process of its pod
    #[command(hide = true)]
    Runner { run: String },
    /// Copy terrace into a pod whose image lacks it
    #[command(hide = true)]
    Bootstrap,
}

pub(super) fn run(command: Command, target: &ClusterArgs) -> Outcome {
    match command {
        Command::Operator { image, backups, keep_runs } => {
            let namespace =
                target.namespace.clone().ok_or_else(|| Diagnostic::error("`--namespace` is required"))?;
            operator::serve(Settings { namespace, image, backups, keep_runs }, |line| {
                log(format!("{line}\n").as_bytes())
            })?;
        }
        Command::CheckInstallation { backups: Some(location) } => operator::check_bucket(&location)?,
        Command::CheckInstallation { backups: None } => {}
        Command::Runner { run } => return Ok(exit_with(runner::execute(&run, log)?)),
        Command::Bootstrap => runner::bootstrap()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes `bytes` to the pod's log at once.
fn log(bytes: &[u8]) {
    let mut out = std::io::stdout().lock();
    _ = out.write_all(bytes).and_then(|()| out.flush());
}
