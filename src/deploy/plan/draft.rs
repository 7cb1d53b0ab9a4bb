//! The plan of one stack, with its secrets still in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Planner;
use crate::analysis::changes::Attempt;
use crate::analysis::terraform::Secrets;
use crate::base::diagnostic::Diagnostic;
use crate::base::graph::Position;
use crate::deploy::client::Failure;
use crate::deploy::guards::Guard;
use crate::deploy::preview::{
    self, CannotPreview, Effects, NoUnitPreview, PlannedOutputs, UnitPreview, Upstreams,
};
use crate::deploy::review::{
    Basis, Object, PolicyFinding, RawChanges, Sealer, StackPlan, StateMove, Status, Upstream, Volatile,
};
use crate::deploy::runner::Runner;
use crate::deploy::settings::program_name;
use crate::deploy::stack_plan::{NewState, Opened, Planned};
use crate::deploy::state_move::MoveFinding;
use crate::deploy::targets::Target;
use crate::deploy::terragrunt;

/// It keeps only what changes, so that a large state costs memory only while it is planned.
#[derive(Default)]
pub(super) struct Draft {
    pub status: Status,
    is_excluded: bool,
    pub changes: RawChanges,
    error: Option<String>,
    warnings: Vec<String>,
    pub notes: Vec<String>,
    waits_for: Vec<String>,
    policies: Vec<PolicyFinding>,
    pub basis: Basis,
    variables: BTreeMap<String, String>,
    volatile: Volatile,
    /// The changing outputs of other stacks that it was planned with.
    pub upstream: Vec<Upstream>,
    /// The stacks whose planned outputs stood in for their states.
    pub previewed_with: Vec<String>,
    /// An unknown output reaches the settings of a provider.
    pub has_unknown_provider: bool,
    /// The outputs that it does not have yet.
    pub new_outputs: Vec<String>,
    /// Its own planned outputs, if it has changes and is read.
    pub outputs: Option<Arc<PlannedOutputs>>,
}

impl Draft {
    /// `None` for a Terragrunt unit that is excluded.
    pub fn new(planner: &Planner, position: Position) -> Option<Self> {
        let mut draft = Self::default();
        if let Err(failure) = draft.fill(planner, position) {
            draft.waits_for = planner.awaited(position, &draft, &failure);
            draft.status = if draft.waits_for.is_empty() { Status::Failed } else { Status::Deferred };
            draft.error = Some(failure.to_string());
        }
        (!draft.is_excluded).then_some(draft)
    }

