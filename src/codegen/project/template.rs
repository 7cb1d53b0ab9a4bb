//! Reads `generate_hcl`, `generate_file` and `assert` blocks, and `.tmgen` files.

use std::sync::Arc;

use super::definitions;
use super::schema::BlockReader;
use super::stack_filter::StackFilter;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::Lets;
use crate::language::syntax::{Body, Expr, ExprKind, Label};
use crate::language::value::Value;

/// A `generate_hcl` or `generate_file` block, or a `.tmgen` file, not yet evaluated.
pub(crate) struct Template {
    /// The path of the file to write: from the stack, or from the root if `is_root`.
    pub label: Label,
    /// The whole block.
    pub span: Span,
    pub lets: Lets,
    pub condition: Option<Expr>,
    pub inherit: Option<Expr>,
    pub asserts: Vec<Assert>,
    pub content: Content,
    /// Whether the block has `context = root`, so that its file is written once and not for each stack.
    pub is_root: bool,
    filters: Vec<StackFilter>,
}

/// The content of a template.
pub(crate) enum Content {
    /// The body of a `generate_hcl`'s `content` block, and that block's span. Attributes are sorted by name, as they
    /// are generated.
    Hcl(Body, Span),
    /// The `content` attribute of a `generate_file`.
    Text(Expr),
}

impl Template {
    /// Whether the stack in the directory `stack` passes one of the template's `stack_filter` blocks, or it has none.
    pub fn admits(&self, stack: &ProjectPath) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter.admits(stack))
    }

    /// Reads a `generate_hcl` or a `generate_file` block.
    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let label = reader.label();
        let is_hcl = &*reader.block.kind == "generate_hcl";
        let content =
            if is_hcl { hcl_content(&mut reader) } else { reader.attribute("content").map(Content::Text) };
        let is_root = !is_hcl && has_root_context(&mut reader);
        let condition = reader.attribute("condition");
        let inherit = reader.attribute("inherit");
        let lets = definitions::lets(&mut reader);
        let asserts = reader.each("assert", Assert::read);
        let filters = reader.each("stack_filter", StackFilter::read);
        if is_root && (inherit.is_some() || !filters.is_empty()) {
            reader.reject("`inherit` and `stack_filter` cannot be used with `context = root`".to_owned());
        }
        let span = reader.block.span.clone();
        reader.finish(content.map(|content| Self {
            label,
            span,
            lets,
            condition,
            inherit,
            asserts,
            content,
            is_root,
            filters,
        }))
    }

    /// The template for a `.tmgen` file, which is the content of a `generate_hcl` block that child stacks do not
    /// inherit.
    pub(super) fn from_tmgen(name: &str, source: &Arc<Source>, mut body: Body) -> Self {
        let span = Span::new(source, 0..source.text.len());
        sort_attributes(&mut body);
        Self {
            label: Label { text: name.into(), span: span.clone() },
            lets: Lets::new(Vec::new()),
            condition: None,
            inherit: Some(Expr { kind: ExprKind::Literal(Value::Bool(false)), span: span.clone() }),
            asserts: Vec::new(),
            content: Content::Hcl(body, span.clone()),
            is_root: false,
            filters: Vec::new(),
            span,
        }
    }
}

/// Takes the `content` block out of a `generate_hcl` block.
fn hcl_content(reader: &mut BlockReader) -> Option<Content> {
    let Some(BlockReader { block: mut content, .. }) = reader.at_most_one("content") else {
        reader.reject("`generate_hcl` needs a `content` block".to_owned());
        return None;
    };
    if let Some(label) = content.labels.first() {
        reader.errors.push(Diagnostic::error("`content` takes no label").at(&label.span));
    }
    sort_attributes(&mut content.body);
    Some(Content::Hcl(content.body, content.span))
}

fn sort_attributes(body: &mut Body) {
    body.attributes.sort_by(|a, b| a.name.cmp(&b.name));
    for block in &mut body.blocks {
        sort_attributes(&mut block.body);
    }
}

/// Takes the attribute `context`, and says whether it is `root`.
fn has_root_context(reader: &mut BlockReader) -> bool {
    let Some(context) = reader.attribute("context") else { return false };
    if !matches!(context.keyword(), Some("root" | "stack")) {
        reader
            .errors
            .push(Diagnostic::error("`context` must be `stack` or `root`, without quotes").at(&context.span));
    }
    context.keyword() == Some("root")
}

/// An `assert` block, not yet evaluated.
pub(crate) struct Assert {
    pub assertion: Expr,
    pub message: Expr,
    pub warning: Option<Expr>,
}

impl Assert {
    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let required = reader.attribute("assertion").zip(reader.attribute("message"));
        let warning = reader.attribute("warning");
        reader.finish(required.map(|(assertion, message)| Self { assertion, message, warning }))
    }
}
