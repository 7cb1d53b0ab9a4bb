//! What can be written at the cursor. The editor narrows it down by the word that is being typed.

mod code;
mod strings;
mod structure;

use gen_lsp_types::{CompletionItem, CompletionItemKind, InsertTextFormat, TextEdit};

use super::cursor::Cursor;
use super::hover::markdown;
use super::workspace::Language;
use super::yaml;
use crate::base::diagnostic::Span;
use crate::codegen::project::schema::Kind;
use crate::language::syntax::{self, Spot, Typing};

struct Offer {
    label: String,
    kind: CompletionItemKind,
    detail: Option<String>,
    doc: Option<String>,
    /// What is inserted, if that is more than the label.
    text: Option<String>,
    snippet: Option<String>,
    /// It takes the place of the dot before the word too.
    replaces_dot: bool,
}

impl Offer {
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

pub(super) fn complete(cursor: &Cursor, has_snippets: bool) -> Vec<CompletionItem> {
    let found = match cursor.document.language {
        Language::Other => None,
        Language::Instance => in_yaml(cursor),
        _ => in_hcl(cursor),
    };
    let (word, offers) = found.unwrap_or_default();
    let item = |offer: Offer| {
        let start = cursor.offset - word.len() - usize::from(offer.replaces_dot);
        let range = cursor.view.range(&Span::new(&cursor.document.source, start..cursor.offset));
        let snippet = offer.snippet.filter(|_| has_snippets);
        CompletionItem {
            kind: Some(offer.kind),
            detail: offer.detail,
            documentation: offer.doc.map(|doc| markdown(doc).into()),
            filter_text: offer.replaces_dot.then(|| format!(".{}", offer.label)),
            insert_text_format: snippet.as_ref().and(Some(InsertTextFormat::Snippet)),
            text_edit: Some(
                TextEdit::new(range, snippet.or(offer.text).unwrap_or(offer.label.clone())).into(),
            ),
            label: offer.label,
            ..CompletionItem::default()
        }
    };
    offers.into_iter().map(item).collect()
}

fn in_hcl<'c>(cursor: &Cursor<'c>) -> Option<(&'c str, Vec<Offer>)> {
    let text = &cursor.document.source.text;
    if syntax::comments(text)
        .iter()
        .any(|comment| comment.start < cursor.offset && cursor.offset < comment.end)
    {
        return None;
    }
    let Typing { spot, word } = syntax::typing(&text[start_of_item(cursor)..cursor.offset])?;
    let kind_of =
        |name| cursor.place().and_then(|place| place.schema.attribute(name)).map_or(Kind::Any, |it| it.kind);
    let offers = match spot {
        Spot::Name(words) if words.is_empty() => structure::names(cursor)?,
        Spot::Name(words) => structure::labels(cursor, &words, false)?,
        Spot::Label(words) => structure::labels(cursor, &words, true)?,
        Spot::Text(attribute) => strings::in_attribute(cursor, attribute, kind_of(attribute), word),
        Spot::Code(attribute, steps) if steps.is_empty() => code::start(cursor, kind_of(attribute)),
        Spot::Code(_, steps) => code::keys(cursor, &steps),
    };
    Some((word, offers))
}

/// Where the attribute around the cursor starts, whether it parses or not; otherwise the line.
fn start_of_item(cursor: &Cursor) -> usize {
    let (text, offset) = (&cursor.document.source.text, cursor.offset);
    let sound = cursor
        .body()
        .attributes
        .iter()
        .map(|attribute| attribute.name_span.to(&attribute.value.span).range());
    let dropped = cursor.document.breakage.iter().flat_map(|breakage| &breakage.mended.dropped).cloned();
    let around = sound.chain(dropped).find(|range| (range.start..=range.end).contains(&offset));
    around.map_or_else(|| text[..offset].rfind('\n').map_or(0, |newline| newline + 1), |range| range.start)
}

fn in_yaml<'c>(cursor: &Cursor<'c>) -> Option<(&'c str, Vec<Offer>)> {
    let text = &cursor.document.source.text;
    let (keys, line) = yaml::keys_around(&text[..cursor.offset]);
    if let Some((_, code)) = line.split_once("!hcl ") {
        // An expression is told from a name by the attribute before it.
        let attribute = format!("value = {}", code.trim_start().trim_start_matches('\''));
        let Typing { spot: Spot::Code(_, steps), word } = syntax::typing(&attribute)? else { return None };
        let offers =
            if steps.is_empty() { code::start(cursor, Kind::Any) } else { code::keys(cursor, &steps) };
        return Some((&line[line.len() - word.len()..], offers));
    }
    let Some((key, value)) = line.split_once(':') else {
        return Some((line, structure::yaml_keys(cursor, &keys).filter(|_| !line.starts_with('#'))?));
    };
    let word = value.strip_prefix(' ')?.trim_start_matches([' ', '"', '\'']);
    let offers = match yaml::place(&keys)?.schema.attribute(key)?.kind {
        Kind::Keyword(words) => strings::constants(words),
        kind => strings::in_attribute(cursor, key, kind, word),
    };
    Some((word, offers))
}

fn offers<T: ToString>(labels: impl IntoIterator<Item = T>, kind: CompletionItemKind) -> Vec<Offer> {
    let distinct: std::collections::BTreeSet<_> = labels.into_iter().map(|label| label.to_string()).collect();
    distinct.into_iter().map(|label| Offer::new(label, kind)).collect()
}
