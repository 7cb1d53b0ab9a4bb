//! Gives results for the functions that only rearrange elements, and so can take unknown ones.

use crate::base::diagnostic::{Result, Span};
use crate::language::eval::Evaluator;
use crate::language::eval::functions::Builtin;
use crate::language::value::{Shape, Value};

/// The result of `builtin` for arguments that hold unknown values. `None` if nothing is known of it.
pub(super) fn call(
    evaluator: &Evaluator,
    builtin: &'static Builtin,
    arguments: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    let name = builtin.name.trim_start_matches("tm_");
    let moves_only = match arguments {
        [keys, values] if name == "zipmap" => !keys.holds_unknown() && !values.is_unknown(),
        _ => matches!(
            name,
            "coalescelist"
                | "concat"
                | "element"
                | "keys"
                | "length"
                | "merge"
                | "reverse"
                | "slice"
                | "values"
        ),
    };
    if moves_only
        && !arguments.iter().any(Value::is_unknown)
        && let Ok(value) = evaluator.invoke(builtin, arguments.to_vec(), span)
    {
        return Ok(Some(value));
    }
    evaluator.spend(arguments.iter().map(|argument| builtin.steps_for(argument)).sum(), span)?;
    let elements =
        |collections: &[Value]| Vec::from_iter(collections.iter().flat_map(Value::members).map(|it| it.1));
    Ok(Some(match (name, arguments) {
        ("nonsensitive" | "sensitive" | "tolist" | "tomap" | "tostring", [value]) => value.clone(),
        ("coalesce", _) => coalesce(arguments),
        ("merge", _) => merge(arguments),
        ("lookup", [map, key, default @ ..]) => lookup(evaluator, map, key, default.first(), span)?,
        ("element" | "one", [list, ..]) => Value::one_of(elements(std::slice::from_ref(list))),
        ("keys", [map]) => list_of(map.members().into_iter().map(|(key, _)| key).collect()),
        ("toset" | "setunion", _) => {
            Value::collection_of(elements(arguments).into_iter().map(|element| (element.clone(), element)))
        }
        ("coalescelist" | "concat", _) => list_of(elements(arguments)),
        ("compact" | "distinct" | "reverse" | "slice" | "sort" | "values", [list, ..]) => {
            list_of(elements(std::slice::from_ref(list)))
        }
        ("flatten", [list]) => list_of(flattened_elements(list)),
        _ => return Ok(None),
    }))
}

/// A list of unknown length, whose elements are among `elements`.
fn list_of(elements: Vec<Value>) -> Value {
    Value::collection_of(elements.into_iter().map(|element| (Value::unknown(), element)))
}

/// The result of `coalesce`: any argument up to the first that is surely neither null nor empty.
fn coalesce(arguments: &[Value]) -> Value {
    let is_unset = |value: &Value| value.is_null() || value.as_str() == Some("");
    let mut possible = Vec::new();
    for argument in arguments {
        let alternatives = argument.alternatives();
        possible.extend(alternatives.iter().filter(|value| !is_unset(value)).cloned());
        let may_be_unset =
            |value: &Value| is_unset(value) || (value.is_unknown() && value.outline().start().is_empty());
        if !alternatives.is_empty() && !alternatives.iter().any(may_be_unset) {
            break;
        }
    }
    Value::one_of(possible)
}

/// The result of `merge`. Each of its attributes comes from the known maps, or from one of the unknown ones.
fn merge(maps: &[Value]) -> Value {
    let known = maps.iter().filter_map(Value::as_fields).flat_map(|fields| fields.iter().cloned());
    let mut alternatives = vec![Value::object(known)];
    for map in maps.iter().filter(|map| map.is_unknown()) {
        alternatives.extend(map.alternatives().iter().filter(|it| !it.is_null()).cloned());
    }
    // Without this, the result would pass for just one of the maps.
    alternatives.push(Value::collection_of([]));
    Value::one_of(alternatives)
}

/// The result of `lookup`. The default stays possible unless every alternative of `map` has the key.
fn lookup(
    evaluator: &Evaluator,
    map: &Value,
    key: &Value,
    default: Option<&Value>,
    span: &Span,
) -> Result<Value> {
    let has_key = |map: &Value| key.as_str().is_some_and(|key| map.get(key).is_some());
    let is_certain = !map.alternatives().is_empty() && map.alternatives().iter().all(has_key);
    let found = evaluator.index_with_unknown(map, key, span);
    let Some(default) = default.filter(|_| !is_certain) else { return found };
    match found {
        Err(error) if error.fatal => Err(error),
        Err(_) => Ok(default.clone()),
        Ok(found) => {
            let found = found.alternatives().iter().filter(|it| it.failure().is_none());
            Ok(Value::one_of(found.chain([default]).cloned()))
        }
    }
}

/// The elements that `flatten` may make of `value`.
fn flattened_elements(value: &Value) -> Vec<Value> {
    let mut found = Vec::new();
    for value in value.alternatives() {
        match (value.as_items(), value.shape()) {
            (Some(items), _) => found.extend(items.iter().flat_map(flattened_elements)),
            (_, Some(Shape::Collection { element, .. })) => found.extend(flattened_elements(element)),
            _ => found.push(value.clone()),
        }
    }
    found
}
