//! Merges the `define`, `bundle` and `component` blocks of a directory.
//!
//! Labels and nesting are interchangeable in them, so each label becomes a block of its own:
//! `define bundle input "x" {}` is read as `define { bundle { input { x {} } } }`.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostics, Span};
use crate::codegen::project::schema::{Reader, in_same_directory, repeated};
use crate::language::syntax::{Attribute, Block, Body, Name};

#[derive(Default)]
struct Node {
    attributes: BTreeMap<Name, Attribute>,
    children: BTreeMap<Name, (Span, Node)>,
    /// The `map` blocks of `lets`, whose labels are ordinary ones.
    verbatim: Vec<Block>,
}

/// One block for each kind, with all below it sorted by name.
pub(super) fn merge<'a>(blocks: impl Iterator<Item = &'a Block>, errors: &mut Diagnostics) -> Vec<Block> {
    let mut top = Node::default();
    blocks.for_each(|block| top.add(block, &mut Vec::new(), errors));
    top.into_body().blocks
}

impl Node {
    fn add<'a>(&mut self, block: &'a Block, way: &mut Vec<&'a str>, errors: &mut Diagnostics) {
        const MOST_WORDS: usize = 16;
        let labels = block.labels.iter().map(|label| (&label.text, &label.span));
        let (outer, mut node) = (way.len(), self);
        // No block of the schema is this deep, so what is cut off is refused higher up.
        for (word, span) in std::iter::once((&block.kind, &block.kind_span)).chain(labels).take(MOST_WORDS) {
            way.push(word);
            node =
                &mut node.children.entry(word.clone()).or_insert_with(|| (span.clone(), Self::default())).1;
        }
        for attribute in &block.body.attributes {
            let (name, span) = (&attribute.name, &attribute.name_span);
            if let Some(first) = node.attributes.insert(name.clone(), attribute.clone())
                && in_same_directory(&first.name_span, span)
            {
                errors.push(repeated(&format!("`{name}` in `{}`", way.join(" ")), span, &first.name_span));
            }
        }
        if way[..] == ["define", "bundle", "lets"] {
            node.verbatim.extend(block.body.blocks.iter().cloned());
        } else if way.len() < MOST_WORDS {
            block.body.blocks.iter().for_each(|inner| node.add(inner, way, errors));
        }
        way.truncate(outer);
    }

    fn into_body(self) -> Body {
        let children = self.children.into_iter().map(|(kind, (span, node))| Block {
            kind,
            kind_span: span.clone(),
            labels: Vec::new(),
            body: node.into_body(),
            span,
        });
        Body {
            attributes: self.attributes.into_values().collect(),
            blocks: children.chain(self.verbatim).collect(),
        }
    }
}

/// Reads what was written as `KIND "NAME" {}`, from the merged block of that kind. A block's kind is now its name.
pub(super) fn each_named<T>(
    mut reader: Reader,
    read: impl Fn(Reader) -> Result<T, Diagnostics>,
) -> Result<Vec<T>, Diagnostics> {
    let members = std::mem::take(&mut reader.block.body.blocks);
    if members.is_empty() || !reader.all_attributes().is_empty() {
        reader.reject(format!("`{}` needs a label: its name", reader.block.kind));
    }
    let members = members.into_iter().map(|member| Reader::new(member, reader.schema));
    let members = members.filter_map(|member| reader.errors.keep(read(member))).collect();
    reader.errors.or_ok(members)
}

impl Reader {
    /// Reads the merged `KIND "NAME"` blocks inside this one.
    pub(super) fn named<T>(&mut self, kind: &str, read: impl Fn(Reader) -> Result<T, Diagnostics>) -> Vec<T> {
        self.each(kind, |group| each_named(group, &read)).pop().unwrap_or_default()
    }
}
