//! Keeps what is needed to merge a list with markers again, over a list that `inject` brings.
//!
//! Files are merged, and their markers carried out, before any injection. But a marker such as `(( prepend ))` also
//! concerns the injected items. So a list keeps its markers beside its items, and they are replayed on the injected
//! list.

use super::marker::{ItemSelector, Marker};
use super::node::Node;

/// The items and markers to replay on an injected list, from all the files so far.
#[derive(Clone)]
pub(super) enum Replay {
    /// The items and markers, as a single file would have written them.
    Items(Vec<Node>),
    /// The list cannot be replayed. The node is an item or marker of a later file that goes by position, which could be
    /// counted among the list's own items, or among those and the injected ones.
    Ambiguous(Node),
}

/// One file's list, as it is about to be merged over an earlier one.
pub(super) struct ListUpdate<'a> {
    /// The earlier list's items.
    pub earlier: &'a [Node],
    pub earlier_replay: Option<&'a Replay>,
    /// The new items ahead of the first marker.
    pub unmarked: &'a [Node],
    /// The first marker, and all that follows it.
    pub marked: &'a [Node],
}

impl ListUpdate<'_> {
    /// Whether the list starts anew, so that no injected item is left in it.
    pub fn replaces(&self) -> bool {
        let was_replaced = match self.earlier_replay {
            Some(Replay::Items(items)) => items.first().is_some_and(is_replace),
            _ => false,
        };
        was_replaced || self.marked.iter().any(is_replace)
    }

    /// The replay of a list that this update [replaces](Self::replaces), and that comes out as `merged`.
    pub fn replacing(&self, merged: &[Node]) -> Option<Replay> {
        let earlier = match self.earlier_replay {
            Some(Replay::Items(items)) => items.first(),
            _ => None,
        };
        let marker = self.marked.iter().chain(earlier).find(|item| is_replace(item))?;
        Some(Replay::Items([std::slice::from_ref(marker), merged].concat()))
    }

    /// The replay of the updated list, or `None` if its items can simply follow the injected ones. `start` is the
    /// earlier list with the unmarked items merged into it.
    pub fn replay(&self, start: &[Node]) -> Option<Replay> {
        let by_position =
            self.marked.iter().find(|item| Marker::of(item).is_some_and(|it| goes_by_position(&it)));
        match self.earlier_replay {
            Some(Replay::Ambiguous(_)) => self.earlier_replay.cloned(),
            Some(Replay::Items(items)) if !only_appends(items) => match self.unmarked.first().or(by_position)
            {
                Some(node) => Some(Replay::Ambiguous(node.clone())),
                None => Some(Replay::Items([items, self.marked].concat())),
            },
            _ if self.marked.is_empty() => None,
            _ if self.earlier.is_empty() => Some(Replay::Items([start, self.marked].concat())),
            // These markers were about the items of the earlier file, and have been carried out on those.
            _ if markers(self.marked).all(|it| matches!(it, Marker::Append) || goes_by_position(&it)) => None,
            _ => match by_position {
                Some(node) => Some(Replay::Ambiguous(node.clone())),
                None => Some(Replay::Items([start, self.marked].concat())),
            },
        }
    }
}

/// Whether a marker among `items` needs an item that only an injection may bring.
pub(super) fn names_an_item(items: &[Node]) -> bool {
    markers(items).any(|marker| matches!(marker, Marker::Delete(_) | Marker::Insert { .. }))
}

fn markers(items: &[Node]) -> impl Iterator<Item = Marker> {
    items.iter().filter_map(Marker::of)
}

fn is_replace(item: &Node) -> bool {
    matches!(Marker::of(item), Some(Marker::Replace))
}

/// Whether every marker among `items` is `(( append ))`.
fn only_appends(items: &[Node]) -> bool {
    markers(items).all(|marker| matches!(marker, Marker::Append))
}

/// Whether `marker` goes by the positions of items, which an injection would shift.
fn goes_by_position(marker: &Marker) -> bool {
    matches!(
        marker,
        Marker::Inline
            | Marker::Delete(ItemSelector::Index(_))
            | Marker::Insert { selector: ItemSelector::Index(_), .. }
    )
}
