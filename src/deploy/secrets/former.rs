//! Finds the former values of secrets that came in a variable, from an `input` block or a Terragrunt dependency.
//!
//! No state marks such a value as sensitive. The record knows where it stands, if it has seen the last apply end.
//! Otherwise it may stand where the plan puts the new secret, or anywhere else.

use rustc_hash::FxHashSet;

use crate::analysis::deployments::DependencyKind;
use crate::analysis::terraform::{Plan, PlanValue, Secrets};
use crate::deploy::stack::prepare::PreparedStack;
use crate::deploy::stack::runner::StackRunner;

/// The secrets in a state that only the record knew of.
pub(in crate::deploy) struct RecordOnlySecrets {
    pub secrets: Vec<String>,
    /// The outputs that the plan has read from other states, as JSON.
    pub outputs_read: Vec<String>,
}

/// What a plan tells of the secrets that earlier applies have left in the state.
#[derive(Default)]
pub(in crate::deploy) struct FormerSecrets {
    /// Whether the state may hold a secret that could not be learnt.
    pub may_be_unknown: bool,
    /// Whether the stack gets secrets in variables that are not sensitive, so that an apply may leave them in the state
    /// unmarked.
    pub gets_new_ones: bool,
    /// The secrets that only the record knew of, and that it may forget after a complete apply.
    pub outdated: Vec<String>,
}

impl StackRunner<'_> {
    /// Learns the former secrets that the plan replaces, and tells whether the state may hold others.
    pub fn learn_former_secrets(
        &self,
        prepared: &PreparedStack,
        plan: &Plan,
        record_only: RecordOnlySecrets,
    ) -> FormerSecrets {
        let recorded = &prepared.recorded_secrets;
        let received = self.secrets_in_plain_variables(plan);
        let mut may_be_unknown = recorded.are_known_to_be_incomplete;
        if !recorded.are_complete && !received.is_empty() {
            let state = prepared.effective_state();
            let is_new = |secret: &String| !state.text.contains(&in_json(secret));
            may_be_unknown |= !state.is_blank() && received.iter().any(is_new);
            may_be_unknown |= self.learn_replaced_secrets(plan);
        }

        // A secret outlives an apply under `ignore_changes`, so the record keeps its place unless it is public now.
        // From another version of the state, the record's places may have given texts that never were secret.
        let mut outdated = record_only.secrets;
        if recorded.are_complete {
            let variables =
                plan.variables.values().flat_map(|variable| &variable.value).map(|json| json.get());
            let taken: Vec<&str> =
                variables.chain(record_only.outputs_read.iter().map(String::as_str)).collect();
            outdated.retain(|secret| taken.iter().any(|json| json.contains(&in_json(secret))));
        }
        FormerSecrets { may_be_unknown, gets_new_ones: !received.is_empty(), outdated }
    }

    /// The secrets of other stacks in the variables that Terraform does not treat as sensitive.
    fn secrets_in_plain_variables(&self, plan: &Plan) -> Vec<String> {
        let mut dependencies = self.tree.dependencies().of(self.deployment.id).iter();
        if !dependencies.any(|it| matches!(it.kind, DependencyKind::Input | DependencyKind::UnitOutputs)) {
            return Vec::new();
        }
        let marked: FxHashSet<&str> = plan.sensitive_variables().chain(plan.ephemeral_variables()).collect();
        let secrets = self.session.secrets.known();
        let mut found = Vec::new();
        for (name, variable) in &plan.variables {
            if let Some(json) = &variable.value
                && !marked.contains(name.as_str())
            {
                find_secrets(&PlanValue::from_json(json), &secrets, &mut found);
            }
        }
        found
    }

    /// Learns the old values that a secret takes the place of, and returns whether there are any.
    fn learn_replaced_secrets(&self, plan: &Plan) -> bool {
        let changes = plan.resource_changes.iter().map(|it| &it.change).chain(plan.output_changes.values());
        let mut found = Vec::new();
        self.session.secrets.learn(|secrets| {
            for change in changes.filter(|change| change.effect().is_some()) {
                find_replaced(&change.before(), &change.after(), secrets, &mut found);
            }
            for text in &found {
                secrets.add_text(text);
            }
        });
        !found.is_empty()
    }
}

/// The text as it stands inside a string of a state or a plan. Go's JSON escapes more than serde's.
fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

/// Collects the secrets in the strings of `value`.
fn find_secrets(value: &PlanValue, secrets: &Secrets, found: &mut Vec<String>) {
    if let PlanValue::String(text) = value {
        found.extend(secrets.find_in_value(text).into_iter().map(|secret| text[secret].to_owned()));
    }
    for part in value.parts() {
        find_secrets(part, secrets, found);
    }
}

/// Collects the parts of `before` that a secret takes the place of in `after`.
fn find_replaced(before: &PlanValue, after: &PlanValue, secrets: &Secrets, found: &mut Vec<String>) {
    match (before, after) {
        (PlanValue::String(old), PlanValue::String(new)) if old != new => {
            let hidden = secrets.find_in_value(new);
            let Some((first, last)) = hidden.first().zip(hidden.last()) else { return };
            let middle =
                old.strip_prefix(&new[..first.start]).and_then(|it| it.strip_suffix(&new[last.end..]));
            found.extend(middle.map(str::to_owned));
        }
        (PlanValue::List(olds), PlanValue::List(news)) if olds.len() == news.len() => {
            let staying: FxHashSet<&PlanValue> = news.iter().collect();
            for (old, new) in olds.iter().zip(news) {
                // The items of a set may only have changed places.
                if !staying.contains(old) {
                    find_replaced(old, new, secrets, found);
                }
            }
        }
        (PlanValue::Object(olds), PlanValue::Object(_)) => {
            for (key, old) in olds {
                find_replaced(old, after.get(key), secrets, found);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_secret_replaces_is_taken_for_one() {
        let value = |json| PlanValue::from_document(json).unwrap();
        let before = value(r#"{"env": ["KEY=first-secret;", "A=1"], "key": "other-secret", "name": "old"}"#);
        let after = value(r#"{"env": ["KEY=second-secret;", "A=2"], "key": "second-secret", "name": "new"}"#);
        let mut secrets = Secrets::default();
        secrets.add_text("second-secret");
        let mut found = Vec::new();
        find_replaced(&before, &after, &secrets, &mut found);
        assert_eq!(found, ["first-secret", "other-secret"]);
    }
}
