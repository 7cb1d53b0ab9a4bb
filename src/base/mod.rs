//! The outside world, with one way to each part of it: paths, files, other programs and git.
//!
//! Nothing here knows of HCL or of stacks.

pub(crate) mod diagnostic;
pub(crate) mod files;
pub(crate) mod git;
pub(crate) mod graph;
pub(crate) mod path;
pub(crate) mod process;
