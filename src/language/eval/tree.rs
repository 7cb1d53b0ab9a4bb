//! Holds a namespace while it is built: an object that grows one path at a time, and can be read in between.

use std::collections::hash_map;

use rustc_hash::FxHashMap;

use super::order::Position;
use crate::language::syntax::{Name, Step};
use crate::language::value::{Field, Value, compare_keys};

/// An object whose attributes can still be set and removed, at any depth.
#[derive(Default)]
pub(super) struct Tree(FxHashMap<Name, Node>);

/// One attribute of a [`Tree`].
pub(super) struct Node {
    content: Content,
    /// The definition that set this attribute, or an object around it.
    pub setter: Position,
}

/// The content of a [`Node`]: a finished value, or an object that is still being changed.
enum Content {
    Value(Value),
    Subtree(Tree),
}

impl Tree {
    /// An empty tree with room for `names` attributes, up to a size that most objects stay within. Growing a hash table
    /// costs as much as filling it.
    pub fn with_capacity(names: usize) -> Self {
        const MAX_CAPACITY: usize = 56;
        Self(FxHashMap::with_capacity_and_hasher(names.min(MAX_CAPACITY), Default::default()))
    }

    /// Follows the leading `steps` that are names. Returns the value reached, and the steps that are left.
    pub fn read<'s>(&mut self, steps: &'s [Step]) -> (Value, &'s [Step]) {
        let found = steps.split_first().and_then(|(step, rest)| Some((self.0.get_mut(step.name()?)?, rest)));
        let Some((node, rest)) = found else {
            // A name that is missing needs none of its siblings to fail.
            let is_missing = steps.first().is_some_and(|step| step.name().is_some());
            return (if is_missing { Self::default().snapshot() } else { self.snapshot() }, steps);
        };
        match &mut node.content {
            Content::Subtree(tree) if rest.first().is_some_and(|step| step.name().is_some()) => {
                tree.read(rest)
            }
            // Everything below was set before anything could read it, so it is built once.
            Content::Subtree(tree) => {
                let value = std::mem::take(tree).into_value();
                node.content = Content::Value(value.clone());
                (value, rest)
            }
            Content::Value(value) => (value.clone(), rest),
        }
    }

    /// The subtree that holds the last name of `path`. Missing objects on the way are created. Fails with the length of
    /// the leading part of `path` that is not an object.
    pub fn parent_of(&mut self, path: &[Name], setter: Position) -> Result<&mut Self, usize> {
        let mut tree = self;
        for (index, name) in path[..path.len() - 1].iter().enumerate() {
            let node = tree
                .0
                .entry(name.clone())
                .or_insert_with(|| Node { content: Content::Subtree(Self::with_capacity(7)), setter });
            tree = node.as_subtree().ok_or(index + 1)?;
        }
        Ok(tree)
    }

    /// Sets the attribute `name`. If it exists, `replaces` is given the old node and decides whether to overwrite it.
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

    /// Removes the attribute at `path`, if there is one.
    pub fn remove(&mut self, path: &[Name]) {
        match path {
            [] => {}
            [name] => _ = self.0.remove(name),
            [name, rest @ ..] => {
                if let Some(tree) = self.0.get_mut(name).and_then(Node::as_subtree) {
                    tree.remove(rest);
                }
            }
        }
    }

    pub fn into_value(self) -> Value {
        let entries = self.0.into_iter().map(|(name, node)| match node.content {
            Content::Value(value) => (name, value),
            Content::Subtree(tree) => (name, tree.into_value()),
        });
        sorted_object(entries.collect())
    }

    /// A copy of the tree's present content, as an object.
    fn snapshot(&self) -> Value {
        let entries = self.0.iter().map(|(name, node)| match &node.content {
            Content::Value(value) => (name.clone(), value.clone()),
            Content::Subtree(tree) => (name.clone(), tree.snapshot()),
        });
        sorted_object(entries.collect())
    }
}

/// The object of `entries`, whose names are distinct.
fn sorted_object(mut entries: Vec<Field>) -> Value {
    entries.sort_unstable_by(|a, b| compare_keys(&a.0, &b.0));
    Value::object_from_sorted(entries)
}

impl Node {
    pub fn is_object(&self) -> bool {
        matches!(self.content, Content::Subtree(_) | Content::Value(Value::Object(_)))
    }

    /// The node's content as a tree, into which a finished object is turned back. `None` if it is not an object.
    fn as_subtree(&mut self) -> Option<&mut Tree> {
        if let Content::Value(Value::Object(fields)) = &self.content {
            let node = |value: &Value| Node { content: Content::Value(value.clone()), setter: self.setter };
            self.content = Content::Subtree(Tree(
                fields.iter().map(|(name, value)| (name.clone(), node(value))).collect(),
            ));
        }
        match &mut self.content {
            Content::Subtree(tree) => Some(tree),
            Content::Value(_) => None,
        }
    }
}
