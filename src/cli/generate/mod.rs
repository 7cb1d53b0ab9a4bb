//! `terrace generate` renders templates into the stacks, or checks that their files are current.

pub(super) mod diff;
pub(super) mod report;
mod watch;

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use self::report::GenerationUse;
use super::context::{annotate, start_threads};
use super::progress::Progress;
use super::{Context, HAS_CHANGES, Outcome, vendor};
use crate::analysis::check::backend_changes;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity, github_annotation};
use crate::base::git::Snapshot;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Change, ChangeKind, Generation};
use crate::codegen::project::{Project, is_config_file};

/// Render templates into the stacks at and below the working directory
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  terrace generate\n  terrace generate --check --diff")]
pub(super) struct Args {
    /// Exit with 0 if nothing changed, 2 if a file did, and 1 on any failure
    #[arg(long)]
    detailed_exit_code: bool,
    /// Write nothing, and exit with 2 if a file is stale
    #[arg(long)]
    check: bool,
    /// Show the changes as a unified diff; implies --check
    #[arg(long)]
    diff: bool,
    /// Check the git index instead of the working tree; implies --check
    #[arg(long)]
    staged: bool,
    /// Keep running, and generate again whenever a file is saved
    #[arg(long, conflicts_with_all = ["detailed_exit_code", "check", "diff", "staged", "format"])]
    watch: bool,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The number of threads [default: one for each core]
    #[arg(short = 'j', long, env = "TM_ARG_GENERATE_PARALLEL", value_name = "N")]
    parallel: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Args {
    /// Whether files are written, and not only checked.
    fn writes(&self) -> bool {
        !(self.check || self.diff || self.staged)
    }
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    start_threads(args.parallel);
    if args.watch {
        return watch::run(cx);
    }
    let (project, mut generation) = prepare(&args, cx).or_else(|errors| {
        if args.format == Format::Json {
            cx.print_json(&json!({ "written": false, "changes": [], "errors": &*errors.clone().merged(), "warnings": [] }))?;
        }
        Err(errors)
    })?;
    let mut errors = generation.errors();
    match args.format {
        Format::Json => print_json(&args, project, &mut generation, cx)?,
        Format::Text if args.diff => diff::print(project.files().as_ref(), generation.changes(), cx)?,
        Format::Text => cx.print(report::full(
            &generation,
            if args.writes() { GenerationUse::Written } else { GenerationUse::Checked },
        ))?,
    }
    let signals_changes = args.detailed_exit_code || !args.writes();
    if signals_changes {
        for change in generation.changes() {
            annotate(|| stale_annotation(change));
        }
    }
    let vendoring = if args.writes() {
        vendor::download_missing(cx, project, &generation.vendor_requests)
    } else {
        Ok(lacks_modules(project, &generation, cx))
    };
    let has_changes = errors.keep(vendoring).unwrap_or(false) || generation.changes().next().is_some();
    errors.or_ok(if signals_changes && has_changes { HAS_CHANGES.into() } else { ExitCode::SUCCESS })
}

/// Loads the project, renders it, and writes the changes unless this is a check.
fn prepare<'c>(args: &Args, cx: &'c Context) -> Result<(&'c Project, Generation), Diagnostics> {
    let (project, lock) = if args.writes() {
        cx.locked_project().map(|(project, lock)| (project, Some(lock)))?
    } else if args.staged {
        (staged_project(cx)?, None)
    } else {
        (cx.project()?, None)
    };
    let mut generation = render(project, &[cx.current_directory(project)?.path.clone()], cx);
    if let Some(lock) = lock {
        Progress::during(cx, "Writing files", None, |_| generation.apply(&lock));
        note_new_configuration(&generation, cx);
    }
    Ok((project, generation))
}

/// The project as git's index has it.
fn staged_project(cx: &Context) -> Result<&Project, Diagnostics> {
    let root = cx.root()?;
    if !root.is_git {
        return Err(Diagnostic::error("`--staged` needs a git repository").into());
    }
    cx.load(Arc::new(Snapshot::of_index(&root.dir)?))
}

/// Renders with progress on a terminal, and shows the warnings.
pub(super) fn render(project: &Project, targets: &[ProjectPath], cx: &Context) -> Generation {
    let generation = render_quietly(project, targets, cx);
    cx.report(generation.warnings.clone());
    generation
}

/// Renders `targets` with progress on a terminal, and leaves the warnings in the result.
fn render_quietly(project: &Project, targets: &[ProjectPath], cx: &Context) -> Generation {
    let total = targets.iter().map(|target| project.stacks_within(target).count()).sum();
    let mut generation = Progress::during(cx, "Generating", Some(total), |progress| {
        Generation::with_progress(project, targets, &|| progress.advance())
    });
    generation.warnings.extend(project.duplicate_ids().into_iter().map(Diagnostic::into_warning));
    let moved_state = backend_changes(project, &generation);
    generation.warnings.extend(moved_state);
    generation
}

/// The changes to files that are terrace's own configuration, other than the stack files of bundles.
fn configuration_changes(generation: &Generation) -> impl Iterator<Item = &Change> {
    generation
        .changes()
        .filter(|change| is_config_file(change.path.name()) || change.path.name().ends_with(".tmgen"))
        .filter(|change| generation.stack_files.binary_search(&change.path).is_err())
}

/// Warns if `generation` changes configuration. The project was read before that, so the change has had no effect yet.
pub(super) fn note_new_configuration(generation: &Generation, cx: &Context) {
    let mut configuration = configuration_changes(generation);
    if let Some(first) = configuration.next() {
        let others = match configuration.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let warning = Diagnostic::warning(format!(
            "generated configuration changed ({}{others}), and takes effect on the next run",
            first.path
        ));
        cx.report(warning.hint("run `terrace generate` again"));
    }
}

/// Warns of each module that `generation` needs and that is not vendored, and returns whether there is any.
fn lacks_modules(project: &Project, generation: &Generation, cx: &Context) -> bool {
    let missing = vendor::missing(project, &generation.vendor_requests);
    cx.report(
        missing
            .iter()
            .map(|source| Diagnostic::warning(format!("{source} is not vendored yet")))
            .collect::<Diagnostics>(),
    );
    !missing.is_empty()
}

/// The annotation for GitHub Actions that says that the file of `change` is stale.
fn stale_annotation(change: &Change) -> String {
    let state = match change.kind {
        ChangeKind::Create => "is missing",
        ChangeKind::Update => "is out of date",
        ChangeKind::Delete => "is no longer generated",
    };
    let text = format!("{} {state}: run `terrace generate` and commit the result", change.path.relative());
    github_annotation(Severity::Error, Some((change.path.relative(), 1, 1)), &text)
}

/// Prints the report for `--format json`, which takes the warnings out of `plan`.
fn print_json(
    args: &Args,
    project: &Project,
    generation: &mut Generation,
    cx: &Context,
) -> Result<(), Diagnostic> {
    let mut changes = Vec::new();
    for directory in &generation.directories {
        for change in &directory.changes {
            let diff = if args.diff { Some(diff::unified(project.files().as_ref(), change)?) } else { None };
            changes.push(json!({ "action": change.kind, "path": change.path.relative(), "directory": directory.dir, "diff": diff }));
        }
    }
    let warnings = project
        .warnings
        .iter()
        .cloned()
        .chain(std::mem::take(&mut generation.warnings))
        .collect::<Diagnostics>()
        .merged();
    cx.print_json(
        &json!({ "written": args.writes(), "changes": changes, "errors": &*generation.every_error(), "warnings": &*warnings }),
    )
}
