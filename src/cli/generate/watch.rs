//! `terrace generate --watch` generates again whenever a file that the project reads is saved.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::report::GenerationUse;
use super::{configuration_changes, render_quietly, report};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Watched;
use crate::base::process;
use crate::cli::{Context, Outcome, vendor};
use crate::codegen::generate::{ChangeKind, Generation};
use crate::codegen::project::Project;

/// A save or a checkout is several changes. A run starts when they pause this long, or have gone on for too long.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// How often one save may start a run. Generated configuration may change each time, as with `tm_uuid` in it.
const MOST_RUNS_IN_A_ROW: usize = 5;

/// What is kept from one run to the next.
struct WatchSession<'c> {
    cx: &'c Context,
    root: PathBuf,
    files: Arc<Watched>,
    /// The project of the last run, whose parsed files the next one shares.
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
    let mut session =
        WatchSession { cx, root, files, project: None, written: FxHashMap::default(), shown: None };
    session.generate_until_stable()?;
    cx.say("Watching for changes. Press Ctrl-C to stop.");
    while session.wait(&changes) {
        session.generate_until_stable()?;
    }
    Ok(ExitCode::SUCCESS)
}

impl WatchSession<'_> {
    /// Waits for a change that is not terrace's own, and then for a pause. Returns false if terrace was asked to stop.
    fn wait(&self, changes: &Receiver<PathBuf>) -> bool {
        for path in changes {
            if !self.is_as_written(&path) {
                break;
            }
        }
        let start = Instant::now();
        while start.elapsed() < LONGEST_WAIT && changes.recv_timeout(PAUSE).is_ok() {}
        process::check_stop().is_ok()
    }

    /// Whether the file at `path` is just as the last run left it.
    fn is_as_written(&self, path: &Path) -> bool {
        // A checkout with CRLF gets those line ends.
        let lines = |text: &str| text.replace("\r\n", "\n");
        self.written.get(path).is_some_and(|written| {
            written.as_deref().map(lines) == std::fs::read_to_string(path).ok().as_deref().map(lines)
        })
    }

    /// Generates, and does so again if that changed the configuration or brought new directories into view.
    fn generate_until_stable(&mut self) -> Result<(), Diagnostic> {
        self.written.clear();
        for _ in 0..MOST_RUNS_IN_A_ROW {
            let has_new_configuration = self.generate()?;
            if !(self.files.follow()? || has_new_configuration) || process::check_stop().is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Reads the project and generates once. Returns whether that changed the configuration.
    fn generate(&mut self) -> Result<bool, Diagnostic> {
        let cx = self.cx;
        let lock = cx.lock(&self.root)?;
        let (project, mut problems) = Project::read(self.files.clone(), self.project.take().as_ref());
        let mut generation = None;
        if problems.is_empty() {
            let generation = generation.insert(render_quietly(
                &project,
                &[cx.current_directory(&project)?.path.clone()],
                cx,
            ));
            generation.apply(&lock);
            problems.extend(
                project.warnings.iter().chain(&*generation.warnings).cloned().chain(generation.errors()),
            );
        }
        drop(lock);
        if let Some(generation) = &generation {
            problems.keep(vendor::download_missing(cx, &project, &generation.vendor_requests));
        }
        self.project = Some(project);
        self.show(generation.as_ref(), problems)?;
        for change in generation.iter().flat_map(Generation::changes) {
            let content = (change.kind != ChangeKind::Delete).then(|| change.content.clone());
            self.written.insert(change.path.to_host(&self.root), content);
        }
        Ok(generation.is_some_and(|generation| configuration_changes(&generation).next().is_some()))
    }

    /// Prints the files that `generation` changed, and the `problems` unless they are those of the last run.
    fn show(&mut self, generation: Option<&Generation>, problems: Diagnostics) -> Result<(), Diagnostic> {
        let texts = Some(problems.iter().map(|problem| problem.render()).collect());
        let has_other_problems = std::mem::replace(&mut self.shown, texts) != self.shown;
        if let Some(generation) = generation {
            let is_idle = has_other_problems && generation.directories.is_empty();
            self.cx.print(if is_idle {
                report::full(generation, GenerationUse::Written)
            } else {
                report::brief(generation)
            })?;
        }
        if has_other_problems {
            self.cx.report(problems);
        }
        Ok(())
    }
}
