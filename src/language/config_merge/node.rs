//! Defines the tree that is merged and evaluated. It is immutable, so stacks share all that they do not override.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::call::Call;
use super::replay::Replay;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::language::value::{Error, Value, limits};

/// A YAML value, with where it was set and what it has replaced.
#[derive(Clone)]
pub(crate) struct Node {
    pub(super) kind: NodeKind,
    /// The key or list item that set the value. Facts have none.
    pub(super) origin: Option<Span>,
    /// The node that this one replaces: a value from an earlier file, or the operator that computed it.
    pub(super) previous: Option<Arc<Node>>,
}

/// The content of a [`Node`].
#[derive(Clone)]
pub(super) enum NodeKind {
    Null,
    Bool(bool),
    /// A number as JSON would have it, with the digits that were written; or `.inf`, `-.inf` or `.nan`.
    Number(Arc<str>),
    Text(Arc<str>),
    /// An operator or a list marker, `(( ... ))`, that has not been carried out.
    Call(Arc<Call>),
    List(Arc<Branch<Node>>),
    /// A map, whose entries are in ascending order of key.
    Map(Arc<Branch<(MapKey, Node)>>),
}

/// A key of a map.
#[derive(Clone)]
pub(super) struct MapKey {
    pub(super) text: Arc<str>,
    /// Whether the key is a string. A null, number or boolean is written back without quotes.
    pub(super) is_text: bool,
}

/// The entries of a list or a map, with totals about them that are computed once.
pub(super) struct Branch<T> {
    entries: Vec<T>,
    /// The approximate size in bytes of all entries, for the limit on values.
    weight: usize,
    /// The levels of lists and maps, including this one.
    depth: usize,
    /// Whether there is an operator at any depth.
    has_calls: bool,
    /// The entries as an HCL value, kept so that a subtree which many stacks share is converted once.
    pub(super) value: OnceLock<Value>,
    /// For a list, the position of the item with each name, built on first use.
    names: OnceLock<FxHashMap<Box<str>, usize>>,
    /// For a list that was written with markers, how to merge it again over an injected list.
    pub(super) replay: Option<Box<Replay>>,
}

/// The way to a node from the root: the position among its siblings of each node on the way.
pub(super) type Location = Vec<usize>;

/// The keys by which a path can name a list item, in order of preference.
pub(super) const NAME_KEYS: [&str; 3] = ["name", "key", "id"];

impl<T> Branch<T> {
    /// A branch of `entries`. `parts` gives the length of an entry's key, and its node.
    fn new(entries: Vec<T>, parts: impl Fn(&T) -> (usize, &Node)) -> Self {
        let mut weight = 0usize;
        let mut depth = 0;
        let mut has_calls = false;
        for (key_length, node) in entries.iter().map(parts) {
            weight = weight.saturating_add(key_length).saturating_add(node.weight());
            depth = depth.max(node.depth());
            has_calls |= node.has_calls();
        }
        Self {
            entries,
            weight,
            depth: depth + 1,
            has_calls,
            value: OnceLock::new(),
            names: OnceLock::new(),
            replay: None,
        }
    }
}

impl Branch<Node> {
    /// The position of the first item that has `name` under one of the [`NAME_KEYS`].
    fn position_of(&self, name: &str) -> Option<usize> {
        let names = self.names.get_or_init(|| {
            // Backwards, so that the first item under the most preferred key stays.
            let named = |key| {
                let items = self.iter().enumerate().rev();
                items.filter_map(move |(position, item)| Some((item.get(key)?.as_text()?.into(), position)))
            };
            NAME_KEYS.into_iter().rev().flat_map(named).collect()
        });
        names.get(name).copied()
    }
}

impl<T> Deref for Branch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl MapKey {
    pub(super) fn text(text: &str) -> MapKey {
        MapKey { text: text.into(), is_text: true }
    }
}

impl NodeKind {
    pub(super) fn text(text: impl AsRef<str>) -> NodeKind {
        NodeKind::Text(text.as_ref().into())
    }

    pub(super) fn list(items: Vec<Node>) -> NodeKind {
        NodeKind::list_with_replay(items, None)
    }

    pub(super) fn list_with_replay(items: Vec<Node>, replay: Option<Replay>) -> NodeKind {
        let mut list = Branch::new(items, |item| (0, item));
        list.replay = replay.map(Box::new);
        NodeKind::List(Arc::new(list))
    }

