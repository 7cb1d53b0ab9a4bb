//! Trigger files.
