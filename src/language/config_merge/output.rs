//! Converts a merged tree to YAML, to JSON, and to a value for templates.

use serde_json::value::RawValue;

use super::node::{MapKey, Node, NodeKind};
use super::scalar;
use crate::language::value::yaml::{self, Output};
use crate::language::value::{Error, Number, Value};

impl Node {
    /// The tree as YAML, laid out as spruce does.
    pub(crate) fn to_yaml(&self) -> Result<String, Error> {
        Ok(yaml::emit(&yaml_output(self))?.text)
    }

    /// The tree as compact JSON, with each number's digits as they were written.
    pub(crate) fn to_json(&self) -> Result<String, Error> {
        serde_json::to_string(self).map_err(|error| error.to_string().into())
    }

    /// The tree as an HCL value. Each list and map remembers its conversion.
    pub(crate) fn to_value(&self) -> Result<Value, Error> {
        let cache = match &self.kind {
            NodeKind::Null => return Ok(Value::NULL),
            NodeKind::Bool(value) => return Ok((*value).into()),
            NodeKind::Number(_) => return number(self).map(Value::Number),
            NodeKind::Text(text) if text.is_ascii() => return Ok(Value::String(text.clone())),
            NodeKind::Text(_) | NodeKind::Call(_) => return Ok(self.scalar().unwrap_or_default().into()),
            NodeKind::List(items) => &items.value,
            NodeKind::Map(entries) => &entries.value,
        };
        if let Some(value) = cache.get() {
            return Ok(value.clone());
        }
        let value = match self.as_map() {
            Some(entries) => object(entries)?,
            None => Value::tuple(self.children().map(Node::to_value).collect::<Result<_, _>>()?),
        };
        Ok(cache.get_or_init(|| value).clone())
    }
}

/// Converts a map's `entries` to an HCL object.
fn object(entries: &[(MapKey, Node)]) -> Result<Value, Error> {
    let mut fields = Vec::with_capacity(entries.len());
    for (key, node) in entries {
        fields.push((key.text.clone(), node.to_value()?));
    }
    // Only normalizing can change the order of keys, or make two of them one.
    let is_arranged = entries.iter().all(|(key, _)| key.text.is_ascii());
    Ok(if is_arranged { Value::object_from_sorted(fields) } else { Value::object(fields) })
}

/// The value of `node`, which must be a number.
pub(super) fn number(node: &Node) -> Result<Number, Error> {
    match &node.kind {
        NodeKind::Number(text) => yaml::infinity(text).map_or_else(|| Number::parse(text), Number::from_f64),
        _ => Err(format!("{} is not a number", node.description()).into()),
    }
}

impl serde::Serialize for Node {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            NodeKind::Null => serializer.serialize_none(),
            NodeKind::Bool(value) => serializer.serialize_bool(*value),
            NodeKind::Number(text) => match serde_json::from_str::<&RawValue>(text) {
                Ok(digits) => digits.serialize(serializer),
                Err(_) => {
                    let at = self.origin.as_ref().map(|origin| format!(" at {origin}")).unwrap_or_default();
                    Err(serde::ser::Error::custom(format!("JSON has no way to write the number {text}{at}")))
                }
            },
            NodeKind::Text(_) | NodeKind::Call(_) => {
                serializer.serialize_str(self.scalar().unwrap_or_default())
            }
            NodeKind::List(items) => serializer.collect_seq(items.iter()),
            NodeKind::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, node)| (key.text.as_ref(), node)))
            }
        }
    }
}

/// The tree in the form that the YAML writer takes, with keys in spruce's order.
fn yaml_output(node: &Node) -> Output<'_> {
    match &node.kind {
        NodeKind::Null => Output::Verbatim("null".into()),
        NodeKind::Bool(_) | NodeKind::Number(_) => Output::Verbatim(node.scalar().unwrap_or_default().into()),
        NodeKind::Text(_) | NodeKind::Call(_) => text_output(node.scalar().unwrap_or_default()),
        NodeKind::List(items) => Output::Sequence(items.iter().map(yaml_output).collect()),
        NodeKind::Map(entries) => {
            let mut entries: Vec<&(MapKey, Node)> = entries.iter().collect();
            entries.sort_by_cached_key(|(key, _)| (key.is_text, natural_order(&key.text)));
            let pairs = entries.into_iter().map(|(key, node)| {
                let key = if key.is_text {
                    text_output(&key.text)
                } else {
                    Output::Verbatim(key.text.as_ref().into())
                };
                (key, yaml_output(node))
            });
            Output::Mapping(pairs.collect())
        }
    }
}

/// A string for the YAML writer. It is quoted if some reader would take it for anything else, such as a date or a time.
fn text_output(text: &str) -> Output<'_> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_date = text
        .as_bytes()
        .get(..5)
        .is_some_and(|start| start[..4].iter().all(u8::is_ascii_digit) && start[4] == b'-');
    let is_time = unsigned.contains(':')
        && unsigned.bytes().all(|byte| byte.is_ascii_digit() || b":._".contains(&byte));
    let is_number = yaml::is_decimal(text) || unsigned.starts_with("0x");
    if is_date || is_time || is_number || matches!(text, "<<" | "=") || scalar::resolve(text).is_some() {
        Output::Text(text)
    } else {
        Output::Bare(text)
    }
}

/// A sort key that puts punctuation first, then numbers by their size, then letters: `disk2` comes before `disk10`.
fn natural_order(text: &str) -> Vec<(u8, usize, &str)> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (part, after) = rest.split_at(digits.max(c.len_utf8()));
        rest = after;
        parts.push(match part.trim_start_matches('0') {
            significant if digits > 0 => (1, significant.len(), significant),
            _ => (if c.is_alphabetic() { 2 } else { 0 }, 0, part),
        });
    }
    parts
}
