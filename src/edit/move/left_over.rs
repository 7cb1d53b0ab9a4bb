//! The output of a `generate_file` that a stack moves away from. It has no header for `generate` to know it by.

use crate::codegen::generate::{Change, ChangeKind, DirectoryPlan, Plan, Rendered, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};
use crate::edit::relocation::Relocation;

/// Adds their deletion to `plan`, unless they have been edited.
pub(super) fn delete(before: &Project, relocation: &Relocation, after: &Project, plan: &mut Plan) {
    let (old_globals, new_globals) = (Globals::new(before), Globals::new(after));
    for was in before.stacks_within(&relocation.from) {
        let Some(stack) = after.stack_at(relocation.apply(&was.dir).as_str()) else { continue };
        let now = rendered(&new_globals, stack);
        let is_gone =
            |old: &Rendered| !old.has_header() && now.iter().all(|new| new.label.text != old.label.text);
        let deletion = |old: Rendered| {
            let (path, content) = (stack.dir.resolve(&old.label.text)?, old.content?);
            let is_unedited = after.files().read(&path, content.len() + 1).ok()? == content.as_bytes();
            let name = old.label.text.to_string();
            is_unedited.then(|| Change {
                kind: ChangeKind::Delete,
                path,
                name,
                content: String::new(),
                replaced: None,
                origin: None,
            })
        };
        let changes: Vec<_> =
            rendered(&old_globals, was).into_iter().filter(is_gone).filter_map(deletion).collect();
        match plan.directories.binary_search_by(|directory| directory.dir.cmp(&stack.dir)) {
            _ if changes.is_empty() => {}
            Ok(index) => plan.directories[index].changes.extend(changes),
            Err(index) => {
                let directory = DirectoryPlan { dir: stack.dir.clone(), changes, errors: Default::default() };
                plan.directories.insert(index, directory);
            }
        }
    }
}

fn rendered<'p>(globals: &Globals<'p>, stack: &Stack) -> Vec<Rendered<'p>> {
    globals
        .for_stack(stack)
        .map(|scope| render_stack(globals.project(), stack, &scope).files)
        .unwrap_or_default()
}
