//! Parses markers: the items of a list that say how it is merged, such as `(( append ))`.

use super::call::Call;
use super::node::Node;

/// An instruction for merging the items that follow it, up to the next marker, into the earlier list.
pub(super) enum Marker {
    Append,
    Prepend,
    Replace,
    /// Merges the items by position.
    Inline,
    /// Merges the items that have the same value at `key`, or at the default key.
    Merge {
        key: Option<String>,
    },
    Insert {
        side: Side,
        selector: ItemSelector,
    },
    Delete(ItemSelector),
}

/// The side of an item on which `insert` puts new ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

/// The item of the earlier list that an `insert` or a `delete` names.
pub(super) enum ItemSelector {
    Index(i64),
    /// The item that has `name` at `key`. With no `key`, that is the default key, or the item itself in a list of
    /// scalars.
    Named {
        key: Option<String>,
        name: String,
    },
}

impl Marker {
    /// The marker that an item of a list is, if it is one.
    pub(super) fn of(item: &Node) -> Option<Marker> {
        item.as_call().and_then(Marker::parse)
    }

    /// The list marker that `call` is, such as `(( append ))`, or `None` for any other call.
    fn parse(call: &Call) -> Option<Marker> {
        let (word, rest) = call.rest.split_once(char::is_whitespace).unwrap_or((&call.rest, ""));
        match (call.name.as_str(), word, rest.trim()) {
            ("append", "", _) => Some(Marker::Append),
            ("prepend", "", _) => Some(Marker::Prepend),
            ("replace", "", _) => Some(Marker::Replace),
            ("inline", "", _) => Some(Marker::Inline),
            ("merge", "", _) => Some(Marker::Merge { key: None }),
            ("merge", "on", key) if !key.is_empty() => Some(Marker::Merge { key: Some(key.to_owned()) }),
            ("insert", "after" | "before", selector) => {
                let side = if word == "after" { Side::After } else { Side::Before };
                Some(Marker::Insert { side, selector: ItemSelector::parse(selector)? })
            }
            ("delete", ..) => ItemSelector::parse(&call.rest).map(Marker::Delete),
            _ => None,
        }
    }
}

impl ItemSelector {
    /// Parses `INDEX`, or `[KEY] NAME` with the name in quotes or not.
    fn parse(text: &str) -> Option<ItemSelector> {
        if let Ok(index) = text.parse() {
            return Some(ItemSelector::Index(index));
        }
        let (key, name) = match text.strip_suffix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => text.split_once(char::is_whitespace).unwrap_or(("", text)),
        };
        let key = Some(key.trim()).filter(|key| !key.is_empty()).map(str::to_owned);
        (!name.is_empty()).then(|| ItemSelector::Named { key, name: name.trim().to_owned() })
    }
}
