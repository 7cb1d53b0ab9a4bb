//! Takes a block apart, collecting every way in which it departs from its schema.

use super::{BlockSchema, Labels, Role};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::codegen::project::Reference;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Attribute, Block, Expr, Label, Name};

/// Whatever has not been taken when [`Reader::finish`] is called is an error, unless it is declared to have no effect.
pub(in crate::codegen::project) struct Reader {
    pub block: Block,
    pub schema: &'static BlockSchema,
    pub errors: Diagnostics,
}

impl Reader {
    pub fn new(block: Block, schema: &'static BlockSchema) -> Self {
        Self { block, schema, errors: Diagnostics::default() }
    }

    /// For a block at the top of a `file`.
    pub fn at_top(block: Block, file: &BlockSchema) -> Result<Self, Diagnostic> {
        match file.block(&block.kind) {
            Some(schema) => Ok(Self::new(block, schema)),
            None => Err(Diagnostic::error(format!("there is no block `{}`", block.kind))
                .at(&block.kind_span)
                .suggest(&block.kind, file.names())),
        }
    }

    /// The block's one label, which may not be empty.
    pub fn label(&mut self) -> Label {
        let Labels::One(meaning) = self.schema.labels else { panic!("`{}` has no label", self.schema.name) };
        if self.block.labels.first().is_none_or(|label| label.text.is_empty()) {
            self.reject(format!("`{}` needs a label: {meaning}", self.block.kind));
        }
        let missing = || Label { text: "".into(), span: self.block.kind_span.clone() };
        if self.block.labels.is_empty() { missing() } else { self.block.labels.remove(0) }
    }

    pub fn labels(&mut self) -> Vec<Label> {
        std::mem::take(&mut self.block.labels)
    }

    /// Records an error if the attribute is required and missing.
    pub fn attribute(&mut self, name: &str) -> Option<Expr> {
        let declared = self.schema.attribute(name).expect("the loader reads only declared attributes");
        let attributes = &mut self.block.body.attributes;
        if let Some(index) = attributes.iter().position(|attribute| &*attribute.name == name) {
            return Some(attributes.remove(index).value);
        }
        if declared.role == Role::Required {
            self.reject(format!("`{}` needs the attribute `{name}`", self.block.kind));
        }
        None
    }

    /// An attribute that is a constant bool.
    pub fn flag(&mut self, name: &str) -> Option<bool> {
        let expr = self.attribute(name)?;
        self.errors.keep(Evaluator::without_functions().evaluate_bool(&expr, name))
    }

    /// An attribute that is a constant string.
    pub fn string(&mut self, name: &str) -> Option<Reference> {
        let expr = self.attribute(name)?;
        let text = self.errors.keep(Evaluator::without_functions().evaluate_string(&expr, name))?;
        Some(Reference { text, span: expr.span })
    }

    /// An attribute that is a constant list of strings.
    pub fn strings(&mut self, name: &str) -> Option<Vec<Reference>> {
        let expr = self.attribute(name)?;
        let texts = self.errors.keep(Evaluator::without_functions().evaluate_strings(&expr, name))?;
        Some(texts.into_iter().map(|text| Reference { text, span: expr.span.clone() }).collect())
    }

    pub fn all_attributes(&mut self) -> Vec<Attribute> {
        std::mem::take(&mut self.block.body.attributes)
    }

    fn blocks(&mut self, kind: &str) -> Vec<Self> {
        let schema = self.schema.block(kind).expect("the loader reads only declared blocks");
        let blocks = self.block.body.blocks.extract_if(.., |block| &*block.kind == kind);
        blocks.map(|block| Self::new(block, schema)).collect()
    }

    /// Reads each block of a kind, and keeps those that have no errors.
    pub fn each<T>(&mut self, kind: &str, read: impl Fn(Self) -> Result<T, Diagnostics>) -> Vec<T> {
        self.blocks(kind).into_iter().filter_map(|block| self.errors.keep(read(block))).collect()
    }

    pub fn at_most_one(&mut self, kind: &str) -> Option<Self> {
        let mut blocks = self.blocks(kind).into_iter();
        let first = blocks.next()?;
        self.errors.extend(blocks.map(|again| {
            repeated(&format!("the `{kind}` block"), &again.block.kind_span, &first.block.kind_span)
        }));
        Some(first)
    }

    pub fn reject(&mut self, message: String) {
        self.errors.push(Diagnostic::error(message).at(&self.block.kind_span));
    }

    /// `result` may be `None` only if an error was recorded.
    pub fn finish<T>(mut self, result: Option<T>) -> Result<T, Diagnostics> {
        let Block { kind, labels, body, .. } = &self.block;
        let unknown = |what: &str, name: &Name, span: &Span| {
            let error = Diagnostic::error(format!("`{kind}` has no {what} `{name}`")).at(span);
            match (what, self.schema.attribute(name)) {
                ("block", Some(_)) => error.hint(format!("it is an attribute: `{name} = ...`")),
                ("attribute", None) if self.schema.names().any(|known| known == &**name) => {
                    error.hint(format!("it is a block: `{name} {{ ... }}`"))
                }
                _ => error.suggest(name, self.schema.names()),
            }
        };
        self.errors.extend(
            labels
                .first()
                .map(|label| Diagnostic::error(format!("`{kind}` takes no label here")).at(&label.span)),
        );
        for Attribute { name, name_span, .. } in &body.attributes {
            if !self.schema.attribute(name).is_some_and(|it| matches!(it.role, Role::Remark | Role::Ignored))
            {
                self.errors.push(unknown("attribute", name, name_span));
            }
        }
        for Block { kind, kind_span, .. } in &body.blocks {
            if !self.schema.block(kind).is_some_and(|declared| declared.is_ignored) {
                self.errors.push(unknown("block", kind, kind_span));
            }
        }
        result.filter(|_| self.errors.is_empty()).ok_or(self.errors)
    }
}

pub(in crate::codegen::project) fn repeated(what: &str, again: &Span, first: &Span) -> Diagnostic {
    let error = Diagnostic::error(format!("{what} is defined twice")).at(again);
    if again == first {
        error.hint("its file is imported twice into one directory")
    } else {
        error.related(first, "first defined here")
    }
}

/// Files of one directory may not repeat a setting, but a file from another directory overrides it.
pub(in crate::codegen::project) fn in_same_directory(a: &Span, b: &Span) -> bool {
    let [a, b] = [a, b].map(|span| span.source().path.as_ref()?.ancestors().nth(1));
    a == b
}
