//! Decides which sensitive values an instance may remember.
//!
//! Everyone who can read the store can read its states, so a value that is in one gives nothing more away. Any other,
//! such as an engineer's own token for a provider, is withheld: only its name is stored.

use std::collections::BTreeMap;

use serde_json::Value;

use super::record::InstanceRecord;
use super::variables::Variable;

/// The length from which a secret counts as stored when it is part of a longer value. A shorter one could be that by
/// chance, so it has to equal a whole value.
const DISTINCTIVE_LENGTH: usize = 8;

/// The sensitive values that one operation takes from its user, by the names of their variables.
#[derive(Default)]
pub(super) struct SensitiveValues(pub BTreeMap<String, Variable>);

impl SensitiveValues {
    /// Lets `record` remember each value that is in its state or in that of a base, and withholds the others.
    pub fn remember_or_withhold(&self, record: &mut InstanceRecord, bases: &[InstanceRecord]) {
        if self.0.is_empty() {
            return;
        }
        let mut in_states = Vec::new();
        for state in bases.iter().map(|base| &base.state).chain([&record.state]) {
            add_scalars(&serde_json::to_value(state).unwrap_or_default(), &mut in_states);
        }
        for (name, variable) in &self.0 {
            if is_among(variable, &in_states) {
                record.withheld.remove(name);
                record.variables.insert(name.clone(), variable.clone());
            } else {
                record.withheld.insert(name.clone());
                record.variables.remove(name);
            }
        }
    }
}

/// Whether every string and number of the variable's value is in `in_states`.
fn is_among(variable: &Variable, in_states: &[String]) -> bool {
    let Ok(value) = serde_json::from_str(variable.value.get()) else { return false };
    let mut parts = Vec::new();
    add_scalars(&value, &mut parts);
    let holds = |text: &String, part: &String| {
        text == part || part.len() >= DISTINCTIVE_LENGTH && text.contains(part)
    };
    parts.iter().all(|part| in_states.iter().any(|text| holds(text, part)))
}

/// Adds the text of each string and number in `value`. Nothing else can be a secret.
fn add_scalars(value: &Value, scalars: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.is_empty() => scalars.push(text.clone()),
        Value::Number(number) => scalars.push(number.to_string()),
        Value::Array(items) => {
            for item in items {
                add_scalars(item, scalars);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_scalars(field, scalars);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::InstanceName;
    use super::super::definition::Definition;
    use super::super::variables::VariableOrigin;
    use super::*;

    #[test]
    fn a_value_is_remembered_only_if_a_state_has_all_of_it() {
        let mut record =
            InstanceRecord::new(InstanceName::new("app", "ann"), Definition::of("app", &[], &[]), Vec::new());
        let state = r#"{"resources": [{"instances": [{"attributes": {"url": "pg://a:open\u0026sesame@db", "pin": 4711}}]}]}"#;
        record.state = serde_json::from_str(state).unwrap();
        let values = [
            ("embedded", json!("open&sesame")),
            ("number", json!("4711")),
            ("short", json!("open")),
            ("half", json!(["open&sesame", "another secret"])),
            ("unset", json!(null)),
        ];
        let variables = values.map(|(name, value)| {
            (
                name.to_owned(),
                Variable {
                    value: serde_json::value::to_raw_value(&value).unwrap(),
                    origin: VariableOrigin::Flag,
                },
            )
        });
        SensitiveValues(variables.into()).remember_or_withhold(&mut record, &[]);
        assert_eq!(Vec::from_iter(record.variables.keys()), ["embedded", "number", "unset"]);
        assert_eq!(Vec::from_iter(&record.withheld), ["half", "short"]);
    }
}
