//! Finds out which entry of an old list is which entry of a new one.
//!
//! Entries are paired if they are equal, else if they have the same name, else if they are much alike. Their positions
//! alone never pair two rules, since that would show one turning into its neighbour.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use rustc_hash::{FxHashMap, FxHashSet};
use similar::DiffTag;

use crate::analysis::terraform::PlanValue;
use crate::base::files::line_edits;

/// The attributes that name an entry, the best first.
const NAME_KEYS: [&str; 12] = [
    "Sid",
    "name",
    "Name",
    "key",
    "Key",
    "device_name",
    "rule_name",
    "origin_id",
    "path_pattern",
    "id",
    "Id",
    "ID",
];
const LONGEST_NAME: usize = 100;
/// The share of their values that two entries without a name must have in common.
const LEAST_LIKENESS: f64 = 0.65;
/// The most old entries that a new one is compared with for likeness. In a longer list, those are the nearest.
const MOST_CANDIDATES: usize = 64;

/// The attribute that tells an entry from the others of its list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::deploy::review) struct EntryName {
    pub key: &'static str,
    pub value: String,
}

impl EntryName {
    /// Whether a reader needs no more to judge a change of the entry. A statement's name does not tell its effect.
    pub(super) fn says_enough(&self) -> bool {
        self.key != "Sid"
    }
}

/// An entry that is in the old list, in the new one, or in both.
pub(super) struct Pairing {
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub name: Option<EntryName>,
    /// Whether the entry has changed places with other entries.
    pub is_moved: bool,
}

/// Every entry of both lists, in the order of the new one, with those that are gone where they were.
pub(super) fn align(old: &[PlanValue], new: &[PlanValue]) -> Vec<Pairing> {
    let mut alignment = Alignment { old: ListSide::new(old), new: ListSide::new(new) };
    alignment.pair_equal_in_order();
    alignment.pair_by(|side, index| Some(side.fingerprints[index]));
    alignment.pair_by(|side, index| side.names[index].clone());
    alignment.pair_alike();
    alignment.pair_texts_by_position();
    alignment.pairings()
}

/// One of the two lists.
struct ListSide<'v> {
    entries: &'v [PlanValue],
    fingerprints: Vec<[u8; 8]>,
    names: Vec<Option<EntryName>>,
    /// The index of the same entry in the other list.
    partners: Vec<Option<usize>>,
    /// For each entry, how many of those before it are equal and in order in both lists. Entries with the same number
    /// lie in the same gap between unchanged entries.
    gaps: Vec<usize>,
}

impl<'v> ListSide<'v> {
    fn new(entries: &'v [PlanValue]) -> Self {
        Self {
            entries,
            fingerprints: entries.iter().map(|entry| fingerprint(entry).to_le_bytes()).collect(),
            names: names(entries),
            partners: vec![None; entries.len()],
            gaps: Vec::new(),
        }
    }

    /// The indices of the entries that have no partner yet.
    fn unpaired(&self) -> Vec<usize> {
        (0..self.entries.len()).filter(|index| self.partners[*index].is_none()).collect()
    }

    /// Fills in [`Self::gaps`] from the partners so far.
    fn count_gaps(&mut self) {
        let mut paired = 0;
        for partner in &self.partners {
            self.gaps.push(paired);
            paired += usize::from(partner.is_some());
        }
    }
}

/// Two lists while their entries are being paired.
struct Alignment<'v> {
    old: ListSide<'v>,
    new: ListSide<'v>,
}

