//! The `value` module.
