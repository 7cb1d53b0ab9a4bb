//! The stacks that a branch removes, whose resources would otherwise be left running.

use rustc_hash::FxHashSet;

use super::{Changed, ChangedPaths, Reason};
use crate::path::ProjectPath;
use crate::project::{Project, SKIP_FILE, Stack, is_config_file};

/// If not, the base need not be loaded.
pub(crate) fn may_delete_stacks(paths: &ChangedPaths) -> bool {
    paths.iter().any(|path| is_config_file(path.name()) || path.name() == SKIP_FILE)
}

/// Those of `candidates`, which are stacks of the base, that `now` has neither in their place nor by their id.
pub(crate) fn deleted_stacks<'p>(
    candidates: &[&'p Stack],
    now: &Project,
    paths: &ChangedPaths,
) -> Changed<'p> {
    let ids: FxHashSet<_> = now.stacks().iter().filter_map(Stack::id).map(str::to_ascii_lowercase).collect();
    let is_gone = |stack: &&&Stack| {
        now.stack_at(stack.dir.as_str()).is_none()
            && stack.id().is_none_or(|id| !ids.contains(&id.to_ascii_lowercase()))
    };
    // A stack that a sparse checkout leaves out is gone too, but no change is the cause.
    let cause = |stack: &Stack| {
        let skip_files = std::iter::successors(Some(stack.dir.clone()), ProjectPath::parent)
            .map(|dir| dir.child(SKIP_FILE));
        let marker = ProjectPath::root().resolve(&stack.span.source().name);
        marker.into_iter().chain(skip_files).find(|path| {
            let is_cause = path.name() != SKIP_FILE || now.files().kind(path).is_ok();
            paths.get(path.as_str()).is_some() && is_cause
        })
    };
    let gone = candidates.iter().filter(is_gone);
    gone.filter_map(|&stack| Some((stack, vec![Reason::Deleted(cause(stack)?)]))).collect()
}
