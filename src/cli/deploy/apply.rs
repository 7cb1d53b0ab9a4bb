//! `terrace apply` applies a review, and sums up what became of each stack.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{DeployTerminal, EngineArgs, absolute_paths};
use crate::base::diagnostic::{Diagnostic, printable};
use crate::cli::activity::Activity;
use crate::cli::console::{OutputMode, check_completed};
use crate::cli::selection::SelectionArgs;
use crate::cli::{self, Context};
use crate::deploy::review::Review;
use crate::deploy::{self, ApplyRequest, ApplySummary, DestroyConsent, Outcome};

/// What `--allow-destroy` stands for without a value. No stack can be named so.
const EVERYTHING: &str = "\0";

/// Apply what was reviewed, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace apply plans --deployment staging --allow-destroy=/apps/old")]
pub(in crate::cli) struct Args {
    /// What `plan --out` has written, or a directory of those
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Let resources be destroyed or replaced: those that the globs name, or else all
    #[arg(long, value_name = "STACKS[:ADDRESSES]", num_args = 0..=1, require_equals = true, default_missing_value = EVERYTHING)]
    allow_destroy: Vec<String>,
    /// Apply all that does not follow a failed plan, and exit with 1
    #[arg(long)]
    skip_failed: bool,
    /// Apply only the stacks for which this expression over `global` and `terramate` is true
    #[arg(long = "where", value_name = "EXPR")]
    conditions: Vec<String>,
    /// Apply only these deployments
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    deployment: Vec<String>,
    /// How to tell the output of one stack from another's
    #[arg(long, env = "TM_ARG_RUN_OUTPUT", value_name = "MODE", default_value = "plain")]
    output: OutputMode,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> cli::Outcome {
    let dirs = absolute_paths(cx, &args.dirs);
    let review = Review::read(&dirs)?;
    let mut selector = SelectionArgs::with_filters(&args.conditions, &args.deployment).selector(cx)?;
    let project = cx.project_to_deploy()?;
    args.engine.configure(&mut selector, project, &dirs, &review.merged.arguments);
    let consent = match args.allow_destroy.iter().any(|entry| entry == EVERYTHING) {
        true => DestroyConsent::to_everything(),
        false => DestroyConsent::parse(&args.allow_destroy, &selector.criteria.dir)?,
    };
    let request = ApplyRequest { review: &review, consent, skips_failed: args.skip_failed };
    let options = args.engine.options(cx, 1)?;
    let summary = Activity::during(cx, "applying", |activity| {
        let host = DeployTerminal { cx, engine: &args.engine, output: Some(args.output), activity };
        deploy::apply(project, &selector, &request, &options, &host)
    })?;
    let shown = cx.print(summary_text(&summary));
    check_completed(Diagnostic::error("the apply was interrupted").hint("run it again to go on"))?;
    shown?;
    Ok(if summary.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Counts the stacks by outcome, and names all but the unchanged ones: a long log may end in another stack's success.
fn summary_text(summary: &ApplySummary) -> String {
    let list = |names: &[&str]| printable(&names.join(", ")).into_owned();
    let names_where = |is_wanted: &dyn Fn(Outcome) -> bool| -> Vec<&str> {
        summary.outcomes.iter().filter(|(_, outcome)| is_wanted(*outcome)).map(|(name, _)| &**name).collect()
    };
    let mut counts = Vec::new();
    let mut lines = String::new();
    for kind in Outcome::ALL {
        let names = names_where(&|outcome| outcome == kind);
        if !names.is_empty() {
            counts.push(format!("{} {}", names.len(), kind.word()));
        }
        if !names.is_empty() && kind != Outcome::Unchanged {
            lines += &format!("  {}: {}\n", kind.word(), list(&names));
        }
    }
    if counts.is_empty() {
        return "The review has no stack.\n".to_owned();
    }
    if !summary.left_out.is_empty() {
        let names: Vec<&str> = summary.left_out.iter().map(String::as_str).collect();
        lines += &format!("Left out, for another `terrace apply` of this review: {}\n", list(&names));
    }
    let mut pending = names_where(&|outcome| !matches!(outcome, Outcome::Applied | Outcome::Unchanged));
    pending.extend(summary.pending_readers.iter().map(String::as_str));
    if !pending.is_empty() {
        lines += &format!("Left pending, for the next `terrace plan --pending`: {}\n", list(&pending));
    }
    format!("\nStacks: {}\n{lines}", counts.join(", "))
}
