//! Finds what a move or a copy cannot rewrite, and that would then mean something else without any error.
//!
//! Each finding is an error, which refuses the command until the user fixes the file or names it in
//! `--allow-stale-paths`.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::relocation::Relocation;
use crate::analysis::deployments::{Dependencies, Deployment, Deployments, EnvMode};
use crate::analysis::terraform::Argument;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity, Span, listing};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack, Template};
use crate::language::value::Text;

/// The findings about a move or a copy, divided by whether they stop it.
pub(crate) struct Findings {
    pub warnings: Diagnostics,
    /// The errors that stop the command. If there are any, the last one says how to go on.
    pub refusal: Diagnostics,
}

impl Findings {
    /// Divides `findings`. An error in one of the `allowed` files, named by its old or its new path, is only a warning.
    pub(super) fn new(findings: Diagnostics, relocation: &Relocation, allowed: &[ProjectPath]) -> Self {
        let mut divided = Self { warnings: Diagnostics::default(), refusal: Diagnostics::default() };
        let mut files = BTreeSet::new();
        for finding in findings {
            let file = finding.span.as_ref().map(|span| relocation.undo(&span.file()));
            let is_allowed = |file: &ProjectPath| allowed.iter().any(|it| relocation.undo(it) == *file);
            match file {
                Some(file) if finding.severity == Severity::Error && !is_allowed(&file) => {
                    files.insert(file.to_string());
                    divided.refusal.push(finding);
                }
                _ => divided.warnings.push(finding.into_warning()),
            }
        }
        if !files.is_empty() {
            let flag = format!("--allow-stale-paths {}", Vec::from_iter(files).join(","));
            let error = Diagnostic::error("nothing was changed, because terrace cannot rewrite these places");
            divided
                .refusal
                .push(error.hint(format!("fix them first, or pass `{flag}` and fix them afterwards")));
        }
        divided
    }
}

/// The project before and after a move or a copy.
pub(super) struct BeforeAndAfter<'a> {
    pub before: &'a Project,
    pub after: &'a Project,
    pub relocation: &'a Relocation,
}

impl<'a> BeforeAndAfter<'a> {
    /// Each stack in the new place, with the one that it was or is a copy of.
    fn relocated(&self) -> impl Iterator<Item = (&'a Stack, &'a Stack)> {
        let stacks = self.after.stacks_within(&self.relocation.to).filter(|stack| stack.generated.is_none());
        stacks.filter_map(|new| Some((self.before.stack_at(self.relocation.undo(&new.dir).as_str())?, new)))
    }

    /// An error for each template that still reaches a stack, but whose `stack_filter` no longer lets it through.
    pub fn lost_filters(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (old, new) in self.relocated() {
            let name = |template: &Template| {
                (self.relocation.undo(&template.span.file()), template.label.text.clone())
            };
            let admitting = |project, stack: &Stack| -> FxHashSet<_> {
                templates_of(project, stack)
                    .filter(|template| template.admits(&stack.dir))
                    .map(name)
                    .collect()
            };
            let lost = &admitting(self.before, old) - &admitting(self.after, new);
            for template in templates_of(self.after, new).filter(|template| lost.contains(&name(template))) {
                let message =
                    format!("this `stack_filter` will no longer let {} through", self.relocation.to);
                let error = Diagnostic::error(message).at(&template.label.span).in_stack(&new.dir);
                errors.push(error.hint("add a pattern for the new place, if it is to keep this code"));
            }
        }
        errors
    }

    /// An error for each moved deployment that would run in another workspace, or with other files or settings.
    pub fn changed_deployments(&self) -> Diagnostics {
        // A project that is broken already is not made worse.
        let Ok(before) = Deployments::new(self.before, EnvMode::Unknown) else {
            return Diagnostics::default();
        };
        let after = match Deployments::new(self.after, EnvMode::Unknown) {
            Ok(after) => after,
            Err(errors) => return errors,
        };
        let mut errors = Diagnostics::default();
        for (old_stack, new_stack) in self.relocated() {
            for old in before.of(old_stack) {
                let mut old_settings = RunSettings::of(old);
                old_settings.files =
                    old_settings.files.iter().map(|file| self.relocation.apply(file)).collect();
                let successors = after.counterparts(new_stack, old.name());
                let is_kept = |new: &Deployment| {
                    RunSettings::of(new) == old_settings && (new.declared.is_some() || old.declared.is_none())
                };
                if !successors.iter().any(is_kept) {
                    let message = format!(
                        "{old} would not keep its deployment, workspace, variable files or backend settings"
                    );
                    let span = [old, &successors[0]].into_iter().find_map(span_of).unwrap_or(&old_stack.span);
                    let hint = format!("first make the configuration give {} the same", new_stack.dir);
                    errors.push(Diagnostic::error(message).at(span).hint(hint));
                }
            }
        }
        errors
    }

