//! Plans one stack for a review. The result still has its secrets, and is masked once all stacks are planned.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Planner;
use crate::analysis::changes::Attempt;
use crate::analysis::terraform::Secrets;
use crate::base::diagnostic::Diagnostic;
use crate::base::graph::Position;
use crate::deploy::client::Failure;
use crate::deploy::operation::targets::DeployTarget;
use crate::deploy::preview::{
    self, CannotPreview, NoUnitPreview, OutputEffects, PlannedOutputs, UnitPreview, Upstreams,
};
use crate::deploy::review::{
    ChangeHasher, PlanSetup, PolicyFinding, RawChanges, RealObject, StackPlan, StateMove, Status, Upstream,
    Volatile,
};
use crate::deploy::stack::guards::StateGuard;
use crate::deploy::stack::plan::PlanResult;
use crate::deploy::stack::prepare::{NewState, PreparedStack};
use crate::deploy::stack::program::program_name;
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::stack::state_move::MoveStatus;
use crate::deploy::stack::terragrunt;

/// The plan of one stack before it is masked. Most fields become those of the same name in a [`StackPlan`].
///
/// It keeps only what changes, so that a large state costs memory only while it is planned.
#[derive(Default)]
pub(super) struct RawPlan {
    pub status: Status,
    /// Whether the stack is an excluded Terragrunt unit, and so not in the review.
    is_excluded: bool,
    pub changes: RawChanges,
    error: Option<String>,
    warnings: Vec<String>,
    pub notes: Vec<String>,
    waits_for: Vec<String>,
    policies: Vec<PolicyFinding>,
    pub setup: PlanSetup,
    /// The value of each variable that must be the same at the apply, as JSON.
    variables: BTreeMap<String, String>,
    volatile: Volatile,
    /// The changing outputs of other stacks that it was planned with.
    pub upstream: Vec<Upstream>,
    /// The stacks whose planned outputs stood in for their states.
    pub previewed_with: Vec<String>,
    /// Whether an unknown output reaches the settings of a provider.
    pub has_unknown_provider: bool,
    /// The outputs that the plan creates.
    pub new_outputs: Vec<String>,
    /// The stack's own planned outputs, if it has changes and another stack reads it.
    pub outputs: Option<Arc<PlannedOutputs>>,
}

impl RawPlan {
    /// Plans the target at `position`. It returns `None` for a Terragrunt unit that is excluded.
    pub fn new(planner: &Planner, position: Position) -> Option<Self> {
        let mut raw_plan = Self::default();
        if let Err(failure) = raw_plan.fill(planner, position) {
            raw_plan.waits_for = planner.waits_for(position, &raw_plan, &failure);
            raw_plan.status = if raw_plan.waits_for.is_empty() { Status::Failed } else { Status::Deferred };
            raw_plan.error = Some(failure.to_string());
        }
        (!raw_plan.is_excluded).then_some(raw_plan)
    }

    /// Takes all steps of one stack's plan, and fills in the result as far as they succeed.
    fn fill(&mut self, planner: &Planner, position: Position) -> Result<(), Failure> {
        let target = &planner.targets.list[position];
        let upstreams = planner.upstreams(position);
        let deferred = planner.deferred_producers(position);
        let mut runner = StackRunner::new(planner.session, target.tree, target.deployment.id)?;
        if let Some(excluded) = terragrunt::exclusion(&runner)? {
            let warning = Diagnostic::warning(format!("{} is left out: {}", target.name, excluded.reason));
            planner.session.report(warning.at(&excluded.span));
            self.is_excluded = true;
            return Ok(());
        }
        terragrunt::check(&runner)?;
        self.note_unfinished_apply(target);
        if !runner.has_code() {
            StateGuard { runner: &runner, target, targets: planner.targets }.refuse_lost_code()?;
            self.status = Status::Unchanged;
            return Ok(());
        }
        if target.is_removed() {
            planner.refuse_removal_that_is_read(target)?;
        }
        let mut unit_preview = None;
        if runner.unit.is_some() && deferred.is_empty() {
            let outputs = planner.unit_outputs(position);
            if !outputs.is_empty() || !upstreams.is_empty() {
                match UnitPreview::begin(&mut runner, &upstreams, &outputs) {
                    Ok(preview) => unit_preview = Some(preview),
                    Err(cause) => return self.defer_unit(&runner, &upstreams, cause),
                }
            }
        }
        let is_confirmed = planner.is_new_state_confirmed(target.deployment);
        let new_state = if is_confirmed { NewState::Confirmed } else { NewState::Unconfirmed };
        let prepared = StateGuard { runner: &runner, target, targets: planner.targets }
            .prepare(new_state, target.entry)?;
        runner.note_sensitive_outputs(prepared.effective_state());
        self.set_setup(&runner, &prepared);
        if let (MoveStatus::Pending(_), Some(former)) = (&prepared.state_move, &target.former) {
            planner.refuse_move_that_is_read(former)?;
        }
        if !target.blocked_by.is_empty() {
            let sentence = |name| format!("{name} used it, and is pending but not in this review");
            return self.defer(target.blocked_by.iter().map(sentence).collect());
        }
        if !deferred.is_empty() {
            return self.defer_valid(
                &runner,
                deferred.iter().map(|it| format!("it reads {it}, which is deferred")).collect(),
            );
        }

        let mut unknown_variables = runner.set_inputs(&upstreams)?;
        self.set_upstreams(planner, position, &runner, &upstreams);
        let mut files = Vec::new();
        match &mut unit_preview {
            Some(preview) => match preview.rewrite_code(&runner, &upstreams, unknown_variables) {
                Ok(variables) => unknown_variables = variables,
                Err(cause) => return self.defer_unit(&runner, &upstreams, cause),
            },
            None => match preview::changed_files(&runner, &upstreams, &unknown_variables) {
                Ok(changed) => files = changed,
                Err(cause) => return self.defer_unpreviewed(&runner, &upstreams, cause),
            },
        }
        let _private_state = match &prepared.state_move {
            MoveStatus::Pending(pending) => Some(runner.use_copy_of(pending)?),
            MoveStatus::Nothing | MoveStatus::NothingToMove | MoveStatus::AlreadyCopied(_) => None,
        };
        let mut planned = runner.plan(&prepared, &files)?;
        planned.variables.retain(|name, _| !unknown_variables.contains_key(name));
        StateGuard { runner: &runner, target, targets: planner.targets }
            .check_unseen_state(prepared.effective_state(), &planned.changes)?;
        let results = planner.policies.check_plan(&runner, &planned)?;
        self.set_changes(planner, target, &runner, &prepared, planned);
        if results.has_violation() {
            self.status = Status::Failed;
        }
        self.notes.extend(results.notes);
        self.policies = results.findings;
        self.set_effects(&runner, &upstreams);
        if let Some(outputs) = self.outputs.clone() {
            planner.check_readers_outside(target, &outputs, self)?;
        }
        Ok(())
    }

