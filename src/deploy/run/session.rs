//! Carries out `run` and `script run` as whole operations: check, select, order, evaluate, execute, report.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::resume::InputHashes;
use super::{
    Checkout, Executor, Local, OnFailure, Origin, Report, Runner, Safeguard, Safeguards, StackReport,
    StackRun, Task, TaskBuilder,
};
use crate::analysis::changes::WorkingTree;
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::analysis::select::{Direction, Order, Selection, Selector, Wanted};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::git::Repository;
use crate::base::path::ProjectPath;
use crate::base::process::{self, Grouping};
use crate::codegen::project::{Project, Stack};
use crate::language::eval::Evaluator;

/// The most stacks that `run`, `plan` or `apply` work in at once.
///
/// Each command takes two threads and two open files, of which a process may usually have 1,024.
pub(crate) const MOST_AT_ONCE: usize = 256;

/// How a run goes, apart from which stacks it selects.
pub(crate) struct RunOptions<'a> {
    /// Whether to run only in the stack of the working directory.
    pub no_recursive: bool,
    pub is_dry: bool,
    pub is_reversed: bool,
    pub threads: usize,
    pub on_failure: OnFailure,
    /// Whether a command's exit code 2 means that there are changes, and is no failure.
    pub detects_changes: bool,
    /// The absolute path of the report to write.
    pub report: Option<PathBuf>,
    /// The absolute path of the report to resume from.
    pub resume: Option<PathBuf>,
    /// The keywords of `--disable-safeguards`.
    pub disabled_safeguards: Vec<&'a str>,
    /// The value of `terramate.target`.
    pub target: Option<&'a str>,
}

impl RunOptions<'_> {
    /// The reports that the run writes and reads.
    fn report_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().chain(&self.resume)
    }
}

/// What a run needs from the program that starts it.
pub(crate) trait RunHost {
    /// Shows warnings.
    fn report(&self, warnings: Diagnostics);

    /// Loads the project in `dir`, and keeps it for as long as the host lives.
    fn load(&self, dir: &Path) -> Result<&Project, Diagnostics>;

    /// The executor for the stacks of `project`. With `None` their commands run on this machine.
    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>>;

    /// Sees the tasks of all stacks, before any of them is checked or run.
    fn evaluated(&self, runs: &[StackRun]);

    /// Calls [`Runner::run`] with observers that show each stack, and returns its result.
    fn show_run(&self, runner: &Runner, order: &Order, runs: &[StackRun]) -> Vec<StackReport>;
}

/// A run whose stacks have been selected, and whose commands have not started.
pub(crate) struct RunSession<'a> {
    host: &'a dyn RunHost,
    options: RunOptions<'a>,
    origin: Origin,
    safeguards: Safeguards<'a>,
    /// The stacks to run in. A caller may narrow it before [`Self::execute`].
    pub selection: Selection<'a>,
    /// Whether the stacks are removed ones, as with `--deleted`.
    is_of_removed: bool,
    /// The entries of a resumed report for the stacks that do not run again.
    carried_over: Vec<StackReport>,
    /// The hash of each stack's inputs. It is empty unless a report is read or written.
    inputs: InputHashes,
    /// The copy of the base that removed stacks run in.
    _checkout: Option<Checkout>,
}

impl<'a> RunSession<'a> {
    /// Selects the stacks, if the safeguards allow a run.
    pub fn start(
        project: &'a Project,
        selector: &Selector,
        options: RunOptions<'a>,
        origin: Origin,
        host: &'a dyn RunHost,
    ) -> Result<Self, Diagnostics> {
        let safeguards = Safeguards::new(project, &options.disabled_safeguards)?;
        safeguards.check_generated_code(&selector.criteria.dir)?;
        let is_of_removed = matches!(selector.criteria.wanted, Wanted::Deleted);
        let (selection, checkout) = if options.no_recursive {
            (selector.select_here(project)?, None)
        } else if is_of_removed {
            in_checkout(host, &selector.deleted(project)?, project)?
        } else {
            (selector.select_existing(project)?, None)
        };
        selection.all.refuse_shared_state(&selection.stacks())?;
        let mut session = Self {
            host,
            options,
            origin,
            safeguards,
            selection,
            is_of_removed,
            carried_over: Vec::new(),
            inputs: InputHashes::default(),
            _checkout: checkout,
        };
        session.check_git(&selector.tree)?;
        session.prepare_reports(&selector.tree)?;
        Ok(session)
    }

    /// Notes the commit for the report, and checks the safeguards that need git. With no commit, nothing is checked.
    fn check_git(&mut self, tree: &WorkingTree) -> Result<()> {
        if !tree.root.is_git {
            return Ok(());
        }
        let repository = Repository::open(&tree.root.dir);
        let Some(head) = repository.resolve("HEAD") else { return Ok(()) };
        self.origin.commit = Some(head.to_string());

        let safeguards = &self.safeguards;
        let checks_files = safeguards.is_on(Safeguard::Untracked) || safeguards.is_on(Safeguard::Uncommitted);
        // Terramate lets these two kinds of run pass, and pipelines rely on that.
        if checks_files && !self.options.is_dry && !self.options.no_recursive {
            let is_report = |file: &ProjectPath| {
                self.options.report_files().any(|report| *report == file.to_host(&tree.root.dir))
            };
            let status = tree.status()?;
            let untracked: Vec<_> = status.untracked.iter().filter(|file| !is_report(file)).collect();
            let uncommitted: Vec<_> = status.uncommitted.iter().filter(|file| !is_report(file)).collect();
            safeguards.check_files(&untracked, &uncommitted)?;
        }
        safeguards.check_remote(&repository)
    }

