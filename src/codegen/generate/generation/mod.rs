//! Works out the changes that would bring generated files up to date, without writing anything.
//!
//! This file has the result, a [`Generation`]. `generator` makes it, from one part for each stack.

mod budget;
mod environment;
mod generator;
mod new_stacks;
mod partial;

use rustc_hash::FxHashMap;

use self::generator::Generator;
use self::partial::PartialGeneration;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Directory, Project, Template};

/// The outcome of one round of code generation: the file changes that would bring generated code up to date.
///
/// Nothing is written until it is applied. `generate`, its `--check` and `--diff`, and the safeguard against outdated
/// code all use it.
pub(crate) struct Generation {
    /// The directories that have changes or errors, sorted by path. One with errors has no changes.
    pub directories: Vec<DirectoryChanges>,
    /// The distinct sources given to `tm_vendor`, sorted.
    pub vendor_requests: Vec<String>,
    pub warnings: Diagnostics,
    /// An error for each value that is left out of a file, as Terramate leaves it out. These stop `check`, but not
    /// `generate`.
    pub dropped_values: Diagnostics,
    /// The `stack` files to create for bundles, sorted. The other changes assume that they exist.
    pub stack_files: Vec<ProjectPath>,
    /// The temporary files that a killed run left behind, which applying deletes.
    pub(super) stale_temporary_files: Vec<ProjectPath>,
}

/// The changes to one directory's generated files, or the errors that prevent them.
pub(crate) struct DirectoryChanges {
    /// The directory of a stack, or that of a file outside any stack.
    pub dir: ProjectPath,
    /// The changes, sorted by kind and then by name.
    pub changes: Vec<Change>,
    pub errors: Diagnostics,
}

/// What happens to a generated file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangeKind {
    Create,
    Update,
    Delete,
}

/// One generated file to create, update or delete.
pub(crate) struct Change {
    pub kind: ChangeKind,
    pub path: ProjectPath,
    /// The file's name as the report shows it, which is usually its path from the stack.
    pub name: String,
    /// The new text, which is empty for a deletion.
    pub content: String,
    /// The old content of an updated file, if that is small and was read completely.
    pub replaced: Option<Vec<u8>>,
    /// The label of the template, or `None` if the file is left over from a template that is gone.
    pub origin: Option<Span>,
}

impl Generation {
    /// Works out the changes to the generated files of `target` and everything below it.
    pub fn new(project: &Project, target: &ProjectPath) -> Self {
        Generator::run(project, std::slice::from_ref(target), &|| ())
    }

    /// Like [`Self::new`] for several directories, calling `on_stack` from any thread as each stack is done.
    pub fn with_progress(project: &Project, targets: &[ProjectPath], on_stack: &(dyn Fn() + Sync)) -> Self {
        Generator::run(project, targets, on_stack)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.directories.iter().flat_map(|directory| &directory.changes)
    }

    /// One error for each mistake, even if its message differs from stack to stack.
    pub fn errors(&self) -> Diagnostics {
        one_for_each_place(self.every_error())
    }

    /// One error for each distinct message.
    pub fn every_error(&self) -> Diagnostics {
        let all = self.directories.iter().flat_map(|directory| directory.errors.iter().cloned());
        all.collect::<Diagnostics>().merged()
    }
}

/// Folds the errors that have the same span into one, with the other messages as notes. One mistake often gives a
/// different message in each stack.
pub(crate) fn one_for_each_place(errors: Diagnostics) -> Diagnostics {
    const VARIANTS_SHOWN: usize = 3;
    let mut groups: Vec<Vec<Diagnostic>> = Vec::new();
    let mut group_of_span = FxHashMap::default();
    for error in errors {
        let index = match error.span.clone() {
            Some(span) => *group_of_span.entry(span).or_insert(groups.len()),
            None => groups.len(),
        };
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(error);
    }
    let folded = groups.into_iter().map(|group| {
        let mut first = group[0].clone();
        let others = &group[1..];
        for other in others.iter().take(VARIANTS_SHOWN) {
            let stack = other.stacks.first().map(|stack| format!(" in {stack}")).unwrap_or_default();
            first = first.note(format!("also{stack}: {}", other.message));
        }
        if let Some(rest @ 1..) = others.len().checked_sub(VARIANTS_SHOWN) {
            first =
                first.note(format!("and {rest} more, which `terrace generate --check --format json` lists"));
        }
        others.iter().flat_map(|other| &other.stacks).fold(first, Diagnostic::in_stack)
    });
    folded.collect::<Diagnostics>().merged()
}

impl Change {
    fn deletion(path: ProjectPath, origin: Option<Span>) -> Self {
        Self {
            kind: ChangeKind::Delete,
            name: path.name().to_owned(),
            path,
            content: String::new(),
            replaced: None,
            origin,
        }
    }
}

/// The project's templates that have `context = root`.
fn root_templates(project: &Project) -> impl Iterator<Item = &Template> {
    project.directories().iter().flat_map(Directory::templates).filter(|template| template.is_root)
}
