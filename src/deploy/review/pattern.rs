//! Describes a reviewed value without holding it, so that `apply` can tell whether a later value is the same.
//!
//! A pattern is a tree of hashes, with holes for the parts that are unknown or secret. It says where its secrets are,
//! so it can be checked by a run that knows other secrets than the plan did.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::ChangeHasher;
use super::hasher::{Digest, stored_form};
use super::mask::ValueMasker;
use crate::analysis::terraform::PlanValue;

/// The depth below which a part is taken whole, so that the review's JSON can always be read back.
const DEEPEST: usize = 30;
/// The length above which a list is only compared in order.
const LONGEST_REORDERED_LIST: usize = 300;

/// What a value must be like to be the reviewed one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pattern {
    /// Any value will do.
    Unknown,
    /// A secret. Its digest goes into a slow hash, which is checked afterwards.
    Secret,
    /// The quick hash of a value that holds no secret.
    Known(String),
    List(Vec<Pattern>),
    Object {
        /// The keys, and the values that have no pattern of their own.
        rest: Box<Pattern>,
        /// The other values, by their place among the keys, since a key may be secret too.
        parts: BTreeMap<usize, Pattern>,
    },
}

/// The digests of the secret parts of a value, in the order of its pattern.
pub(super) type SecretParts = Vec<Digest>;

/// Makes the patterns of values.
pub(super) struct PatternMaker<'a> {
    pub mask: ValueMasker<'a>,
    pub hasher: &'a ChangeHasher,
}

impl PatternMaker<'_> {
    /// The pattern of `value`, which is a single hash if no part is unknown or secret.
    pub fn pattern(&self, value: &PlanValue) -> Pattern {
        self.pattern_if_not_plain(value, 0)
            .unwrap_or_else(|| Pattern::Known(stored_form(&self.hasher.digest(value))))
    }

    /// A pattern that can be checked attribute by attribute.
    pub fn detailed_pattern(&self, value: &PlanValue) -> Pattern {
        match value.as_object() {
            Some(entries) => {
                let parts = entries.values().map(|value| self.pattern(value)).enumerate().collect();
                self.object(entries, parts)
            }
            None => self.pattern(value),
        }
    }

    /// The pattern of `value`, or `None` if the value is known throughout and holds no secret.
    fn pattern_if_not_plain(&self, value: &PlanValue, depth: usize) -> Option<Pattern> {
        match value {
            PlanValue::Unknown => Some(Pattern::Unknown),
            PlanValue::Sensitive(inner) => Some(secret_pattern(inner, depth)),
            PlanValue::List(items) if depth < DEEPEST => {
                let patterns: Vec<_> =
                    items.iter().map(|item| self.pattern_if_not_plain(item, depth + 1)).collect();
                if patterns.iter().all(Option::is_none) {
                    return None;
                }
                let known = |item| Pattern::Known(stored_form(&self.hasher.digest(item)));
                let all = patterns
                    .into_iter()
                    .zip(items)
                    .map(|(pattern, item)| pattern.unwrap_or_else(|| known(item)));
                Some(Pattern::List(all.collect()))
            }
            PlanValue::Object(entries) if depth < DEEPEST => {
                let values = entries.values().enumerate();
                let parts: BTreeMap<_, _> = values
                    .filter_map(|(index, value)| Some((index, self.pattern_if_not_plain(value, depth + 1)?)))
                    .collect();
                (!parts.is_empty() || self.has_secret_key(entries)).then(|| self.object(entries, parts))
            }
            _ => (self.mask.value(value) != *value).then_some(Pattern::Secret),
        }
    }

    /// The pattern of an object, of which the values in `parts` have patterns of their own.
    fn object(&self, entries: &BTreeMap<String, PlanValue>, parts: BTreeMap<usize, Pattern>) -> Pattern {
        let rest = if self.has_secret_key(entries) {
            Pattern::Secret
        } else {
            Pattern::Known(stored_form(&digest_of_rest(entries, &parts, self.hasher)))
        };
        Pattern::Object { rest: Box::new(rest), parts }
    }

    fn has_secret_key(&self, entries: &BTreeMap<String, PlanValue>) -> bool {
        entries.keys().any(|key| self.mask.secrets.hide_key(key) != *key)
    }
}

