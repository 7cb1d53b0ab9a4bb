//! Declares a second, small parser for the commands that hooks and editors run all the time.
//!
//! Defining every command takes a tenth of the time of `list`. What this parser refuses, help included, goes to the
//! full one.

use super::context::GlobalArgs;
use super::{Cli, Command, generate, list};

#[derive(clap::Parser)]
#[command(args_override_self = true)]
pub(super) struct Frequent {
    #[command(flatten)]
    global: GlobalArgs,
    #[command(subcommand)]
    command: FrequentCommand,
}

#[derive(clap::Subcommand)]
enum FrequentCommand {
    Generate(generate::Args),
    List(Box<list::Args>),
}

impl From<Frequent> for Cli {
    fn from(Frequent { global, command }: Frequent) -> Self {
        let command = match command {
            FrequentCommand::Generate(args) => Command::Generate(args),
            FrequentCommand::List(args) => Command::List(*args),
        };
        Self { version: false, global, command: Some(command) }
    }
}
