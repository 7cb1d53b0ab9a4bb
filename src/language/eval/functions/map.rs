//! The functions for maps and objects.

use std::collections::BTreeMap;

use super::{Args, Builtin, CallError, CallResult, Inspects, Param};
use crate::language::value::{Type, Value, limits};

const MAP: &[Param] = &[Param::any("map")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_keys", MAP, "The keys, sorted.", |args| {
        let keys = args.fields(0)?.keys().cloned().map(Value::String).collect();
        Ok(if matches!(args[0], Value::Map(_)) {
            Value::list(Type::String, keys)
        } else {
            Value::tuple(keys)
        })
    })
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_lookup",
        &[Param::any("map"), Param::string("key"), Param::any("default").nullable().optional()],
        "The value under `key`, or else `default`.",
        lookup,
    )
    .inspecting(Inspects::OneElement),
    Builtin::pure(
        "tm_merge",
        &[Param::any("maps").nullable().variadic()],
        "Merges the top levels of maps or objects. Later keys win, and nulls are skipped.",
        merge,
    )
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_transpose",
        &[Param::of("map", || Type::map(Type::list(Type::String)))],
        "Swaps the keys and values of a map of lists of strings.",
        transpose,
    ),
    Builtin::pure("tm_values", MAP, "The values, in the order of their keys.", |args| {
        let values = args.fields(0)?.values().cloned().collect();
        Ok(match &args[0] {
            Value::Map(map) => Value::list(map.element_type().clone(), values),
            _ => Value::tuple(values),
        })
    })
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_zipmap",
        &[Param::strings("keys"), Param::any("values")],
        "Pairs each key with the value at the same index.",
        zip,
    )
    .inspecting(Inspects::TopLevel),
];

fn lookup(args: &Args) -> CallResult {
    let fields = args.fields(0)?;
    let key = args.str(1);
    // A default that does not fit a map's element type is an error even where it is not needed.
    let default = args.get(2).map(|default| default.convert(fields.element_type()));
    let default = default.transpose().map_err(|error| CallError::at(2, error))?;
    fields.get(key).cloned().or(default).ok_or_else(|| CallError::at(1, format!("there is no key {key:?}")))
}

/// Implements `tm_merge`. The result is a map if all arguments have one map type, and else an object. An object in
/// first position becomes the base of the result, so that a large one need not be copied.
fn merge(args: &Args) -> CallResult {
    // cty checks types only up to a bare null, so `tm_merge(null, [])` works there, and must here.
    let checked = args.iter().take_while(|arg| **arg != Value::NULL);
    let is_mapping =
        |arg: &Value| arg.as_fields().is_some() || matches!(arg, Value::Null(Type::Map(_) | Type::Object(_)));
    if let Some(index) = checked.into_iter().position(|arg| !is_mapping(arg)) {
        return Err(args.is_not(index, "a map or object"));
    }
    let count = args.iter().filter_map(Value::element_count).sum();
    limits::check_count(count)?;
    let base = match args.first() {
        Some(Value::Object(base)) => Some(base),
        _ => None,
    };
    let mut entries = Vec::with_capacity(count - base.map_or(0, |base| base.len()));
    for (index, arg) in
        args.iter().enumerate().skip(usize::from(base.is_some())).filter(|(_, arg)| !arg.is_null())
    {
        for (key, value) in arg.iter().ok_or_else(|| args.is_not(index, "a map or object"))? {
            let Value::String(key) = key else { return Err(args.is_not(index, "a map or object")) };
            entries.push((key, value.clone()));
        }
    }
    if let Some(base) = base {
        return Ok(Value::object_over(base, entries));
    }
    if let Some(first @ (Value::Map(_) | Value::Null(_))) = args.first()
        && let Type::Map(element) = first.ty()
        && args.iter().all(|arg| arg.ty() == first.ty())
    {
        return Ok(Value::map(element.as_ref().clone(), entries));
    }
    Ok(Value::object(entries))
}

fn transpose(args: &Args) -> CallResult {
    let has_null = |key: &str| CallError::at(0, format!("there is a null under {key:?}"));
    let mut keys_by_value: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (key, list) in args.fields(0)?.iter() {
        for item in list.as_items().ok_or_else(|| has_null(key))?.iter() {
            keys_by_value
                .entry(item.as_str().ok_or_else(|| has_null(key))?)
                .or_default()
                .push(Value::String(key.clone()));
        }
    }
    let entries = keys_by_value.into_iter().map(|(value, keys)| (value, Value::list(Type::String, keys)));
    Ok(Value::map(Type::list(Type::String), entries))
}

/// Implements `tm_zipmap`.
fn zip(args: &Args) -> CallResult {
    let keys = args.strings(0)?;
    let values = args.sequence(1)?;
    if keys.len() != values.len() {
        return Err(format!("there are {} keys for {} values", keys.len(), values.len()).into());
    }
    let entries = keys.into_iter().zip(values.iter().cloned());
    Ok(match args[1] {
        Value::List(_) => Value::map(values.element_type().clone(), entries),
        _ => Value::object(entries),
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{call, check, json};
    use crate::language::value::{Type, Value};

    #[test]
    fn merging_is_shallow_and_skips_nulls() {
        check("tm_merge", r#"[{"a": {"x": 1}, "b": 1}, null, {"a": {"y": 2}}]"#, r#"{"a":{"y":2},"b":1}"#);
        check("tm_merge", "[{}, []]", "error: this is a tuple");
        check("tm_merge", "[null, []]", "{}");
    }

    #[test]
    fn a_map_keeps_its_element_type() {
        let map = Value::map(Type::String, [("a", "x".into())]);
        assert_eq!(call("tm_merge", vec![map.clone(), map.clone()]).unwrap(), map);
        assert_eq!(call("tm_lookup", vec![map, "b".into(), json("1")]).unwrap(), "1".into());
    }

    #[test]
    fn reshaping() {
        check("tm_zipmap", r#"[["a", "a", 1], [1, 2, 3]]"#, r#"{"1":3,"a":2}"#);
        check("tm_transpose", r#"[{"a": [1, 2], "b": [2]}]"#, r#"{"1":["a"],"2":["a","b"]}"#);
        check("tm_lookup", r#"[{}, "a"]"#, "error: no key \"a\"");
    }
}
