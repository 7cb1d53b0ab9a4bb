//! Warns that `generate` is about to point a stack at another state.

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::analysis::terraform::{Backend, BackendLocation, is_terraform_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Change, ChangeKind, DirectoryChanges, Generation};
use crate::codegen::project::Project;
use crate::language::syntax;

/// The limit on warnings. One edit to a template can move every stack, each in its own way.
const MOST_WARNINGS: usize = 3;

/// A stack whose backend gets another location from `generate`.
struct Rewrite<'a> {
    stack: &'a ProjectPath,
    /// The block that generates the backend's file.
    origin: Option<&'a Span>,
    old: BackendLocation,
    new: BackendLocation,
    /// The key by which stacks that move alike share a warning.
    difference: String,
}

/// Warns of the backends whose location `generation` changes. Call it before they are written.
pub(crate) fn backend_changes(project: &Project, generation: &Generation) -> Diagnostics {
    let generated_files = OnceLock::new();
    let after = |dir: &ProjectPath| {
        Backend::of(generated_files.get_or_init(|| generation.overlay(project)), dir, &project.config)
    };
    let rewrites: Vec<_> = generation
        .directories
        .par_iter()
        .filter_map(|directory| rewrite(project, directory, &after))
        .collect();
    let mut groups: Vec<Vec<&Rewrite>> = Vec::new();
    for rewrite in &rewrites {
        let alike = groups.iter().position(|group| group[0].difference == rewrite.difference);
        let index = alike.unwrap_or(groups.len().min(MOST_WARNINGS - 1));
        match groups.get_mut(index) {
            Some(group) => group.push(rewrite),
            None => groups.push(vec![rewrite]),
        }
    }
    groups.iter().map(|group| warning(group)).collect()
}

/// The change of location in one directory, if there is any. `after` gives its backend as it will be after `generate`.
fn rewrite<'a>(
    project: &Project,
    directory: &'a DirectoryChanges,
    after: &(dyn Fn(&ProjectPath) -> Option<Backend> + Sync),
) -> Option<Rewrite<'a>> {
    let stack = &directory.dir;
    let changes = || {
        let is_own = |change: &&Change| change.path.below(stack).is_some_and(|name| !name.contains('/'));
        directory.changes.iter().filter(is_own).filter(|change| is_terraform_file(change.path.name()))
    };
    let replaced = || changes().filter(|change| change.kind != ChangeKind::Create);
    replaced().next()?;
    let written = changes().find(|change| Backend::may_be_in(&change.content));
    // Nearly always, the backend stays in its file, and no other has to be read.
    let (change, old) = written.into_iter().chain(replaced()).find_map(|change| {
        let old = match &change.replaced {
            Some(bytes) => syntax::decode(change.path.relative(), bytes.clone()).ok()?,
            None => syntax::read_source(&**project.files(), &change.path).ok()?,
        };
        let backend = match Backend::in_file(&old) {
            Some(mut backends) => backends.pop(),
            None => Backend::of(project.files().as_ref(), stack, &project.config),
        };
        Some((change, backend?))
    })?;
    let new = written
        .and_then(|change| Backend::in_file(&Source::new(&change.path, change.content.as_str()))?.pop());
    let new = BackendLocation::of(new.or_else(|| after(stack)).as_ref(), stack);
    let old = BackendLocation::of(Some(&old), stack);
    let origin = written.unwrap_or(change).origin.as_ref();
    (!old.is_same(&new)).then(|| Rewrite { stack, origin, difference: old.difference(&new), old, new })
}

/// One warning for stacks that move alike, which shows the first of them.
fn warning(group: &[&Rewrite]) -> Diagnostic {
    let first = group[0];
    let others = match group.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let warning = Diagnostic::warning(format!("the backend's location changes in {}{others}", first.stack))
        .note(format!("old: {}", first.old))
        .note(format!("new: {}", first.new))
        .hint("undo the change, or commit a `.state-moved` file in the stack, so that `apply` moves the state; `terrace check` lists every stack");
    match first.origin {
        Some(origin) => warning.at(origin),
        None => warning,
    }
}
