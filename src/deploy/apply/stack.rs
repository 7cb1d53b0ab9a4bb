//! Applies one stack: plans it again, compares that plan with the review, applies it, and checks the state afterwards.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Applier, Outcome};
use crate::analysis::changes::{Attempt, StateSeen};
use crate::analysis::terraform::{StateFile, without_keys};
use crate::base::diagnostic::Diagnostic;
use crate::base::graph::Position;
use crate::base::process::{self, Output};
use crate::deploy::client::{Failure, document_in};
use crate::deploy::operation::targets::DeployTarget;
use crate::deploy::preview::Upstreams;
use crate::deploy::record::{AttemptEnd, RecordedState, StackRecorder};
use crate::deploy::review::{Action, MaskingWriter, RawChanges, StackPlan, Tolerance, differences};
use crate::deploy::run::{Observer, Task};
use crate::deploy::stack::guards::StateGuard;
use crate::deploy::stack::plan::{PlanResult, SavedPlan};
use crate::deploy::stack::prepare::{NewState, PreparedStack};
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::stack::state::PulledState;
use crate::deploy::stack::state_move::MoveStatus;
use crate::deploy::stack::terragrunt;

/// Why a stack was not applied.
enum NotApplied {
    /// Nothing was touched, since the stack could not be planned.
    Unplanned(Failure),
    /// Nothing was touched, since the plan is not the reviewed one. The lines say how.
    Refused(Vec<String>),
    /// Nothing was touched, since a policy does not pass the plan.
    AgainstPolicy(Vec<String>),
    /// The state could not be copied, so the old one is still the one that counts.
    Unmoved(Failure),
    /// The record could not be written, or shows another apply to a different state.
    Unrecorded(Diagnostic),
    /// Terraform has begun to apply, and the record knows how it ended.
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for NotApplied {
    fn from(failure: T) -> Self {
        Self::Unplanned(failure.into())
    }
}

/// One stack on its way through the apply.
struct StackApply<'a> {
    applier: &'a Applier<'a>,
    target: &'a DeployTarget<'a>,
    reviewed: &'a StackPlan,
    runner: StackRunner<'a>,
    stack_recorder: StackRecorder<'a>,
    tolerance: Tolerance,
}

