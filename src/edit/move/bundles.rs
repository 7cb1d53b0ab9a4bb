//! Checks a move against the bundles. A bundle says where its stacks are, so they can move only if it names their new
//! directories afterwards.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::codegen::project::Project;
use crate::edit::relocation::Relocation;

/// Fails if a stack that a bundle makes would not be made by one after the move.
pub(super) fn check_stacks_follow(before: &Project, relocation: &Relocation, after: &Project) -> Result<()> {
    for (dir, claim) in before.bundles.made().filter(|(dir, _)| before.stack_at(dir.as_str()).is_some()) {
        let new_dir = relocation.apply(dir);
        if after.bundles.maker(&new_dir).is_none() {
            let error = Diagnostic::error(format!(
                "a bundle makes {dir}, and would not make {new_dir} after the move"
            ));
            return Err(error
                .at(&claim.span)
                .related(&before.bundles.instance(claim).name().span, "for this instance")
                .hint("move the instance together with its stacks, or first make this path lead to the new place"));
        }
    }
    Ok(())
}
