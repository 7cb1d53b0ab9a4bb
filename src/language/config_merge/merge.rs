//! Merges one tree over another.
//!
//! Maps merge key by key, and a later scalar replaces an earlier value. Lists merge by name if all their items have
//! one, and else by position, unless markers say otherwise.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::marker::{ItemSelector, Marker, Side};
use super::named_list::NamedList;
use super::node::{Branch, MapKey, Node, NodeKind};
use super::replay::{ListUpdate, Replay, names_an_item};
use crate::base::diagnostic::{Diagnostic, Result};

/// The key by which list items are matched, unless a marker names another.
pub(super) static NAME_KEY: LazyLock<String> = LazyLock::new(|| {
    std::env::var("DEFAULT_ARRAY_MERGE_KEY")
        .ok()
        .filter(|key| !key.is_empty())
        .unwrap_or_else(|| "name".to_owned())
});

/// A `(( prune ))` or `(( sort ))` that was merged with a value. It is carried out last, whatever overrides that value.
#[derive(Clone)]
pub(super) struct DeferredEdit {
    pub(super) path: Vec<Arc<str>>,
    pub(super) call: Node,
}

/// The state of merging one tree over another.
#[derive(Default)]
pub(super) struct Merger {
    /// Whether lists that cannot be merged by name are joined, as under `inject`, rather than merged by position.
    append_lists: bool,
    /// Whether a map around `path` has an `inject` that is still to be carried out.
    pub(super) is_under_inject: bool,
    /// The path of the nodes that are being merged.
    path: Vec<Arc<str>>,
    /// The `prune` and `sort` operators met so far.
    pub(super) deferred_edits: Vec<DeferredEdit>,
}

/// A marker in a list, with the items that follow it up to the next marker.
struct Section<'a> {
    marker: Marker,
    /// The marker's own item, where errors point.
    head: &'a Node,
    items: &'a [Node],
}

/// For a marker that names an item, the key that it gives, if any. It is `None` for any other marker.
fn key_of(marker: &Marker) -> Option<Option<&str>> {
    match marker {
        Marker::Delete(ItemSelector::Named { key, .. })
        | Marker::Insert { selector: ItemSelector::Named { key, .. }, .. } => Some(key.as_deref()),
        _ => None,
    }
}

/// Whether `node` is a `(( prune ))` or a `(( sort ))`.
fn is_deferred_edit(node: &Node) -> bool {
    node.as_call().is_some_and(|call| (call.name == "prune" && call.rest.is_empty()) || call.name == "sort")
}

/// Whether one of a map's `entries` is an `inject`.
pub(super) fn has_inject(entries: &[(MapKey, Node)]) -> bool {
    entries.iter().any(|(_, node)| node.as_call().is_some_and(|call| call.name == "inject"))
}

impl Merger {
    /// A merger for an injection into the map at `path`, which joins lists that cannot be merged by name.
    pub(super) fn appending(path: Vec<Arc<str>>) -> Self {
        Self { append_lists: true, path, ..Self::default() }
    }

    /// An error at `node`, which starts with the path that is being merged.
    fn error(&self, node: &Node, message: impl Display) -> Diagnostic {
        node.error(format!("{}: {message}", self.path.join(".")))
    }

    /// The result of `new` merged over `old`. With no `old`, the markers in `new` are still carried out.
    pub(super) fn merge(&mut self, old: Option<&Node>, new: &Node) -> Result<Node> {
        match old {
            Some(old) if is_deferred_edit(old) => {
                self.deferred_edits.push(DeferredEdit { path: self.path.clone(), call: old.clone() })
            }
            Some(old) if is_deferred_edit(new) && !matches!(old.kind, NodeKind::Null) => {
                self.deferred_edits.push(DeferredEdit { path: self.path.clone(), call: new.clone() });
                return Ok(old.clone());
            }
            _ => {}
        }
        let kind = match (old.map(|old| &old.kind), &new.kind) {
            (Some(NodeKind::Map(old)), NodeKind::Map(new)) => self.maps(old, new)?,
            (Some(NodeKind::List(old)), NodeKind::List(new)) => self.lists(Some(old), new)?,
            (_, NodeKind::Map(entries)) if new.has_calls() => self.maps(&[], entries)?,
            (_, NodeKind::List(items)) if new.has_calls() => self.lists(None, items)?,
            (_, kind) => kind.clone(),
        };
        Ok(match old {
            Some(old) => old.replaced_by(kind, new.origin.clone()),
            None => new.with_kind(kind),
        })
    }

