//! A merged tree whose many plain top-level keys are kept apart, so that a stack does not copy them all.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::load::Document;
use super::node::{Key, Kind, Node};
use super::{Filter, Merged, Setting};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::language::value::{Error, Value};

const FEWEST_TO_SET_ASIDE: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Split {
    /// The keys that hold operators, and all that were merged since the split.
    active: Merged,
    /// A map of the others. A key that is in both counts as it is in `active`.
    aside: Option<Node>,
}

impl Split {
    /// Sets keys aside if there are many, for a level that others are merged over.
    pub(super) fn for_sharing(self) -> Self {
        if entries(&self.active.root).iter().filter(|(_, node)| !node.has_calls()).count()
            < FEWEST_TO_SET_ASIDE
        {
            return self;
        }
        let whole = self.whole();
        let marked: FxHashSet<_> = whole.marks.iter().filter_map(|mark| mark.path.first()).collect();
        let is_active = |(key, node): &(Key, Node)| node.has_calls() || marked.contains(&key.text);
        let (active, aside) = entries(&whole.root).iter().cloned().partition(is_active);
        Self { active: Merged { root: map(active), ..whole }, aside: Some(map(aside)) }
    }

    pub(super) fn add(&mut self, document: &Document) -> Result<()> {
        if let Some(aside) = &self.aside {
            let touched = entries(&document.root).iter().filter_map(|(key, _)| aside.position(&key.text));
            let touched = touched.map(|position| &entries(aside)[position]);
            self.active.root = map(touched.chain(entries(&self.active.root)).cloned().collect());
        }
        self.active.add(document)
    }

    pub(super) fn whole(&self) -> Merged {
        let Some(aside) = &self.aside else { return self.active.clone() };
        let root = map([entries(aside), entries(&self.active.root)].concat());
        Merged { root, ..self.active.clone() }
    }

    /// The result of all operators. The inner error is that of a number which HCL cannot hold.
    pub(crate) fn to_value(&self, setting: &Setting) -> Result<Result<Value, Error>, Diagnostics> {
        match self.value_over_aside(setting) {
            Some(value) => Ok(Ok(value)),
            None => Ok(self.whole().evaluate(setting, &Filter::default())?.to_value()),
        }
    }

    /// `None` where only the whole tree gives the result, or the right words for an error.
    fn value_over_aside(&self, setting: &Setting) -> Option<Value> {
        let aside = self.aside.as_ref()?;
        if self.calls_any(&["inject"]) {
            return None;
        }
        let (tree, _) = self.active.evaluate_for(setting, &Filter::default(), Some(aside)).ok()?;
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

    pub(super) fn included_files(&self, setting: &Setting) -> Vec<PathBuf> {
        if !self.includes_files() {
            return Vec::new();
        }
        self.whole().included_files(setting)
    }

    pub(super) fn includes_files(&self) -> bool {
        self.calls_any(&["file", "load"])
    }

    fn calls_any(&self, operators: &[&str]) -> bool {
        let mut is_called = false;
        self.active
            .root
            .for_each_call(&mut Vec::new(), &mut |_, call| is_called |= operators.contains(&&*call.name));
        is_called
    }
}

fn entries(map: &Node) -> &[(Key, Node)] {
    map.as_map().unwrap_or_default()
}

/// Of two entries with one key, the later wins.
fn map(entries: Vec<(Key, Node)>) -> Node {
    Node::new(Kind::map(entries), None)
}
