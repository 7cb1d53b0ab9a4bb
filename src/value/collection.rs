//! The shared storage behind sequences and mappings.

use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::Arc;

use super::{Type, Value, normalize};

pub(crate) type Entry = (Arc<str>, Value);

/// The elements of a tuple, list or set.
pub(crate) type Items = Collection<Value>;

/// The entries of an object or map, in ascending order of their keys' bytes.
pub(crate) type Fields = Collection<Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Collection<T>(Arc<Contents<T>>);

#[derive(Debug)]
struct Contents<T> {
    elements: Vec<T>,
    element_type: Type,
    size: Size,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) weight: usize,
    pub(super) depth: usize,
}

impl Size {
    /// An empty collection still carries its element type, which can be large.
    fn of<'a>(element_type: &Type, elements: impl ExactSizeIterator<Item = (usize, &'a Value)>) -> Size {
        if elements.len() == 0 {
            return Size { weight: element_type.weight(), depth: element_type.depth() + 1 };
        }
        elements.fold(Size { weight: 0, depth: 1 }, |size, (key_length, value)| Size {
            weight: size.weight.saturating_add(key_length).saturating_add(value.weight()),
            depth: size.depth.max(value.depth() + 1),
        })
    }
}

impl<T> Collection<T> {
    /// The type of the elements of a list, set or map; `Dynamic` for a tuple or object.
    pub(crate) fn element_type(&self) -> &Type {
        &self.0.element_type
    }

    /// Whether both are clones of one collection, and so equal without a look inside.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn size(&self) -> Size {
        self.0.size
    }
}

impl Items {
    pub(super) fn new(element_type: Type, elements: Vec<Value>) -> Self {
        let size = Size::of(&element_type, elements.iter().map(|value| (0, value)));
        Self(Arc::new(Contents { elements, element_type, size }))
    }
}

impl Fields {
    pub(super) fn new(element_type: Type, elements: Vec<Entry>) -> Self {
        debug_assert!(elements.is_sorted_by(|a, b| a.0 < b.0));
        let size = Size::of(&element_type, elements.iter().map(|(key, value)| (key.len(), value)));
        Self(Arc::new(Contents { elements, element_type, size }))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        // Most candidates differ in length, which is far cheaper to see than their order.
        const FEW: usize = 32;
        let index = match self.len() {
            ..=FEW => self.iter().position(|(candidate, _)| **candidate == *key)?,
            _ => self.binary_search_by(|(candidate, _)| compare_keys(candidate, key)).ok()?,
        };
        Some(&self[index].1)
    }

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }
}

impl<T> Deref for Collection<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0.elements
    }
}

impl<T: PartialEq> PartialEq for Collection<T> {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || (self.element_type() == other.element_type() && self[..] == other[..])
    }
}

/// The order of `str`, without a call to `memcmp` where the first bytes decide.
pub(crate) fn compare_keys(a: &str, b: &str) -> Ordering {
    a.as_bytes().first().cmp(&b.as_bytes().first()).then_with(|| a.cmp(b))
}

/// Normalizes and sorts keys, keeping the last entry for each.
pub(super) fn arrange<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Vec<Entry> {
    let normalized = |key: Arc<str>| if key.is_ascii() { key } else { normalize(&key).as_ref().into() };
    let mut entries: Vec<Entry> =
        entries.into_iter().map(|(key, value)| (normalized(key.into()), value)).collect();
    entries.sort_by(|a, b| compare_keys(&a.0, &b.0));
    entries.dedup_by(|later, kept| {
        let same = later.0 == kept.0;
        if same {
            std::mem::swap(later, kept);
        }
        same
    });
    entries
}
