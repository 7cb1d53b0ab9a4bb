//! Merging one tree over another.

use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::marker::{Marker, Place};
use super::named_list::NamedList;
use super::node::{Branch, Key, Kind, Node};
use super::recipe::{Recipe, Update, names_an_item};
use crate::base::diagnostic::{Diagnostic, Result};

/// The key by which list items are matched, unless a marker names another.
pub(super) static NAME_KEY: LazyLock<String> = LazyLock::new(|| {
    std::env::var("DEFAULT_ARRAY_MERGE_KEY")
        .ok()
        .filter(|key| !key.is_empty())
        .unwrap_or_else(|| "name".to_owned())
});

/// A `(( prune ))` or `(( sort ))` that met a value. It is carried out last, whatever overrides that value.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) path: Vec<Arc<str>>,
    pub(super) call: Node,
}

#[derive(Default)]
pub(super) struct Merger {
    /// Whether lists that cannot be merged by name are joined, as under `inject`, or merged by position.
    append_lists: bool,
    /// Whether a map around `path` has an `inject` that is still to be carried out.
    pub(super) is_under_inject: bool,
    path: Vec<Arc<str>>,
    pub(super) marks: Vec<Mark>,
}

/// A marker, the item that it is, and the items that follow it.
type Section<'a> = (Marker, &'a Node, &'a [Node]);

/// For a marker that names an item, the key that it gives, if any.
fn key_of(marker: &Marker) -> Option<Option<&str>> {
    match marker {
        Marker::Delete(Place::Named { key, .. }) | Marker::Insert { place: Place::Named { key, .. }, .. } => {
            Some(key.as_deref())
        }
        _ => None,
    }
}

fn is_mark(node: &Node) -> bool {
    node.as_call().is_some_and(|call| (call.name == "prune" && call.rest.is_empty()) || call.name == "sort")
}

/// Whether one of a map's `entries` is an `inject`.
pub(super) fn has_inject(entries: &[(Key, Node)]) -> bool {
    entries.iter().any(|(_, node)| node.as_call().is_some_and(|call| call.name == "inject"))
}

impl Merger {
    /// A merger for what lies at `path`.
    pub(super) fn appending(path: Vec<Arc<str>>) -> Self {
        Self { append_lists: true, path, ..Self::default() }
    }

    fn error(&self, node: &Node, message: impl std::fmt::Display) -> Diagnostic {
        node.error(format!("{}: {message}", self.path.join(".")))
    }

    pub(super) fn merge(&mut self, old: Option<&Node>, new: &Node) -> Result<Node> {
        match old {
            Some(old) if is_mark(old) => self.marks.push(Mark { path: self.path.clone(), call: old.clone() }),
            Some(old) if is_mark(new) && !matches!(old.kind, Kind::Null) => {
                self.marks.push(Mark { path: self.path.clone(), call: new.clone() });
                return Ok(old.clone());
            }
            _ => {}
        }
        let kind = match (old.map(|old| &old.kind), &new.kind) {
            (Some(Kind::Map(old)), Kind::Map(new)) => self.maps(old, new)?,
            (Some(Kind::List(old)), Kind::List(new)) => self.lists(Some(old), new)?,
            (_, Kind::Map(entries)) if new.has_calls() => self.maps(&[], entries)?,
            (_, Kind::List(items)) if new.has_calls() => self.lists(None, items)?,
            (_, kind) => kind.clone(),
        };
        Ok(old.map_or_else(
            || new.with_kind(kind.clone()),
            |old| old.succeeded_by(kind.clone(), new.origin.clone()),
        ))
    }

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

    fn maps(&mut self, old: &[(Key, Node)], new: &[(Key, Node)]) -> Result<Kind> {
        let was_under_inject = self.is_under_inject;
        self.is_under_inject |= has_inject(old) || has_inject(new);
        let mut merged = Vec::with_capacity(old.len() + new.len());
        let mut old = old.iter().peekable();
        for (key, node) in new {
            merged
                .extend(std::iter::from_fn(|| old.next_if(|(earlier, _)| earlier.text < key.text)).cloned());
            let before = old.next_if(|(same, _)| same.text == key.text).map(|(_, node)| node);
            merged.push((key.clone(), self.within(key.text.clone(), before, node)?));
        }
        merged.extend(old.cloned());
        self.is_under_inject = was_under_inject;
        Ok(Kind::sorted_map(merged))
    }

    /// Merges two lists. One whose markers wait for an injection keeps them among its items until then.
    fn lists(&mut self, old: Option<&Branch<Node>>, new: &Branch<Node>) -> Result<Kind> {
        let written: &[Node] = match new.recipe.as_deref() {
            Some(Recipe::Items(items)) if self.append_lists => items,
            Some(Recipe::Ambiguous(node)) if self.append_lists && old.is_some() => {
                return Err(self.ambiguous(node));
            }
            _ => new,
        };
        let first_marker = written.iter().position(|item| Marker::of(item).is_some());
        let (unmarked, marked) = written.split_at(first_marker.unwrap_or(written.len()));
        let earlier: &[Node] = old.map_or(&[], |old| old);
        let update =
            Update { earlier, earlier_recipe: old.and_then(|old| old.recipe.as_deref()), unmarked, marked };
        let is_waiting = earlier.iter().any(|item| Marker::of(item).is_some());
        if is_waiting && let Some(recipe) = update.recipe(earlier) {
            return self.waiting(recipe);
        }

        let start = self.by_default(earlier, unmarked)?;
        let recipe = match self.append_lists {
            // The injected items are the list's own from here on, should there be a second injection.
            true => first_marker.map(|_| Recipe::Items([&start, marked].concat())),
            false => update.recipe(&start),
        };
        match self.apply_markers(start, marked) {
            Ok(merged) if update.replaces() && !self.append_lists => {
                let recipe = update.replacing(&merged);
                Ok(Kind::list_with_recipe(merged, recipe))
            }
            Ok(merged) => Ok(Kind::list_with_recipe(merged, recipe)),
            Err(error) => match recipe {
                Some(recipe) if self.is_under_inject && names_an_item(marked) => self.waiting(recipe),
                _ => Err(error),
            },
        }
    }

