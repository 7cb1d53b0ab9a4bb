//! Applying one stack: plan it again, hold that plan against the review, apply it, and check the state afterwards.

use std::collections::BTreeMap;
use std::io::Write;

use super::recorder::{Ending, StateNote, Work};
use super::{Applier, Outcome};
use crate::analysis::changes::{Attempt, StateSeen};
use crate::analysis::terraform::without_keys;
use crate::base::diagnostic::Diagnostic;
use crate::base::graph::Position;
use crate::base::process::{self, Output};
use crate::deploy::client::{Failure, StateFile, document_in};
use crate::deploy::guards::Guard;
use crate::deploy::preview::Upstreams;
use crate::deploy::review::{Action, Allowance, MaskingWriter, RawChanges, StackPlan, differences};
use crate::deploy::run::{Observer, Task};
use crate::deploy::runner::Runner;
use crate::deploy::stack_plan::{NewState, Opened, Planned, SavedPlan};
use crate::deploy::state::State;
use crate::deploy::state_move::MoveFinding;
use crate::deploy::targets::Target;
use crate::deploy::terragrunt;

/// Why a stack was not applied.
enum Stop {
    /// Nothing was touched, since the stack could not be planned.
    Unplanned(Failure),
    /// Nothing was touched, since the plan is not the reviewed one. The lines say how.
    Refused(Vec<String>),
    /// Nothing was touched, since a policy does not pass the plan.
    AgainstPolicy(Vec<String>),
    /// The state could not be copied, so the old one is still the one that counts.
    Unmoved(Failure),
    Unrecorded(Diagnostic),
    /// Terraform has begun to apply, and the record knows how it ended.
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Unplanned(failure.into())
    }
}

/// One stack on its way through the apply.
struct StackApply<'a> {
    applier: &'a Applier<'a>,
    target: &'a Target<'a>,
    reviewed: &'a StackPlan,
    runner: Runner<'a>,
    work: Work<'a>,
    allowance: Allowance,
}

