//! This layer reaches the outside world, with one way to each part of it: paths, files, other programs and git.
//!
//! It also holds diagnostics, a graph and a few small tools. Nothing here knows of HCL or of stacks.

pub(crate) mod diagnostic;
pub(crate) mod files;
pub(crate) mod git;
pub(crate) mod graph;
pub(crate) mod hash;
pub(crate) mod path;
pub(crate) mod process;
pub(crate) mod retry;
pub(crate) mod table;