    /// Notes the inputs of each stack for `--report`, and narrows the selection for `--resume`.
    fn prepare_reports(&mut self, tree: &WorkingTree) -> Result<(), Diagnostics> {
        if self.options.report.is_none() && self.options.resume.is_none() {
            return Ok(());
        }
        let earlier = self.options.resume.as_deref().map(Report::read).transpose()?;
        if let Some(earlier) = &earlier {
            earlier.origin.refuse_other_work(&self.origin)?;
            self.origin.untracked = earlier.origin.untracked.clone();
        } else if tree.root.is_git {
            self.origin.untracked = tree.status()?.untracked.iter().map(ToString::to_string).collect();
        }
        // The code of a removed stack is that of the base.
        if !self.is_of_removed {
            let in_project = |file: &PathBuf| ProjectPath::from_host(&tree.root.dir, file);
            let reports: Vec<_> = self.options.report_files().filter_map(in_project).collect();
            self.inputs = InputHashes::new(&self.selection, &self.origin, tree, &reports)?;
        }
        if let Some(earlier) = earlier {
            let (carried_over, warnings) = earlier.resume(&self.origin, &self.inputs, &mut self.selection)?;
            self.host.report(warnings);
            self.carried_over = carried_over;
        }
        Ok(())
    }

    /// Runs the `tasks` of each selected stack, in order, and returns how each fared.
    ///
    /// The tasks of all stacks are evaluated and checked before the first one starts.
    pub fn execute(
        self,
        tasks: impl Fn(&Stack, &mut Evaluator) -> Result<Vec<Task>, Diagnostics> + Sync,
    ) -> Result<Vec<StackReport>, Diagnostics> {
        let options = &self.options;
        let project = self.selection.project();
        let direction =
            if options.is_reversed || self.is_of_removed { Direction::Reverse } else { Direction::Forward };
        let mut order = self.selection.order(direction)?;
        self.host.report(std::mem::take(&mut order.warnings));

        let task_builder = TaskBuilder::new(project, options.target);
        let runs = task_builder.build(&order.deployments, tasks)?;
        self.host.evaluated(&runs);
        // Whether a removed stack's state is its own was checked when it was selected.
        if !self.is_of_removed {
            self.safeguards.check_shared_state(&self.selection.all, &order.deployments, &runs)?;
            self.safeguards.check_deployments(&order.deployments, &runs)?;
        }
        let executor: Box<dyn Executor + '_> = match self.host.executor(project) {
            Some(executor) => executor,
            None => Box::new(Local { root: project.root().to_owned() }),
        };
        executor.prepare(&order.deployments)?;

        // Even a run that is killed leaves a report to resume from, and a bad path shows before any work.
        if options.report.as_deref().is_some_and(can_be_rewritten) {
            self.write_report(&order.deployments.iter().map(StackReport::skipped).collect::<Vec<_>>())?;
        }
        pass_stops_to_commands()?;
        let runner = Runner {
            all: &self.selection.all,
            task_builder: &task_builder,
            executor: &*executor,
            threads: options.threads.min(MOST_AT_ONCE),
            on_failure: options.on_failure,
            is_dry: options.is_dry,
            detects_changes: options.detects_changes,
        };
        let reports = self.host.show_run(&runner, &order, &runs);
        self.write_report(&reports)?;
        Ok(reports)
    }

    /// Writes the file of `--report`, if there is one, with `reports` after the entries that are carried over.
    fn write_report(&self, reports: &[StackReport]) -> Result<()> {
        let Some(file) = &self.options.report else { return Ok(()) };
        let mut entries = self.carried_over.clone();
        for report in reports {
            entries.push(StackReport { inputs: self.inputs.of(&report.name()).cloned(), ..report.clone() });
        }
        Report::new(self.origin.without_secrets()?, entries).write(file)
    }
}

/// From this call on, a request to stop goes to the commands that are running, and terrace waits for them.
pub(crate) fn pass_stops_to_commands() -> Result<()> {
    process::pass_on_stops(Grouping::Apart.unless_on_terminal())
}

/// Whether `file` is a regular file or is missing. Anything else, such as `/dev/stdout`, must be written only once.
fn can_be_rewritten(file: &Path) -> bool {
    file.symlink_metadata().ok().is_none_or(|metadata| metadata.is_file())
}

/// The `removed` selection in a temporary copy of the base, where its stacks still are.
fn in_checkout<'a>(
    host: &'a dyn RunHost,
    removed: &Selection,
    now: &'a Project,
) -> Result<(Selection<'a>, Option<Checkout>), Diagnostics> {
    let Some(base) = removed.base.as_ref().filter(|_| !removed.chosen.is_empty()) else {
        return Ok((Selection::new(Deployments::plain(now), Vec::new()), None));
    };
    let checkout = Checkout::new(removed, base)?;
    let all = Deployments::new(host.load(&checkout.dir)?, EnvMode::Unknown)?;
    let names: FxHashSet<_> = removed.deployments().map(ToString::to_string).collect();
    let chosen = all.iter().filter(|it| names.contains(&it.to_string())).map(|it| it.id).collect();
    Ok((Selection::new(all, chosen), Some(checkout)))
}
