//! Where a global's value, or a generated file, comes from.

mod bundles;
mod component;
mod model;

use rayon::prelude::*;

pub(crate) use self::bundles::inputs_in_use;
pub(crate) use self::component::{ComponentStory, InputStory};
pub(crate) use self::model::{Explainer, FileStory, GlobalStory, Group, Place, Setter, Shown, name_of};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{is_generated, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::Stack;
use crate::language::syntax::Name;

/// The largest group first.
pub(crate) fn by_value(
    globals: &Globals,
    path: &[Name],
    stacks: &[&Stack],
) -> Result<Vec<Group>, Diagnostics> {
    let project = globals.project();
    let alone =
        stacks.par_iter().map(|stack| Explainer::new(globals, project.directory_of(stack)).alone(path));
    let (mut errors, mut all) = (Diagnostics::default(), Vec::new());
    all.extend(alone.collect::<Vec<_>>().into_iter().filter_map(|group| errors.keep(group)));
    errors.or_ok(())?;
    let groups = Group::merge(all);
    if let ([Group { value: None, .. }], Some(stack)) = (&groups[..], stacks.first()) {
        let near = Explainer::new(globals, project.directory_of(stack)).undefined(path);
        let error = Diagnostic::error(format!("no selected stack has `{}`", name_of(path)));
        return Err(near.hint.iter().fold(error, Diagnostic::hint).into());
    }
    Ok(groups)
}

#[derive(serde::Serialize)]
pub(crate) struct WholeStory {
    #[serde(flatten)]
    pub file: FileStory,
    #[serde(flatten)]
    pub component: Option<ComponentStory>,
}

pub(crate) fn file_story(globals: &Globals, path: &ProjectPath) -> Result<WholeStory, Diagnostics> {
    let project = globals.project();
    let templates = project
        .directories()
        .iter()
        .flat_map(|directory| directory.templates().map(move |own| (directory, own)));
    let mut in_root = templates.filter(|(_, template)| template.is_root);
    if let Some((directory, template)) =
        in_root.find(|(_, own)| ProjectPath::root().resolve_clamped(&own.label.text) == *path)
    {
        return Ok(WholeStory {
            file: FileStory::new(project, directory, path, &template.span),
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
                let component = ComponentStory::of(project, stack, &scope, file);
                let file = Explainer::new(globals, project.directory_of(stack)).file(path, file);
                return Ok(WholeStory { file, component });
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
