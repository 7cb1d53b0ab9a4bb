//! Code generation: templates are rendered into a [`Plan`] of file changes, which is then shown or applied.

mod abandoned;
mod apply;
mod body;
mod compare;
mod destination;
mod dynamic;
mod line_ends;
mod plan;
mod planned;
mod preserve;
mod render;
mod sharing;
#[cfg(test)]
mod tests;
pub(crate) mod vendor;

pub(crate) use abandoned::Abandoned;
#[cfg(feature = "lsp")]
pub(crate) use plan::one_for_each_place;
pub(crate) use plan::{Change, ChangeKind, DirectoryPlan, Plan};
pub(crate) use planned::Planned;
#[cfg(feature = "lsp")]
pub(crate) use render::Rendering;
pub(crate) use render::{Rendered, render_root, render_stack};

use crate::terraform::header;
pub(crate) use crate::terraform::header::is_generated;
