//! Makes a [`Generation`]: renders the stacks in parallel, and looks for generated files that no template writes.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::budget::GenerationBudget;
use super::new_stacks::NewStacks;
use super::partial::{PartialGeneration, assemble};
use super::{Change, ChangeKind, Generation, environment, root_templates};
use crate::base::files::{UnixLineEnds, is_temporary};
use crate::base::path::ProjectPath;
use crate::codegen::generate::compare::left_over;
use crate::codegen::generate::{Abandoned, RenderedFile, destination, line_ends, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project, Stack};

/// The state of making one [`Generation`].
pub(super) struct Generator<'p> {
    /// The project, with the new stacks of its bundles already in it.
    project: &'p Project,
    globals: Globals<'p>,
    /// The directories to generate in, with everything below them.
    targets: &'p [ProjectPath],
    /// The files that `context = root` templates write, which never count as left over.
    root_files: FxHashSet<ProjectPath>,
    budget: GenerationBudget,
    new_stacks: &'p NewStacks,
}

impl Generator<'_> {
    /// Works out the changes at and below `targets`, calling `on_stack` as each stack is done.
    pub fn run(project: &Project, targets: &[ProjectPath], on_stack: &(dyn Fn() + Sync)) -> Generation {
        // In a checkout that git converted to CRLF, heredocs and `tm_file` must not pass those line ends on.
        let unconverted = if line_ends::is_converted(project) {
            project.reload(Arc::new(UnixLineEnds(project.files().clone()))).ok()
        } else {
            None
        };
        let project = unconverted.as_ref().unwrap_or(project);
        let no_misread_values = project.misread_values.clone().merged().or_ok(());
        let new_stacks = match no_misread_values.and_then(|()| NewStacks::of(project)) {
            Ok(new_stacks) => new_stacks,
            Err(errors) => {
                return assemble(vec![(ProjectPath::root(), PartialGeneration::failed(errors))], Vec::new());
            }
        };
        let project = new_stacks.project.as_ref().unwrap_or(project);
        let generator = Generator {
            project,
            globals: Globals::new(project),
            targets,
            root_files: FxHashSet::default(),
            budget: GenerationBudget::default(),
            new_stacks: &new_stacks,
        };
        let mut generation = generator.generate(on_stack);
        new_stacks.finish(&mut generation);
        generation
    }

    /// Whether `path` is within a target, and not in a unit that Terragrunt generates.
    fn covers(&self, path: &ProjectPath) -> bool {
        self.targets.iter().any(|target| path.is_within(target)) && !self.project.is_generated(path)
    }

    /// Renders the `context = root` templates first, then the stacks and the directories outside any stack.
    fn generate(mut self, on_stack: &(dyn Fn() + Sync)) -> Generation {
        let project = self.project;
        let mut parts = self.root_parts();
        parts.extend(self.new_stacks.parts().filter(|(dir, _)| self.covers(dir)));

        let covered = || project.directories().iter().filter(|directory| self.covers(&directory.path));
        let mut directories_by_stack = vec![Vec::new(); project.stacks().len()];
        let mut outside_stacks = Vec::new();
        for directory in covered() {
            match project.owner_of(directory) {
                Some(stack) => directories_by_stack[stack.index].push(directory),
                None => outside_stacks.push(directory),
            }
        }

        let is_due = |stack: &&Stack| self.covers(&stack.dir) && self.budget.refusal.get().is_none();
        let stacks = project.stacks().par_iter().filter(is_due).map(|stack| {
            let part = self.stack_part(stack, &directories_by_stack[stack.index]);
            let written = part
                .changes
                .iter()
                .filter_map(|change| Some((change.content.len(), change.origin.as_ref()?)));
            self.budget.count(written, &part.errors);
            on_stack();
            (&stack.dir, part)
        });
        let orphans =
            outside_stacks.par_iter().map(|directory| (&directory.path, self.orphans_part(directory)));
        let with_content = stacks.chain(orphans).filter(|(_, part)| !part.is_empty());
        parts.par_extend(with_content.map(|(dir, part)| (dir.clone(), part)));

        if let Some(refusal) = self.budget.refusal.get() {
            parts = vec![(ProjectPath::root(), PartialGeneration::failed(refusal.clone().into()))];
        } else {
            environment::refuse_leaks(project, &|path| self.covers(path), &mut parts);
        }
        let stale_temporary_files = covered().flat_map(|directory| {
            let temporary = directory.entries.iter().filter(|entry| is_temporary(&entry.name));
            temporary.map(|entry| directory.path.child(&entry.name))
        });
        assemble(parts, stale_temporary_files.collect())
    }

    /// The changes to `stack`, which owns `directories`. An abandoned stack gets a warning, and may be left alone.
    fn stack_part(&self, stack: &Stack, directories: &[&Directory]) -> PartialGeneration {
        let Some(Abandoned { warning, is_frozen }) = Abandoned::find(self.project, stack) else {
            return self.rendered_part(stack, directories);
        };
        let mut part =
            if is_frozen { PartialGeneration::default() } else { self.rendered_part(stack, directories) };
        part.warnings.push(warning);
        part
    }

    /// Renders `stack`, and gives the changes that write its files and delete the left-over ones in `directories`.
    /// A stack with any error gets no changes.
    fn rendered_part(&self, stack: &Stack, directories: &[&Directory]) -> PartialGeneration {
        let scope = match self.globals.for_stack(stack) {
            Ok(scope) => scope,
            Err(errors) => return PartialGeneration::failed(errors),
        };
        let rendering = render_stack(self.project, stack, &scope);
        let mut part = PartialGeneration {
            changes: Vec::new(),
            errors: rendering.errors,
            warnings: rendering.warnings,
            dropped_values: rendering.dropped_values,
            vendor_requests: rendering.vendor_requests,
        };
        // A switched-off file with a header is found by that header, so only an unusual label needs a check.
        let needs_path = |file: &RenderedFile| {
            file.content.is_some() || !file.has_header() || !destination::is_plain_name(&file.label.text)
        };
        let located = rendering.files.into_iter().filter(needs_path).filter_map(|file| {
            let path = part.errors.keep(destination::in_stack(self.project, stack, file.label))?;
            Some((path, file))
        });
        let files: Vec<_> = located.collect();
        let handled = part.compare(self.project, files, || scope.evaluator());
        if !part.errors.is_empty() {
            return PartialGeneration {
                errors: part.errors.in_stack(&stack.dir),
                warnings: part.warnings,
                ..PartialGeneration::default()
            };
        }
        for directory in directories {
            let is_wanted = |path: &ProjectPath| handled.contains_key(path) || self.root_files.contains(path);
            let left = left_over(self.project, directory, is_wanted, &mut part.warnings);
            part.changes.extend(left.into_iter().map(|path| Change::deletion(path, None)));
        }
        for change in &mut part.changes {
            change.name = change.path.below(&stack.dir).unwrap_or_default().to_owned();
        }
        part
    }

    /// The deletions of the generated files in `directory`, which is outside any stack.
    fn orphans_part(&self, directory: &Directory) -> PartialGeneration {
        let mut part = PartialGeneration::default();
        let left =
            left_over(self.project, directory, |path| self.root_files.contains(path), &mut part.warnings);
        part.changes.extend(left.into_iter().map(|path| Change::deletion(path, None)));
        part
    }

    /// Renders the `context = root` templates, and fills `root_files`. If one of them fails, none has a change.
    fn root_parts(&mut self) -> Vec<(ProjectPath, PartialGeneration)> {
        let mut parts = Vec::new();
        let mut files = Vec::new();
        for template in root_templates(self.project) {
            let labelled = ProjectPath::root().resolve_clamped(&template.label.text);
            let dir = labelled.parent().unwrap_or_else(ProjectPath::root);
            let mut part = PartialGeneration::default();
            if let Some(path) = part.errors.keep(destination::in_project(self.project, &template.label)) {
                self.root_files.insert(path.clone());
                if self.covers(&dir) && self.budget.refusal.get().is_none() {
                    let rendering = render_root(&self.globals, template);
                    let content = rendering.files.iter().flat_map(|file| &file.content);
                    let written = content.map(|text| (text.len(), &template.label.span));
                    self.budget.count(written, &rendering.errors);
                    files.extend(rendering.files.into_iter().map(|file| (path.clone(), file)));
                    part.errors = rendering.errors;
                    part.warnings = rendering.warnings;
                }
            }
            parts.push((dir, part));
        }
        let mut all = PartialGeneration::default();
        all.compare(self.project, files, || self.globals.root_evaluator());
        if all.errors.is_empty() && parts.iter().all(|(_, part)| part.errors.is_empty()) {
            for mut change in all.changes.drain(..) {
                // Terramate's report gives the whole label for these, but only when the file was there before.
                if change.kind == ChangeKind::Update {
                    change.name = change.path.to_string();
                }
                let dir = change.path.parent().unwrap_or_else(ProjectPath::root);
                parts
                    .push((dir, PartialGeneration { changes: vec![change], ..PartialGeneration::default() }));
            }
        }
        parts.push((ProjectPath::root(), PartialGeneration { changes: Vec::new(), ..all }));
        parts
    }
}
