//! Values, types, numbers and conversion, with go-cty's rules.
//!
//! Unlike cty there are no marks. In generated code, what cannot be evaluated stays syntax; only Terraform's and
//! Terragrunt's own code has unknown values.

mod collection;
mod convert;
mod error;
mod json;
pub(crate) mod limits;
mod number;
mod set;
#[cfg(test)]
mod tests;
mod text;
mod text_index;
mod types;
mod unify;
mod unknown;
pub(crate) mod yaml;

use std::borrow::Cow;
use std::sync::Arc;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

pub(crate) use collection::{Entry, Fields, Items, compare_keys};
pub(crate) use error::Error;
pub(crate) use json::write_json_string;
pub(crate) use number::{Notation, Number};
pub(crate) use set::Members;
pub(crate) use text::{Piece, Text};
pub(crate) use text_index::TextIndex;
pub(crate) use types::Type;
pub(crate) use unify::unify;
pub(crate) use unknown::{MOST_POSSIBILITIES, Shape, Unknown};

/// An immutable value that is cheap to clone.
///
/// `==` is strict: it tells a null string from a null number. HCL's `==` is [`Value::equals`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null(Type),
    Bool(bool),
    Number(Number),
    /// Always in Unicode normal form C, which [`Value::string`] sees to.
    String(Arc<str>),
    Tuple(Items),
    List(Items),
    /// Without duplicates, in cty's order.
    Set(Items),
    Object(Fields),
    Map(Fields),
    /// The source text of an expression, as `tm_hcl_expression` returns it.
    Expression(Arc<str>),
    /// What only a run of Terraform or Terragrunt can know.
    Unknown(Unknown),
}

/// Puts text in Unicode normal form C, as every string and key is.
pub(crate) fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.stream_safe().nfc().collect())
    }
}

impl Value {
    /// The literal `null`, which has no type yet.
    pub(crate) const NULL: Value = Value::Null(Type::Dynamic);

    pub(crate) fn string(text: impl AsRef<str>) -> Value {
        Value::String(normalize(text.as_ref()).as_ref().into())
    }

    pub(crate) fn tuple(items: Vec<Value>) -> Value {
        Value::Tuple(Items::new(Type::Dynamic, items))
    }

    /// A list of `items`, which must all have the type `element`.
    pub(crate) fn list(element: Type, items: Vec<Value>) -> Value {
        Value::List(Items::new(element, items))
    }

