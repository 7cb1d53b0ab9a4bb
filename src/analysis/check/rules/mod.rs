//! The rules of `terrace check`, one to a file.
//!
//! # Adding a rule
//!
//! 1. Copy a small rule, such as `stale_lock.rs`, and fill in its `RULE`. A new rule is a warning, unless the run
//!    would fail or harm state anyway.
//! 2. Write its `find`. That gets the [`super::CheckedProject`], which has the project, its code, its deployments
//!    and their order. With `Find::SinceBase` it gets the base commit too.
//! 3. Report each occurrence with `RULE.finding(cause, diagnostic)`, with a span, its stack and a hint that says how
//!    to fix it. Findings with the same `cause` are shown as one, so that a mistake in a shared module is not
//!    repeated for every stack.
//! 4. Declare the module below, and add its `RULE` to [`RULES`].
//! 5. Run `UPDATE_DOCS=1 cargo test --lib`, which writes the rule's `finds` and `ignores` into `docs/check.md`.
//! 6. Add a test to `tests/e2e/analysis/check/`.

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

/// Every rule, in the order of a report.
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
        format!("| `{}` | {:?} | {} | {} |\n", rule.name, rule.severity, rule.finds, rule.ignores)
    };
    let rows: String = RULES.iter().map(row).collect();
    let table = format!("| Rule | Severity | Finds | Does not report |\n|---|---|---|---|\n{rows}");
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/check.md")).unwrap();
    let (start, rest) = page.split_once("## Rules\n\n").unwrap();
    let rest = rest.split_once("\n\n").unwrap().1;
    crate::tests::assert_page_is_current("check.md", &format!("{start}## Rules\n\n{table}\n{rest}"));
}
