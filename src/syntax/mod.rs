//! The `syntax` module.
