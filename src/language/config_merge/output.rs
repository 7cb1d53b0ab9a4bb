//! A result as YAML, as JSON, and as a value for templates.

use super::node::{Key, Kind, Node};
use super::scalar;
use crate::language::value::yaml::{self, Output};
use crate::language::value::{Error, Number, Value};

impl Node {
    /// Laid out as spruce does.
    pub(crate) fn to_yaml(&self) -> Result<String, Error> {
        Ok(yaml::emit(&yaml_output(self))?.text)
    }

    /// Compact, with each number's digits as they were written.
    pub(crate) fn to_json(&self) -> Result<String, Error> {
        serde_json::to_string(self).map_err(|error| error.to_string().into())
    }

    pub(crate) fn to_value(&self) -> Result<Value, Error> {
        let cache = match &self.kind {
            Kind::Null => return Ok(Value::NULL),
            Kind::Bool(value) => return Ok((*value).into()),
            Kind::Number(_) => return number(self).map(Value::Number),
            Kind::Text(text) if text.is_ascii() => return Ok(Value::String(text.clone())),
            Kind::Text(_) | Kind::Call(_) => return Ok(self.scalar().unwrap_or_default().into()),
            Kind::List(items) => &items.value,
            Kind::Map(entries) => &entries.value,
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

fn object(entries: &[(Key, Node)]) -> Result<Value, Error> {
    let mut fields = Vec::with_capacity(entries.len());
    for (key, node) in entries {
        fields.push((key.text.clone(), node.to_value()?));
    }
    // Only normalizing can change the order of keys, or make two of them one.
    let is_arranged = entries.iter().all(|(key, _)| key.text.is_ascii());
    Ok(if is_arranged { Value::object_from_sorted(fields) } else { Value::object(fields) })
}

pub(super) fn number(node: &Node) -> Result<Number, Error> {
    match &node.kind {
        Kind::Number(text) => yaml::infinity(text).map_or_else(|| Number::parse(text), Number::from_f64),
        _ => Err(format!("{} is not a number", node.description()).into()),
    }
}

impl serde::Serialize for Node {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Kind::Null => serializer.serialize_none(),
            Kind::Bool(value) => serializer.serialize_bool(*value),
            Kind::Number(text) => match serde_json::from_str::<&serde_json::value::RawValue>(text) {
                Ok(digits) => digits.serialize(serializer),
                Err(_) => {
                    let place =
                        self.origin.as_ref().map(|origin| format!(" at {origin}")).unwrap_or_default();
                    Err(serde::ser::Error::custom(format!(
                        "JSON has no way to write the number {text}{place}"
                    )))
                }
            },
            Kind::Text(_) | Kind::Call(_) => serializer.serialize_str(self.scalar().unwrap_or_default()),
            Kind::List(items) => serializer.collect_seq(items.iter()),
            Kind::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, node)| (key.text.as_ref(), node)))
            }
        }
    }
}

fn yaml_output(node: &Node) -> Output<'_> {
    match &node.kind {
        Kind::Null => Output::Verbatim("null".into()),
        Kind::Bool(_) | Kind::Number(_) => Output::Verbatim(node.scalar().unwrap_or_default().into()),
        Kind::Text(_) | Kind::Call(_) => text_output(node.scalar().unwrap_or_default()),
        Kind::List(items) => Output::Sequence(items.iter().map(yaml_output).collect()),
        Kind::Map(entries) => {
            let mut entries: Vec<&(Key, Node)> = entries.iter().collect();
            entries.sort_by_cached_key(|(key, _)| (key.is_text, natural_order(&key.text)));
            let pairs = entries.into_iter().map(|(key, node)| {
                (
                    if key.is_text {
                        text_output(&key.text)
                    } else {
                        Output::Verbatim(key.text.as_ref().into())
                    },
                    yaml_output(node),
                )
            });
            Output::Mapping(pairs.collect())
        }
    }
}

/// A string is quoted if some reader would take it for anything else, such as a date or a time.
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

/// Punctuation, then numbers by their size, then letters: `disk2` comes before `disk10`.
fn natural_order(text: &str) -> Vec<(u8, usize, &str)> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(c) = rest.chars().next() {
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let part;
        (part, rest) = rest.split_at(digits.max(c.len_utf8()));
        parts.push(match part.trim_start_matches('0') {
            significant if digits > 0 => (1, significant.len(), significant),
            _ => (if c.is_alphabetic() { 2 } else { 0 }, 0, part),
        });
    }
    parts
}
