//! Finds out which change of a new plan belongs to which change of the review.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::Tolerance;
use crate::analysis::terraform::address;
use crate::deploy::review::ChangeHasher;
use crate::deploy::review::change_hash::{ChangeHash, identity_digest};
use crate::deploy::review::changes::ResourceChange;
use crate::deploy::review::raw::RawChange;

/// A change of the review.
#[derive(Clone, Copy)]
pub(super) struct ReviewedChange<'a> {
    pub change: &'a ResourceChange,
    pub hash: &'a ChangeHash,
}

impl<'a> ReviewedChange<'a> {
    /// Each of `changes` with its hash.
    pub fn all(changes: &'a [ResourceChange], hashes: &'a [ChangeHash]) -> Vec<Self> {
        changes.iter().zip(hashes).map(|(change, hash)| Self { change, hash }).collect()
    }
}

/// A reviewed change with a new one, or either without a partner.
pub(super) enum ChangePair<'a> {
    /// A reviewed change and a new one. On a retry, a reviewed change may be paired with a deposed object as well as
    /// with the current one.
    Both(ReviewedChange<'a>, &'a RawChange),
    New(&'a RawChange),
    /// A new change of a resource whose keys the review hid.
    NewAmongHidden(&'a RawChange),
    /// A reviewed change that the new plan lacks.
    Missing(ReviewedChange<'a>),
}

/// Pairs the changes by their identities. The result has the reviewed changes in their order, and then the new ones.
///
/// An identity that holds a secret is hidden in the review. Those changes are grouped by their address without its
/// keys, and are told apart within a group by their slow hashes.
pub(super) fn pair_up<'a>(
    reviewed: &[ReviewedChange<'a>],
    now: &'a [RawChange],
    tolerance: &Tolerance,
    hasher: &ChangeHasher,
) -> Vec<ChangePair<'a>> {
    let mut partner_index = PartnerIndex::new(reviewed, hasher);
    let mut partners = vec![Vec::new(); reviewed.len()];
    let mut new = Vec::new();
    // The changes that no visible address matches, by their address with all keys hidden.
    let mut unnamed = BTreeMap::<String, Vec<&RawChange>>::new();
    for change in now {
        match partner_index.by_name(change, tolerance) {
            Some(index) => partners[index].push(change),
            None => unnamed.entry(with_hidden_keys(identity_of_current(change))).or_default().push(change),
        }
    }
    for (name, changes) in unnamed {
        let Some(candidates) = partner_index.hidden.get(&name) else {
            new.extend(changes.into_iter().map(ChangePair::New));
            continue;
        };
        for (change, found) in
            changes.iter().copied().zip(partner_index.among_hidden(candidates, &changes, tolerance))
        {
            match found {
                Some(index) => partners[index].push(change),
                None => new.push(ChangePair::NewAmongHidden(change)),
            }
        }
    }
    let mut pairs = Vec::new();
    for (reviewed, partners) in reviewed.iter().zip(partners) {
        if partners.is_empty() {
            pairs.push(ChangePair::Missing(*reviewed));
        }
        pairs.extend(partners.into_iter().map(|now| ChangePair::Both(*reviewed, now)));
    }
    pairs.extend(new);
    pairs
}

/// The reviewed changes, indexed for finding the partner of a new one. Each number is an index into `reviewed`.
struct PartnerIndex<'r, 'a> {
    reviewed: &'r [ReviewedChange<'a>],
    hasher: &'r ChangeHasher,
    /// The changes whose identity is shown, and that have no partner yet. An action may run twice for one event.
    waiting: FxHashMap<&'a str, VecDeque<usize>>,
    /// The changes whose identity is shown, with or without a partner.
    shown: FxHashMap<&'a str, usize>,
    /// The other changes, by their identity with all keys hidden.
    hidden: FxHashMap<String, Vec<usize>>,
}

impl<'r, 'a> PartnerIndex<'r, 'a> {
    fn new(reviewed: &'r [ReviewedChange<'a>], hasher: &'r ChangeHasher) -> Self {
        let mut partner_index = Self {
            reviewed,
            hasher,
            waiting: FxHashMap::default(),
            shown: FxHashMap::default(),
            hidden: FxHashMap::default(),
        };
        for (index, ReviewedChange { hash, .. }) in reviewed.iter().enumerate() {
            if hash.secret_identity.is_some() {
                let without_deposed =
                    hash.identity.rsplit_once(" (deposed ").filter(|(_, key)| !key.contains('"'));
                let identity = without_deposed.map_or(&*hash.identity, |(address, _)| address);
                partner_index.hidden.entry(with_hidden_keys(identity.to_owned())).or_default().push(index);
            } else {
                partner_index.waiting.entry(&hash.identity).or_default().push_back(index);
                partner_index.shown.insert(&hash.identity, index);
            }
        }
        partner_index
    }

    /// Takes the reviewed change that has the identity of `change`, if that identity is shown.
    fn by_name(&mut self, change: &RawChange, tolerance: &Tolerance) -> Option<usize> {
        match self.waiting.get_mut(&*change.identity()) {
            Some(waiting) => waiting.pop_front(),
            None if tolerance.is_retry && change.deposed.is_some() => {
                self.shown.get(&*change.address).copied()
            }
            None => None,
        }
    }

    /// For each of `changes`, its partner among the `candidates`, whose identities are hidden.
    ///
    /// Plans list their changes in one order, so each search goes on where the last one ended.
    fn among_hidden(
        &self,
        candidates: &[usize],
        changes: &[&RawChange],
        tolerance: &Tolerance,
    ) -> Vec<Option<usize>> {
        // The identities of these pairs are checked along with their other secrets.
        if candidates.len() == changes.len() && !tolerance.is_retry {
            return candidates.iter().copied().map(Some).collect();
        }
        let mut rest = candidates;
        let find = |change: &&RawChange| {
            let is_it = |index: &usize| {
                self.has_identity(*index, &change.identity())
                    || tolerance.is_retry
                        && change.deposed.is_some()
                        && self.has_identity(*index, &change.address)
            };
            rest = &rest[rest.iter().position(is_it).unwrap_or(rest.len())..];
            rest.first().copied()
        };
        changes.iter().map(find).collect()
    }

    /// Whether the hidden identity of the reviewed change at `index` is `identity`. This check is slow.
    fn has_identity(&self, index: usize, identity: &str) -> bool {
        let hash = self.reviewed[index].hash.secret_identity.as_ref();
        hash.is_some_and(|hash| self.hasher.matches_bytes(hash, &identity_digest(identity, self.hasher)))
    }
}

/// The identity of a change, or for a deposed object that of its resource.
fn identity_of_current(change: &RawChange) -> String {
    if change.deposed.is_some() { change.address.clone() } else { change.identity() }
}

/// `identity` with all its string keys emptied, which is the same for all instances of a `for_each`.
fn with_hidden_keys(identity: String) -> String {
    address::with_string_keys(&identity, |_| String::new())
}
