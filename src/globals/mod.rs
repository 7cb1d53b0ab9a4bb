//! The `globals` module.
