//! The entries of `watch`: files, directories and globs.

use std::sync::Arc;

use super::ChangedPaths;
use crate::analysis::terraform::Input;
use crate::base::files::{Entry, EntryKind, Files, Glob, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Reference, Stack};

/// Knows of each distinct entry whether it matches a file, since many stacks may watch the same ones.
#[derive(Default)]
pub(crate) struct Watches {
    entries: Memo<ProjectPath, bool>,
    /// All that lies below a directory, down to a depth, for the different patterns that start there.
    trees: Memo<(ProjectPath, Option<usize>), Arc<ChangedPaths>>,
    /// The first few of the same.
    starts: Memo<(ProjectPath, Option<usize>), Arc<[ProjectPath]>>,
}

impl Watches {
    pub fn matches_a_file(&self, files: &dyn Files, stack: &Stack, entry: &Reference) -> bool {
        let matches = |input: Input| match &input.pattern {
            Some(glob) => self.any_match(files, &input.path, glob),
            None => files.kind(&input.path).is_ok(),
        };
        self.entries
            .get(stack.dir.resolve_clamped(&entry.text), || Input::watching(&stack.dir, entry).any(matches))
    }

    fn any_match(&self, files: &dyn Files, top: &ProjectPath, glob: &Glob) -> bool {
        const QUICK_LOOK: usize = 32;
        // A class such as `[!a]` can match a slash.
        let depth = if glob.as_str().contains('[') { None } else { glob.depth() };
        let is_match = |path: &ProjectPath| path.below(top).is_some_and(|rest| glob.is_match(rest));
        let whole = || self.trees.get((top.clone(), depth), || Arc::new(walk(files, top, depth).collect()));
        // A broad pattern, which may be the only one over a large tree, matches among the first few.
        let start =
            self.starts.get((top.clone(), depth), || walk(files, top, depth).take(QUICK_LOOK).collect());
        start.iter().any(is_match) || whole().candidates(top, Some(glob)).any(is_match)
    }
}

/// The files and directories below `top` that have at most `depth` names from there.
fn walk(files: &dyn Files, top: &ProjectPath, depth: Option<usize>) -> impl Iterator<Item = ProjectPath> {
    let mut pending = vec![(top.clone(), depth.unwrap_or(usize::MAX))];
    let listings = std::iter::from_fn(move || {
        let (dir, depth) = pending.pop()?;
        let entries = files.list(&dir).unwrap_or_default();
        let is_entered = |entry: &&Entry| {
            depth > 1 && entry.kind == EntryKind::Directory && !matches!(&*entry.name, ".git" | ".terraform")
        };
        pending.extend(entries.iter().filter(is_entered).map(|entry| (dir.child(&entry.name), depth - 1)));
        Some(entries.into_iter().map(move |entry| dir.child(&entry.name)))
    });
    listings.flatten()
}
