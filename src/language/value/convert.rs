//! Converting a value to another type.

use std::sync::Arc;

use super::{Error, Fields, Items, Number, Type, Value, unify};

impl Value {
    /// Converts as cty does. `Dynamic`, at any depth of `want`, stands for a type to be worked out.
    pub(crate) fn convert(&self, want: &Type) -> Result<Value, Error> {
        match (self, want) {
            (_, Type::Dynamic) => Ok(self.clone()),
            (Value::Bool(_) | Value::Number(_) | Value::String(_), _) => apply(self, want),
            _ => match self.ty() {
                have if have == *want => Ok(self.clone()),
                have if convertible(&have, want) => apply(self, want),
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

    /// A list of the type that its elements share. `fallback` is that of an empty one.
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

fn mismatch(have: &Type, want: &Type) -> Error {
    let culprit = match (have, want) {
        (Type::Tuple(_), Type::List(element) | Type::Set(element))
        | (Type::Object(_), Type::Map(element)) => {
            match have.members().find(|member| !convertible(member, element)) {
                Some(member) => format!(": it holds a value of type {member}"),
                None => ": its elements have no type in common".to_owned(),
            }
        }
        _ => String::new(),
    };
    format!("cannot convert this {have} to {want}{culprit}").into()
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

/// What the members of a tuple or object become when it turns into a collection of `element`.
fn element_target(structure: &Type, element: &Type) -> Option<Type> {
    if *element != Type::Dynamic || structure.members().next().is_none() {
        return Some(element.clone());
    }
    let unified = unify(structure.members())?;
    let undecided = unified == Type::Dynamic && structure.members().any(|member| *member != Type::Dynamic);
    (!undecided || matches!(structure, Type::Object(_))).then_some(unified)
}

fn apply(value: &Value, want: &Type) -> Result<Value, Error> {
    match (value, want) {
        (_, Type::Dynamic) | (Value::Expression(_), Type::Expression) => Ok(value.clone()),
        (Value::Null(have), _) => Ok(Value::Null(fill_in(want, have))),
        (_, Type::String) => value.to_text().map(Value::String),
        (_, Type::Number) => value.to_number().map(Value::Number),
        (_, Type::Bool) => value.to_bool().map(Value::Bool),
        (Value::Tuple(items), Type::Tuple(types)) => Ok(Value::tuple(apply_each(items, types.iter())?)),
        (
            Value::Tuple(items) | Value::List(items) | Value::Set(items),
            Type::List(element) | Type::Set(element),
        ) => {
            let target = target_within(value, items.element_type(), element)?;
            let mut converted = apply_each(items, std::iter::repeat(&target))?;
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
            to_map(fields, &target_within(value, fields.element_type(), element)?)
        }
        (Value::Object(fields) | Value::Map(fields), Type::Object(attributes)) => {
            let entries = attributes.iter().map(|(name, ty)| {
                let value = fields.get(name).ok_or_else(|| format!("the attribute {name:?} is required"))?;
                Ok((
                    name.clone(),
                    apply(value, ty).map_err(|error| error.within(format_args!("attribute {name:?}")))?,
                ))
            });
            Ok(Value::object_from_sorted(entries.collect::<Result<_, Error>>()?))
        }
        _ => Err(mismatch(&value.ty(), want)),
    }
}

fn target_within(collection: &Value, have: &Type, want: &Type) -> Result<Type, Error> {
    match collection {
        _ if *want != Type::Dynamic => Ok(want.clone()),
        Value::Tuple(_) | Value::Object(_) => {
            element_target(&collection.ty(), want).ok_or_else(no_common_type)
        }
        _ => Ok(have.clone()),
    }
}

fn apply_each<'a>(items: &Items, types: impl Iterator<Item = &'a Type>) -> Result<Vec<Value>, Error> {
    let convert =
        |(index, (item, ty))| apply(item, ty).map_err(|error| error.within(format_args!("element {index}")));
    items.iter().zip(types).enumerate().map(convert).collect()
}

fn to_map(fields: &Fields, target: &Type) -> Result<Value, Error> {
    let mut values = fields
        .iter()
        .map(|(key, value)| {
            apply(value, target).map_err(|error| error.within(format_args!("element {key:?}")))
        })
        .collect::<Result<Vec<_>, _>>()?;
    if has_dynamic(target) && !matches!(target, Type::Dynamic | Type::Tuple(_)) {
        values = unify_values(values)?;
    }
    let element = shared_type(&mut values, target)?;
    Ok(Value::Map(Fields::new(element, fields.keys().cloned().zip(values).collect())))
}

fn has_dynamic(ty: &Type) -> bool {
    *ty == Type::Dynamic || ty.members().any(has_dynamic)
}

/// Where the target left types open, the converted elements may still differ from each other.
fn unify_values(values: Vec<Value>) -> Result<Vec<Value>, Error> {
    if values.is_empty() {
        return Ok(values);
    }
    let types: Vec<Type> = values.iter().map(Value::ty).collect();
    let unified = unify(&types).ok_or_else(no_common_type)?;
    values.iter().map(|value| value.convert(&unified)).collect()
}

/// The one type of `values`, which bare nulls among them take on.
fn shared_type(values: &mut [Value], fallback: &Type) -> Result<Type, Error> {
    if values.is_empty() {
        return Ok(fallback.clone());
    }
    let mut types = values.iter().map(Value::ty).filter(|ty| *ty != Type::Dynamic);
    let shared = types.next().unwrap_or(Type::Dynamic);
    if types.any(|ty| ty != shared) {
        return Err(no_common_type());
    }
    values.iter_mut().filter(|value| value.is_null()).for_each(|null| *null = Value::Null(shared.clone()));
    Ok(shared)
}

fn no_common_type() -> Error {
    "the elements have no type in common".into()
}

/// The type of a converted null: `want`, with its open parts taken from `have`.
fn fill_in(want: &Type, have: &Type) -> Type {
    let element_of_have = || unify(have.members()).unwrap_or(Type::Dynamic);
    match want {
        _ if *have == Type::Dynamic => want.clone(),
        Type::Dynamic => have.clone(),
        Type::List(element) => Type::list(fill_in(element, &element_of_have())),
        Type::Set(element) => Type::set(fill_in(element, &element_of_have())),
        Type::Map(element) => Type::map(fill_in(element, &element_of_have())),
        Type::Tuple(elements) => {
            Type::Tuple(elements.iter().zip(have.members()).map(|(a, b)| fill_in(a, b)).collect())
        }
        Type::Object(attributes) => {
            let source = |name: &str| have.attribute(name).cloned().unwrap_or_else(element_of_have);
            Type::Object(
                attributes.iter().map(|(name, ty)| (name.clone(), fill_in(ty, &source(name)))).collect(),
            )
        }
        _ => want.clone(),
    }
}