impl Alignment<'_> {
    fn pair(&mut self, old: usize, new: usize) {
        self.old.partners[old] = Some(new);
        self.new.partners[new] = Some(old);
    }

    /// Pairs the equal entries that keep their order, as a diff of lines would.
    fn pair_equal_in_order(&mut self) {
        for edit in line_edits(&self.old.fingerprints, &self.new.fingerprints) {
            if edit.tag() == DiffTag::Equal {
                for (old, new) in edit.old_range().zip(edit.new_range()) {
                    self.pair(old, new);
                }
            }
        }
        self.old.count_gaps();
        self.new.count_gaps();
    }

    /// Pairs the entries that are left and have the same key, in order.
    fn pair_by<K: Hash + Eq>(&mut self, key_of: impl Fn(&ListSide, usize) -> Option<K>) {
        let mut waiting = FxHashMap::<K, VecDeque<usize>>::default();
        for old in self.old.unpaired() {
            if let Some(key) = key_of(&self.old, old) {
                waiting.entry(key).or_default().push_back(old);
            }
        }
        for new in self.new.unpaired() {
            if let Some(old) = key_of(&self.new, new).and_then(|key| waiting.get_mut(&key)?.pop_front()) {
                self.pair(old, new);
            }
        }
    }

    /// Pairs the entries that are left and share most of their values, the most alike first.
    fn pair_alike(&mut self) {
        let with_leaves = |side: &ListSide| -> Vec<_> {
            let unpaired = side.unpaired().into_iter().map(|index| (index, leaves(&side.entries[index])));
            unpaired.filter(|(_, leaves)| !leaves.is_empty()).collect()
        };
        let old_entries = with_leaves(&self.old);
        let new_entries = with_leaves(&self.new);
        let mut candidates = Vec::new();
        for (rank, (new, new_leaves)) in new_entries.iter().enumerate() {
            let first = rank
                .saturating_sub(MOST_CANDIDATES / 2)
                .min(old_entries.len().saturating_sub(MOST_CANDIDATES));
            for (old, old_leaves) in old_entries.iter().skip(first).take(MOST_CANDIDATES) {
                let likeness = likeness(old_leaves, new_leaves);
                if likeness >= LEAST_LIKENESS && !self.have_other_names(*old, *new) {
                    candidates.push((likeness, *old, *new));
                }
            }
        }
        candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
        for (_, old, new) in candidates {
            if self.old.partners[old].is_none() && self.new.partners[new].is_none() {
                self.pair(old, new);
            }
        }
        // The only block of its kind is the same block, however much of it changes.
        if let ([PlanValue::Object(_)], [PlanValue::Object(_)]) = (self.old.entries, self.new.entries)
            && !self.have_other_names(0, 0)
        {
            self.pair(0, 0);
        }
    }

    /// Whether both entries have a name, and not the same one.
    fn have_other_names(&self, old: usize, new: usize) -> bool {
        match (&self.old.names[old], &self.new.names[new]) {
            (Some(old), Some(new)) => old != new,
            _ => false,
        }
    }

    /// Pairs a long text with the one that takes its place, and any entry with a hidden or unknown one there.
    fn pair_texts_by_position(&mut self) {
        const SHORTEST_TEXT: usize = 100;
        self.pair_by(|side, index| {
            let text = side.entries[index].as_str()?;
            (text.contains('\n') || text.len() >= SHORTEST_TEXT).then_some(side.gaps[index])
        });
        let is_opaque = |entry: &PlanValue| matches!(entry, PlanValue::Sensitive(_) | PlanValue::Unknown);
        let gaps_with_opaque: FxHashSet<_> = [&self.old, &self.new]
            .into_iter()
            .flat_map(|side| side.entries.iter().zip(&side.gaps))
            .filter(|(entry, _)| is_opaque(entry))
            .map(|(_, gap)| *gap)
            .collect();
        self.pair_by(|side, index| {
            let entry = &side.entries[index];
            let is_plain = is_opaque(entry) || entry.parts().next().is_none();
            Some(side.gaps[index]).filter(|gap| is_plain && gaps_with_opaque.contains(gap))
        });
    }

    /// The result of [`align`], once all entries that belong together are paired.
    fn pairings(&self) -> Vec<Pairing> {
        let mut pairings = Vec::new();
        let mut removed = self.old.unpaired().into_iter().peekable();
        let removal = |old: usize| Pairing {
            old: Some(old),
            new: None,
            name: self.old.names[old].clone(),
            is_moved: false,
        };
        let mut last_in_place = None;
        for (new, partner) in self.new.partners.iter().copied().enumerate() {
            let gap = self.new.gaps[new];
            let stays = partner.is_some_and(|old| self.old.gaps[old] == gap && Some(old) > last_in_place);
            if stays {
                last_in_place = partner;
            }
            while let Some(old) = removed.next_if(|old| self.old.gaps[*old] <= gap) {
                pairings.push(removal(old));
            }
            let name = self.new.names[new].clone().or_else(|| self.old.names[partner?].clone());
            pairings.push(Pairing {
                old: partner,
                new: Some(new),
                name,
                is_moved: partner.is_some() && !stays,
            });
        }
        pairings.extend(removed.map(removal));
        pairings
    }
}

/// A hash that is the same in every run. Entries that it pairs are still compared in full.
pub(in crate::deploy::review) fn fingerprint(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The name of each entry that has one of its own.
fn names(entries: &[PlanValue]) -> Vec<Option<EntryName>> {
    let name_of = |entry: &PlanValue| {
        NAME_KEYS.into_iter().find_map(|key| {
            let value = entry.get(key).as_str().filter(|value| (1..=LONGEST_NAME).contains(&value.len()))?;
            Some(EntryName { key, value: value.to_owned() })
        })
    };
    let names: Vec<_> = entries.iter().map(name_of).collect();
    let mut uses = FxHashMap::<&EntryName, usize>::default();
    for name in names.iter().flatten() {
        *uses.entry(name).or_default() += 1;
    }
    names.iter().map(|name| name.clone().filter(|name| uses[name] == 1)).collect()
}

/// A hash for each value inside an entry that says something, with the keys that lead to it.
fn leaves(entry: &PlanValue) -> FxHashSet<u64> {
    fn collect(value: &PlanValue, path: u64, leaves: &mut FxHashSet<u64>) {
        match value {
            PlanValue::Object(entries) => {
                for (key, value) in entries {
                    collect(value, fingerprint(&(path, key)), leaves);
                }
            }
            PlanValue::List(items) => {
                for item in items {
                    collect(item, path, leaves);
                }
            }
            PlanValue::Unknown | PlanValue::Bool(false) => {}
            _ if value.is_empty() => {}
            _ => _ = leaves.insert(fingerprint(&(path, value.unmarked()))),
        }
    }
    let mut leaves = FxHashSet::default();
    if matches!(entry, PlanValue::Object(_) | PlanValue::List(_)) {
        collect(entry, 0, &mut leaves);
    }
    leaves
}

/// The share of their values that two entries have in common, from 0 to 1.
fn likeness(one: &FxHashSet<u64>, other: &FxHashSet<u64>) -> f64 {
    2.0 * one.intersection(other).count() as f64 / (one.len() + other.len()) as f64
}
