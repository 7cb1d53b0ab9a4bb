//! The old values of secrets that came in a variable, from an `input` block or a Terragrunt dependency.
//!
//! No state keeps such a value with its mark. But it stands where the plan puts the new secret.

use rustc_hash::FxHashSet;

use crate::terraform::{PlanValue, Secrets};

/// Collects the parts of `before` that a secret takes the place of in `after`.
pub(super) fn find(before: &PlanValue, after: &PlanValue, secrets: &Secrets, found: &mut Vec<String>) {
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
                    find(old, new, secrets, found);
                }
            }
        }
        (PlanValue::Object(olds), PlanValue::Object(_)) => {
            for (key, old) in olds {
                find(old, after.get(key), secrets, found);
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
        find(&before, &after, &secrets, &mut found);
        assert_eq!(found, ["first-secret", "other-secret"]);
    }
}
