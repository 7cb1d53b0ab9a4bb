//! `terrace plan`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use super::{EngineArgs, located, name_of};
use crate::changes::{Standing, hash, why};
use crate::cli::run::in_checkout;
use crate::cli::selection::SelectionArgs;
use crate::cli::{Context, HAS_CHANGES, Outcome};
use crate::deployments::{Deployment, Deployments};
use crate::diagnostic::Diagnostics;
use crate::generate::Abandoned;
use crate::project::Project;
use crate::review::{self, Arguments, Draft, Part, Review, Setup, StackPlan, Status, render};
use crate::select::{Direction, Selection, Selector, Shard, StateReads, Wanted};

/// Plan each selected stack, and show it all as one review
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace plan --pending --parallel 4 --out plans")]
pub(in crate::cli) struct Args {
    /// Keep the review in this directory, for `review` and `apply`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Plan only this part of the selection, as in `3/8`
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// Exit with 2 if any stack has changes or is deferred
    #[arg(long)]
    detailed_exit_code: bool,
    /// Plan only the stack of the working directory
    #[arg(long, conflicts_with_all = ["deleted", "pending"])]
    no_recursive: bool,
    /// `plan` always shares outputs, and defers a stack that needs a mock
    #[arg(long, hide = true, alias = "mock-on-fail", action = clap::ArgAction::Count)]
    enable_sharing: u8,
    /// For each `tofu plan`
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let (arguments, out) = (Arguments::new(args.arguments.clone())?, located(cx, args.out.as_slice()));
    out.iter().try_for_each(|dir| Part::prepare(dir, args.shard))?;
    let mut selector = args.selection.selector(cx)?;
    let project = cx.project()?;
    args.engine.configure(&mut selector, project, &out);
    selector.criteria.follows_wants = true;
    let (_, head) = args.engine.guard(cx, &selector, project)?;
    let (living, removed) = select(&args, &selector, project)?;
    living.all.refuse_any_shared_state(&living.chosen)?;
    let (digests, _) = selector.digests(&living.all, &living.chosen)?;
    let setup = args.engine.setup(cx, project, None)?;

    let names = |selection: &Selection| selection.deployments().map(ToString::to_string).collect::<Vec<_>>();
    let all_removed: Vec<_> = removed.iter().map(|part| (names(part), &part.base)).collect();
    let identity = hash(
        serde_json::json!([names(&living), digests, all_removed, args.arguments, setup.is_remote])
            .to_string(),
    );
    let mut part = Part::new(args.shard, identity, head, name_of(Path::new(&setup.program)));
    (part.arguments, part.is_partial, part.is_remote) =
        (args.arguments.clone(), arguments.is_partial(), setup.is_remote);

    let (own, own_removed) =
        (args.shard.part_of(&living), if args.shard.number == 1 { &removed[..] } else { &[] });
    let total = own.len() + own_removed.iter().map(|part| part.chosen.len()).sum::<usize>();
    let mut batches = Batches {
        cx,
        engine: &args.engine,
        setup: &setup,
        total,
        done: AtomicUsize::new(0),
        next: (0, 0),
        drafts: Vec::new(),
    };
    let digests: FxHashMap<_, _> = living.chosen.iter().zip(digests).collect();
    batches.plan(&living, &own, &arguments, false, |deployment| StackPlan {
        reason: reason(&living, deployment, &selector),
        basis: review::Basis { digest: digests[&deployment.id].clone(), ..Default::default() },
        notes: notes(&selector, project, deployment),
        ..StackPlan::default()
    })?;
    for old in own_removed {
        part.moved.extend(old.moved.iter().cloned());
        let (mut copy, _checkout) = in_checkout(cx, old, project)?;
        copy.state_reads = StateReads::Followed;
        let reasons: FxHashMap<_, _> =
            old.deployments().map(|it| (it.to_string(), why(old.reasons_of(it).first()))).collect();
        batches.plan(&copy, &copy.chosen, &arguments.destroying(), true, |deployment| StackPlan {
            reason: reasons[&deployment.to_string()].clone(),
            removed_from: old.base.clone(),
            ..StackPlan::default()
        })?;
    }
    part.fill(batches.drafts)?;
    out.iter().try_for_each(|dir| part.write(dir))?;