    /// A map of `entries` in any order. Of two entries with one key, the later wins.
    pub(super) fn map(mut entries: Vec<(MapKey, Node)>) -> NodeKind {
        if !entries.is_sorted_by(|a, b| a.0.text < b.0.text) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.text.cmp(&b.0.text));
            entries.dedup_by(|a, b| a.0.text == b.0.text);
        }
        NodeKind::sorted_map(entries)
    }

    /// A map of `entries`, whose keys must be distinct and in ascending order.
    pub(super) fn sorted_map(entries: Vec<(MapKey, Node)>) -> NodeKind {
        debug_assert!(entries.is_sorted_by(|a, b| a.0.text < b.0.text));
        NodeKind::Map(Arc::new(Branch::new(entries, |(key, node)| (key.text.len(), node))))
    }
}

impl Node {
    pub(super) fn new(kind: NodeKind, origin: Option<Span>) -> Node {
        Node { kind, origin, previous: None }
    }

    pub(super) fn empty_map() -> Node {
        Node::new(NodeKind::map(Vec::new()), None)
    }

    /// A node with other content, but the same origin and history.
    pub(super) fn with_kind(&self, kind: NodeKind) -> Node {
        Node { kind, origin: self.origin.clone(), previous: self.previous.clone() }
    }

    /// A new node that replaces this one, and keeps it as `previous`.
    pub(super) fn replaced_by(&self, kind: NodeKind, origin: Option<Span>) -> Node {
        Node { kind, origin, previous: Some(Arc::new(self.clone())) }
    }

    /// The approximate size of the tree in bytes.
    pub(super) fn weight(&self) -> usize {
        limits::ELEMENT_WEIGHT.saturating_add(match &self.kind {
            NodeKind::List(items) => items.weight,
            NodeKind::Map(entries) => entries.weight,
            _ => self.scalar().map_or(0, str::len),
        })
    }

    fn depth(&self) -> usize {
        match &self.kind {
            NodeKind::List(items) => items.depth,
            NodeKind::Map(entries) => entries.depth,
            _ => 0,
        }
    }

    /// Fails if the tree is larger or deeper than a value may be.
    pub(super) fn check_limits(&self) -> Result<(), Error> {
        limits::check_weight(self.weight())?;
        limits::check_depth(self.depth())
    }

    /// Whether the node is an operator or holds one at any depth.
    pub(super) fn has_calls(&self) -> bool {
        match &self.kind {
            NodeKind::Call(_) => true,
            NodeKind::List(items) => items.has_calls,
            NodeKind::Map(entries) => entries.has_calls,
            _ => false,
        }
    }

    pub(super) fn as_call(&self) -> Option<&Call> {
        match &self.kind {
            NodeKind::Call(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn as_list(&self) -> Option<&[Node]> {
        match &self.kind {
            NodeKind::List(items) => Some(items),
            _ => None,
        }
    }

    pub(super) fn as_map(&self) -> Option<&[(MapKey, Node)]> {
        match &self.kind {
            NodeKind::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The text of anything but a list or map. Null gives `<nil>`, as spruce joins it.
    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Null => Some("<nil>"),
            NodeKind::Bool(value) => Some(if *value { "true" } else { "false" }),
            NodeKind::Number(text) | NodeKind::Text(text) => Some(text),
            NodeKind::Call(call) => Some(&call.source),
            NodeKind::List(_) | NodeKind::Map(_) => None,
        }
    }

    /// The node's type for messages, such as "a list".
    pub(super) fn description(&self) -> &'static str {
        match self.kind {
            NodeKind::Null => "null",
            NodeKind::Bool(_) => "a boolean",
            NodeKind::Number(_) => "a number",
            NodeKind::Text(_) => "a string",
            NodeKind::Call(_) => "an operator",
            NodeKind::List(_) => "a list",
            NodeKind::Map(_) => "a map",
        }
    }

    /// The value at `key`, if this is a map that has it.
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?;
        self.child(self.position(key)?)
    }

    /// The item of a list, or the value of a map, at `position`.
    pub(super) fn child(&self, position: usize) -> Option<&Node> {
        match &self.kind {
            NodeKind::List(items) => items.get(position),
            NodeKind::Map(entries) => entries.get(position).map(|(_, node)| node),
            _ => None,
        }
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        (0..).map_while(|position| self.child(position))
    }

    /// The position of the child that a step of a path names: a key of a map, or a list item's index or name.
    pub(super) fn position(&self, step: &str) -> Option<usize> {
        match (&self.kind, step.parse::<usize>()) {
            (NodeKind::Map(entries), _) => {
                entries.binary_search_by(|(key, _)| key.text.as_ref().cmp(step)).ok()
            }
            (NodeKind::List(items), Ok(index)) => (index < items.len()).then_some(index),
            (NodeKind::List(items), Err(_)) => items.position_of(step),
            _ => None,
        }
    }

    /// The step by which a message names the child at `position`.
    pub(super) fn step(&self, position: usize) -> Cow<'_, str> {
        let name = match self.as_map() {
            Some(entries) => entries.get(position).map(|(key, _)| key.text.as_ref()),
            None => self
                .child(position)
                .and_then(|item| NAME_KEYS.iter().find_map(|key| item.get(key)?.as_text())),
        };
        name.map_or_else(|| position.to_string().into(), Cow::Borrowed)
    }

