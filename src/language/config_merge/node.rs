//! The tree that is merged and evaluated. It is immutable, so stacks share all that they do not override.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::call::Call;
use super::recipe::Recipe;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::language::value::{Error, Value, limits};

#[derive(Clone)]
pub(crate) struct Node {
    pub(super) kind: Kind,
    /// The key or list item that set it. Facts have none.
    pub(super) origin: Option<Span>,
    /// What was here before: a value from an earlier file, or the operator that computed this.
    pub(super) previous: Option<Arc<Node>>,
}

#[derive(Clone)]
pub(super) enum Kind {
    Null,
    Bool(bool),
    /// As JSON would have it, with the digits that were written; or `.inf`, `-.inf` or `.nan`.
    Number(Arc<str>),
    Text(Arc<str>),
    Call(Arc<Call>),
    List(Arc<Branch<Node>>),
    /// In ascending order of key.
    Map(Arc<Branch<(Key, Node)>>),
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) text: Arc<str>,
    /// False for a number or boolean, which is written back without quotes.
    pub(super) is_text: bool,
}

pub(super) struct Branch<T> {
    entries: Vec<T>,
    weight: usize,
    depth: usize,
    has_calls: bool,
    /// So that a subtree which many stacks share is converted once.
    pub(super) value: OnceLock<Value>,
    /// For a list, the position that each name stands for.
    names: OnceLock<FxHashMap<Box<str>, usize>>,
    /// For a list that was written with markers, how it goes over an injected one.
    pub(super) recipe: Option<Box<Recipe>>,
}

/// A place in a tree: the position among its siblings of each node on the way.
pub(super) type Location = Vec<usize>;

/// The keys by which a path can name a list item, in order of preference.
pub(super) const NAME_KEYS: [&str; 3] = ["name", "key", "id"];

impl<T> Branch<T> {
    fn new(entries: Vec<T>, parts: impl Fn(&T) -> (usize, &Node)) -> Self {
        let (mut weight, mut depth, mut has_calls) = (0usize, 0, false);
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
            recipe: None,
        }
    }
}

impl Branch<Node> {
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

impl Key {
    pub(super) fn text(text: &str) -> Key {
        Key { text: text.into(), is_text: true }
    }
}

impl Kind {
    pub(super) fn text(text: impl AsRef<str>) -> Kind {
        Kind::Text(text.as_ref().into())
    }

    pub(super) fn list(items: Vec<Node>) -> Kind {
        Kind::list_with_recipe(items, None)
    }

    pub(super) fn list_with_recipe(items: Vec<Node>, recipe: Option<Recipe>) -> Kind {
        let mut list = Branch::new(items, |item| (0, item));
        list.recipe = recipe.map(Box::new);
        Kind::List(Arc::new(list))
    }

    /// Of two entries with one key, the later wins.
    pub(super) fn map(mut entries: Vec<(Key, Node)>) -> Kind {
        if !entries.is_sorted_by(|a, b| a.0.text < b.0.text) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.text.cmp(&b.0.text));
            entries.dedup_by(|a, b| a.0.text == b.0.text);
        }
        Kind::sorted_map(entries)
    }

    /// For distinct keys in ascending order.
    pub(super) fn sorted_map(entries: Vec<(Key, Node)>) -> Kind {
        debug_assert!(entries.is_sorted_by(|a, b| a.0.text < b.0.text));
        Kind::Map(Arc::new(Branch::new(entries, |(key, node)| (key.text.len(), node))))
    }
}

impl Node {
    pub(super) fn new(kind: Kind, origin: Option<Span>) -> Node {
        Node { kind, origin, previous: None }
    }

    pub(super) fn empty_map() -> Node {
        Node::new(Kind::map(Vec::new()), None)
    }

    /// Other content with the same history.
    pub(super) fn with_kind(&self, kind: Kind) -> Node {
        Node { kind, origin: self.origin.clone(), previous: self.previous.clone() }
    }

    /// Other content that takes over from this node.
    pub(super) fn succeeded_by(&self, kind: Kind, origin: Option<Span>) -> Node {
        Node { kind, origin, previous: Some(Arc::new(self.clone())) }
    }

    pub(super) fn weight(&self) -> usize {
        limits::ELEMENT_WEIGHT.saturating_add(match &self.kind {
            Kind::List(items) => items.weight,
            Kind::Map(entries) => entries.weight,
            _ => self.scalar().map_or(0, str::len),
        })
    }

    fn depth(&self) -> usize {
        match &self.kind {
            Kind::List(items) => items.depth,
            Kind::Map(entries) => entries.depth,
            _ => 0,
        }
    }

