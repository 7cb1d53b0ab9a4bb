//! The storage of tuples, lists, sets, objects and maps, which clones share.

use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::{Type, Value, normalize};

/// A key of an object or map, with its value.
pub(crate) type Field = (Arc<str>, Value);

/// The elements of a tuple, list or set.
pub(crate) type Items = Collection<Value>;

/// The entries of an object or map, in ascending order of their keys' bytes.
pub(crate) type Fields = Collection<Field>;

/// An immutable row of elements that knows its own size. Cloning it copies only a pointer.
#[derive(Clone, Debug)]
pub(crate) struct Collection<T>(Arc<Contents<T>>);

/// The data that the clones of a collection share.
#[derive(Debug)]
struct Contents<T> {
    elements: Vec<T>,
    element_type: Type,
    size: Size,
    /// The object that this one is laid over, if any. `elements` then hold only the changes to it. Only [`Fields`] have
    /// one.
    base: Option<Box<Base>>,
}

/// A large object that many others differ from in a few keys, as when each stack adds to a table.
#[derive(Debug)]
struct Base {
    fields: Fields,
    /// The number of entries once the changes are applied.
    count: usize,
    /// The entries with the changes applied, built when a caller first needs them as a slice.
    merged: OnceLock<Vec<Field>>,
}

/// The facts about a whole collection that are worked out once, when it is built.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) weight: usize,
    pub(super) depth: usize,
    pub(super) holds_unknown: bool,
}

impl Size {
    /// The size of a collection. Each of `elements` comes with the length of its key, which is zero in a sequence.
    fn of<'a>(element_type: &Type, elements: impl ExactSizeIterator<Item = (usize, &'a Value)>) -> Size {
        // An empty collection still carries its element type, which can be large.
        if elements.len() == 0 {
            return Size {
                weight: element_type.weight(),
                depth: element_type.depth() + 1,
                holds_unknown: false,
            };
        }
        let mut size = Size { weight: 0, depth: 1, holds_unknown: false };
        for (key_length, value) in elements {
            size.weight = size.weight.saturating_add(key_length).saturating_add(value.weight());
            size.depth = size.depth.max(value.depth() + 1);
            size.holds_unknown |= value.holds_unknown();
        }
        size
    }
}

impl<T> Collection<T> {
    /// The type of the elements of a list, set or map; `Dynamic` for a tuple or object.
    pub(crate) fn element_type(&self) -> &Type {
        &self.0.element_type
    }

    /// Whether both are clones of one collection, and so equal without a look inside.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn size(&self) -> Size {
        self.0.size
    }

    /// Whether both collections have the same element type and length, and each pair of elements is `alike`.
    pub(super) fn equals_by(&self, other: &Self, alike: impl Fn(&T, &T) -> bool) -> bool
    where
        Self: Deref<Target = [T]>,
    {
        self.element_type() == other.element_type()
            && self.len() == other.len()
            && self.iter().zip(other.iter()).all(|(a, b)| alike(a, b))
    }
}

impl Items {
    pub(super) fn new(element_type: Type, elements: Vec<Value>) -> Self {
        let size = Size::of(&element_type, elements.iter().map(|value| (0, value)));
        Self(Arc::new(Contents { elements, element_type, size, base: None }))
    }
}

impl Fields {
    /// A collection of `elements`, whose keys must be distinct and ascending.
    pub(super) fn new(element_type: Type, elements: Vec<Field>) -> Self {
        debug_assert!(elements.is_sorted_by(|a, b| a.0 < b.0));
        let size = Size::of(&element_type, elements.iter().map(|(key, value)| (key.len(), value)));
        Self(Arc::new(Contents { elements, element_type, size, base: None }))
    }

    /// The entries of `base` with `changes` laid over them. The keys of `changes` must be distinct and ascending.
    pub(super) fn over(base: &Fields, changes: Vec<Field>) -> Self {
        const MIN_LENGTH_TO_SHARE: usize = 64;
        // A base has no base, so that a lookup takes two searches at most.
        if base.len() < MIN_LENGTH_TO_SHARE.max(changes.len()) || base.0.base.is_some() {
            return Self::new(Type::Dynamic, merge_sorted(base, &changes));
        }
        let mut size = base.size();
        let mut count = base.len();
        for (key, value) in &changes {
            let old = base.get(key);
            count += usize::from(old.is_none());
            size.weight -= old.map_or(0, |old| key.len() + old.weight());
            size.weight = size.weight.saturating_add(key.len()).saturating_add(value.weight());
            size.depth = size.depth.max(value.depth() + 1);
            size.holds_unknown |= value.holds_unknown();
        }
        let base = Some(Box::new(Base { fields: base.clone(), count, merged: OnceLock::new() }));
        Self(Arc::new(Contents { elements: changes, element_type: Type::Dynamic, size, base }))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.base.as_ref().map_or(self.0.elements.len(), |base| base.count)
    }

    /// The value under `key`, which is looked for among the changes first and then in the base.
    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        // Most candidates differ in length, which is far cheaper to see than their order.
        const MAX_LINEAR_SEARCH: usize = 32;
        let own = &self.0.elements;
        let index = match own.len() {
            ..=MAX_LINEAR_SEARCH => own.iter().position(|(candidate, _)| **candidate == *key),
            _ => own.binary_search_by(|(candidate, _)| compare_keys(candidate, key)).ok(),
        };
        match index {
            Some(index) => Some(&own[index].1),
            None => self.0.base.as_ref()?.fields.get(key),
        }
    }

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }
}

impl Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.elements
    }
}

impl Deref for Fields {
    type Target = [Field];

    #[inline]
    fn deref(&self) -> &[Field] {
        match &self.0.base {
            None => &self.0.elements,
            Some(base) => base.merged.get_or_init(|| merge_sorted(&base.fields, &self.0.elements)),
        }
    }
}

impl<T: PartialEq> PartialEq for Collection<T>
where
    Self: Deref<Target = [T]>,
{
    fn eq(&self, other: &Self) -> bool {
        self.is_clone_of(other) || self.equals_by(other, T::eq)
    }
}

/// Merges two rows of entries whose keys are distinct and ascending. Where both have a key, `changes` wins.
fn merge_sorted(base: &[Field], changes: &[Field]) -> Vec<Field> {
    let mut merged = Vec::with_capacity(base.len() + changes.len());
    let mut rest = base.iter().peekable();
    for change in changes {
        merged.extend(std::iter::from_fn(|| rest.next_if(|(key, _)| *key < change.0)).cloned());
        rest.next_if(|(key, _)| *key == change.0);
        merged.push(change.clone());
    }
    merged.extend(rest.cloned());
    merged
}

/// The order of `str`, without a call to `memcmp` where the first bytes decide.
pub(crate) fn compare_keys(a: &str, b: &str) -> Ordering {
    a.as_bytes().first().cmp(&b.as_bytes().first()).then_with(|| a.cmp(b))
}

/// Normalizes and sorts keys, keeping the last entry for each.
pub(super) fn sorted_fields<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Vec<Field> {
    let normalized = |key: Arc<str>| if key.is_ascii() { key } else { normalize(&key).as_ref().into() };
    let mut entries: Vec<Field> =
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
