//! Changes to the project's own files: creating, cloning, moving and triggering stacks.

pub(crate) mod create;
pub(crate) mod ids;
pub(crate) mod trigger;
