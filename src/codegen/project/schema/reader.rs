//! Takes a block apart, collecting every way in which it departs from its schema.

use super::{BlockSchema, Labels, Role};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::codegen::project::Reference;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Attribute, Block, Expr, Label, Name};

/// The reader of one block. Its methods take labels, attributes and inner blocks out of `block`, and collect errors.
///
/// Whatever is left when [`BlockReader::finish`] is called is an error, unless the schema says that it has no effect.
pub(in crate::codegen::project) struct BlockReader {
    pub block: Block,
    pub schema: &'static BlockSchema,
    pub errors: Diagnostics,
}

impl BlockReader {
    pub fn new(block: Block, schema: &'static BlockSchema) -> Self {
        Self { block, schema, errors: Diagnostics::default() }
    }

    /// A reader for `block`, which stands at the top of a file that `file` describes. Fails if there is no such kind of
    /// block.
    pub fn at_top(block: Block, file: &BlockSchema) -> Result<Self, Diagnostic> {
        match file.block(&block.kind) {
            Some(schema) => Ok(Self::new(block, schema)),
            None => Err(Diagnostic::error(format!("there is no block `{}`", block.kind))
                .at(&block.kind_span)
                .suggest(&block.kind, file.names())),
        }
    }

    /// Takes the block's one label. A missing or empty one is recorded as an error.
    pub fn label(&mut self) -> Label {
        let Labels::One(meaning) = self.schema.labels else { panic!("`{}` has no label", self.schema.name) };
        if self.block.labels.first().is_none_or(|label| label.text.is_empty()) {
            self.reject(format!("`{}` needs a label: {meaning}", self.block.kind));
        }
        let missing = || Label { text: "".into(), span: self.block.kind_span.clone() };
        if self.block.labels.is_empty() { missing() } else { self.block.labels.remove(0) }
    }

    /// Takes all the block's labels.
    pub fn labels(&mut self) -> Vec<Label> {
        std::mem::take(&mut self.block.labels)
    }

    /// Takes the expression of the attribute `name`. A required attribute that is missing is recorded as an error.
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

    /// Takes an attribute that must be a constant bool.
    pub fn flag(&mut self, name: &str) -> Option<bool> {
        let expr = self.attribute(name)?;
        self.errors.keep(Evaluator::without_functions().evaluate_bool(&expr, name))
    }

    /// Takes an attribute that must be a constant string.
    pub fn string(&mut self, name: &str) -> Option<Reference> {
        let expr = self.attribute(name)?;
        let text = self.errors.keep(Evaluator::without_functions().evaluate_string(&expr, name))?;
        Some(Reference { text, span: expr.span })
    }

    /// Takes an attribute that must be a constant list of strings.
    pub fn strings(&mut self, name: &str) -> Option<Vec<Reference>> {
        let expr = self.attribute(name)?;
        let texts = self.errors.keep(Evaluator::without_functions().evaluate_strings(&expr, name))?;
        Some(texts.into_iter().map(|text| Reference { text, span: expr.span.clone() }).collect())
    }

    /// Takes all attributes that are left, whatever their names.
    pub fn all_attributes(&mut self) -> Vec<Attribute> {
        std::mem::take(&mut self.block.body.attributes)
    }

    /// Takes the inner blocks of one kind, as a reader for each.
    fn blocks(&mut self, kind: &str) -> Vec<Self> {
        let schema = self.schema.block(kind).expect("the loader reads only declared blocks");
        let blocks = self.block.body.blocks.extract_if(.., |block| &*block.kind == kind);
        blocks.map(|block| Self::new(block, schema)).collect()
    }

    /// Takes the inner blocks of one kind, and returns what `read` makes of those that have no errors.
    pub fn each<T>(&mut self, kind: &str, read: impl Fn(Self) -> Result<T, Diagnostics>) -> Vec<T> {
        self.blocks(kind).into_iter().filter_map(|block| self.errors.keep(read(block))).collect()
    }

    /// Takes the inner block of one kind, if there is one. Any further one is recorded as an error.
    pub fn at_most_one(&mut self, kind: &str) -> Option<Self> {
        let mut blocks = self.blocks(kind).into_iter();
        let first = blocks.next()?;
        self.errors.extend(blocks.map(|again| {
            repeated(&format!("the `{kind}` block"), &again.block.kind_span, &first.block.kind_span)
        }));
        Some(first)
    }

    /// Records an error that points at the block's keyword.
    pub fn reject(&mut self, message: String) {
        self.errors.push(Diagnostic::error(message).at(&self.block.kind_span));
    }

    /// Returns `result`, or else the recorded errors with one more for each thing left in the block. `result` may be
    /// `None` only if an error was recorded.
    pub fn finish<T>(mut self, result: Option<T>) -> Result<T, Diagnostics> {
        let Block { kind, labels, body, .. } = &self.block;
        let schema = self.schema;
        let unknown = |what: &str, name: &Name, span: &Span| {
            Diagnostic::error(format!("`{kind}` has no {what} `{name}`")).at(span)
        };
        if let Some(label) = labels.first() {
            self.errors.push(Diagnostic::error(format!("`{kind}` takes no label here")).at(&label.span));
        }
        for Attribute { name, name_span, .. } in &body.attributes {
            let declared = schema.attribute(name);
            if declared.is_some_and(|declared| matches!(declared.role, Role::Remark | Role::Ignored)) {
                continue;
            }
            let error = unknown("attribute", name, name_span);
            self.errors.push(if declared.is_none() && schema.block(name).is_some() {
                error.hint(format!("it is a block: `{name} {{ ... }}`"))
            } else {
                error.suggest(name, schema.names())
            });
        }
        for Block { kind: name, kind_span, .. } in &body.blocks {
            if schema.block(name).is_some_and(|declared| declared.is_ignored) {
                continue;
            }
            let error = unknown("block", name, kind_span);
            self.errors.push(if schema.attribute(name).is_some() {
                error.hint(format!("it is an attribute: `{name} = ...`"))
            } else {
                error.suggest(name, schema.names())
            });
        }
        match result {
            Some(result) if self.errors.is_empty() => Ok(result),
            _ => Err(self.errors),
        }
    }
}

/// The error for `what`, which is defined at `first` and `again`.
pub(in crate::codegen::project) fn repeated(what: &str, again: &Span, first: &Span) -> Diagnostic {
    let error = Diagnostic::error(format!("{what} is defined twice")).at(again);
    if again == first {
        error.hint("its file is imported twice into one directory")
    } else {
        error.related(first, "first defined here")
    }
}

/// Whether two spans are in files of one directory. Such files may not repeat a setting, whereas a file from another
/// directory overrides it.
pub(in crate::codegen::project) fn in_same_directory(a: &Span, b: &Span) -> bool {
    fn directory_of(span: &Span) -> Option<&str> {
        span.source().path.as_ref()?.ancestors().nth(1)
    }
    directory_of(a) == directory_of(b)
}
