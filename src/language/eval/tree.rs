//! An object that grows one path at a time, and can be read meanwhile without being rebuilt.

use std::collections::hash_map;

use rustc_hash::FxHashMap;

use super::order::Position;
use crate::language::syntax::{Name, Step};
use crate::language::value::{Entry, Value, compare_keys};

#[derive(Default)]
pub(super) struct Tree(FxHashMap<Name, Node>);

pub(super) struct Node {
    content: Content,
    /// The definition that put this here, or the object around it.
    pub setter: Position,
}

enum Content {
    Value(Value),
    Open(Tree),
}

impl Tree {
    /// Growing a table costs as much as filling it, so it starts at a size that most objects stay within.
    pub fn with_room(names: usize) -> Self {
        const MOST: usize = 56;
        Self(FxHashMap::with_capacity_and_hasher(names.min(MOST), Default::default()))
    }

    /// The value that the leading `steps` name, and the steps that are left.
    pub fn read<'s>(&mut self, steps: &'s [Step]) -> (Value, &'s [Step]) {
        let found = steps.split_first().and_then(|(step, rest)| Some((self.0.get_mut(step.name()?)?, rest)));
        let Some((node, rest)) = found else {
            // A name that is missing needs none of its siblings to fail.
            let is_missing = steps.first().is_some_and(|step| step.name().is_some());
            return (if is_missing { Self::default().snapshot() } else { self.snapshot() }, steps);
        };
        match &mut node.content {
            Content::Open(tree) if rest.first().is_some_and(|step| step.name().is_some()) => tree.read(rest),
            // Everything below was set before anything could read it, so it is built once.
            Content::Open(tree) => {
                let value = std::mem::take(tree).into_value();
                node.content = Content::Value(value.clone());
                (value, rest)
            }
            Content::Value(value) => (value.clone(), rest),
        }
    }

    /// The object that holds the last name of `path`, opened or created on the way.
    /// Fails with the length of a leading part of `path` that is no object.
    pub fn parent_of(&mut self, path: &[Name], setter: Position) -> Result<&mut Self, usize> {
        let mut tree = self;
        for (index, name) in path[..path.len() - 1].iter().enumerate() {
            let node = tree
                .0
                .entry(name.clone())
                .or_insert_with(|| Node { content: Content::Open(Self::with_room(7)), setter });
            tree = node.open().ok_or(index + 1)?;
        }
        Ok(tree)
    }

    /// Sets `name`, unless it is set already and `replaces` says no.
    pub fn set<E>(
        &mut self,
        name: &Name,
        value: Value,
        setter: Position,
        replaces: impl FnOnce(&Node) -> Result<bool, E>,
    ) -> Result<(), E> {
        let node = Node { content: Content::Value(value), setter };
        match self.0.entry(name.clone()) {
            hash_map::Entry::Occupied(old) if !replaces(old.get())? => {}
            entry => _ = entry.insert_entry(node),
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &[Name]) {
        match path {
            [] => {}
            [name] => _ = self.0.remove(name),
            [name, rest @ ..] => {
                self.0.get_mut(name).and_then(Node::open).into_iter().for_each(|tree| tree.remove(rest))
            }
        }
    }

    pub fn into_value(self) -> Value {
        let entries = self.0.into_iter().map(|(name, node)| match node.content {
            Content::Value(value) => (name, value),
            Content::Open(tree) => (name, tree.into_value()),
        });
        object(entries.collect())
    }

    fn snapshot(&self) -> Value {
        let entries = self.0.iter().map(|(name, node)| match &node.content {
            Content::Value(value) => (name.clone(), value.clone()),
            Content::Open(tree) => (name.clone(), tree.snapshot()),
        });
        object(entries.collect())
    }
}

fn object(mut entries: Vec<Entry>) -> Value {
    entries.sort_unstable_by(|a, b| compare_keys(&a.0, &b.0));
    Value::object_from_sorted(entries)
}

impl Node {
    pub fn is_object(&self) -> bool {
        matches!(self.content, Content::Open(_) | Content::Value(Value::Object(_)))
    }

    fn open(&mut self) -> Option<&mut Tree> {
        if let Content::Value(Value::Object(fields)) = &self.content {
            let node = |value: &Value| Node { content: Content::Value(value.clone()), setter: self.setter };
            self.content =
                Content::Open(Tree(fields.iter().map(|(name, value)| (name.clone(), node(value))).collect()));
        }
        match &mut self.content {
            Content::Open(tree) => Some(tree),
            Content::Value(_) => None,
        }
    }
}
