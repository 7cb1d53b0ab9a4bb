//! Plans across stacks as one review without secrets: what it holds, its four formats, and whether a later plan is
//! within it.

mod action;
mod basis;
mod changes;
mod comparison;
mod describe;
mod diff;
mod encoded;
mod format_one;
mod hiding;
mod imports;
mod mask;
mod pattern;
mod places;
mod raw;
pub(crate) mod render;
mod seal;
mod sealer;
mod stack_plan;
mod stored;
#[cfg(test)]
pub(crate) mod tests;
mod volatile;

pub(crate) use action::Action;
pub(crate) use basis::Basis;
pub(crate) use changes::Changes;
pub(crate) use comparison::{Allowance, differences};
pub(crate) use hiding::{MaskLines, MaskingWriter};
pub(crate) use imports::Object;
pub(crate) use raw::{PlanKind, RawChanges};
pub(crate) use sealer::Sealer;
pub(crate) use stack_plan::{PolicyFinding, PolicyLevel, StackPlan, StateMove, Status, Upstream};
pub(crate) use stored::{Part, Review};
pub(crate) use volatile::Volatile;
