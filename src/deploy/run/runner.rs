//! Runs the tasks of each stack in order, until one fails or terrace is asked to stop.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::sharing::Sharing;
use super::{Executor, Job, StackReport, StackRun, Status, Task, TaskBuilder};
use crate::analysis::deployments::{Deployment, Deployments};
use crate::analysis::select::Order;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::graph::{Earlier, Outcome};
use crate::base::process::{self, Output};

/// The exit code by which `terraform plan -detailed-exitcode` says that there are changes.
const HAS_CHANGES: i32 = 2;

/// What a run does after a stack has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnFailure {
    /// No further stack starts.
    Stop,
    /// All other stacks run, except those of a later wave.
    Continue,
    /// The stacks that are ordered after the failed one are skipped.
    SkipDependents,
}

/// Runs evaluated tasks in their order, on up to `threads` threads.
pub(crate) struct Runner<'a> {
    pub all: &'a Deployments<'a>,
    pub task_builder: &'a TaskBuilder<'a>,
    pub executor: &'a dyn Executor,
    pub threads: usize,
    pub on_failure: OnFailure,
    pub is_dry: bool,
    /// Whether a command's exit code 2 means that there are changes, and is no failure.
    pub detects_changes: bool,
}

/// Shows what happens in one stack. It is dropped when the stack is done.
pub(crate) trait Observer {
    /// Announces the task that is about to run.
    fn starting(&mut self, task: &Task);

    /// Where the next command's output goes; see [`Job::output`].
    fn output(&mut self) -> Option<Output<'_>>;

    /// Shows the stack's warnings or errors.
    fn report(&mut self, diagnostics: Diagnostics);
}

impl Runner<'_> {
    /// Runs each of `order.deployments`, and returns a report for each. `runs` has their tasks, in the same order.
    ///
    /// `observe` is called as each stack starts.
    pub fn run<O: Observer>(
        &self,
        order: &Order,
        runs: &[StackRun],
        observe: impl Fn(&Deployment) -> O + Sync,
    ) -> Vec<StackReport> {
        let sharing = Sharing::new(self.all, self.task_builder, self.executor);
        let reports: Vec<OnceLock<StackReport>> = runs.iter().map(|_| OnceLock::new()).collect();
        let has_failed = AtomicBool::new(false);
        order.schedule.run(self.threads, |position, earlier| {
            let must_skip = match self.on_failure {
                OnFailure::Stop => has_failed.load(Ordering::SeqCst) || process::lost_output().is_some(),
                OnFailure::Continue => earlier == Earlier::WaveFailed,
                OnFailure::SkipDependents => earlier != Earlier::Succeeded,
            };
            if must_skip || process::stop_requests() > 0 {
                return Outcome::Passed;
            }
            let stack = &order.deployments[position];
            let report = reports[position]
                .get_or_init(|| self.run_stack(stack, &runs[position], &sharing, &mut observe(stack)));
            has_failed.fetch_or(report.status == Status::Failed, Ordering::SeqCst);
            if report.status == Status::Failed { Outcome::Failed } else { Outcome::Passed }
        });
        let reports = reports.into_iter().zip(&order.deployments);
        reports
            .map(|(report, stack)| report.into_inner().unwrap_or_else(|| StackReport::skipped(stack)))
            .collect()
    }

    /// Runs the tasks of one deployment, and reports how that ended.
    fn run_stack(
        &self,
        deployment: &Deployment,
        run: &StackRun,
        sharing: &Sharing,
        observer: &mut dyn Observer,
    ) -> StackReport {
        let start = Instant::now();
        let mut report = StackReport::skipped(deployment);
        let outcome = self.run_tasks(deployment, run, sharing, observer, &mut report);
        if process::stop_requests() > 0 {
            report.status = Status::Interrupted;
        } else if let Err(errors) = outcome {
            report.status = Status::Failed;
            observer.report(errors.in_stack(&deployment.stack.dir));
        }
        report.mocked_inputs.sort();
        report.mocked_inputs.dedup();
        StackReport { duration_seconds: start.elapsed().as_millis() as f64 / 1000.0, ..report }
    }

    /// Runs the tasks one after another until one fails or a stop is requested, and keeps `report` up to date.
    fn run_tasks(
        &self,
        deployment: &Deployment,
        run: &StackRun,
        sharing: &Sharing,
        observer: &mut dyn Observer,
        report: &mut StackReport,
    ) -> Result<(), Diagnostics> {
        for task in &run.tasks {
            if process::stop_requests() > 0 {
                break;
            }
            observer.starting(task);
            let mut env = run.env.clone();
            if task.shares_outputs && !self.is_dry {
                let inputs = sharing.inputs(deployment, task)?;
                env.extend(inputs.env);
                report.mocked_inputs.extend(inputs.mocked);
                observer.report(inputs.warnings);
            }
            let output = observer.output();
            let job = Job { stack: deployment.stack, deployment, command: &task.command, env: &env, output };
            if self.is_dry {
                self.executor.check(job)?;
                continue;
            }
            // A command that cannot start must not show the exit code of the one before.
            report.exit_code = None;
            let code = self.executor.execute(job)?;
            report.exit_code = Some(code);
            report.status = self.status_after(task, code, report.status)?;
        }
        Ok(())
    }

    /// The stack's status after `task` has exited with `code`, if it was `earlier` before. A failure is an error.
    fn status_after(&self, task: &Task, code: i32, earlier: Status) -> Result<Status> {
        match code {
            HAS_CHANGES if self.detects_changes => Ok(Status::Changed),
            0 if earlier == Status::Changed => Ok(earlier),
            0 => Ok(Status::Succeeded),
            HAS_CHANGES if task.tolerates_changes => Ok(Status::Succeeded),
            _ => Err(Diagnostic::error(format!("`{}` exited with {code}", task.command.join(" ")))),
        }
    }
}