    /// Adds a note if the record says that an apply of the stack has started and never ended.
    fn note_unfinished_apply(&mut self, target: &DeployTarget) {
        if let Some(entry) = target.entry.filter(|entry| entry.attempt == Attempt::Started) {
            self.notes.push(format!(
                "an apply that started at {} has not reported its end; if it was killed, it may have made resources that the state lacks",
                entry.time
            ));
        }
    }

    /// Marks the stack as deferred, with a sentence for each thing that it waits for.
    fn defer(&mut self, waits_for: Vec<String>) -> Result<(), Failure> {
        self.status = Status::Deferred;
        self.waits_for = waits_for;
        Ok(())
    }

    /// Defers or fails a Terragrunt unit that has no preview, as `cause` says.
    fn defer_unit(
        &mut self,
        runner: &StackRunner,
        upstreams: &Upstreams,
        cause: NoUnitPreview,
    ) -> Result<(), Failure> {
        match cause {
            NoUnitPreview::Waits(cause) => self.defer_unpreviewed(runner, upstreams, cause),
            NoUnitPreview::Fails(failure) => Err(failure),
        }
    }

    /// Defers a stack that cannot be planned with the planned outputs in `upstreams`.
    fn defer_unpreviewed(
        &mut self,
        runner: &StackRunner,
        upstreams: &Upstreams,
        cause: CannotPreview,
    ) -> Result<(), Failure> {
        let mut producers: Vec<&str> = upstreams.values().map(|planned| &*planned.stack).collect();
        if producers.is_empty() {
            producers.push("the units that it depends on");
        }
        let sentence = |name| format!("it cannot be planned with the new outputs of {name}: {}", cause.0);
        self.defer_valid(runner, producers.into_iter().map(sentence).collect())
    }

    /// Defers a stack that is not planned at all, if it passes `validate`. Broken code is still a failure.
    fn defer_valid(&mut self, runner: &StackRunner, waits_for: Vec<String>) -> Result<(), Failure> {
        if runner.unit.is_none() {
            runner.with_variables_if_needed(|variables| runner.client().run("validate", variables, &[]))?;
        }
        self.defer(waits_for)
    }

    /// Notes the program, the providers and the state that the stack is planned with.
    fn set_setup(&mut self, runner: &StackRunner, prepared: &PreparedStack) {
        self.setup.command = program_name(&runner.program);
        self.setup.program = self.setup.command.clone();
        self.setup.providers = prepared.initialised.providers.clone();
        self.setup.state = Some(prepared.effective_state().seen.clone());
        if let MoveStatus::Pending(_) = prepared.state_move {
            self.setup.moves_to = Some(prepared.state.seen.clone());
        }
        self.volatile = runner.settings.volatile.clone();
        if prepared.initialised.lacks_workspace && self.setup.moves_to.is_none() {
            self.notes.push("its workspace does not exist yet, so its state is empty".to_owned());
        }
    }

