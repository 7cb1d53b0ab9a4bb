//! The stacks that a command works on.

use super::Context;
use crate::diagnostic::Diagnostics;
use crate::project::{Project, Stack};

/// The stacks at and below the working directory that pass the tag filters.
pub(super) fn select<'p>(cx: &Context, project: &'p Project) -> Result<Vec<&'p Stack>, Diagnostics> {
    project.duplicate_ids().or_ok(())?;
    let (tags, no_tags) = (&cx.args.tags, &cx.args.no_tags);
    let is_wanted = |stack: &&Stack| {
        let mut alternatives = tags.iter().flat_map(|filter| filter.split(','));
        (tags.is_empty() || alternatives.any(|all| all.split(':').all(|tag| stack.has_tag(tag))))
            && !no_tags.iter().any(|tag| stack.has_tag(tag))
    };
    Ok(project.stacks_within(&cx.current_dir(project.root())?).filter(is_wanted).collect())
}
