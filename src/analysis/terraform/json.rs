//! Reads Terraform's JSON syntax into the same tree as the native one.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::code::span_of;
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::language::syntax::{self, Attribute, Block, Body, Expr, ExprKind, Label, Name};
use crate::language::value::Value;

const MAX_DEPTH: usize = 64;

/// The top-level blocks of a `.tf.json` file. Most nested blocks come out as attributes.
pub(super) fn blocks(source: &Arc<Source>) -> Result<Vec<Block>> {
    let root = document(source)?;
    let mut blocks = Vec::new();
    // The root may also be an array of bodies.
    let bodies = match &root.kind {
        ExprKind::Tuple(bodies) => &bodies[..],
        _ => std::slice::from_ref(&root),
    };
    for attribute in bodies.iter().flat_map(members) {
        let labels = match &*attribute.name {
            "resource" | "data" | "ephemeral" => 2,
            "module" | "variable" | "output" | "provider" | "check" => 1,
            _ => 0,
        };
        add_blocks(&attribute, &attribute.value, &[], labels, &mut blocks);
    }
    Ok(blocks)
}

/// The members of a JSON file's top-level object, such as the values in a `.tfvars.json`.
pub(crate) fn attributes(source: &Arc<Source>) -> Result<Vec<Attribute>> {
    Ok(members(&document(source)?))
}

/// The whole file as one expression.
fn document(source: &Arc<Source>) -> Result<Expr> {
    let raw = serde_json::from_str(source.text.trim_start_matches('\u{feff}'));
    expression(source, raw.map_err(|cause| json_error(source, &cause))?, 0)
}

/// A module call for each string of a broken file that follows the key `source` and names a directory.
pub(super) fn salvage(source: &Arc<Source>) -> Vec<Block> {
    let calls = source.text.split("\"source\"").skip(1).filter_map(|rest| {
        let rest = rest.trim_start().strip_prefix(':').filter(|rest| rest.trim_start().starts_with("\"."))?;
        let raw: &RawValue = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
        let value = expression(source, raw, 0).ok()?;
        let span = value.span.clone();
        let labels = vec![Label { text: span.text().into(), span: span.clone() }];
        let attributes = vec![Attribute { name: "source".into(), name_span: span.clone(), value }];
        let body = Body { attributes, blocks: Vec::new() };
        Some(Block { kind: "module".into(), kind_span: span.clone(), labels, body, span })
    });
    calls.collect()
}

/// Adds the blocks of this `kind` that `value` holds. A block is nested in one object for each of its labels, of which
/// `labels` have been passed and `missing` are still to come.
fn add_blocks(kind: &Attribute, value: &Expr, labels: &[Label], missing: usize, blocks: &mut Vec<Block>) {
    if let ExprKind::Tuple(repeats) = &value.kind {
        for repeat in repeats {
            add_blocks(kind, repeat, labels, missing, blocks);
        }
    } else if missing > 0 {
        for member in members(value) {
            let labels = [labels, &[Label { text: member.name, span: member.name_span }]].concat();
            add_blocks(kind, &member.value, &labels, missing - 1, blocks);
        }
    } else if matches!(value.kind, ExprKind::Object(_)) {
        let mut body = Body::default();
        for member in members(value) {
            match (&*kind.name, &*member.name) {
                ("terraform", "backend") => add_blocks(&member, &member.value, &[], 1, &mut body.blocks),
                ("terraform", "cloud") => add_blocks(&member, &member.value, &[], 0, &mut body.blocks),
                _ => body.attributes.push(member),
            }
        }
        blocks.push(Block {
            kind: kind.name.clone(),
            kind_span: kind.name_span.clone(),
            labels: labels.to_vec(),
            body,
            span: value.span.clone(),
        });
    }
}

/// The members of an object, without the comments called `//`.
pub(crate) fn members(object: &Expr) -> Vec<Attribute> {
    let ExprKind::Object(items) = &object.kind else { return Vec::new() };
    let attributes = items.iter().filter_map(|(key, value)| {
        let name = Name::from(key.as_str().filter(|name| *name != "//")?);
        Some(Attribute { name, name_span: key.span.clone(), value: value.clone() })
    });
    attributes.collect()
}

/// One JSON value as an expression, with spans in `source`.
fn expression(source: &Arc<Source>, raw: &RawValue, depth: usize) -> Result<Expr> {
    let text = raw.get();
    let span = span_of(source, text);
    if depth > MAX_DEPTH {
        let message = format!("this is nested too deeply: the limit is {MAX_DEPTH} levels");
        return Err(Diagnostic::error(message).at(&span));
    }
    let invalid =
        |cause: serde_json::Error| Diagnostic::error(format!("this is not JSON: {cause}")).at(&span);
    let inner = |raw| expression(source, raw, depth + 1);
    let kind = match text.bytes().next() {
        Some(b'{') => {
            let Members(members) = serde_json::from_str(text).map_err(invalid)?;
            let items = members.into_iter().map(|(key, value)| Ok((inner(key)?, inner(value)?)));
            ExprKind::Object(items.collect::<Result<_>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            ExprKind::Tuple(items.into_iter().map(inner).collect::<Result<_>>()?)
        }
        Some(b'"') => template(serde_json::from_str(text).map_err(invalid)?, &span),
        Some(b'n') => ExprKind::Literal(Value::NULL),
        Some(first @ (b't' | b'f')) => ExprKind::Literal(Value::Bool(first == b't')),
        _ => syntax::parse_expression(&Source::new(&**source, text))?.kind,
    };
    Ok(Expr { kind, span })
}

/// A JSON string as a template if it has a valid interpolation or directive, and otherwise as plain text.
fn template(text: String, span: &Span) -> ExprKind {
    let embeds = text.contains("${") || text.contains("%{");
    let parsed =
        if embeds { syntax::parse_template(&Source::new(&**span.source(), &*text)).ok() } else { None };
    let Some(mut parsed) = parsed else { return ExprKind::String(text.into()) };
    point_at(&mut parsed, span);
    parsed.kind
}

/// Gives `expr` and its parts the span of the whole string, since offsets in a decoded string are not offsets in the
/// file.
fn point_at(expr: &mut Expr, span: &Span) {
    expr.span = span.clone();
    let parts: &mut [Expr] = match &mut expr.kind {
        ExprKind::Template(parts) | ExprKind::Tuple(parts) => parts,
        ExprKind::Call(call) => &mut call.arguments,
        ExprKind::Conditional(parts) => &mut **parts,
        ExprKind::Wrapped(inner) | ExprKind::Parenthesized(inner) | ExprKind::Traversal(inner, _) => {
            std::slice::from_mut(&mut **inner)
        }
        _ => &mut [],
    };
    for part in parts {
        point_at(part, span);
    }
}

/// An object's keys and values in order. A key may repeat.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// An error of serde as a diagnostic that points at its position in `source`.
pub(crate) fn json_error(source: &Arc<Source>, cause: &serde_json::Error) -> Diagnostic {
    let line_start: usize =
        source.text.split_inclusive('\n').take(cause.line().saturating_sub(1)).map(str::len).sum();
    let offset = line_start + cause.column().saturating_sub(1);
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    Diagnostic::error(format!("invalid JSON: {message}")).at(&Span::new(source, offset..offset + 1))
}
