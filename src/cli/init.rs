//! `terrace init` writes a new project's layout, or adopts the root modules of an existing repository.

use std::process::ExitCode;
use std::sync::Arc;

use super::{Context, Outcome};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::{Disk, Glob, ProjectLock};
use crate::codegen::project::SETTINGS_FILE;
use crate::edit::init::{BackendKind, Init};

/// Start a new monorepo, or take in the root modules of one that exists
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  terrace init --backend s3\n  terrace init --adopt --exclude templates --dry-run",
    group = clap::ArgGroup::new("what").required(true)
)]
pub(super) struct Args {
    /// Write a layout with shared templates for this backend and its provider
    #[arg(long, group = "what", value_name = "KIND")]
    backend: Option<BackendKind>,
    /// Make a stack of each root module and Terragrunt unit, and propose deployments
    #[arg(long, group = "what")]
    adopt: bool,
    /// With `--adopt`: leave out these directories or patterns
    #[arg(long, value_name = "GLOBS", conflicts_with = "backend")]
    exclude: Vec<String>,
    /// Show what would be written
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let root = cx.root();
    let is_git = root.as_ref().is_ok_and(|root| root.is_git);
    let (project, lock) = match root {
        Ok(_) => cx.locked_project()?,
        // The layout makes the working directory a project.
        Err(_) if args.backend.is_some() => {
            let lock = ProjectLock::acquire(&cx.working_dir, || ());
            (cx.load(Arc::new(Disk::new(&cx.working_dir)))?, lock)
        }
        Err(error) => return Err(error.into()),
    };
    let here = cx.current_dir(project.root())?;
    let (init, next) = match args.backend {
        Some(kind) => {
            let (init, dir) = Init::layout(project, kind, is_git)?;
            (init, format!("terrace create {}/network", dir.relative_to(&here)))
        }
        None => {
            let glob = |text: &String| {
                let outside = || Diagnostic::error(format!("{text} is outside the project"));
                Glob::new(here.resolve(text).ok_or_else(outside)?.as_str())
            };
            let excluded = args.exclude.iter().map(glob).collect::<Result<Vec<_>, _>>()?;
            (Init::adoption(project, &here, &excluded)?, "terrace check".to_owned())
        }
    };
    let mut lines = String::new();
    for path in init.files.keys() {
        let verb = match (args.dry_run, project.files().kind(path).is_ok()) {
            (true, true) => "Would add to",
            (true, false) => "Would create",
            (false, true) => "Added to",
            (false, false) => "Created",
        };
        lines.push_str(&format!("{verb} {}\n", path.relative_to(&here)));
    }
    if !args.dry_run {
        init.apply(&lock)?;
    }
    cx.print(lines)?;
    if let Some(text) = init.files.get(&*format!("/{SETTINGS_FILE}")).filter(|_| args.dry_run && args.adopt) {
        cx.print(format!("\n{SETTINGS_FILE} would hold:\n\n{text}"))?;
    }
    cx.report(init.warnings);
    match (init.files.is_empty(), args.dry_run) {
        (true, _) => cx.say("There is nothing to create"),
        (_, false) => cx.say(format_args!("Next: {next}")),
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}
