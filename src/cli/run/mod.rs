//! `terrace run` runs one command in each selected stack.

mod flags;
mod summary;
mod terminal;

pub(super) use self::flags::RunFlags;
pub(super) use self::terminal::RunTerminal;
use super::cloud::SyncArgs;
use super::flags::switch;
use super::{Context, Outcome};
use crate::analysis::deployments::literal_words;
use crate::base::diagnostic::Result;
use crate::deploy::run::{Origin, Task, parse_argument};

/// Run a command in each selected stack, in order
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace run --changed --parallel 4 -- tofu plan")]
pub(super) struct Args {
    /// Read each argument as an HCL string, with the stack's globals and metadata
    #[arg(long, env = "TM_ARG_RUN_EVAL", value_parser = switch)]
    eval: bool,
    /// Give each stack its `input` blocks, from the outputs of other stacks
    #[arg(long, env = "TM_ARG_RUN_ENABLE_SHARING", value_parser = switch)]
    enable_sharing: bool,
    /// Use an input's `mock` where its value cannot be had
    #[arg(long, env = "TM_ARG_RUN_MOCK_ON_FAIL", value_parser = switch)]
    mock_on_fail: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
    #[command(flatten)]
    sync: SyncArgs,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let task = Task {
        command: args.command.clone(),
        position: None,
        shares_outputs: args.enable_sharing,
        mocks_on_failure: args.mock_on_fail,
        mentions_cloud: args.sync.is_used(),
        tolerates_changes: args.sync.tolerates_changes(),
    };
    let templates = if args.eval {
        Some(args.command.iter().map(|word| parse_argument(word)).collect::<Result<Vec<_>>>()?)
    } else {
        None
    };
    let origin = Origin { command: Some(args.command.clone()), ..Origin::default() };
    let words = templates.clone().unwrap_or_else(|| literal_words(&args.command));
    let terminal = RunTerminal { cx, flags: &args.flags };
    let reports = terminal.start(origin, words)?.execute(|_, evaluator| {
        let Some(templates) = &templates else { return Ok(vec![task.clone()]) };
        let words =
            templates.iter().map(|word| Ok(evaluator.evaluate_string(word, word.span.text())?.to_string()));
        Ok(vec![Task { command: words.collect::<Result<_>>()?, ..task.clone() }])
    })?;
    RunTerminal::outcome(&reports)
}
