//! Converts a value to another type.
//!
//! As in cty there are two passes: [`convertible`] compares only the types, and then [`convert_value`] converts the value,
//! which can still fail, as for the string `"a"` and the type number.

use std::sync::Arc;

use super::{Error, Fields, Items, Number, Type, Value, unify};

impl Value {
    /// Converts the value to the type `want`. `Dynamic`, at any depth of `want`, stands for a type to be worked out.
    pub(crate) fn convert(&self, want: &Type) -> Result<Value, Error> {
        match (self, want) {
            (_, Type::Dynamic) => Ok(self.clone()),
            (Value::Bool(_) | Value::Number(_) | Value::String(_), _) => convert_value(self, want),
            _ => match self.ty() {
                have if have == *want => Ok(self.clone()),
                have if convertible(&have, want) => convert_value(self, want),
                have => Err(mismatch(&have, want)),
            },
        }
    }

    /// The value as a string, converting a number or bool. Null is an error.
    pub(crate) fn to_text(&self) -> Result<Arc<str>, Error> {
        match self {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string().into()),
            Value::Bool(value) => Ok(if *value { "true" } else { "false" }.into()),
            _ => Err(self.is_not("a string")),
        }
    }

    /// The value as a number, converting a string. Null is an error.
    pub(crate) fn to_number(&self) -> Result<Number, Error> {
        match self {
            Value::Number(number) => Ok(number.clone()),
            Value::String(text) => Number::parse(text),
            _ => Err(self.is_not("a number")),
        }
    }

    /// The value as a bool, converting a string. Null is an error.
    pub(crate) fn to_bool(&self) -> Result<bool, Error> {
        match self {
            Value::Bool(value) => Ok(*value),
            Value::String(text) => match text.as_ref() {
                "true" | "1" => Ok(true),
                "false" | "0" => Ok(false),
                _ => Err(format!(
                    "a bool is required, and {} is neither \"true\" nor \"false\"",
                    excerpt(text)
                )
                .into()),
            },
            _ => Err(self.is_not("a bool")),
        }
    }

    /// The error for a value that is not of the `wanted` kind, such as "a list".
    pub(crate) fn is_not(&self, wanted: &str) -> Error {
        format!("{wanted} is required, but this is {}", self.kind()).into()
    }

    /// A list of `items`, which must have one type apart from bare nulls. An empty list has the element type
    /// `fallback`.
    pub(crate) fn list_of_alike(mut items: Vec<Value>, fallback: &Type) -> Result<Value, Error> {
        let element = shared_type(&mut items, fallback)?;
        Ok(Value::list(element, items))
    }
}

/// Quotes the start of `text` for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The error for a value of type `have` that cannot become a `want`.
fn mismatch(have: &Type, want: &Type) -> Error {
    let detail = match (have, want) {
        (Type::Tuple(_), Type::List(element) | Type::Set(element))
        | (Type::Object(_), Type::Map(element)) => {
            match have.members().find(|member| !convertible(member, element)) {
                Some(member) => format!(": it holds a value of type {member}"),
                None => ": its elements have no type in common".to_owned(),
            }
        }
        _ => String::new(),
    };
    format!("cannot convert this {have} to {want}{detail}").into()
}

/// Whether some values of type `have` convert to `want`.
pub(super) fn convertible(have: &Type, want: &Type) -> bool {
    use Type::{Bool, Dynamic, List, Map, Number, Object, Set, String, Tuple};
    match (have, want) {
        (Dynamic, _) | (_, Dynamic) | (Bool | Number, String) | (String, Bool | Number) => true,
        (List(from) | Set(from), List(to) | Set(to)) | (Map(from), Map(to)) => convertible(from, to),
        (Tuple(from), Tuple(to)) => {
            from.len() == to.len() && from.iter().zip(to.iter()).all(|(a, b)| convertible(a, b))
        }
        (Object(_), Object(to)) => {
            to.iter().all(|(name, to)| have.attribute(name).is_some_and(|from| convertible(from, to)))
        }
        (Map(from), Object(_)) => want.members().all(|to| convertible(from, to)),
        (Tuple(_), List(element) | Set(element)) | (Object(_), Map(element)) => {
            element_target(have, element).is_some_and(|to| have.members().all(|from| convertible(from, &to)))
        }
        _ => have == want,
    }
}

/// The type that the members of a tuple or object get when it turns into a collection of `element`. `None` if they have
/// no type in common.
fn element_target(structure: &Type, element: &Type) -> Option<Type> {
    if *element != Type::Dynamic || structure.members().next().is_none() {
        return Some(element.clone());
    }
    let unified = unify(structure.members())?;
    let undecided = unified == Type::Dynamic && structure.members().any(|member| *member != Type::Dynamic);
    (!undecided || matches!(structure, Type::Object(_))).then_some(unified)
}

