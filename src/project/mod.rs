//! The `project` module.