impl Applier<'_> {
    pub(super) fn apply_stack(&self, position: Position) -> Outcome {
        let target = &self.targets.list[position];
        let name = &target.name;
        let mut observer = self.session.host.observer(target.deployment);
        let (outcome, error) = match self.try_stack(position, &mut *observer) {
            Ok(outcome) => return outcome,
            Err(Stop::Unplanned(_)) if process::stop_requests() > 0 => return Outcome::Skipped,
            Err(Stop::Unplanned(failure)) => {
                self.recorder.note_untouched(target, Attempt::Failed);
                (
                    Outcome::Failed,
                    Diagnostic::error(format!("{name} cannot be planned")).note(failure.to_string()),
                )
            }
            Err(Stop::Refused(lines)) => {
                self.recorder.note_untouched(target, Attempt::Refused);
                let error = Diagnostic::error(format!("the plan of {name} is not the one that was reviewed"));
                (
                    Outcome::Refused,
                    error.note(lines.join("\n")).hint("it stays pending, so plan and review it again"),
                )
            }
            Err(Stop::AgainstPolicy(lines)) => {
                self.recorder.note_untouched(target, Attempt::Refused);
                let error = Diagnostic::error(format!("the plan of {name} does not pass its policies"));
                (
                    Outcome::Refused,
                    error
                        .note(lines.join("\n"))
                        .hint("no flag overrides a policy; change the code or the policy"),
                )
            }
            Err(Stop::Unmoved(failure)) => {
                let error = Diagnostic::error(format!("the state of {name} cannot be moved"));
                (
                    Outcome::Failed,
                    error.note(failure.to_string()).hint("the old state is as it was, so run `apply` again"),
                )
            }
            Err(Stop::Unrecorded(error)) => (Outcome::Failed, error.in_stack(&target.deployment.stack.dir)),
            // Terraform's own errors have been shown as they came.
            Err(Stop::Failed(failure)) => {
                (Outcome::Failed, Diagnostic::error(format!("{name}: {}", failure.message)))
            }
        };
        observer.report(self.session.secrets.mask(error).into());
        outcome
    }

    fn try_stack(&self, position: Position, observer: &mut dyn Observer) -> Result<Outcome, Stop> {
        let target = &self.targets.list[position];
        let reviewed = self.reviewed[position];
        let other_inputs = self.selector.other_inputs(self.targets.existing.analysis)?;
        let other_inputs = (!target.is_removed()).then(|| other_inputs.of(target.deployment));
        let mut stack = StackApply {
            applier: self,
            target,
            reviewed,
            runner: Runner::new(self.session, target.site, target.deployment.id)?,
            work: self.recorder.begin(target, &reviewed.basis.digest, other_inputs),
            allowance: Allowance {
                is_retry: matches!(self.earlier_attempt(target), Some(Attempt::Started | Attempt::Failed)),
                is_preview: reviewed.upstream.iter().any(|upstream| !upstream.is_known),
            },
        };
        terragrunt::check(&stack.runner)?;
        if let Some(excluded) = terragrunt::exclusion(&stack.runner)? {
            return Err(Stop::Refused(vec![format!(
                "{}, which was not so when it was planned",
                excluded.reason
            )]));
        }
        if !stack.runner.has_code() {
            stack.guard().refuse_lost_code()?;
            stack
                .work
                .end(Ending { attempt: Attempt::Applied, ..Ending::default() })
                .map_err(Stop::Unrecorded)?;
            return Ok(Outcome::Unchanged);
        }
        let mut tries = 1;
        loop {
            match stack.attempt(observer) {
                Err(Stop::Failed(failure)) if stack.runner.pause_for_retry(tries, &failure.to_string()) => {
                    stack.allowance.is_retry = true;
                    tries += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

impl StackApply<'_> {
    fn guard(&self) -> Guard<'_> {
        Guard { runner: &self.runner, target: self.target, targets: self.applier.targets }
    }

    fn attempt(&mut self, observer: &mut dyn Observer) -> Result<Outcome, Stop> {
        self.work.note_reading();
        // `plan` has asked about a new state, and the review names the one that it was given.
        let mut opened = self.guard().open(NewState::Confirmed, self.work.entry())?;
        self.move_state(&mut opened)?;
        self.refuse_if(self.reviewed.basis.other_state(&opened.state.seen))?;
        self.runner.set_inputs(&Upstreams::new())?;
        let planned = self.runner.plan(&opened, &[])?;
        self.guard().check_unseen_state(&opened.state, &planned.changes)?;
        self.check_against_review(&opened, &planned)?;
        let obstacles = self.applier.policies.judge(&self.runner, &planned)?.obstacles;
        if !obstacles.is_empty() {
            return Err(Stop::AgainstPolicy(obstacles));
        }

        let success = if (self.runner.all_arguments.is_partial() && !self.is_whole_removal())
            || planned.is_narrowed_by_unit
        {
            Attempt::Partial
        } else {
            Attempt::Applied
        };
        // This note stands if the apply is killed, or if the state cannot be read after it.
        let state_before = StateNote {
            seen: opened.state.seen.clone(),
            secret_places: self.runner.secret_places(&opened, &opened.state, &[]),
            has_unplaced_secrets: planned.former_secrets.may_be_unknown
                || (planned.former_secrets.gets_new_ones && !planned.changes.is_empty()),
        };
        let mut ending = Ending { attempt: success, state: Some(state_before.clone()), ..Ending::default() };
        if planned.changes.is_empty() {
            // Applying an empty plan still writes the state: with a new encryption key, or new dependencies.
            if let Some(saved) = planned.saved.as_ref().filter(|_| opened.state.file.is_some()) {
                self.write_state(&opened, &planned, saved, &mut ending)?;
            }
            self.work.end(ending).map_err(Stop::Unrecorded)?;
            return Ok(if self.reviewed.basis.moves_to.is_some() {
                Outcome::Applied
            } else {
                Outcome::Unchanged
            });
        }
        let saved = planned.saved.as_ref().ok_or_else(|| Failure::new("the plan was not saved"))?;
        self.work.start(state_before, &planned.changes).map_err(Stop::Unrecorded)?;
        observer.starting(&Task {
            command: vec![self.runner.command().into(), "apply".into()],
            ..Task::default()
        });
        let output = observer.output().ok_or_else(|| Failure::new("there is nowhere to show the output"));
        let applied = output.and_then(|output| self.run_apply(saved, output));
        let outcome = self.confirm(&opened, &planned, applied, &mut ending);
        self.work.end(ending).map_err(Stop::Unrecorded)?;
        outcome.map(|()| Outcome::Applied).map_err(Stop::Failed)
    }

    /// Copies a state that is still in its old place, if the review has shown that very move.
    fn move_state(&mut self, opened: &mut Opened) -> Result<(), Stop> {
        let pending = match std::mem::replace(&mut opened.moving, MoveFinding::Nothing) {
            MoveFinding::Nothing | MoveFinding::NothingToMove => return Ok(()),
            MoveFinding::AlreadyCopied(old) => {
                self.work.leave_behind(old.seen);
                return Ok(());
            }
            MoveFinding::Pending(pending) => pending,
        };
        let basis = &self.reviewed.basis;
        let old = &pending.old.seen;
        let is_reviewed =
            basis.state.as_ref().is_some_and(|it| it.is_in_same_place(old) && it.has_same_lineage(old));
        if !is_reviewed || basis.moves_to.as_ref().is_none_or(|to| !to.is_in_same_place(&opened.state.seen)) {
            let line = format!(
                "its state would move from {old} to {}, which the review does not show",
                opened.state.seen
            );
            return Err(Stop::Refused(vec![line]));
        }
        self.work.start_copy(old, &opened.state.seen).map_err(Stop::Unrecorded)?;
        opened.state = self.guard().carry_out(&pending, &opened.initialised).map_err(Stop::Unmoved)?;
        self.work.leave_behind(pending.old.seen);
        Ok(())
    }

    /// A removed stack is planned with `-destroy` anyway, so that flag leaves nothing of it out.
    fn is_whole_removal(&self) -> bool {
        let flags = self.runner.all_arguments.flags();
        self.target.is_removed()
            && flags.iter().all(|flag| !flag.is_one_of(&["target", "target-file", "exclude", "exclude-file"]))
            && flags.has("destroy")
    }

    fn refuse_if(&self, lines: Vec<String>) -> Result<(), Stop> {
        if lines.is_empty() { Ok(()) } else { Err(Stop::Refused(lines)) }
    }

    fn check_against_review(&self, opened: &Opened, planned: &Planned) -> Result<(), Stop> {
        let basis = &self.reviewed.basis;
        let request = self.applier.request;
        let sealer = request.review.sealer_of(self.reviewed);
        let secrets = self.applier.session.secrets.known();
        let mut lines = Vec::new();
        if !(planned.changes.is_empty() && self.was_applied_by_another_review(&opened.state.seen)) {
            lines = differences(&self.reviewed.changes, &planned.changes, &self.allowance, &secrets, sealer);
        }
        if let Some(program) = &planned.program {
            lines.extend(basis.other_program(program.name, &program.version));
        }
        lines.extend(basis.other_providers(&opened.initialised.providers));
        lines.extend(basis.other_modules(&planned.modules));
        lines.extend(basis.other_variables(&planned.variables, sealer));
        // The review file says what was approved, but only the plan itself says what is about to happen.
        let destroys =
            planned.changes.needing_consent_beyond(&self.reviewed.changes, &self.allowance, sealer);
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
            self.reviewed.basis.state.as_ref().is_some_and(|then| state.serial > then.serial);
        let is_settled = match self.target.entry {
            Some(entry) => {
                entry.attempt == Attempt::Applied
                    && entry.digest.as_ref() == Some(&self.reviewed.basis.digest)
            }
            None => self.target.is_removed() && state.resources == 0,
        };
        has_been_written && is_settled
    }

    /// Applies a plan that changes nothing, out of sight.
    fn write_state(
        &mut self,
        opened: &Opened,
        planned: &Planned,
        saved: &SavedPlan,
        ending: &mut Ending,
    ) -> Result<(), Stop> {
        let output = Output { stdout: &mut std::io::sink(), stderr: &mut std::io::sink() };
        let applied = self.run_apply(saved, output);
        let Err(mut failure) = self.confirm(opened, planned, applied, ending) else {
            return Ok(());
        };
        self.work.end(std::mem::take(ending)).map_err(Stop::Unrecorded)?;
        failure.message = failure.to_string();
        Err(Stop::Failed(failure))
    }

    fn run_apply(&self, saved: &SavedPlan, output: Output) -> Result<(), Failure> {
        let runner = &self.runner;
        let session = runner.session;
        let mut arguments = runner.all_arguments.limits();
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
                let complaint = String::from_utf8_lossy(&stderr.kept).into_owned();
                Err(runner.with_unlock_hint(Failure { complaint, ..failure }))
            }
        }
    }

    /// Reads the state after an apply, and lets it decide how the attempt has ended.
    fn confirm(
        &self,
        opened: &Opened,
        planned: &Planned,
        applied: Result<(), Failure>,
        ending: &mut Ending,
    ) -> Result<(), Failure> {
        let runner = &self.runner;
        let after = runner.with_extra_time(|| runner.retrying(|| runner.read_state(&opened.initialised)));
        let mut outcome = applied;
        match &after {
            Ok(state) => {
                outcome = outcome.and_then(|()| check_effect(&planned.changes, &opened.state, state));
                // After a whole apply each value comes from the present code, whose secrets are known without the record.
                let is_whole = outcome.is_ok() && ending.attempt == Attempt::Applied;
                let outdated: &[String] = if is_whole { &planned.former_secrets.outdated } else { &[] };
                ending.state = Some(StateNote {
                    seen: state.seen.clone(),
                    secret_places: runner.secret_places(opened, state, outdated),
                    has_unplaced_secrets: planned.former_secrets.may_be_unknown && !is_whole,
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
            ending.unsaved_serial = Some(unsaved.max(opened.state.seen.serial + 1));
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

/// Checks that the state has gained and lost as many objects of each resource as the plan said.
fn check_effect(changes: &RawChanges, before: &State, after: &State) -> Result<(), Failure> {
    let count = |state: &State| {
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
