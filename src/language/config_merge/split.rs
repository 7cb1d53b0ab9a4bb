//! Keeps the many plain top-level keys of a merged tree apart, so that a stack does not copy them all.
//!
//! Merging a file over a map copies that map's entries. With thousands of top-level keys and thousands of stacks, that
//! would be most of the work. So the keys that hold no operator are set aside in a map that all stacks share, and one
//! is brought back only when a later file sets it.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::load::Document;
use super::node::{MapKey, Node, NodeKind};
use super::{Filter, Merged, OperatorContext};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::language::value::{Error, Value};

/// The fewest plain top-level keys for which setting them aside pays.
const FEWEST_TO_SET_ASIDE: usize = 64;

/// A merged tree in two parts: the keys that merging and evaluation work on, and those that are set aside.
#[derive(Clone, Default)]
pub(crate) struct SplitTree {
    /// The keys that hold operators, and all that were merged since the split.
    active: Merged,
    /// A map of the other keys. A key that is in both parts counts as it is in `active`.
    aside: Option<Node>,
}

impl SplitTree {
    /// Sets keys aside if there are many, for a level that others are merged over.
    pub(super) fn for_sharing(self) -> Self {
        let plain_keys = entries(&self.active.root).iter().filter(|(_, node)| !node.has_calls()).count();
        if plain_keys < FEWEST_TO_SET_ASIDE {
            return self;
        }
        let joined = self.joined();
        let marked: FxHashSet<_> =
            joined.deferred_edits.iter().filter_map(|edit| edit.path.first()).collect();
        let is_active = |(key, node): &(MapKey, Node)| node.has_calls() || marked.contains(&key.text);
        let (active, aside) = entries(&joined.root).iter().cloned().partition(is_active);
        Self { active: Merged { root: map(active), ..joined }, aside: Some(map(aside)) }
    }

    /// Merges `document` over the tree, after bringing back the keys that it sets.
    pub(super) fn add(&mut self, document: &Document) -> Result<()> {
        if let Some(aside) = &self.aside {
            let touched = entries(&document.root).iter().filter_map(|(key, _)| aside.position(&key.text));
            let touched = touched.map(|position| &entries(aside)[position]);
            self.active.root = map(touched.chain(entries(&self.active.root)).cloned().collect());
        }
        self.active.add(document)
    }

    /// Both parts as one tree.
    pub(super) fn joined(&self) -> Merged {
        let Some(aside) = &self.aside else { return self.active.clone() };
        let root = map([entries(aside), entries(&self.active.root)].concat());
        Merged { root, ..self.active.clone() }
    }

    /// Runs all operators, and returns the result as an HCL value. The inner error is that of a number which HCL cannot
    /// hold.
    pub(crate) fn to_value(&self, context: &OperatorContext) -> Result<Result<Value, Error>, Diagnostics> {
        match self.value_over_aside(context) {
            Some(value) => Ok(Ok(value)),
            None => Ok(self.joined().evaluate(context, &Filter::default())?.to_value()),
        }
    }

    /// The result of evaluating only `active`, laid over `aside`. It is `None` where only the joined tree gives the
    /// right result or the right error.
    fn value_over_aside(&self, context: &OperatorContext) -> Option<Value> {
        let aside = self.aside.as_ref()?;
        if self.calls_any(&["inject"]) {
            return None;
        }
        let (tree, _) = self.active.evaluate_for(context, &Filter::default(), Some(aside)).ok()?;
        // A key that is pruned would show through, and two that differ only before normalizing have an order.
        let is_hidden = |key: &str| key.is_ascii() && (tree.get(key).is_some() || aside.get(key).is_none());
        if !entries(&self.active.root).iter().all(|(key, _)| is_hidden(&key.text)) {
            return None;
        }
        Some(Value::object_over(
            aside.to_value().ok()?.as_fields()?,
            tree.to_value().ok()?.as_fields()?.to_vec(),
        ))
    }

    /// The files that `file` and `load` name, as far as evaluation gets.
    pub(super) fn included_files(&self, context: &OperatorContext) -> Vec<PathBuf> {
        if !self.includes_files() {
            return Vec::new();
        }
        self.joined().included_files(context)
    }

    /// Whether the tree uses `file` or `load`.
    pub(super) fn includes_files(&self) -> bool {
        self.calls_any(&["file", "load"])
    }

    /// Whether the tree uses one of `operators`.
    fn calls_any(&self, operators: &[&str]) -> bool {
        let mut is_called = false;
        self.active
            .root
            .for_each_call(&mut Vec::new(), &mut |_, call| is_called |= operators.contains(&&*call.name));
        is_called
    }
}

/// The entries of `map`, or none if it is not a map.
fn entries(map: &Node) -> &[(MapKey, Node)] {
    map.as_map().unwrap_or_default()
}

/// A map of `entries`. Of two entries with one key, the later wins.
fn map(entries: Vec<(MapKey, Node)>) -> Node {
    Node::new(NodeKind::map(entries), None)
}
