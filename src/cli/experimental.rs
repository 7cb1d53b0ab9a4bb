//! `terrace experimental` has the commands that Terramate keeps under this name.

use super::{Context, Outcome, clone, cloud, eval, run_graph, trigger, vendor};

/// Evaluate expressions, and other commands that Terramate calls experimental
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace experimental eval 'tm_upper(terramate.stack.name)'")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Eval(eval::EvalArgs),
    PartialEval(eval::PartialArgs),
    GetConfigValue(eval::ValueArgs),
    Clone(clone::Args),
    Trigger(trigger::Args),
    RunGraph(run_graph::Args),
    Vendor(vendor::Args),
    Cloud(cloud::Unsupported),
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    match args.command {
        Command::Eval(args) => eval::eval(args, cx),
        Command::PartialEval(args) => eval::partial_eval(args, cx),
        Command::GetConfigValue(args) => eval::get_config_value(args, cx),
        Command::Clone(args) => clone::run(args, cx),
        Command::Trigger(args) => trigger::run(args, cx),
        Command::RunGraph(args) => run_graph::run(args, cx),
        Command::Vendor(args) => vendor::run(args, cx),
        Command::Cloud(_) => cloud::unsupported("cloud"),
    }
}
