//! Finds the changes to generated code that git does not show, because the code is stale or git ignores it.

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Reason;
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Generation, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project, Stack};

/// The stacks whose code `generate` would change, or cannot generate, each with a reason.
///
/// A file that git ignores is missing in every new checkout, and so is no sign of a change.
pub(super) fn stale<'p>(project: &'p Project, generation: &Generation) -> Vec<(&'p Stack, Reason)> {
    let ignored = Ignored::new(project.root());
    let mut found = Vec::new();
    for directory in &generation.directories {
        let Some(stack) = project.stack_containing(&directory.dir) else { continue };
        let mut files = directory.changes.iter().map(|change| change.path.clone());
        let broken = || Some(directory.errors.first()?.span.as_ref().unwrap_or(&stack.span).file());
        if let Some(file) = files.find(|file| !ignored.contains(file)).or_else(broken) {
            found.push((stack, Reason::Generated(file)));
        }
    }
    found
}

/// The stacks with a generated file that git ignores and whose content differs from that in `before`.
///
/// `predecessors` has, by the index of a stack, the stack that it was in `before`.
pub(super) fn ignored_but_changed<'p>(
    project: &'p Project,
    before: &Project,
    predecessors: &[Option<&Stack>],
) -> Vec<(&'p Stack, Reason)> {
    let ignored = Ignored::new(project.root());
    if !has_ignored_output(project, &ignored) && !has_ignored_output(before, &ignored) {
        return Vec::new();
    }
    let new_globals = Globals::new(project);
    let old_globals = Globals::new(before);
    let differing_files = |stack: &'p Stack| {
        let new = rendered(&new_globals, stack);
        let old = predecessors[stack.index].map(|was| rendered(&old_globals, was)).unwrap_or_default();
        let labels = new.keys().chain(old.keys()).filter(|&it| new.get(it) != old.get(it)).sorted();
        let files: Vec<ProjectPath> = labels.filter_map(|label| stack.dir.resolve(label)).collect();
        (stack, files)
    };
    let differing: Vec<_> = project.stacks().par_iter().map(differing_files).collect();
    let reason = |files: Vec<ProjectPath>| {
        files.into_iter().find(|file| ignored.contains(file)).map(Reason::Generated)
    };
    differing.into_iter().filter_map(|(stack, files)| Some((stack, reason(files)?))).collect()
}

/// Whether git ignores the file of any template. Only the first and the last stack of each template are tried.
fn has_ignored_output(project: &Project, ignored: &Ignored) -> bool {
    let in_directory = |directory: &Directory| {
        let mut templates = directory.templates().peekable();
        if templates.peek().is_none() {
            return false;
        }
        let stacks: Vec<_> = project.stacks_within(&directory.path).collect();
        templates.any(|template| {
            let mut admitted = stacks.iter().filter(|stack| template.admits(&stack.dir));
            let samples = [admitted.next(), admitted.next_back()].into_iter().flatten();
            samples
                .filter_map(|stack| stack.dir.resolve(&template.label.text))
                .any(|file| ignored.contains(&file))
        })
    };
    project.directories().iter().any(in_directory)
}

/// The content of each generated file of `stack`, by its label. It is empty if the globals fail.
fn rendered(globals: &Globals, stack: &Stack) -> FxHashMap<String, String> {
    let Ok(scope) = globals.for_stack(stack) else { return FxHashMap::default() };
    let files = render_stack(globals.project(), stack, &scope).files.into_iter();
    files.filter_map(|file| Some((file.label.text.to_string(), file.content?))).collect()
}
