//! A file for each rule. A rule reports every place by itself, and names the cause by which they are merged.

mod abandoned_stack;
mod broken_input;
mod broken_state_read;
mod dangling_reference;
mod dropped_value;
mod duplicate_backend;
mod left_over_file;
mod missing_module;
mod order_cycle;
mod shadowed_global;
mod stale_code;
mod stale_lock;
mod state_moved;
mod state_shared;
mod unmanaged_root;
mod unordered_dependency;
mod unordered_state_read;
mod unreadable_code;
mod unused_global;

use super::Rule;

/// In the order of a report.
pub(crate) const RULES: &[Rule] = &[
    state_moved::RULE,
    state_shared::RULE,
    duplicate_backend::RULE,
    missing_module::RULE,
    broken_input::RULE,
    stale_code::RULE,
    dropped_value::RULE,
    unreadable_code::RULE,
    order_cycle::RULE,
    shadowed_global::RULE,
    unused_global::RULE,
    dangling_reference::RULE,
    unmanaged_root::RULE,
    abandoned_stack::RULE,
    left_over_file::RULE,
    unordered_state_read::RULE,
    unordered_dependency::RULE,
    broken_state_read::RULE,
    stale_lock::RULE,
];

#[test]
fn the_manual_has_every_rule() {
    let row = |rule: &Rule| {
        format!("| `{}` | {:?} | {} | {} |\n", rule.name, rule.severity, rule.finds, rule.spares)
    };
    let rows: String = RULES.iter().map(row).collect();
    let table = format!("| Rule | Severity | Finds | Does not report |\n|---|---|---|---|\n{rows}");
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/check.md")).unwrap();
    let (start, rest) = page.split_once("## Rules\n\n").unwrap();
    let rest = rest.split_once("\n\n").unwrap().1;
    crate::tests::assert_page_is_current("check.md", &format!("{start}## Rules\n\n{table}\n{rest}"));
}
