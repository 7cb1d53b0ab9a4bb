//! Replaces pieces of text in files, and touches no other byte.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax;

/// The pending replacements in each file: a span, and its new text.
#[derive(Default)]
pub(super) struct Splices(BTreeMap<ProjectPath, Vec<(Span, String)>>);

impl Splices {
    /// Replaces the text of `span`. Of two replacements that overlap, the one that was added first stands.
    pub fn replace(&mut self, span: &Span, text: String) {
        let others = self.0.entry(span.file()).or_default();
        if !others.iter().any(|(other, _)| overlap(other, span)) {
            others.push((span.clone(), text));
        }
    }

    /// Deletes `span`, with any edits inside it.
    pub fn remove(&mut self, span: &Span) {
        self.0.entry(span.file()).or_default().retain(|(other, _)| !overlap(other, span));
        self.replace(span, String::new());
    }

    /// The new bytes of each edited file. `files` holds the ones that the spans point into.
    pub fn apply(&self, files: &dyn Files) -> Result<BTreeMap<ProjectPath, Vec<u8>>> {
        let edit = |(path, splices): (&ProjectPath, &Vec<(Span, String)>)| {
            let mut bytes = files
                .read(path, syntax::MAX_FILE_BYTES)
                .map_err(|cause| Diagnostic::io("read", path, &cause))?;
            let mut splices: Vec<_> = splices.iter().collect();
            splices.sort_by_key(|(span, _)| span.range().start);
            if splices.iter().any(|(span, _)| span.source().text.len() != bytes.len()) {
                return Err(Diagnostic::error(format!("{path} changed while it was being read")));
            }
            for (span, text) in splices.into_iter().rev() {
                bytes.splice(span.range(), text.bytes());
            }
            Ok((path.clone(), bytes))
        };
        self.0.iter().map(edit).collect()
    }
}

fn overlap(a: &Span, b: &Span) -> bool {
    a.range().start < b.range().end && b.range().start < a.range().end
}
