//! Finds the texts that may equal a given one, without comparing it with each.
//!
//! Two texts with gaps can be equal only if the known start of one begins the other's, and likewise for their ends.
//! So the index looks a text up by its start and by its end, and gives the smaller of the two answers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::Text;

/// An index of texts, each under a number that the caller has chosen.
#[derive(Default)]
pub(crate) struct TextIndex {
    by_start: AffixIndex,
    /// The texts by their ends, which are spelled backwards.
    by_end: AffixIndex,
}

/// The numbers of the texts, by their known start or by their known end.
#[derive(Default)]
struct AffixIndex {
    /// The texts that are wholly known.
    known: BTreeMap<Vec<u8>, Vec<usize>>,
    /// The texts that have a gap.
    with_gaps: BTreeMap<Vec<u8>, Vec<usize>>,
    /// The lengths of the keys of `with_gaps`.
    lengths: BTreeSet<usize>,
}

/// The bytes of `text` in reverse order.
fn backwards(text: &str) -> Vec<u8> {
    text.bytes().rev().collect()
}

impl TextIndex {
    /// Adds `text` under `number`, by which [`Self::candidates`] refers to it.
    pub fn add(&mut self, text: &Text, number: usize) {
        self.by_start.add(text.start().into(), text.has_gaps(), number);
        self.by_end.add(backwards(text.end()), text.has_gaps(), number);
    }

    /// The numbers of all texts that may equal `text`, and maybe of some more. They are sorted, and each is there once.
    pub fn candidates(&self, text: &Text) -> Vec<usize> {
        let end = backwards(text.end());
        let mut by_start = self.by_start.matching(text.start().as_bytes(), text.has_gaps());
        let mut by_end = self.by_end.matching(&end, text.has_gaps());
        // Taking from both in turn costs only as much as the shorter answer.
        let mut found_by_start = Vec::new();
        let mut found_by_end = Vec::new();
        let mut numbers = loop {
            let Some(next) = by_start.next() else { break found_by_start };
            found_by_start.push(next);
            let Some(next) = by_end.next() else { break found_by_end };
            found_by_end.push(next);
        };
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

impl AffixIndex {
    fn add(&mut self, key: Vec<u8>, has_gaps: bool, number: usize) {
        if has_gaps {
            self.lengths.insert(key.len());
        }
        let texts = if has_gaps { &mut self.with_gaps } else { &mut self.known };
        texts.entry(key).or_default().push(number);
    }

    /// The numbers of the texts that agree, at this end, with a text whose known part here is `key`.
    fn matching<'s>(&'s self, key: &'s [u8], has_gaps: bool) -> impl Iterator<Item = usize> {
        let shorter =
            self.lengths.range(..key.len()).filter_map(|&length| self.with_gaps.get(&key[..length]));
        // Only a gap can stand for the rest of a longer key.
        let equal_or_longer = move |texts: &'s BTreeMap<Vec<u8>, Vec<usize>>| {
            let later = texts.range::<[u8], _>((Bound::Included(key), Bound::Unbounded));
            let matching = later
                .take_while(move |(other, _)| if has_gaps { other.starts_with(key) } else { *other == key });
            matching.map(|(_, numbers)| numbers)
        };
        shorter.chain(equal_or_longer(&self.known)).chain(equal_or_longer(&self.with_gaps)).flatten().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_text(random: &mut fastrand::Rng) -> Text {
        let part = |random: &mut fastrand::Rng| match random.choice(["a", "b", "ab", "é", "*"]).unwrap() {
            "*" => Text::unknown(),
            known => known.into(),
        };
        (0..random.usize(..5)).fold(Text::default(), |text, _| text.then(part(random)))
    }

    #[test]
    fn no_text_that_may_be_equal_is_missed() {
        let mut random = fastrand::Rng::with_seed(1);
        let texts: Vec<Text> = (0..300).map(|_| random_text(&mut random)).collect();
        let mut index = TextIndex::default();
        for (number, text) in texts.iter().enumerate() {
            index.add(text, number);
        }
        for wanted in &texts {
            let candidates = index.candidates(wanted);
            for (number, text) in texts.iter().enumerate().filter(|(_, text)| text.may_equal(wanted)) {
                assert!(candidates.contains(&number), "{text} may equal {wanted}");
            }
        }
    }

    #[test]
    fn a_start_that_all_texts_share_does_not_make_them_all_candidates() {
        let name =
            |number: usize| Text::from("env:/").then(Text::unknown()).then(format!("/{number}.tfstate"));
        let mut index = TextIndex::default();
        for number in 0..100 {
            index.add(&name(number), number);
        }
        assert_eq!(index.candidates(&name(7)), [7]);
        assert_eq!(index.candidates(&"env:/dev/7.tfstate".into()), [7]);
    }
}