    /// Merges the children `old` and `new`, which are at `step` below the current path.
    fn within(&mut self, step: Arc<str>, old: Option<&Node>, new: &Node) -> Result<Node> {
        if old.is_none() && !new.has_calls() {
            return Ok(new.clone());
        }
        self.path.push(step);
        let merged = match new.as_call() {
            Some(call) if call.name == "merge" => {
                Err(self.error(new, "`(( merge ))` only works as an item of a list"))
            }
            _ => self.merge(old, new),
        };
        self.path.pop();
        merged
    }

    /// Merges two maps in one pass over their sorted entries.
    fn maps(&mut self, old: &[(MapKey, Node)], new: &[(MapKey, Node)]) -> Result<NodeKind> {
        let was_under_inject = self.is_under_inject;
        self.is_under_inject |= has_inject(old) || has_inject(new);
        let mut merged = Vec::with_capacity(old.len() + new.len());
        let mut old = old.iter().peekable();
        for (key, node) in new {
            while let Some(entry) = old.next_if(|(earlier, _)| earlier.text < key.text) {
                merged.push(entry.clone());
            }
            let before = old.next_if(|(same, _)| same.text == key.text).map(|(_, node)| node);
            merged.push((key.clone(), self.within(key.text.clone(), before, node)?));
        }
        merged.extend(old.cloned());
        self.is_under_inject = was_under_inject;
        Ok(NodeKind::sorted_map(merged))
    }

    /// Merges two lists: the items before the first marker by the default rule, and the rest as their markers say.
    ///
    /// A marker may name an item that only a later injection brings. The list then waits: it keeps its markers among
    /// its items until that injection.
    fn lists(&mut self, old: Option<&Branch<Node>>, new: &Branch<Node>) -> Result<NodeKind> {
        let written: &[Node] = match new.replay.as_deref() {
            Some(Replay::Items(items)) if self.append_lists => items,
            Some(Replay::Ambiguous(node)) if self.append_lists && old.is_some() => {
                return Err(self.ambiguous(node));
            }
            _ => new,
        };
        let first_marker = written.iter().position(|item| Marker::of(item).is_some());
        let (unmarked, marked) = written.split_at(first_marker.unwrap_or(written.len()));
        let earlier: &[Node] = old.map_or(&[], |old| old);
        let update = ListUpdate {
            earlier,
            earlier_replay: old.and_then(|old| old.replay.as_deref()),
            unmarked,
            marked,
        };
        let is_waiting = earlier.iter().any(|item| Marker::of(item).is_some());
        if is_waiting && let Some(replay) = update.replay(earlier) {
            return self.waiting(replay);
        }

        let start = self.by_default(earlier, unmarked)?;
        let replay = if self.append_lists {
            // The injected items are the list's own from here on, should there be a second injection.
            first_marker.map(|_| Replay::Items([&start, marked].concat()))
        } else {
            update.replay(&start)
        };
        match self.apply_markers(start, marked) {
            Ok(merged) if update.replaces() && !self.append_lists => {
                let replay = update.replacing(&merged);
                Ok(NodeKind::list_with_replay(merged, replay))
            }
            Ok(merged) => Ok(NodeKind::list_with_replay(merged, replay)),
            Err(error) => match replay {
                Some(replay) if self.is_under_inject && names_an_item(marked) => self.waiting(replay),
                _ => Err(error),
            },
        }
    }

