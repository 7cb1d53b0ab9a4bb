use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::changes::{Base, predecessors};
use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity, Source, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Rendered, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Content, Directory, Project, Stack, Template, is_config_file};
use crate::language::value::limits::MAX_WEIGHT;

pub(super) const RULE: Rule = Rule {
    name: "left-over-file",
    severity: Severity::Warning,
    summary: "A file has outlived its `generate_file`",
    finds: "The output of a `generate_file` that the base commit had and this one does not",
    spares: "A file that has been edited since",
    find: Find::SinceBase(find),
};

/// Such a file has no header, so `generate` cannot tell it from a hand-written one.
fn find(subject: &Subject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    if !base.paths.iter().any(|path| is_config_file(path.name())) {
        return Ok(Vec::new());
    }
    let before = base.project(subject.project)?;
    let (globals, root) = (Globals::new(before), ProjectPath::root());
    let mut successors = vec![None; before.stacks().len()];
    for (stack, was) in subject.project.stacks().iter().zip(predecessors(subject.project, before)) {
        was.into_iter().for_each(|was| successors[was.index] = Some(stack));
    }
    let root_files: FxHashSet<_> =
        root_templates(subject.project).map(|template| root.resolve_clamped(&template.label.text)).collect();
    let search = Search { subject, base: before.files().as_ref(), root_files };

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

fn root_templates(project: &Project) -> impl Iterator<Item = &Template> {
    project.directories().iter().flat_map(Directory::templates).filter(|template| template.is_root)
}

fn stack_templates<'p>(project: &'p Project, stack: &Stack) -> impl Iterator<Item = &'p Template> + use<'p> {
    let all = project.ancestors(project.directory_of(stack)).flat_map(Directory::templates);
    all.filter(|template| !template.is_root)
}

struct Search<'a, 'p> {
    subject: &'a Subject<'p>,
    base: &'a dyn Files,
    root_files: FxHashSet<ProjectPath>,
}

impl Search<'_, '_> {
    fn in_stack(&self, globals: &Globals, was: &Stack, now: Option<&Stack>) -> Vec<Finding> {
        let dir = &now.unwrap_or(was).dir;
        let is_left =
            |label: &str| !now.is_some_and(|now| self.generates(now, label)) && self.is_unclaimed(dir, label);
        // Labels are plain text, so a stack is rendered only if one of them is gone.
        let has_candidate = stack_templates(globals.project(), was)
            .any(|template| matches!(template.content, Content::Text(_)) && is_left(&template.label.text));
        let Some(scope) = has_candidate.then(|| globals.for_stack(was).ok()).flatten() else {
            return Vec::new();
        };
        let files = render_stack(globals.project(), was, &scope).files;
        let left = files.iter().filter(|file| !file.has_header() && is_left(&file.label.text));
        left.filter_map(|file| self.left_over(file, &was.dir, dir, now)).collect()
    }

    /// Whether a template still has a say about the file, be it to delete it.
    fn generates(&self, stack: &Stack, label: &str) -> bool {
        let Subject { project, globals, .. } = self.subject;
        let is_rendered = || {
            globals.for_stack(stack).ok().is_none_or(|scope| {
                render_stack(project, stack, &scope).files.iter().any(|file| &*file.label.text == label)
            })
        };
        let mut templates = stack_templates(project, stack).filter(|template| &*template.label.text == label);
        templates.any(|template| template.inherit.is_none() || is_rendered())
    }

    fn is_unclaimed(&self, dir: &ProjectPath, label: &str) -> bool {
        let path = dir.resolve_clamped(label);
        !self.root_files.contains(&path) && self.subject.files.kind(&path).is_ok()
    }

    fn left_over(
        &self,
        file: &Rendered,
        was_in: &ProjectPath,
        dir: &ProjectPath,
        stack: Option<&Stack>,
    ) -> Option<Finding> {
        let (rendered, label) = (file.content.as_ref()?, &file.label.text);
        let path = dir.resolve_clamped(label);
        let content = self.subject.files.read(&path, MAX_WEIGHT).ok()?;
        // One that has been edited since is someone's own file now.
        let is_as_committed =
            || self.base.read(&was_in.resolve_clamped(label), MAX_WEIGHT).is_ok_and(|old| old == content);
        if content != rendered.as_bytes() && !is_as_committed() {
            return None;
        }
        let source = Source::new(&path, String::from_utf8_lossy(&content));
        let warning =
            Diagnostic::warning(format!("{} is no longer generated, but is still there", path.name()))
                .at(&Span::new(&source, 0..source.text.len()))
                .note(format!("in the base commit, it came from {}", file.origin))
                .hint("delete the file, or restore its `generate_file`");
        let warning = stack.iter().fold(warning, |warning, stack| warning.in_stack(&stack.dir));
        Some(RULE.finding(file.origin, warning))
    }
}
