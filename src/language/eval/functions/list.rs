//! The functions for lists and tuples.

use super::{Args, Builtin, CallError, CallResult, Inspects, Param, unicode};
use crate::language::value::{Items, Type, Value, ValueSet, limits, unify};

const LIST: &[Param] = &[Param::any("list")];
const LIST_AND_VALUE: &[Param] = &[Param::any("list"), Param::any("value")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_chunklist",
        &[Param::list("list"), Param::number("size")],
        "Splits a list into lists of at most `size` elements. A size of 0 gives one chunk.",
        chunk,
    ),
    Builtin::pure("tm_compact", &[Param::strings("list")], "Removes empty strings and nulls.", |args| {
        let kept = args.items(0)?.iter().filter(|item| item.as_str().is_some_and(|text| !text.is_empty()));
        Ok(Value::list(Type::String, kept.cloned().collect()))
    }),
    Builtin::pure(
        "tm_concat",
        &[Param::any("list"), Param::any("more").variadic()],
        "Joins lists or tuples end to end.",
        concat,
    )
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_contains",
        LIST_AND_VALUE,
        "Whether a list or set has an element equal to `value`.",
        |args| Ok(args.items(0)?.contains(&args[1]).into()),
    )
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_distinct",
        &[Param::list("list")],
        "Removes repeats, keeping the first of each.",
        |args| {
            let mut seen = ValueSet::default();
            Ok(sequence_like(
                &args[0],
                args.items(0)?.iter().filter(|item| seen.insert(item)).cloned().collect(),
            ))
        },
    ),
    Builtin::pure(
        "tm_element",
        &[Param::any("list"), Param::number("index")],
        "The element at `index`, which wraps around at both ends.",
        element,
    )
    .inspecting(Inspects::OneElement),
    Builtin::pure("tm_flatten", LIST, "Replaces nested lists, sets and tuples by their elements.", |args| {
        let mut flat = Vec::new();
        flatten(args.items(0)?, &mut flat);
        Ok(Value::tuple(flat))
    }),
    Builtin::pure("tm_index", LIST_AND_VALUE, "The index of the first element equal to `value`.", |args| {
        let position = args.sequence(0)?.iter().position(|item| *item == args[1]);
        Ok(position.ok_or_else(|| CallError::at(1, "the list has no such element"))?.into())
    })
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_length",
        &[Param::any("value")],
        "The number of elements in a collection, or of characters in a string.",
        |args| {
            let length = args[0].as_str().map(unicode::length).or(args[0].element_count());
            Ok(length.ok_or_else(|| args.is_not(0, "a string or a collection"))?.into())
        },
    )
    .inspecting(Inspects::OneElement),
    Builtin::pure(
        "tm_matchkeys",
        &[Param::list("values"), Param::list("keys"), Param::list("wanted")],
        "The `values` whose counterparts in `keys` are among `wanted`.",
        match_keys,
    ),
    Builtin::pure("tm_one", LIST, "The only element, or null if there is none. More is an error.", |args| {
        let items = args.items(0)?;
        match &items[..] {
            [] => Ok(Value::Null(items.element_type().clone())),
            [only] => Ok(only.clone()),
            _ => Err(CallError::at(
                0,
                format!("at most one element is allowed, but there are {}", items.len()),
            )),
        }
    })
    .inspecting(Inspects::OneElement),
    Builtin::pure("tm_reverse", LIST, "The elements in reverse order.", |args| {
        Ok(sequence_like(&args[0], args.items(0)?.iter().rev().cloned().collect()))
    })
    .inspecting(Inspects::TopLevel),
    Builtin::pure(
        "tm_slice",
        &[Param::any("list"), Param::number("start"), Param::number("end")],
        "The elements from index `start` to just before `end`.",
        slice,
    )
    .inspecting(Inspects::TopLevel),
    Builtin::pure("tm_sort", &[Param::strings("list")], "Sorts strings by their bytes.", |args| {
        let mut strings = args.strings(0)?;
        strings.sort_unstable();
        Ok(Value::string_list(strings))
    }),
];

/// Collects `items`, which came out of `source`, into a tuple if that is one, and else into a list of its element type.
fn sequence_like(source: &Value, items: Vec<Value>) -> Value {
    match source {
        Value::List(source) | Value::Set(source) => Value::list(source.element_type().clone(), items),
        _ => Value::tuple(items),
    }
}

