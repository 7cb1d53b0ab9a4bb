//! Layered YAML in templates.

use std::path::Path;

use super::{Args, Builtin, CallError, CallResult, Param};
use crate::base::diagnostic::Diagnostic;
use crate::language::config_merge::{Purpose, Selection, Setting};
use crate::language::value::Error;

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::reading_files(
    "tm_merge_config",
    &[Param::string("layout"), Param::string("path"), Param::strings("globs").optional()],
    "Merges the YAML files from the layout's root down to `path`: see [layered configuration](yaml-merging.md).",
    merge_config,
)];

fn merge_config(args: &Args) -> CallResult {
    let (cache, files) = args.host.world()?.layered_config();
    let globs =
        if args.len() > 2 { args.strings(2)?.into_iter().map(str::to_owned).collect() } else { Vec::new() };
    let dir = super::file::absolute_path(args.host, args.str(1));
    let selection =
        Selection::new(args.str(0), Path::new(&dir), &globs).map_err(|error| described(&[error]))?;
    let merged = cache.merge_for_stack(&selection, files).map_err(|error| broken_files(&[error]))?;
    let boundaries = &[cache.root(), selection.root()];
    let setting = Setting {
        files,
        base_dir: args.host.base_dir(),
        boundaries,
        purpose: Purpose::Template(&cache.environment),
    };
    Ok(merged.to_value(&setting).map_err(|errors| broken_files(&errors))??)
}

/// `tm_try(tm_merge_config(...).key, default)` is for a key that is not set. It must not hide a mistake in the files.
fn broken_files(errors: &[Diagnostic]) -> CallError {
    Error { fatal: true, ..described(errors) }.into()
}

fn described(errors: &[Diagnostic]) -> Error {
    errors.iter().map(Diagnostic::with_hint).collect::<Vec<_>>().join("\n").into()
}
