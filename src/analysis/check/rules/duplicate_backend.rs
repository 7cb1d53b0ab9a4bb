//! Reports a stack with more than one backend.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::terraform::{Backend, BackendLocation};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "duplicate-backend",
    severity: Severity::Error,
    summary: "A stack has more than one backend",
    finds: "A generated backend beside a hand-written one, or any other two",
    ignores: "A backend in an override file",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    checked.project.stacks().iter().filter_map(|stack| in_stack(checked, stack)).collect()
}

/// The finding for one stack, if it has two backends or more. It points at a hand-written one if there is any.
fn in_stack(checked: &CheckedProject, stack: &Stack) -> Option<Finding> {
    let is_generated = |backend: &Backend| backend.is_generated(&checked.project.config);
    let mut backends: Vec<_> = checked.backends[stack.index].iter().collect();
    backends.sort_by_key(|backend| is_generated(backend));
    let [first, .., last] = backends[..] else { return None };
    let file_name = |backend: &Backend| backend.span.source().name.rsplit('/').next().map(str::to_owned);
    let (cause, message, remedy) = match (is_generated(first), is_generated(last)) {
        (false, true) => (
            stack.dir.to_string(),
            "this backend stands beside a generated one",
            "remove this block, and move the state if the locations differ; or give the template a `condition`",
        ),
        (true, _) => (
            format!("{:?}", [first, last].map(file_name)),
            "two templates generate a backend",
            "give them conditions that exclude each other",
        ),
        _ => (stack.dir.to_string(), "this stack has two backends", "remove one of them"),
    };
    let here = BackendLocation::of(Some(first), &stack.dir);
    let other = BackendLocation::of(Some(last), &stack.dir);
    let error = Diagnostic::error(message)
        .at(&first.span)
        .related(&last.span, "the other one")
        .note(format!("this:  {here}\nother: {other}"));
    Some(RULE.finding(cause, error.hint(remedy).in_stack(&stack.dir)))
}
