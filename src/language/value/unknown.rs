//! Values that only a run can know, with what is known of them before.
//!
//! They arise in Terraform's and Terragrunt's code, and from `env` where it is not known. Generating code meets none.

use std::sync::{Arc, LazyLock};

use super::collection::Size;
use super::{Piece, Text, Value, limits};
use crate::base::diagnostic::Diagnostic;

/// The most possible values that are tracked one by one. Beyond it, less is known of the value.
pub(crate) const MAX_POSSIBILITIES: usize = 256;

/// A value that only a run can know, with what is known of it before.
#[derive(Clone, Debug)]
pub(crate) struct Unknown(Arc<SizedShape>);

#[derive(Debug)]
struct SizedShape {
    shape: Shape,
    size: Size,
}

/// The facts that are known about an unknown value.
#[derive(Debug)]
pub(crate) enum Shape {
    /// Any value at all.
    Anything,
    /// The result of an expression that cannot be evaluated. The error matters only to code that needs the value.
    Failed(Diagnostic),
    /// A string with a gap, or with the path of a module.
    Text(Text),
    /// A string of these parts, some of which have several possibilities.
    Joined(Vec<Value>),
    /// One of these, none of which is a `OneOf` itself. With none, the value is never used.
    OneOf(Vec<Value>),
    /// A collection of any size, whose keys and elements are all like these.
    Collection { key: Value, element: Value },
}

impl Unknown {
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    pub(super) fn size(&self) -> Size {
        self.0.size
    }
}

/// Two unknown values are equal if the same is known of both. That does not make them equal in a run.
impl PartialEq for Unknown {
    fn eq(&self, other: &Self) -> bool {
        match (self.shape(), other.shape()) {
            (Shape::Anything, Shape::Anything) => true,
            (Shape::Text(a), Shape::Text(b)) => a == b,
            _ => Arc::ptr_eq(&self.0, &other.0),
        }
    }
}

impl From<Shape> for Value {
    fn from(shape: Shape) -> Self {
        let size_of = |parts: &mut dyn Iterator<Item = &Value>| {
            let mut size = Size { weight: 0, depth: 1, holds_unknown: true };
            for part in parts {
                size.weight = size.weight.saturating_add(part.weight());
                size.depth = size.depth.max(part.depth() + 1);
            }
            size
        };
        let size = match &shape {
            Shape::Anything | Shape::Failed(_) => Size { weight: 0, depth: 0, holds_unknown: true },
            Shape::Text(text) => {
                let weight = text.len() + text.pieces().len() * limits::ELEMENT_WEIGHT;
                Size { weight, depth: 0, holds_unknown: true }
            }
            Shape::Joined(parts) | Shape::OneOf(parts) => size_of(&mut parts.iter()),
            Shape::Collection { key, element } => size_of(&mut [key, element].into_iter()),
        };
        Value::Unknown(Unknown(Arc::new(SizedShape { shape, size })))
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        match text.known() {
            Some(known) => Value::string(known),
            None => Shape::Text(text).into(),
        }
    }
}

impl Value {
    /// The value of which nothing is known.
    pub(crate) fn unknown() -> Value {
        static ANYTHING: LazyLock<Value> = LazyLock::new(|| Shape::Anything.into());
        ANYTHING.clone()
    }

    /// The value of an expression whose evaluation failed with `cause`.
    pub(crate) fn failed(cause: Diagnostic) -> Value {
        Shape::Failed(cause).into()
    }

    /// A value that is one of `values`. If they are all the same, it is that one.
    pub(crate) fn one_of(values: impl IntoIterator<Item = Value>) -> Value {
        /// How many earlier values each one is compared with. Repeats do no harm, so this only bounds the cost.
        const MAX_COMPARED: usize = 16;
        let mut distinct = Vec::new();
        for value in values {
            for alternative in value.alternatives() {
                if !distinct.iter().take(MAX_COMPARED).any(|earlier: &Value| earlier == alternative) {
                    distinct.push(alternative.clone());
                }
            }
        }
        if distinct.len() == 1 { distinct.remove(0) } else { Shape::OneOf(distinct).into() }
    }

    /// A collection of unknown size, whose keys and elements are among those of `members`.
    pub(crate) fn collection_of(members: impl IntoIterator<Item = (Value, Value)>) -> Value {
        let (keys, elements): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        Shape::Collection { key: Value::one_of(keys), element: Value::one_of(elements) }.into()
    }