/// The pattern of a value of which all that is known is secret.
fn secret_pattern(value: &PlanValue, depth: usize) -> Pattern {
    match value.unmarked() {
        PlanValue::Unknown => Pattern::Unknown,
        _ if depth >= DEEPEST || !value.has_unknown() => Pattern::Secret,
        PlanValue::Object(entries) => {
            let open = entries.values().enumerate().filter(|(_, value)| value.has_unknown());
            let parts = open.map(|(index, value)| (index, secret_pattern(value, depth + 1))).collect();
            Pattern::Object { rest: Box::new(Pattern::Secret), parts }
        }
        list => Pattern::List(list.parts().map(|item| secret_pattern(item, depth + 1)).collect()),
    }
}

/// The digest of an object's keys, and of those values that have no pattern in `parts`.
fn digest_of_rest(
    entries: &BTreeMap<String, PlanValue>,
    parts: &BTreeMap<usize, Pattern>,
    hasher: &ChangeHasher,
) -> Digest {
    let numbered = entries.iter().enumerate();
    hasher.digest_entries(
        numbered.map(|(index, (key, value))| (key, (!parts.contains_key(&index)).then_some(value))),
    )
}

impl Pattern {
    fn has_unknown(&self) -> bool {
        match self {
            Self::Unknown => true,
            Self::Secret | Self::Known(_) => false,
            Self::List(items) => items.iter().any(Self::has_unknown),
            Self::Object { parts, .. } => parts.values().any(Self::has_unknown),
        }
    }

    fn has_secret(&self) -> bool {
        match self {
            Self::Secret => true,
            Self::Unknown | Self::Known(_) => false,
            Self::List(items) => items.iter().any(Self::has_secret),
            Self::Object { rest, parts } => rest.has_secret() || parts.values().any(Self::has_secret),
        }
    }

    /// Marks as sensitive what the review hid, and all around it where the value now has another shape.
    pub fn hide_secret_parts(&self, value: &mut PlanValue) {
        match (self, &mut *value) {
            _ if !self.has_secret() => {}
            (Self::List(patterns), PlanValue::List(items)) if patterns.len() == items.len() => {
                for (pattern, item) in patterns.iter().zip(items) {
                    pattern.hide_secret_parts(item);
                }
            }
            (Self::Object { rest, parts }, PlanValue::Object(entries)) if !rest.has_secret() => {
                for (index, value) in entries.values_mut().enumerate() {
                    if let Some(pattern) = parts.get(&index) {
                        pattern.hide_secret_parts(value);
                    }
                }
            }
            _ => value.mark_sensitive(&PlanValue::Bool(true)),
        }
    }
}

/// Whether a list that had unknown entries may now be in another order, as a set is once they are known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListOrder {
    Fixed,
    MayChange,
}

/// Matches values against patterns.
#[derive(Clone, Copy)]
pub(super) struct Matcher<'a> {
    pub hasher: &'a ChangeHasher,
    pub order: ListOrder,
}

impl Matcher<'_> {
    /// The digests of the secret parts of `value`, or `None` if its other parts do not match `pattern`.
    pub fn match_value(self, pattern: &Pattern, value: &PlanValue) -> Option<SecretParts> {
        match (pattern, value.unmarked()) {
            (Pattern::Unknown, _) => Some(Vec::new()),
            (Pattern::Secret | Pattern::Known(_), value) => match_digest(pattern, self.hasher.digest(value)),
            (Pattern::List(patterns), PlanValue::List(items)) if patterns.len() == items.len() => {
                ListMatcher { matcher: self, patterns, items, answers: FxHashMap::default() }.match_items()
            }
            (Pattern::Object { .. }, _) => self.match_changed_attributes(pattern, value, &PlanValue::Null),
            _ => None,
        }
    }

    /// Like [`Self::match_value`] for an object, but an attribute may also keep the value that it has in `before`.
    pub fn match_changed_attributes(
        self,
        pattern: &Pattern,
        value: &PlanValue,
        before: &PlanValue,
    ) -> Option<SecretParts> {
        let Pattern::Object { rest, parts } = pattern else { return None };
        let entries = value.unmarked().as_object()?;
        let mut secrets = match_digest(rest, digest_of_rest(entries, parts, self.hasher))?;
        for (index, (key, value)) in entries.iter().enumerate() {
            let Some(pattern) = parts.get(&index) else { continue };
            match self.match_value(pattern, value) {
                Some(more) => secrets.extend(more),
                None if before.as_object()?.get(key)?.equals_unmarked(value) => {}
                None => return None,
            }
        }
        Some(secrets)
    }
}

