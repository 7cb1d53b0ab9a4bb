//! Hides the secrets in values, also inside strings of JSON or base64.

use std::collections::BTreeMap;

use super::encoded;
use crate::analysis::terraform::{KNOWN_AFTER_APPLY, MASK, PlanValue, Secrets};

/// How many times JSON or base64 in a string is opened, one inside the other.
const MOST_ENCODINGS: usize = 4;

/// Hides the parts of values that are marked as sensitive, and the copies of secrets that are not.
#[derive(Clone, Copy)]
pub(super) struct ValueMasker<'s> {
    pub secrets: &'s Secrets,
    encodings_left: usize,
}

impl<'s> ValueMasker<'s> {
    pub fn new(secrets: &'s Secrets) -> Self {
        Self { secrets, encodings_left: MOST_ENCODINGS }
    }

    /// The value as plain JSON that may be shown.
    pub fn value(self, value: &PlanValue) -> PlanValue {
        match value {
            PlanValue::Null | PlanValue::Bool(_) => value.clone(),
            PlanValue::Unknown => KNOWN_AFTER_APPLY.into(),
            PlanValue::Sensitive(_) => MASK.into(),
            PlanValue::Number(digits) if self.secrets.find_in_value(digits).is_empty() => value.clone(),
            PlanValue::Number(_) => MASK.into(),
            PlanValue::String(text) => PlanValue::String(self.text(text)),
            PlanValue::List(items) => PlanValue::List(items.iter().map(|item| self.value(item)).collect()),
            PlanValue::Object(entries) => PlanValue::Object(self.entries(entries)),
        }
    }

    /// The value as plain JSON, with every string hidden.
    pub fn without_strings(self, value: &PlanValue) -> PlanValue {
        fn hide_strings(value: &mut PlanValue) {
            match value {
                PlanValue::String(text) if !text.is_empty() => *value = MASK.into(),
                PlanValue::List(items) => {
                    for item in items {
                        hide_strings(item);
                    }
                }
                PlanValue::Object(entries) => {
                    for entry in entries.values_mut() {
                        hide_strings(entry);
                    }
                }
                _ => {}
            }
        }
        let mut shown = self.value(value);
        hide_strings(&mut shown);
        shown
    }

    /// The entries of an object, with the secrets in both keys and values hidden.
    fn entries(self, entries: &BTreeMap<String, PlanValue>) -> BTreeMap<String, PlanValue> {
        let mut shown = BTreeMap::new();
        for (key, value) in entries {
            let mut shown_key = self.secrets.hide_key(key);
            // Two hidden keys look the same, and neither value may be lost.
            while shown.contains_key(&shown_key) {
                shown_key = format!("{shown_key} {}", shown.len() + 1);
            }
            shown.insert(shown_key, self.value(value));
        }
        shown
    }

    /// A string with its secrets hidden. JSON and base64 stay what they are, with the secrets inside them hidden.
    fn text(self, text: &str) -> String {
        let hidden = self.secrets.hide_value(text);
        if hidden == MASK || self.encodings_left == 0 {
            return hidden;
        }
        let inner = Self { encodings_left: self.encodings_left - 1, ..self };
        if let Some(decoded) = encoded::decoded(text) {
            let shown = inner.text(&decoded);
            if shown != decoded {
                return if shown.contains('\n') { encoded::encoded(&shown) } else { MASK.to_owned() };
            }
        }
        if let Some(document) = PlanValue::from_document(&hidden) {
            let shown = inner.value(&document);
            if shown != document {
                return shown.to_string();
            }
        }
        hidden
    }

    /// Whether the parts of the JSON in `text` can be masked one by one: no secret reaches from one to the next.
    pub fn may_open(self, text: &str) -> bool {
        let has_bare_quote = |secret: &str| secret.replace("\\\\", "").replace("\\\"", "").contains('"');
        let found = self.secrets.find_in_value(text);
        found.is_empty()
            || !found.into_iter().any(|secret| has_bare_quote(&text[secret]))
                && PlanValue::from_document(&self.secrets.hide_value(text)).is_some()
    }

    /// Whether the two texts both hold secrets, and not the same ones.
    pub fn hides_difference(self, old: &str, new: &str) -> bool {
        let secrets_of = |text: &str| -> Vec<String> {
            let decoded = encoded::decoded(text);
            let text = decoded.as_deref().unwrap_or(text);
            self.secrets.find_in_value(text).into_iter().map(|secret| text[secret].to_owned()).collect()
        };
        let old_secrets = secrets_of(old);
        let new_secrets = secrets_of(new);
        !old_secrets.is_empty() && !new_secrets.is_empty() && old_secrets != new_secrets
    }
}
