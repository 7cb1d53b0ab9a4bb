//! Refuses to generate committed files that depend on an environment variable read by `tm_merge_config`.
//!
//! Such a value may be a secret, and makes the files differ from one machine to the next. It may arrive encoded or
//! hashed, so searching for it would not do. Instead the project is rendered once more with another value, and the
//! results are compared.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{PartialGeneration, root_templates};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;
use crate::codegen::generate::render::{RenderedFile, Rendering, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};

/// Replaces the changes of a directory with an error if a variable reaches one of its files that git does not ignore.
/// `covers` says which directories are being generated.
///
/// Call it after rendering, which records the variables that are read.
pub(super) fn refuse_leaks(
    project: &Project,
    covers: &(dyn Fn(&ProjectPath) -> bool + Sync),
    parts: &mut Vec<(ProjectPath, PartialGeneration)>,
) {
    let mut refused = BTreeMap::<ProjectPath, Diagnostics>::new();
    for (name, reader) in project.world().merge_cache().0.environment.read() {
        if project.settings.committed_variables.contains(&name) {
            continue;
        }
        let ignored = Ignored::new(project.root());
        let altered = project.with_variable_altered(&name);
        let mut first_leak = None;
        for DependentFile { dir, file } in differences(project, &altered, covers) {
            if !ignored.contains(&file) {
                let error = first_leak.get_or_insert_with(|| leak(&name, &file, reader.as_ref()));
                refused.entry(dir).or_default().push(error.clone());
            }
        }
    }
    for (dir, part) in parts.iter_mut() {
        if refused.contains_key(dir) {
            part.changes.clear();
        }
    }
    parts.extend(refused.into_iter().map(|(dir, errors)| (dir, PartialGeneration::failed(errors.merged()))));
}

/// The error for a variable that reaches `file`. `reader` is the operator that reads the variable.
fn leak(variable: &str, file: &ProjectPath, reader: Option<&Span>) -> Diagnostic {
    let error = Diagnostic::error(format!("the environment variable `{variable}` reaches {file}"))
        .note("generated files are committed, so its value would be too")
        .hint(format!(
            "read it at plan time instead, or if it is no secret, add `generate {{ environment = [\"{variable}\"] }}` \
             to terrace.hcl"
        ));
    match reader {
        Some(span) => error.at(span),
        None => error,
    }
}

/// A generated file that depends on the variable.
struct DependentFile {
    /// The directory whose part of the generation has the file.
    dir: ProjectPath,
    file: ProjectPath,
}

/// The generated files that differ between a project and its copy with one variable altered.
fn differences(
    usual_project: &Project,
    altered_project: &Project,
    covers: &(dyn Fn(&ProjectPath) -> bool + Sync),
) -> Vec<DependentFile> {
    let usual_globals = Globals::new(usual_project);
    let altered_globals = Globals::new(altered_project);
    let in_stack = |stack: &Stack| {
        let usual = render_stack_at(&usual_globals, &stack.dir).unwrap_or_default();
        let altered = render_stack_at(&altered_globals, &stack.dir).unwrap_or_default();
        let files = differing(&stack.dir, usual, altered);
        let dir = stack.dir.clone();
        files.into_iter().map(move |file| DependentFile { dir: dir.clone(), file })
    };
    let stacks = usual_project.stacks().par_iter().filter(|stack| covers(&stack.dir));
    let mut found: Vec<_> = stacks.flat_map_iter(in_stack).collect();
    for (usual, altered) in root_templates(usual_project).zip(root_templates(altered_project)) {
        let usual = render_root(&usual_globals, usual);
        let altered = render_root(&altered_globals, altered);
        for file in differing(&ProjectPath::root(), usual, altered).into_iter().filter(covers) {
            found.push(DependentFile { dir: file.parent().unwrap_or_else(ProjectPath::root), file });
        }
    }
    found
}

/// The paths from `dir` of the files in `usual` that are different in `altered`. A file that cannot be rendered with
/// the other value counts as different.
fn differing(dir: &ProjectPath, usual: Rendering, altered: Rendering) -> Vec<ProjectPath> {
    let is_unchanged = |file: &RenderedFile| {
        altered.files.iter().any(|other| other.label.text == file.label.text && other.content == file.content)
    };
    let differs = usual.files.iter().filter(|file| file.content.is_some() && !is_unchanged(file));
    differs.filter_map(|file| dir.resolve(&file.label.text)).collect()
}

/// The files of the stack in `dir`, or `None` if there is no such stack or its globals fail.
fn render_stack_at<'p>(globals: &Globals<'p>, dir: &ProjectPath) -> Option<Rendering<'p>> {
    let project = globals.project();
    let stack = project.stack_at(dir.as_str())?;
    let scope = globals.for_stack(stack).ok()?;
    Some(render_stack(project, stack, &scope))
}