    /// A list that cannot be merged until an injection has brought more items.
    fn waiting(&self, replay: Replay) -> Result<NodeKind> {
        match replay {
            Replay::Items(items) => Ok(NodeKind::list_with_replay(items.clone(), Some(Replay::Items(items)))),
            Replay::Ambiguous(node) => Err(self.ambiguous(&node)),
        }
    }

    /// The error for an item or marker whose position depends on whether injected items are counted.
    fn ambiguous(&self, node: &Node) -> Diagnostic {
        self.error(node, "this has no certain place in a list that has both markers and injected items")
            .hint("put `(( append ))`, `(( prepend ))` or `(( merge ))` before items, and name the item that a marker means")
    }

    /// Carries out on `list` each marker in `marked`, with the items that follow it.
    fn apply_markers(&mut self, mut list: Vec<Node>, marked: &[Node]) -> Result<Vec<Node>> {
        let sections = marked.chunk_by(|_, next| Marker::of(next).is_none());
        let sections: Vec<Section> = sections
            .filter_map(|section| {
                Some(Section { marker: Marker::of(&section[0])?, head: &section[0], items: &section[1..] })
            })
            .collect();
        let is_alike =
            |a: &Section, b: &Section| key_of(&a.marker).is_some() && key_of(&a.marker) == key_of(&b.marker);
        for run in sections.chunk_by(is_alike) {
            let (edited, done) = self.edit_by_name(list, run)?;
            list = edited;
            for Section { marker, head, items } in &run[done..] {
                list = self.apply(marker, head, list, items)?;
            }
        }
        Ok(list)
    }

    /// Carries out a run of markers that name their items by one key, without a pass over the list for each.
    ///
    /// This is only a shortcut for [`Self::apply`]. It stops at anything unusual, mistakes included, and returns the
    /// list with the number of markers done.
    fn edit_by_name(&mut self, list: Vec<Node>, run: &[Section]) -> Result<(Vec<Node>, usize)> {
        let [Section { marker: first, .. }, _, ..] = run else { return Ok((list, 0)) };
        let Some(mut named) = key_of(first).and_then(|key| NamedList::new(&list, key)) else {
            return Ok((list, 0));
        };
        let mut done = 0;
        for Section { marker, items, .. } in run {
            let is_done = match marker {
                Marker::Delete(ItemSelector::Named { name, .. }) => items.is_empty() && named.delete(name),
                Marker::Insert { side, selector: ItemSelector::Named { name, .. } }
                    if named.admits(name, items) =>
                {
                    named.insert(name, *side, self.by_position(&[], items)?)
                }
                _ => false,
            };
            if !is_done {
                break;
            }
            done += 1;
        }
        Ok((named.into_items(), done))
    }

    /// Merges items that no marker governs: by name if all have one, and else by position, or by joining under
    /// `inject`.
    fn by_default(&mut self, old: &[Node], new: &[Node]) -> Result<Vec<Node>> {
        if old.iter().chain(new).all(|item| name_of(item, &NAME_KEY).is_some()) {
            self.by_name(old, new, &NAME_KEY)
        } else if self.append_lists {
            Ok([old, new].concat())
        } else {
            self.by_position(old, new)
        }
    }

    /// Merges each new item over the old one at its index.
    fn by_position(&mut self, old: &[Node], new: &[Node]) -> Result<Vec<Node>> {
        let merged = new
            .iter()
            .enumerate()
            .map(|(index, item)| self.within(index.to_string().into(), old.get(index), item));
        merged.chain(old.iter().skip(new.len()).cloned().map(Ok)).collect()
    }

    /// Merges each new item over the old one with the same value at `key`, and appends the others.
    fn by_name(&mut self, old: &[Node], new: &[Node], key: &str) -> Result<Vec<Node>> {
        let mut unmatched: FxHashMap<_, _> = new.iter().map(|item| (name_of(item, key), item)).collect();
        let mut merged = Vec::with_capacity(old.len() + new.len());
        for item in old {
            let name = name_of(item, key);
            merged.push(match unmatched.remove(&name) {
                Some(update) => self.within(name.unwrap_or_default().into(), Some(item), update)?,
                None => item.clone(),
            });
        }
        for item in new.iter().filter(|item| unmatched.contains_key(&name_of(item, key))) {
            merged.push(self.within(name_of(item, key).unwrap_or_default().into(), None, item)?);
        }
        Ok(merged)
    }

