//! `plan`: one review for all selected stacks, and for those that their changes reach.

mod chain;
mod deferral;
mod draft;
mod selection;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use self::draft::Draft;
use self::selection::Selected;
use super::policy::Policies;
use super::relaying::DiskCache;
use super::runner::Runner;
use super::session::{Edits, Session};
use super::targets::{Sources, Target, Targets, with_targets};
use super::{Host, Options, Progress};
use crate::analysis::changes::{Analysis, OtherInputsReader, Rendering, hash, why};
use crate::analysis::deployments::{Deployment, DeploymentId};
use crate::analysis::select::{Selector, Shard, Wanted, names_deployment};
use crate::analysis::terraform::Argument;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::graph::{self, Position};
use crate::base::process;
use crate::codegen::generate::Abandoned;
use crate::codegen::project::Project;
use crate::deploy::review::{Part, StackPlan};

pub(crate) struct PlanRequest {
    /// For each `plan` of Terraform.
    pub arguments: Vec<String>,
    pub shard: Shard,
    pub scope: Scope,
    /// The review is kept, so it may be applied.
    pub is_kept: bool,
    /// The stacks that may get a new state beside one in use: directories, each maybe with `@` and a deployment.
    pub confirmed_new: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// What the selector's criteria select.
    Selection,
    /// Only the stack of the working directory.
    Here,
    /// Those of the selection that the record shows as applied, to find drift.
    Applied,
}

/// Plans each stack, and goes on past failures. The result holds no secret.
pub(crate) fn plan(
    project: &Project,
    selector: &Selector,
    request: &PlanRequest,
    options: &Options,
    host: &dyn Host,
) -> Result<Part, Diagnostics> {
    let session = Session::new(project, selector, options, host, &request.arguments, DiskCache::Trusted)?;
    let rendering = Rendering::new(project);
    let analysis = Analysis::new(&rendering);
    let edits = if request.is_kept { Edits::Guarded } else { Edits::Allowed };
    let uncommitted = session.check_working_tree(&analysis, selector, edits)?;
    let selected = Selected::new(&session, &analysis, selector, request.scope)?;
    let existing = &selected.existing;
    let digests = selector.digests(&analysis, &existing.all, &existing.chosen)?;
    let digests: FxHashMap<DeploymentId, String> = existing.chosen.iter().copied().zip(digests).collect();

    let mut part =
        Part::new(request.shard, selected.identity(&digests, request, options), session.head.clone());
    part.arguments = request.arguments.clone();
    part.is_partial = session.arguments.is_partial();
    part.is_remote = options.is_remote;
    part.uncommitted = uncommitted.iter().map(ToString::to_string).collect();
    if request.shard.number == 1 {
        part.moved =
            selected.removed.iter().flat_map(|it| &it.moved).map(|moved| moved.name.clone()).collect();
    }
    let sources = Sources {
        session: &session,
        selector,
        analysis: &analysis,
        existing,
        removed: &selected.removed,
        inherited: &selected.inherited(),
        reviewed_programs: &FxHashMap::default(),
        left_out: &FxHashSet::default(),
    };
    part.stacks = with_targets(&sources, |targets| {
        let policies = Policies::new(&session)?;
        policies.refuse_unmatched(targets)?;
        let planner = Planner {
            policies,
            session: &session,
            targets,
            selector,
            request,
            selected: &selected,
            drafts: targets.list.iter().map(|_| OnceLock::new()).collect(),
            readers: chain::readers_by_owner(targets.existing),
        };
        planner.run()?;
        Ok(planner.finish(&part, &digests, &selector.other_inputs(&analysis)?))
    })?;
    session.report_fallbacks();
    let secrets = session.secrets.known();
    if part.arguments.iter().any(|word| secrets.hide_in(word) != *word) {
        let error =
            Diagnostic::error("the arguments hold a sensitive value, and would be stored with the review");
        return Err(error
            .hint("set the variable with TF_VAR_ in the environment, for `plan` and for `apply`")
            .into());
    }
    Ok(part)
}

struct Planner<'a> {
    policies: Policies<'a>,
    session: &'a Session<'a>,
    targets: &'a Targets<'a>,
    selector: &'a Selector,
    request: &'a PlanRequest,
    selected: &'a Selected<'a>,
    /// By position. A stack of another shard is planned too if one of this shard depends on the result.
    drafts: Vec<OnceLock<Option<Draft>>>,
    /// The living deployments that read the outputs of each.
    readers: FxHashMap<DeploymentId, Vec<DeploymentId>>,
}

