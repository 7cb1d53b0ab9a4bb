//! Finds any of a growing set of byte strings in a text.
//!
//! An automaton would have to be built anew for each stack that adds a secret, and takes tens of bytes for each byte.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use rustc_hash::FxHashSet;

/// The length of the shortest string that can be added.
pub(super) const SHORTEST: usize = 8;

/// A longer string is kept in pieces of this length, which bounds the work at each offset of a text.
const LONGEST_PIECE: usize = 256;

/// A set of byte strings to search for.
#[derive(Clone, Default)]
pub(super) struct SecretIndex {
    pieces: BTreeSet<Box<[u8]>>,
    /// The first bytes of each piece, by which most offsets of a text are passed over.
    starts: FxHashSet<u64>,
}

impl SecretIndex {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Adds a string to search for. One that is shorter than [`SHORTEST`] is ignored.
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

    /// The ranges of `text` that the strings cover, in order. Matches that overlap are joined.
    pub fn find_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.is_empty() {
            return found;
        }
        for (offset, start) in text.array_windows::<SHORTEST>().enumerate() {
            if !self.starts.contains(&u64::from_le_bytes(*start)) {
                continue;
            }
            let Some(length) = self.longest_at_start_of(&text[offset..]) else { continue };
            let end = offset + length;
            match found.last_mut() {
                Some(last) if end <= last.end => {}
                Some(last) if offset < last.end => last.end = end,
                _ => found.push(offset..end),
            }
        }
        found
    }

    /// The length of the longest piece that `text` starts with.
    ///
    /// Such a piece sorts at or before the text, and every piece between the two starts with it too. So if the nearest
    /// piece before the text does not match, the text is cut to what the two share, and looked up again.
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