    /// The location of the node that the path `steps` leads to, if there is one.
    pub(super) fn locate(&self, steps: &[impl AsRef<str>]) -> Option<Location> {
        let mut node = self;
        let positions = steps.iter().map(|step| {
            let position = node.position(step.as_ref())?;
            node = node.child(position)?;
            Some(position)
        });
        positions.collect()
    }

    /// The node at `location`, if there is one.
    pub(super) fn at(&self, location: &[usize]) -> Option<&Node> {
        location.iter().try_fold(self, |node, &position| node.child(position))
    }

    /// The steps to `location`, such as `jobs`, `web` and `size`.
    pub(super) fn steps_to(&self, location: &[usize]) -> Vec<Cow<'_, str>> {
        (0..location.len())
            .filter_map(|depth| Some(self.at(&location[..depth])?.step(location[depth])))
            .collect()
    }

    /// An error about the node at `location`, naming its file, line and key.
    pub(super) fn error_at(&self, location: &[usize], message: impl Display) -> Diagnostic {
        self.at(location).unwrap_or(self).error(format!("{}: {message}", self.steps_to(location).join(".")))
    }

    /// An error that points at the node's origin, if it has one.
    pub(super) fn error(&self, message: String) -> Diagnostic {
        let error = Diagnostic::error(message);
        match &self.origin {
            Some(origin) => error.at(origin),
            None => error,
        }
    }

    /// A copy in which `change` has replaced or dropped each child.
    pub(super) fn map_children(&self, mut change: impl FnMut(usize, &Node) -> Option<Node>) -> Node {
        self.with_kind(match &self.kind {
            NodeKind::List(items) => {
                NodeKind::list(items.iter().enumerate().filter_map(|(at, item)| change(at, item)).collect())
            }
            NodeKind::Map(entries) => NodeKind::sorted_map(
                entries
                    .iter()
                    .enumerate()
                    .filter_map(|(at, (key, node))| Some((key.clone(), change(at, node)?)))
                    .collect(),
            ),
            scalar => scalar.clone(),
        })
    }

    /// A copy in which `new` stands at `location`.
    pub(super) fn replace_at(&self, location: &[usize], new: &Node) -> Node {
        let Some((&position, rest)) = location.split_first() else { return new.clone() };
        if let NodeKind::List(list) = &self.kind {
            let mut items = list.to_vec();
            items[position] = items[position].replace_at(rest, new);
            return self.with_kind(NodeKind::list_with_replay(items, list.replay.as_deref().cloned()));
        }
        self.map_children(|at, child| {
            Some(if at == position { child.replace_at(rest, new) } else { child.clone() })
        })
    }

    /// Calls `visit` for each operator in this node, in ascending order of location. `location` is that of this node.
    pub(super) fn for_each_call<'a>(
        &'a self,
        location: &mut Location,
        visit: &mut impl FnMut(&Location, &'a Call),
    ) {
        if let NodeKind::Call(call) = &self.kind {
            visit(location, call);
        }
        for (position, child) in self.children().enumerate().filter(|(_, child)| child.has_calls()) {
            location.push(position);
            child.for_each_call(location, visit);
            location.pop();
        }
    }
}
