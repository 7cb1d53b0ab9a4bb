//! `terrace generate --watch`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{changes_configuration, plan_quietly, report};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Watched;
use crate::base::process;
use crate::cli::{Context, Outcome, vendor};
use crate::codegen::generate::{ChangeKind, Plan};
use crate::codegen::project::Project;

/// A save or a checkout is several changes. A run starts when they pause this long, or have gone on for too long.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Generated configuration may never settle, as with `tm_uuid` in it.
const MOST_RUNS_IN_A_ROW: usize = 5;

struct Session<'c> {
    cx: &'c Context,
    root: PathBuf,
    files: Arc<Watched>,
    project: Option<Project>,
    /// What the last run put in each file, so that its own writes start no other. `None` for a deletion.
    written: FxHashMap<PathBuf, Option<String>>,
    /// The errors and warnings of the last run, which are not repeated.
    shown: Option<Vec<String>>,
}

pub(super) fn run(cx: &Context) -> Outcome {
    let root = cx.root()?.dir;
    let (sender, changes) = mpsc::channel();
    let wake = sender.clone();
    process::on_stop(move |_, request| match request {
        1 => _ = wake.send(PathBuf::new()),
        _ => std::process::exit(1),
    })?;
    let files = Arc::new(Watched::new(&root, move |path| _ = sender.send(path)));
    let mut session = Session { cx, root, files, project: None, written: FxHashMap::default(), shown: None };
    session.settle()?;
    cx.say("Watching for changes. Press Ctrl-C to stop.");
    while session.wait(&changes) {
        session.settle()?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Session<'_> {
    /// Returns false if it was asked to stop.
    fn wait(&self, changes: &Receiver<PathBuf>) -> bool {
        changes.iter().find(|path| !self.is_as_written(path));
        let start = Instant::now();
        while start.elapsed() < LONGEST_WAIT && changes.recv_timeout(PAUSE).is_ok() {}
        process::check_stop().is_ok()
    }

    fn is_as_written(&self, path: &Path) -> bool {
        // A checkout with CRLF gets those line ends.
        let lines = |text: &str| text.replace("\r\n", "\n");
        self.written.get(path).is_some_and(|written| {
            written.as_deref().map(lines) == std::fs::read_to_string(path).ok().as_deref().map(lines)
        })
    }

    /// Generates, and does so again if that changed the configuration or brought new directories into view.
    fn settle(&mut self) -> Result<(), Diagnostic> {
        self.written.clear();
        for _ in 0..MOST_RUNS_IN_A_ROW {
            let is_unsettled = self.generate()?;
            if !(self.files.follow()? || is_unsettled) || process::check_stop().is_err() {
                break;
            }
        }
        Ok(())
    }

    fn generate(&mut self) -> Result<bool, Diagnostic> {
        let (cx, lock) = (self.cx, self.cx.lock(&self.root)?);
        let (project, mut problems) = Project::read(self.files.clone(), self.project.take().as_ref());
        let mut plan = None;
        if problems.is_empty() {
            let plan =
                plan.insert(plan_quietly(&project, &[cx.current_directory(&project)?.path.clone()], cx));
            plan.apply(&lock);
            problems.extend(project.warnings.iter().chain(&*plan.warnings).cloned().chain(plan.errors()));
        }
        drop(lock);
        if let Some(plan) = &plan {
            problems.keep(vendor::satisfy(cx, &project, &plan.vendor_requests));
        }
        self.project = Some(project);
        self.show(plan.as_ref(), problems)?;
        for change in plan.iter().flat_map(Plan::changes) {
            let content = (change.kind != ChangeKind::Delete).then(|| change.content.clone());
            self.written.insert(change.path.to_host(&self.root), content);
        }
        Ok(plan.is_some_and(|plan| changes_configuration(&plan).next().is_some()))
    }

    fn show(&mut self, plan: Option<&Plan>, problems: Diagnostics) -> Result<(), Diagnostic> {
        let texts = Some(problems.iter().map(|problem| problem.render(false)).collect());
        let is_news = std::mem::replace(&mut self.shown, texts) != self.shown;
        if let Some(plan) = plan {
            let is_idle = is_news && plan.directories.is_empty();
            self.cx.print(if is_idle { report::full(plan, true) } else { report::brief(plan) })?;
        }
        if is_news {
            self.cx.report(problems);
        }
        Ok(())
    }
}