/// Like [`Matcher::match_value`], for a pattern with no parts and a value that has `digest`.
fn match_digest(pattern: &Pattern, digest: Digest) -> Option<SecretParts> {
    match pattern {
        Pattern::Secret => Some(vec![digest]),
        Pattern::Known(hash) if *hash == stored_form(&digest) => Some(Vec::new()),
        _ => None,
    }
}

/// Finds an entry for each pattern of a list of the same length.
struct ListMatcher<'a> {
    matcher: Matcher<'a>,
    patterns: &'a [Pattern],
    items: &'a [PlanValue],
    /// The results so far, by the index of the pattern and that of the entry.
    answers: FxHashMap<(usize, usize), Option<SecretParts>>,
}

impl ListMatcher<'_> {
    /// Matches the entries in their order, or else in another one that [`Self::reordered`] finds.
    fn match_items(mut self) -> Option<SecretParts> {
        let length = self.items.len();
        let mut pairs: Vec<_> = (0..length).map(|index| (index, index)).collect();
        if !pairs.iter().all(|(pattern, item)| self.matches(*pattern, *item)) {
            pairs = self.reordered()?;
        }
        let parts: Option<Vec<_>> = pairs.iter().map(|pair| self.answers.remove(pair).flatten()).collect();
        Some(parts?.concat())
    }

    /// Whether the entry at `item` matches the pattern at `pattern`. Each pair is compared only once.
    fn matches(&mut self, pattern: usize, item: usize) -> bool {
        let match_value = || self.matcher.match_value(&self.patterns[pattern], &self.items[item]);
        self.answers.entry((pattern, item)).or_insert_with(match_value).is_some()
    }

    /// Pairs each pattern with an entry of a list whose order has changed, as `(pattern, entry)`.
    ///
    /// The entries that were known must keep their order, so each takes the first match after the one before. The
    /// patterns with unknown parts then share out the other entries. One of them may match several entries, so that is
    /// a bipartite matching, which [`Self::assign`] finds by augmenting paths.
    fn reordered(&mut self) -> Option<Vec<(usize, usize)>> {
        let length = self.items.len();
        if self.matcher.order == ListOrder::Fixed || length > LONGEST_REORDERED_LIST {
            return None;
        }
        let (open, known): (Vec<_>, Vec<_>) =
            (0..length).partition(|index| self.patterns[*index].has_unknown());
        let mut owners = vec![None; length];
        let mut next = 0;
        for pattern in known {
            let item = (next..length).find(|item| self.matches(pattern, *item))?;
            owners[item] = Some(pattern);
            next = item + 1;
        }
        let reserved: Vec<_> = owners.iter().map(Option::is_some).collect();
        for pattern in open {
            if !self.assign(pattern, &mut owners, &mut reserved.clone()) {
                return None;
            }
        }
        let mut pairs: Vec<_> = owners.into_iter().flatten().zip(0..).collect();
        pairs.sort_unstable();
        Some(pairs)
    }

    /// Gives `pattern` an entry that has not been `tried`, moving that entry's owner to another if need be.
    fn assign(&mut self, pattern: usize, owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        for item in 0..owners.len() {
            if tried[item] || !self.matches(pattern, item) {
                continue;
            }
            tried[item] = true;
            if owners[item].is_none_or(|owner| self.assign(owner, owners, tried)) {
                owners[item] = Some(pattern);
                return true;
            }
        }
        false
    }
}