    /// A list that cannot be merged until an injection has brought more items.
    fn waiting(&self, recipe: Recipe) -> Result<Kind> {
        match recipe {
            Recipe::Items(items) => Ok(Kind::list_with_recipe(items.clone(), Some(Recipe::Items(items)))),
            Recipe::Ambiguous(node) => Err(self.ambiguous(&node)),
        }
    }

    fn ambiguous(&self, node: &Node) -> Diagnostic {
        self.error(node, "this has no certain place in a list that has both markers and injected items")
            .hint("put `(( append ))`, `(( prepend ))` or `(( merge ))` before items, and name the item that a marker means")
    }

    /// Each marker in `marked` says what happens to the items that follow it.
    fn apply_markers(&mut self, mut list: Vec<Node>, marked: &[Node]) -> Result<Vec<Node>> {
        let sections = marked.chunk_by(|_, next| Marker::of(next).is_none());
        let sections: Vec<Section> = sections
            .filter_map(|section| Some((Marker::of(&section[0])?, &section[0], &section[1..])))
            .collect();
        let is_alike = |a: &Section, b: &Section| key_of(&a.0).is_some() && key_of(&a.0) == key_of(&b.0);
        for run in sections.chunk_by(is_alike) {
            let done;
            (list, done) = self.edit_by_name(list, run)?;
            for (marker, head, items) in &run[done..] {
                list = self.apply(marker, head, list, items)?;
            }
        }
        Ok(list)
    }

    /// Carries out a run of markers that name their items by one key, without a pass over the list for each.
    /// Stops at anything unusual, mistakes included, and says how many it has done.
    fn edit_by_name(&mut self, list: Vec<Node>, run: &[Section]) -> Result<(Vec<Node>, usize)> {
        let [(first, ..), _, ..] = run else { return Ok((list, 0)) };
        let Some(mut named) = key_of(first).and_then(|key| NamedList::new(&list, key)) else {
            return Ok((list, 0));
        };
        let mut done = 0;
        for (marker, _, items) in run {
            let is_done = match marker {
                Marker::Delete(Place::Named { name, .. }) => items.is_empty() && named.delete(name),
                Marker::Insert { after, place: Place::Named { name, .. } } if named.admits(name, items) => {
                    named.insert(name, *after, self.by_position(&[], items)?)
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

    fn by_default(&mut self, old: &[Node], new: &[Node]) -> Result<Vec<Node>> {
        if old.iter().chain(new).all(|item| name_of(item, &NAME_KEY).is_some()) {
            self.by_name(old, new, &NAME_KEY)
        } else if self.append_lists {
            Ok([old, new].concat())
        } else {
            self.by_position(old, new)
        }
    }

    fn by_position(&mut self, old: &[Node], new: &[Node]) -> Result<Vec<Node>> {
        let merged = new
            .iter()
            .enumerate()
            .map(|(index, item)| self.within(index.to_string().into(), old.get(index), item));
        merged.chain(old.iter().skip(new.len()).cloned().map(Ok)).collect()
    }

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
            Marker::Delete(place) => {
                let index = self.find(place, head, &list)?;
                if index == list.len() {
                    return Err(self.error(head, format!("there is no item {index} to delete")));
                }
                list.remove(index);
                return Ok(list);
            }
            Marker::Append => list.len(),
            Marker::Prepend => 0,
            Marker::Insert { after, place } => {
                self.refuse_duplicates(place, &list, items)?;
                self.find(place, head, &list)? + usize::from(*after)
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

    /// An index up to the list's length.
    fn find(&self, place: &Place, head: &Node, list: &[Node]) -> Result<usize> {
        let (key, name) = match place {
            Place::Index(index) => {
                let found = usize::try_from(*index).ok().filter(|&index| index <= list.len());
                return found.ok_or_else(|| {
                    self.error(head, format!("there is no item {index} among {}", list.len()))
                });
            }
            Place::Named { key, name } => (key.as_deref(), name.as_str()),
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

    fn refuse_duplicates(&self, place: &Place, list: &[Node], items: &[Node]) -> Result<()> {
        let Place::Named { key, .. } = place else { return Ok(()) };
        let key = key.as_deref().unwrap_or(&NAME_KEY);
        self.require_names(list.iter().chain(items), key)?;
        let present: FxHashSet<_> = list.iter().map(|item| name_of(item, key)).collect();
        match items.iter().find(|item| present.contains(&name_of(item, key))) {
            Some(item) => Err(self.error(item, format!("the list already has an item with this `{key}`"))),
            None => Ok(()),
        }
    }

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

pub(super) fn name_of<'a>(item: &'a Node, key: &str) -> Option<&'a str> {
    item.get(key)?.scalar()
}
