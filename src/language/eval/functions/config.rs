//! `tm_merge_config`, which gives templates the result of YAML merging.

use std::path::Path;

use super::{Args, Builtin, CallError, CallResult, Param};
use crate::base::diagnostic::Diagnostic;
use crate::language::config_merge::{OperatorContext, Purpose, Selection};
use crate::language::value::Error;

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::reading_files(
    "tm_merge_config",
    &[Param::string("layout"), Param::string("path"), Param::strings("globs").optional()],
    "Merges the YAML files from the layout's root down to `path`: see [YAML merging](yaml-merging.md).",
    merge_config,
)];

fn merge_config(args: &Args) -> CallResult {
    let (cache, files) = args.host.world()?.merge_cache();
    let globs =
        if args.len() > 2 { args.strings(2)?.into_iter().map(str::to_owned).collect() } else { Vec::new() };
    let dir = super::file::absolute_path(args.host, args.str(1));
    let selection =
        Selection::new(args.str(0), Path::new(&dir), &globs).map_err(|error| joined_error(&[error]))?;
    let merged = cache.merge_for_stack(&selection, files).map_err(|error| fatal_error(&[error]))?;
    let boundaries = &[cache.root(), selection.root()];
    let context = OperatorContext {
        files,
        base_dir: args.host.base_dir(),
        boundaries,
        purpose: Purpose::Template(&cache.environment),
    };
    Ok(merged.to_value(&context).map_err(|errors| fatal_error(&errors))??)
}

/// The error for mistakes in the YAML files. It is fatal, since `tm_try(tm_merge_config(...).key, default)` is meant
/// for a key that is not set, and must not hide those.
fn fatal_error(errors: &[Diagnostic]) -> CallError {
    Error { fatal: true, ..joined_error(errors) }.into()
}

/// One error with a line for each of `errors`.
fn joined_error(errors: &[Diagnostic]) -> Error {
    errors.iter().map(Diagnostic::with_hint).collect::<Vec<_>>().join("\n").into()
}
