//! The steps that `run` and `script run` share: check, select, order, plan, execute, report.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{MOST_AT_ONCE, RunFlags, summary};
use crate::analysis::changes::WorkingTree;
use crate::analysis::deployments::{Deployment, Deployments, EnvMode};
use crate::analysis::select::{Direction, Selection, Selector};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Disk;
use crate::base::git::Repository;
use crate::base::path::ProjectPath;
use crate::base::process::{self, Grouping};
use crate::cli::activity::Activity;
use crate::cli::console::{StackConsole, cannot_relay};
use crate::cli::{Context, Outcome, cloud};
use crate::codegen::project::{Project, Stack};
use crate::deploy::run::{
    Checkout, Executor, Local, OnFailure, Report, Runner, Safeguard, Safeguards, TaskBuilder,
};
use crate::deploy::run::{InputHashes, Origin, StackReport, Task};
use crate::language::eval::Evaluator;
use crate::language::syntax::Expr;

pub(in crate::cli) struct Session<'a> {
    cx: &'a Context,
    flags: &'a RunFlags,
    on_failure: OnFailure,
    origin: Origin,
    safeguards: Safeguards<'a>,
    pub selection: Selection<'a>,
    /// The entries of a resumed report for the stacks that do not run again.
    carried_over: Vec<StackReport>,
    /// Empty unless a report is read or written.
    inputs: InputHashes,
    /// Holds the base's files, for `--deleted`.
    _checkout: Option<Checkout>,
}

impl<'a> Session<'a> {
    /// Selects the stacks, if the safeguards allow a run. `command` has the words of `run`, and none for a script.
    pub fn start(
        cx: &'a Context,
        flags: &'a RunFlags,
        origin: Origin,
        command: Vec<Expr>,
    ) -> Result<Self, Diagnostics> {
        let needs_flag =
            || Diagnostic::error("`--skip-dependents` must be used together with `--continue-on-error`");
        let on_failure = flags.on_failure().ok_or_else(needs_flag)?;
        if flags.no_recursive && flags.selection.deleted {
            return Err(Diagnostic::error("`--deleted` cannot be used together with `--no-recursive`").into());
        }
        let mut selector = flags.selection.selector(cx)?;
        let criteria = &mut selector.criteria;
        criteria.command = command;
        (criteria.follows_wants, criteria.by_deployment, criteria.consent) =
            (true, true, Some(flags.consent.consent()));
        let project = cx.project()?;
        let safeguards = Safeguards::new(project, &flags.safeguards.disabled(cx))?;
        safeguards.check_generated_code(&cx.current_dir(project.root())?)?;
        let (selection, _checkout) = match (flags.no_recursive, flags.selection.deleted) {
            (true, _) => (selector.select_here(project)?, None),
            (_, false) => (selector.select_existing(project)?, None),
            (_, true) => in_checkout(cx, &selector.deleted(project)?, project)?,
        };
        selection.all.refuse_shared_state(&selection.stacks())?;
        let mut session = Self {
            cx,
            flags,
            on_failure,
            origin,
            safeguards,
            selection,
            carried_over: Vec::new(),
            inputs: InputHashes::default(),
            _checkout,
        };
        session.check_git(&selector)?;
        session.prepare_reports(&selector.tree)?;
        Ok(session)
    }

    /// Also notes the commit.
    fn check_git(&mut self, selector: &Selector) -> Result<()> {
        let safeguards = &self.safeguards;
        let repository = selector.tree.root.is_git.then(|| Repository::open(&selector.tree.root.dir));
        let head = repository.as_ref().and_then(|repository| repository.resolve("HEAD"));
        let Some((repository, head)) = repository.zip(head) else { return Ok(()) };
        self.origin.commit = Some(head.to_string());
        let checks_files = safeguards.is_on(Safeguard::Untracked) || safeguards.is_on(Safeguard::Uncommitted);
        // Terramate lets these two pass, and pipelines rely on that.
        if checks_files && !self.flags.dry_run && !self.flags.no_recursive {
            let reports = [&self.flags.report, &self.flags.resume].map(|file| self.located(file));
            let is_report =
                |file: &ProjectPath| reports.contains(&Some(file.to_host(&selector.tree.root.dir)));
            let status = selector.tree.status()?;
            let [untracked, uncommitted] = [&status.untracked, &status.uncommitted]
                .map(|files| files.iter().filter(|file| !is_report(file)).collect::<Vec<_>>());
            safeguards.check_files(&untracked, &uncommitted)?;
        }
        safeguards.check_remote(&repository)
    }

    fn located(&self, file: &Option<PathBuf>) -> Option<PathBuf> {
        file.as_ref().map(|file| crate::base::path::clean(&self.cx.working_dir.join(file)))
    }

