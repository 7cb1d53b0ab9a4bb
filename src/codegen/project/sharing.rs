//! Reads `input`, `output` and `sharing_backend` blocks, by which stacks pass values to later ones.

use super::schema::BlockReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, Label, Name};

/// An `input` block: a variable that is set from another stack's outputs.
pub(crate) struct Input {
    pub name: Name,
    /// The whole block.
    pub span: Span,
    pub backend: Expr,
    pub from_stack_id: Expr,
    pub value: Expr,
    pub sensitive: Option<Expr>,
    /// The value to use under `--mock-on-fail` if the real one cannot be had.
    pub mock: Option<Expr>,
}

/// An `output` block: a Terraform output that other stacks can read.
pub(crate) struct Output {
    pub name: Name,
    /// The whole block.
    pub span: Span,
    pub backend: Expr,
    pub value: Expr,
    pub description: Option<Expr>,
    pub sensitive: Option<Expr>,
}

/// A `sharing_backend` block, which says how outputs are declared and read.
pub(crate) struct SharingBackend {
    pub name: Name,
    /// The file in each stack that declares its variables and outputs.
    pub filename: Label,
    /// The program and arguments that print a stack's outputs as JSON. It is never empty.
    pub command: Vec<Name>,
}

impl Input {
    /// Reads an `input` block. Its expressions are evaluated later, for each stack.
    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let name = reader.label().text;
        let span = reader.block.span.clone();
        let backend = reader.attribute("backend");
        let from_stack_id = reader.attribute("from_stack_id");
        let value = reader.attribute("value");
        let sensitive = reader.attribute("sensitive");
        let mock = reader.attribute("mock");
        let input = || {
            Some(Self {
                name,
                span,
                backend: backend?,
                from_stack_id: from_stack_id?,
                value: value?,
                sensitive,
                mock,
            })
        };
        reader.finish(input())
    }
}

impl Output {
    pub(super) fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let name = reader.label().text;
        let span = reader.block.span.clone();
        let required = reader.attribute("backend").zip(reader.attribute("value"));
        let description = reader.attribute("description");
        let sensitive = reader.attribute("sensitive");
        reader.finish(required.map(|(backend, value)| Self {
            name,
            span,
            backend,
            value,
            description,
            sensitive,
        }))
    }
}

impl SharingBackend {
    /// Reads and evaluates a `sharing_backend` block.
    pub(super) fn read(mut reader: BlockReader, evaluator: &mut Evaluator) -> Result<Self, Diagnostics> {
        let name = reader.label().text;
        if let Some(kind) = reader.attribute("type").filter(|kind| kind.keyword() != Some("terraform")) {
            reader
                .errors
                .push(Diagnostic::error("`type` must be `terraform`, without quotes").at(&kind.span));
        }
        let filename = reader.attribute("filename").and_then(|expr| {
            Some(Label {
                text: reader.errors.keep(evaluator.evaluate_string(&expr, "filename"))?,
                span: expr.span,
            })
        });
        let command = reader
            .attribute("command")
            .and_then(|expr| reader.errors.keep(evaluator.evaluate_strings(&expr, "command")));
        if filename.as_ref().is_some_and(|filename| filename.text.is_empty())
            || command.as_ref().is_some_and(Vec::is_empty)
        {
            reader.reject("`filename` and `command` must not be empty".to_owned());
        }
        reader.finish(filename.zip(command).map(|(filename, command)| Self { name, filename, command }))
    }
}
