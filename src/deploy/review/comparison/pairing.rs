//! Which change of a new plan is which change of the review.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::Allowance;
use crate::analysis::terraform::address;
use crate::deploy::review::Sealer;
use crate::deploy::review::changes::ResourceChange;
use crate::deploy::review::raw::RawChange;
use crate::deploy::review::seal::{Seal, identity_digest};

/// A change of the review.
#[derive(Clone, Copy)]
pub(super) struct Reviewed<'a> {
    pub change: &'a ResourceChange,
    pub seal: &'a Seal,
}

impl<'a> Reviewed<'a> {
    pub fn all(changes: &'a [ResourceChange], seals: &'a [Seal]) -> Vec<Self> {
        changes.iter().zip(seals).map(|(change, seal)| Self { change, seal }).collect()
    }
}

pub(super) enum Pair<'a> {
    /// On a retry, a reviewed change may be paired with a deposed object as well as with the current one.
    Both(Reviewed<'a>, &'a RawChange),
    New(&'a RawChange),
    /// A new change of a resource whose keys the review hid.
    NewAmongHidden(&'a RawChange),
    Missing(Reviewed<'a>),
}

/// The reviewed changes in their order, and then the new ones.
pub(super) fn pair_up<'a>(
    reviewed: &[Reviewed<'a>],
    now: &'a [RawChange],
    allowed: &Allowance,
    sealer: &Sealer,
) -> Vec<Pair<'a>> {
    let mut finder = Finder::new(reviewed, sealer);
    let mut partners = vec![Vec::new(); reviewed.len()];
    let mut new = Vec::new();
    // The changes that no visible address fits, by their address with all keys hidden.
    let mut unnamed = BTreeMap::<String, Vec<&RawChange>>::new();
    for change in now {
        match finder.by_name(change, allowed) {
            Some(index) => partners[index].push(change),
            None => unnamed.entry(with_hidden_keys(identity_of_current(change))).or_default().push(change),
        }
    }
    for (name, changes) in unnamed {
        let Some(candidates) = finder.hidden.get(&name) else {
            new.extend(changes.into_iter().map(Pair::New));
            continue;
        };
        for (change, found) in changes.iter().copied().zip(finder.among_hidden(candidates, &changes, allowed))
        {
            match found {
                Some(index) => partners[index].push(change),
                None => new.push(Pair::NewAmongHidden(change)),
            }
        }
    }
    let mut pairs = Vec::new();
    for (reviewed, partners) in reviewed.iter().zip(partners) {
        if partners.is_empty() {
            pairs.push(Pair::Missing(*reviewed));
        }
        pairs.extend(partners.into_iter().map(|now| Pair::Both(*reviewed, now)));
    }
    pairs.extend(new);
    pairs
}

struct Finder<'r, 'a> {
    reviewed: &'r [Reviewed<'a>],
    sealer: &'r Sealer,
    /// The changes whose identity is shown, and that have no partner yet. An action may run twice for one event.
    waiting: FxHashMap<&'a str, VecDeque<usize>>,
    /// The same, with or without a partner.
    shown: FxHashMap<&'a str, usize>,
    /// The other changes, by their identity with all keys hidden.
    hidden: FxHashMap<String, Vec<usize>>,
}

impl<'r, 'a> Finder<'r, 'a> {
    fn new(reviewed: &'r [Reviewed<'a>], sealer: &'r Sealer) -> Self {
        let mut finder = Self {
            reviewed,
            sealer,
            waiting: FxHashMap::default(),
            shown: FxHashMap::default(),
            hidden: FxHashMap::default(),
        };
        for (index, Reviewed { seal, .. }) in reviewed.iter().enumerate() {
            if seal.secret_identity.is_some() {
                let without_deposed =
                    seal.identity.rsplit_once(" (deposed ").filter(|(_, key)| !key.contains('"'));
                let identity = without_deposed.map_or(&*seal.identity, |(address, _)| address);
                finder.hidden.entry(with_hidden_keys(identity.to_owned())).or_default().push(index);
            } else {
                finder.waiting.entry(&seal.identity).or_default().push_back(index);
                finder.shown.insert(&seal.identity, index);
            }
        }
        finder
    }

    fn by_name(&mut self, change: &RawChange, allowed: &Allowance) -> Option<usize> {
        match self.waiting.get_mut(&*change.identity()) {
            Some(waiting) => waiting.pop_front(),
            None if allowed.is_retry && change.deposed.is_some() => self.shown.get(&*change.address).copied(),
            None => None,
        }
    }

    /// Plans list their changes in one order, so each search goes on where the last one ended.
    fn among_hidden(
        &self,
        candidates: &[usize],
        changes: &[&RawChange],
        allowed: &Allowance,
    ) -> Vec<Option<usize>> {
        // The identities of these pairs are checked along with their other secrets.
        if candidates.len() == changes.len() && !allowed.is_retry {
            return candidates.iter().copied().map(Some).collect();
        }
        let mut rest = candidates;
        let find = |change: &&RawChange| {
            let is_it = |index: &usize| {
                self.has_identity(*index, &change.identity())
                    || allowed.is_retry
                        && change.deposed.is_some()
                        && self.has_identity(*index, &change.address)
            };
            rest = &rest[rest.iter().position(is_it).unwrap_or(rest.len())..];
            rest.first().copied()
        };
        changes.iter().map(find).collect()
    }

    fn has_identity(&self, index: usize, identity: &str) -> bool {
        let seal = self.reviewed[index].seal.secret_identity.as_ref();
        seal.is_some_and(|seal| self.sealer.is_seal_of(seal, &identity_digest(identity, self.sealer)))
    }
}

/// The identity of a change, or for a deposed object that of its resource.
fn identity_of_current(change: &RawChange) -> String {
    if change.deposed.is_some() { change.address.clone() } else { change.identity() }
}

fn with_hidden_keys(identity: String) -> String {
    address::with_string_keys(&identity, |_| String::new())
}
