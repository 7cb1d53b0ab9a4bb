//! `terrace fmt` formats configuration files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rayon::prelude::*;

use super::context::start_threads;
use super::{Context, HAS_CHANGES, Outcome};
use crate::base::diagnostic::Diagnostics;
use crate::base::path;
use crate::edit::format::{config_files, format_file, formatted, read_all, save};

/// Format configuration files, and print the names of those that change
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace fmt --check")]
pub(super) struct Args {
    /// Files to format, or `-` for standard input [default: all below the working directory]
    files: Vec<PathBuf>,
    /// Write nothing, and exit with 1 if a file is not formatted
    #[arg(long, conflicts_with = "detailed_exit_code")]
    check: bool,
    /// Exit with 0 if nothing changed, 2 if a file did, and 1 on failure
    #[arg(long)]
    detailed_exit_code: bool,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    start_threads(None);
    let paths = match &args.files[..] {
        [only] if only == Path::new("-") => return format_input(args.check, cx),
        [] => config_files(&cx.working_dir)?,
        files => files.iter().map(|file| path::clean(&cx.working_dir.join(file))).collect(),
    };
    let shown = |path: &Path| path.strip_prefix(&cx.working_dir).unwrap_or(path).display().to_string();
    let results: Vec<_> = paths.par_iter().map(|path| format_file(path, &shown(path))).collect();
    let mut errors = Diagnostics::default();
    let mut changed = Vec::new();
    for (path, result) in paths.iter().zip(results) {
        if let Some(formatted) = errors.keep(result).flatten() {
            changed.push((path, formatted));
        }
    }
    errors.or_ok(())?;

    cx.print(changed.iter().map(|(path, _)| shown(path) + "\n").collect::<String>())?;
    if changed.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if args.check {
        return Ok(ExitCode::FAILURE);
    }
    let root = cx.root().map_or_else(|_| cx.working_dir.clone(), |root| root.dir);
    let errors: Diagnostics = changed
        .iter()
        .filter_map(|(path, formatted)| save(path, formatted, &root, &shown(path)).err())
        .collect();
    errors.or_ok(if args.detailed_exit_code { HAS_CHANGES.into() } else { ExitCode::SUCCESS })
}

/// Formats standard input to standard output, or with `check` only tells whether it is formatted.
fn format_input(check: bool, cx: &Context) -> Outcome {
    let original = read_all(std::io::stdin(), "<stdin>")?;
    let formatted = formatted(&original, "<stdin>")?;
    if !check {
        cx.print_exact(&formatted)?;
    }
    Ok(if check && formatted != original { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
