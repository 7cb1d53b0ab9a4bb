//! Reports values and files that `generate` leaves out in order to write the same bytes as Terramate.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Severity};

pub(super) const RULE: Rule = Rule {
    name: "dropped-value",
    severity: Severity::Error,
    summary: "Generated code lacks something that its configuration gives",
    finds: "What `generate` leaves out to write the same bytes as Terramate: all but the last of different values under one key of a `for`, and the deeper files that `**` in an `import` seems to match",
    ignores: "Equal values under one key; deeper files that another `import` of the same directory brings",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let mut errors = checked.generation.dropped_values.clone();
    errors.extend(checked.project.files_left_out_by_imports());
    let cause = |error: &Diagnostic| error.span.as_ref().map(ToString::to_string).unwrap_or_default();
    errors.into_iter().map(|error| RULE.finding(cause(&error), error)).collect()
}
