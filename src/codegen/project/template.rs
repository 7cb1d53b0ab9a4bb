//! `generate_hcl`, `generate_file` and `assert` blocks, and `.tmgen` files.

use super::definitions;
use super::schema::Reader;
use super::stack_filter::StackFilter;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::Lets;
use crate::language::syntax::{Body, Expr, ExprKind, Label};
use crate::language::value::Value;

pub(crate) struct Template {
    /// The file to write: from the stack, or from the root if `is_root`.
    pub label: Label,
    /// The whole block.
    pub span: Span,
    pub lets: Lets,
    pub condition: Option<Expr>,
    pub inherit: Option<Expr>,
    pub asserts: Vec<Assert>,
    pub content: Content,
    /// `context = root`: written once, not for each stack.
    pub is_root: bool,
    filters: Vec<StackFilter>,
}

pub(crate) enum Content {
    /// With attributes sorted by name, as they are written out, and the span of the `content` block.
    Hcl(Body, Span),
    Text(Expr),
}

impl Template {
    /// Whether its `stack_filter` blocks, if it has any, let this stack through.
    pub fn admits(&self, stack: &ProjectPath) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter.admits(stack))
    }

    pub(super) fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        let label = reader.label();
        let (content, is_root) = match &*reader.block.kind {
            "generate_hcl" => (hcl_content(&mut reader), false),
            _ => (reader.attribute("content").map(Content::Text), has_root_context(&mut reader)),
        };
        let (condition, inherit) = (reader.attribute("condition"), reader.attribute("inherit"));
        let (lets, asserts) = (definitions::lets(&mut reader), reader.each("assert", Assert::read));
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

    /// A `.tmgen` file is the content of a `generate_hcl` block that child stacks do not inherit.
    pub(super) fn from_tmgen(name: &str, source: &std::sync::Arc<Source>, mut body: Body) -> Self {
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

fn hcl_content(reader: &mut Reader) -> Option<Content> {
    let Some(Reader { block: mut content, .. }) = reader.at_most_one("content") else {
        reader.reject("`generate_hcl` needs a `content` block".to_owned());
        return None;
    };
    reader.errors.extend(
        content.labels.first().map(|label| Diagnostic::error("`content` takes no label").at(&label.span)),
    );
    sort_attributes(&mut content.body);
    Some(Content::Hcl(content.body, content.span))
}

fn sort_attributes(body: &mut Body) {
    body.attributes.sort_by(|a, b| a.name.cmp(&b.name));
    body.blocks.iter_mut().for_each(|block| sort_attributes(&mut block.body));
}

fn has_root_context(reader: &mut Reader) -> bool {
    let Some(context) = reader.attribute("context") else { return false };
    if !matches!(context.keyword(), Some("root" | "stack")) {
        reader
            .errors
            .push(Diagnostic::error("`context` must be `stack` or `root`, without quotes").at(&context.span));
    }
    context.keyword() == Some("root")
}

pub(crate) struct Assert {
    pub assertion: Expr,
    pub message: Expr,
    pub warning: Option<Expr>,
}

impl Assert {
    pub(super) fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        let required = reader.attribute("assertion").zip(reader.attribute("message"));
        let warning = reader.attribute("warning");
        reader.finish(required.map(|(assertion, message)| Self { assertion, message, warning }))
    }
}
