//! Reports a stack that a bundle made, and that none makes any longer.

use crate::analysis::changes::Base;
use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::codegen::generate::Abandoned;
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "abandoned-stack",
    severity: Severity::Warning,
    summary: "A stack has lost the bundle that made it",
    finds: "A stack whose [bundle instance](bundles.md#removing-an-instance) is gone, or no longer makes it",
    ignores: "A stack whose `stack` block has a `name`",
    find: Find::Both(by_its_files, since_base),
};

fn finding(stack: &Stack, warning: Diagnostic) -> Finding {
    RULE.finding(&stack.dir, warning.in_stack(&stack.dir))
}

/// The stacks whose generated files show that a bundle made them.
fn by_its_files(checked: &CheckedProject) -> Vec<Finding> {
    let stacks = checked.project.stacks().iter();
    stacks
        .filter_map(|stack| Some(finding(stack, Abandoned::find(checked.project, stack)?.warning)))
        .collect()
}

/// The stacks that a bundle made in the base commit. One without `component_*` files shows no other sign of it.
fn since_base(checked: &CheckedProject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    let project = checked.project;
    let is_suspect =
        |stack: &&Stack| Abandoned::may_be(project, stack) && Abandoned::find(project, stack).is_none();
    let suspects: Vec<_> = project.stacks().iter().filter(is_suspect).collect();
    if suspects.is_empty() || !base.paths.iter().any(|path| project.is_configuration(path)) {
        return Ok(Vec::new());
    }
    let before = base.project(project)?;
    let lost = suspects.into_iter().filter(|stack| before.bundles.maker(&stack.dir).is_some());
    Ok(lost.map(|stack| finding(stack, Abandoned::warning(project, stack))).collect())
}