    /// Notes the inputs of each stack for `--report`, and narrows the selection for `--resume`.
    fn prepare_reports(&mut self, tree: &WorkingTree) -> Result<(), Diagnostics> {
        let files = [&self.flags.report, &self.flags.resume].map(|file| self.located(file));
        if files.iter().all(Option::is_none) {
            return Ok(());
        }
        let earlier = self.located(&self.flags.resume).map(|file| Report::read(&file)).transpose()?;
        if let Some(earlier) = &earlier {
            earlier.origin.refuse_other_work(&self.origin)?;
            self.origin.untracked = earlier.origin.untracked.clone();
        } else if tree.root.is_git {
            self.origin.untracked = tree.status()?.untracked.iter().map(ToString::to_string).collect();
        }
        // The code of a removed stack is that of the base.
        if !self.flags.selection.deleted {
            let inside =
                files.iter().flatten().filter_map(|file| ProjectPath::from_host(&tree.root.dir, file));
            self.inputs = InputHashes::new(&self.selection, &self.origin, tree, &Vec::from_iter(inside))?;
        }
        if let Some(earlier) = earlier {
            let (carried_over, warnings) = earlier.resume(&self.origin, &self.inputs, &mut self.selection)?;
            self.cx.report(warnings);
            self.carried_over = carried_over;
        }
        Ok(())
    }

    /// The one place that decides where commands run.
    fn executor(&self) -> Box<dyn Executor + 'a> {
        if let Some(remote) = self.flags.remote.executor(self.selection.project(), self.cx) {
            return remote;
        }
        Box::new(Local { root: self.selection.project().root().to_owned() })
    }

    pub fn execute(
        self,
        tasks: impl Fn(&Stack, &mut Evaluator) -> Result<Vec<Task>, Diagnostics> + Sync,
    ) -> Outcome {
        let Self { cx, flags, .. } = self;
        let is_reversed = flags.reverse || flags.selection.deleted;
        let mut order =
            self.selection.order(if is_reversed { Direction::Reverse } else { Direction::Forward })?;
        cx.report(std::mem::take(&mut order.warnings));
        let task_builder = TaskBuilder::new(self.selection.project(), flags.target.target());
        let runs = task_builder.plan(&order.deployments, tasks)?;
        if flags.target.is_used() || runs.iter().flat_map(|run| &run.tasks).any(|task| task.mentions_cloud) {
            cx.report(cloud::ignored_warning());
        }
        // Whether a removed stack's state is its own has been asked when it was selected.
        if !flags.selection.deleted {
            self.safeguards.check_shared_state(&self.selection.all, &order.deployments, &runs)?;
            self.safeguards.check_deployments(&order.deployments, &runs)?;
        }
        let executor = self.executor();
        executor.prepare(&order.deployments)?;
        // Even a run that is killed leaves a report to resume from, and a bad path shows before any work.
        if self
            .located(&flags.report)
            .is_some_and(|file| file.symlink_metadata().ok().is_none_or(|file| file.is_file()))
        {
            self.write_report(&order.deployments.iter().map(StackReport::skipped).collect::<Vec<_>>())?;
        }
        process::pass_on_stops(Grouping::Apart.unless_on_terminal())?;
        let runner = Runner {
            all: &self.selection.all,
            task_builder: &task_builder,
            executor: &*executor,
            threads: flags.parallel.min(MOST_AT_ONCE),
            on_failure: self.on_failure,
            is_dry: flags.dry_run,
            detects_changes: flags.detailed_exit_code,
        };
        let console = |deployment: &Deployment| {
            StackConsole::new(cx, deployment, flags.output, flags.parallel > 1, flags.dry_run)
        };
        let reports = if flags.parallel > 1 && !flags.dry_run {
            Activity::during(cx, "running", |activity| {
                runner.run(&order, &runs, |deployment| console(deployment).shown_in(activity))
            })
        } else {
            runner.run(&order, &runs, console)
        };
        if !flags.dry_run {
            summary::show(cx, &reports);
        }
        self.write_report(&reports)?;
        if process::stop_requests() > 0 {
            return Err(Diagnostic::error("the run was interrupted").into());
        }
        if let Some(cause) = process::lost_output() {
            return Err(cannot_relay(cause).into());
        }
        Ok(summary::exit_code(&reports))
    }

    fn write_report(&self, reports: &[StackReport]) -> Result<()> {
        let Some(file) = self.located(&self.flags.report) else { return Ok(()) };
        let mut entries = self.carried_over.clone();
        for report in reports {
            entries.push(StackReport { inputs: self.inputs.of(&report.name()).cloned(), ..report.clone() });
        }
        Report::new(self.origin.without_secrets()?, entries).write(&file)
    }
}

/// The same selection in a temporary copy of the base, where the removed stacks still are.
fn in_checkout<'a>(
    cx: &'a Context,
    removed: &Selection,
    now: &'a Project,
) -> Result<(Selection<'a>, Option<Checkout>), Diagnostics> {
    let Some(base) = removed.base.as_ref().filter(|_| !removed.chosen.is_empty()) else {
        return Ok((Selection::new(Deployments::plain(now), Vec::new()), None));
    };
    let checkout = Checkout::new(removed, base)?;
    let all = Deployments::new(cx.load(Arc::new(Disk::new(&checkout.dir)))?, EnvMode::Unknown)?;
    let names: FxHashSet<_> = removed.deployments().map(ToString::to_string).collect();
    let chosen = all.iter().filter(|it| names.contains(&it.to_string())).map(|it| it.id).collect();
    Ok((Selection::new(all, chosen), Some(checkout)))
}
