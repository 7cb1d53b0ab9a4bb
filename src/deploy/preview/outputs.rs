//! Works out the outputs that a stack will have once its plan is applied, and spells them for a preview.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::UNKNOWN_EXPRESSION;
use super::placeholders::{Placeholders, implied_type};
use crate::analysis::terraform::{PlanValue, State, StateFile};
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::deploy::run::{ChangedFile, parse_json};
use crate::deploy::stack::plan::SavedPlan;
use crate::language::syntax::{Name, quote};
use crate::language::value;

/// All outputs of one stack as they will be after its apply.
pub(in crate::deploy) struct PlannedOutputs {
    /// The stack that has them, as in `/network@production`.
    pub stack: String,
    /// Its state, as a reader's code would name it.
    pub state: State,
    /// Whether the stack has a state already, which a reader could be planned with.
    pub has_state: bool,
    /// The outputs that are created, changed or removed.
    pub changed: BTreeSet<String>,
    pub(super) outputs: BTreeMap<String, PlannedOutput>,
}

/// One output as it will be after the apply.
pub(super) struct PlannedOutput {
    pub value: PlanValue,
    /// Its type as a state spells it. For a value that is not wholly known it is the former type, or null.
    pub kind: Value,
    pub is_sensitive: bool,
}

/// The part of a plan's JSON that has the types of the outputs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Types {
    planned_values: PlannedValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedValues {
    outputs: BTreeMap<String, OutputType>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputType {
    #[serde(rename = "type")]
    kind: Value,
    sensitive: bool,
}

impl PlannedOutputs {
    /// Lays the output changes of the `saved` plan over the outputs of the `current` state.
    pub fn new(stack: String, state: State, current: Option<&StateFile>, saved: &SavedPlan) -> Self {
        let mut outputs = BTreeMap::new();
        for (name, output) in current.iter().flat_map(|file| &file.outputs) {
            let value = output.value.as_deref().map(PlanValue::from_json).unwrap_or_default();
            let kind = serde_json::from_str(output.kind.get()).unwrap_or_default();
            outputs.insert(name.clone(), PlannedOutput { value, kind, is_sensitive: output.sensitive });
        }
        let mut types = serde_json::from_str::<Types>(&saved.json).unwrap_or_default().planned_values.outputs;
        let mut changed = BTreeSet::new();
        for (name, change) in saved.plan.output_changes.iter().filter(|(_, change)| change.effect().is_some())
        {
            changed.insert(name.clone());
            let former = outputs.remove(name);
            let value = without_marks(&change.after());
            // Terraform keeps no output that is null.
            if value.is_null() {
                continue;
            }
            let planned = types.remove(name).unwrap_or_default();
            let kind =
                if value.has_unknown() { former.map(|it| it.kind).unwrap_or_default() } else { planned.kind };
            outputs.insert(name.clone(), PlannedOutput { value, kind, is_sensitive: planned.sensitive });
        }
        Self { stack, state, has_state: current.is_some(), changed, outputs }
    }

    /// The changing outputs among those that a reader uses, or all of them if that cannot be told.
    pub fn changed_among<'s>(&'s self, used: Option<&'s [Name]>) -> impl Iterator<Item = &'s String> {
        self.changed.iter().filter(move |name| used.is_none_or(|used| used.iter().any(|it| **it == **name)))
    }

    /// Whether the stack will have the output `name`.
    pub fn has(&self, name: &str) -> bool {
        self.outputs.contains_key(name)
    }

    /// Whether any part of that output is not known yet.
    pub fn is_unknown(&self, name: &str) -> bool {
        self.outputs.get(name).is_some_and(|output| output.value.has_unknown())
    }

    /// Whether any part of any output is not known yet.
    pub fn has_unknown(&self) -> bool {
        self.outputs.values().any(|output| output.value.has_unknown())
    }

    /// The outputs as `output -json` prints them, with placeholders for their unknown parts.
    pub(super) fn as_printed(&self, placeholders: Placeholders) -> String {
        let printed = |output: &PlannedOutput| {
            if output.is_in_stand_in() {
                return output.json();
            }
            let value = placeholders.fill(&output.value, &output.kind);
            PlannedOutput { kind: implied_type(&value), value, is_sensitive: output.is_sensitive }.json()
        };
        object_json(self.outputs.iter().map(|(name, output)| (name, printed(output))))
    }

    /// All outputs as a value of terrace's own evaluator, in the shape that `output -json` has.
    pub fn as_value(&self) -> value::Value {
        let output = |(name, output): (&String, &PlannedOutput)| {
            let kind = parse_json(&output.kind.to_string()).unwrap_or(value::Value::NULL);
            let fields = [
                ("sensitive", output.is_sensitive.into()),
                ("type", kind),
                ("value", as_value(&output.value)),
            ];
            (Name::from(&**name), value::Value::object(fields))
        };
        value::Value::object(self.outputs.iter().map(output).collect::<Vec<_>>())
    }

    /// Where [`Self::stand_in_state`] lies in the copy of the project.
    pub(super) fn stand_in_path(&self) -> ProjectPath {
        ProjectPath::root()
            .child(".terrace-preview")
            .child(&format!("{}.json", &sha256_hex(&self.stack)[..16]))
    }

    /// A state with the known outputs. Read from a state, a value has exactly the type that the real read gives it.
    pub(super) fn stand_in_state(&self) -> ChangedFile {
        let known = self.outputs.iter().filter(|(_, output)| output.is_in_stand_in());
        let outputs = object_json(known.map(|(name, output)| (name, output.json())));
        let lineage = Value::from(&*self.stack);
        ChangedFile {
            path: self.stand_in_path(),
            content: format!(
                r#"{{"version":4,"terraform_version":"1.0.0","serial":1,"lineage":{lineage},"outputs":{outputs},"resources":[]}}"#
            ),
        }
    }
}

impl PlannedOutput {
    /// Whether the value and its type are wholly known, so that a state can hold the output.
    pub fn is_in_stand_in(&self) -> bool {
        !self.value.has_unknown() && !self.kind.is_null()
    }

    /// The output as a state has it.
    fn json(&self) -> String {
        let kind = if self.is_in_stand_in() { self.kind.to_string() } else { "\"dynamic\"".to_owned() };
        format!(r#"{{"sensitive":{},"type":{kind},"value":{}}}"#, self.is_sensitive, value_json(&self.value))
    }
}

/// Converts a value of a plan into one of terrace's own evaluator.
pub(in crate::deploy) fn as_value(planned: &PlanValue) -> value::Value {
    match planned {
        PlanValue::Null => value::Value::NULL,
        PlanValue::Bool(is_set) => (*is_set).into(),
        PlanValue::Number(digits) => parse_json(digits).unwrap_or_else(value::Value::unknown),
        PlanValue::String(text) => value::Value::from(&**text),
        PlanValue::Unknown => value::Value::unknown(),
        PlanValue::Sensitive(inner) => as_value(inner),
        PlanValue::List(items) => value::Value::tuple(items.iter().map(as_value).collect::<Vec<_>>()),
        PlanValue::Object(entries) => value::Value::object(
            entries.iter().map(|(key, it)| (Name::from(&**key), as_value(it))).collect::<Vec<_>>(),
        ),
    }
}

/// The value with no part marked as sensitive.
fn without_marks(value: &PlanValue) -> PlanValue {
    match value.unmarked() {
        PlanValue::List(items) => PlanValue::List(items.iter().map(without_marks).collect()),
        PlanValue::Object(entries) => PlanValue::Object(
            entries.iter().map(|(key, value)| (key.clone(), without_marks(value))).collect(),
        ),
        plain => plain.clone(),
    }
}

/// A JSON object of keys and values that are JSON text already.
fn object_json<'a>(entries: impl Iterator<Item = (&'a String, String)>) -> String {
    let entries: Vec<String> = entries.map(|(key, json)| format!("{}:{json}", Value::from(&**key))).collect();
    format!("{{{}}}", entries.join(","))
}

