//! Checks whether the entries of `watch`, which are files, directories and globs, match anything.

use std::sync::Arc;

use super::ChangedPaths;
use crate::analysis::terraform::InputPath;
use crate::base::files::{Entry, EntryKind, Files, Glob, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Reference, Stack};

/// A cache of whether each `watch` entry matches a file, since many stacks may watch the same ones.
#[derive(Default)]
pub(crate) struct Watches {
    entries: Memo<ProjectPath, bool>,
    /// All that lies below a directory, down to a depth, for the different patterns that start there.
    trees: Memo<(ProjectPath, Option<usize>), Arc<ChangedPaths>>,
    /// The first few paths of each of `trees`, which are found without walking all of it.
    first_few: Memo<(ProjectPath, Option<usize>), Arc<[ProjectPath]>>,
}

impl Watches {
    /// Whether `entry`, which is in the `watch` of `stack`, matches any file or directory.
    pub fn matches_a_file(&self, files: &dyn Files, stack: &Stack, entry: &Reference) -> bool {
        let matches = |input: InputPath| match &input.pattern {
            Some(glob) => self.any_match(files, &input.path, glob),
            None => files.kind(&input.path).is_ok(),
        };
        self.entries.get(stack.dir.resolve_clamped(&entry.text), || {
            InputPath::watching(&stack.dir, entry).any(matches)
        })
    }

    /// Whether `glob` matches any path below `top`.
    fn any_match(&self, files: &dyn Files, top: &ProjectPath, glob: &Glob) -> bool {
        const QUICK_LOOK: usize = 32;
        // A class such as `[!a]` can match a slash.
        let depth = if glob.as_str().contains('[') { None } else { glob.depth() };
        let is_match = |path: &ProjectPath| path.below(top).is_some_and(|rest| glob.is_match(rest));
        let all_below =
            || self.trees.get((top.clone(), depth), || Arc::new(walk(files, top, depth).collect()));
        // A broad pattern, which may be the only one over a large tree, matches among the first few.
        let first_few =
            self.first_few.get((top.clone(), depth), || walk(files, top, depth).take(QUICK_LOOK).collect());
        first_few.iter().any(is_match) || all_below().candidates(top, Some(glob)).any(is_match)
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
