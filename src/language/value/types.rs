//! The types of values.

use std::fmt;
use std::sync::Arc;

use super::{Value, limits};

/// The type of a value, or the target of a conversion.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// The type of a bare `null`. As the target of a conversion it means "any type".
    Dynamic,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<[Type]>),
    /// Attributes in ascending order of name.
    Object(Arc<[(Arc<str>, Type)]>),
    /// The type of [`Value::Expression`].
    Expression,
}

impl Type {
    pub(crate) fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    pub(crate) fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    pub(crate) fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    /// The types directly inside this one.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Type> {
        let (elements, attributes): (&[Type], &[(Arc<str>, Type)]) = match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => {
                (std::slice::from_ref(element), &[])
            }
            Type::Tuple(elements) => (elements, &[]),
            Type::Object(attributes) => (&[], attributes),
            _ => (&[], &[]),
        };
        elements.iter().chain(attributes.iter().map(|(_, ty)| ty))
    }

    /// The type of the attribute `name`, if this is an object type that has it.
    pub(super) fn attribute(&self, name: &str) -> Option<&Type> {
        let Type::Object(attributes) = self else { return None };
        let index = attributes.binary_search_by(|(candidate, _)| candidate.as_ref().cmp(name)).ok()?;
        Some(&attributes[index].1)
    }

    /// The weight that this type adds to a null or an empty collection that carries it.
    #[cold]
    pub(super) fn weight(&self) -> usize {
        self.members().map(|member| limits::ELEMENT_WEIGHT + member.weight()).sum()
    }

    /// How deeply types nest inside this one; zero for a primitive.
    #[cold]
    pub(super) fn depth(&self) -> usize {
        self.members().map(|member| member.depth() + 1).max().unwrap_or(0)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Dynamic => f.write_str("any type"),
            Type::Bool => f.write_str("bool"),
            Type::Number => f.write_str("number"),
            Type::String => f.write_str("string"),
            Type::List(element) => write!(f, "list of {element}"),
            Type::Set(element) => write!(f, "set of {element}"),
            Type::Map(element) => write!(f, "map of {element}"),
            Type::Tuple(_) => f.write_str("tuple"),
            Type::Object(_) => f.write_str("object"),
            Type::Expression => f.write_str("expression"),
        }
    }
}

impl Value {
    /// The value's type. For a tuple or object this walks the whole value.
    pub(crate) fn ty(&self) -> Type {
        match self {
            Value::Null(ty) => ty.clone(),
            Value::Bool(_) => Type::Bool,
            Value::Number(_) => Type::Number,
            Value::String(_) => Type::String,
            Value::List(items) => Type::list(items.element_type().clone()),
            Value::Set(items) => Type::set(items.element_type().clone()),
            Value::Map(fields) => Type::map(fields.element_type().clone()),
            Value::Tuple(items) => Type::Tuple(items.iter().map(Value::ty).collect()),
            Value::Object(fields) => {
                Type::Object(fields.iter().map(|(name, value)| (name.clone(), value.ty())).collect())
            }
            Value::Expression(_) => Type::Expression,
            Value::Unknown(_) => Type::Dynamic,
        }
    }
}