    fn fill(&mut self, planner: &Planner, position: Position) -> Result<(), Failure> {
        let target = &planner.targets.list[position];
        let upstreams = planner.upstreams(position);
        let deferred = planner.deferred_producers(position);
        let mut runner = Runner::new(planner.session, target.site, target.deployment.id)?;
        if let Some(excluded) = terragrunt::exclusion(&runner)? {
            let warning = Diagnostic::warning(format!("{} is left out: {}", target.name, excluded.reason));
            planner.session.report(warning.at(&excluded.span));
            self.is_excluded = true;
            return Ok(());
        }
        terragrunt::check(&runner)?;
        self.note_unfinished_apply(target);
        if !runner.has_code() {
            Guard { runner: &runner, target, targets: planner.targets }.refuse_lost_code()?;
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
        let opened =
            Guard { runner: &runner, target, targets: planner.targets }.open(new_state, target.entry)?;
        runner.note_sensitive_outputs(opened.effective_state());
        self.take_basis(&runner, &opened);
        if let (MoveFinding::Pending(_), Some(former)) = (&opened.moving, &target.former) {
            planner.refuse_move_that_is_read(former)?;
        }
        if !target.held_by.is_empty() {
            let sentence = |name| format!("{name} used it, and is pending but not in this review");
            return self.defer(target.held_by.iter().map(sentence).collect());
        }
        if !deferred.is_empty() {
            return self.defer_valid(
                &runner,
                deferred.iter().map(|it| format!("it reads {it}, which is deferred")).collect(),
            );
        }

        let mut unknown_variables = runner.set_inputs(&upstreams)?;
        self.take_upstreams(planner, position, &runner, &upstreams);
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
        let _private_state = match &opened.moving {
            MoveFinding::Pending(pending) => Some(runner.use_copy_of(pending)?),
            MoveFinding::Nothing | MoveFinding::NothingToMove | MoveFinding::AlreadyCopied(_) => None,
        };
        let mut planned = runner.plan(&opened, &files)?;
        planned.variables.retain(|name, _| !unknown_variables.contains_key(name));
        Guard { runner: &runner, target, targets: planner.targets }
            .check_unseen_state(opened.effective_state(), &planned.changes)?;
        let verdict = planner.policies.judge(&runner, &planned)?;
        self.take_plan(planner, target, &runner, &opened, planned);
        if verdict.has_violation() {
            self.status = Status::Failed;
        }
        self.notes.extend(verdict.notes);
        self.policies = verdict.findings;
        self.take_effects(&runner, &upstreams);
        if let Some(outputs) = self.outputs.clone() {
            planner.check_readers_outside(target, &outputs, self)?;
        }
        Ok(())
    }

    fn note_unfinished_apply(&mut self, target: &Target) {
        if let Some(entry) = target.entry.filter(|entry| entry.attempt == Attempt::Started) {
            self.notes.push(format!(
                "an apply that started at {} has not reported its end; if it was killed, it may have made resources that the state lacks",
                entry.time
            ));
        }
    }

    fn defer(&mut self, waits_for: Vec<String>) -> Result<(), Failure> {
        self.status = Status::Deferred;
        self.waits_for = waits_for;
        Ok(())
    }

    fn defer_unit(
        &mut self,
        runner: &Runner,
        upstreams: &Upstreams,
        cause: NoUnitPreview,
    ) -> Result<(), Failure> {
        match cause {
            NoUnitPreview::Waits(cause) => self.defer_unpreviewed(runner, upstreams, cause),
            NoUnitPreview::Fails(failure) => Err(failure),
        }
    }

    fn defer_unpreviewed(
        &mut self,
        runner: &Runner,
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

    /// Defers a stack that is not planned at all. Broken code is still a failure.
    fn defer_valid(&mut self, runner: &Runner, waits_for: Vec<String>) -> Result<(), Failure> {
        if runner.unit.is_none() {
            runner.with_variables_if_needed(|variables| runner.client().run("validate", variables, &[]))?;
        }
        self.defer(waits_for)
    }

    fn take_basis(&mut self, runner: &Runner, opened: &Opened) {
        self.basis.command = program_name(&runner.program);
        self.basis.program = self.basis.command.clone();
        self.basis.providers = opened.initialised.providers.clone();
        self.basis.state = Some(opened.effective_state().seen.clone());
        if let MoveFinding::Pending(_) = opened.moving {
            self.basis.moves_to = Some(opened.state.seen.clone());
        }
        self.volatile = runner.settings.volatile.clone();
        if opened.initialised.lacks_workspace && self.basis.moves_to.is_none() {
            self.notes.push("its workspace does not exist yet, so its state is empty".to_owned());
        }
    }

    fn take_upstreams(
        &mut self,
        planner: &Planner,
        position: Position,
        runner: &Runner,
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
        self.take_effects(runner, upstreams);
    }

    /// Tells for each changing output which of this stack's changes it leads to.
    fn take_effects(&mut self, runner: &Runner, upstreams: &Upstreams) {
        if self.upstream.is_empty() {
            return;
        }
        let effects = Effects::new(runner);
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

    fn take_plan(
        &mut self,
        planner: &Planner,
        target: &Target,
        runner: &Runner,
        opened: &Opened,
        planned: Planned,
    ) {
        let current = opened.effective_state().file.as_ref();
        let is_idle = planned.changes.is_empty() && self.basis.moves_to.is_none();
        self.status = if is_idle { Status::Unchanged } else { Status::Changed };
        self.new_outputs = planned.changes.changed_outputs();
        self.new_outputs.retain(|name| current.is_none_or(|file| !file.outputs.contains_key(name)));
        if self.status == Status::Changed
            && planner.is_read(target)
            && let Some(saved) = &planned.saved
        {
            let state = runner.state_location().default_state();
            let mut outputs = PlannedOutputs::new(target.name.clone(), state, current, saved);
            outputs.has_state &= self.basis.moves_to.is_none();
            self.outputs = Some(Arc::new(outputs));
        }
        if let Some(program) = planned.program {
            self.basis.program = program.name.to_owned();
            self.basis.program_version = program.version;
        }
        self.basis.modules = planned.modules;
        self.basis.objects = planned.saved.iter().flat_map(|saved| Object::all_in(&saved.plan)).collect();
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

    /// What the review shows and keeps of this plan.
    pub fn masked(&self, secrets: &Secrets, sealer: &Sealer) -> StackPlan {
        let hide_all = |texts: &[String]| texts.iter().map(|text| secrets.hide_in(text)).collect();
        let mut upstream = self.upstream.clone();
        for address in upstream.iter_mut().flat_map(|upstream| &mut upstream.addresses) {
            *address = secrets.hide_address(address);
        }
        let hide = |it: &PolicyFinding| PolicyFinding { message: secrets.hide_in(&it.message), ..it.clone() };
        let mut basis = self.basis.clone();
        basis.seal_variables(&self.variables, sealer);
        basis.objects = basis.objects.iter().filter_map(|object| object.masked(secrets)).collect();
        let places = basis.state.as_ref().zip(basis.moves_to.as_ref());
        let state_move = places.map(|(from, to)| StateMove { from: from.to_string(), to: to.to_string() });
        StackPlan {
            status: self.status,
            changes: self.changes.mask(secrets, sealer, &self.volatile),
            error: self.error.as_deref().map(|error| secrets.hide_in(error)),
            warnings: hide_all(&self.warnings),
            notes: hide_all(&self.notes),
            waits_for: hide_all(&self.waits_for),
            policies: self.policies.iter().map(hide).collect(),
            upstream,
            state_move,
            basis,
            ..StackPlan::default()
        }
    }
}
