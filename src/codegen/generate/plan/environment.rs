//! Finds the variables of the environment that reach generated files through `tm_merge_config`.
//!
//! Such a value may be a secret, and makes the files differ from one machine to the next. Whether it gets there,
//! perhaps encoded or hashed, shows by rendering once more with another value.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Part;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;
use crate::codegen::generate::render::{Rendering, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project, Stack};

/// Replaces the changes of each directory with an error, if a variable reaches a committed file of it.
///
/// Call it after rendering, which records the variables that are read.
pub(super) fn refuse_leaks(
    project: &Project,
    covers: &(dyn Fn(&ProjectPath) -> bool + Sync),
    parts: &mut Vec<(ProjectPath, Part)>,
) {
    let mut refused = BTreeMap::<ProjectPath, Diagnostics>::new();
    for (name, reader) in project.world().layered_config().0.environment.read() {
        if project.settings.committed_variables.contains(&name) {
            continue;
        }
        let ignored = Ignored::new(project.root());
        let altered = project.with_variable_altered(&name);
        let mut first_leak = None;
        for Difference { dir, file } in differences([project, &altered], covers) {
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
    parts.extend(
        refused.into_iter().map(|(dir, errors)| (dir, Part { errors: errors.merged(), ..Part::default() })),
    );
}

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
struct Difference {
    /// The directory whose part of the plan has the file.
    dir: ProjectPath,
    file: ProjectPath,
}

/// The files that come out differently.
fn differences(projects: [&Project; 2], covers: &(dyn Fn(&ProjectPath) -> bool + Sync)) -> Vec<Difference> {
    let globals = projects.map(Globals::new);
    let in_stack = |stack: &Stack| {
        let [usual, altered] = [0, 1].map(|side| {
            let (project, stack) = (projects[side], projects[side].stack_at(stack.dir.as_str())?);
            Some(render_stack(project, stack, &globals[side].for_stack(stack).ok()?))
        });
        let files = differing(&stack.dir, usual.unwrap_or_default(), altered.unwrap_or_default());
        let dir = stack.dir.clone();
        files.into_iter().map(move |file| Difference { dir: dir.clone(), file })
    };
    let stacks = projects[0].stacks().par_iter().filter(|stack| covers(&stack.dir));
    let mut found: Vec<_> = stacks.flat_map_iter(in_stack).collect();
    let [usual, altered] = projects.map(|project| {
        project.directories().iter().flat_map(Directory::templates).filter(|template| template.is_root)
    });
    for (usual, altered) in usual.zip(altered) {
        let (usual, altered) = (render_root(&globals[0], usual), render_root(&globals[1], altered));
        for file in differing(&ProjectPath::root(), usual, altered).into_iter().filter(covers) {
            found.push(Difference { dir: file.parent().unwrap_or_else(ProjectPath::root), file });
        }
    }
    found
}

/// A file that cannot be rendered with the other value depends on it too.
fn differing(dir: &ProjectPath, usual: Rendering, altered: Rendering) -> Vec<ProjectPath> {
    let differs = usual.files.iter().filter(|file| {
        file.content.is_some()
            && !altered
                .files
                .iter()
                .any(|other| other.label.text == file.label.text && other.content == file.content)
    });
    differs.filter_map(|file| dir.resolve(&file.label.text)).collect()
}
