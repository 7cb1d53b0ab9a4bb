//! `terrace fmt` formats configuration files.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::context::start_threads;
use super::{Context, HAS_CHANGES, Outcome};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{read_whole, write_file};
use crate::base::path;
use crate::codegen::project::{SETTINGS_FILE, SKIP_FILE, is_config_file};
use crate::language::syntax;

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
    let changed: Vec<_> =
        paths.iter().zip(results).filter_map(|(path, result)| Some((path, errors.keep(result)??))).collect();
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

/// The formatted contents of the file at `path`, if they differ. `name` is for errors.
fn format_file(path: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let is_regular = path.metadata().map_err(|cause| Diagnostic::io("read", name, &cause))?.is_file();
    if !is_regular {
        return Err(Diagnostic::error(format!("{name} is not a file")));
    }
    let original =
        read_all(std::fs::File::open(path).map_err(|cause| Diagnostic::io("read", name, &cause))?, name)?;
    Ok(Some(formatted(&original, name)?).filter(|formatted| *formatted != original))
}

fn read_all(input: impl Read, name: &str) -> Result<Vec<u8>> {
    read_whole(input, syntax::MAX_FILE_BYTES).map_err(|cause| Diagnostic::io("read", name, &cause))
}

/// `original` formatted, in the same encoding. It must parse.
fn formatted(original: &[u8], name: &str) -> Result<Vec<u8>> {
    let source = syntax::decode(name, original.to_vec())?;
    syntax::parse_body(&source)?;
    let text = syntax::format(&source.text).map_err(|error| Diagnostic::error(error.within(name).message))?;
    Ok(syntax::encode_like(original, text))
}

/// Writes `formatted` to `path`. A link stays a link: the file behind it is written, provided that it is below `root`.
fn save(path: &Path, formatted: &[u8], root: &Path, name: &str) -> Result<()> {
    let real = path.canonicalize().map_err(|cause| Diagnostic::io("write", name, &cause))?;
    if path.is_symlink() && !real.starts_with(root) {
        return Err(Diagnostic::error(format!(
            "cannot format {name}: it is a link that leads out of the project"
        )));
    }
    write_file(&real, formatted).map_err(|cause| Diagnostic::io("write", name, &cause))
}

/// The configuration files below `dir`, sorted, outside hidden and skipped directories.
fn config_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_searched = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_skipped = || entry.file_type().is_dir() && entry.path().join(SKIP_FILE).exists();
        !is_hidden && !is_skipped()
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(dir).into_iter().filter_entry(is_searched) {
        let entry = entry.map_err(|cause| match (cause.path(), cause.io_error()) {
            (Some(path), Some(cause)) => Diagnostic::io("list", path.display(), cause),
            _ => Diagnostic::error(cause.to_string()),
        })?;
        let name = entry.file_name().to_string_lossy();
        if !entry.file_type().is_dir()
            && (is_config_file(&name) || name.ends_with(".tmgen") || name == SETTINGS_FILE)
        {
            files.push(entry.into_path());
        }
    }
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}
