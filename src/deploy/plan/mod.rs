//! Carries out `terrace plan`: one review for all selected stacks, and for those that their changes reach.
//!
//! [`selection`] chooses the stacks, and [`raw_plan`] plans each. [`chain`] passes planned outputs from one stack to
//! the next, and [`deferral`] tells a plan that has to wait from one that has failed.

mod chain;
mod deferral;
mod raw_plan;
mod selection;

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::raw_plan::RawPlan;
use self::selection::PlanSelection;
use crate::analysis::changes::{Analysis, OtherInputsReader, RenderedProject, why};
use crate::analysis::deployments::{Deployment, DeploymentId};
use crate::analysis::select::{Selector, Shard, Wanted, names_deployment};
use crate::analysis::terraform::Argument;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::graph::{self, Position};
use crate::base::hash::sha256_hex;
use crate::base::process;
use crate::codegen::generate::Abandoned;
use crate::codegen::project::Project;
use crate::deploy::operation::relaying::DiskCache;
use crate::deploy::operation::session::{Session, UncommittedEdits};
use crate::deploy::operation::targets::{DeployTarget, DeployTargets, TargetSources, with_targets};
use crate::deploy::policy::Policies;
use crate::deploy::review::{ShardFile, StackPlan};
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::{Host, Options, Progress};

/// What `plan` is asked to do, beyond the [`Options`] that it shares with `apply`.
pub(crate) struct PlanRequest {
    /// The arguments for each `terraform plan`.
    pub arguments: Vec<String>,
    pub shard: Shard,
    pub scope: Scope,
    /// Whether the review is written to a directory, so that it may be applied.
    pub is_kept: bool,
    /// The stacks that may get a new state beside one in use: directories, each maybe with `@` and a deployment.
    pub confirmed_new: Vec<String>,
}

/// Which of the selector's stacks are planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// What the selector's criteria select.
    Selection,
    /// Only the stack of the working directory.
    Here,
    /// Those of the selection that the record shows as applied, to find drift.
    Applied,
}

/// Plans each stack of this shard, and goes on past failures. The result holds no secret.
pub(crate) fn plan(
    project: &Project,
    selector: &Selector,
    request: &PlanRequest,
    options: &Options,
    host: &dyn Host,
) -> Result<ShardFile, Diagnostics> {
    let session = Session::new(project, selector, options, host, &request.arguments, DiskCache::Trusted)?;
    let rendering = RenderedProject::new(project);
    let analysis = Analysis::new(&rendering);
    let edits = if request.is_kept { UncommittedEdits::Guarded } else { UncommittedEdits::Allowed };
    let uncommitted = session.check_working_tree(&analysis, selector, edits)?;
    let selected = PlanSelection::new(&session, &analysis, selector, request.scope)?;
    let existing = &selected.existing;
    let digests = selector.digests(&analysis, &existing.all, &existing.chosen)?;
    let digests: FxHashMap<DeploymentId, String> = existing.chosen.iter().copied().zip(digests).collect();

    let mut shard_file =
        ShardFile::new(request.shard, selected.identity(&digests, request, options), session.head.clone());
    shard_file.arguments = request.arguments.clone();
    shard_file.is_partial = session.arguments.is_partial();
    shard_file.is_remote = options.is_remote;
    shard_file.uncommitted = uncommitted.iter().map(ToString::to_string).collect();
    if request.shard.number == 1 {
        shard_file.moved =
            selected.removed.iter().flat_map(|it| &it.moved).map(|moved| moved.name.clone()).collect();
    }
    let sources = TargetSources {
        session: &session,
        selector,
        analysis: &analysis,
        existing,
        removed: &selected.removed,
        inherited: &selected.inherited(),
        reviewed_programs: &FxHashMap::default(),
        left_out: &FxHashSet::default(),
    };
    shard_file.stacks = with_targets(&sources, |targets| {
        let policies = Policies::new(&session)?;
        policies.refuse_unmatched(targets)?;
        let planner = Planner {
            policies,
            session: &session,
            targets,
            selector,
            request,
            selected: &selected,
            raw_plans: targets.list.iter().map(|_| OnceLock::new()).collect(),
            readers: chain::readers_by_owner(targets.existing),
        };
        planner.run()?;
        Ok(planner.finish(&shard_file, &digests, &selector.other_inputs(&analysis)?))
    })?;
    session.report_fallbacks();
    let secrets = session.secrets.known();
    if shard_file.arguments.iter().any(|word| secrets.hide_in(word) != *word) {
        let error =
            Diagnostic::error("the arguments hold a sensitive value, and would be stored with the review");
        return Err(error
            .hint("set the variable with TF_VAR_ in the environment, for `plan` and for `apply`")
            .into());
    }
    Ok(shard_file)
}

