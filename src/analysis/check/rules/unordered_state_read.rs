//! Reports a stack that may run before one whose state it reads.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::DependencyKind;
use crate::analysis::select::{DeploymentGraph, StateReads};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::language::syntax::quote;

pub(super) const RULE: Rule = Rule {
    name: "unordered-state-read",
    severity: Severity::Warning,
    summary: "A stack may run before one whose state it reads",
    finds: "A [state read](environments.md#state-reads) that would close a cycle, or whose owner cannot be told; with `state_reads = false`, any whose stack does not run after the state's owner",
    ignores: "State from outside the project; a read whose stack is `after` one of its possible owners",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    match (StateReads::of(checked.project), &checked.graph) {
        (StateReads::Ignored, Ok(graph)) => ignored_reads(checked, graph),
        _ => checked.unordered(RULE, &[DependencyKind::StateRead]),
    }
}

/// The reads that nothing else puts in order, in a project that has turned ordering by them off.
fn ignored_reads(checked: &CheckedProject, graph: &DeploymentGraph) -> Vec<Finding> {
    // The search goes from the reader, since the owner is mostly near it.
    let backwards = graph.with_waves().reversed();
    let mut findings = Vec::new();
    for (read, owner) in
        checked.dependencies.edges().filter(|(read, _)| read.kind == DependencyKind::StateRead)
    {
        let owner_dir = &checked.deployments[owner].stack.dir;
        let reader_dir = &checked.deployments[read.reader].stack.dir;
        if owner_dir == reader_dir
            || backwards.leads_to(DeploymentGraph::node(read.reader), DeploymentGraph::node(owner))
        {
            continue;
        }
        let hint = format!(
            "remove `state_reads = false` from terrace.hcl, or add {} to the reader's `after`",
            quote(owner_dir.as_str())
        );
        let warning =
            Diagnostic::warning(format!("this reads the state of {owner_dir}, but may run before it"));
        findings.push(RULE.finding(owner_dir, warning.at(&read.span).hint(hint).in_stack(reader_dir)));
    }
    findings
}