    let review = Review::of_own(part)?;
    cx.say("");
    cx.print_styled(&render::styled_text(&review))?;
    Ok(match (review.count(Status::Failed), review.count(Status::Changed) + review.count(Status::Deferred)) {
        (1.., _) => ExitCode::FAILURE,
        (0, 1..) if args.detailed_exit_code => HAS_CHANGES.into(),
        _ => ExitCode::SUCCESS,
    })
}

/// The living stacks, and the removed ones of each commit that has their code.
fn select<'p>(
    args: &Args,
    selector: &'p Selector,
    project: &'p Project,
) -> Result<(Selection<'p>, Vec<Selection<'p>>), Diagnostics> {
    match selector.criteria.wanted {
        _ if args.no_recursive => Ok((selector.select_here(project)?, Vec::new())),
        Wanted::Deleted => {
            Ok((Selection::new(Deployments::plain(project), Vec::new()), vec![selector.deleted(project)?]))
        }
        Wanted::Changed => Ok((selector.select_living(project)?, vec![selector.deleted(project)?])),
        _ => {
            let living = selector.select_living(project)?;
            let removed = selector.removed_by_record(&living.all)?;
            Ok((living, removed))
        }
    }
}

fn reason(selection: &Selection, deployment: &Deployment, selector: &Selector) -> String {
    match (selection.reasons_of(deployment).first(), &selector.criteria.wanted) {
        (None, Wanted::All) => "stack is selected".to_owned(),
        (None, _) => "stack is wanted by a selected one, or shares outputs with it".to_owned(),
        (reason, _) => why(reason),
    }
}

fn notes(selector: &Selector, project: &Project, deployment: &Deployment) -> Vec<String> {
    let moved = selector.known_standing().and_then(|standing| moved_state(standing, deployment));
    let abandoned = Abandoned::find(project, deployment.stack).map(|it| it.warning.message.to_string());
    moved.into_iter().chain(abandoned).collect()
}

/// What is in the old state would be left behind, and made again.
fn moved_state(standing: &Standing, deployment: &Deployment) -> Option<String> {
    let (old, new) = (
        standing.entry(deployment.id)?.identity.state.as_ref()?,
        standing.identities[deployment.id].state.as_ref()?,
    );
    (old != new).then(|| format!("it was applied with the state in {old}, and now has {new}"))
}

/// Plans one selection after another, for one review.
struct Batches<'a> {
    cx: &'a Context,
    engine: &'a EngineArgs,
    setup: &'a Setup,
    total: usize,
    done: AtomicUsize,
    /// The place and depth at which the next selection starts.
    next: (usize, usize),
    drafts: Vec<(StackPlan, Draft)>,
}

impl Batches<'_> {
    fn plan(
        &mut self,
        selection: &Selection,
        own: &[crate::deployments::DeploymentId],
        arguments: &Arguments,
        is_reversed: bool,
        describe: impl Fn(&Deployment) -> StackPlan,
    ) -> Result<(), Diagnostics> {
        let mut order = selection.order(if is_reversed { Direction::Reverse } else { Direction::Forward })?;
        self.cx.report(std::mem::take(&mut order.warnings));
        let (cx, done, total) = (self.cx, &self.done, self.total);
        let progress = |deployment: &Deployment, status: Status, time: std::time::Duration| {
            let (number, status) =
                (done.fetch_add(1, Ordering::SeqCst) + 1, format!("{status:?}").to_lowercase());
            cx.say(format!("[{number}/{total}] {deployment}: {status} ({:.1} s)", time.as_secs_f64()));
        };
        let drafts = self.engine.with_workbench(cx, selection, self.setup, |workbench| {
            review::plan(workbench, &order, own, arguments, &progress)
        })?;
        let (steps, (first_place, first_depth)) = (order.schedule.steps(), self.next);
        self.next = (
            first_place + steps.len(),
            first_depth + steps.iter().map(|step| step.depth + 1).max().unwrap_or(0),
        );
        for (place, draft) in drafts {
            let (deployment, step) = (&order.deployments[place], &steps[place]);
            let stack = StackPlan {
                stack: deployment.stack.dir.to_string(),
                deployment: deployment.name().map(str::to_owned),
                place: first_place + place.index(),
                depth: first_depth + step.depth,
                after: step.after.iter().map(|&earlier| order.deployments[earlier].to_string()).collect(),
                ..describe(deployment)
            };
            self.drafts.push((stack, draft));
        }
        Ok(())
    }
}
