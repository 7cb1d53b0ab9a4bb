//! Implements `preserve_layout`, which writes content in the template's order, with its comments and blank lines.
//!
//! A *gap* is the source text between two attributes or blocks. It holds only comments and white space.

use std::ops::Range;
use std::sync::Arc;

use super::body::BodyWriter;
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::language::eval::At;
use crate::language::syntax::{self, Attribute, Block, Body, Comment, Expr, ExprKind, Printer};

/// The source text of a template's content, and where its comments are.
pub(super) struct SourceLayout {
    source: Arc<Source>,
    /// The byte range of each comment in `source`, in ascending order.
    comments: Vec<Comment>,
}

/// What follows a gap.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GapEnd {
    /// An attribute or a block, which keeps a blank line before it.
    BodyItem,
    /// Anything else, such as a closing brace.
    Other,
}

impl SourceLayout {
    pub fn of(content: &Span) -> Self {
        let shift = content.range().start;
        let comments = syntax::comments(content.text())
            .into_iter()
            .map(|comment| comment.start + shift..comment.end + shift);
        Self { source: content.source().clone(), comments: comments.collect() }
    }

    /// The comments that start within `range`.
    fn comments_in(&self, range: Range<usize>) -> &[Comment] {
        let first = self.comments.partition_point(|comment| comment.start < range.start);
        let end = self.comments.partition_point(|comment| comment.start < range.end);
        &self.comments[first..end.max(first)]
    }

    fn line_breaks(&self, range: Range<usize>) -> usize {
        self.source.text[range].matches('\n').count()
    }

    /// Appends the source text of `range` to `out`, with Unix line ends.
    fn copy(&self, range: Range<usize>, out: &mut String) {
        out.push_str(&self.source.text[range].replace("\r\n", "\n"));
    }

    /// The byte range between the braces of `block`, whose body is `body`.
    pub fn inside(&self, block: &Span, body: &Body) -> Range<usize> {
        let range = block.range();
        let code_before_items =
            range.start..items(body).first().map_or(range.end, |first| first.range().start);
        let is_code = |offset: &usize| {
            !self.comments_in(range.start..*offset).last().is_some_and(|comment| comment.contains(offset))
        };
        let mut braces =
            self.source.text[code_before_items].rmatch_indices('{').map(|(offset, _)| range.start + offset);
        let start = braces.find(is_code).map_or(range.start, |brace| brace + 1);
        start..range.end - 1
    }

    /// Appends the comments on the first line of `gap` to the last line of `out`. Returns the offset where they end.
    fn append_trailing(&self, gap: Range<usize>, out: &mut String) -> usize {
        let mut position = gap.start;
        for comment in self.comments_in(gap) {
            if self.line_breaks(position..comment.start) > 0 || !out.ends_with('\n') || ends_with_heredoc(out)
            {
                break;
            }
            out.pop();
            out.push(' ');
            self.copy(comment.clone(), out);
            out.push('\n');
            position = comment.end;
        }
        position
    }

    /// Writes the comments of `gap` on lines of their own, with each run of blank lines reduced to one.
    fn write_leading(&self, gap: Range<usize>, gap_end: GapEnd, out: &mut String) {
        let keep_blank_line = |between: Range<usize>, out: &mut String| {
            if self.line_breaks(between) > 1
                && !(out.is_empty() || out.ends_with("\n\n") || out.ends_with("{\n"))
            {
                out.push('\n');
            }
        };
        let mut position = gap.start;
        for comment in self.comments_in(gap.clone()) {
            keep_blank_line(position..comment.start, out);
            self.copy(comment.clone(), out);
            out.push('\n');
            position = comment.end;
        }
        if gap_end == GapEnd::BodyItem {
            keep_blank_line(position..gap.end, out);
        }
    }
}

/// Whether the last line of `text` is a heredoc's closing marker, which nothing may follow on its line.
fn ends_with_heredoc(text: &str) -> bool {
    text.lines()
        .next_back()
        .and_then(|line| line.strip_prefix("EOT"))
        .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// An attribute or a block of a body.
enum BodyItem<'b> {
    Attribute(&'b Attribute),
    Block(&'b Block),
}

impl BodyItem<'_> {
    fn range(&self) -> Range<usize> {
        match self {
            Self::Attribute(attribute) => attribute.name_span.to(&attribute.value.span).range(),
            Self::Block(block) => block.span.range(),
        }
    }
}

/// The attributes and blocks of `body`, in the order of the source.
fn items(body: &Body) -> Vec<BodyItem<'_>> {
    let mut items: Vec<BodyItem> = body
        .attributes
        .iter()
        .map(BodyItem::Attribute)
        .chain(body.blocks.iter().map(BodyItem::Block))
        .collect();
    items.sort_by_key(|item| item.range().start);
    items
}

