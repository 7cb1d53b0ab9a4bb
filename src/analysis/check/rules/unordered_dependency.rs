use rayon::prelude::*;

use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::deployments::DependencyKind;
use crate::base::diagnostic::Severity;
use crate::codegen::project::Stack;

pub(super) const RULE: Rule = Rule {
    name: "unordered-dependency",
    severity: Severity::Warning,
    summary: "A Terragrunt unit may run before one that it depends on",
    finds: "A `dependency` or `dependencies` path of a [Terragrunt unit](terragrunt.md) that has no unit, or that would close a cycle",
    spares: "A dependency with `enabled = false`",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let lost_in = |stack: &Stack| {
        let Some(unit) = subject.reader.unit_of(&subject.reader.module(&stack.dir)) else {
            return Vec::new();
        };
        let warnings =
            unit.lost_dependencies().map(|it| it.hint("correct the path, or remove it").in_stack(&stack.dir));
        warnings.map(|warning| RULE.finding(warning.message.clone(), warning)).collect()
    };
    let mut findings: Vec<_> = subject.project.stacks().par_iter().flat_map_iter(lost_in).collect();
    findings.extend(subject.unordered(RULE, &[DependencyKind::UnitOutputs, DependencyKind::UnitOrder]));
    findings
}
