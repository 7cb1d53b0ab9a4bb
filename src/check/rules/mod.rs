//! A file for each rule. A rule reports every place by itself, and names the cause by which they are merged.

mod broken_input;
mod dangling_reference;
mod duplicate_backend;
mod left_over_file;
mod missing_module;
mod shadowed_global;
mod stale_code;
mod state_moved;
pub(super) mod state_shared;
mod unmanaged_root;
mod unused_global;

use super::{Base, Finding, Rule, Subject};

pub(super) fn needs_base(rule: Rule) -> bool {
    matches!(rule, Rule::StateMoved | Rule::LeftOverFile)
}

/// What `rule` finds in the working tree alone.
pub(super) fn apply(rule: Rule, subject: &Subject) -> Vec<Finding> {
    match rule {
        Rule::StateShared => state_shared::find(subject),
        Rule::DuplicateBackend => duplicate_backend::find(subject),
        Rule::MissingModule => missing_module::find(subject),
        Rule::BrokenInput => broken_input::find(subject),
        Rule::StaleCode => stale_code::find(subject),
        Rule::ShadowedGlobal => shadowed_global::find(subject),
        Rule::UnusedGlobal => unused_global::find(subject),
        Rule::DanglingReference => dangling_reference::find(subject),
        Rule::UnmanagedRoot => unmanaged_root::find(subject),
        Rule::StateMoved | Rule::LeftOverFile => Vec::new(),
    }
}

/// What `rule` finds by comparing with `base`, or why it cannot.
pub(super) fn compare(rule: Rule, subject: &Subject, base: &Base) -> Result<Vec<Finding>, String> {
    match rule {
        Rule::StateMoved => state_moved::find(subject, base),
        Rule::LeftOverFile => left_over_file::find(subject, base),
        _ => Ok(Vec::new()),
    }
}
