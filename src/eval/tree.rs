//! An object that grows one path at a time, and can be read meanwhile without being rebuilt.

use std::collections::BTreeMap;

use super::order::Position;
use crate::syntax::{Name, Step};
use crate::value::Value;

#[derive(Default)]
pub(super) struct Tree(BTreeMap<Name, Node>);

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
                .or_insert_with(|| Node { content: Content::Open(Self::default()), setter });
            tree = node.open().ok_or(index + 1)?;
        }
        Ok(tree)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name)
    }

    pub fn set(&mut self, name: &Name, value: Value, setter: Position) {
        self.0.insert(name.clone(), Node { content: Content::Value(value), setter });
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
        Value::object_from_sorted(entries.collect())
    }

    fn snapshot(&self) -> Value {
        let entries = self.0.iter().map(|(name, node)| match &node.content {
            Content::Value(value) => (name.clone(), value.clone()),
            Content::Open(tree) => (name.clone(), tree.snapshot()),
        });
        Value::object_from_sorted(entries.collect())
    }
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
