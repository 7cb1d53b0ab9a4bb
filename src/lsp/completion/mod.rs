//! Suggests what can be written at the cursor. The editor narrows the list down by the word that is being typed.

mod code;
mod strings;
mod structure;

use std::collections::BTreeSet;

use gen_lsp_types::{CompletionItem, CompletionItemKind, InsertTextFormat, TextEdit};

use self::structure::Quoting;
use super::cursor::Cursor;
use super::hover::markdown;
use super::workspace::Language;
use super::yaml;
use crate::base::diagnostic::Span;
use crate::codegen::project::schema::Kind;
use crate::language::syntax::{self, WordAtCursor, WordRole};

/// One entry in the list of completions.
struct Suggestion {
    label: String,
    kind: CompletionItemKind,
    detail: Option<String>,
    doc: Option<String>,
    /// The text to insert, if that differs from the label.
    text: Option<String>,
    /// The text to insert in an editor that supports snippets.
    snippet: Option<String>,
    /// Whether the text also replaces the dot before the word, as an index like `["odd key"]` does.
    replaces_dot: bool,
}

impl Suggestion {
    fn new(label: impl ToString, kind: CompletionItemKind) -> Self {
        Self {
            label: label.to_string(),
            kind,
            detail: None,
            doc: None,
            text: None,
            snippet: None,
            replaces_dot: false,
        }
    }
}

/// The completions at the cursor. Each replaces the word that has been typed so far.
pub(super) fn complete(cursor: &Cursor, has_snippets: bool) -> Vec<CompletionItem> {
    let found = match cursor.document.language {
        Language::Other => None,
        Language::Instance => in_yaml(cursor),
        _ => in_hcl(cursor),
    };
    let (word, suggestions) = found.unwrap_or_default();
    let item = |suggestion: Suggestion| {
        let start = cursor.offset - word.len() - usize::from(suggestion.replaces_dot);
        let range = cursor.view.range(&Span::new(&cursor.document.source, start..cursor.offset));
        let snippet = suggestion.snippet.filter(|_| has_snippets);
        CompletionItem {
            kind: Some(suggestion.kind),
            detail: suggestion.detail,
            documentation: suggestion.doc.map(|doc| markdown(doc).into()),
            filter_text: suggestion.replaces_dot.then(|| format!(".{}", suggestion.label)),
            insert_text_format: snippet.as_ref().and(Some(InsertTextFormat::Snippet)),
            text_edit: Some(
                TextEdit::new(range, snippet.or(suggestion.text).unwrap_or(suggestion.label.clone())).into(),
            ),
            label: suggestion.label,
            ..CompletionItem::default()
        }
    };
    suggestions.into_iter().map(item).collect()
}

/// The word that is being typed in an HCL file, and the suggestions for it. `None` in a comment.
fn in_hcl<'c>(cursor: &Cursor<'c>) -> Option<(&'c str, Vec<Suggestion>)> {
    let text = &cursor.document.source.text;
    if syntax::comments(text)
        .iter()
        .any(|comment| comment.start < cursor.offset && cursor.offset < comment.end)
    {
        return None;
    }
    let WordAtCursor { role, word } = syntax::word_at_cursor(&text[start_of_item(cursor)..cursor.offset])?;
    let kind_of =
        |name| cursor.place().and_then(|place| place.schema.attribute(name)).map_or(Kind::Any, |it| it.kind);
    let suggestions = match role {
        WordRole::Name(words) if words.is_empty() => structure::names(cursor)?,
        WordRole::Name(words) => structure::labels(cursor, &words, Quoting::Bare)?,
        WordRole::Label(words) => structure::labels(cursor, &words, Quoting::Quoted)?,
        WordRole::Text(attribute) => strings::in_attribute(cursor, attribute, kind_of(attribute), word),
        WordRole::Code(attribute, steps) if steps.is_empty() => code::start(cursor, kind_of(attribute)),
        WordRole::Code(_, steps) => code::keys(cursor, &steps),
    };
    Some((word, suggestions))
}

/// The offset at which the attribute around the cursor starts, whether it parses or not. Outside an attribute, the
/// start of the line.
fn start_of_item(cursor: &Cursor) -> usize {
    let text = &cursor.document.source.text;
    let offset = cursor.offset;
    let parsed = cursor
        .body()
        .attributes
        .iter()
        .map(|attribute| attribute.name_span.to(&attribute.value.span).range());
    let dropped =
        cursor.document.syntax_error.iter().flat_map(|syntax_error| &syntax_error.recovered.dropped).cloned();
    let around = parsed.chain(dropped).find(|range| (range.start..=range.end).contains(&offset));
    around.map_or_else(|| text[..offset].rfind('\n').map_or(0, |newline| newline + 1), |range| range.start)
}

/// The word that is being typed in a bundle instance in YAML, and the suggestions for it.
fn in_yaml<'c>(cursor: &Cursor<'c>) -> Option<(&'c str, Vec<Suggestion>)> {
    let text = &cursor.document.source.text;
    let (keys, line) = yaml::keys_around(&text[..cursor.offset]);
    if let Some((_, code)) = line.split_once("!hcl ") {
        // An expression is told from a name by the attribute before it.
        let attribute = format!("value = {}", code.trim_start().trim_start_matches('\''));
        let WordAtCursor { role: WordRole::Code(_, steps), word } = syntax::word_at_cursor(&attribute)?
        else {
            return None;
        };
        let suggestions =
            if steps.is_empty() { code::start(cursor, Kind::Any) } else { code::keys(cursor, &steps) };
        return Some((&line[line.len() - word.len()..], suggestions));
    }
    let Some((key, value)) = line.split_once(':') else {
        return Some((line, structure::yaml_keys(cursor, &keys).filter(|_| !line.starts_with('#'))?));
    };
    let word = value.strip_prefix(' ')?.trim_start_matches([' ', '"', '\'']);
    let suggestions = match yaml::place(&keys)?.schema.attribute(key)?.kind {
        Kind::Keyword(words) => strings::constants(words),
        kind => strings::in_attribute(cursor, key, kind, word),
    };
    Some((word, suggestions))
}

/// A suggestion for each distinct label, in sorted order.
fn suggestions<T: ToString>(
    labels: impl IntoIterator<Item = T>,
    kind: CompletionItemKind,
) -> Vec<Suggestion> {
    let distinct: BTreeSet<_> = labels.into_iter().map(|label| label.to_string()).collect();
    distinct.into_iter().map(|label| Suggestion::new(label, kind)).collect()
}
