//! Formats a document, and lists the symbols of a document or of the project.

use gen_lsp_types::{SymbolKind, TextEdit};
use serde_json::{Value, json};

use super::diagnose::first_word;
use super::index::all_files;
use super::workspace::{Document, View};
use crate::base::diagnostic::Span;
use crate::language::syntax::{self, Block, Body};

/// The edits that format a document as `terrace fmt` does. `None` for a document that does not parse.
pub(super) fn formatted(view: &View, document: &Document) -> Option<Vec<TextEdit>> {
    if !document.language.is_hcl() || document.syntax_error.is_some() {
        return None;
    }
    let text = &document.source.text;
    Some(view.lines(&document.path, text).edits(text, &syntax::format(text).ok()?))
}

/// The outline of a document: a tree of its blocks and attributes.
pub(super) fn document_symbols(view: &View, document: &Document) -> Vec<Value> {
    symbols_in(view, &document.body, SymbolKind::Property, document.source.text.len())
}

/// The symbols of `body`, in order. Ranges stop at `end`, past which lie only the braces that recovery has added.
fn symbols_in(view: &View, body: &Body, attribute_kind: SymbolKind, end: usize) -> Vec<Value> {
    let symbol = |name: &str, kind, whole: &Span, head: &Span, children: Vec<Value>| {
        let range = view.range(&Span::new(whole.source(), whole.range().start..whole.range().end.min(end)));
        let json = json!({
            "name": name, "kind": kind, "range": range, "selectionRange": view.range(head), "children": children,
        });
        (whole.range().start, json)
    };
    let attributes = body.attributes.iter().map(|attribute| {
        let whole = attribute.name_span.to(&attribute.value.span);
        symbol(&attribute.name, attribute_kind, &whole, &attribute.name_span, Vec::new())
    });
    let blocks = body.blocks.iter().map(|block @ Block { kind, kind_span, labels, .. }| {
        let name =
            labels.iter().fold(kind.to_string(), |name, label| format!("{name} {}", label.span.text()));
        let inner =
            if matches!(&**kind, "globals" | "lets") { SymbolKind::Variable } else { SymbolKind::Property };
        symbol(&name, SymbolKind::Struct, &block.span, kind_span, symbols_in(view, &block.body, inner, end))
    });
    let mut all: Vec<_> = attributes.chain(blocks).collect();
    all.sort_by_key(|(start, _)| *start);
    all.into_iter().map(|(_, symbol)| symbol).collect()
}

/// The stacks, globals, templates and scripts whose names have the letters of `query` in order.
pub(super) fn project_symbols(view: &View, query: &str) -> Vec<Value> {
    let stacks = view.project.stacks().iter();
    let mut all: Vec<_> =
        stacks.map(|stack| (stack.dir.to_string(), SymbolKind::Module, first_word(&stack.span))).collect();
    for file in all_files(view.project) {
        all.extend(file.globals.iter().map(|it| (it.name("global"), SymbolKind::Variable, it.span.clone())));
        all.extend(
            file.templates
                .iter()
                .map(|it| (it.label.text.to_string(), SymbolKind::File, first_word(&it.span))),
        );
        all.extend(
            file.scripts.iter().map(|it| (it.labels.join(" "), SymbolKind::Function, first_word(&it.span))),
        );
    }
    let matches = |name: &str| {
        let mut letters = name.chars();
        query.chars().all(|wanted| letters.any(|letter| letter.eq_ignore_ascii_case(&wanted)))
    };
    let symbol = |(name, kind, span): (String, SymbolKind, Span)| {
        Some(
            json!({ "name": name, "kind": kind, "location": view.location(&span)?, "containerName": span.source().name }),
        )
    };
    all.into_iter().filter(|(name, ..)| !name.is_empty() && matches(name)).filter_map(symbol).collect()
}
