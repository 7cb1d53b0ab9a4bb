//! The `hierarchy` module.
