//! Explains where a global's value or a generated file comes from, for `terrace explain` and the language server.

mod bundles;
mod component;
mod model;

use rayon::prelude::*;

pub(crate) use self::bundles::inputs_in_use;
pub(crate) use self::component::{ComponentExplanation, InputExplanation};
pub(crate) use self::model::{
    Explainer, FileExplanation, GlobalExplanation, Group, PrintableValue, Setter, SourceLine, name_of,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{is_generated, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::Stack;
use crate::language::syntax::Name;

/// Groups `stacks` by their value of the global at `path`, with the largest group first. Fails if no stack has that
/// global.
pub(crate) fn by_value(
    globals: &Globals,
    path: &[Name],
    stacks: &[&Stack],
) -> Result<Vec<Group>, Diagnostics> {
    let project = globals.project();
    let group_of = |stack: &&Stack| Explainer::new(globals, project.directory_of(stack)).group_of_one(path);
    let results: Vec<_> = stacks.par_iter().map(group_of).collect();
    let mut errors = Diagnostics::default();
    let all = results.into_iter().filter_map(|group| errors.keep(group)).collect();
    errors.or_ok(())?;
    let groups = Group::merge(all);
    if let ([Group { value: None, .. }], Some(stack)) = (&groups[..], stacks.first()) {
        let near = Explainer::new(globals, project.directory_of(stack)).undefined(path);
        let mut error = Diagnostic::error(format!("no selected stack has `{}`", name_of(path)));
        if let Some(hint) = &near.hint {
            error = error.hint(hint);
        }
        return Err(error.into());
    }
    Ok(groups)
}

/// The explanation of a generated file: its template, and its component if it has one.
#[derive(serde::Serialize)]
pub(crate) struct FileAndComponentExplanation {
    #[serde(flatten)]
    pub file: FileExplanation,
    #[serde(flatten)]
    pub component: Option<ComponentExplanation>,
}

/// Explains the generated file at `path`. If no template generates it, the error says why.
pub(crate) fn explain_file(
    globals: &Globals,
    path: &ProjectPath,
) -> Result<FileAndComponentExplanation, Diagnostics> {
    let project = globals.project();
    let templates = project
        .directories()
        .iter()
        .flat_map(|directory| directory.templates().map(move |own| (directory, own)));
    let mut in_root = templates.filter(|(_, template)| template.is_root);
    if let Some((directory, template)) =
        in_root.find(|(_, own)| ProjectPath::root().resolve_clamped(&own.label.text) == *path)
    {
        return Ok(FileAndComponentExplanation {
            file: FileExplanation::new(project, directory, path, &template.span),
            component: None,
        });
    }
    let mut switched_off = None;
    if let Some(stack) = project.stack_containing(path) {
        let scope = globals.for_stack(stack)?;
        let rendering = render_stack(project, stack, &scope);
        for file in rendering.files.iter().filter(|file| stack.dir.resolve_clamped(&file.label.text) == *path)
        {
            if file.content.is_some() {
                let component = ComponentExplanation::of(project, stack, &scope, file);
                let file = Explainer::new(globals, project.directory_of(stack)).file(path, file);
                return Ok(FileAndComponentExplanation { file, component });
            }
            switched_off = Some(&file.label.span);
        }
        rendering.errors.or_ok(())?;
    }
    let error = Diagnostic::error(format!("no template generates {path}"));
    let error = match (switched_off, project.files().read(path, 128)) {
        (Some(label), _) => {
            error.at(label).note("this one is switched off by its `condition` or `stack_filter`")
        }
        (None, Ok(start)) if is_generated(&start, &project.config) => {
            error.hint("it is left over: run `terrace generate`")
        }
        (None, Ok(_)) => error.note("it is hand-written"),
        (None, Err(_)) => error.hint("name a generated file, or a global as in `global.NAME`"),
    };
    Err(error.into())
}
