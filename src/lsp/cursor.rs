//! Tells what stands at a position in a document.

use gen_lsp_types::Position;

use super::index::{Index, Link, Mention, Word, all_files, top_schema};
use super::workspace::{Document, Language, View};
use crate::base::diagnostic::Span;
use crate::codegen::project::schema::SchemaPosition;
use crate::codegen::project::{ConfigFile, Directory};
use crate::language::syntax::{Block, Body};

/// A position in an open document, with all that a request about it needs.
pub(super) struct Cursor<'a> {
    pub view: &'a View<'a>,
    pub document: &'a Document,
    /// The position, in bytes from the start of the text.
    pub offset: usize,
    /// The document as a file of the loaded project, if it is one.
    pub file: Option<&'a ConfigFile>,
    pub index: Index,
    /// The blocks whose braces are around the cursor, the outermost first.
    pub blocks: Vec<&'a Block>,
}

impl<'a> Cursor<'a> {
    pub fn new(view: &'a View<'a>, document: &'a Document, position: Position) -> Self {
        let text = &document.source.text;
        let offset = view.lines(&document.path, text).offset(text, position);
        let file = all_files(view.project).into_iter().find(|file| file.path == document.path);
        let index = match file {
            Some(file) if document.language == Language::Instance => Index::of_file(file),
            _ => Index::new(&document.body, document.language),
        };
        let inner = |body: &'a Body| {
            body.blocks.iter().find(|block| {
                let header = block.labels.last().map_or(&block.kind_span, |label| &label.span).range().end;
                offset < block.span.range().end && text.get(header..offset).is_some_and(|it| it.contains('{'))
            })
        };
        let blocks = std::iter::successors(inner(&document.body), |block| inner(&block.body)).collect();
        Self { view, document, offset, file, index, blocks }
    }

    /// Whether the cursor is within `span`, or just after it.
    pub fn is_on(&self, span: &Span) -> bool {
        (span.range().start..=span.range().end).contains(&self.offset)
    }

    pub fn mention(&self) -> Option<&Mention> {
        self.index.mentions.iter().find(|mention| self.is_on(&mention.span))
    }

    pub fn link(&self) -> Option<&Link> {
        self.index.links.iter().find(|link| self.is_on(&link.span))
    }

    pub fn word(&self) -> Option<&(Span, Word)> {
        self.index.words.iter().find(|(span, _)| self.is_on(span))
    }

    /// The body of the innermost block around the cursor, or else that of the file.
    pub fn body(&self) -> &'a Body {
        self.blocks.last().map_or(&self.document.body, |block| &block.body)
    }

    /// The cursor's place in the schema. `None` inside a block that the language does not have.
    pub fn place(&self) -> Option<SchemaPosition> {
        self.blocks.iter().try_fold(top_schema(self.document.language), |place, block| {
            place.enter(&block.kind, block.labels.iter().map(|label| &*label.text))
        })
    }

    /// The kind of the outermost block around the cursor, or an empty string if there is none.
    pub fn outermost(&self) -> &str {
        self.blocks.first().map_or("", |block| &block.kind)
    }

    /// The document's directory, or the nearest above it that the project has.
    pub fn directory(&self) -> &'a Directory {
        let project = self.view.project;
        let nearest = self.document.path.ancestors().find_map(|dir| project.directory(dir));
        nearest.unwrap_or(&project.directories()[0])
    }

    /// Whether the document's directory defines a bundle or a component.
    pub fn is_in_definition(&self) -> bool {
        has_definition(self.directory())
    }
}

/// Whether `directory` defines a bundle or a component.
pub(super) fn has_definition(directory: &Directory) -> bool {
    directory.config_files().flat_map(|file| &file.bundle_blocks).any(|block| &*block.kind == "define")
}
