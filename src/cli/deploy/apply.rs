//! `terrace apply`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{EngineArgs, located};
use crate::cli::console::{OutputMode, StackConsole, cannot_relay};
use crate::cli::run::in_checkout;
use crate::cli::selection::SelectionArgs;
use crate::cli::{self, Context};
use crate::deployments::{Deployments, Outside};
use crate::diagnostic::{Diagnostic, Diagnostics, listing};
use crate::git::Repository;
use crate::path::ProjectPath;
use crate::process;
use crate::project::Project;
use crate::review::{Applier, Arguments, Outcome, Outcomes, Recorder, Review};
use crate::run::Checkout;
use crate::select::{Direction, Selection, Selector, StateReads, Wanted};

/// Apply what was reviewed, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace apply plans --parallel 4")]
pub(in crate::cli) struct Args {
    /// What `plan --out` has written, or a directory of those
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Go on although the review destroys or replaces resources
    #[arg(long)]
    allow_destroy: bool,
    /// How to tell the output of one stack from another's
    #[arg(long, env = "TM_ARG_RUN_OUTPUT", value_name = "MODE", default_value = "plain")]
    output: OutputMode,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> cli::Outcome {
    if !cx.args.tags.is_empty() || !cx.args.no_tags.is_empty() {
        return Err(Diagnostic::error("`apply` takes the whole review")
            .hint("give the tags to `plan`")
            .into());
    }
    let dirs = located(cx, &args.dirs);
    let review = Review::read(&dirs)?;
    review.objections(args.allow_destroy).or_ok(())?;
    if review.whole.is_remote != args.engine.remote.remote {
        let how = if review.whole.is_remote { "with" } else { "without" };
        return Err(Diagnostic::error(format!(
            "the review was planned {how} `--remote`, and must be applied {how} it"
        ))
        .into());
    }
    let mut selector = SelectionArgs::default().selector(cx)?;
    (selector.criteria.dir, selector.criteria.wanted) = (ProjectPath::root(), Wanted::All);
    let project = cx.project()?;
    args.engine.configure(&mut selector, project, &dirs);
    let (safeguards, head) = args.engine.guard(cx, &selector, project)?;
    safeguards.check_remote(&Repository::open(project.root()))?;
    let mut living = Selection::new(Deployments::new(project, Outside::Unknown)?, Vec::new());
    living.state_reads = StateReads::Followed;
    review.narrow(&mut living, &selector)?;
    let recorder = Recorder::new(project, selector.standing(&living.all)?, &head, &review.id);
    let removed = removed(cx, &review, &selector, project)?;
    let setup = args.engine.setup(cx, project, Some(&review.whole.program))?;

    let arguments = Arguments::new(review.whole.arguments.clone())?;
    let with_applier = |selection: &Selection,
                        is_removal: bool,
                        work: &mut dyn FnMut(&Applier) -> Result<(), Diagnostics>| {
        let order = selection.order(if is_removal { Direction::Reverse } else { Direction::Forward })?;
        let reviewed = review.stacks().iter().filter(|stack| stack.removed_from.is_some() == is_removal);
        args.engine.with_workbench(cx, selection, &setup, |workbench| {
            work(&Applier {
                workbench,
                order: &order,
                reviewed: reviewed.map(|stack| (stack.name(), stack)).collect(),
                arguments: if is_removal { arguments.destroying() } else { arguments.clone() },
                is_partial: review.whole.is_partial,
                recorder: &recorder,
                review: &review,
            })
        })
    };
    let batches: Vec<_> = [(&living, false)]
        .into_iter()
        .chain(removed.iter().map(|(selection, _)| (selection, true)))
        .collect();
    for &(selection, is_removal) in &batches {
        with_applier(selection, is_removal, &mut |applier| applier.check_providers())?;
    }
    let mut outcomes = Outcomes::new();
    for &(selection, is_removal) in &batches {
        // A stack that has gone wrong may still need what is about to be destroyed.
        if outcomes.iter().any(|(_, outcome)| outcome.is_bad()) {
            outcomes
                .extend(selection.deployments().map(|deployment| (deployment.to_string(), Outcome::Skipped)));
            continue;
        }
        with_applier(selection, is_removal, &mut |applier| {
            outcomes.extend(
                applier.run(|deployment| StackConsole::new(cx, deployment, args.output, true, false)),
            );
            Ok(())
        })?;
    }
    show(cx, &outcomes);
    if process::stop_requests() > 0 {
        return Err(Diagnostic::error("the apply was interrupted").hint("run it again to go on").into());
    }
    if let Some(cause) = process::lost_output() {
        return Err(cannot_relay(cause).into());
    }
    if outcomes.iter().any(|(_, outcome)| outcome.is_bad()) {
        return Ok(ExitCode::FAILURE);
    }
    recorder.forget_moved(&review.whole.moved)?;
    Ok(ExitCode::SUCCESS)
}

/// The review's removed stacks, each in a copy of its commit, if their states are still theirs alone.
fn removed<'a>(
    cx: &'a Context,
    review: &Review,
    selector: &Selector,
    project: &'a Project,
) -> Result<Vec<(Selection<'a>, Option<Checkout>)>, Diagnostics> {
    let mut by_commit = BTreeMap::<_, Vec<_>>::new();
    for stack in review.stacks() {
        stack.removed_from.iter().for_each(|commit| by_commit.entry(commit).or_default().push(stack.name()));
    }
    let keeps_some = selector.criteria.consent.as_ref().is_some_and(|consent| !consent.kept.is_empty());
    let checked_out = by_commit.into_iter().map(|(commit, mut names)| {
        let base = selector.since(project, commit)?;
        let old =
            selector.removed_since(&base, project, &|deployment| names.contains(&deployment.to_string()))?;
        names.retain(|name| {
            old.moved.contains(name) || !(keeps_some || old.deployments().any(|it| it.to_string() == *name))
        });
        if !names.is_empty() {
            let error =
                Diagnostic::error("the review destroys stacks whose state is in use in this checkout")
                    .note(listing(&names));
            return Err(error
                .hint(format!("check out {}, or plan again", review.whole.commit.short()))
                .into());
        }
        let (mut copy, checkout) = in_checkout(cx, &old, project)?;
        copy.state_reads = StateReads::Followed;
        Ok((copy, checkout))
    });
    checked_out.collect()
}

/// A long log may end in another stack's success, so all that needs a look is named.
fn show(cx: &Context, outcomes: &Outcomes) {
    use Outcome::*;
    let (mut counts, mut lines) = (Vec::new(), String::new());
    for kind in [Applied, Unchanged, Deferred, Refused, Failed, Skipped] {
        let word = format!("{kind:?}").to_lowercase();
        let names: Vec<_> =
            outcomes.iter().filter(|(_, outcome)| *outcome == kind).map(|(name, _)| &**name).collect();
        if !names.is_empty() {
            counts.push(format!("{} {word}", names.len()));
            lines.extend((kind != Unchanged).then(|| format!("  {word}: {}\n", names.join(", "))));
        }
    }
    if outcomes.iter().any(|(_, outcome)| *outcome == Deferred) {
        lines += "The deferred stacks stay pending, for the next `terrace plan --pending`.\n";
    }
    let summary = if counts.is_empty() {
        "The review has no stack.\n".to_owned()
    } else {
        format!("\nStacks: {}\n{lines}", counts.join(", "))
    };
    cx.report(cx.print(summary).err().into_iter().collect::<Diagnostics>());
}