/// Converts `value` to `want`, without first checking that the types allow it.
fn convert_value(value: &Value, want: &Type) -> Result<Value, Error> {
    match (value, want) {
        (_, Type::Dynamic) | (Value::Expression(_), Type::Expression) => Ok(value.clone()),
        (Value::Null(have), _) => Ok(Value::Null(fill_in_dynamic(want, have))),
        (_, Type::String) => value.to_text().map(Value::String),
        (_, Type::Number) => value.to_number().map(Value::Number),
        (_, Type::Bool) => value.to_bool().map(Value::Bool),
        (Value::Tuple(items), Type::Tuple(types)) => Ok(Value::tuple(convert_each(items, types.iter())?)),
        (
            Value::Tuple(items) | Value::List(items) | Value::Set(items),
            Type::List(element) | Type::Set(element),
        ) => {
            let target = target_of_elements(value, items.element_type(), element)?;
            let mut converted = convert_each(items, std::iter::repeat(&target))?;
            if matches!((value, want), (Value::Tuple(_), Type::List(_))) && has_dynamic(&target) {
                converted = unify_values(converted)?;
            }
            let element = shared_type(&mut converted, &target)?;
            Ok(if matches!(want, Type::Set(_)) {
                Value::set(element, converted)
            } else {
                Value::list(element, converted)
            })
        }
        (Value::Object(fields) | Value::Map(fields), Type::Map(element)) => {
            to_map(fields, &target_of_elements(value, fields.element_type(), element)?)
        }
        (Value::Object(fields) | Value::Map(fields), Type::Object(attributes)) => {
            let entries = attributes.iter().map(|(name, ty)| {
                let value = fields.get(name).ok_or_else(|| format!("the attribute {name:?} is required"))?;
                let converted = convert_value(value, ty)
                    .map_err(|error| error.within(format_args!("attribute {name:?}")))?;
                Ok((name.clone(), converted))
            });
            Ok(Value::object_from_sorted(entries.collect::<Result<_, Error>>()?))
        }
        _ => Err(mismatch(&value.ty(), want)),
    }
}

/// The type to convert the elements of `collection` to. `have` is its element type, and `want` the wanted one, which
/// may be `Dynamic`.
fn target_of_elements(collection: &Value, have: &Type, want: &Type) -> Result<Type, Error> {
    match collection {
        _ if *want != Type::Dynamic => Ok(want.clone()),
        Value::Tuple(_) | Value::Object(_) => {
            element_target(&collection.ty(), want).ok_or_else(no_common_type)
        }
        _ => Ok(have.clone()),
    }
}

/// Converts each of `items` to the type at the same position in `types`.
fn convert_each<'a>(items: &Items, types: impl Iterator<Item = &'a Type>) -> Result<Vec<Value>, Error> {
    let convert = |(index, (item, ty))| {
        convert_value(item, ty).map_err(|error| error.within(format_args!("element {index}")))
    };
    items.iter().zip(types).enumerate().map(convert).collect()
}

/// A map of `fields`, with each value converted to `target`.
fn to_map(fields: &Fields, target: &Type) -> Result<Value, Error> {
    let mut values = fields
        .iter()
        .map(|(key, value)| {
            convert_value(value, target).map_err(|error| error.within(format_args!("element {key:?}")))
        })
        .collect::<Result<Vec<_>, _>>()?;
    if has_dynamic(target) && !matches!(target, Type::Dynamic | Type::Tuple(_)) {
        values = unify_values(values)?;
    }
    let element = shared_type(&mut values, target)?;
    Ok(Value::Map(Fields::new(element, fields.keys().cloned().zip(values).collect())))
}

/// Whether `ty` is `Dynamic` or has it anywhere inside.
fn has_dynamic(ty: &Type) -> bool {
    *ty == Type::Dynamic || ty.members().any(has_dynamic)
}

/// Converts `values` to the type that unifies theirs. After a conversion to a type that has `Dynamic` in it, they may
/// still differ from each other.
fn unify_values(values: Vec<Value>) -> Result<Vec<Value>, Error> {
    if values.is_empty() {
        return Ok(values);
    }
    let types: Vec<Type> = values.iter().map(Value::ty).collect();
    let unified = unify(&types).ok_or_else(no_common_type)?;
    values.iter().map(|value| value.convert(&unified)).collect()
}

/// The one type of all `values`, or `fallback` if there are none. Bare nulls among them are given that type.
fn shared_type(values: &mut [Value], fallback: &Type) -> Result<Type, Error> {
    if values.is_empty() {
        return Ok(fallback.clone());
    }
    let mut types = values.iter().map(Value::ty).filter(|ty| *ty != Type::Dynamic);
    let shared = types.next().unwrap_or(Type::Dynamic);
    if types.any(|ty| ty != shared) {
        return Err(no_common_type());
    }
    for null in values.iter_mut().filter(|value| value.is_null()) {
        *null = Value::Null(shared.clone());
    }
    Ok(shared)
}

fn no_common_type() -> Error {
    "the elements have no type in common".into()
}

/// The type of a converted null: `want`, with its `Dynamic` parts taken from `have`.
fn fill_in_dynamic(want: &Type, have: &Type) -> Type {
    let element_of_have = || unify(have.members()).unwrap_or(Type::Dynamic);
    match want {
        _ if *have == Type::Dynamic => want.clone(),
        Type::Dynamic => have.clone(),
        Type::List(element) => Type::list(fill_in_dynamic(element, &element_of_have())),
        Type::Set(element) => Type::set(fill_in_dynamic(element, &element_of_have())),
        Type::Map(element) => Type::map(fill_in_dynamic(element, &element_of_have())),
        Type::Tuple(elements) => {
            Type::Tuple(elements.iter().zip(have.members()).map(|(a, b)| fill_in_dynamic(a, b)).collect())
        }
        Type::Object(attributes) => {
            let source = |name: &str| have.attribute(name).cloned().unwrap_or_else(element_of_have);
            Type::Object(
                attributes
                    .iter()
                    .map(|(name, ty)| (name.clone(), fill_in_dynamic(ty, &source(name))))
                    .collect(),
            )
        }
        _ => want.clone(),
    }
}
