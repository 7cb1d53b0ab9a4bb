use rustc_hash::FxHashMap;

use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::deployments::{Deployment, DeploymentId, Overlap, StateLocation, shared_states};
use crate::analysis::terragrunt::is_unit;
use crate::base::diagnostic::{Diagnostic, Severity, Span};

pub(super) const RULE: Rule = Rule {
    name: "state-shared",
    severity: Severity::Error,
    summary: "Two stacks have the same backend location or id",
    finds: "Two stacks with the same id, or two stacks or deployments with the same state. A warning if that is only the default workspace under two `workspace_key_prefix`, or a `prefix` that is not set",
    spares: "Locations that a command line completes",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let is_comparable = |&(id, state_location): &(DeploymentId, &StateLocation)| {
        let stack = subject.deployments[id].stack;
        // A unit's bucket is often named after an account, which only a run knows.
        let is_unit = is_unit(subject.project.directory_of(stack));
        (is_unit || state_location.default_state().is_known()) && subject.backends[stack.index].len() < 2
    };
    let pairs = shared_states(subject.deployments.ids().zip(&subject.state_locations).filter(is_comparable));
    let pairs: FxHashMap<_, _> = pairs.into_iter().map(|pair| (pair.later, pair)).collect();
    let mut first_with_id = FxHashMap::default();
    let mut findings = Vec::new();
    for deployment in subject.deployments.iter() {
        let stack = deployment.stack;
        let state_location = &subject.state_locations[deployment.id];
        let same_state =
            pairs.get(&deployment.id).map(|pair| (pair.overlap, &subject.deployments[pair.earlier]));
        let shared = |what: &str, span: &Span, first: &Deployment, first_span: &Span| {
            Diagnostic::error(format!("{deployment} has the same {what} as {first}"))
                .at(span)
                .related(first_span, "the other one")
                .in_stack(&first.stack.dir)
                .in_stack(&stack.dir)
        };
        let both = format!("both keep their state in {state_location}");
        let same_id = stack.id.as_ref().and_then(|id| {
            let first = *first_with_id.entry(id.text.to_ascii_lowercase()).or_insert((deployment, &id.span));
            (first.0.stack.index != stack.index).then_some((id, first))
        });
        if let Some((id, (first, first_span))) = same_id {
            let error = shared("id", &id.span, first, first_span)
                .hint("remove the copy's id and run `terrace create --ensure-stack-ids`; `terrace clone` copies safely");
            findings.push(RULE.finding(
                id.text.to_ascii_lowercase(),
                same_state.iter().fold(error, |error, _| error.note(&both)),
            ));
        } else if let Some((overlap, first)) = same_state {
            let is_one_stack = first.stack.index == stack.index;
            let span = |it: &Deployment| match (&it.declared, subject.backend(it.stack)) {
                (Some(declared), _) if is_one_stack => declared.span.clone(),
                (_, backend) => backend.map_or(&it.stack.span, |backend| &backend.span).clone(),
            };
            let error = shared("backend location", &span(deployment), first, &span(first));
            findings.push(match overlap {
                Overlap::Certain if is_one_stack => {
                    let error = error.note(both).hint("give each deployment a `workspace` or a `backend_config` of its own");
                    RULE.finding(format!("{:?}", [first.name(), deployment.name()]), error)
                }
                Overlap::Certain => {
                    let hint = "give each stack a location of its own, such as a key with `${terramate.stack.id}` in it";
                    RULE.finding(state_location, error.note(both).hint(hint))
                }
                _ => {
                    let state = state_location.default_state();
                    let unless = if state.is_known() { "a command chooses a workspace or a prefix" } else { "they differ in a run" };
                    let warning = error.into_warning().note(format!("unless {unless}, both use {state}"));
                    RULE.finding(state, warning.hint("give each its own, in the backend or in a `deployment` block"))
                }
            });
        }
    }
    findings
}