impl BodyWriter<'_, '_> {
    /// Writes `body` in the order of the source, with the comments in the byte range `inside`.
    pub(super) fn body_as_written(&mut self, body: &Body, inside: Range<usize>) {
        let mut position = inside.start;
        for item in items(body) {
            let before_comments = self.write_gap(position..item.range().start, GapEnd::BodyItem);
            let before_item = self.text.len();
            match item {
                BodyItem::Attribute(attribute) => {
                    self.attempt(|writer| writer.attribute_as_written(attribute))
                }
                BodyItem::Block(block) => self.attempt(|writer| writer.block(block)),
            }
            // A `tm_dynamic` that gave no block takes its comments with it.
            if self.text.len() == before_item {
                self.text.truncate(before_comments);
            }
            position = item.range().end;
        }
        self.write_gap(position..inside.end, GapEnd::Other);
    }

    /// Writes the comments of `gap`. Returns the length of the text before those that belong to the next item.
    fn write_gap(&mut self, gap: Range<usize>, gap_end: GapEnd) -> usize {
        let Some(layout) = &self.layout else { return self.text.len() };
        let position = layout.append_trailing(gap.clone(), &mut self.text);
        let before_comments = self.text.len();
        layout.write_leading(position..gap.end, gap_end, &mut self.text);
        before_comments
    }

    /// Writes an attribute with as much of its source text as can be kept.
    fn attribute_as_written(&mut self, attribute: &Attribute) -> Result<()> {
        let start = self.text.len();
        let around_assign = attribute.name_span.range().end..attribute.value.span.range().start;
        let mut displaced = vec![around_assign];
        self.text.extend([&attribute.name, " = "]);
        self.value_as_written(&attribute.value, &mut displaced)?;
        self.text.push('\n');
        // Comments inside what was evaluated have no place left, so they go above the attribute.
        let mut comments = String::new();
        if let Some(layout) = &self.layout {
            for range in displaced {
                layout.write_leading(range, GapEnd::Other, &mut comments);
            }
        }
        self.text.insert_str(start, &comments);
        Ok(())
    }

    /// Writes `expr`, keeping the text of objects, tuples and Terraform's calls, and evaluating what stands in them.
    /// The source ranges that are replaced are added to `displaced`, since they may hold comments.
    fn value_as_written(&mut self, expr: &Expr, displaced: &mut Vec<Range<usize>>) -> Result<()> {
        let is_kept = match &expr.kind {
            ExprKind::Object(items) => {
                items.iter().all(|(key, _)| key.keyword().is_some() || key.as_str().is_some())
            }
            ExprKind::Call(call) => !call.name.starts_with("tm_"),
            kind => matches!(kind, ExprKind::Tuple(_)),
        };
        if !is_kept {
            displaced.push(expr.span.range());
            let residual = self.evaluator.evaluate_partially(expr)?;
            return self.write_expanded(&residual);
        }
        let mut children = Vec::new();
        match &expr.kind {
            ExprKind::Object(items) => children.extend(items.iter().map(|(_, value)| value)),
            _ => expr.for_each_child(&mut |child| children.push(child)),
        }
        let mut position = expr.span.range().start;
        for child in children {
            self.copy_source(position..child.span.range().start);
            let start = self.text.len();
            self.value_as_written(child, displaced)?;
            if ends_with_heredoc(&self.text) && !child.span.text().starts_with("<<") {
                self.text.insert(start, '(');
                self.text.push_str("\n)");
            }
            position = child.span.range().end;
        }
        self.copy_source(position..expr.span.range().end);
        Ok(())
    }

    fn copy_source(&mut self, range: Range<usize>) {
        if let Some(layout) = &self.layout {
            layout.copy(range, &mut self.text);
        }
    }

    /// Writes a value with its lists expanded and no final line break.
    pub(super) fn write_expanded(&mut self, residual: &Expr) -> Result<()> {
        const LEAD: &str = "x = ";
        let mut printed = LEAD.to_owned();
        let mut printer = Printer::new(&mut printed);
        // `tofu fmt` would remove the quotes from `"${a}"`.
        let written = match &residual.kind {
            ExprKind::Wrapped(inner) => printer.expression(inner),
            ExprKind::Template(parts)
                if matches!(parts[..], [Expr { kind: ExprKind::Conditional(_), .. }]) =>
            {
                printer.expression(&parts[0])
            }
            _ => printer.expression(residual),
        };
        written.map_err(|cause| Diagnostic::from(cause).at(&residual.span))?;
        syntax::check_generated_size(&printed).at(&residual.span)?;
        let mut expanded = String::new();
        syntax::format_generated(&printed, &mut expanded).at(&residual.span)?;
        self.text.push_str(expanded[LEAD.len()..].trim_end_matches('\n'));
        Ok(())
    }
}
