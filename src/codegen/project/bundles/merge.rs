//! Merges the `define`, `bundle` and `component` blocks of a directory.
//!
//! Labels and nesting are interchangeable in them, so each label becomes a block of its own:
//! `define bundle input "x" {}` is read as `define { bundle { input { x {} } } }`.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostics, Span};
use crate::codegen::project::schema::{BlockReader, in_same_directory, repeated};
use crate::language::syntax::{Attribute, Block, Body, Name};

/// The content of all the blocks that have the same kinds and labels, merged.
#[derive(Default)]
struct MergedBlock {
    attributes: BTreeMap<Name, Attribute>,
    /// The nested blocks and labels by name, each with its first mention.
    children: BTreeMap<Name, (Span, MergedBlock)>,
    /// The `map` blocks of `lets`, whose labels are ordinary ones.
    verbatim: Vec<Block>,
}

/// Merges `blocks` into one block for each kind, with everything inside sorted by name.
pub(super) fn merge<'a>(blocks: impl Iterator<Item = &'a Block>, errors: &mut Diagnostics) -> Vec<Block> {
    let mut top = MergedBlock::default();
    for block in blocks {
        top.add(block, &mut Vec::new(), errors);
    }
    top.into_body().blocks
}

impl MergedBlock {
    /// Merges `block` into this one. `words` has the kinds and labels that lead here.
    fn add<'a>(&mut self, block: &'a Block, words: &mut Vec<&'a str>, errors: &mut Diagnostics) {
        const MOST_WORDS: usize = 16;
        let labels = block.labels.iter().map(|label| (&label.text, &label.span));
        let outer = words.len();
        let mut node = self;
        // No block of the schema is this deep, so what is cut off is refused higher up.
        for (word, span) in std::iter::once((&block.kind, &block.kind_span)).chain(labels).take(MOST_WORDS) {
            words.push(word);
            node =
                &mut node.children.entry(word.clone()).or_insert_with(|| (span.clone(), Self::default())).1;
        }
        for attribute in &block.body.attributes {
            let name = &attribute.name;
            let span = &attribute.name_span;
            if let Some(first) = node.attributes.insert(name.clone(), attribute.clone())
                && in_same_directory(&first.name_span, span)
            {
                errors.push(repeated(&format!("`{name}` in `{}`", words.join(" ")), span, &first.name_span));
            }
        }
        if words[..] == ["define", "bundle", "lets"] {
            node.verbatim.extend(block.body.blocks.iter().cloned());
        } else if words.len() < MOST_WORDS {
            for inner in &block.body.blocks {
                node.add(inner, words, errors);
            }
        }
        words.truncate(outer);
    }

    /// The merged content as a body, in which each label has become a block of its own.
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

/// Reads each block that was written as `KIND "NAME" {}`. `reader` has the merged block of that kind, in which each
/// name has become the kind of an inner block.
pub(super) fn each_named<T>(
    mut reader: BlockReader,
    read: impl Fn(BlockReader) -> Result<T, Diagnostics>,
) -> Result<Vec<T>, Diagnostics> {
    let members = std::mem::take(&mut reader.block.body.blocks);
    if members.is_empty() || !reader.all_attributes().is_empty() {
        reader.reject(format!("`{}` needs a label: its name", reader.block.kind));
    }
    let members = members.into_iter().map(|member| BlockReader::new(member, reader.schema));
    let members = members.filter_map(|member| reader.errors.keep(read(member))).collect();
    reader.errors.or_ok(members)
}

impl BlockReader {
    /// Reads the merged `KIND "NAME"` blocks inside this one.
    pub(super) fn named<T>(
        &mut self,
        kind: &str,
        read: impl Fn(BlockReader) -> Result<T, Diagnostics>,
    ) -> Vec<T> {
        self.each(kind, |group| each_named(group, &read)).pop().unwrap_or_default()
    }
}
