//! Finds any of a growing set of byte strings in a text.
//!
//! An automaton would have to be built anew for each stack that adds a secret, and takes tens of bytes for each byte.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use rustc_hash::FxHashSet;

/// The length of the shortest string that can be added.
pub(super) const SHORTEST: usize = 8;

/// A longer string is kept in pieces of this length, which bounds the work at each place of a text.
const LONGEST_PIECE: usize = 256;

#[derive(Clone, Default)]
pub(super) struct Index {
    pieces: BTreeSet<Box<[u8]>>,
    /// The first bytes of each piece, by which most places of a text are passed over.
    starts: FxHashSet<u64>,
}

impl Index {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn insert(&mut self, string: &[u8]) {
        let last = &string[string.len().saturating_sub(LONGEST_PIECE)..];
        for piece in string.chunks_exact(LONGEST_PIECE).chain([last]) {
            if let Some(start) = piece.first_chunk::<SHORTEST>()
                && !self.pieces.contains(piece)
            {
                self.starts.insert(u64::from_le_bytes(*start));
                self.pieces.insert(piece.into());
            }
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for piece in &other.pieces {
            self.insert(piece);
        }
    }

    /// The longest match at each place of `text` that reaches further than the matches before it.
    pub fn find_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.is_empty() {
            return found;
        }
        for (place, start) in text.array_windows::<SHORTEST>().enumerate() {
            if !self.starts.contains(&u64::from_le_bytes(*start)) {
                continue;
            }
            let Some(length) = self.longest_at_start_of(&text[place..]) else { continue };
            let end = place + length;
            match found.last_mut() {
                Some(last) if end <= last.end => {}
                Some(last) if place < last.end => last.end = end,
                _ => found.push(place..end),
            }
        }
        found
    }

    /// A piece that starts the text sorts before it. So does every piece between the two, which shares that start.
    fn longest_at_start_of(&self, text: &[u8]) -> Option<usize> {
        let mut text = &text[..text.len().min(LONGEST_PIECE)];
        while text.len() >= SHORTEST {
            let nearest =
                self.pieces.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(nearest) {
                return Some(nearest.len());
            }
            let shared = text.iter().zip(nearest).take_while(|(one, other)| one == other).count();
            text = &text[..shared];
        }
        None
    }
}
