//! The `changes` module.
