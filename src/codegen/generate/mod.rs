//! Code generation renders templates into a [`Generation`] of file changes, which a command then shows or applies.
//!
//! `render` evaluates the templates of one stack, `compare` holds the result against the files that exist, `generation`
//! does both for many stacks, and `apply` writes. `body`, `dynamic` and `preserve` write the HCL of a `generate_hcl`
//! block.

mod abandoned;
mod apply;
mod body;
mod compare;
mod destination;
mod dynamic;
mod generation;
mod header;
mod line_ends;
mod overlay;
mod preserve;
mod render;
mod sharing;
#[cfg(test)]
mod tests;
pub(crate) mod vendor;

pub(crate) use abandoned::Abandoned;
#[cfg(feature = "lsp")]
pub(crate) use generation::one_for_each_place;
pub(crate) use generation::{Change, ChangeKind, DirectoryChanges, Generation};
pub(crate) use header::is_generated;
pub(crate) use overlay::FilesAfterGenerate;
#[cfg(feature = "lsp")]
pub(crate) use render::Rendering;
pub(crate) use render::{RenderedFile, render_root, render_stack};
