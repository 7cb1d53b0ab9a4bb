//! Holds the values of a plan, with exact numbers and with their unknown and sensitive parts marked.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::MASK;

/// The text that stands for a value which is not known yet.
pub(crate) const KNOWN_AFTER_APPLY: &str = "(known after apply)";

/// What is nested more deeply is kept as its JSON text, so that no walk over a value can exhaust the stack.
const DEEPEST: usize = 100;

/// A JSON value. `serde_json::Value` would round long numbers, which Terraform keeps exact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum PlanValue {
    #[default]
    Null,
    Bool(bool),
    /// The number as it was written.
    Number(String),
    String(String),
    /// A list, a tuple or a set. A plan does not say which.
    List(Vec<PlanValue>),
    Object(BTreeMap<String, PlanValue>),
    /// A value that is known only after the apply.
    Unknown,
    Sensitive(Box<PlanValue>),
}

impl PlanValue {
    pub fn from_json(json: &RawValue) -> Self {
        JsonReader::default().read(json, 0)
    }

    /// The object or list that `text` spells in JSON, unless reading it would lose one of two equal keys.
    pub fn from_document(text: &str) -> Option<Self> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        let mut reader = JsonReader::default();
        let value = reader.read(serde_json::from_str(text).ok()?, 0);
        (!reader.is_inexact).then_some(value)
    }

    /// Makes each part unknown for which `marks`, which has the shape of the value, says `true`.
    pub fn mark_unknown(&mut self, marks: &Self) {
        match (&mut *self, marks) {
            _ if !marks.has_true() => {}
            (Self::List(items), Self::List(marks)) => {
                items.resize(items.len().max(marks.len()), Self::Null);
                for (item, marks) in items.iter_mut().zip(marks) {
                    item.mark_unknown(marks);
                }
            }
            (Self::Object(entries), Self::Object(marks)) => {
                for (key, marks) in marks.iter().filter(|(_, marks)| marks.has_true()) {
                    entries.entry(key.clone()).or_default().mark_unknown(marks);
                }
            }
            (Self::Null, Self::Object(_)) => {
                *self = Self::Object(BTreeMap::new());
                self.mark_unknown(marks);
            }
            _ => *self = Self::Unknown,
        }
    }

    /// Makes each part sensitive for which `marks` says `true`. Marks of another shape hold for the whole.
    pub fn mark_sensitive(&mut self, marks: &Self) {
        match (&mut *self, marks) {
            (Self::Null | Self::Unknown | Self::Sensitive(_), _) => {}
            _ if !marks.has_true() => {}
            (Self::List(items), Self::List(marks)) if marks.len() <= items.len() => {
                for (item, marks) in items.iter_mut().zip(marks) {
                    item.mark_sensitive(marks);
                }
            }
            (Self::Object(entries), Self::Object(marks)) => {
                for (key, marks) in marks {
                    if let Some(entry) = entries.get_mut(key) {
                        entry.mark_sensitive(marks);
                    }
                }
            }
            _ => *self = Self::Sensitive(Box::new(std::mem::take(self))),
        }
    }

    /// For a value that holds marks: whether any of them is set.
    fn has_true(&self) -> bool {
        match self {
            Self::Bool(is_set) => *is_set,
            // Marks that are nested too deeply were kept as text.
            Self::String(json) => json.contains("true"),
            _ => self.parts().any(Self::has_true),
        }
    }

    /// The values directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let items = match self {
            Self::List(items) => &items[..],
            Self::Sensitive(inner) => std::slice::from_ref(&**inner),
            _ => &[],
        };
        items.iter().chain(self.as_object().into_iter().flat_map(BTreeMap::values))
    }

    pub fn has_unknown(&self) -> bool {
        *self == Self::Unknown || self.parts().any(Self::has_unknown)
    }

    /// The value without its own mark as sensitive. Its parts keep theirs.
    pub fn unmarked(&self) -> &Self {
        match self {
            Self::Sensitive(inner) => inner,
            _ => self,
        }
    }

    /// Whether the two are equal, whichever parts of them are marked as sensitive.
    pub fn equals_unmarked(&self, other: &Self) -> bool {
        let parts_are_equal = || {
            let mut pairs = self.unmarked().parts().zip(other.unmarked().parts());
            pairs.all(|(own, other)| own.equals_unmarked(other))
        };
        match (self.unmarked(), other.unmarked()) {
            (Self::List(own), Self::List(other)) => own.len() == other.len() && parts_are_equal(),
            (Self::Object(own), Self::Object(other)) => own.keys().eq(other.keys()) && parts_are_equal(),
            (own, other) => own == other,
        }
    }

    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    /// Whether it is `null`, `""`, `[]` or `{}`, which many providers do not tell apart.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Object(entries) => entries.is_empty(),
            _ => false,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&BTreeMap<String, Self>> {
        match self {
            Self::Object(entries) => Some(entries),
            _ => None,
        }
    }

    /// An attribute of an object, or else null.
    pub fn get(&self, key: &str) -> &Self {
        self.as_object().and_then(|entries| entries.get(key)).unwrap_or(&Self::Null)
    }
}

impl From<&str> for PlanValue {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

/// Compact JSON, in which the sensitive parts are hidden.
impl fmt::Display for PlanValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// A sensitive part is never written.
impl Serialize for PlanValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(digits) => serde_json::from_str::<&RawValue>(digits)
                .map_err(serde::ser::Error::custom)?
                .serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Object(entries) => entries.serialize(serializer),
            Self::Unknown => KNOWN_AFTER_APPLY.serialize(serializer),
            Self::Sensitive(_) => MASK.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for PlanValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(&Box::<RawValue>::deserialize(deserializer)?))
    }
}

/// Reads JSON one level at a time, which is how serde_json gives the text of a number.
#[derive(Default)]
struct JsonReader {
    /// A key was repeated, or a part was kept as text.
    is_inexact: bool,
}

impl JsonReader {
    /// The value of `json`, which is `depth` levels deep. What cannot be read is kept as a string of its text.
    fn read(&mut self, json: &RawValue, depth: usize) -> PlanValue {
        self.try_read(json.get(), depth).unwrap_or_else(|| {
            self.is_inexact = true;
            json.get().into()
        })
    }

    /// The value of the JSON `text`, or `None` if that is not valid or is nested too deeply.
    fn try_read(&mut self, text: &str, depth: usize) -> Option<PlanValue> {
        Some(match text.bytes().next()? {
            b'n' => PlanValue::Null,
            b't' => PlanValue::Bool(true),
            b'f' => PlanValue::Bool(false),
            b'"' => PlanValue::String(serde_json::from_str(text).ok()?),
            b'[' | b'{' if depth >= DEEPEST => return None,
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                PlanValue::List(items.into_iter().map(|item| self.read(item, depth + 1)).collect())
            }
            b'{' => {
                let members = serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()?;
                let mut entries = BTreeMap::new();
                for (key, member) in members {
                    let earlier = entries.insert(key, self.read(member, depth + 1));
                    self.is_inexact |= earlier.is_some();
                }
                PlanValue::Object(entries)
            }
            _ => PlanValue::Number(text.to_owned()),
        })
    }
}

/// Collects the members of an object, repeated keys included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