impl Applier<'_> {
    /// Applies the target at `position`, and reports why if it is not applied.
    pub(super) fn apply_stack(&self, position: Position) -> Outcome {
        let target = &self.targets.list[position];
        let name = &target.name;
        let mut observer = self.session.host.observer(target.deployment);
        let (outcome, error) = match self.try_stack(position, &mut *observer) {
            Ok(outcome) => return outcome,
            Err(NotApplied::Unplanned(_)) if process::stop_requests() > 0 => return Outcome::Skipped,
            Err(NotApplied::Unplanned(failure)) => {
                self.recorder.record_untouched(target, Attempt::Failed);
                (
                    Outcome::Failed,
                    Diagnostic::error(format!("{name} cannot be planned")).note(failure.to_string()),
                )
            }
            Err(NotApplied::Refused(lines)) => {
                self.recorder.record_untouched(target, Attempt::Refused);
                let error = Diagnostic::error(format!("the plan of {name} is not the one that was reviewed"));
                (
                    Outcome::Refused,
                    error.note(lines.join("\n")).hint("it stays pending, so plan and review it again"),
                )
            }
            Err(NotApplied::AgainstPolicy(lines)) => {
                self.recorder.record_untouched(target, Attempt::Refused);
                let error = Diagnostic::error(format!("the plan of {name} does not pass its policies"));
                (
                    Outcome::Refused,
                    error
                        .note(lines.join("\n"))
                        .hint("no flag overrides a policy; change the code or the policy"),
                )
            }
            Err(NotApplied::Unmoved(failure)) => {
                let error = Diagnostic::error(format!("the state of {name} cannot be moved"));
                (
                    Outcome::Failed,
                    error.note(failure.to_string()).hint("the old state is as it was, so run `apply` again"),
                )
            }
            Err(NotApplied::Unrecorded(error)) => {
                (Outcome::Failed, error.in_stack(&target.deployment.stack.dir))
            }
            // Terraform's own errors have been shown as they came.
            Err(NotApplied::Failed(failure)) => {
                (Outcome::Failed, Diagnostic::error(format!("{name}: {}", failure.message)))
            }
        };
        observer.report(self.session.secrets.mask(error).into());
        outcome
    }

    /// Does the work of [`Self::apply_stack`], and tries again after an error that `retry_on` names.
    fn try_stack(&self, position: Position, observer: &mut dyn Observer) -> Result<Outcome, NotApplied> {
        let target = &self.targets.list[position];
        let reviewed = self.reviewed[position];
        let other_inputs = self.selector.other_inputs(self.targets.existing.analysis)?;
        let other_inputs = (!target.is_removed()).then(|| other_inputs.of(target.deployment));
        let mut stack = StackApply {
            applier: self,
            target,
            reviewed,
            runner: StackRunner::new(self.session, target.tree, target.deployment.id)?,
            stack_recorder: StackRecorder::new(&self.recorder, target, &reviewed.setup.digest, other_inputs),
            tolerance: Tolerance {
                is_retry: matches!(self.earlier_attempt(target), Some(Attempt::Started | Attempt::Failed)),
                is_preview: reviewed.upstream.iter().any(|upstream| !upstream.is_known),
            },
        };
        terragrunt::check(&stack.runner)?;
        if let Some(excluded) = terragrunt::exclusion(&stack.runner)? {
            return Err(NotApplied::Refused(vec![format!(
                "{}, which was not so when it was planned",
                excluded.reason
            )]));
        }
        if !stack.runner.has_code() {
            stack.guard().refuse_lost_code()?;
            stack
                .stack_recorder
                .end(AttemptEnd { attempt: Attempt::Applied, ..AttemptEnd::default() })
                .map_err(NotApplied::Unrecorded)?;
            return Ok(Outcome::Unchanged);
        }
        let mut tries = 1;
        loop {
            match stack.attempt(observer) {
                Err(NotApplied::Failed(failure))
                    if stack.runner.pause_for_retry(tries, &failure.to_string()) =>
                {
                    stack.tolerance.is_retry = true;
                    tries += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

impl StackApply<'_> {
    fn guard(&self) -> StateGuard<'_> {
        StateGuard { runner: &self.runner, target: self.target, targets: self.applier.targets }
    }

    /// Plans the stack, checks the plan, and applies it, with the record told before and after.
    fn attempt(&mut self, observer: &mut dyn Observer) -> Result<Outcome, NotApplied> {
        self.stack_recorder.mark_start_of_reads();
        // `plan` has asked about a new state, and the review names the one that it was given.
        let mut prepared = self.guard().prepare(NewState::Confirmed, self.stack_recorder.entry())?;
        self.move_state(&mut prepared)?;
        self.refuse_if(self.reviewed.setup.state_differences(&prepared.state.seen))?;
        self.runner.set_inputs(&Upstreams::new())?;
        let planned = self.runner.plan(&prepared, &[])?;
        self.guard().check_unseen_state(&prepared.state, &planned.changes)?;
        self.check_against_review(&prepared, &planned)?;
        let blockers = self.applier.policies.check_plan(&self.runner, &planned)?.blockers;
        if !blockers.is_empty() {
            return Err(NotApplied::AgainstPolicy(blockers));
        }

        let success = if (self.runner.all_arguments.is_partial() && !self.is_complete_removal())
            || planned.is_narrowed_by_unit
        {
            Attempt::Partial
        } else {
            Attempt::Applied
        };
        // The record keeps this if the apply is killed, or if the state cannot be read after it.
        let state_before = RecordedState {
            seen: prepared.state.seen.clone(),
            secret_places: self.runner.secret_places(&prepared, &prepared.state, &[]),
            has_unplaced_secrets: planned.former_secrets.may_be_unknown
                || (planned.former_secrets.gets_new_ones && !planned.changes.is_empty()),
        };
        let mut ending =
            AttemptEnd { attempt: success, state: Some(state_before.clone()), ..AttemptEnd::default() };
        if planned.changes.is_empty() {
            // Applying an empty plan still writes the state: with a new encryption key, or new dependencies.
            if let Some(saved) = planned.saved.as_ref().filter(|_| prepared.state.file.is_some()) {
                self.write_state(&prepared, &planned, saved, &mut ending)?;
            }
            self.stack_recorder.end(ending).map_err(NotApplied::Unrecorded)?;
            return Ok(if self.reviewed.setup.moves_to.is_some() {
                Outcome::Applied
            } else {
                Outcome::Unchanged
            });
        }
        let saved = planned.saved.as_ref().ok_or_else(|| Failure::new("the plan was not saved"))?;
        self.stack_recorder.start(state_before, &planned.changes).map_err(NotApplied::Unrecorded)?;
        observer.starting(&Task {
            command: vec![self.runner.command().into(), "apply".into()],
            ..Task::default()
        });
        let output = observer.output().ok_or_else(|| Failure::new("there is nowhere to show the output"));
        let applied = output.and_then(|output| self.run_apply(saved, output));
        let outcome = self.check_state_after_apply(&prepared, &planned, applied, &mut ending);
        self.stack_recorder.end(ending).map_err(NotApplied::Unrecorded)?;
        outcome.map(|()| Outcome::Applied).map_err(NotApplied::Failed)
    }

    /// Copies a state that is still in its old location, if the review has shown that very move.
    fn move_state(&mut self, prepared: &mut PreparedStack) -> Result<(), NotApplied> {
        let pending = match std::mem::replace(&mut prepared.state_move, MoveStatus::Nothing) {
            MoveStatus::Nothing | MoveStatus::NothingToMove => return Ok(()),
            MoveStatus::AlreadyCopied(old) => {
                self.stack_recorder.leave_behind(old.seen);
                return Ok(());
            }
            MoveStatus::Pending(pending) => pending,
        };
        let setup = &self.reviewed.setup;
        let old = &pending.old.seen;
        let is_reviewed =
            setup.state.as_ref().is_some_and(|it| it.is_in_same_place(old) && it.has_same_lineage(old));
        if !is_reviewed || setup.moves_to.as_ref().is_none_or(|to| !to.is_in_same_place(&prepared.state.seen))
        {
            let line = format!(
                "its state would move from {old} to {}, which the review does not show",
                prepared.state.seen
            );
            return Err(NotApplied::Refused(vec![line]));
        }
        self.stack_recorder.start_copy(old, &prepared.state.seen).map_err(NotApplied::Unrecorded)?;
        prepared.state =
            self.guard().copy_state(&pending, &prepared.initialised).map_err(NotApplied::Unmoved)?;
        self.stack_recorder.leave_behind(pending.old.seen);
        Ok(())
    }

    /// Whether `-destroy` is all that makes this a partial plan of a removed stack, which is planned with that flag
    /// anyway.
    fn is_complete_removal(&self) -> bool {
        let flags = self.runner.all_arguments.flags();
        self.target.is_removed()
            && flags.iter().all(|flag| !flag.is_one_of(&["target", "target-file", "exclude", "exclude-file"]))
            && flags.has("destroy")
    }

    /// Refuses the stack if there are any `lines` that tell of a difference from the review.
    fn refuse_if(&self, lines: Vec<String>) -> Result<(), NotApplied> {
        if lines.is_empty() { Ok(()) } else { Err(NotApplied::Refused(lines)) }
    }

    /// Refuses the stack unless its new plan and its setup are within the review, and all that it destroys has consent.
    fn check_against_review(&self, prepared: &PreparedStack, planned: &PlanResult) -> Result<(), NotApplied> {
        let setup = &self.reviewed.setup;
        let request = self.applier.request;
        let hasher = request.review.hasher_of(self.reviewed);
        let secrets = self.applier.session.secrets.known();
        let mut lines = Vec::new();
        if !(planned.changes.is_empty() && self.was_applied_by_another_review(&prepared.state.seen)) {
            lines = differences(&self.reviewed.changes, &planned.changes, &self.tolerance, &secrets, hasher);
        }
        if let Some(program) = &planned.program {
            lines.extend(setup.program_difference(program.name, &program.version));
        }
        lines.extend(setup.provider_differences(&prepared.initialised.providers));
        lines.extend(setup.module_differences(&planned.modules));
        lines.extend(setup.variable_differences(&planned.variables, hasher));
        // The review file says what was approved, but only the plan itself says what is about to happen.
        let destroys =
            planned.changes.needing_consent_beyond(&self.reviewed.changes, &self.tolerance, hasher);
        for address in destroys.iter().map(|address| secrets.hide_address(address)) {
            if lines.is_empty() && !request.consent.covers(self.target.deployment, &address) {
                lines.push(format!(
                    "it destroys or replaces {address}, which `--allow-destroy` does not cover"
                ));
            }
        }
        self.refuse_if(lines)
    }

    /// Whether the record explains why reviewed changes are no longer needed: the same code has been applied since.
    fn was_applied_by_another_review(&self, state: &StateSeen) -> bool {
        let has_been_written =
            self.reviewed.setup.state.as_ref().is_some_and(|then| state.serial > then.serial);
        let is_recorded_as_done = match self.target.entry {
            Some(entry) => {
                entry.attempt == Attempt::Applied
                    && entry.digest.as_ref() == Some(&self.reviewed.setup.digest)
            }
            None => self.target.is_removed() && state.resources == 0,
        };
        has_been_written && is_recorded_as_done
    }

    /// Applies a plan that changes nothing, without showing its output, so that Terraform writes the state again.
    fn write_state(
        &mut self,
        prepared: &PreparedStack,
        planned: &PlanResult,
        saved: &SavedPlan,
        ending: &mut AttemptEnd,
    ) -> Result<(), NotApplied> {
        let output = Output { stdout: &mut std::io::sink(), stderr: &mut std::io::sink() };
        let applied = self.run_apply(saved, output);
        let Err(mut failure) = self.check_state_after_apply(prepared, planned, applied, ending) else {
            return Ok(());
        };
        self.stack_recorder.end(std::mem::take(ending)).map_err(NotApplied::Unrecorded)?;
        failure.message = failure.to_string();
        Err(NotApplied::Failed(failure))
    }

    /// Runs `terraform apply` on the saved plan, and passes its output on with the secrets masked.
    fn run_apply(&self, saved: &SavedPlan, output: Output) -> Result<(), Failure> {
        let runner = &self.runner;
        let session = runner.session;
        let mut arguments = runner.all_arguments.flags_for_apply();
        // The cluster keeps no transcript of a command with `-json`, and no wrapper stands between us and a pod.
        if !session.options.is_remote {
            arguments.push("-json".to_owned());
        }
        // Ephemeral variables are not in the plan. Older releases refuse any variable beside one.
        let mut env = BTreeMap::new();
        if saved.plan.compares_variables() {
            arguments.extend(runner.all_arguments.variables());
        } else {
            env.insert("TF_CLI_ARGS_apply", "");
        }
        process::check_stop()?;
        let mut stdout = MaskingWriter::new(output.stdout, &session.secrets);
        let mut stderr = Tee { shown: MaskingWriter::new(output.stderr, &session.secrets), kept: Vec::new() };
        let output = Output { stdout: &mut stdout, stderr: &mut stderr };
        match runner.client().apply(&saved.file.0, &arguments, &Vec::from_iter(env), output) {
            // Terragrunt exits with 0 for a unit that it skips, and for an error that it is told to ignore.
            Ok(report) if runner.unit.is_some() && !report.has_applied => {
                Err(Failure::new("Terragrunt has ended without a complete apply"))
            }
            Ok(_) => Ok(()),
            Err(failure) => {
                let printed = String::from_utf8_lossy(&stderr.kept).into_owned();
                Err(runner.with_unlock_hint(Failure { stderr: printed, ..failure }))
            }
        }
    }

    /// Reads the state after an apply that ended as `applied`, and fills in `ending` from what the state shows.
    fn check_state_after_apply(
        &self,
        prepared: &PreparedStack,
        planned: &PlanResult,
        applied: Result<(), Failure>,
        ending: &mut AttemptEnd,
    ) -> Result<(), Failure> {
        let runner = &self.runner;
        let after = runner.with_extra_time(|| runner.retrying(|| runner.read_state(&prepared.initialised)));
        let mut outcome = applied;
        match &after {
            Ok(state) => {
                outcome = outcome.and_then(|()| check_effect(&planned.changes, &prepared.state, state));
                // After a whole apply each value comes from the present code, whose secrets are known without the record.
                let is_complete = outcome.is_ok() && ending.attempt == Attempt::Applied;
                let outdated: &[String] = if is_complete { &planned.former_secrets.outdated } else { &[] };
                ending.state = Some(RecordedState {
                    seen: state.seen.clone(),
                    secret_places: runner.secret_places(prepared, state, outdated),
                    has_unplaced_secrets: planned.former_secrets.may_be_unknown && !is_complete,
                });
            }
            // After a request to stop no command starts. The next run reads the state.
            Err(failure) => {
                let unread = || Failure::new(format!("the state cannot be read after the apply: {failure}"));
                outcome = outcome.and_then(|()| Err(unread()));
            }
        }
        if let Some(file) = runner.keep_errored_state() {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let unsaved = document_in::<StateFile>(&text).map_or(0, |(state, _)| state.serial);
            ending.unsaved_serial = Some(unsaved.max(prepared.state.seen.serial + 1));
            let message = format!(
                "Terraform could not save the state, which is now only in {}; keep that file, and push it with `state push`",
                file.display()
            );
            outcome = Err(Failure::new(message));
        }
        if outcome.is_err() {
            ending.attempt = Attempt::Failed;
        }
        outcome
    }
}

/// Fails if the state does not show the plan's changes: it was not written, or it lacks a resource that was created.
fn check_effect(changes: &RawChanges, before: &PulledState, after: &PulledState) -> Result<(), Failure> {
    let count = |state: &PulledState| {
        let mut counts = BTreeMap::<String, usize>::new();
        for object in state.file.iter().flat_map(StateFile::objects) {
            *counts.entry(without_keys(&object.resource)).or_default() += 1;
        }
        counts
    };
    let addresses = changes.addresses();
    let must_write = |action: &Action| {
        matches!(action, Action::Create | Action::Delete | Action::Forget | Action::Move | Action::Import)
    };
    let is_unwritten = after.seen.lineage == before.seen.lineage && after.seen.serial == before.seen.serial;
    let now = count(after);
    let missing = addresses.iter().find(|(address, action)| match action {
        _ if is_unwritten && must_write(action) => true,
        Action::Create | Action::Replace => after.file.is_some() && !now.contains_key(&without_keys(address)),
        _ => false,
    });
    match missing {
        Some((address, action)) => Err(Failure::new(format!(
            "the apply reported no error, but the state does not show the {} of {}",
            action.word(),
            without_keys(address)
        ))),
        None => Ok(()),
    }
}

/// Passes output on, and keeps it for `retry_on` to look at.
struct Tee<'a> {
    shown: MaskingWriter<'a>,
    kept: Vec<u8>,
}

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        const MOST_KEPT: usize = 1 << 20;
        if self.kept.len() > MOST_KEPT {
            self.kept.drain(..MOST_KEPT / 2);
        }
        self.kept.extend(bytes);
        self.shown.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.shown.flush()
    }
}
