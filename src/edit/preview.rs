//! Works out the project after a move or a copy, before anything is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::relocated_files::RelocatedFiles;
use crate::analysis::terraform::{InputKind, InputOptions, InputPath, InputPaths, PathForm};
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::base::files::{Files, Overlay};
use crate::base::path::ProjectPath;
use crate::codegen::generate::vendor::locate;
use crate::codegen::generate::{DirectoryChanges, FilesAfterGenerate, Generation, is_generated};
use crate::codegen::project::Project;

/// The project before a move or a copy, with what is needed to compare it with the project afterwards.
pub(super) struct ProjectBefore<'p> {
    pub project: &'p Project,
    /// The generated code that is out of date already.
    pub generation: Generation,
    /// What each stack reads, by the stack's index.
    inputs: Vec<InputPaths>,
}

impl<'p> ProjectBefore<'p> {
    pub fn new(project: &'p Project) -> Self {
        let generation = Generation::new(project, &ProjectPath::root());
        let inputs = inputs_of(project, &generation.overlay(project));
        Self { project, generation, inputs }
    }

    /// The directories that stacks call as modules.
    pub fn modules(&self) -> FxHashSet<ProjectPath> {
        let all = self.inputs.iter().flat_map(|inputs| &inputs.list);
        let called = all.filter(|input| input.kind == InputKind::Module).map(|input| input.path.clone());
        called.filter(|dir| self.project.stack_at(dir.as_str()).is_none()).collect()
    }

    /// Loads the project from `moved` with these files `written`, and finds the generated code that changes because of
    /// that. Code that is out of date for other reasons is left alone.
    pub fn preview(
        &self,
        moved: Arc<RelocatedFiles>,
        written: &BTreeMap<ProjectPath, Vec<u8>>,
    ) -> Result<(Project, Generation), Diagnostics> {
        let mut overlay = Overlay::new(moved.clone());
        for (path, content) in written {
            overlay.write(path, content.clone());
        }
        let project = self.project.reload(Arc::new(overlay))?;
        let mut generation = Generation::new(&project, &ProjectPath::root());
        let stale: FxHashMap<_, _> =
            self.generation.directories.iter().map(|directory| (&directory.dir, directory)).collect();
        generation.directories.retain(|directory| {
            // Past a limit on the whole generation, nothing is known of any stack.
            let is_given_up = directory.dir.is_root() && directory.errors.iter().any(|error| error.fatal);
            is_given_up
                || directory.dir.is_within(&moved.relocation.to)
                || stale.get(&directory.dir).is_none_or(|old| !is_same(old, directory))
        });
        generation.vendor_requests.retain(|source| !self.generation.vendor_requests.contains(source));
        Ok((project, generation))
    }

