//! Layered YAML in templates.

use std::io;
use std::path::Path;

use super::{Args, Builtin, CallError, CallResult, FileKind, Host, Param};
use crate::diagnostic::Diagnostic;
use crate::hierarchy::{Files, Filter, Purpose, Selection, Setting};
use crate::value::Error;

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::reading_files(
    "tm_merge_config",
    &[Param::string("layout"), Param::string("path"), Param::strings("globs").optional()],
    "Merges the YAML files from the layout's root down to `path`: see [layered configuration](layered-config.md).",
    merge_config,
)];

struct HostFiles<'a>(&'a dyn Host);

impl Files for HostFiles<'_> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.0.read_file(path).map_err(|cause| match self.0.file_kind(path) {
            Ok(FileKind::Directory) => io::ErrorKind::IsADirectory.into(),
            _ => cause,
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list_dir(dir)
    }
}

fn merge_config(args: &Args) -> CallResult {
    let cache = args.host.config_cache().ok_or("layered configuration cannot be read here")?;
    let globs =
        if args.len() > 2 { args.strings(2)?.into_iter().map(str::to_owned).collect() } else { Vec::new() };
    let dir = super::file::absolute(args, args.str(1));
    let selection =
        Selection::new(args.str(0), Path::new(&dir), &globs).map_err(|error| described(&[error]))?;
    let files = HostFiles(args.host);
    let merged = cache.merge(&selection, &files).map_err(|error| broken_files(&[error]))?;
    // A template has nowhere to show a warning, and would silently lack what it is about.
    if !merged.warnings.is_empty() {
        return Err(broken_files(&merged.warnings));
    }
    let boundaries = &[cache.root(), selection.root()];
    let setting =
        Setting { files: &files, base_dir: args.host.base_dir(), boundaries, purpose: Purpose::Template };
    let result = merged.evaluate(&setting, &Filter::default()).map_err(|errors| broken_files(&errors))?;
    Ok(result.to_value()?)
}

/// `tm_try(tm_merge_config(...).key, default)` is for a key that is not set. It must not hide a mistake in the files.
fn broken_files(errors: &[Diagnostic]) -> CallError {
    Error { fatal: true, ..described(errors) }.into()
}

fn described(errors: &[Diagnostic]) -> Error {
    let lines = errors.iter().map(|error| match &error.hint {
        Some(hint) => format!("{error} ({hint})"),
        None => error.to_string(),
    });
    lines.collect::<Vec<_>>().join("\n").into()
}
