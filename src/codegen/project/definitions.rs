//! Reads `globals`, `lets` and `map` blocks into definitions, and merges those of several files.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{BlockReader, in_same_directory, repeated};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::language::eval::{Assigned, Definition, Lets, MapBlock, MapValue};
use crate::language::syntax::{self, ExprKind, Name};

const MAX_LABELS: usize = 256;

/// An attribute or a `map` block.
struct Assignment {
    name: Name,
    /// The source of the name.
    span: Span,
    assigned: Assigned,
}

/// The definitions of one `globals` block, each with the block's labels in front of its name.
pub(super) fn globals(mut reader: BlockReader) -> Result<Vec<Arc<Definition>>, Diagnostics> {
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
    if let Some(last) = labels.last()
        && reader.block.body.attributes.is_empty()
    {
        definitions.push(Arc::new(Definition::new(
            "global",
            prefix.clone(),
            last.span.clone(),
            Assigned::Object,
        )));
    }
    definitions.extend(assignments(&mut reader).into_iter().map(|Assignment { name, span, assigned }| {
        Arc::new(Definition::new("global", prefix.iter().cloned().chain([name]).collect(), span, assigned))
    }));
    reader.finish(Some(definitions))
}

/// Takes all the `lets` blocks out of the block that `outer` is reading, and merges them.
pub(super) fn lets(outer: &mut BlockReader) -> Lets {
    let blocks = outer.each("lets", |mut reader| {
        let assignments = assignments(&mut reader);
        reader.finish(Some(assignments))
    });
    let definitions = blocks.into_iter().flatten().map(|Assignment { name, span, assigned }| {
        Arc::new(Definition::new("let", vec![name], span, assigned))
    });
    Lets::new(merge("let", definitions.collect::<Vec<_>>().iter(), &mut outer.errors))
}

/// The definitions of one directory or block, without those that later files override. A name that one directory
/// assigns twice is an error. `namespace` is `global` or `let`, for messages.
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

/// Takes the attributes and `map` blocks out of a block.
fn assignments(reader: &mut BlockReader) -> Vec<Assignment> {
    let attributes = reader.all_attributes().into_iter();
    let attributes = attributes.map(|attribute| Assignment {
        name: attribute.name,
        span: attribute.name_span,
        assigned: Assigned::Expression(attribute.value),
    });
    attributes.chain(reader.each("map", read_map)).collect()
}

/// Reads a `map` block as an assignment to its label.
fn read_map(mut reader: BlockReader) -> Result<Assignment, Diagnostics> {
    let label = reader.label();
    let for_each = reader.attribute("for_each");
    let key = reader.attribute("key");
    let iterator = match reader.attribute("iterator").map(|expr| (expr.kind, expr.span)) {
        None => Some("element".into()),
        Some((ExprKind::Variable(name), _)) => Some(name),
        Some((_, span)) => {
            reader.errors.push(Diagnostic::error("`iterator` must be a bare name").at(&span));
            None
        }
    };
    let value = match (reader.attribute("value"), reader.at_most_one("value")) {
        (Some(expr), None) => Some(MapValue::Expression(expr)),
        (None, Some(mut fields)) => {
            let assigned = assignments(&mut fields)
                .into_iter()
                .map(|Assignment { name, assigned, .. }| (name, assigned))
                .collect();
            reader.errors.keep(fields.finish(Some(MapValue::Fields(assigned))))
        }
        _ => {
            reader.reject("`map` needs either a `value` attribute or a `value` block".to_owned());
            None
        }
    };
    let map = || Some(MapBlock { for_each: for_each?, iterator: iterator?, key: key?, value: value? });
    reader.finish(map().map(|map| Assignment {
        name: label.text,
        span: label.span,
        assigned: Assigned::Map(Box::new(map)),
    }))
}
