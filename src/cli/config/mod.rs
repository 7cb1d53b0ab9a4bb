//! `terrace config` merges a tree of YAML files from the command line.

mod explain;
mod external;
mod merge;

use super::{Context, Outcome};

/// Merge a tree of YAML files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace config merge config/prod/eu --layout 'config/{{facts.environment}}/{{facts.region}}'"
)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Merge(merge::Args),
    Explain(explain::Args),
    External(external::Args),
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    match args.command {
        Command::Merge(args) => merge::run(args, cx),
        Command::Explain(args) => explain::run(args, cx),
        Command::External(args) => external::run(args, cx),
    }
}

#[derive(clap::Args)]
struct SecretArgs {
    /// Let `vault`, `awsparam` and `awssecret` read secrets, which then appear in the output
    #[arg(long)]
    allow_secrets: bool,
}
