//! Tests the languages, through the commands that show them.

pub mod config_merge;
