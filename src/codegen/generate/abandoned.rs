//! Finds abandoned stacks: those that a bundle once made, and that no instance makes any more.
//!
//! Nothing records what made a stack. But only a bundle writes a `stack` block with a uuid and no name, and only a
//! component writes `component_*` files.

use super::{header, is_generated};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::{Entry, EntryKind};
use crate::codegen::project::{Directory, Project, Stack};

/// A stack that no bundle makes any more, although its resources may still exist.
pub(crate) struct Abandoned {
    pub warning: Diagnostic,
    /// Whether the stack still has its components' code. That code is needed to destroy it, so none of its files may
    /// change.
    pub is_frozen: bool,
}

impl Abandoned {
    /// Whether the `stack` block looks like a bundle's, although no bundle makes it.
    pub fn may_be(project: &Project, stack: &Stack) -> bool {
        !stack.has_own_name
            && stack.id().is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
            && project.bundles.maker(&stack.dir).is_none()
    }

    /// The finding that `stack` is abandoned, or `None` if nothing but its `stack` block suggests that. The evidence is
    /// a left-over component file, or an instance that names the stack under a false `condition`.
    pub fn find(project: &Project, stack: &Stack) -> Option<Self> {
        if !Self::may_be(project, stack) {
            return None;
        }
        let is_frozen =
            project.directory_of(stack).entries.iter().any(|entry| is_left_over(project, stack, entry));
        if !is_frozen && project.bundles.claims(&stack.dir).is_empty() {
            return None;
        }
        let mut warning = Self::warning(project, stack);
        if is_frozen {
            warning = warning.note("its files are left as they are");
        }
        Some(Self { warning, is_frozen })
    }

    /// The warning for an abandoned stack, which points at each instance that has switched it off.
    pub fn warning(project: &Project, stack: &Stack) -> Diagnostic {
        let message =
            format!("no bundle makes {} any more, but its resources may still be running", stack.dir);
        let mut warning = Diagnostic::warning(message).at(&stack.span);
        for claim in project.bundles.claims(&stack.dir) {
            let instance = project.bundles.instance(claim);
            warning = warning.related(&instance.name().span, "its `condition` is false here");
        }
        warning.hint(
            "destroy them, then delete the directory; or give the stack a `name` to keep it as a plain one",
        )
    }
}

/// Whether `entry`, a file or directory of `stack`, is generated code of a component that the stack does not have.
fn is_left_over(project: &Project, stack: &Stack, entry: &Entry) -> bool {
    let Some(rest) = entry.name.strip_prefix("component_") else { return false };
    let mut components = project.bundles.components(stack).iter();
    let mut templates = project.ancestors(project.directory_of(stack)).flat_map(Directory::templates);
    if components.any(|own| rest.strip_prefix(&*own.name().text).is_some_and(|rest| rest.starts_with('_')))
        || templates.any(|template| template.label.text.split('/').next() == Some(&entry.name))
    {
        return false;
    }
    let path = stack.dir.child(&entry.name);
    let has_header = |path| {
        project.files().read(&path, header::LONGEST).is_ok_and(|start| is_generated(&start, &project.config))
    };
    match project.directory(path.as_str()) {
        Some(inner) if project.stack_at(path.as_str()).is_none() => inner
            .entries
            .iter()
            .any(|file| file.kind == EntryKind::File && has_header(path.child(&file.name))),
        _ => entry.kind == EntryKind::File && has_header(path),
    }
}
