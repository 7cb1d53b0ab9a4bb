//! Works out the cost of a search beforehand, since `regex` cannot be stopped halfway.
//!
//! One search takes the length of the text times the size of the pattern at worst, and finding all matches may
//! read the rest of the text for each. A lazy DFA makes the same searches here, a byte at a time.

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;

use super::super::Host;
use crate::language::value::Error;

/// The length below which a search is too cheap to count.
pub(super) const SHORT_TEXT: usize = 1024;

const BYTES_FOR_A_STEP: usize = 16;
const BYTES_BETWEEN_CHARGES: usize = 1024;
const CACHE_BYTES: usize = 2 << 20;

/// A lazy DFA for one pattern, which counts the bytes that its searches read.
pub(super) struct Meter {
    dfa: DFA,
    /// The cost of reading one byte. Each group may have a candidate match, which holds the offsets of all groups.
    byte_weight: usize,
}

impl Meter {
    /// A meter for the pattern `translated`, which has `groups` groups. `None` if no DFA can be built for it.
    pub fn new(translated: &str, groups: usize) -> Option<Self> {
        let config = DFA::config().cache_capacity(CACHE_BYTES).skip_cache_capacity_check(true);
        let captures = thompson::Config::new().which_captures(thompson::WhichCaptures::None);
        let dfa = DFA::builder().configure(config).thompson(captures).build(translated).ok()?;
        Some(Self { dfa, byte_weight: 1 + groups * groups / 16 })
    }

    /// Spends the steps for finding up to `matches` matches.
    pub fn charge(&self, text: &str, matches: usize, host: &dyn Host) -> Result<(), Error> {
        let mut cache = self.dfa.create_cache();
        let mut read = 0_usize;
        let mut paid = 0;
        let mut start = 0;
        let mut pay = |read: usize, cache: &Cache| {
            // A state takes about as many bytes as it has candidates, and each costs a few bytes' work to find.
            let states = cache.clear_count() * CACHE_BYTES;
            let due = (read.saturating_mul(self.byte_weight) / BYTES_FOR_A_STEP).saturating_add(states / 4);
            host.spend((due - std::mem::replace(&mut paid, due)) as u64)
        };
        for _ in 0..matches {
            let mut state = self.dfa.start_state_forward(&mut cache, &Input::new(text).range(start..)).ok();
            let mut end = None;
            for (offset, &byte) in text.as_bytes().iter().enumerate().skip(start) {
                state = state.and_then(|state| self.dfa.next_state(&mut cache, state, byte).ok());
                let Some(state) = state.filter(|state| !state.is_dead()) else { break };
                // A match shows one byte late.
                end = if state.is_match() { Some(offset) } else { end };
                read += 1;
                if read.is_multiple_of(BYTES_BETWEEN_CHARGES) {
                    pay(read, &cache)?;
                }
            }
            let last = state.and_then(|state| self.dfa.next_eoi_state(&mut cache, state).ok());
            match end {
                Some(end) if !last.is_some_and(|last| last.is_match()) => start = end.max(start + 1),
                _ => break,
            }
        }
        pay(read, &cache)
    }
}
