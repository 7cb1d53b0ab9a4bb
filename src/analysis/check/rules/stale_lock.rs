//! Reports a lock file whose version of a provider the code does not allow.

use rayon::prelude::*;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::terraform::locked_providers;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "stale-lock",
    severity: Severity::Warning,
    summary: "A lock file has a version that is not allowed",
    finds: "A provider whose version in `.terraform.lock.hcl` does not meet a constraint of the stack or of a local module that it calls",
    ignores: "Providers that the lock file does not have; the constraints of remote modules",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let in_stack = |stack: &Stack| {
        let locked = locked_providers(checked.files, &stack.dir);
        let mut findings = Vec::new();
        if locked.is_empty() {
            return findings;
        }
        for required in checked.modules(stack).flat_map(|module| module.required_providers()) {
            for lock in locked.iter().filter(|lock| required.rules_out(lock)) {
                let warning = Diagnostic::warning(format!(
                    "{} is locked at {}, which does not meet {:?}",
                    required.source, lock.version, required.constraint
                ))
                .at(&lock.span)
                .related(&required.span, "required here")
                .hint("run `init -upgrade` in the stack, and commit the lock file");
                findings.push(RULE.finding(
                    format!("{} {}", required.source, required.constraint),
                    warning.in_stack(&stack.dir),
                ));
            }
        }
        findings
    };
    checked.project.stacks().par_iter().flat_map_iter(in_stack).collect()
}
