//! How a list with markers goes over a list that `inject` brings.
//!
//! Files are merged, and their markers carried out, before any injection. So a list keeps a recipe beside its
//! items, by which it is made again on top of the injected one.

use super::marker::{Marker, Place};
use super::node::Node;

/// What the files so far have said about one list.
#[derive(Clone)]
pub(super) enum Recipe {
    /// Items and markers, as a single file would have written them.
    Items(Vec<Node>),
    /// The node is an item or marker of a later file that goes by position. It could mean a place among the
    /// list's own items, or among those and the injected ones.
    Ambiguous(Node),
}

/// One file's list on its way over an earlier one.
pub(super) struct Update<'a> {
    /// The earlier list's items, and its recipe if it has one.
    pub earlier: &'a [Node],
    pub earlier_recipe: Option<&'a Recipe>,
    /// The items ahead of the first marker, and the rest.
    pub unmarked: &'a [Node],
    pub marked: &'a [Node],
}

impl Update<'_> {
    /// Whether the list starts anew, so that no injected item is left in it.
    pub fn replaces(&self) -> bool {
        let was_replaced = match self.earlier_recipe {
            Some(Recipe::Items(items)) => items.first().is_some_and(is_replace),
            _ => false,
        };
        was_replaced || self.marked.iter().any(is_replace)
    }

    /// The recipe of a list that this update [replaces](Self::replaces), and that comes out as `merged`.
    pub fn replacing(&self, merged: &[Node]) -> Option<Recipe> {
        let earlier = match self.earlier_recipe {
            Some(Recipe::Items(items)) => items.first(),
            _ => None,
        };
        let marker = self.marked.iter().chain(earlier).find(|item| is_replace(item))?;
        Some(Recipe::Items([std::slice::from_ref(marker), merged].concat()))
    }

    /// The recipe of the updated list, or `None` if its items can simply follow the injected ones.
    /// `start` is the earlier list with the unmarked items merged into it.
    pub fn recipe(&self, start: &[Node]) -> Option<Recipe> {
        let by_position =
            self.marked.iter().find(|item| Marker::of(item).is_some_and(|it| counts_items(&it)));
        match self.earlier_recipe {
            Some(Recipe::Ambiguous(_)) => self.earlier_recipe.cloned(),
            Some(Recipe::Items(items)) if !only_appends(items) => match self.unmarked.first().or(by_position)
            {
                Some(node) => Some(Recipe::Ambiguous(node.clone())),
                None => Some(Recipe::Items([items, self.marked].concat())),
            },
            _ if self.marked.is_empty() => None,
            _ if self.earlier.is_empty() => Some(Recipe::Items([start, self.marked].concat())),
            // These markers were about the items of the earlier file, and have been carried out on those.
            _ if markers(self.marked).all(|it| matches!(it, Marker::Append) || counts_items(&it)) => None,
            _ => match by_position {
                Some(node) => Some(Recipe::Ambiguous(node.clone())),
                None => Some(Recipe::Items([start, self.marked].concat())),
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

fn only_appends(items: &[Node]) -> bool {
    markers(items).all(|marker| matches!(marker, Marker::Append))
}

fn counts_items(marker: &Marker) -> bool {
    matches!(
        marker,
        Marker::Inline | Marker::Delete(Place::Index(_)) | Marker::Insert { place: Place::Index(_), .. }
    )
}
