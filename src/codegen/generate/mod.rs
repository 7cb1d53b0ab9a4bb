//! Code generation: templates are rendered into a [`Plan`] of file changes, which is then shown or applied.

mod abandoned;
mod apply;
mod body;
mod compare;
mod destination;
mod dynamic;
mod header;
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
pub(crate) use header::is_generated;
#[cfg(feature = "lsp")]
pub(crate) use plan::one_for_each_place;
pub(crate) use plan::{Change, ChangeKind, DirectoryPlan, Plan};
pub(crate) use planned::Planned;
#[cfg(feature = "lsp")]
pub(crate) use render::Rendering;
pub(crate) use render::{Rendered, render_root, render_stack};
