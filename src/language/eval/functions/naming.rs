//! Terramate's helpers for names and hierarchies.

use std::collections::BTreeMap;

use super::{Args, Builtin, CallError, CallResult, Param, string, unicode};
use crate::language::value::{Type, Value, limits};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_joinlist",
        &[Param::string("separator"), Param::any("lists")],
        "Joins each of several lists of strings, giving a list.",
        join_lists,
    ),
    Builtin::pure(
        "tm_slug",
        &[Param::any("text_or_list").nullable()],
        "Converts to lower case, and puts `-` for everything but `a-z`, `0-9` and `_`. Null stays null.",
        |args| match &args[0] {
            null @ Value::Null(_) => Ok(null.clone()),
            Value::List(items) if *items.element_type() != Type::String => Err(CallError::at(
                0,
                format!("a list of strings is required, but this is a {}", args[0].ty()),
            )),
            _ => map_strings(args, |text| Ok(slug(text).into())),
        },
    ),
    Builtin::pure(
        "tm_tree",
        &[Param::of("pairs", || Type::list(Type::Tuple([Type::String, Type::String].into())))],
        "From `[parent, child]` pairs, the sorted paths to all nodes. A root's parent is null.",
        tree,
    ),
    Builtin::pure(
        "tm_unslug",
        &[Param::any("text_or_list"), Param::any("dictionary")],
        "The word of `dictionary` that has the given slug, or the slug itself if none does.",
        unslug,
    ),
];

/// `text` in lower case, with `-` for every character but `a-z`, `0-9` and `_`.
fn slug(text: &str) -> String {
    unicode::lowercase(text).replace(|c| !matches!(c, 'a'..='z' | '0'..='9' | '_'), "-")
}

/// Fails unless all `items` of the given `argument` are strings. Nothing is converted, so a number is an error.
fn check_strings(items: &[Value], argument: usize) -> CallResult<()> {
    match items.iter().position(|item| !matches!(item, Value::String(_) | Value::Null(Type::String))) {
        Some(index) => Err(CallError::at(
            argument,
            items[index].is_not("a string").within(format_args!("element {index}")),
        )),
        None => Ok(()),
    }
}

/// Applies `change` to the first argument, or to each of its elements.
fn map_strings(args: &Args, change: impl Fn(&str) -> CallResult) -> CallResult {
    if let Some(text) = args[0].as_str() {
        return change(text);
    }
    let items = args.sequence(0).map_err(|_| args.is_not(0, "a string or a list of strings"))?;
    check_strings(items, 0)?;
    let changed = items.iter().map(|item| item.as_str().map_or_else(|| Ok(item.clone()), &change));
    Ok(Value::list(Type::String, changed.collect::<CallResult<_>>()?))
}

/// Implements `tm_joinlist`.
fn join_lists(args: &Args) -> CallResult {
    let mut weight = 0;
    let lines = args.sequence(1)?.iter().enumerate().map(|(index, list)| {
        let parts: Option<Vec<&str>> = match list {
            Value::List(items) if *items.element_type() != Type::String => None,
            Value::List(items) | Value::Tuple(items) => items.iter().map(Value::as_str).collect(),
            _ => None,
        };
        let parts =
            parts.ok_or_else(|| CallError::at(1, format!("element {index} is not a list of strings")))?;
        let line = string::joined(&parts, args.str(0))?;
        weight += line.weight();
        limits::check_weight(weight)?;
        Ok(line)
    });
    Ok(Value::list(Type::String, lines.collect::<CallResult<_>>()?))
}

/// The form in which slugs are compared: in lower case, with single dashes and none at the end.
fn normalized_slug(slug: &str) -> String {
    let mut characters: Vec<char> = slug.trim_end_matches('-').chars().map(unicode::lower).collect();
    characters.dedup_by(|a, b| *a == '-' && *b == '-');
    characters.into_iter().collect()
}

/// Implements `tm_unslug`.
fn unslug(args: &Args) -> CallResult {
    let dictionary = args.sequence(1)?;
    check_strings(dictionary, 1)?;
    let mut words: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for word in dictionary.iter().filter_map(Value::as_str) {
        words.entry(normalized_slug(&slug(word))).or_default().push(word);
    }
    map_strings(args, |text| match words.get(&normalized_slug(text)).map(Vec::as_slice) {
        None => Ok(text.into()),
        Some([word]) => Ok((*word).into()),
        Some(several) => Err(format!("{text:?} could stand for any of {several:?}").into()),
    })
}

/// Implements `tm_tree`.
fn tree(args: &Args) -> CallResult {
    let parents = parents_by_child(args).map_err(|error| CallError::at(0, error))?;
    let mut paths = Vec::new();
    let mut weight = 0;
    for &node in parents.keys() {
        let path = path_to(node, &parents).map_err(|error| CallError::at(0, error))?;
        weight += path.iter().map(|name| name.len() + limits::ELEMENT_WEIGHT).sum::<usize>();
        limits::check_weight(weight)?;
        paths.push(path);
    }
    paths.sort_unstable();
    Ok(Value::list(Type::list(Type::String), paths.into_iter().map(Value::string_list).collect()))
}

/// The parent of each node, which is `None` for a root.
type Parents<'a> = BTreeMap<&'a str, Option<&'a str>>;

/// Reads the `[parent, child]` pairs in the first argument.
fn parents_by_child<'a>(args: &'a Args) -> Result<Parents<'a>, String> {
    let mut parents = Parents::new();
    for (index, pair) in args.items(0).map_err(|error| error.message)?.iter().enumerate() {
        let (parent, child) = match pair.as_items().map(|pair| &pair[..]) {
            Some([parent, Value::String(child)]) if !child.is_empty() && parent.as_str() != Some("") => {
                (parent, child)
            }
            _ => return Err(format!("pair {index} needs a child, and neither name may be empty")),
        };
        if parents.insert(child, parent.as_str()).is_some() {
            return Err(format!("{child:?} is listed as a child twice"));
        }
    }
    Ok(parents)
}

/// The names from the root down to `node`. Fails for a parent that is not listed, and for a cycle.
fn path_to<'a>(node: &'a str, parents: &Parents<'a>) -> Result<Vec<&'a str>, String> {
    let mut path = Vec::new();
    let mut next = Some(node);
    while let Some(name) = next {
        next = *parents.get(name).ok_or_else(|| {
            format!("the parent {name:?} is never listed as a child; add `[null, {name:?}]`")
        })?;
        if path.len() == parents.len() {
            return Err(format!("{name:?} is its own ancestor"));
        }
        path.push(name);
    }
    path.reverse();
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn slugs_go_both_ways() {
        check("tm_slug", r#"[["Team A/é_1"]]"#, r#"["team-a--_1"]"#);
        check("tm_slug", "[null]", "null");
        check("tm_slug", "[[1]]", "error: element 0: a string is required");
        check("tm_unslug", r#"[["team-a", "other"], ["Team  A!"]]"#, r#"["Team  A!","other"]"#);
        check("tm_unslug", r#"["a-b", ["A B", "a.b"]]"#, "error: could stand for any of");
    }

    #[test]
    fn trees_become_paths() {
        check("tm_tree", r#"[[["a", "c"], [null, "a"], ["a", "b"]]]"#, r#"[["a"],["a","b"],["a","c"]]"#);
        check("tm_tree", r#"[[["a", "b"], ["b", "a"]]]"#, "error: its own ancestor");
        check("tm_tree", r#"[[["a", "b"]]]"#, "error: never listed");
        check("tm_joinlist", r#"["/", [["a", "b"], []]]"#, r#"["a/b",""]"#);
    }
}
