//! The `eval` module.
pub(crate) mod functions;
