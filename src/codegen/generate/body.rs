//! Writes the `content` of a `generate_hcl` block as HCL text, with all that can be evaluated filled in.

use super::preserve::SourceLayout;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::{self, Attribute, Block, Body, Expr, Printer};
use crate::language::value::limits;

/// The writer of one generated HCL file. `dynamic.rs` and `preserve.rs` add methods to it.
pub(super) struct BodyWriter<'w, 'e> {
    pub evaluator: &'w mut Evaluator<'e>,
    /// The HCL written so far, not yet formatted.
    pub text: String,
    /// The template's comments and source text, if `preserve_layout` is on.
    pub layout: Option<SourceLayout>,
    pub errors: Diagnostics,
}

impl<'w, 'e> BodyWriter<'w, 'e> {
    /// A writer with no text yet. `preserved` is the span of the content if its layout is to be kept.
    pub fn new(evaluator: &'w mut Evaluator<'e>, preserved: Option<&Span>) -> Self {
        Self {
            evaluator,
            text: String::with_capacity(1024),
            layout: preserved.map(SourceLayout::of),
            errors: Diagnostics::default(),
        }
    }

    /// The formatted file: `header`, then `body`, which is the content at `span`.
    pub fn file(mut self, header: &str, body: &Body, span: &Span) -> Result<String, Diagnostics> {
        if self.layout.is_some() && span.source().name.ends_with(".tmgen") {
            self.body_as_written(body, span.range());
        } else {
            self.body(body, span);
        }
        self.errors.or_ok(())?;
        syntax::check_generated_size(&self.text).at(span)?;
        if self.layout.is_some() {
            return Ok(header.to_owned() + &syntax::format(&self.text).at(span)?);
        }
        let mut file = String::with_capacity(header.len() + 2 * self.text.len());
        file.push_str(header);
        syntax::format_generated(&self.text, &mut file).at(span)?;
        Ok(file)
    }

    /// Writes the inside of the block at `span`. Errors are collected, so that one run shows them all.
    pub fn body(&mut self, body: &Body, span: &Span) {
        if let Some(layout) = &self.layout {
            return self.body_as_written(body, layout.inside(span, body));
        }
        for attribute in &body.attributes {
            self.attempt(|writer| writer.attribute(attribute));
        }
        for block in &body.blocks {
            self.attempt(|writer| writer.block(block));
        }
    }

    /// Runs `write` and collects its error. It does nothing once there are enough errors.
    pub fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) {
        if !self.errors.is_enough() {
            let written = write(self);
            self.errors.keep(written);
        }
    }

    fn attribute(&mut self, attribute: &Attribute) -> Result<()> {
        let residual = self.evaluator.evaluate_partially(&attribute.value)?;
        self.assignment(&attribute.name, &residual)
    }

    /// Writes the line `name = residual`, where `residual` is what partial evaluation has left for Terraform.
    pub fn assignment(&mut self, name: &str, residual: &Expr) -> Result<()> {
        self.text.extend([name, " = "]);
        if self.layout.is_some() {
            self.write_expanded(residual)?;
        } else {
            Printer::new(&mut self.text)
                .expression(residual)
                .map_err(|cause| Diagnostic::from(cause).at(&residual.span))?;
        }
        self.text.push('\n');
        limits::check_weight(self.text.len()).at(&residual.span)
    }

    /// Writes a block, or all the blocks that a `tm_dynamic` stands for.
    pub fn block(&mut self, block: &Block) -> Result<()> {
        if &*block.kind == "tm_dynamic" {
            return self.dynamic_blocks(block);
        }
        self.open_block(&block.kind, block.labels.iter().map(|label| &*label.text));
        self.body(&block.body, &block.span);
        self.text.push_str("}\n");
        Ok(())
    }

    /// Writes a block's first line, up to its `{`.
    pub fn open_block<'l>(&mut self, kind: &str, labels: impl Iterator<Item = &'l str>) {
        self.text.push_str(kind);
        for label in labels {
            self.text.push(' ');
            syntax::write_quoted(&mut self.text, label);
        }
        self.text.push_str(" {\n");
    }
}
