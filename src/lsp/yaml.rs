//! Tells where a cursor is in a bundle instance in YAML. Indentation decides, since the file may not parse.

use super::cursor::Cursor;
use super::index::Word;
use super::workspace::Language;
use crate::base::diagnostic::Span;
use crate::codegen::project::schema::{INSTANCE_FILE, SchemaPosition};

/// The keys of the mappings around the line that `before` ends in, the outermost first, and the start of that line.
pub(super) fn keys_around(before: &str) -> (Vec<&str>, &str) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = before.trim_start_matches('\u{feff}').rsplit('\n');
    let own = lines.next().unwrap_or("");
    let mut depth = indent(own);
    let mut keys = Vec::new();
    for line in lines.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        if indent(line) < depth {
            depth = indent(line);
            keys.push(line.split(':').next().unwrap_or("").trim());
        }
    }
    keys.reverse();
    (keys, own.trim_start())
}

/// The place in the schema to which `keys` lead from the top of the file.
pub(super) fn place(keys: &[&str]) -> Option<SchemaPosition> {
    keys.iter().try_fold(SchemaPosition::top(&INSTANCE_FILE), |place, key| place.enter(key, [].into_iter()))
}

/// The key that the cursor is on.
pub(super) fn word(cursor: &Cursor) -> Option<(Span, Word)> {
    if cursor.document.language != Language::Instance {
        return None;
    }
    let source = &cursor.document.source;
    let (keys, typed) = keys_around(&source.text[..cursor.offset]);
    let start = cursor.offset - typed.len();
    let (key, _) = source.text[start..].lines().next()?.split_once(':').filter(|_| !typed.contains(':'))?;
    let schema = place(&keys)?.schema;
    let attribute = schema.attribute(key).map(Word::Attribute);
    Some((
        Span::new(source, start..start + key.len()),
        attribute.or_else(|| schema.block(key).map(Word::Block))?,
    ))
}
