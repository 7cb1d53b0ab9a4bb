//! Writes the `content` of a `generate_hcl` block.

use super::preserve::SourceLayout;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::{self, Attribute, Block, Body, Expr, Printer};
use crate::language::value::limits;

pub(super) struct BodyWriter<'w, 'e> {
    pub evaluator: &'w mut Evaluator<'e>,
    /// Unformatted HCL.
    pub text: String,
    /// Present if the template's comments, order and blank lines are kept.
    pub layout: Option<SourceLayout>,
    pub errors: Diagnostics,
}

impl<'w, 'e> BodyWriter<'w, 'e> {
    /// `preserved` is the content whose layout is to be kept, if it is.
    pub fn new(evaluator: &'w mut Evaluator<'e>, preserved: Option<&Span>) -> Self {
        Self {
            evaluator,
            text: String::with_capacity(1024),
            layout: preserved.map(SourceLayout::of),
            errors: Diagnostics::default(),
        }
    }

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
        body.attributes.iter().for_each(|attribute| self.attempt(|writer| writer.attribute(attribute)));
        body.blocks.iter().for_each(|block| self.attempt(|writer| writer.block(block)));
    }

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

    pub fn assignment(&mut self, name: &str, residual: &Expr) -> Result<()> {
        self.text.extend([name, " = "]);
        if self.layout.is_some() {
            self.standalone(residual)?;
        } else {
            Printer::new(&mut self.text)
                .expression(residual)
                .map_err(|cause| Diagnostic::from(cause).at(&residual.span))?;
        }
        self.text.push('\n');
        limits::check_weight(self.text.len()).at(&residual.span)
    }

    pub fn block(&mut self, block: &Block) -> Result<()> {
        if &*block.kind == "tm_dynamic" {
            return self.dynamic_blocks(block);
        }
        self.open_block(&block.kind, block.labels.iter().map(|label| &*label.text));
        self.body(&block.body, &block.span);
        self.text.push_str("}\n");
        Ok(())
    }

    pub fn open_block<'l>(&mut self, kind: &str, labels: impl Iterator<Item = &'l str>) {
        self.text.push_str(kind);
        for label in labels {
            self.text.push(' ');
            syntax::write_quoted(&mut self.text, label);
        }
        self.text.push_str(" {\n");
    }
}
