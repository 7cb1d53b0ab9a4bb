use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::deployments::DependencyKind;
use crate::analysis::select::{DeploymentGraph, StateReads};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::language::syntax::quote;

pub(super) const RULE: Rule = Rule {
    name: "unordered-state-read",
    severity: Severity::Warning,
    summary: "A stack may run before one whose state it reads",
    finds: "A [state read](environments.md#state-reads) that would close a cycle, or whose owner cannot be told; with `state_reads = false`, any whose stack does not run after the state's owner",
    spares: "State from outside the project; a read whose stack is `after` one of its possible owners",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    match (StateReads::of(subject.project), &subject.graph) {
        (StateReads::Ignored, Ok(graph)) => ignored_reads(subject, graph),
        _ => subject.unordered(RULE, &[DependencyKind::StateRead]),
    }
}

/// The reads that nothing else puts in order, in a project that has turned ordering by them off.
fn ignored_reads(subject: &Subject, graph: &DeploymentGraph) -> Vec<Finding> {
    // The search goes from the reader, since the owner is mostly near it.
    let backwards = graph.with_waves().reversed();
    let mut findings = Vec::new();
    for (read, owner) in
        subject.dependencies.edges().filter(|(read, _)| read.kind == DependencyKind::StateRead)
    {
        let owner_dir = &subject.deployments[owner].stack.dir;
        let reader_dir = &subject.deployments[read.reader].stack.dir;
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
