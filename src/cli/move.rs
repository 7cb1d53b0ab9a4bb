//! `terrace move` moves stacks, and shows what that edits and what it does to their states.

use std::process::ExitCode;

use super::generate::diff;
use super::{Context, Outcome, vendor};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Change, ChangeKind};
use crate::codegen::project::Project;
use crate::edit::r#move::{Move, StateMove};

/// Move a stack or a subtree, rewrite the paths that lead in and out of it, and regenerate
#[derive(clap::Args)]
#[command(after_help = "Examples:
  terrace move eu-west-1/acm us-east-1/acm --dry-run
  terrace move legacy/dns stacks/aws/acme-production/eu-west-1/dns --allow-backend-change")]
pub(super) struct Args {
    /// A stack, a directory of stacks or modules, or a plain root module
    #[arg(value_name = "SRC")]
    source: String,
    /// Its new path, which must not exist
    #[arg(value_name = "DST")]
    destination: String,
    /// Show everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on although a stack's state will be looked for in another place
    #[arg(long)]
    allow_backend_change: bool,
    /// Go on although paths in these files cannot be rewritten, and will mean something else
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    allow_stale_paths: Vec<String>,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let (project, lock) = cx.locked_project()?;
    let from = locate(&args.source, project, cx)?;
    let to = locate(&args.destination, project, cx)?;
    let allowed_stale = locate_all(&args.allow_stale_paths, project, cx)?;
    let mut planned = Move::prepare(project, &from, &to, &allowed_stale).map_err(nothing_moved)?;
    if args.allow_backend_change {
        planned.approve_state_moves();
    }
    let mut refusal = planned.verdict.refusal.clone();
    if !planned.state_moves.is_empty() && !args.allow_backend_change {
        refusal.push(state_report(&planned.state_moves, Stage::Planned));
    }
    let is_refused = !refusal.is_empty();
    // The differences are read from the files in their old places.
    let changes = if args.dry_run || !is_refused { Some(changes(&planned)?) } else { None };
    let is_done = !args.dry_run && !is_refused;
    if is_done {
        planned.apply(&lock)?;
    }
    if let Some(changes) = changes {
        let (moved, created) = if is_done { ("Moved", "Created") } else { ("Would move", "Would create") };
        cx.print(format!("{moved} {from} to {to}\n"))?;
        for dir in &planned.new_stacks {
            cx.print(format!("{created} stack {dir}\n"))?;
        }
        for text in changes {
            cx.print(text)?;
        }
    }
    cx.report(planned.verdict.warnings.clone());
    refusal.or_ok(())?;
    if !planned.state_moves.is_empty() {
        let stage = if is_done { Stage::Done } else { Stage::Planned };
        cx.report(state_report(&planned.state_moves, stage).into_warning());
    }
    if is_done {
        vendor::download_missing(cx, &planned.project, &planned.generation.vendor_requests)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The project's path for `path`, which starts at the working directory. One that starts with `/` is on the host, or
/// else from the project's root.
pub(super) fn locate(path: &str, project: &Project, cx: &Context) -> Result<ProjectPath> {
    let on_host = ProjectPath::from_host(project.root(), &cx.working_dir.join(path));
    let from_root = || ProjectPath::root().resolve(path).filter(|_| path.starts_with('/'));
    on_host.or_else(from_root).ok_or_else(|| Diagnostic::error(format!("{path} is outside the project")))
}

pub(super) fn locate_all(paths: &[String], project: &Project, cx: &Context) -> Result<Vec<ProjectPath>> {
    paths.iter().map(|path| locate(path, project, cx)).collect()
}

/// `errors`, with a last one that says that nothing was moved, if any of them is in the project's files.
fn nothing_moved(mut errors: Diagnostics) -> Diagnostics {
    if errors.iter().any(|error| error.span.is_some()) {
        errors.push(Diagnostic::error("nothing was moved, because the project would have these errors"));
    }
    errors
}

/// The sections that show the edits with the new targets of links, and the generated changes.
fn changes(planned: &Move) -> Result<Vec<String>> {
    let edits = planned.written.iter().map(|(path, bytes)| {
        let kind =
            if planned.unedited().kind(path).is_ok() { ChangeKind::Update } else { ChangeKind::Create };
        let content = String::from_utf8_lossy(bytes).into_owned();
        diff::unified(
            planned.unedited(),
            &Change { kind, path: path.clone(), name: String::new(), content, replaced: None, origin: None },
        )
    });
    let links = planned
        .links()
        .map(|(path, target)| Ok(format!("link {} -> {}\n", path.relative(), target.display())));
    let generated =
        planned.generation.changes().map(|change| diff::unified(planned.project.files().as_ref(), change));
    let sections = [
        ("Edited", edits.chain(links).collect::<Result<String>>()?),
        ("Regenerated", generated.collect::<Result<String>>()?),
    ];
    let filled = sections.into_iter().filter(|(_, text)| !text.is_empty());
    Ok(filled.map(|(heading, text)| format!("\n{heading}:\n{text}")).collect())
}

/// Whether the files have been moved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Planned,
    Done,
}

/// An error that lists the old and the new location of each state, and says how the state gets there.
fn state_report(moves: &[StateMove], stage: Stage) -> Diagnostic {
    let is_done = stage == Stage::Done;
    let stacks =
        if let [only] = moves { only.new_dir.to_string() } else { format!("{} stacks", moves.len()) };
    let verb = if is_done { "changed" } else { "would change" };
    let report = Diagnostic::error(format!("the backend's location {verb} in {stacks}"));
    let report = moves.iter().fold(report, |report, StateMove { old_dir, new_dir, old, new }| {
        report.note(format!("{old_dir} -> {new_dir}\nold: {old}\nnew: {new}"))
    });
    report.hint(if is_done {
        "the state is still in the old location, and `.state-moved` approves its move. Commit this change.
`terrace plan` then shows the move, and `terrace apply` copies the state.
Until then, do not run Terraform itself there: it would find an empty state"
    } else {
        "with `--allow-backend-change`, the move goes on and writes `.state-moved`.
`terrace plan` then shows the move of the state, and `terrace apply` copies it"
    })
}