    /// Notes the changing outputs of other stacks that this one uses.
    fn set_upstreams(
        &mut self,
        planner: &Planner,
        position: Position,
        runner: &StackRunner,
        upstreams: &Upstreams,
    ) {
        self.previewed_with = upstreams.values().map(|planned| planned.stack.clone()).collect();
        for producer in planner.producers(position) {
            let Some(planned) = upstreams.get(&producer.id) else { continue };
            for output in planned.changed_among(producer.read.used.as_deref()) {
                if !self.upstream.iter().any(|known| known.stack == planned.stack && known.output == *output)
                {
                    self.upstream.push(Upstream {
                        stack: planned.stack.clone(),
                        output: output.clone(),
                        is_known: !planned.is_unknown(output),
                        addresses: Vec::new(),
                    });
                }
            }
        }
        self.set_effects(runner, upstreams);
    }

    /// Notes for each changing output which of this stack's changes it leads to.
    fn set_effects(&mut self, runner: &StackRunner, upstreams: &Upstreams) {
        if self.upstream.is_empty() {
            return;
        }
        let effects = OutputEffects::new(runner);
        let changed = self.changes.addresses();
        for upstream in &mut self.upstream {
            let Some((&id, planned)) = upstreams.iter().find(|(_, it)| it.stack == upstream.stack) else {
                continue;
            };
            let reached = effects.of(id, planned, &upstream.output);
            let addresses = changed.iter().map(|(address, _)| address);
            upstream.addresses = addresses.filter(|address| reached.includes(address)).cloned().collect();
            self.has_unknown_provider |= !upstream.is_known && reached.includes_a_provider();
        }
    }

    /// Takes over the changes and the status from a plan that has succeeded, and adds the notes that it calls for.
    fn set_changes(
        &mut self,
        planner: &Planner,
        target: &DeployTarget,
        runner: &StackRunner,
        prepared: &PreparedStack,
        planned: PlanResult,
    ) {
        let current = prepared.effective_state().file.as_ref();
        let is_idle = planned.changes.is_empty() && self.setup.moves_to.is_none();
        self.status = if is_idle { Status::Unchanged } else { Status::Changed };
        self.new_outputs = planned.changes.changed_outputs();
        self.new_outputs.retain(|name| current.is_none_or(|file| !file.outputs.contains_key(name)));
        if self.status == Status::Changed
            && planner.is_read(target)
            && let Some(saved) = &planned.saved
        {
            let state = runner.state_location().default_state();
            let mut outputs = PlannedOutputs::new(target.name.clone(), state, current, saved);
            outputs.has_state &= self.setup.moves_to.is_none();
            self.outputs = Some(Arc::new(outputs));
        }
        if let Some(program) = planned.program {
            self.setup.program = program.name.to_owned();
            self.setup.program_version = program.version;
        }
        self.setup.modules = planned.modules;
        self.setup.objects = planned.saved.iter().flat_map(|saved| RealObject::all_in(&saved.plan)).collect();
        if planned.is_narrowed_by_unit {
            self.notes.push(
                "the unit's own arguments leave resources out of this plan, so it stays pending".to_owned(),
            );
        }
        if planned.changes.hides_old_values() {
            self.notes.push(
                "its old values are hidden, since its state may hold a former secret of another stack, which the record cannot place; a whole apply ends this"
                    .to_owned(),
            );
        }
        let uses_the_time =
            || runner.local_modules().iter().any(|module| module.mentions(&["plantimestamp("]));
        if !planned.changes.is_empty() && uses_the_time() {
            self.notes.push(
                "`plantimestamp()` has another value when `apply` plans again, so each attribute that shows it must be named in `volatile`"
                    .to_owned(),
            );
        }
        self.changes = planned.changes;

        self.warnings = planned.warnings;
        self.variables = planned.variables;
    }

    /// The plan as the review shows and keeps it, with `secrets` masked.
    pub fn masked(&self, secrets: &Secrets, hasher: &ChangeHasher) -> StackPlan {
        let hide_all = |texts: &[String]| texts.iter().map(|text| secrets.hide_in(text)).collect();
        let mut upstream = self.upstream.clone();
        for address in upstream.iter_mut().flat_map(|upstream| &mut upstream.addresses) {
            *address = secrets.hide_address(address);
        }
        let hide = |it: &PolicyFinding| PolicyFinding { message: secrets.hide_in(&it.message), ..it.clone() };
        let mut setup = self.setup.clone();
        setup.hash_variables(&self.variables, hasher);
        setup.objects = setup.objects.iter().filter_map(|object| object.masked(secrets)).collect();
        let locations = setup.state.as_ref().zip(setup.moves_to.as_ref());
        let state_move = locations.map(|(from, to)| StateMove { from: from.to_string(), to: to.to_string() });
        StackPlan {
            status: self.status,
            changes: self.changes.mask(secrets, hasher, &self.volatile),
            error: self.error.as_deref().map(|error| secrets.hide_in(error)),
            warnings: hide_all(&self.warnings),
            notes: hide_all(&self.notes),
            waits_for: hide_all(&self.waits_for),
            policies: self.policies.iter().map(hide).collect(),
            upstream,
            state_move,
            setup,
            ..StackPlan::default()
        }
    }
}
