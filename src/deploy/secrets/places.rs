//! Finds where in a state the secrets of other stacks stand.
//!
//! Once such a secret is rotated, or is no longer read, nothing marks it. A plan would still show it as an old value.
//! So each apply notes those places in the record, and the next plan takes what stands there for a secret.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::analysis::changes::SecretPlace;
use crate::analysis::terraform::{Secrets, without_keys};

/// The places in a state that hold one of `secrets`, other than those in `except`.
pub(super) fn find(state: &str, secrets: &Secrets, except: &[String]) -> Vec<SecretPlace> {
    let mut places = Vec::new();
    for_each_string(state, &mut |path, text| {
        for secret in secrets.find_in_value(text) {
            if !except.iter().any(|it| *it == text[secret.clone()]) {
                places.push(SecretPlace {
                    path: path.to_owned(),
                    before: secret.start,
                    after: text.len() - secret.end,
                });
            }
        }
    });
    places
}

/// The texts that stand at `places` in a state.
pub(super) fn texts_at(state: &str, places: &[SecretPlace]) -> Vec<String> {
    let mut texts = Vec::new();
    if places.is_empty() {
        return texts;
    }
    let mut by_path: FxHashMap<&str, Vec<&SecretPlace>> = FxHashMap::default();
    for place in places {
        by_path.entry(&place.path).or_default().push(place);
    }
    for_each_string(state, &mut |path, text| {
        for place in by_path.get(path).into_iter().flatten() {
            let end = text.len().saturating_sub(place.after);
            texts.extend(text.get(place.before..end).map(str::to_owned));
        }
    });
    texts
}

/// Visits each string in the outputs and the managed resources of a state, with its path.
///
/// The key of an instance or of a map may be a secret too, so the path has its position instead: `aws_instance.web/0/tags/2`.
fn for_each_string(state: &str, visit: &mut dyn FnMut(&str, &str)) {
    let state: Value = serde_json::from_str(state).unwrap_or_default();
    for (name, output) in state["outputs"].as_object().into_iter().flatten() {
        if output["sensitive"] != true {
            walk(&output["value"], &mut format!("output.{name}"), visit);
        }
    }
    let mut instances_so_far: FxHashMap<String, usize> = FxHashMap::default();
    let resources = state["resources"].as_array().into_iter().flatten();
    for resource in resources.filter(|resource| resource["mode"] == "managed") {
        let names = ["module", "type", "name"].into_iter().filter_map(|part| resource[part].as_str());
        let address = without_keys(&names.collect::<Vec<_>>().join("."));
        let position = instances_so_far.entry(address.clone()).or_default();
        for instance in resource["instances"].as_array().into_iter().flatten() {
            for (attribute, value) in instance["attributes"].as_object().into_iter().flatten() {
                walk(value, &mut format!("{address}/{position}/{attribute}"), visit);
            }
            *position += 1;
        }
    }
}

/// Visits each string in `value`, whose own path is `path`.
fn walk(value: &Value, path: &mut String, visit: &mut dyn FnMut(&str, &str)) {
    let parts: Vec<&Value> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(entries) => entries.values().collect(),
        Value::String(text) => return visit(path, text),
        Value::Null | Value::Bool(_) | Value::Number(_) => return,
    };
    let length = path.len();
    for (position, part) in parts.into_iter().enumerate() {
        _ = write!(path, "/{position}");
        walk(part, path, visit);
        path.truncate(length);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_found_again_by_its_place_alone() {
        let attributes = json!({ "env": ["USER=app", "PASSWORD=correct-horse;"], "name": "plain" });
        let resource = json!({ "mode": "managed", "type": "a", "name": "b", "instances": [{ "attributes": attributes }] });
        let state = json!({ "resources": [resource] }).to_string();
        let mut secrets = Secrets::default();
        secrets.add_text("correct-horse");

        let places = find(&state, &secrets, &[]);
        assert_eq!(places, [SecretPlace { path: "a.b/0/env/1".to_owned(), before: 9, after: 1 }]);
        assert_eq!(texts_at(&state, &places), ["correct-horse"]);
        assert_eq!(find(&state, &secrets, &["correct-horse".to_owned()]), []);
    }
}
