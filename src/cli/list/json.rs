//! Writes the listing as JSON. `docs/change-detection.md` has the schema.

use std::collections::BTreeSet;

use serde::Serialize;

use super::ListEntry;
use crate::analysis::changes::{Reason, Step};
use crate::analysis::deployments::DependencyKind;
use crate::analysis::select::StateReads;
use crate::analysis::terraform::InputKind;
use crate::base::path::ProjectPath;
use crate::codegen::project::Reference;

/// One stack in `--format json`.
#[derive(Serialize)]
pub(super) struct ListedStack<'a> {
    /// The stack's directory, as the text format prints it.
    path: String,
    project_path: &'a ProjectPath,
    id: Option<&'a str>,
    name: &'a str,
    description: &'a str,
    tags: Vec<&'a str>,
    after: Vec<&'a str>,
    before: Vec<&'a str>,
    wants: Vec<&'a str>,
    wanted_by: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deployments: Vec<&'a str>,
    /// The stacks whose state this one reads, unless the project ignores state reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    state_reads: Option<BTreeSet<&'a ProjectPath>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasons: Option<Vec<ListedReason<'a>>>,
}

#[derive(Serialize)]
struct ListedReason<'a> {
    kind: &'static str,
    file: Option<&'a ProjectPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    chain: Vec<ListedStep<'a>>,
}

#[derive(Serialize)]
struct ListedStep<'a> {
    kind: InputKind,
    path: &'a ProjectPath,
    at: Option<String>,
}

/// The `entries` for `--format json`, with paths from `here`.
pub(super) fn listing<'a>(
    entries: &[ListEntry<'a>],
    here: &ProjectPath,
    with_reasons: bool,
) -> Vec<ListedStack<'a>> {
    let texts = |references: &'a [Reference]| references.iter().map(|reference| &*reference.text).collect();
    let listed = |entry @ &ListEntry { selection, stack, .. }: &ListEntry<'a>| ListedStack {
        path: stack.dir.relative_to(here),
        project_path: &stack.dir,
        id: stack.id(),
        name: &stack.name,
        description: &stack.description,
        tags: stack.tags.iter().map(|tag| &**tag).collect(),
        after: texts(&stack.after),
        before: texts(&stack.before),
        wants: texts(&stack.wants),
        wanted_by: texts(&stack.wanted_by),
        deployments: entry.deployments().filter_map(|deployment| deployment.name()).collect(),
        state_reads: (selection.state_reads == StateReads::Followed).then(|| {
            let reads = entry.deployments().flat_map(|deployment| selection.dependencies().of(deployment.id));
            reads
                .filter(|read| matches!(read.kind, DependencyKind::StateRead | DependencyKind::UnitOutputs))
                .flat_map(|read| &read.owners)
                .map(|&owner| &selection.all[owner].stack.dir)
                .collect()
        }),
        reasons: with_reasons.then(|| entry.reasons.iter().copied().map(reason).collect()),
    };
    entries.iter().map(listed).collect()
}

/// `reason` as the JSON has it, with the steps that lead from the stack to the change.
fn reason(reason: &Reason) -> ListedReason<'_> {
    let (kind, chain) = match reason {
        Reason::OwnFile(_) => ("own-file", &[][..]),
        Reason::Input { chain, .. } => ("input", &chain[..]),
        Reason::UnknownPath { .. } => ("unknown-path", &[][..]),
        Reason::Generated(_) => ("generated", &[][..]),
        Reason::Trigger(_) => ("trigger", &[][..]),
        Reason::Setting { .. } => ("setting", &[][..]),
        Reason::NewDeployment => ("new-deployment", &[][..]),
        Reason::Pending(_) => ("pending", &[][..]),
        Reason::NoBase => ("no-base", &[][..]),
        Reason::Deleted(_) => ("deleted", &[][..]),
        Reason::ReadsState(step) => ("reads-state", std::slice::from_ref(step)),
        Reason::StateIsRead(step) => ("state-is-read", std::slice::from_ref(step)),
    };
    let name = if let Reason::Setting { name, .. } = reason { Some(&**name) } else { None };
    ListedReason { kind, file: reason.file(), name, chain: chain.iter().map(step).collect() }
}

fn step(step: &Step) -> ListedStep<'_> {
    ListedStep { kind: step.kind, path: &step.path, at: step.span.as_ref().map(ToString::to_string) }
}

/// The `entries` as a `strategy.matrix` for GitHub Actions, with one job for each.
pub(super) fn matrix(entries: &[ListEntry], here: &ProjectPath) -> serde_json::Value {
    let job = |&ListEntry { stack, deployment, .. }: &ListEntry| {
        let mut job =
            serde_json::json!({"path": stack.dir.relative_to(here), "name": &*stack.name, "id": stack.id()});
        if let Some(deployment) = deployment {
            job["deployment"] = deployment.name().into();
        }
        job
    };
    serde_json::json!({"include": entries.iter().map(job).collect::<Vec<_>>()})
}
