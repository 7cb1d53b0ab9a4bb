//! Warns of Terraform files that have changed, and that no stack is known to read.

use rustc_hash::FxHashSet;

use super::ChangedPaths;
use super::input_index::InputIndex;
use crate::analysis::terraform::is_terraform_file;
use crate::base::diagnostic::{Diagnostic, listing};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// The code, variable files and backend files among `paths` that are no stack's own and are not ignored.
pub(super) fn terraform_files_outside_stacks(
    project: &Project,
    paths: &ChangedPaths,
    input_index: &InputIndex,
) -> FxHashSet<ProjectPath> {
    let is_input = |name: &str| {
        is_terraform_file(name)
            || name.trim_end_matches(".json").ends_with(".tfvars")
            || name.ends_with(".tfbackend")
    };
    // Code in a directory that is hidden or skipped is not the stack's above it.
    let is_own = |path: &ProjectPath| {
        let is_read = |dir: ProjectPath| {
            project.directory(dir.as_str()).is_some() || project.files().kind(&dir).is_err()
        };
        project.stack_containing(path).is_some() && path.parent().is_some_and(is_read)
    };
    paths
        .iter()
        .filter(|path| is_input(path.name()) && !is_own(path) && !input_index.is_ignored(path))
        .cloned()
        .collect()
}

/// The warning about the `unclaimed` files, if there are any.
///
/// If `any_is_selected`, a deleted module is taken to have gone with its last call, and is left out.
pub(super) fn warning(
    project: &Project,
    unclaimed: FxHashSet<ProjectPath>,
    any_is_selected: bool,
) -> Option<Diagnostic> {
    let is_deleted_module = |file: &ProjectPath| {
        any_is_selected
            && is_terraform_file(file.name())
            && file.parent().is_some_and(|dir| project.files().kind(&dir).is_err())
    };
    let mut files: Vec<_> = unclaimed.into_iter().filter(|file| !is_deleted_module(file)).collect();
    files.sort_unstable();
    let warning = match &files[..] {
        [] => return None,
        [file] => Diagnostic::warning(format!("{file} changed, but no stack is known to read it")),
        _ => Diagnostic::warning(format!(
            "{} Terraform files changed that no stack is known to read",
            files.len()
        ))
        .note(listing(&files)),
    };
    Some(warning.hint("name it in a stack's `watch` or a deployment's `var_files`, or else in `changes.ignore` in terrace.hcl"))
}