    /// Carries out on `list` one `marker`, which is the item `head` and is followed by `items`.
    fn apply(
        &mut self,
        marker: &Marker,
        head: &Node,
        mut list: Vec<Node>,
        items: &[Node],
    ) -> Result<Vec<Node>> {
        let index = match marker {
            Marker::Inline => return self.by_position(&list, items),
            Marker::Replace => return self.by_position(&[], items),
            Marker::Merge { key } => {
                let key = key.as_deref().unwrap_or(&NAME_KEY);
                self.require_names(list.iter().chain(items), key)?;
                return self.by_name(&list, items, key);
            }
            Marker::Delete(_) if !items.is_empty() => {
                return Err(self
                    .error(&items[0], "only another marker, such as `(( append ))`, can follow a `delete`"));
            }
            Marker::Delete(selector) => {
                let index = self.find(selector, head, &list)?;
                if index == list.len() {
                    return Err(self.error(head, format!("there is no item {index} to delete")));
                }
                list.remove(index);
                return Ok(list);
            }
            Marker::Append => list.len(),
            Marker::Prepend => 0,
            Marker::Insert { side, selector } => {
                self.refuse_duplicates(selector, &list, items)?;
                self.find(selector, head, &list)? + usize::from(*side == Side::After)
            }
        };
        if index > list.len() {
            return Err(self.error(
                head,
                format!("cannot insert at index {index}, as the list has {} items", list.len()),
            ));
        }
        list.splice(index..index, self.by_position(&[], items)?);
        Ok(list)
    }

    /// The index in `list` that `selector` names. It may be the list's length, if it is given as a number.
    fn find(&self, selector: &ItemSelector, head: &Node, list: &[Node]) -> Result<usize> {
        let (key, name) = match selector {
            ItemSelector::Index(index) => {
                let found = usize::try_from(*index).ok().filter(|&index| index <= list.len());
                return found.ok_or_else(|| {
                    self.error(head, format!("there is no item {index} among {}", list.len()))
                });
            }
            ItemSelector::Named { key, name } => (key.as_deref(), name.as_str()),
        };
        let position = if key.is_none() && list.iter().all(|item| item.as_map().is_none()) {
            list.iter().position(|item| item.scalar() == Some(name))
        } else {
            let key = key.unwrap_or(&NAME_KEY);
            self.require_names(list, key)?;
            list.iter().position(|item| name_of(item, key) == Some(name))
        };
        position.ok_or_else(|| self.error(head, format!("the list has no item {name:?}")))
    }

    /// Fails if `items` are inserted by name, and one has a name that `list` has already.
    fn refuse_duplicates(&self, selector: &ItemSelector, list: &[Node], items: &[Node]) -> Result<()> {
        let ItemSelector::Named { key, .. } = selector else { return Ok(()) };
        let key = key.as_deref().unwrap_or(&NAME_KEY);
        self.require_names(list.iter().chain(items), key)?;
        let present: FxHashSet<_> = list.iter().map(|item| name_of(item, key)).collect();
        match items.iter().find(|item| present.contains(&name_of(item, key))) {
            Some(item) => Err(self.error(item, format!("the list already has an item with this `{key}`"))),
            None => Ok(()),
        }
    }

    /// Fails unless each item is a map with a scalar at `key`.
    fn require_names<'a>(&self, items: impl IntoIterator<Item = &'a Node>, key: &str) -> Result<()> {
        match items.into_iter().find(|item| name_of(item, key).is_none()) {
            Some(item) => Err(self.error(
                item,
                format!("items are matched by `{key}` here, and this is not a map with a scalar `{key}`"),
            )),
            None => Ok(()),
        }
    }
}

/// The name of a list item: its scalar at `key`.
pub(super) fn name_of<'a>(item: &'a Node, key: &str) -> Option<&'a str> {
    item.get(key)?.scalar()
}
