//! `preserve_layout`: writes content in the template's order, with its comments and blank lines.

use std::ops::Range;
use std::sync::Arc;

use super::body::BodyWriter;
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::language::eval::At;
use crate::language::syntax::{self, Attribute, Block, Body, Comment, Expr, ExprKind, Printer};

pub(super) struct SourceLayout {
    source: Arc<Source>,
    comments: Vec<Comment>,
}

impl SourceLayout {
    pub fn of(content: &Span) -> Self {
        let shift = content.range().start;
        let comments = syntax::comments(content.text())
            .into_iter()
            .map(|comment| comment.start + shift..comment.end + shift);
        Self { source: content.source().clone(), comments: comments.collect() }
    }

    fn comments_in(&self, range: Range<usize>) -> &[Comment] {
        let [first, end] = [range.start, range.end]
            .map(|offset| self.comments.partition_point(|comment| comment.start < offset));
        &self.comments[first..end.max(first)]
    }

    fn line_breaks(&self, range: Range<usize>) -> usize {
        self.source.text[range].matches('\n').count()
    }

    fn copy(&self, range: Range<usize>, out: &mut String) {
        out.push_str(&self.source.text[range].replace("\r\n", "\n"));
    }

    /// What lies between a block's braces.
    pub fn inside(&self, block: &Span, body: &Body) -> Range<usize> {
        let range = block.range();
        let code_before_items =
            range.start..items(body).first().map_or(range.end, |first| first.range().start);
        let is_code = |offset: &usize| {
            !self.comments_in(range.start..*offset).last().is_some_and(|comment| comment.contains(offset))
        };
        let braces =
            self.source.text[code_before_items].rmatch_indices('{').map(|(offset, _)| range.start + offset);
        braces.into_iter().find(is_code).map_or(range.start, |brace| brace + 1)..range.end - 1
    }

    /// Moves the comments on the rest of the source line to the end of the last written line. Returns their end.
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

    /// Writes the comments of `gap` on lines of their own, keeping one of any blank lines.
    fn write_leading(&self, gap: Range<usize>, precedes_item: bool, out: &mut String) {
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
        if precedes_item {
            keep_blank_line(position..gap.end, out);
        }
    }
}

/// Nothing may follow a heredoc's marker on its line.
fn ends_with_heredoc(text: &str) -> bool {
    text.lines()
        .next_back()
        .and_then(|line| line.strip_prefix("EOT"))
        .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

enum Item<'b> {
    Attribute(&'b Attribute),
    Block(&'b Block),
}

impl Item<'_> {
    fn range(&self) -> Range<usize> {
        match self {
            Self::Attribute(attribute) => attribute.name_span.to(&attribute.value.span).range(),
            Self::Block(block) => block.span.range(),
        }
    }
}

fn items(body: &Body) -> Vec<Item<'_>> {
    let mut items: Vec<Item> =
        body.attributes.iter().map(Item::Attribute).chain(body.blocks.iter().map(Item::Block)).collect();
    items.sort_by_key(|item| item.range().start);
    items
}

impl BodyWriter<'_, '_> {
    pub(super) fn body_as_written(&mut self, body: &Body, inside: Range<usize>) {
        let mut position = inside.start;
        for item in items(body) {
            let before_comments = self.write_gap(position..item.range().start, true);
            let before_item = self.text.len();
            match item {
                Item::Attribute(attribute) => self.attempt(|writer| writer.attribute_as_written(attribute)),
                Item::Block(block) => self.attempt(|writer| writer.block(block)),
            }
            // A `tm_dynamic` that gave no block takes its comments with it.
            if self.text.len() == before_item {
                self.text.truncate(before_comments);
            }
            position = item.range().end;
        }
        self.write_gap(position..inside.end, false);
    }

    /// Returns the length of the text before the comments that belong to the next item.
    fn write_gap(&mut self, gap: Range<usize>, precedes_item: bool) -> usize {
        let Some(layout) = &self.layout else { return self.text.len() };
        let position = layout.append_trailing(gap.clone(), &mut self.text);
        let before_comments = self.text.len();
        layout.write_leading(position..gap.end, precedes_item, &mut self.text);
        before_comments
    }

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
            displaced.into_iter().for_each(|range| layout.write_leading(range, false, &mut comments));
        }
        self.text.insert_str(start, &comments);
        Ok(())
    }

    /// Keeps the text of objects, tuples and Terraform's calls, and evaluates what stands in them.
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
            return self.standalone(&residual);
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
    pub(super) fn standalone(&mut self, residual: &Expr) -> Result<()> {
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
