//! Gives results for the functions that copy text, so that the known parts of an argument stay known.

use crate::base::diagnostic::{Result, Span};
use crate::language::eval::{Evaluator, functions};
use crate::language::value::{Shape, Text, Value};

/// The result of the function `name` for arguments that hold unknown values. `None` if nothing is known of it.
pub(super) fn call(
    evaluator: &Evaluator,
    name: &str,
    arguments: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    Ok(match (name, arguments) {
        ("format", [Value::String(pattern), values @ ..]) => format_verbs(evaluator, pattern, values, span)?,
        ("format", [pattern, values @ ..]) => format_with_gaps(evaluator, pattern, values, span)?,
        ("formatlist", [Value::String(pattern), values @ ..]) => {
            format_list(evaluator, pattern, values, span)?
        }
        ("join", [separator, Value::Tuple(items) | Value::List(items)]) => {
            let parts = items.iter().flat_map(|item| [separator.clone(), item.clone()]).skip(1);
            Some(evaluator.joined(parts.collect(), span)?)
        }
        (_, [Value::Unknown(unknown)]) if let Shape::Text(text) = unknown.shape() => {
            transform_text(name, text).map(Value::from)
        }
        _ => None,
    })
}

/// The result of a function of one string for a `text` with gaps. `None` if nothing is known of it.
fn transform_text(function: &str, text: &Text) -> Option<Text> {
    Some(match function {
        "lower" => text.map_known(str::to_lowercase),
        "upper" => text.map_known(str::to_uppercase),
        "trimspace" => {
            let text = text.with_start(text.start().trim_start());
            text.with_end(text.end().trim_end())
        }
        "dirname" if !text.has_gaps() => text.clone().then("/.."),
        "dirname" => text.with_end(text.end().rsplit_once('/')?.0),
        "basename" => {
            text.end().rsplit_once('/').filter(|(_, name)| !matches!(*name, "" | "." | ".."))?.1.into()
        }
        _ => return None,
    })
}

/// The result of `format` with a known pattern, in which each verb is filled in on its own.
fn format_verbs(
    evaluator: &Evaluator,
    pattern: &str,
    values: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    let mut parts = Vec::new();
    if !add_formatted(evaluator, pattern, &mut values.iter(), &mut parts, span)? {
        return Ok(None);
    }
    evaluator.joined(parts, span).map(Some)
}

/// The result of `format` with a pattern such as `"${path.module}/%s"`. `None` unless the known verbs use up the
/// values, since a gap might hold verbs too.
fn format_with_gaps(
    evaluator: &Evaluator,
    pattern: &Value,
    values: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    let Some(Shape::Text(pattern)) = pattern.shape() else { return Ok(None) };
    let mut values = values.iter();
    let mut parts = Vec::new();
    for piece in pattern.pieces() {
        let piece = Text::from(piece.clone());
        match piece.known() {
            Some(pattern) if !add_formatted(evaluator, pattern, &mut values, &mut parts, span)? => {
                return Ok(None);
            }
            Some(_) => {}
            None => parts.push(piece.into()),
        }
    }
    if values.next().is_some() {
        return Ok(None);
    }
    evaluator.joined(parts, span).map(Some)
}

/// Formats `pattern` with the next `values`, and appends the pieces to `parts`. Returns false if the pattern picks its
/// values by number, or does not match them.
fn add_formatted(
    evaluator: &Evaluator,
    mut pattern: &str,
    values: &mut std::slice::Iter<Value>,
    parts: &mut Vec<Value>,
    span: &Span,
) -> Result<bool> {
    while let Some(start) = pattern.find('%') {
        parts.push(pattern[..start].into());
        let Some(length) = pattern[start + 1..].find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
            return Ok(false);
        };
        let (verb, rest) = pattern[start..].split_at(length + 2);
        pattern = rest;
        if verb == "%%" {
            parts.push("%".into());
            continue;
        }
        let Some(value) = values.next().filter(|_| !verb.contains('[')) else { return Ok(false) };
        parts.push(match functions::lookup_in_template("format") {
            Some(format) if !value.holds_unknown() => {
                evaluator.invoke(format, vec![verb.into(), value.clone()], span)?
            }
            _ if value.is_unknown() && matches!(verb, "%s" | "%v" | "%d") => value.clone(),
            _ => Value::unknown(),
        });
    }
    parts.push(pattern.into());
    Ok(true)
}

/// The result of `formatlist`. An unknown value counts as a list only if it is known to be a collection.
fn format_list(evaluator: &Evaluator, pattern: &str, values: &[Value], span: &Span) -> Result<Option<Value>> {
    let is_unknown_list = |value: &Value| matches!(value.shape(), Some(Shape::Collection { .. }));
    let length = values.iter().find_map(Value::as_items).map(|items| items.len());
    let mut rows = Vec::new();
    for position in 0..length.unwrap_or(1) {
        let cell = |value: &Value| match value.as_items() {
            Some(items) => items.get(position).cloned().unwrap_or_else(Value::unknown),
            None if is_unknown_list(value) => {
                Value::one_of(value.members().into_iter().map(|(_, element)| element))
            }
            None => value.clone(),
        };
        let row = format_verbs(evaluator, pattern, &Vec::from_iter(values.iter().map(cell)), span)?;
        rows.push(row.unwrap_or_else(Value::unknown));
    }
    Ok(Some(match length {
        Some(_) => Value::tuple(rows),
        None => Value::collection_of(rows.into_iter().map(|row| (Value::unknown(), row))),
    }))
}