/// The state of one `plan` while its stacks are planned in parallel.
struct Planner<'a> {
    policies: Policies<'a>,
    session: &'a Session<'a>,
    targets: &'a DeployTargets<'a>,
    selector: &'a Selector,
    request: &'a PlanRequest,
    selected: &'a PlanSelection<'a>,
    /// The plan of each target, by position. A stack of another shard is planned too if one of this shard depends on
    /// the result.
    raw_plans: Vec<OnceLock<Option<RawPlan>>>,
    /// For each existing deployment, the deployments that read its outputs.
    readers: FxHashMap<DeploymentId, Vec<DeploymentId>>,
}

impl Planner<'_> {
    /// The positions of this shard's targets. The first shard takes the removed stacks.
    fn own_positions(&self) -> Vec<Position> {
        let shard = self.request.shard;
        let existing = shard.part_of(&self.selected.existing);
        let is_own = |target: &DeployTarget| {
            if target.is_removed() {
                shard.number == 1
            } else {
                existing.binary_search(&target.deployment.id).is_ok()
            }
        };
        self.targets.schedule.positions().filter(|&position| is_own(&self.targets.list[position])).collect()
    }

    /// Plans the targets of this shard. It fails only if none can start, or if it is asked to stop.
    fn run(&self) -> Result<(), Diagnostics> {
        let own = self.own_positions();
        let own_targets: Vec<&DeployTarget> =
            own.iter().map(|&position| &self.targets.list[position]).collect();
        self.session.check_targets(&own_targets, &|runner| self.refuse_secret_arguments(runner))?;
        self.session.host.progress(Progress::Total(own.len()));
        chain::order_of_reads(self).run(self.session.options.threads, |position, _| {
            if own.binary_search(&position).is_ok() && process::stop_requests() == 0 {
                let name = &self.targets.list[position].name;
                if self.is_affected(position) {
                    self.session.host.progress(Progress::Started(name));
                }
                let status = self.raw_plan(position).map(|raw_plan| raw_plan.status);
                self.session
                    .host
                    .progress(Progress::Planned(name, status.filter(|_| process::stop_requests() == 0)));
            }
            graph::Outcome::Passed
        });
        Ok(process::check_stop()?)
    }

    /// The plan of a stack, made on first demand. It is `None` for a reader that no change reaches, and for an excluded unit.
    fn raw_plan(&self, position: Position) -> Option<&RawPlan> {
        self.raw_plans[position]
            .get_or_init(|| self.is_affected(position).then(|| RawPlan::new(self, position)).flatten())
            .as_ref()
    }

    /// Whether `--confirm-new` names `deployment`.
    fn is_new_state_confirmed(&self, deployment: &Deployment) -> bool {
        names_deployment(&self.request.confirmed_new, &self.selector.criteria.dir, deployment)
    }

    /// Fails if `-var` sets a sensitive variable of the runner's stack, since the arguments are stored with the review.
    fn refuse_secret_arguments(&self, runner: &StackRunner) -> Result<()> {
        for argument in Argument::among(&self.request.arguments) {
            let module = runner.tree.analysis.reader.module(runner.code_dir());
            if let Argument::Variable(name, _) = argument
                && module.secret_variables().any(|secret| **secret == *name)
            {
                let error = Diagnostic::error(format!(
                    "the variable `{name}` of {} is sensitive, and `-var` would be stored with the review",
                    runner.deployment
                ));
                return Err(
                    error.hint(format!("set TF_VAR_{name} in the environment, for `plan` and for `apply`"))
                );
            }
        }
        Ok(())
    }

    /// Masks the plans of this shard. That waits until all are made, since one stack's secret may be a plain value in
    /// another.
    fn finish(
        &self,
        shard_file: &ShardFile,
        digests: &FxHashMap<DeploymentId, String>,
        other_inputs: &OtherInputsReader,
    ) -> Vec<StackPlan> {
        let steps = self.targets.schedule.steps();
        let secrets = self.session.secrets.known();
        let is_in_review = |position: Position| !matches!(self.raw_plans[position].get(), Some(None));
        let finish = |&position: &Position| {
            let target = &self.targets.list[position];
            let raw_plan = self.raw_plans[position].get()?.as_ref()?;
            let mut stack = raw_plan.masked(&secrets, &shard_file.hasher);
            stack.stack = target.deployment.stack.dir.to_string();
            stack.deployment = target.deployment.name().map(str::to_owned);
            stack.reason = self.reason(target, raw_plan);
            stack.removed_from = target.tree.removed_from.clone();
            stack.position = position.index();
            stack.depth = steps[position].depth;
            let after = steps[position].after.iter().filter(|&&earlier| is_in_review(earlier));
            stack.after = after.map(|&earlier| self.targets.list[earlier].name.clone()).collect();
            stack.setup.is_recorded = target.entry.is_some();
            if !target.is_removed() {
                stack.setup.input_blocks = other_inputs.input_blocks(target.deployment);
                stack.setup.digest = digests[&target.deployment.id].clone();
                stack.setup.inherits =
                    target.entry.map(|it| it.identity.name()).filter(|name| *name != target.name);
                let abandoned = Abandoned::find(self.session.project, target.deployment.stack);
                stack.notes.extend(abandoned.map(|it| it.warning.message.to_string()));
            }
            Some(stack)
        };
        self.own_positions().par_iter().filter_map(finish).collect()
    }

    /// Why `target` is in the review, as a sentence for the user.
    fn reason(&self, target: &DeployTarget, raw_plan: &RawPlan) -> String {
        let is_joined = !target.is_removed() && self.selected.joined.contains(&target.deployment.id);
        match (target.tree.selection.reasons_of(target.deployment).first(), raw_plan.upstream.first()) {
            (_, Some(first)) if is_joined => {
                format!("stack reads the output `{}` of {}, which changes", first.output, first.stack)
            }
            (None, _) if self.request.scope == Scope::Applied => "stack is checked for drift".to_owned(),
            (None, _) if matches!(self.selector.criteria.wanted, Wanted::All) => {
                "stack is selected".to_owned()
            }
            (None, _) => "stack is wanted by a selected one, or shares outputs with it".to_owned(),
            (reason, _) => why(reason),
        }
    }
}

impl PlanSelection<'_> {
    /// A hash that is equal for the shards of one selection with the same inputs.
    fn identity(
        &self,
        digests: &FxHashMap<DeploymentId, String>,
        request: &PlanRequest,
        options: &Options,
    ) -> String {
        let existing: Vec<_> =
            self.existing.deployments().map(|it| (it.to_string(), &digests[&it.id])).collect();
        let removed =
            self.removed.iter().flat_map(|old| old.deployments().map(|it| (it.to_string(), &old.base)));
        sha256_hex(
            serde_json::json!([existing, Vec::from_iter(removed), request.arguments, options.is_remote])
                .to_string(),
        )
    }
}
