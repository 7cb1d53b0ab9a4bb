//! The items of a list that say how it is merged, such as `(( append ))`.

use super::call::Call;
use super::node::Node;

pub(super) enum Marker {
    Append,
    Prepend,
    Replace,
    Inline,
    Merge { key: Option<String> },
    Insert { after: bool, place: Place },
    Delete(Place),
}

pub(super) enum Place {
    Index(i64),
    Named { key: Option<String>, name: String },
}

impl Marker {
    /// The marker that an item of a list is, if it is one.
    pub(super) fn of(item: &Node) -> Option<Marker> {
        item.as_call().and_then(Marker::parse)
    }

    fn parse(call: &Call) -> Option<Marker> {
        let (word, rest) = call.rest.split_once(char::is_whitespace).unwrap_or((&call.rest, ""));
        match (call.name.as_str(), word, rest.trim()) {
            ("append", "", _) => Some(Marker::Append),
            ("prepend", "", _) => Some(Marker::Prepend),
            ("replace", "", _) => Some(Marker::Replace),
            ("inline", "", _) => Some(Marker::Inline),
            ("merge", "", _) => Some(Marker::Merge { key: None }),
            ("merge", "on", key) if !key.is_empty() => Some(Marker::Merge { key: Some(key.to_owned()) }),
            ("insert", "after" | "before", place) => {
                Some(Marker::Insert { after: word == "after", place: Place::parse(place)? })
            }
            ("delete", ..) => Place::parse(&call.rest).map(Marker::Delete),
            _ => None,
        }
    }
}

impl Place {
    /// `INDEX`, or `[KEY] NAME` with the name in quotes or not.
    fn parse(text: &str) -> Option<Place> {
        if let Ok(index) = text.parse() {
            return Some(Place::Index(index));
        }
        let (key, name) = match text.strip_suffix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => text.split_once(char::is_whitespace).unwrap_or(("", text)),
        };
        let key = Some(key.trim()).filter(|key| !key.is_empty()).map(str::to_owned);
        (!name.is_empty()).then(|| Place::Named { key, name: name.trim().to_owned() })
    }
}