    /// An error for each copy that would be in no deployment, although its original is.
    pub fn lost_deployments(&self) -> Diagnostics {
        let Ok(before) = Deployments::new(self.before, EnvMode::Unknown) else {
            return Diagnostics::default();
        };
        let after = match Deployments::new(self.after, EnvMode::Unknown) {
            Ok(after) => after,
            // The copy may need a file of its own. No command runs it until that is there.
            Err(errors) => return errors.into_iter().map(Diagnostic::into_warning).collect(),
        };
        let mut errors = Diagnostics::default();
        for (original, copy) in self.relocated().filter(|(_, copy)| after.of(copy)[0].declared.is_none()) {
            if let Some(declared) = &before.of(original)[0].declared {
                let message =
                    format!("{} is in this deployment, but its copy would be in none", original.dir);
                let hint = format!("first add {} to the `stacks` of a deployment", copy.dir);
                errors.push(Diagnostic::error(message).at(&declared.span).hint(hint));
            }
        }
        errors
    }

    /// An error for each copy that would take its outputs from an original, although that was copied too.
    ///
    /// `files` are those of the project afterwards, with its generated code.
    pub fn reads_of_originals(&self, files: &dyn Files) -> Vec<Diagnostic> {
        let all =
            Deployments::new(self.after, EnvMode::Unknown).unwrap_or_else(|_| Deployments::plain(self.after));
        let is_copy = |dir: &ProjectPath| dir.is_within(&self.relocation.to);
        let mut errors = Vec::new();
        for (dependency, owner) in Dependencies::new(&all, files).edges() {
            let reader = &all[dependency.reader].stack.dir;
            let original = &all[owner].stack.dir;
            // A state that the copy shares with its original is reported by itself.
            let reads_a_copy = dependency.owners.iter().any(|&other| is_copy(&all[other].stack.dir));
            if is_copy(reader) && !reads_a_copy && self.relocation.includes(original) {
                let error = Diagnostic::error(format!("this still depends on the original, {original}"));
                let hint = format!(
                    "it is computed or set outside the copy; make it lead to {}",
                    self.relocation.apply(original)
                );
                errors.push(error.at(&dependency.span).in_stack(reader).hint(hint));
            }
        }
        errors
    }
}

/// The templates in the directory of `stack` and above it, whatever their filters say.
fn templates_of<'p>(project: &'p Project, stack: &Stack) -> impl Iterator<Item = &'p Template> {
    project.ancestors(project.directory_of(stack)).flat_map(|directory| directory.templates())
}

/// The settings that decide the state and the values that a deployment runs with.
#[derive(PartialEq)]
struct RunSettings<'d> {
    workspace: Option<&'d Text>,
    /// Variable files and backend files.
    files: Vec<ProjectPath>,
    backend_settings: Vec<&'d Argument>,
}

impl<'d> RunSettings<'d> {
    fn of(deployment: &'d Deployment) -> Self {
        let arguments = || deployment.invocation.arguments.iter().map(|(argument, _)| argument);
        Self {
            workspace: deployment.invocation.workspace.as_ref(),
            files: arguments()
                .filter_map(|argument| deployment.stack.dir.resolve(argument.file()?))
                .collect(),
            backend_settings: arguments().filter(|it| matches!(it, Argument::BackendSetting(..))).collect(),
        }
    }
}

/// The block or the variable of `run.env` that sets a deployment up.
fn span_of<'d>(deployment: &'d Deployment) -> Option<&'d Span> {
    let of_argument = || deployment.invocation.arguments.iter().find_map(|(_, span)| span.as_ref());
    deployment.declared.as_ref().map(|declared| &declared.span).or_else(of_argument)
}

/// Refuses to put a file that git ignores where it does not. Such a file may hold secrets.
pub(super) fn refuse_exposure(exposed: &[ProjectPath]) -> Result<(), Diagnostic> {
    if exposed.is_empty() {
        return Ok(());
    }
    let error = Diagnostic::error("git ignores these files where they are, but would not in their new place");
    Err(error.note(listing(exposed)).hint("first add a rule for them to `.gitignore`"))
}
