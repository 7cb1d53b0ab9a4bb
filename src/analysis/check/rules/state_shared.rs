//! Reports two stacks with the same id, and two deployments with the same state.

use rustc_hash::FxHashMap;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::{
    Deployment, DeploymentId, Overlap, SharedState, StateLocation, shared_states,
};
use crate::analysis::terragrunt::is_unit;
use crate::base::diagnostic::{Diagnostic, Severity, Span};
use crate::codegen::project::Reference;

pub(super) const RULE: Rule = Rule {
    name: "state-shared",
    severity: Severity::Error,
    summary: "Two stacks have the same backend location or id",
    finds: "Two stacks with the same id, or two stacks or deployments with the same state. A warning if that is only the default workspace under two `workspace_key_prefix`, or a `prefix` that is not set",
    ignores: "Locations that a command line completes",
    find: Find::InWorkingTree(find),
};

/// The id of a stack, with one of its deployments.
#[derive(Clone, Copy)]
struct IdUse<'a> {
    id: &'a Reference,
    deployment: &'a Deployment<'a>,
}

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let is_comparable = |&(id, state_location): &(DeploymentId, &StateLocation)| {
        let stack = checked.deployments[id].stack;
        // A unit's bucket is often named after an account, which only a run knows.
        let is_unit = is_unit(checked.project.directory_of(stack));
        (is_unit || state_location.default_state().is_known()) && checked.backends[stack.index].len() < 2
    };
    let pairs = shared_states(checked.deployments.ids().zip(&checked.state_locations).filter(is_comparable));
    let pairs: FxHashMap<_, _> = pairs.into_iter().map(|pair| (pair.later, pair)).collect();
    let mut first_with_id = FxHashMap::default();
    let mut findings = Vec::new();
    for deployment in checked.deployments.iter() {
        let pair = pairs.get(&deployment.id);
        if let Some(id) = &deployment.stack.id {
            let own = IdUse { id, deployment };
            let first = *first_with_id.entry(id.text.to_ascii_lowercase()).or_insert(own);
            if first.deployment.stack.index != deployment.stack.index {
                let mut error = same_id(own, first);
                if pair.is_some() {
                    error = error.note(state_note(&checked.state_locations[deployment.id]));
                }
                findings.push(RULE.finding(id.text.to_ascii_lowercase(), error));
                continue;
            }
        }
        if let Some(pair) = pair {
            findings.push(same_state(checked, pair));
        }
    }
    findings
}

/// The error for a stack that has the id of the `first`.
fn same_id(own: IdUse, first: IdUse) -> Diagnostic {
    let hint =
        "remove the copy's id and run `terrace create --ensure-stack-ids`; `terrace clone` copies safely";
    both_have("id", own.deployment, &own.id.span, first.deployment, &first.id.span).hint(hint)
}

/// The finding for two deployments that name one state. It is a warning if a run may still tell them apart.
fn same_state(checked: &CheckedProject, pair: &SharedState) -> Finding {
    let deployment = &checked.deployments[pair.later];
    let first = &checked.deployments[pair.earlier];
    let state_location = &checked.state_locations[pair.later];
    let is_one_stack = first.stack.index == deployment.stack.index;
    let span = |it: &Deployment| match (&it.declared, checked.backend(it.stack)) {
        (Some(declared), _) if is_one_stack => declared.span.clone(),
        (_, backend) => backend.map_or(&it.stack.span, |backend| &backend.span).clone(),
    };
    let error = both_have("backend location", deployment, &span(deployment), first, &span(first));
    match pair.overlap {
        Overlap::Certain if is_one_stack => {
            let hint = "give each deployment a `workspace` or a `backend_config` of its own";
            let cause = format!("{:?}", [first.name(), deployment.name()]);
            RULE.finding(cause, error.note(state_note(state_location)).hint(hint))
        }
        Overlap::Certain => {
            let hint =
                "give each stack a location of its own, such as a key with `${terramate.stack.id}` in it";
            RULE.finding(state_location, error.note(state_note(state_location)).hint(hint))
        }
        Overlap::Possible | Overlap::None => {
            let state = state_location.default_state();
            let unless = if state.is_known() {
                "a command chooses a workspace or a prefix"
            } else {
                "they differ in a run"
            };
            let warning = error.into_warning().note(format!("unless {unless}, both use {state}"));
            RULE.finding(state, warning.hint("give each its own, in the backend or in a `deployment` block"))
        }
    }
}

/// The error that `deployment` has the same `what` as the `first`, with the span of each.
fn both_have(
    what: &str,
    deployment: &Deployment,
    span: &Span,
    first: &Deployment,
    first_span: &Span,
) -> Diagnostic {
    Diagnostic::error(format!("{deployment} has the same {what} as {first}"))
        .at(span)
        .related(first_span, "the other one")
        .in_stack(&first.stack.dir)
        .in_stack(&deployment.stack.dir)
}

fn state_note(state_location: &StateLocation) -> String {
    format!("both keep their state in {state_location}")
}