    pub(super) fn check_limits(&self) -> Result<(), Error> {
        limits::check_weight(self.weight())?;
        limits::check_depth(self.depth())
    }

    pub(super) fn has_calls(&self) -> bool {
        match &self.kind {
            Kind::Call(_) => true,
            Kind::List(items) => items.has_calls,
            Kind::Map(entries) => entries.has_calls,
            _ => false,
        }
    }

    pub(super) fn as_call(&self) -> Option<&Call> {
        match &self.kind {
            Kind::Call(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn as_list(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    pub(super) fn as_map(&self) -> Option<&[(Key, Node)]> {
        match &self.kind {
            Kind::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The text of anything but a list or map. Null gives `<nil>`, as spruce joins it.
    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.kind {
            Kind::Null => Some("<nil>"),
            Kind::Bool(value) => Some(if *value { "true" } else { "false" }),
            Kind::Number(text) | Kind::Text(text) => Some(text),
            Kind::Call(call) => Some(&call.source),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// For messages.
    pub(super) fn description(&self) -> &'static str {
        match self.kind {
            Kind::Null => "null",
            Kind::Bool(_) => "a boolean",
            Kind::Number(_) => "a number",
            Kind::Text(_) => "a string",
            Kind::Call(_) => "an operator",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?;
        self.child(self.position(key)?)
    }

    pub(super) fn child(&self, position: usize) -> Option<&Node> {
        match &self.kind {
            Kind::List(items) => items.get(position),
            Kind::Map(entries) => entries.get(position).map(|(_, node)| node),
            _ => None,
        }
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        (0..).map_while(|position| self.child(position))
    }

    /// Where a step of a path leads: to a key of a map, or to a list item by its index or name.
    pub(super) fn position(&self, step: &str) -> Option<usize> {
        match (&self.kind, step.parse::<usize>()) {
            (Kind::Map(entries), _) => entries.binary_search_by(|(key, _)| key.text.as_ref().cmp(step)).ok(),
            (Kind::List(items), Ok(index)) => (index < items.len()).then_some(index),
            (Kind::List(items), Err(_)) => items.position_of(step),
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

    pub(super) fn locate(&self, steps: &[impl AsRef<str>]) -> Option<Location> {
        let mut node = self;
        let positions = steps.iter().map(|step| {
            let position = node.position(step.as_ref())?;
            node = node.child(position)?;
            Some(position)
        });
        positions.collect()
    }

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
    pub(super) fn error_at(&self, location: &[usize], message: impl std::fmt::Display) -> Diagnostic {
        self.at(location).unwrap_or(self).error(format!("{}: {message}", self.steps_to(location).join(".")))
    }

    pub(super) fn error(&self, message: String) -> Diagnostic {
        self.origin.iter().fold(Diagnostic::error(message), Diagnostic::at)
    }

    /// A copy in which `change` has replaced or dropped each child.
    pub(super) fn map_children(&self, mut change: impl FnMut(usize, &Node) -> Option<Node>) -> Node {
        self.with_kind(match &self.kind {
            Kind::List(items) => {
                Kind::list(items.iter().enumerate().filter_map(|(at, item)| change(at, item)).collect())
            }
            Kind::Map(entries) => Kind::sorted_map(
                entries
                    .iter()
                    .enumerate()
                    .filter_map(|(at, (key, node))| Some((key.clone(), change(at, node)?)))
                    .collect(),
            ),
            scalar => scalar.clone(),
        })
    }

    pub(super) fn replace_at(&self, location: &[usize], new: &Node) -> Node {
        let Some((&position, rest)) = location.split_first() else { return new.clone() };
        if let Kind::List(list) = &self.kind {
            let mut items = list.to_vec();
            items[position] = items[position].replace_at(rest, new);
            return self.with_kind(Kind::list_with_recipe(items, list.recipe.as_deref().cloned()));
        }
        self.map_children(|at, child| {
            Some(if at == position { child.replace_at(rest, new) } else { child.clone() })
        })
    }

    /// Calls `visit` for each operator in this node, which is at `location`.
    pub(super) fn for_each_call<'a>(
        &'a self,
        location: &mut Location,
        visit: &mut impl FnMut(&Location, &'a Call),
    ) {
        if let Kind::Call(call) = &self.kind {
            visit(location, call);
        }
        for (position, child) in self.children().enumerate().filter(|(_, child)| child.has_calls()) {
            location.push(position);
            child.for_each_call(location, visit);
            location.pop();
        }
    }
}
