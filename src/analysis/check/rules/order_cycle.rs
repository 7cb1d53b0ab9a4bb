//! Reports a cycle in the order of the stacks.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::select::Direction;
use crate::base::diagnostic::Severity;

pub(super) const RULE: Rule = Rule {
    name: "order-cycle",
    severity: Severity::Error,
    summary: "The stacks cannot be put in order",
    finds: "A cycle among `after`, `before`, nesting and waves, which stops every run",
    ignores: "A cycle of dependencies, which `broken-input`, `unordered-state-read` and `unordered-dependency` report",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let error = match &checked.graph {
        Ok(graph) => graph.order(Direction::Forward).err(),
        Err(error) => Some(error.clone()),
    };
    let Some(mut error) = error else { return Vec::new() };
    if error.hint.is_none() {
        error = error.hint("remove one of these steps from its `after` or `before`");
    }
    vec![RULE.finding("", error)]
}
