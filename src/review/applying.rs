//! Plans each stack again, and applies that plan only if it is the reviewed one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::planning::{has_flag, is_partial};
use super::recorder::Subject;
use super::workbench::{Bench, text_of};
use super::{Allowance, PlanKind, RawChanges, Review, differences};
use super::{Arguments, Recorder, StackPlan, Status, Workbench};
use crate::changes::{Attempt, Identity};
use crate::deployments::Deployment;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::graph::{self, Earlier, Position};
use crate::process;
use crate::run::{Observer, Task};
use crate::select::Order;
use crate::terragrunt::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Applied,
    /// It had nothing to do, or nothing left.
    Unchanged,
    /// It stays pending for the next review, which is no failure.
    Deferred,
    /// Its plan is not the reviewed one.
    Refused,
    Failed,
    /// It never started, since something before it went wrong.
    Skipped,
}

impl Outcome {
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Refused | Self::Failed | Self::Skipped)
    }
}

/// Each by its name, in order.
pub(crate) type Outcomes = Vec<(String, Outcome)>;

/// For the stacks of one project: the working tree's, or an earlier commit's.
pub(crate) struct Applier<'a> {
    pub workbench: &'a Workbench<'a>,
    pub order: &'a Order<'a>,
    /// By the name of each of the order's deployments.
    pub reviewed: FxHashMap<String, &'a StackPlan>,
    pub arguments: Arguments,
    /// Those of the review, without what a removal adds.
    pub is_partial: bool,
    pub recorder: &'a Recorder<'a>,
    pub review: &'a Review,
}

impl<'a> Applier<'a> {
    /// Initialises each stack, and refuses if any gets other providers than it was planned with.
    pub fn check_providers(&self) -> Result<(), Diagnostics> {
        self.workbench.check(&self.order.deployments)?;
        let errors = Mutex::new(Vec::new());
        self.order.schedule.run(self.workbench.setup.threads, |place, _| {
            let (deployment, reviewed) = self.at(place);
            if reviewed.status == Status::Deferred
                || !self.workbench.has_code(deployment)
                || self.is_done(deployment, reviewed)
            {
                return graph::Outcome::Passed;
            }
            let initialised = self.workbench.bench(deployment, &self.arguments.0);
            let error = match initialised
                .and_then(|bench| self.workbench.init(&bench).map_err(|error| bench.secrets.hide_in(&error)))
            {
                Err(error) => {
                    Some(Diagnostic::error(format!("{deployment} cannot be initialised")).note(error))
                }
                // A provider that only the state needed is gone once its resources are.
                Ok(now) => now
                    .providers
                    .iter()
                    .find(|(address, version)| reviewed.basis.providers.get(*address) != Some(version))
                    .map(|(address, version)| {
                        let was = reviewed.basis.providers.get(address).map_or("none", String::as_str);
                        let error = Diagnostic::error(format!(
                            "{deployment} now gets {address} {version}, and was planned with {was}"
                        ));
                        error.hint("plan again; a committed lock file keeps the version")
                    }),
            };
            errors
                .lock()
                .into_iter()
                .for_each(|mut errors| errors.extend(error.clone().map(|error| (place, error))));
            graph::Outcome::Passed
        });
        process::check_stop()?;
        let mut errors = errors.into_inner().unwrap_or_default();
        errors.sort_by_key(|(place, _)| *place);
        errors.into_iter().map(|(_, error)| error).collect::<Diagnostics>().or_ok(())
    }

    /// `observe` is called as each stack starts.
    pub fn run<O: Observer>(&self, observe: impl Fn(&Deployment) -> O + Sync) -> Outcomes {
        let outcomes: Vec<OnceLock<Outcome>> =
            self.order.deployments.iter().map(|_| OnceLock::new()).collect();
        let is_unrecorded = AtomicBool::new(false);
        self.order.schedule.run(self.workbench.setup.threads, |place, earlier| {
            let (deployment, reviewed) = self.at(place);
            let went_wrong =
                |other: &Position| outcomes[*other].get().is_some_and(|outcome| outcome.is_bad());
            let is_stopped = process::stop_requests() > 0
                || process::lost_output().is_some()
                || is_unrecorded.load(Ordering::SeqCst);
            let is_behind_failure = || match earlier {
                Earlier::Succeeded => false,
                Earlier::Failed => self.order.schedule.earlier_than(&[place]).iter().any(went_wrong),
                Earlier::WaveFailed => self.order.schedule.positions().any(|other| went_wrong(&other)),
            };
            let outcome = if is_stopped || is_behind_failure() {
                Outcome::Skipped
            } else {
                let mut observer = observe(deployment);
                let must_wait = earlier != Earlier::Succeeded || reviewed.status == Status::Deferred;
                self.settle(deployment, reviewed, must_wait, &mut observer).unwrap_or_else(|error| {
                    is_unrecorded.store(true, Ordering::SeqCst);
                    observer.report(error.in_stack(&deployment.stack.dir).into());
                    Outcome::Failed
                })
            };
            match outcomes[place].get_or_init(|| outcome) {
                Outcome::Applied | Outcome::Unchanged => graph::Outcome::Passed,
                _ => graph::Outcome::Failed,
            }
        });
        let outcomes = outcomes.into_iter().map(|outcome| outcome.into_inner().unwrap_or(Outcome::Skipped));
        self.order.deployments.iter().map(ToString::to_string).zip(outcomes).collect()
    }

