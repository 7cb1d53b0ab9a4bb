use crate::analysis::changes::Base;
use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::codegen::generate::Abandoned;
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "abandoned-stack",
    severity: Severity::Warning,
    summary: "A stack has lost the bundle that made it",
    finds: "A stack whose [bundle instance](bundles.md#removing-an-instance) is gone, or no longer makes it",
    spares: "A stack whose `stack` block has a `name`",
    find: Find::Both(by_its_files, since_base),
};

fn finding(stack: &Stack, warning: Diagnostic) -> Finding {
    RULE.finding(&stack.dir, warning.in_stack(&stack.dir))
}

fn by_its_files(subject: &Subject) -> Vec<Finding> {
    let stacks = subject.project.stacks().iter();
    stacks
        .filter_map(|stack| Some(finding(stack, Abandoned::find(subject.project, stack)?.warning)))
        .collect()
}

/// A stack without `component_*` files shows no sign of its bundle, so only the base can tell.
fn since_base(subject: &Subject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    let project = subject.project;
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
