//! Provides a list in which an item is found, deleted or inserted by name in constant time.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::marker::Side;
use super::merge::{NAME_KEY, name_of};
use super::node::Node;

/// A doubly linked list of nodes, with an index by name.
pub(super) struct NamedList<'k> {
    /// The key that holds an item's name, or `None` for a list of scalars, which are their own names.
    key: Option<&'k str>,
    /// The links, which form a ring. The first has no item, and stands for both ends.
    links: Vec<Link>,
    /// The links of each name, in the order of the list.
    by_name: FxHashMap<String, VecDeque<usize>>,
}

/// One item, with the indexes of its neighbours in `links`.
#[derive(Default)]
struct Link {
    item: Option<Node>,
    previous: usize,
    next: usize,
}

impl<'k> NamedList<'k> {
    /// The list of `items`, named by `key`, or `None` if an item has no name.
    pub fn new(items: &[Node], key: Option<&'k str>) -> Option<Self> {
        let has_maps = items.iter().any(|item| item.as_map().is_some());
        let key = key.or(has_maps.then_some(NAME_KEY.as_str()));
        let mut list = Self { key, links: vec![Link::default()], by_name: FxHashMap::default() };
        list.link_before(0, items.to_vec()).then_some(list)
    }

    /// Deletes the first item of that name, and says whether there was one.
    pub fn delete(&mut self, name: &str) -> bool {
        let Some(link) = self.by_name.get_mut(name).and_then(VecDeque::pop_front) else { return false };
        let Link { previous, next, .. } = std::mem::take(&mut self.links[link]);
        self.links[previous].next = next;
        self.links[next].previous = previous;
        true
    }

    /// Whether the list has `name`, and each of `items` is a map with a name that the list lacks.
    pub fn admits(&self, name: &str, items: &[Node]) -> bool {
        let is_new = |item: &Node, key| name_of(item, key).is_some_and(|name| self.find(name).is_none());
        self.find(name).is_some() && self.key.is_some_and(|key| items.iter().all(|item| is_new(item, key)))
    }

    /// Inserts `items`, which the list must [admit](Self::admits), beside the item `name`. Says whether that worked.
    pub fn insert(&mut self, name: &str, side: Side, items: Vec<Node>) -> bool {
        let Some(link) = self.find(name) else { return false };
        self.link_before(if side == Side::After { self.links[link].next } else { link }, items)
    }

    pub fn into_items(mut self) -> Vec<Node> {
        let mut link = 0;
        let items = std::iter::from_fn(|| {
            link = self.links[link].next;
            self.links[link].item.take()
        });
        items.collect()
    }

    /// The link of the first item of that name.
    fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name)?.front().copied()
    }

    /// Inserts `items` before the link `next`. Returns false if an item has no name.
    fn link_before(&mut self, next: usize, items: Vec<Node>) -> bool {
        for item in items {
            let Some(name) = self.key.map_or(item.scalar(), |key| name_of(&item, key)) else { return false };
            let link = self.links.len();
            let previous = self.links[next].previous;
            self.by_name.entry(name.to_owned()).or_default().push_back(link);
            self.links.push(Link { item: Some(item), previous, next });
            self.links[previous].next = link;
            self.links[next].previous = link;
        }
        true
    }
}
