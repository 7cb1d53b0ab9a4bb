//! Selects stacks by an expression over their globals and metadata, for `--where`.

use rayon::prelude::*;

use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::Expr;

/// The stacks for which every condition holds.
///
/// A condition that cannot be evaluated is an error, since leaving its stack out would hide a misspelt name.
pub(super) fn satisfying<'p>(
    conditions: &[Expr],
    project: &Project,
    stacks: Vec<&'p Stack>,
) -> Result<Vec<&'p Stack>, Diagnostics> {
    if conditions.is_empty() {
        return Ok(stacks);
    }
    let globals = Globals::new(project);
    let holds = |stack: &&Stack| -> Result<bool, Diagnostics> {
        let scope = globals.for_stack(stack)?;
        for condition in conditions {
            let outcome = scope.evaluator().evaluate_bool(condition, "--where");
            if !outcome.map_err(|error| with_try_hint(error).in_stack(&stack.dir))? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let outcomes: Vec<_> = stacks.par_iter().map(holds).collect();
    let mut errors = Diagnostics::default();
    let kept =
        stacks.into_iter().zip(outcomes).filter_map(|(stack, holds)| errors.keep(holds)?.then_some(stack));
    let kept = kept.collect();
    errors.or_ok(kept)
}

/// Suggests `tm_try` for an error about an undefined global, unless it has a hint already.
fn with_try_hint(error: Diagnostic) -> Diagnostic {
    match error.hint {
        None if error.kind == DiagnosticKind::UndefinedGlobal => {
            error.hint("for a global that only some stacks have, write `tm_try(CONDITION, false)`")
        }
        _ => error,
    }
}