    /// The concatenation of `parts`, each of which is unknown or can be converted to a string.
    pub(crate) fn joined(parts: Vec<Value>) -> Value {
        if let Some(failed) = parts.iter().find(|part| part.failure().is_some()) {
            return failed.clone();
        }
        let has_choices = |part: &Value| matches!(part.shape(), Some(Shape::OneOf(_) | Shape::Joined(_)));
        if parts.iter().any(has_choices) {
            return Shape::Joined(parts).into();
        }
        parts.iter().fold(Text::default(), |text, part| text.then(part.outline())).into()
    }

    /// The facts known about this value, or `None` unless the value itself is unknown. A known collection may still
    /// hold unknown values.
    #[inline]
    pub(crate) fn shape(&self) -> Option<&Shape> {
        match self {
            Value::Unknown(unknown) => Some(unknown.shape()),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self, Value::Unknown(_))
    }

    /// Whether the value is unknown, or has an unknown value anywhere inside. Takes constant time.
    #[inline]
    pub(crate) fn holds_unknown(&self) -> bool {
        match self {
            Value::Unknown(_) => true,
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => items.size().holds_unknown,
            Value::Object(fields) | Value::Map(fields) => fields.size().holds_unknown,
            _ => false,
        }
    }

    /// The error, if this is the value of an expression that failed.
    pub(crate) fn failure(&self) -> Option<&Diagnostic> {
        match self.shape()? {
            Shape::Failed(cause) => Some(cause),
            _ => None,
        }
    }

    /// The values of a `OneOf`, or else the value itself.
    pub(crate) fn alternatives(&self) -> &[Value] {
        match self.shape() {
            Some(Shape::OneOf(values)) => values,
            _ => std::slice::from_ref(self),
        }
    }

    /// The values that this one may be. Unlike [`Self::alternatives`], it also expands a string whose parts have
    /// alternatives.
    pub(crate) fn possibilities(&self) -> Vec<Value> {
        let mut possibilities = Vec::new();
        for alternative in self.alternatives() {
            match alternative.shape() {
                Some(Shape::Joined(_)) => {
                    possibilities.extend(alternative.texts().into_iter().map(Value::from))
                }
                _ => possibilities.push(alternative.clone()),
            }
        }
        possibilities
    }

    /// The keys and elements that a loop over this value may meet.
    pub(crate) fn members(&self) -> Vec<(Value, Value)> {
        let mut members = Vec::new();
        for alternative in self.alternatives() {
            match alternative.shape() {
                Some(Shape::Collection { key, element }) => members.push((key.clone(), element.clone())),
                Some(Shape::Anything | Shape::Failed(_)) => {
                    members.push((alternative.clone(), alternative.clone()))
                }
                Some(_) => {}
                None => {
                    let known = alternative.iter().into_iter().flatten();
                    members.extend(known.map(|(key, element)| (key, element.clone())));
                }
            }
        }
        members
    }

    /// One text with gaps that matches every string that this value may be.
    pub(crate) fn outline(&self) -> Text {
        match self.shape() {
            None => self.to_text().map_or_else(|_| Text::unknown(), |text| Text::from(&*text)),
            Some(Shape::Text(text)) => text.clone(),
            Some(Shape::Joined(parts)) => {
                parts.iter().fold(Text::default(), |text, part| text.then(part.outline()))
            }
            Some(Shape::OneOf(values)) => {
                Text::common_start(&Vec::from_iter(values.iter().map(Value::outline)))
            }
            Some(_) => Piece::Gap.into(),
        }
    }

    /// The strings that this value may be, sorted and without repeats. Null gives none. More than
    /// [`MAX_POSSIBILITIES`] are reduced to their common start.
    pub(crate) fn texts(&self) -> Vec<Text> {
        /// The heaviest string that is expanded. Paths and names are far shorter, and more would only fill the memory.
        const MAX_EXPANDED_WEIGHT: usize = 1 << 16;
        let mut texts = match self.shape() {
            None if self.is_null() => Vec::new(),
            Some(Shape::OneOf(values)) => values.iter().flat_map(Value::texts).collect(),
            Some(Shape::Joined(parts)) if self.weight() <= MAX_EXPANDED_WEIGHT => concatenations(parts),
            _ => vec![self.outline()],
        };
        texts.sort();
        texts.dedup();
        if texts.len() > MAX_POSSIBILITIES { vec![Text::common_start(&texts)] } else { texts }
    }
}

/// The concatenations of `parts`: one text for each choice among the strings that they may be.
fn concatenations(parts: &[Value]) -> Vec<Text> {
    let mut texts = vec![Text::default()];
    for part in parts {
        let mut endings = part.texts();
        if endings.is_empty() || texts.len() * endings.len() > MAX_POSSIBILITIES {
            endings = vec![Text::common_start(&endings)];
        }
        texts = texts.iter().flat_map(|start| endings.iter().map(|end| start.clone().then(end))).collect();
    }
    texts
}
