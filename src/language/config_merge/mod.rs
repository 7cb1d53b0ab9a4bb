//! Layered YAML: facts from the path, and merging and operators as spruce has them.
//!
//! A [`Selection`] says which files count, a [`Cache`] merges them into a [`Merged`] tree, and
//! [`Merged::evaluate`] runs that tree's operators.

mod cache;
mod call;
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
mod recipe;
mod scalar;
mod setting;
mod split;
#[cfg(test)]
mod tests;

pub(crate) use cache::Cache;
pub(crate) use environment::Environment;
pub(crate) use explain::{Definition, Explanation};
pub(crate) use finish::{Filter, Operators};
pub(crate) use layout::{DEFAULT_GLOBS, Selection, split_globs};
pub(crate) use node::Node;
pub(crate) use scalar::{loses_digits, misread_id};
pub(crate) use setting::{Purpose, SecretStore, Secrets, Setting};

use crate::base::diagnostic::Result;
use load::Document;
use merge::{Mark, Merger};

/// Files merged in order, with their operators not yet run.
#[derive(Clone)]
pub(crate) struct Merged {
    root: Node,
    marks: Vec<Mark>,
}

impl Default for Merged {
    fn default() -> Self {
        Self { root: Node::empty_map(), marks: Vec::new() }
    }
}

impl Merged {
    /// Merges a file over what is there. `name` is for messages.
    pub(crate) fn add_file(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.add(&Document::parse(name, bytes)?)
    }

    fn add(&mut self, document: &Document) -> Result<()> {
        let mut merger = Merger::default();
        // The root needs no history, which would keep every earlier tree alive.
        self.root = Node::new(merger.merge(Some(&self.root), &document.root)?.kind, None);
        self.marks.append(&mut merger.marks);
        self.root
            .check_limits()
            .map_err(|error| document.root.error(error.within("the merged configuration").message))
    }
}
