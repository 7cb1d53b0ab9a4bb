//! `terrace clone`, which is also `terrace experimental clone`, copies stacks.

use std::process::ExitCode;

use super::r#move::locate_all;
use super::{Context, Outcome, generate, vendor};
use crate::base::diagnostic::Diagnostic;
use crate::edit::clone::{Cloning, Options};

/// Copy a stack or a subtree with new ids, and generate its files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace clone acme-development/eu-west-1 acme-development/eu-north-1")]
pub(super) struct Args {
    /// A stack, or a directory with stacks below it
    #[arg(value_name = "SRC")]
    source: String,
    /// The path of the copy, which must not exist
    #[arg(value_name = "DST")]
    destination: String,
    /// Leave out the stacks below SRC
    #[arg(long)]
    skip_child_stacks: bool,
    /// Do not generate the copy's files
    #[arg(long)]
    no_generate: bool,
    /// Go on although a copy has the backend location of another stack
    #[arg(long)]
    allow_shared_state: bool,
    /// Go on although paths in these files cannot be rewritten, and will mean something else
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    allow_stale_paths: Vec<String>,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let (project, lock) = cx.locked_project()?;
    let here = cx.current_dir(project.root())?;
    // As in Terramate, even a path with a leading `/` starts at the working directory.
    let resolve = |path: &str| {
        let resolved = here.resolve(path.trim_start_matches('/'));
        resolved.ok_or_else(|| Diagnostic::error(format!("{path} is outside the project")))
    };
    let Args { skip_child_stacks, no_generate, allow_shared_state, .. } = args;
    let options = Options { skip_child_stacks, generates: !no_generate, allow_shared_state };
    let allowed_stale = locate_all(&args.allow_stale_paths, project, cx)?;
    let cloning = Cloning::prepare(
        project,
        &resolve(&args.source)?,
        &resolve(&args.destination)?,
        options,
        &allowed_stale,
    )?;
    cloning.apply(&lock)?;
    let count = cloning.stacks().count();
    cx.print(format!("Cloned {count} stack(s) from {} to {} with success\n", args.source, args.destination))?;
    cx.report(cloning.warnings.clone());
    if !args.no_generate {
        cx.print("Generating code on the new cloned stack(s)\n")?;
        generate::note_new_configuration(&cloning.generation, cx);
        vendor::download_missing(cx, &cloning.project, &cloning.generation.vendor_requests)?;
    }
    for file in cloning.shared_settings() {
        cx.say(format!(
            "{} has the original's globals: edit them, then run `terrace generate`",
            file.relative()
        ));
    }
    Ok(ExitCode::SUCCESS)
}
