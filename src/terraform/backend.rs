//! Where a root module keeps its state.

use super::Code;
use super::code::is_override_file;
use crate::diagnostic::Span;
use crate::syntax::{Body, Name};

/// A `backend` or `cloud` block.
#[derive(Clone, Debug)]
pub(crate) struct Backend {
    /// The label of a `backend` block, such as `s3` or `local`, or else `cloud`.
    pub kind: Name,
    pub body: Body,
    pub span: Span,
}

impl Code {
    /// The backends in force. One in an override file replaces the others; more than one is a mistake.
    pub fn backends(&self) -> Vec<Backend> {
        let mut backends = Vec::new();
        for block in self.blocks_of("terraform").flat_map(|terraform| &terraform.body.blocks) {
            let kind = match (&*block.kind, block.labels.first()) {
                ("backend", Some(label)) => label.text.clone(),
                ("cloud", _) => block.kind.clone(),
                _ => continue,
            };
            if block.span.source().name.rsplit('/').next().is_some_and(is_override_file) {
                backends.clear();
            }
            backends.push(Backend { kind, body: block.body.clone(), span: block.span.clone() });
        }
        backends
    }
}
