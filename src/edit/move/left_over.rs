//! Deletes the output of a `generate_file` that a stack moves away from. Such a file has no header by which `generate`
//! could know it.

use crate::codegen::generate::{
    Change, ChangeKind, DirectoryChanges, Generation, RenderedFile, render_stack,
};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};
use crate::edit::relocation::Relocation;

/// Adds to `generation` the deletion of each such file, unless it has been edited.
pub(super) fn delete(
    before: &Project,
    relocation: &Relocation,
    after: &Project,
    generation: &mut Generation,
) {
    let old_globals = Globals::new(before);
    let new_globals = Globals::new(after);
    for was in before.stacks_within(&relocation.from) {
        let Some(stack) = after.stack_at(relocation.apply(&was.dir).as_str()) else { continue };
        let now = rendered(&new_globals, stack);
        let is_gone =
            |old: &RenderedFile| !old.has_header() && now.iter().all(|new| new.label.text != old.label.text);
        let deletion = |old: RenderedFile| {
            let path = stack.dir.resolve(&old.label.text)?;
            let content = old.content?;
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
        match generation.directories.binary_search_by(|directory| directory.dir.cmp(&stack.dir)) {
            _ if changes.is_empty() => {}
            Ok(index) => generation.directories[index].changes.extend(changes),
            Err(index) => {
                let directory =
                    DirectoryChanges { dir: stack.dir.clone(), changes, errors: Default::default() };
                generation.directories.insert(index, directory);
            }
        }
    }
}

/// The files that templates give `stack`, or none if its globals have errors.
fn rendered<'p>(globals: &Globals<'p>, stack: &Stack) -> Vec<RenderedFile<'p>> {
    globals
        .for_stack(stack)
        .map(|scope| render_stack(globals.project(), stack, &scope).files)
        .unwrap_or_default()
}
