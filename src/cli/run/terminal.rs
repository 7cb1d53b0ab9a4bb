//! Connects a run to the command line: it turns flags into options, and shows what happens.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{RunFlags, summary};
use crate::analysis::deployments::Deployment;
use crate::analysis::select::Order;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Disk;
use crate::base::path;
use crate::cli::activity::Activity;
use crate::cli::console::{ConsoleOptions, StackConsole, check_completed};
use crate::cli::{Context, Outcome, cloud};
use crate::codegen::project::Project;
use crate::deploy::run::{Executor, Origin, RunHost, RunOptions, RunSession, Runner, StackReport, StackRun};
use crate::language::syntax::Expr;

/// The command line, as the host of `run` or `script run`.
pub(in crate::cli) struct RunTerminal<'a> {
    pub cx: &'a Context,
    pub flags: &'a RunFlags,
}

impl RunTerminal<'_> {
    /// Checks the flags, and selects the stacks. `command` has the words of `run`, and none for a script.
    pub fn start(&self, origin: Origin, command: Vec<Expr>) -> Result<RunSession<'_>, Diagnostics> {
        let options = self.options()?;
        let mut selector = self.flags.selection.selector(self.cx)?;
        selector.criteria.set_for_running(self.flags.consent.consent(), command);
        RunSession::start(self.cx.project()?, &selector, options, origin, self)
    }

    /// The exit status of a run that has ended with `reports`.
    pub fn outcome(reports: &[StackReport]) -> Outcome {
        check_completed(Diagnostic::error("the run was interrupted"))?;
        Ok(summary::exit_code(reports))
    }

    /// The options that the flags give. Fails for flags that do not go together.
    fn options(&self) -> Result<RunOptions<'_>, Diagnostic> {
        let flags = self.flags;
        let Some(on_failure) = flags.on_failure() else {
            return Err(Diagnostic::error(
                "`--skip-dependents` must be used together with `--continue-on-error`",
            ));
        };
        if flags.no_recursive && flags.selection.deleted {
            return Err(Diagnostic::error("`--deleted` cannot be used together with `--no-recursive`"));
        }
        let absolute = |file: &PathBuf| path::clean(&self.cx.working_dir.join(file));
        Ok(RunOptions {
            no_recursive: flags.no_recursive,
            is_dry: flags.dry_run,
            is_reversed: flags.reverse,
            threads: flags.parallel,
            on_failure,
            detects_changes: flags.detailed_exit_code,
            report: flags.report.as_ref().map(absolute),
            resume: flags.resume.as_ref().map(absolute),
            disabled_safeguards: flags.safeguards.disabled(self.cx),
            target: flags.target.target(),
        })
    }
}

impl RunHost for RunTerminal<'_> {
    fn report(&self, warnings: Diagnostics) {
        self.cx.report(warnings);
    }

    fn load(&self, dir: &Path) -> Result<&Project, Diagnostics> {
        self.cx.load(Arc::new(Disk::new(dir)))
    }

    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>> {
        self.flags.remote.executor(project, self.cx)
    }

    fn evaluated(&self, runs: &[StackRun]) {
        let mentions_cloud = runs.iter().flat_map(|run| &run.tasks).any(|task| task.mentions_cloud);
        if mentions_cloud || self.flags.target.is_used() {
            self.cx.report(cloud::ignored_warning());
        }
    }

    fn show_run(&self, runner: &Runner, order: &Order, runs: &[StackRun]) -> Vec<StackReport> {
        let cx = self.cx;
        let options = ConsoleOptions {
            mode: self.flags.output,
            is_parallel: self.flags.parallel > 1,
            is_dry: self.flags.dry_run,
        };
        let console = |deployment: &Deployment| StackConsole::new(cx, deployment, options);
        let reports = if options.is_parallel && !options.is_dry {
            Activity::during(cx, "running", |activity| {
                runner.run(order, runs, |deployment| console(deployment).shown_in(activity))
            })
        } else {
            runner.run(order, runs, console)
        };
        if !options.is_dry {
            summary::show(cx, &reports);
        }
        reports
    }
}
