//! The shared storage behind sequences and mappings.

use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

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
    /// Only for [`Fields`]. If there is one, `elements` are the changes to it.
    base: Option<Box<Base>>,
}

/// A wide object that many others differ from in a few keys, as when each stack adds to a table.
#[derive(Debug)]
struct Base {
    fields: Fields,
    /// The number of entries with the changes.
    count: usize,
    /// Those entries, once anything has needed them in a row.
    whole: OnceLock<Vec<Entry>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) weight: usize,
    pub(super) depth: usize,
    pub(super) holds_unknown: bool,
}

impl Size {
    /// An empty collection still carries its element type, which can be large.
    fn of<'a>(element_type: &Type, elements: impl ExactSizeIterator<Item = (usize, &'a Value)>) -> Size {
        if elements.len() == 0 {
            return Size {
                weight: element_type.weight(),
                depth: element_type.depth() + 1,
                holds_unknown: false,
            };
        }
        elements.fold(Size { weight: 0, depth: 1, holds_unknown: false }, |size, (key_length, value)| Size {
            weight: size.weight.saturating_add(key_length).saturating_add(value.weight()),
            depth: size.depth.max(value.depth() + 1),
            holds_unknown: size.holds_unknown | value.holds_unknown(),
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

    /// Whether both have one element type and length, and each pair of elements is `alike`.
    pub(super) fn matches(&self, other: &Self, alike: impl Fn(&T, &T) -> bool) -> bool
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
    pub(super) fn new(element_type: Type, elements: Vec<Entry>) -> Self {
        debug_assert!(elements.is_sorted_by(|a, b| a.0 < b.0));
        let size = Size::of(&element_type, elements.iter().map(|(key, value)| (key.len(), value)));
        Self(Arc::new(Contents { elements, element_type, size, base: None }))
    }

    /// `changes` are arranged.
    pub(super) fn over(base: &Fields, changes: Vec<Entry>) -> Self {
        const FEWEST_TO_SHARE: usize = 64;
        // A base has no base, so that a lookup takes two searches at most.
        if base.len() < FEWEST_TO_SHARE.max(changes.len()) || base.0.base.is_some() {
            return Self::new(Type::Dynamic, joined(base, &changes));
        }
        let (mut size, mut count) = (base.size(), base.len());
        for (key, value) in &changes {
            let old = base.get(key);
            count += usize::from(old.is_none());
            size.weight -= old.map_or(0, |old| key.len() + old.weight());
            size.weight = size.weight.saturating_add(key.len()).saturating_add(value.weight());
            size.depth = size.depth.max(value.depth() + 1);
            size.holds_unknown |= value.holds_unknown();
        }
        let base = Some(Box::new(Base { fields: base.clone(), count, whole: OnceLock::new() }));
        Self(Arc::new(Contents { elements: changes, element_type: Type::Dynamic, size, base }))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.base.as_ref().map_or(self.0.elements.len(), |base| base.count)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        // Most candidates differ in length, which is far cheaper to see than their order.
        const FEW: usize = 32;
        let own = &self.0.elements;
        let index = match own.len() {
            ..=FEW => own.iter().position(|(candidate, _)| **candidate == *key),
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
    type Target = [Entry];

    #[inline]
    fn deref(&self) -> &[Entry] {
        match &self.0.base {
            None => &self.0.elements,
            Some(base) => base.whole.get_or_init(|| joined(&base.fields, &self.0.elements)),
        }
    }
}

impl<T: PartialEq> PartialEq for Collection<T>
where
    Self: Deref<Target = [T]>,
{
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.matches(other, T::eq)
    }
}

/// The entries of both, which are arranged. Those of `changes` win.
fn joined(base: &[Entry], changes: &[Entry]) -> Vec<Entry> {
    let mut whole = Vec::with_capacity(base.len() + changes.len());
    let mut rest = base.iter().peekable();
    for change in changes {
        whole.extend(std::iter::from_fn(|| rest.next_if(|(key, _)| *key < change.0)).cloned());
        rest.next_if(|(key, _)| *key == change.0);
        whole.push(change.clone());
    }
    whole.extend(rest.cloned());
    whole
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
