//! Applies the `type` of a variable to the value that it is given.

use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, ExprKind};
use crate::language::value::{Type, Value};

/// `value` with the defaults of its optional attributes, and with its sets and primitives converted.
/// What does not match the type is left as it is.
pub(super) fn conformed(value: &Value, constraint: &Expr) -> Value {
    if value.alternatives().len() != 1 {
        return Value::one_of(value.alternatives().iter().map(|it| conformed(it, constraint)));
    }
    if value.is_unknown() || value.is_null() {
        return value.clone();
    }
    let converted = |value: Value, ty: Type| {
        if value.holds_unknown() { value } else { value.convert(&ty).unwrap_or(value) }
    };
    let ExprKind::Call(call) = &constraint.kind else {
        return match constraint.keyword() {
            Some("string") => converted(value.clone(), Type::String),
            Some("number") => converted(value.clone(), Type::Number),
            Some("bool") => converted(value.clone(), Type::Bool),
            _ => value.clone(),
        };
    };
    let Some(inner) = call.arguments.first() else { return value.clone() };
    match (&*call.name, value.as_items(), value.as_fields(), &inner.kind) {
        ("optional", ..) => conformed(value, inner),
        ("list", Some(items), ..) => Value::tuple(items.iter().map(|item| conformed(item, inner)).collect()),
        ("set", Some(items), ..) => {
            let items: Vec<_> = items.iter().map(|item| conformed(item, inner)).collect();
            if items.iter().any(Value::holds_unknown) {
                return Value::collection_of(items.into_iter().map(|item| (item.clone(), item)));
            }
            converted(Value::tuple(items), Type::set(Type::Dynamic))
        }
        ("map", _, Some(fields), _) => {
            Value::object(fields.iter().map(|(key, it)| (key.clone(), conformed(it, inner))))
        }
        ("object", _, Some(_), ExprKind::Object(attributes)) => {
            let attribute = |(name, constraint): &(Expr, Expr)| {
                let name = name.keyword().or(name.as_str())?;
                let given = value.get(name).filter(|given| !given.is_null()).cloned();
                let given = given.or_else(|| default_of(constraint)).unwrap_or(Value::NULL);
                Some((name.to_owned(), conformed(&given, constraint)))
            };
            Value::object(attributes.iter().filter_map(attribute))
        }
        _ => value.clone(),
    }
}

/// The second argument of `optional(type, default)`.
fn default_of(constraint: &Expr) -> Option<Value> {
    let ExprKind::Call(call) = &constraint.kind else { return None };
    let default = call.arguments.get(1).filter(|_| &*call.name == "optional")?;
    Some(Evaluator::without_functions().evaluate(default).unwrap_or_else(|_| Value::unknown()))
}
