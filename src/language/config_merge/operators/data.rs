//! Operators that only reshape what is in the tree.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::super::evaluate::Outcome;
use super::super::node::{Kind, Node};
use super::{Invocation, spread};
use crate::language::value::limits;

/// Several arguments give one list, with lists among them spread.
pub(super) fn grab(call: &mut Invocation) -> Outcome<Kind> {
    let [argument] = call.arguments else { return flattened(call).map(|items| call.list(items)) };
    let found = call.resolve(argument)?;
    let source = found.location.clone().filter(|_| found.node.scalar().is_none());
    let value = call.complete(found)?;
    let here = call.location.clone();
    call.effects.copies.extend(source.map(|source| (here, source)));
    Ok(value.kind)
}

pub(super) fn flattened(call: &Invocation) -> Outcome<Vec<Node>> {
    let values = call.values()?;
    limits::check_weight(values.iter().map(Node::weight).fold(0, usize::saturating_add))?;
    Ok(values.iter().flat_map(spread).cloned().collect())
}

/// The text of a scalar, or of each item in a list of scalars.
fn scalars<'v>(call: &Invocation, index: usize, value: &'v Node) -> Outcome<Vec<&'v str>> {
    let texts: Option<Vec<&str>> = spread(value).iter().map(Node::scalar).collect();
    texts.map_or_else(|| call.misfit(index, value, "scalars and lists of only scalars"), Ok)
}

pub(super) fn join(call: &mut Invocation) -> Outcome<Kind> {
    let (separator, values) = (call.string(0)?, call.values()?);
    let (mut parts, mut length) = (Vec::new(), 0);
    for (index, value) in values.iter().enumerate().skip(1) {
        let more = scalars(call, index, value)?;
        length += more.iter().map(|part| part.len() + separator.len() + 1).sum::<usize>();
        limits::check_weight(length)?;
        parts.extend(more);
    }
    Ok(Kind::text(parts.join(&separator)))
}

pub(super) fn cartesian_product(call: &mut Invocation) -> Outcome<Kind> {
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

pub(super) fn keys(call: &mut Invocation) -> Outcome<Kind> {
    let mut keys = Vec::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        let map = call.resolve(argument)?.node;
        let entries = map.as_map().map_or_else(|| call.misfit(index, &map, "maps"), Ok)?;
        keys.extend(entries.iter().map(|(key, _)| key.text.clone()));
        limits::check_count(keys.len())?;
    }
    keys.sort();
    Ok(call.strings(keys))
}

pub(super) fn base64(call: &mut Invocation) -> Outcome<Kind> {
    Ok(Kind::text(BASE64_STANDARD.encode(call.string(0)?)))
}

pub(super) fn base64_decode(call: &mut Invocation) -> Outcome<Kind> {
    let bytes = BASE64_STANDARD.decode(call.string(0)?.replace(['\r', '\n'], ""));
    let text = String::from_utf8(bytes.map_err(|_| "the text is not valid Base64")?);
    Ok(Kind::text(text.map_err(|_| "the decoded bytes are not UTF-8 text")?))
}

pub(super) fn negate(call: &mut Invocation) -> Outcome<Kind> {
    match call.resolve(&call.arguments[0])?.node {
        Node { kind: Kind::Bool(value), .. } => Ok(Kind::Bool(!value)),
        other => call.misfit(0, &other, "a boolean"),
    }
}

/// A literal stays as it is.
pub(super) fn stringify(call: &mut Invocation) -> Outcome<Kind> {
    let found = call.resolve(&call.arguments[0])?;
    match found.location {
        None => Ok(found.node.kind),
        Some(_) => Ok(Kind::text(call.complete(found)?.to_yaml()?)),
    }
}

pub(super) fn empty(call: &mut Invocation) -> Outcome<Kind> {
    match call.arguments[0].to_string().trim_matches('"') {
        "map" | "hash" => Ok(Kind::map(Vec::new())),
        "list" | "array" => Ok(Kind::list(Vec::new())),
        "string" => Ok(Kind::text("")),
        other => Err(format!("`empty` takes map, hash, list, array or string, not `{other}`").into()),
    }
}

/// Leaves an operator for a later merge.
pub(super) fn defer(call: &mut Invocation) -> Outcome<Kind> {
    let words: Vec<String> = call.arguments.iter().map(ToString::to_string).collect();
    Ok(Kind::text(format!("(( {} ))", words.join(" "))))
}

pub(super) fn param(call: &mut Invocation) -> Outcome<Kind> {
    let message = call.arguments.first().and_then(|argument| call.resolve(argument).ok());
    Err(match message.as_ref().and_then(|found| found.node.as_text()) {
        Some(message) => format!("a later file must set this: {message}").into(),
        None => "a later file must set this".into(),
    })
}

pub(super) fn prune(call: &mut Invocation) -> Outcome<Kind> {
    let here = call.location.clone();
    call.effects.pruned.push(here);
    Ok(Kind::Null)
}
