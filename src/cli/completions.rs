//! `terrace completions` prints the completion script for a shell.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Context, Outcome, program_name};
use crate::base::diagnostic::Diagnostic;

/// Print the script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(
    visible_alias = "install-completions",
    after_help = "Example:\n  source <(terrace completions bash)"
)]
pub(super) struct Args {
    /// By default, the one that `$SHELL` names
    shell: Option<Shell>,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let unknown = || {
        Diagnostic::error("cannot tell the shell from `$SHELL`").hint("name it: `terrace completions bash`")
    };
    let shell = args.shell.or_else(Shell::from_env).ok_or_else(unknown)?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), program_name(), &mut script);
    cx.print_exact(script)?;
    Ok(ExitCode::SUCCESS)
}
