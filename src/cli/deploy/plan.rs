//! `terrace plan` plans the selected stacks, and shows and stores the review.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{DeployTerminal, EngineArgs, absolute_paths};
use crate::analysis::select::Shard;
use crate::cli::activity::Activity;
use crate::cli::selection::SelectionArgs;
use crate::cli::{Context, HAS_CHANGES, Outcome};
use crate::deploy::review::{Review, ShardFile, Status, render};
use crate::deploy::{self, PlanRequest, Scope};

/// Plan each selected stack, and show it all as one review
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace plan --pending --parallel 4 --out plans")]
pub(in crate::cli) struct Args {
    /// Plan only the stacks at and below these directories
    #[arg(value_name = "PATH", conflicts_with = "no_recursive")]
    paths: Vec<PathBuf>,
    /// Keep the review in this directory, for `review` and `apply`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Plan only this part of the selection, as in `3/8`
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// Exit with 2 if any stack has changes or is deferred
    #[arg(long)]
    detailed_exit_code: bool,
    /// Plan only the stacks that are applied, to find what has changed outside the code
    #[arg(long, conflicts_with_all = ["deleted", "pending", "no_recursive"])]
    drift: bool,
    /// Plan only the stack of the working directory
    #[arg(long, conflicts_with_all = ["deleted", "pending"])]
    no_recursive: bool,
    /// Let these stacks get a new state, although another of theirs is in use
    #[arg(long, value_name = "DIRS", value_delimiter = ',')]
    confirm_new: Vec<String>,
    /// For each `tofu plan`
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let out = absolute_paths(cx, args.out.as_slice());
    if let Some(dir) = out.first() {
        ShardFile::prepare(dir, args.shard)?;
    }
    let mut selector = args.selection.selector(cx)?;
    let project = cx.project_to_deploy()?;
    args.engine.configure(&mut selector, project, &out, &args.arguments);
    selector.criteria.limit_to(project, &absolute_paths(cx, &args.paths))?;
    let request = PlanRequest {
        arguments: args.arguments.clone(),
        shard: args.shard,
        scope: match (args.no_recursive, args.drift) {
            (true, _) => Scope::Here,
            (_, true) => Scope::Applied,
            _ => Scope::Selection,
        },
        is_kept: args.out.is_some(),
        confirmed_new: args.confirm_new.clone(),
    };
    // Plans also wait for clouds, so one core is enough for two. Each takes the memory of its providers.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let options = args.engine.options(cx, if args.engine.remote.remote { 1 } else { cores.clamp(2, 8) })?;
    let part = Activity::during(cx, "planning", |activity| {
        let host = DeployTerminal { cx, engine: &args.engine, output: None, activity };
        deploy::plan(project, &selector, &request, &options, &host)
    })?;
    if let Some(dir) = out.first() {
        part.write(dir)?;
    }
    let review = Review::of_own(part)?;
    cx.say("");
    cx.print_styled(&render::styled_text(&review))?;
    let has_changes = review.count(Status::Changed) + review.count(Status::Deferred) > 0;
    Ok(match review.count(Status::Failed) {
        0 if has_changes && args.detailed_exit_code => HAS_CHANGES.into(),
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}
