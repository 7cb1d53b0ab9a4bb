//! Reports a file whose `generate_file` is gone.
//!
//! Such a file has no header, so `generate` cannot tell it from a hand-written one. Only the base commit can.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::changes::{Base, predecessors};
use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity, Source, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{RenderedFile, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Content, Directory, Project, Stack, Template, is_config_file};
use crate::language::value::limits::MAX_WEIGHT;

pub(super) const RULE: Rule = Rule {
    name: "left-over-file",
    severity: Severity::Warning,
    summary: "A file has outlived its `generate_file`",
    finds: "The output of a `generate_file` that the base commit had and this one does not",
    ignores: "A file that has been edited since",
    find: Find::SinceBase(find),
};

fn find(checked: &CheckedProject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    if !base.paths.iter().any(|path| is_config_file(path.name())) {
        return Ok(Vec::new());
    }
    let before = base.project(checked.project)?;
    let globals = Globals::new(before);
    let root = ProjectPath::root();
    let mut successors = vec![None; before.stacks().len()];
    for (stack, was) in checked.project.stacks().iter().zip(predecessors(checked.project, before)) {
        if let Some(was) = was {
            successors[was.index] = Some(stack);
        }
    }
    let root_files: FxHashSet<_> =
        root_templates(checked.project).map(|template| root.resolve_clamped(&template.label.text)).collect();
    let search = LeftOverSearch { checked, base: before.files().as_ref(), root_files };

    let in_stacks = before.stacks().par_iter().zip(successors);
    let mut findings: Vec<_> =
        in_stacks.flat_map_iter(|(was, now)| search.in_stack(&globals, was, now)).collect();
    for template in root_templates(before).filter(|template| search.is_unclaimed(&root, &template.label.text))
    {
        let files = render_root(&globals, template).files;
        findings.extend(files.iter().filter_map(|file| search.left_over(file, &root, &root, None)));
    }
    Ok(findings)
}

/// The templates with `context = root`.
fn root_templates(project: &Project) -> impl Iterator<Item = &Template> {
    project.directories().iter().flat_map(Directory::templates).filter(|template| template.is_root)
}

/// The other templates in the stack's directory and above it.
fn stack_templates<'p>(project: &'p Project, stack: &Stack) -> impl Iterator<Item = &'p Template> + use<'p> {
    let all = project.ancestors(project.directory_of(stack)).flat_map(Directory::templates);
    all.filter(|template| !template.is_root)
}

/// The search for files that the base commit generated, and that are still in the working tree.
struct LeftOverSearch<'a, 'p> {
    checked: &'a CheckedProject<'p>,
    base: &'a dyn Files,
    /// The files that the templates with `context = root` generate now.
    root_files: FxHashSet<ProjectPath>,
}

impl LeftOverSearch<'_, '_> {
    /// The files left over from the stack `was` of the base commit, whose successor is `now`.
    fn in_stack(&self, globals: &Globals, was: &Stack, now: Option<&Stack>) -> Vec<Finding> {
        let dir = &now.unwrap_or(was).dir;
        let is_left =
            |label: &str| !now.is_some_and(|now| self.generates(now, label)) && self.is_unclaimed(dir, label);
        // Labels are plain text, so a stack is rendered only if one of them is gone.
        let has_candidate = stack_templates(globals.project(), was)
            .any(|template| matches!(template.content, Content::Text(_)) && is_left(&template.label.text));
        if !has_candidate {
            return Vec::new();
        }
        let Ok(scope) = globals.for_stack(was) else { return Vec::new() };
        let files = render_stack(globals.project(), was, &scope).files;
        let left = files.iter().filter(|file| !file.has_header() && is_left(&file.label.text));
        left.filter_map(|file| self.left_over(file, &was.dir, dir, now)).collect()
    }

    /// Whether a template of the stack still writes or deletes the file `label`.
    fn generates(&self, stack: &Stack, label: &str) -> bool {
        let CheckedProject { project, globals, .. } = self.checked;
        let is_rendered = || {
            globals.for_stack(stack).ok().is_none_or(|scope| {
                render_stack(project, stack, &scope).files.iter().any(|file| &*file.label.text == label)
            })
        };
        let mut templates = stack_templates(project, stack).filter(|template| &*template.label.text == label);
        templates.any(|template| template.inherit.is_none() || is_rendered())
    }

    /// Whether the file `label` exists in `dir`, and no root template generates it.
    fn is_unclaimed(&self, dir: &ProjectPath, label: &str) -> bool {
        let path = dir.resolve_clamped(label);
        !self.root_files.contains(&path) && self.checked.files.kind(&path).is_ok()
    }

    /// The finding for a `file` that was generated in `was_in` and now lies in `dir`, unless it has been edited.
    fn left_over(
        &self,
        file: &RenderedFile,
        was_in: &ProjectPath,
        dir: &ProjectPath,
        stack: Option<&Stack>,
    ) -> Option<Finding> {
        let rendered = file.content.as_ref()?;
        let label = &file.label.text;
        let path = dir.resolve_clamped(label);
        let content = self.checked.files.read(&path, MAX_WEIGHT).ok()?;
        // One that has been edited since is someone's own file now.
        let is_as_committed =
            || self.base.read(&was_in.resolve_clamped(label), MAX_WEIGHT).is_ok_and(|old| old == content);
        if content != rendered.as_bytes() && !is_as_committed() {
            return None;
        }
        let source = Source::new(&path, String::from_utf8_lossy(&content));
        let mut warning =
            Diagnostic::warning(format!("{} is no longer generated, but is still there", path.name()))
                .at(&Span::new(&source, 0..source.text.len()))
                .note(format!("in the base commit, it came from {}", file.origin))
                .hint("delete the file, or restore its `generate_file`");
        if let Some(stack) = stack {
            warning = warning.in_stack(&stack.dir);
        }
        Some(RULE.finding(file.origin, warning))
    }
}