/// Implements `tm_chunklist`.
fn chunk(args: &Args) -> CallResult {
    let size = Some(args.count(1)?).filter(|&size| size > 0).unwrap_or(usize::MAX);
    let chunks = args.items(0)?.chunks(size).map(|chunk| sequence_like(&args[0], chunk.to_vec()));
    Ok(Value::list(args[0].ty(), chunks.collect()))
}

/// Implements `tm_concat`. The result is a list if all arguments are lists with a common type, and else a tuple.
fn concat(args: &Args) -> CallResult {
    let lists = (0..args.len()).map(|index| args.sequence(index)).collect::<CallResult<Vec<_>>>()?;
    limits::check_count(lists.iter().map(|list| list.len()).sum())?;
    if args.iter().all(|arg| matches!(arg, Value::List(_)))
        && let Some(common) = unify(&args.iter().map(Value::ty).collect::<Vec<_>>())
        && let Type::List(element) = &common
    {
        let mut items = Vec::new();
        for index in 0..args.len() {
            items.extend_from_slice(&args.converted_items(index, &common)?);
        }
        return Ok(Value::list_of_alike(items, element)?);
    }
    Ok(Value::tuple(lists.iter().flat_map(|list| list.iter().cloned()).collect()))
}

/// Implements `tm_element`.
fn element(args: &Args) -> CallResult {
    let items = args.sequence(0)?;
    let index = args.integer(1)?.checked_rem_euclid(items.len() as i64);
    Ok(items[index.ok_or_else(|| CallError::at(0, "the list is empty"))? as usize].clone())
}

/// Appends `items` to `flat`, with each nested list, set or tuple replaced by its elements.
fn flatten(items: &Items, flat: &mut Vec<Value>) {
    for item in items.iter() {
        match item.as_items() {
            Some(nested) => flatten(nested, flat),
            None => flat.push(item.clone()),
        }
    }
}

/// Implements `tm_matchkeys`.
fn match_keys(args: &Args) -> CallResult {
    let common = unify([&args[1].ty(), &args[2].ty()]).ok_or("`keys` and `wanted` have no type in common")?;
    let values = args.items(0)?;
    let keys = args.converted_items(1, &common)?;
    let wanted = args.converted_items(2, &common)?;
    if values.len() != keys.len() {
        return Err(format!("there are {} keys for {} values", keys.len(), values.len()).into());
    }
    let wanted = ValueSet::of(&wanted);
    let matched = values.iter().zip(keys.iter()).filter(|(_, key)| wanted.contains(key));
    Ok(sequence_like(&args[0], matched.map(|(value, _)| value.clone()).collect()))
}

/// Implements `tm_slice`.
fn slice(args: &Args) -> CallResult {
    let items = args.sequence(0)?;
    let start = args.count(1)?;
    let end = args.count(2)?;
    if end > items.len() {
        return Err(CallError::at(2, format!("the end is past the list's {} elements", items.len())));
    }
    let part = items.get(start..end).ok_or_else(|| CallError::at(1, "the start is past the end"))?;
    Ok(sequence_like(&args[0], part.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{call, check, json};
    use crate::language::value::{Type, Value};

    #[test]
    fn elements_are_converted_only_where_a_list_is_wanted() {
        check("tm_distinct", r#"[[1, "1", 2]]"#, r#"["1","2"]"#);
        check("tm_contains", r#"[[1], "1"]"#, "false");
        check("tm_concat", r#"[[1], ["a"]]"#, r#"[1,"a"]"#);
        check("tm_sort", "[[10, 9]]", r#"["10","9"]"#);
        check("tm_matchkeys", r#"[["a", "b"], [1, 2], ["2"]]"#, r#"["b"]"#);
    }

    #[test]
    fn real_lists_concatenate_to_their_common_type() {
        let lists = vec![Value::list(Type::Number, vec![json("1")]), Value::string_list(["a"])];
        assert_eq!(call("tm_concat", lists).unwrap(), Value::string_list(["1", "a"]));
    }

    #[test]
    fn picking_and_reshaping() {
        check("tm_element", "[[1, 2, 3], -1]", "3");
        check("tm_element", "[[], 0]", "error: empty");
        check("tm_chunklist", "[[1, 2, 3], 2]", "[[1,2],[3]]");
        check("tm_flatten", r#"[[1, [[2], null], {"a": [3]}]]"#, r#"[1,2,null,{"a":[3]}]"#);
        check("tm_slice", "[[1, 2], 1, 3]", "error: past the list's 2 elements");
        check("tm_one", "[[]]", "null");
    }
}