impl Planner<'_> {
    /// The positions of this shard. The first shard takes the removed stacks.
    fn own_positions(&self) -> Vec<Position> {
        let shard = self.request.shard;
        let existing = shard.part_of(&self.selected.existing);
        let is_own = |target: &Target| match target.is_removed() {
            true => shard.number == 1,
            false => existing.binary_search(&target.deployment.id).is_ok(),
        };
        self.targets.schedule.positions().filter(|&position| is_own(&self.targets.list[position])).collect()
    }

    fn run(&self) -> Result<(), Diagnostics> {
        let own = self.own_positions();
        let own_targets: Vec<&Target> = own.iter().map(|&position| &self.targets.list[position]).collect();
        self.session.check_targets(&own_targets, &|runner| self.refuse_secret_arguments(runner))?;
        self.session.host.progress(Progress::Total(own.len()));
        chain::order_of_reads(self).run(self.session.options.threads, |position, _| {
            if own.binary_search(&position).is_ok() && process::stop_requests() == 0 {
                let name = &self.targets.list[position].name;
                if self.is_affected(position) {
                    self.session.host.progress(Progress::Started(name));
                }
                let status = self.draft(position).map(|draft| draft.status);
                self.session
                    .host
                    .progress(Progress::Planned(name, status.filter(|_| process::stop_requests() == 0)));
            }
            graph::Outcome::Passed
        });
        Ok(process::check_stop()?)
    }

    /// The plan of a stack, made on first demand. It is `None` for a reader that no change reaches, and for an excluded unit.
    fn draft(&self, position: Position) -> Option<&Draft> {
        self.drafts[position]
            .get_or_init(|| self.is_affected(position).then(|| Draft::new(self, position)).flatten())
            .as_ref()
    }

    fn is_new_state_confirmed(&self, deployment: &Deployment) -> bool {
        names_deployment(&self.request.confirmed_new, &self.selector.criteria.dir, deployment)
    }

    /// The arguments are stored for `apply`.
    fn refuse_secret_arguments(&self, runner: &Runner) -> Result<()> {
        for argument in Argument::among(&self.request.arguments) {
            let module = runner.site.analysis.reader.module(runner.code_dir());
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

    /// Masks the drafts. That waits until all are made, since one stack's secret may be a plain value in another.
    fn finish(
        &self,
        part: &Part,
        digests: &FxHashMap<DeploymentId, String>,
        other_inputs: &OtherInputsReader,
    ) -> Vec<StackPlan> {
        use rayon::prelude::*;
        let steps = self.targets.schedule.steps();
        let secrets = self.session.secrets.known();
        let is_in_review = |position: Position| !matches!(self.drafts[position].get(), Some(None));
        let finish = |&position: &Position| {
            let target = &self.targets.list[position];
            let draft = self.drafts[position].get()?.as_ref()?;
            let mut stack = draft.masked(&secrets, &part.sealer);
            stack.stack = target.deployment.stack.dir.to_string();
            stack.deployment = target.deployment.name().map(str::to_owned);
            stack.reason = self.reason(target, draft);
            stack.removed_from = target.site.removed_from.clone();
            stack.place = position.index();
            stack.depth = steps[position].depth;
            let after = steps[position].after.iter().filter(|&&earlier| is_in_review(earlier));
            stack.after = after.map(|&earlier| self.targets.list[earlier].name.clone()).collect();
            stack.basis.is_recorded = target.entry.is_some();
            if !target.is_removed() {
                stack.basis.input_blocks = other_inputs.input_blocks(target.deployment);
                stack.basis.digest = digests[&target.deployment.id].clone();
                stack.basis.inherits =
                    target.entry.map(|it| it.identity.name()).filter(|name| *name != target.name);
                let abandoned = Abandoned::find(self.session.project, target.deployment.stack);
                stack.notes.extend(abandoned.map(|it| it.warning.message.to_string()));
            }
            Some(stack)
        };
        self.own_positions().par_iter().filter_map(finish).collect()
    }

    fn reason(&self, target: &Target, draft: &Draft) -> String {
        let is_joined = !target.is_removed() && self.selected.joined.contains(&target.deployment.id);
        match (target.site.selection.reasons_of(target.deployment).first(), draft.upstream.first()) {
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

impl Selected<'_> {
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
            self.removed.iter().flat_map(|part| part.deployments().map(|it| (it.to_string(), &part.base)));
        hash(
            serde_json::json!([existing, Vec::from_iter(removed), request.arguments, options.is_remote])
                .to_string(),
        )
    }
}
