//! Recognises a stack that has been renamed or moved between two commits.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::terraform::Module;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};

/// The file in a stack that says that its state has been moved on purpose. It may hold the reason.
pub(crate) const MOVE_MARKER: &str = ".state-moved";

/// Whether the marker in `dir` approves a move from `was`, the stack's directory in `before`.
///
/// A marker counts only in the change that adds or edits it, so it approves one move and no later one.
pub(crate) fn is_approved_move(
    before: &dyn Files,
    was: &ProjectPath,
    now: &dyn Files,
    dir: &ProjectPath,
) -> bool {
    let read = |files: &dyn Files, dir: &ProjectPath| files.read(&dir.child(MOVE_MARKER), 1 << 20).ok();
    read(now, dir).is_some_and(|marker| read(before, was) != Some(marker))
}

/// The start of the line in a marker that names the stack's former directory. `terrace move` writes it.
pub(crate) const MOVED_FROM: &str = "Moved from ";

/// The directories that the marker in `dir` says the stack has come from, with the latest at the end.
pub(crate) fn moved_from(files: &dyn Files, dir: &ProjectPath) -> Vec<ProjectPath> {
    let marker = files.read(&dir.child(MOVE_MARKER), 1 << 20).unwrap_or_default();
    let marker = String::from_utf8_lossy(&marker);
    let lines = marker.trim_start_matches('\u{feff}').lines();
    lines.filter_map(|line| ProjectPath::root().resolve(line.strip_prefix(MOVED_FROM)?.trim())).collect()
}

/// The resources and module calls that a root module declares, by which it is recognised in another directory.
pub(crate) struct DeclaredAddresses(FxHashSet<String>);

impl DeclaredAddresses {
    pub fn of(module: &Module) -> Self {
        let blocks =
            module.code().blocks.iter().filter(|block| matches!(&*block.kind, "resource" | "module"));
        let addresses = blocks.map(|block| block.labels.iter().map(|label| &*label.text).join("."));
        Self(addresses.collect())
    }

    /// The labels of each block, as in `aws_vpc.main`, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The percentage of these addresses that `other` has too, or `None` if they share less than half of the smaller
    /// set.
    pub fn likeness(&self, other: &Self) -> Option<usize> {
        let shared = self.0.intersection(&other.0).count();
        (shared > 0 && shared * 2 >= self.0.len().min(other.0.len())).then(|| shared * 100 / self.0.len())
    }
}

/// For each stack of `now`, the stack that it was in `before`: the one with its id, or else the one at its path.
///
/// No stack of `before` is given twice.
pub(crate) fn predecessors<'b>(now: &Project, before: &'b Project) -> Vec<Option<&'b Stack>> {
    let id_of = |stack: &Stack| stack.id().map(str::to_ascii_lowercase);
    let by_id: FxHashMap<_, _> = before.stacks().iter().filter_map(|old| Some((id_of(old)?, old))).collect();
    let at_path = |stack: &Stack| before.stack_at(stack.dir.as_str());
    // A stack that stayed comes first, so that a copy with its id is not taken for it.
    type Match<'m, 'b> = &'m dyn Fn(&Stack) -> Option<&'b Stack>;
    let rounds: [Match<'_, 'b>; 3] = [
        &|stack| at_path(stack).filter(|old| id_of(old) == id_of(stack)),
        &|stack| by_id.get(&id_of(stack)?).copied(),
        &at_path,
    ];
    let mut matched = vec![None; now.stacks().len()];
    let mut is_taken = vec![false; before.stacks().len()];
    for candidate in rounds {
        for stack in now.stacks() {
            if matched[stack.index].is_none()
                && let Some(old) = candidate(stack).filter(|old| !is_taken[old.index])
            {
                is_taken[old.index] = true;
                matched[stack.index] = Some(old);
            }
        }
    }
    matched
}
