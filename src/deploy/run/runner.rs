//! Runs the tasks of each stack, in order, until something says stop.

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnFailure {
    Stop,
    Continue,
    SkipDependents,
}

pub(crate) struct Runner<'a> {
    pub all: &'a Deployments<'a>,
    pub task_builder: &'a TaskBuilder<'a>,
    pub executor: &'a dyn Executor,
    pub threads: usize,
    pub on_failure: OnFailure,
    pub is_dry: bool,
    pub detects_changes: bool,
}

/// Shows what happens in one stack. It is dropped when the stack is done.
pub(crate) trait Observer {
    fn starting(&mut self, task: &Task);

    /// Where the next command's output goes; see [`Job::output`].
    fn output(&mut self) -> Option<Output<'_>>;

    fn report(&mut self, diagnostics: Diagnostics);
}

impl Runner<'_> {
    /// `runs` and the result match `order.deployments`. `observe` is called as each stack starts.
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
            let is_barred = match self.on_failure {
                OnFailure::Stop => has_failed.load(Ordering::SeqCst) || process::lost_output().is_some(),
                OnFailure::Continue => earlier == Earlier::WaveFailed,
                OnFailure::SkipDependents => earlier != Earlier::Succeeded,
            };
            if is_barred || process::stop_requests() > 0 {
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

    fn run_stack(
        &self,
        deployment: &Deployment,
        run: &StackRun,
        sharing: &Sharing,
        observer: &mut dyn Observer,
    ) -> StackReport {
        let (stack, start, mut report) = (deployment.stack, Instant::now(), StackReport::skipped(deployment));
        let mut tasks = run.tasks.iter().take_while(|_| process::stop_requests() == 0);
        let outcome = tasks.try_for_each(|task| -> Result<(), Diagnostics> {
            observer.starting(task);
            let mut env = run.env.clone();
            if task.shares_outputs && !self.is_dry {
                let inputs = sharing.inputs(deployment, task.mocks_on_failure)?;
                env.extend(inputs.env);
                report.mocked_inputs.extend(inputs.mocked);
                observer.report(inputs.warnings);
            }
            let (command, output) = (&task.command, observer.output());
            let job = Job { stack, deployment, command, env: &env, output };
            if self.is_dry {
                return self.executor.check(job);
            }
            report.exit_code = None;
            let code = *report.exit_code.insert(self.executor.execute(job)?);
            report.status = self.status_after(task, code, report.status)?;
            Ok(())
        });
        if process::stop_requests() > 0 {
            report.status = Status::Interrupted;
        } else if let Err(errors) = outcome {
            report.status = Status::Failed;
            observer.report(errors.in_stack(&stack.dir));
        }
        report.mocked_inputs.sort();
        report.mocked_inputs.dedup();
        StackReport { duration_seconds: start.elapsed().as_millis() as f64 / 1000.0, ..report }
    }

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
