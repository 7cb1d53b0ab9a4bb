//! Merges a hierarchy of YAML files, with facts from the path, and with the merge rules and operators of spruce.
//!
//! A [`Selection`] says which files count, a [`Cache`] merges them into a [`Merged`] tree, and [`Merged::evaluate`]
//! runs that tree's operators.

mod cache;
mod call;
mod context;
mod environment;
mod evaluate;
mod explain;
mod finish;
mod inject;
mod layout;
mod load;
mod marker;
mod merge;
mod named_list;
mod node;
mod operators;
mod output;
mod replay;
mod scalar;
mod split;
#[cfg(test)]
mod tests;

pub(crate) use cache::Cache;
pub(crate) use context::{OperatorContext, Purpose, SecretStore, Secrets};
pub(crate) use environment::Environment;
pub(crate) use explain::{Definition, Explanation};
pub(crate) use finish::{Filter, Operators};
pub(crate) use layout::{DEFAULT_GLOBS, Selection, split_globs};
pub(crate) use node::Node;
pub(crate) use scalar::{loses_digits, misread_id};

use self::load::Document;
use self::merge::{DeferredEdit, Merger};
use crate::base::diagnostic::Result;

/// The tree of several files merged in order, with its operators not yet run.
#[derive(Clone)]
pub(crate) struct Merged {
    root: Node,
    /// The `prune` and `sort` operators that are carried out after all others.
    deferred_edits: Vec<DeferredEdit>,
}

impl Default for Merged {
    fn default() -> Self {
        Self { root: Node::empty_map(), deferred_edits: Vec::new() }
    }
}

impl Merged {
    /// Merges the YAML in `bytes` over this tree. `name` is the file's name in messages.
    pub(crate) fn add_file(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.add(&Document::parse(name, bytes)?)
    }

    /// Merges `document` over this tree.
    fn add(&mut self, document: &Document) -> Result<()> {
        let mut merger = Merger::default();
        // The root needs no history, which would keep every earlier tree alive.
        self.root = Node::new(merger.merge(Some(&self.root), &document.root)?.kind, None);
        self.deferred_edits.append(&mut merger.deferred_edits);
        self.root
            .check_limits()
            .map_err(|error| document.root.error(error.within("the merged configuration").message))
    }
}