/// The value as JSON text. It is meant for a value with no unknown part, and writes null for any.
fn value_json(value: &PlanValue) -> String {
    match value {
        PlanValue::Null | PlanValue::Unknown => "null".to_owned(),
        PlanValue::Bool(value) => value.to_string(),
        PlanValue::Number(digits) => digits.clone(),
        PlanValue::String(text) => Value::from(&**text).to_string(),

        PlanValue::Sensitive(inner) => value_json(inner),
        PlanValue::List(items) => format!("[{}]", items.iter().map(value_json).collect::<Vec<_>>().join(",")),
        PlanValue::Object(entries) => {
            object_json(entries.iter().map(|(key, value)| (key, value_json(value))))
        }
    }
}

/// An expression for a value that may have unknown parts.
///
/// A plan does not tell the type of such a value, so `former_type` decides between a list, a set and a tuple.
pub(super) fn expression(value: &PlanValue, former_type: &Value) -> String {
    let collection = former_type[0].as_str().unwrap_or_default();
    let converted = |text: String| match collection {
        "list" | "set" | "map" => format!("to{collection}({text})"),
        _ => text,
    };
    let inner = &former_type[1];
    let is_uniform = matches!(collection, "list" | "set" | "map");
    match value {
        PlanValue::Unknown => match former_type.as_str() {
            // A typed unknown lets Terraform keep the length and the known items of a collection around it.
            Some(primitive @ ("string" | "number" | "bool")) => {
                format!("to{primitive}({UNKNOWN_EXPRESSION})")
            }
            _ => UNKNOWN_EXPRESSION.to_owned(),
        },
        PlanValue::String(text) => quote(text).to_string(),
        PlanValue::Sensitive(inner) => expression(inner, former_type),
        PlanValue::List(items) => {
            let item = |(at, item)| expression(item, if is_uniform { inner } else { &inner[at] });
            let text = format!("[{}]", items.iter().enumerate().map(item).collect::<Vec<_>>().join(", "));
            if collection == "map" { text } else { converted(text) }
        }
        PlanValue::Object(entries) => {
            let entry = |(key, value): (&String, _)| {
                format!(
                    "{} = {}",
                    quote(key),
                    expression(value, if is_uniform { inner } else { &inner[key] })
                )
            };
            let text = format!("{{ {} }}", entries.iter().map(entry).collect::<Vec<_>>().join(", "));
            if collection == "map" { converted(text) } else { text }
        }
        PlanValue::Null | PlanValue::Bool(_) | PlanValue::Number(_) => value_json(value),
    }
}
