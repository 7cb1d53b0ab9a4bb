//! What keeps a whole review from being applied.

use super::{Review, Status};
use crate::diagnostic::{Diagnostic, Diagnostics, listing};
use crate::select::{Selection, Selector};

impl Review {
    /// The faults that show in the review alone.
    pub fn objections(&self, allows_destroy: bool) -> Diagnostics {
        let mut errors = Diagnostics::default();
        if !self.missing_shards.is_empty() {
            let missing: Vec<_> = self
                .missing_shards
                .iter()
                .map(|number| format!("{number}/{}", self.whole.shard.count))
                .collect();
            errors.push(
                Diagnostic::error("shards of the review are missing")
                    .note(listing(&missing))
                    .hint("name the directories of all shards"),
            );
        }
        let failed: Vec<_> = self
            .stacks()
            .iter()
            .filter(|stack| stack.status == Status::Failed)
            .map(|stack| stack.name())
            .collect();
        if !failed.is_empty() {
            errors.push(
                Diagnostic::error("plans of the review have failed")
                    .note(listing(&failed))
                    .hint("mend them, and plan again"),
            );
        }
        let destroys = self.stacks().iter().flat_map(|stack| {
            stack.changes.destroys().map(|change| format!("{}: {}", stack.name(), change.address))
        });
        let destroys: Vec<_> = destroys.collect();
        if !destroys.is_empty() && !allows_destroy {
            let error =
                Diagnostic::error("the review destroys or replaces resources").note(listing(&destroys));
            errors.push(error.hint("if that is meant, pass `--allow-destroy`"));
        }
        errors
    }

    /// Narrows `selection`, which has every deployment of the working tree, to the living ones of the review.
    /// Each must still have the inputs that it was planned with.
    pub fn narrow(&self, selection: &mut Selection, selector: &Selector) -> Result<(), Diagnostics> {
        let by_name: rustc_hash::FxHashMap<_, _> =
            selection.all.iter().map(|it| (it.to_string(), it.id)).collect();
        let living = self.stacks().iter().filter(|stack| stack.removed_from.is_none());
        let (mut found, mut differing) = (Vec::new(), Vec::new());
        for stack in living {
            match by_name.get(&stack.name()) {
                Some(&index) => found.push((index, stack)),
                None => differing.push(format!("{} is gone", stack.name())),
            }
        }
        found.sort_by_key(|(index, _)| *index);
        found.dedup_by_key(|(index, _)| *index);
        selection.chosen = found.iter().map(|(index, _)| *index).collect();
        let (digests, _) = selector.digests(&selection.all, &selection.chosen)?;
        differing.extend(
            found
                .iter()
                .zip(digests)
                .filter(|((_, stack), digest)| stack.basis.digest != *digest)
                .map(|((_, stack), _)| stack.name()),
        );
        if !differing.is_empty() {
            let error = Diagnostic::error("stacks have other inputs than those that were reviewed")
                .note(listing(&differing));
            return Err(error.hint(format!("check out {}, or plan again", self.whole.commit.short())).into());
        }
        selection.all.refuse_any_shared_state(&selection.chosen)
    }
}
