//! The functions that copy text, so that what is known of their arguments is known of their result.

use crate::base::diagnostic::{Result, Span};
use crate::language::eval::{Evaluator, functions};
use crate::language::value::{Shape, Text, Value};

/// `None` if the function is none of these, or nothing is known of the result.
pub(super) fn apply(
    evaluator: &Evaluator,
    name: &str,
    arguments: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    Ok(match (name, arguments) {
        ("format", [Value::String(layout), values @ ..]) => formatted(evaluator, layout, values, span)?,
        ("format", [layout, values @ ..]) => formatted_with_gaps(evaluator, layout, values, span)?,
        ("formatlist", [Value::String(layout), values @ ..]) => {
            formatted_list(evaluator, layout, values, span)?
        }
        ("join", [separator, Value::Tuple(items) | Value::List(items)]) => {
            let parts = items.iter().flat_map(|item| [separator.clone(), item.clone()]).skip(1);
            Some(evaluator.joined(parts.collect(), span)?)
        }
        (_, [Value::Unknown(unknown)]) if let Shape::Text(text) = unknown.shape() => {
            changed(name, text).map(Value::from)
        }
        _ => None,
    })
}

fn changed(function: &str, text: &Text) -> Option<Text> {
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

/// `format`, verb by verb.
fn formatted(evaluator: &Evaluator, layout: &str, values: &[Value], span: &Span) -> Result<Option<Value>> {
    let mut parts = Vec::new();
    if add_formatted(evaluator, layout, &mut values.iter(), &mut parts, span)?.is_none() {
        return Ok(None);
    }
    evaluator.joined(parts, span).map(Some)
}

/// `format` with a layout such as `"${path.module}/%s"`. A gap might hold verbs, which would shift the values.
fn formatted_with_gaps(
    evaluator: &Evaluator,
    layout: &Value,
    values: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    let Some(Shape::Text(layout)) = layout.shape() else { return Ok(None) };
    let mut values = values.iter();
    let mut parts = Vec::new();
    for piece in layout.pieces() {
        let piece = Text::from(piece.clone());
        match piece.known() {
            Some(layout) if add_formatted(evaluator, layout, &mut values, &mut parts, span)?.is_none() => {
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

/// Adds the parts of the result. `None` if the layout picks its values by number, or does not fit them.
fn add_formatted(
    evaluator: &Evaluator,
    mut layout: &str,
    values: &mut std::slice::Iter<Value>,
    parts: &mut Vec<Value>,
    span: &Span,
) -> Result<Option<()>> {
    while let Some(start) = layout.find('%') {
        parts.push(layout[..start].into());
        let Some(length) = layout[start + 1..].find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
            return Ok(None);
        };
        let (verb, rest) = layout[start..].split_at(length + 2);
        layout = rest;
        if verb == "%%" {
            parts.push("%".into());
            continue;
        }
        let Some(value) = values.next().filter(|_| !verb.contains('[')) else { return Ok(None) };
        parts.push(match functions::lookup_in_template("format") {
            Some(format) if !value.holds_unknown() => {
                evaluator.invoke(format, vec![verb.into(), value.clone()], span)?
            }
            _ if value.is_unknown() && matches!(verb, "%s" | "%v" | "%d") => value.clone(),
            _ => Value::unknown(),
        });
    }
    parts.push(layout.into());
    Ok(Some(()))
}

/// `formatlist`. An unknown value is taken for a list only if it is known to be a collection.
fn formatted_list(
    evaluator: &Evaluator,
    layout: &str,
    values: &[Value],
    span: &Span,
) -> Result<Option<Value>> {
    let is_open_list = |value: &Value| matches!(value.shape(), Some(Shape::Collection { .. }));
    let length = values.iter().find_map(Value::as_items).map(|items| items.len());
    let mut rows = Vec::new();
    for position in 0..length.unwrap_or(1) {
        let cell = |value: &Value| match value.as_items() {
            Some(items) => items.get(position).cloned().unwrap_or_else(Value::unknown),
            None if is_open_list(value) => {
                Value::one_of(value.members().into_iter().map(|(_, element)| element))
            }
            None => value.clone(),
        };
        let row = formatted(evaluator, layout, &Vec::from_iter(values.iter().map(cell)), span)?;
        rows.push(row.unwrap_or_else(Value::unknown));
    }
    Ok(Some(match length {
        Some(_) => Value::tuple(rows),
        None => Value::collection_of(rows.into_iter().map(|row| (Value::unknown(), row))),
    }))
}
