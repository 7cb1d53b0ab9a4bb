//! Implements the operators that only reshape what is in the tree.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::super::evaluate::Outcome;
use super::super::node::{Node, NodeKind};
use super::{Invocation, spread};
use crate::language::value::limits;

/// Implements `grab`, which gives its argument's value. Several arguments give one list, with lists among them spread.
pub(super) fn grab(call: &mut Invocation) -> Outcome<NodeKind> {
    let [argument] = call.arguments else { return flattened(call).map(|items| call.list(items)) };
    let found = call.resolve(argument)?;
    let source = found.location.clone().filter(|_| found.node.scalar().is_none());
    let value = call.complete(found)?;
    let here = call.location.clone();
    call.effects.copies.extend(source.map(|source| (here, source)));
    Ok(value.kind)
}

/// The values of all arguments, with each list replaced by its items.
pub(super) fn flattened(call: &Invocation) -> Outcome<Vec<Node>> {
    let values = call.values()?;
    limits::check_weight(values.iter().map(Node::weight).fold(0, usize::saturating_add))?;
    Ok(values.iter().flat_map(spread).cloned().collect())
}

/// The text of a scalar, or of each item in a list of scalars.
fn scalars<'v>(call: &Invocation, index: usize, value: &'v Node) -> Outcome<Vec<&'v str>> {
    let texts: Option<Vec<&str>> = spread(value).iter().map(Node::scalar).collect();
    texts.map_or_else(|| call.wrong_argument(index, value, "scalars and lists of only scalars"), Ok)
}

/// Implements `join SEPARATOR VALUES...`, which joins scalars and the items of lists.
pub(super) fn join(call: &mut Invocation) -> Outcome<NodeKind> {
    let separator = call.string(0)?;
    let values = call.values()?;
    let mut parts = Vec::new();
    let mut length = 0;
    for (index, value) in values.iter().enumerate().skip(1) {
        let more = scalars(call, index, value)?;
        length += more.iter().map(|part| part.len() + separator.len() + 1).sum::<usize>();
        limits::check_weight(length)?;
        parts.extend(more);
    }
    Ok(NodeKind::text(parts.join(&separator)))
}

/// Implements `cartesian-product`, which gives each concatenation of one item from every argument.
pub(super) fn cartesian_product(call: &mut Invocation) -> Outcome<NodeKind> {
    let mut products = vec![String::new()];
    for (index, value) in call.values()?.iter().enumerate() {
        let endings = scalars(call, index, value)?;
        let so_far: usize = products.iter().map(|product| product.len() + limits::ELEMENT_WEIGHT).sum();
        let added: usize = endings.iter().map(|ending| ending.len()).sum();
        limits::check_weight(
            so_far.saturating_mul(endings.len()).saturating_add(added.saturating_mul(products.len())),
        )?;
        products = products
            .iter()
            .flat_map(|start| endings.iter().map(move |ending| format!("{start}{ending}")))
            .collect();
    }
    Ok(call.strings(products))
}

/// Implements `keys`, which gives the keys of all its maps in sorted order.
pub(super) fn keys(call: &mut Invocation) -> Outcome<NodeKind> {
    let mut keys = Vec::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        let map = call.resolve(argument)?.node;
        let entries = map.as_map().map_or_else(|| call.wrong_argument(index, &map, "maps"), Ok)?;
        keys.extend(entries.iter().map(|(key, _)| key.text.clone()));
        limits::check_count(keys.len())?;
    }
    keys.sort();
    Ok(call.strings(keys))
}

pub(super) fn base64(call: &mut Invocation) -> Outcome<NodeKind> {
    Ok(NodeKind::text(BASE64_STANDARD.encode(call.string(0)?)))
}

pub(super) fn base64_decode(call: &mut Invocation) -> Outcome<NodeKind> {
    let bytes = BASE64_STANDARD.decode(call.string(0)?.replace(['\r', '\n'], ""));
    let text = String::from_utf8(bytes.map_err(|_| "the text is not valid Base64")?);
    Ok(NodeKind::text(text.map_err(|_| "the decoded bytes are not UTF-8 text")?))
}

pub(super) fn negate(call: &mut Invocation) -> Outcome<NodeKind> {
    match call.resolve(&call.arguments[0])?.node {
        Node { kind: NodeKind::Bool(value), .. } => Ok(NodeKind::Bool(!value)),
        other => call.wrong_argument(0, &other, "a boolean"),
    }
}

/// Implements `stringify`, which gives the value at a path as YAML text. A literal or a variable stays as it is.
pub(super) fn stringify(call: &mut Invocation) -> Outcome<NodeKind> {
    let found = call.resolve(&call.arguments[0])?;
    match found.location {
        None => Ok(found.node.kind),
        Some(_) => Ok(NodeKind::text(call.complete(found)?.to_yaml()?)),
    }
}

/// Implements `empty TYPE`, which gives an empty map, list or string.
pub(super) fn empty(call: &mut Invocation) -> Outcome<NodeKind> {
    match call.arguments[0].to_string().trim_matches('"') {
        "map" | "hash" => Ok(NodeKind::map(Vec::new())),
        "list" | "array" => Ok(NodeKind::list(Vec::new())),
        "string" => Ok(NodeKind::text("")),
        other => Err(format!("`empty` takes map, hash, list, array or string, not `{other}`").into()),
    }
}

/// Implements `defer`, which gives its arguments as the text of an operator, for a later merge to run.
pub(super) fn defer(call: &mut Invocation) -> Outcome<NodeKind> {
    let words: Vec<String> = call.arguments.iter().map(ToString::to_string).collect();
    Ok(NodeKind::text(format!("(( {} ))", words.join(" "))))
}

/// Implements `param MESSAGE`, which always fails: it runs only if no later file has replaced it.
pub(super) fn param(call: &mut Invocation) -> Outcome<NodeKind> {
    let message = call.arguments.first().and_then(|argument| call.resolve(argument).ok());
    Err(match message.as_ref().and_then(|found| found.node.as_text()) {
        Some(message) => format!("a later file must set this: {message}").into(),
        None => "a later file must set this".into(),
    })
}

/// Implements a `prune` that no value was merged with, by marking its own key for removal.
pub(super) fn prune(call: &mut Invocation) -> Outcome<NodeKind> {
    let here = call.location.clone();
    call.effects.pruned.push(here);
    Ok(NodeKind::Null)
}