    /// Compares what each stack reads before and after. Returns an error for each computed path that will lead
    /// elsewhere, and warnings of what goes missing.
    pub fn changed_inputs(
        &self,
        moved: &RelocatedFiles,
        after: &Project,
        generation: &Generation,
    ) -> Diagnostics {
        let relocation = &moved.relocation;
        let files = &generation.overlay(after);
        let vendored =
            generation.vendor_requests.iter().filter_map(|source| locate(&after.vendor.dir(), source).ok());
        let vendored: Vec<_> = vendored.collect();
        let mut warnings = Diagnostics::default();
        for (stack, now) in after.stacks().iter().zip(inputs_of(after, files)) {
            // After a copy, what the other stacks read is still there.
            if moved.copied.is_some() && !stack.dir.is_within(&relocation.to) {
                continue;
            }
            let old_path = relocation.undo(&stack.dir);
            if let Some(claim) = self.project.bundles.maker(&old_path)
                && after.bundles.maker(&stack.dir).is_none()
            {
                let message =
                    format!("a bundle makes {old_path}, but {} will not get its components", stack.dir);
                let instance = &self.project.bundles.instance(claim).name().span;
                warnings.push(
                    Diagnostic::warning(message).at(instance).hint("to have another, copy the instance"),
                );
            }
            let before = match self.project.stack_at(old_path.as_str()) {
                Some(was) => self.inputs[was.index].list.clone(),
                None => {
                    StackReader::new(self.project.files().as_ref())
                        .inputs(&old_path, InputOptions::default())
                        .list
                }
            };
            let expected: FxHashSet<_> = before.iter().map(|input| relocation.apply(&input.path)).collect();
            let new_inputs = now.list.iter().filter(|input| {
                // From outside, only a path that has been rewritten leads to the new place.
                let is_rewritten =
                    input.path.is_within(&relocation.to) && !stack.dir.is_within(&relocation.to);
                !is_rewritten
                    && !expected.contains(&input.path)
                    && !vendored.iter().any(|dir| input.path.is_within(dir))
            });
            // The levels of one layered configuration share a span, and the first that is missing says it all.
            let mut reported = FxHashSet::default();
            for input in new_inputs {
                if let Some(finding) = new_input_finding(input, after, files)
                    && (input.kind != InputKind::Config || reported.insert(&input.span))
                {
                    warnings.push(finding.in_stack(&stack.dir));
                }
            }
            let mismatches =
                now.warnings.iter().filter(|warning| warning.kind == DiagnosticKind::LayoutMismatch);
            warnings.extend(mismatches.map(|warning| warning.clone().in_stack(&stack.dir)));
            let unknown = now.unknown_paths.iter().map(|unknown| &unknown.span);
            for span in unknown.filter(|span| span.file().is_within(&relocation.to)) {
                let warning = Diagnostic::warning("this path is known only in a run, so it is not rewritten");
                warnings.push(warning.at(span).hint("if it leaves the stack, check that it still arrives"));
            }
        }
        warnings
    }
}

/// What each stack reads in `files`, by the stack's index.
fn inputs_of(project: &Project, files: &dyn Files) -> Vec<InputPaths> {
    let reader = StackReader::new(files);
    let read = |dir| {
        reader.all_inputs(
            reader.module(dir),
            InputOptions { is_foreign: Some(&|_| true), ..InputOptions::default() },
        )
    };
    project.stacks().par_iter().map(|stack| read(&stack.dir)).collect()
}

/// The finding for an input that the stack did not have before, unless that is as intended.
fn new_input_finding(input: &InputPath, project: &Project, files: &FilesAfterGenerate) -> Option<Diagnostic> {
    let span = input.span.as_ref().filter(|_| input.kind != InputKind::Link)?;
    let is_missing = files.kind(&input.path).is_err();
    // Generated code and layered configuration are meant to follow the stack's place.
    let is_from_template = is_generated(span.source().text.as_bytes(), &project.config);
    let follows_stack = matches!(input.kind, InputKind::Config | InputKind::Sought) || is_from_template;
    let message = match input.kind {
        InputKind::MissingModule | InputKind::File | InputKind::Config if is_missing => {
            format!("this path will lead to {}, which does not exist", input.path)
        }
        _ if !follows_stack && input.form != PathForm::Literal => {
            format!("this path is computed, and will lead to {}", input.path)
        }
        _ => return None,
    };
    let hint = if is_from_template {
        "correct the template that this file comes from"
    } else {
        "correct it by hand"
    };
    let error = Diagnostic::error(message).at(span).hint(hint);
    // What the new place calls for is often added next. Until then a plan fails, and says why.
    Some(if follows_stack { error.into_warning() } else { error })
}

/// Whether two renderings of one directory have the same changes and the same errors.
fn is_same(old: &DirectoryChanges, new: &DirectoryChanges) -> bool {
    let messages = |generation: &DirectoryChanges| {
        generation.errors.iter().map(|error| error.message.clone()).collect::<Vec<_>>()
    };
    let old_changes = old.changes.iter().map(|change| (&change.path, &change.content));
    let new_changes = new.changes.iter().map(|change| (&change.path, &change.content));
    old_changes.eq(new_changes) && messages(old) == messages(new)
}
