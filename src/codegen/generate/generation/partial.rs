//! Collects the changes and diagnostics of one stack or directory, and joins those of all into a [`Generation`].

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Change, DirectoryChanges, Generation};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::RenderedFile;
use crate::codegen::generate::compare::{NeededWrite, should_delete_unwanted, write_needed};
use crate::codegen::project::Project;
use crate::language::eval::Evaluator;

/// The part of a [`Generation`] that one thread works out for one stack or directory.
#[derive(Default)]
pub(super) struct PartialGeneration {
    pub changes: Vec<Change>,
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
    pub dropped_values: Diagnostics,
    pub vendor_requests: Vec<String>,
}

impl PartialGeneration {
    /// A part with nothing but `errors`.
    pub fn failed(errors: Diagnostics) -> Self {
        Self { errors, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.errors.is_empty()
            && self.warnings.is_empty()
            && self.dropped_values.is_empty()
            && self.vendor_requests.is_empty()
    }

    /// Compares the rendered `files` with those that exist, and adds the changes that they call for.
    ///
    /// Returns each path that a template writes or deletes, with that template's label. `evaluator` is used only to
    /// see what a switched-off `generate_file` would hold.
    pub fn compare<'f, 'e>(
        &mut self,
        project: &Project,
        files: Vec<(ProjectPath, RenderedFile<'f>)>,
        evaluator: impl Fn() -> Evaluator<'e>,
    ) -> FxHashMap<ProjectPath, &'f Span> {
        let mut handled = FxHashMap::with_capacity_and_hasher(files.len(), Default::default());
        let mut unwanted = Vec::new();
        for (path, mut file) in files {
            let Some(content) = file.content.take() else {
                // A switched-off file that has a header is deleted later, as a left-over one.
                if !file.has_header() {
                    unwanted.push((path, file));
                }
                continue;
            };
            if let Some(first) = handled.insert(path.clone(), &file.label.span) {
                let error = Diagnostic::error(format!("two blocks generate {:?}", file.label.text))
                    .at(&file.label.span)
                    .related(first, "the other one")
                    .hint("give them conditions that exclude each other, or different labels");
                self.errors.push(error);
            } else if let Some(Some(NeededWrite { kind, replaced })) =
                self.errors.keep(write_needed(project, &path, &file, &content))
            {
                self.changes.push(Change {
                    kind,
                    name: path.name().to_owned(),
                    path,
                    content,
                    replaced,
                    origin: Some(file.label.span.clone()),
                });
            }
        }
        // The warning for each unwanted file that stays. Another template with the same label may still delete it.
        let mut kept = BTreeMap::new();
        for (path, file) in unwanted {
            if handled.contains_key(&path) {
                continue;
            }
            match should_delete_unwanted(project, &path, &file, &evaluator) {
                Ok(false) => {}
                Ok(true) => {
                    kept.remove(&path);
                    handled.insert(path.clone(), &file.label.span);
                    self.changes.push(Change::deletion(path, Some(file.label.span.clone())));
                }
                Err(warning) => _ = kept.insert(path, warning.into_warning()),
            }
        }
        self.warnings.extend(kept.into_values());
        handled
    }
}

/// Joins `parts`, each with its directory, into one [`Generation`], sorted by directory.
pub(super) fn assemble(
    mut parts: Vec<(ProjectPath, PartialGeneration)>,
    stale_temporary_files: Vec<ProjectPath>,
) -> Generation {
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    let mut generation = Generation {
        directories: Vec::new(),
        vendor_requests: Vec::new(),
        warnings: Diagnostics::default(),
        dropped_values: Diagnostics::default(),
        stack_files: Vec::new(),
        stale_temporary_files,
    };
    for (dir, part) in parts {
        generation.warnings.extend(part.warnings);
        generation.dropped_values.extend(part.dropped_values);
        generation.vendor_requests.extend(part.vendor_requests);
        // A part with errors is not joined with one that has changes.
        let can_join = |last: &&mut DirectoryChanges| {
            last.dir == dir && last.errors.is_empty() == part.errors.is_empty()
        };
        match generation.directories.last_mut().filter(can_join) {
            Some(same) => {
                same.changes.extend(part.changes);
                same.errors.extend(part.errors);
            }
            None if part.changes.is_empty() && part.errors.is_empty() => {}
            None => generation.directories.push(DirectoryChanges {
                dir,
                changes: part.changes,
                errors: part.errors,
            }),
        }
    }
    for directory in &mut generation.directories {
        directory.changes.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    }
    generation.vendor_requests.sort();
    generation.vendor_requests.dedup();
    generation
}
