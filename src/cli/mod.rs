//! The command line: a file per command, arguments in, text or JSON out. Only this module prints.

mod config;
mod context;
mod layer;
#[cfg(feature = "kubernetes")]
mod remote;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::context::{Context, GlobalArgs};
use crate::diagnostic::Diagnostics;

/// The exit status of a command, or the errors that make it 1.
type Outcome = Result<ExitCode, Diagnostics>;

#[derive(Parser)]
#[command(name = "terrace", about)]
struct Cli {
    #[command(flatten)]
    global: GlobalArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Config(config::Args),
    Layer(layer::Args),
    #[cfg(feature = "kubernetes")]
    Remote(remote::Args),
}

/// Runs terrace with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            // clap's own status for bad usage is 2, which here means "has changes".
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let outcome = Context::new(cli.global).and_then(|cx| match cli.command {
        Command::Config(args) => config::run(args, &cx),
        Command::Layer(args) => layer::run(args, &cx),
        #[cfg(feature = "kubernetes")]
        Command::Remote(args) => remote::run(args, &cx),
    });
    outcome.unwrap_or_else(|errors| {
        context::show(errors);
        ExitCode::FAILURE
    })
}