    pub(crate) fn string_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
        Value::list(Type::String, items.into_iter().map(Value::string).collect())
    }

    /// A set of `items`, which must all have the type `element`, in any order and with any duplicates.
    pub(crate) fn set(element: Type, items: Vec<Value>) -> Value {
        let items = set::arrange(&element, items);
        Value::Set(Items::new(element, items))
    }

    /// An object from entries in any order. Of two with one key, the later wins.
    pub(crate) fn object<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
        Value::Object(Fields::new(Type::Dynamic, collection::arrange(entries)))
    }

    /// An object from entries whose keys are already normalized, distinct and ascending.
    pub(crate) fn object_from_sorted(entries: Vec<Entry>) -> Value {
        Value::Object(Fields::new(Type::Dynamic, entries))
    }

    /// An object with the entries of `base` and `changes`, which win. A wide `base` is not copied.
    pub(crate) fn object_over(base: &Fields, changes: Vec<Entry>) -> Value {
        Value::Object(Fields::over(base, collection::arrange(changes)))
    }

    /// Like [`Value::object`], for values that all have the type `element`.
    pub(crate) fn map<K: Into<Arc<str>>>(
        element: Type,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Value {
        Value::Map(Fields::new(element, collection::arrange(entries)))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Value::Null(_))
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self {
            Value::Bool(value) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn as_number(&self) -> Option<&Number> {
        match self {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// The elements of a tuple, list or set.
    pub(crate) fn as_items(&self) -> Option<&Items> {
        match self {
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of an object or map.
    pub(crate) fn as_fields(&self) -> Option<&Fields> {
        match self {
            Value::Object(fields) | Value::Map(fields) => Some(fields),
            _ => None,
        }
    }

    /// The value under `key`, if this is an object or map that has one.
    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.as_fields()?.get(key)
    }

    /// The number of elements in a collection of any kind.
    pub(crate) fn element_count(&self) -> Option<usize> {
        self.as_items().map(|items| items.len()).or_else(|| self.as_fields().map(|fields| fields.len()))
    }

    /// Keys and values as a `for` expression sees them. An element of a set is its own key.
    pub(crate) fn iter(&self) -> Option<impl Iterator<Item = (Value, &Value)>> {
        let count = self.element_count()?;
        Some((0..count).filter_map(move |index| match self {
            Value::Tuple(items) | Value::List(items) => Some((index.into(), &items[index])),
            Value::Set(items) => Some((items[index].clone(), &items[index])),
            _ => self.as_fields().map(|fields| (Value::String(fields[index].0.clone()), &fields[index].1)),
        }))
    }

    /// HCL's `==`: nothing is converted, and two nulls are equal whatever their types.
    pub(crate) fn equals(&self, other: &Value) -> bool {
        (self.is_null() && other.is_null()) || self == other
    }

    /// Whether no expression can tell the two apart, as it can equal numbers of different precision.
    /// Collections that weigh more than `effort` count only if one is a clone of the other.
    pub(crate) fn is_identical(&self, other: &Value, effort: usize) -> bool {
        use Value::*;
        let is_worth_a_look = || self.weight() <= effort && self.weight() == other.weight();
        match (self, other) {
            (Number(a), Number(b)) => a.is_identical(b),
            (String(a), String(b)) => Arc::ptr_eq(a, b) || a == b,
            (Tuple(a), Tuple(b)) | (List(a), List(b)) | (Set(a), Set(b)) => {
                a.is_same(b) || (is_worth_a_look() && a.matches(b, |a, b| a.is_identical(b, effort)))
            }
            (Object(a), Object(b)) | (Map(a), Map(b)) => {
                a.is_same(b)
                    || (is_worth_a_look()
                        && a.matches(b, |a, b| a.0 == b.0 && a.1.is_identical(&b.1, effort)))
            }
            _ => self == other,
        }
    }

    /// Roughly the bytes that the value takes when written out in full. Takes constant time.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        limits::ELEMENT_WEIGHT.saturating_add(match self {
            Value::Null(ty) => ty.weight(),
            Value::Bool(_) => 0,
            Value::Number(number) => number.weight(),
            Value::String(text) | Value::Expression(text) => text.len(),
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => items.size().weight,
            Value::Object(fields) | Value::Map(fields) => fields.size().weight,
            Value::Unknown(unknown) => unknown.size().weight,
        })
    }

    /// How deeply collections nest here; zero for a primitive. Takes constant time.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Value::Null(ty) => ty.depth(),
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => items.size().depth,
            Value::Object(fields) | Value::Map(fields) => fields.size().depth,
            Value::Unknown(unknown) => unknown.size().depth,
            _ => 0,
        }
    }

    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        limits::check_weight(self.weight())?;
        limits::check_depth(self.depth())
    }

    /// The kind of value with its article, for messages: "a string", "an object", "null".
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Value::Null(_) => "null",
            Value::Bool(_) => "a bool",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Tuple(_) => "a tuple",
            Value::List(_) => "a list",
            Value::Set(_) => "a set",
            Value::Object(_) => "an object",
            Value::Map(_) => "a map",
            Value::Expression(_) => "an expression",
            Value::Unknown(_) => "an unknown value",
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Value::Bool(value)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Value::Number(number)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Value::Number(value.into())
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        i64::try_from(value).unwrap_or(i64::MAX).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::string(text)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Value::string(text)
    }
}
