//! Plans across stacks as one review without secrets: what it holds, its four formats, and whether a later plan is
//! within it.

mod action;
mod change_hash;
mod changes;
mod comparison;
mod diff;
mod encoded;
mod format_one;
mod from_plan;
mod hasher;
mod imports;
mod mask;
mod masking_writer;
mod pattern;
mod raw;
pub(crate) mod render;
mod setup;
mod stack_plan;
mod stored;
#[cfg(test)]
pub(crate) mod tests;
mod value_path;
mod volatile;

pub(crate) use action::Action;
pub(crate) use changes::Changes;
pub(crate) use comparison::{Tolerance, differences};
pub(crate) use hasher::ChangeHasher;
pub(crate) use imports::RealObject;
pub(crate) use masking_writer::{MaskLines, MaskingWriter};
pub(crate) use raw::{PlanKind, RawChanges};
pub(crate) use setup::PlanSetup;
pub(crate) use stack_plan::{PolicyFinding, PolicyLevel, StackPlan, StateMove, Status, Upstream};
pub(crate) use stored::{Review, ShardFile};
pub(crate) use volatile::Volatile;
