//! `globals`, `lets` and `map` blocks.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{Reader, in_same_directory, repeated};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::language::eval::{Assigned, Definition, Lets, MapBlock, MapValue};
use crate::language::syntax::{self, ExprKind, Name};

const MAX_LABELS: usize = 256;

pub(super) fn globals(mut reader: Reader) -> Result<Vec<Arc<Definition>>, Diagnostics> {
    let labels = reader.labels();
    if let Some(first) = labels.first().filter(|first| !syntax::is_identifier(&first.text)) {
        reader
            .errors
            .push(Diagnostic::error("the first label of `globals` must be a valid name").at(&first.span));
    }
    if labels.len() > MAX_LABELS {
        return Err(Diagnostic::error(format!("too many labels: the limit is {MAX_LABELS}"))
            .at(&labels[MAX_LABELS].span)
            .into());
    }
    let prefix: Vec<Name> = labels.iter().map(|label| label.text.clone()).collect();
    let mut definitions = Vec::new();
    if let Some(last) = labels.last().filter(|_| reader.block.body.attributes.is_empty()) {
        definitions.push(Arc::new(Definition::new(
            "global",
            prefix.clone(),
            last.span.clone(),
            Assigned::Object,
        )));
    }
    definitions.extend(assignments(&mut reader).into_iter().map(|(name, span, assigned)| {
        Arc::new(Definition::new("global", prefix.iter().cloned().chain([name]).collect(), span, assigned))
    }));
    reader.finish(Some(definitions))
}

/// Takes all the `lets` blocks of the block that `outer` is reading.
pub(super) fn lets(outer: &mut Reader) -> Lets {
    let blocks = outer.each("lets", |mut reader| {
        let assignments = assignments(&mut reader);
        reader.finish(Some(assignments))
    });
    let definitions = blocks
        .into_iter()
        .flatten()
        .map(|(name, span, assigned)| Arc::new(Definition::new("let", vec![name], span, assigned)));
    Lets::new(merge("let", definitions.collect::<Vec<_>>().iter(), &mut outer.errors))
}

/// The definitions of one directory or block, without those that later files override.
pub(super) fn merge<'a>(
    namespace: &str,
    all: impl Iterator<Item = &'a Arc<Definition>>,
    errors: &mut Diagnostics,
) -> Vec<Arc<Definition>> {
    let mut merged: Vec<&Arc<Definition>> = Vec::new();
    let mut positions = FxHashMap::default();
    for definition in all {
        let position =
            *positions.entry((&definition.path, definition.is_assignment())).or_insert(merged.len());
        let Some(earlier) = merged.get_mut(position) else {
            merged.push(definition);
            continue;
        };
        if definition.is_assignment() && in_same_directory(&earlier.span, &definition.span) {
            errors.push(repeated(
                &format!("`{}`", definition.name(namespace)),
                &definition.span,
                &earlier.span,
            ));
        }
        *earlier = definition;
    }
    if merged.iter().any(|definition| !definition.is_assignment()) {
        // Blocks with the same labels are one block, which is empty only if they all are.
        let attributes = merged
            .iter()
            .filter(|definition| matches!(definition.assigned, Assigned::Expression(_) | Assigned::Unset));
        let filled: FxHashSet<&[Name]> =
            attributes.map(|&definition| &definition.path[..definition.path.len() - 1]).collect();
        merged.retain(|definition| definition.is_assignment() || !filled.contains(&definition.path[..]));
    }
    merged.into_iter().cloned().collect()
}

/// Takes a block's attributes and `map` blocks.
fn assignments(reader: &mut Reader) -> Vec<(Name, Span, Assigned)> {
    let attributes = reader.all_attributes().into_iter();
    let attributes = attributes
        .map(|attribute| (attribute.name, attribute.name_span, Assigned::Expression(attribute.value)));
    attributes.chain(reader.each("map", map)).collect()
}

fn map(mut reader: Reader) -> Result<(Name, Span, Assigned), Diagnostics> {
    let label = reader.label();
    let (for_each, key) = (reader.attribute("for_each"), reader.attribute("key"));
    let iterator = match reader.attribute("iterator").map(|expr| (expr.kind, expr.span)) {
        None => Some("element".into()),
        Some((ExprKind::Variable(name), _)) => Some(name),
        Some((_, span)) => {
            reader.errors.keep(Err(Diagnostic::error("`iterator` must be a bare name").at(&span)))
        }
    };
    let value = match (reader.attribute("value"), reader.at_most_one("value")) {
        (Some(expr), None) => Some(MapValue::Expression(expr)),
        (None, Some(mut fields)) => {
            let assigned =
                assignments(&mut fields).into_iter().map(|(name, _, assigned)| (name, assigned)).collect();
            reader.errors.keep(fields.finish(Some(MapValue::Fields(assigned))))
        }
        _ => {
            reader.reject("`map` needs either a `value` attribute or a `value` block".to_owned());
            None
        }
    };
    let map = || Some(MapBlock { for_each: for_each?, iterator: iterator?, key: key?, value: value? });
    reader.finish(map().map(|map| (label.text, label.span, Assigned::Map(Box::new(map)))))
}