    fn at(&self, place: Position) -> (&'a Deployment<'a>, &'a StackPlan) {
        let deployment = &self.workbench.all[self.order.deployments[place].id];
        (deployment, self.reviewed[&deployment.to_string()])
    }

    fn with_subject<T>(
        &self,
        deployment: &Deployment,
        reviewed: &StackPlan,
        work: impl FnOnce(&Subject) -> T,
    ) -> T {
        let project = self.workbench.all.project;
        match &reviewed.removed_from {
            Some(commit) => work(&Subject::Removed(
                &Identity::of(deployment, project, &Reader::new(project.listed_files())),
                commit,
            )),
            None => work(&Subject::Living(deployment.id)),
        }
    }

    /// Whether an earlier apply of this review has finished with it.
    fn is_done(&self, deployment: &Deployment, reviewed: &StackPlan) -> bool {
        let attempt =
            self.with_subject(deployment, reviewed, |subject| self.recorder.earlier_attempt(subject));
        matches!(attempt, Some(Attempt::Applied | Attempt::Partial))
    }

    /// Fails only if the record cannot be written.
    fn settle(
        &self,
        deployment: &'a Deployment<'a>,
        reviewed: &StackPlan,
        must_wait: bool,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, Diagnostic> {
        if self.is_done(deployment, reviewed) {
            return Ok(Outcome::Unchanged);
        }
        self.with_subject(deployment, reviewed, |subject| {
            if must_wait {
                return self.recorder.note_idle(subject, Attempt::Deferred).map(|()| Outcome::Deferred);
            }
            if !self.workbench.has_code(deployment) {
                return self
                    .recorder
                    .note_work(subject, Attempt::Applied, &reviewed.basis.digest, &[], 0)
                    .map(|()| Outcome::Unchanged);
            }
            match self.workbench.bench(deployment, &self.arguments.0) {
                Ok(mut bench) => self.apply(&mut bench, reviewed, subject, observer),
                Err(error) => {
                    observer.report(
                        Diagnostic::error(format!("{deployment} cannot be planned")).note(error).into(),
                    );
                    Ok(Outcome::Failed)
                }
            }
        })
    }

    fn apply(
        &self,
        bench: &mut Bench,
        reviewed: &StackPlan,
        subject: &Subject,
        observer: &mut dyn Observer,
    ) -> Result<Outcome, Diagnostic> {
        let (workbench, recorder, name) = (self.workbench, self.recorder, reviewed.name());
        let (words, read_at) = (self.arguments.with_those_of(bench), recorder.turn());
        let is_partial = self.is_partial || is_partial(&words[..words.len() - self.arguments.0.len()]);
        let success = if is_partial { Attempt::Partial } else { Attempt::Applied };
        let planned = workbench
            .init(bench)
            .and_then(|_| workbench.add_inputs(bench, false))
            .and_then(|()| workbench.plan(bench, &self.arguments.0));
        let reviewed_outputs: Vec<_> =
            reviewed.changes.outputs.iter().map(|output| output.address.clone()).collect();
        let plan = match planned {
            _ if process::stop_requests() > 0 => return Ok(Outcome::Skipped),
            Ok(Some(plan)) => plan,
            Ok(None) => {
                return recorder
                    .note_work(subject, success, &reviewed.basis.digest, &reviewed_outputs, read_at)
                    .map(|()| Outcome::Unchanged);
            }
            Err(error) => {
                observer.report(
                    Diagnostic::error(format!("{name} cannot be planned"))
                        .note(bench.secrets.hide_in(&error))
                        .into(),
                );
                return recorder.note_idle(subject, Attempt::Failed).map(|()| Outcome::Failed);
            }
        };
        let is_resumed =
            matches!(recorder.earlier_attempt(subject), Some(Attempt::Started | Attempt::Failed));
        let kind = if has_flag(&words, "refresh-only") { PlanKind::RefreshOnly } else { PlanKind::Normal };
        let now = RawChanges::of(&plan, kind);
        let allowed = Allowance { is_retry: is_resumed, ..Allowance::default() };
        let lines =
            differences(&reviewed.changes, &now, &allowed, &bench.secrets, self.review.sealer_of(reviewed));
        if !lines.is_empty() {
            let error = Diagnostic::error(format!("the plan of {name} is not the one that was reviewed"))
                .note(lines.join("\n"));
            observer.report(error.hint("it stays pending, so plan and review it again").into());
            return recorder.note_idle(subject, Attempt::Refused).map(|()| Outcome::Refused);
        }
        let outputs: Vec<_> = now.changed_outputs();
        recorder.note_work(subject, Attempt::Started, &reviewed.basis.digest, &outputs, read_at)?;
        observer.starting(&Task {
            command: vec![workbench.program(bench.deployment).into(), "apply".into()],
            ..Default::default()
        });
        let applied = process::check_stop().map_err(text_of).and_then(|()| {
            workbench.apply(
                bench,
                &plan,
                &self.arguments.0,
                observer.output().ok_or("there is nowhere to show the output")?,
            )
        });
        let (attempt, outcome) =
            if applied.is_ok() { (success, Outcome::Applied) } else { (Attempt::Failed, Outcome::Failed) };
        observer.report(
            applied.err().map(|error| Diagnostic::error(format!("{name}: {error}"))).into_iter().collect(),
        );
        recorder.note_work(subject, attempt, &reviewed.basis.digest, &outputs, read_at).map(|()| outcome)
    }
}
