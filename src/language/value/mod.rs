//! HCL's values, with their types, numbers and conversions. The rules are those of go-cty ("cty"), the library that
//! Terraform and Terramate use for values.
//!
//! Unlike in cty there are no marks, so no value is sensitive. In generated code, what cannot be evaluated stays
//! syntax; only Terraform's and Terragrunt's own code has unknown values.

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

pub(crate) use collection::{Field, Fields, Items, compare_keys};
pub(crate) use error::Error;
pub(crate) use json::write_json_string;
pub(crate) use number::{Notation, Number};
pub(crate) use set::ValueSet;
pub(crate) use text::{Piece, Text};
pub(crate) use text_index::TextIndex;
pub(crate) use types::Type;
pub(crate) use unify::unify;
pub(crate) use unknown::{MAX_POSSIBILITIES, Shape, Unknown};

/// An immutable value that is cheap to clone.
///
/// `==` is strict: it tells a null string from a null number. HCL's `==` is [`Value::equals`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null(Type),
    Bool(bool),
    Number(Number),
    /// Text in Unicode normal form C. Build it with [`Value::string`], which normalizes.
    String(Arc<str>),
    Tuple(Items),
    List(Items),
    /// Elements without duplicates, in cty's order.
    Set(Items),
    Object(Fields),
    Map(Fields),
    /// The source text of an expression, as `tm_hcl_expression` returns it.
    Expression(Arc<str>),
    /// A value that only a run of Terraform or Terragrunt can know.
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

    /// A string value, normalized.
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
        let items = set::sorted_and_distinct(&element, items);
        Value::Set(Items::new(element, items))
    }

    /// An object from entries in any order. Of two with one key, the later wins.
    pub(crate) fn object<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
        Value::Object(Fields::new(Type::Dynamic, collection::sorted_fields(entries)))
    }

    /// An object from entries whose keys are already normalized, distinct and ascending.
    pub(crate) fn object_from_sorted(entries: Vec<Field>) -> Value {
        Value::Object(Fields::new(Type::Dynamic, entries))
    }

    /// An object with the entries of `base` and `changes`, where `changes` win. A large `base` is shared, not copied.
    pub(crate) fn object_over(base: &Fields, changes: Vec<Field>) -> Value {
        Value::Object(Fields::over(base, collection::sorted_fields(changes)))
    }

    /// A map from entries in any order, whose values must all have the type `element`. Of two with one key, the later
    /// wins.
    pub(crate) fn map<K: Into<Arc<str>>>(
        element: Type,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Value {
        Value::Map(Fields::new(element, collection::sorted_fields(entries)))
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

    /// The number of elements in a collection of any kind, or `None` for any other value.
    pub(crate) fn element_count(&self) -> Option<usize> {
        self.as_items().map(|items| items.len()).or_else(|| self.as_fields().map(|fields| fields.len()))
    }

    /// The keys and elements as a `for` expression sees them, or `None` if this is no collection. An element of a set
    /// is its own key.
    pub(crate) fn iter(&self) -> Option<impl Iterator<Item = (Value, &Value)>> {
        let count = self.element_count()?;
        Some((0..count).filter_map(move |index| match self {
            Value::Tuple(items) | Value::List(items) => Some((index.into(), &items[index])),
            Value::Set(items) => Some((items[index].clone(), &items[index])),
            _ => {
                let (key, element) = &self.as_fields()?[index];
                Some((Value::String(key.clone()), element))
            }
        }))
    }

    /// HCL's `==`: nothing is converted, and two nulls are equal whatever their types.
    pub(crate) fn equals(&self, other: &Value) -> bool {
        (self.is_null() && other.is_null()) || self == other
    }

    /// Whether no expression can tell the two values apart. This is stricter than `==`, for which numbers of different
    /// precision can be equal.
    ///
    /// Collections that weigh more than `max_weight` are not compared: they count only if one is a clone of the other.
    pub(crate) fn is_identical(&self, other: &Value, max_weight: usize) -> bool {
        use Value::*;
        let is_worth_comparing = || self.weight() <= max_weight && self.weight() == other.weight();
        match (self, other) {
            (Number(a), Number(b)) => a.is_identical(b),
            (String(a), String(b)) => Arc::ptr_eq(a, b) || a == b,
            (Tuple(a), Tuple(b)) | (List(a), List(b)) | (Set(a), Set(b)) => {
                a.is_clone_of(b)
                    || (is_worth_comparing() && a.equals_by(b, |a, b| a.is_identical(b, max_weight)))
            }
            (Object(a), Object(b)) | (Map(a), Map(b)) => {
                a.is_clone_of(b)
                    || (is_worth_comparing()
                        && a.equals_by(b, |a, b| a.0 == b.0 && a.1.is_identical(&b.1, max_weight)))
            }
            _ => self == other,
        }
    }

    /// The value's size as the limits count it: roughly the bytes that it takes when written out in full. Takes
    /// constant time.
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

    /// Fails if the value is too large or nested too deeply.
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
