//! Reports a dependency of a Terragrunt unit that gives no order, because it is missing or would close a cycle.

use rayon::prelude::*;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::DependencyKind;
use crate::base::diagnostic::Severity;
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "unordered-dependency",
    severity: Severity::Warning,
    summary: "A Terragrunt unit may run before one that it depends on",
    finds: "A `dependency` or `dependencies` path of a [Terragrunt unit](terragrunt.md) that has no unit, or that would close a cycle",
    ignores: "A dependency with `enabled = false`",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let missing_in = |stack: &Stack| {
        let Some(unit) = checked.reader.unit_of(&checked.reader.module(&stack.dir)) else {
            return Vec::new();
        };
        let warnings = unit
            .missing_dependency_warnings()
            .map(|it| it.hint("correct the path, or remove it").in_stack(&stack.dir));
        warnings.map(|warning| RULE.finding(warning.message.clone(), warning)).collect()
    };
    let mut findings: Vec<_> = checked.project.stacks().par_iter().flat_map_iter(missing_in).collect();
    findings.extend(checked.unordered(RULE, &[DependencyKind::UnitOutputs, DependencyKind::UnitOrder]));
    findings
}
