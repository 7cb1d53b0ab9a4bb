//! The project after a move or a copy, worked out before anything is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::moved::Moved;
use crate::analysis::terraform::{Form, Input, InputKind, Inputs, Options};
use crate::analysis::terragrunt::Reader;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::{Files, Overlay};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Planned;
use crate::codegen::generate::vendor::locate;
use crate::codegen::generate::{DirectoryPlan, Plan, is_generated};
use crate::codegen::project::Project;

/// The project as it is.
pub(super) struct Before<'p> {
    pub project: &'p Project,
    /// What is stale already.
    pub plan: Plan,
    /// What each stack reads.
    inputs: Vec<Inputs>,
}

impl<'p> Before<'p> {
    pub fn new(project: &'p Project) -> Self {
        let plan = Plan::new(project, &ProjectPath::root());
        let inputs = inputs_of(project, &plan.overlay(project));
        Self { project, plan, inputs }
    }

    /// The directories that stacks call as modules.
    pub fn modules(&self) -> FxHashSet<ProjectPath> {
        let all = self.inputs.iter().flat_map(|inputs| &inputs.list);
        let called = all.filter(|input| input.kind == InputKind::Module).map(|input| input.path.clone());
        called.filter(|dir| self.project.stack_at(dir.as_str()).is_none()).collect()
    }

    /// The project with the directory in its new place and these files written, and the generated code that
    /// changes because of that. Code that is stale for other reasons is left alone.
    pub fn preview(
        &self,
        moved: Arc<Moved>,
        written: &BTreeMap<ProjectPath, Vec<u8>>,
    ) -> Result<(Project, Plan), Diagnostics> {
        let mut overlay = Overlay::new(moved.clone());
        written.iter().for_each(|(path, content)| overlay.write(path, content.clone()));
        let project = self.project.reload(Arc::new(overlay))?;
        let mut plan = Plan::new(&project, &ProjectPath::root());
        let stale: FxHashMap<_, _> =
            self.plan.directories.iter().map(|directory| (&directory.dir, directory)).collect();
        plan.directories.retain(|directory| {
            // Past a limit on the whole plan, nothing is known of any stack.
            let is_given_up = directory.dir.is_root() && directory.errors.iter().any(|error| error.fatal);
            is_given_up
                || directory.dir.is_within(&moved.relocation.to)
                || stale.get(&directory.dir).is_none_or(|old| !is_same(old, directory))
        });
        plan.vendor_requests.retain(|source| !self.plan.vendor_requests.contains(source));
        Ok((project, plan))
    }

    /// An error for each computed path that will not arrive where it does now, and warnings of what goes missing.
    pub fn astray(&self, moved: &Moved, after: &Project, plan: &Plan) -> Diagnostics {
        let (relocation, files) = (&moved.relocation, &plan.overlay(after));
        let vendored =
            plan.vendor_requests.iter().filter_map(|source| locate(&after.vendor.dir(), source).ok());
        let vendored: Vec<_> = vendored.collect();
        let mut warnings = Diagnostics::default();
        for (stack, now) in after.stacks().iter().zip(inputs_of(after, files)) {
            // After a copy, what the other stacks read is still there.
            if moved.copied.is_some() && !stack.dir.is_within(&relocation.to) {
                continue;
            }
            let former = relocation.undo(&stack.dir);
            if let Some(claim) = self.project.bundles.maker(&former)
                && after.bundles.maker(&stack.dir).is_none()
            {
                let message =
                    format!("a bundle makes {former}, but {} will not get its components", stack.dir);
                let instance = &self.project.bundles.instance(claim).name().span;
                warnings.push(
                    Diagnostic::warning(message).at(instance).hint("to have another, copy the instance"),
                );
            }
            let before = match self.project.stack_at(former.as_str()) {
                Some(was) => self.inputs[was.index].list.clone(),
                None => Reader::new(self.project.files().as_ref()).inputs(&former, Options::default()).list,
            };
            let expected: FxHashSet<_> = before.iter().map(|input| relocation.apply(&input.path)).collect();
            let strays = now.list.iter().filter(|input| {
                // From outside, only a path that has been rewritten leads to the new place.
                let is_rewritten =
                    input.path.is_within(&relocation.to) && !stack.dir.is_within(&relocation.to);
                !is_rewritten
                    && !expected.contains(&input.path)
                    && !vendored.iter().any(|dir| input.path.is_within(dir))
            });
            // The levels of one layered configuration share a span, and the first that is missing says it all.
            let mut told = FxHashSet::default();
            let strays = strays.filter_map(|input| Some((input, stray(input, after, files)?)));
            let strays =
                strays.filter(|(input, _)| input.kind != InputKind::Config || told.insert(&input.span));
            let strays = strays.map(|(_, warning)| warning);
            warnings.extend(strays.map(|warning| warning.in_stack(&stack.dir)));
            let misfits =
                now.warnings.iter().filter(|warning| warning.message.contains("does not fit the layout"));
            warnings.extend(misfits.map(|warning| warning.clone().in_stack(&stack.dir)));
            let unknown = now.unknown_paths.iter().map(|unknown| &unknown.span);
            for span in unknown.filter(|span| span.file().is_within(&relocation.to)) {
                let warning = Diagnostic::warning("this path is known only in a run, so it is not rewritten");
                warnings.push(warning.at(span).hint("if it leaves the stack, check that it still arrives"));
            }
        }
        warnings
    }
}

fn inputs_of(project: &Project, files: &dyn Files) -> Vec<Inputs> {
    let reader = Reader::new(files);
    let read = |dir| {
        reader.all_inputs(reader.module(dir), Options { is_foreign: Some(&|_| true), ..Options::default() })
    };
    project.stacks().par_iter().map(|stack| read(&stack.dir)).collect()
}

/// The finding for an input that the stack did not have before, unless that is as intended.
fn stray(input: &Input, project: &Project, files: &Planned) -> Option<Diagnostic> {
    let span = input.span.as_ref().filter(|_| input.kind != InputKind::Link)?;
    let is_missing = files.kind(&input.path).is_err();
    // Generated code and layered configuration are meant to follow the stack's place.
    let is_from_template = is_generated(span.source().text.as_bytes(), &project.config);
    let follows_place = matches!(input.kind, InputKind::Config | InputKind::Sought) || is_from_template;
    let message = match input.kind {
        InputKind::MissingModule | InputKind::File | InputKind::Config if is_missing => {
            format!("this path will lead to {}, which does not exist", input.path)
        }
        _ if !follows_place && input.form != Form::Literal => {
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
    Some(if follows_place { error.into_warning() } else { error })
}

fn is_same(old: &DirectoryPlan, new: &DirectoryPlan) -> bool {
    let messages =
        |plan: &DirectoryPlan| plan.errors.iter().map(|error| error.message.clone()).collect::<Vec<_>>();
    let [old_changes, new_changes] =
        [old, new].map(|plan| plan.changes.iter().map(|change| (&change.path, &change.content)));
    old_changes.eq(new_changes) && messages(old) == messages(new)
}
