//! Finds the repeats in the input, by hash chains and lazy matching with the parameters of Go's level 6.

const WINDOW: usize = 1 << 15;
const MIN_LENGTH: usize = 4;
const MAX_LENGTH: usize = 258;
/// A repeat this long is taken without a look at the next position.
const TAKE_AT_ONCE: usize = 16;
/// A repeat this long ends the search for a longer one.
const LONG_ENOUGH: usize = 128;
const MAX_CANDIDATES: usize = 128;
/// The shortest repeat is not worth a greater distance.
const MAX_DISTANCE_OF_SHORTEST: usize = 4096;
const TOKENS_PER_BLOCK: usize = 1 << 14;
const HASH_BITS: u32 = 17;

/// A piece of the input: one byte, or a repeat of `length` bytes from `distance` bytes earlier.
#[derive(Clone, Copy)]
pub(super) enum Token {
    Literal(u8),
    Repeat { length: usize, distance: usize },
}

impl Token {
    fn length(self) -> usize {
        match self {
            Token::Literal(_) => 1,
            Token::Repeat { length, .. } => length,
        }
    }
}

/// Calls `write` with each block's tokens, and with its input if that is still in the buffer.
pub(super) fn for_each_block(data: &[u8], mut write: impl FnMut(&[Token], Option<&[u8]>)) {
    let mut matcher =
        Matcher { data, buffer_start: 0, latest: vec![None; 1 << HASH_BITS], earlier: vec![None; WINDOW] };
    let mut tokens = Vec::new();
    let mut block_start = 0;
    let mut position = 0;
    let mut current = matcher.longest_repeat(0);
    while position < data.len() {
        let next = if current.is_none_or(|repeat| repeat.length() < TAKE_AT_ONCE) {
            matcher.longest_repeat(position + 1)
        } else {
            matcher.advance_to(position + 1);
            None
        };
        let repeat = current.filter(|repeat| next.is_none_or(|next| next.length() <= repeat.length()));
        let token = repeat.unwrap_or(Token::Literal(data[position]));
        let end = position + token.length();
        for inside in position + 2..end {
            matcher.insert(inside);
        }
        tokens.push(token);
        if tokens.len() == TOKENS_PER_BLOCK || end == data.len() {
            write(&tokens, (block_start >= matcher.buffer_start).then(|| &data[block_start..end]));
            tokens.clear();
            block_start = end;
        }
        current = if repeat.is_some() { matcher.longest_repeat(end) } else { next };
        position = end;
    }
}

/// An index of the positions seen so far, by the hash of their next four bytes.
struct Matcher<'a> {
    data: &'a [u8],
    /// The start of the input that Go would still have. It keeps two windows, and drops the older near their end.
    buffer_start: usize,
    /// For each hash, the last position that had it.
    latest: Vec<Option<u32>>,
    /// For each position within the window, the one before it with the same hash.
    earlier: Vec<Option<u32>>,
}

impl Matcher<'_> {
    /// Records `position`, and returns the last one with the same hash.
    fn insert(&mut self, position: usize) -> Option<u32> {
        let word = u32::from_be_bytes(*self.data.get(position..)?.first_chunk()?);
        let hash = word.wrapping_mul(0x1e35_a7bd) >> (32 - HASH_BITS);
        let previous = self.latest[hash as usize].replace(position as u32);
        self.earlier[position % WINDOW] = previous;
        previous
    }

    /// Moves the buffer on if `position` is near its end, and then does the same as [`Self::insert`].
    fn advance_to(&mut self, position: usize) -> Option<u32> {
        let buffer_end = self.buffer_start + 2 * WINDOW;
        if position + MIN_LENGTH + MAX_LENGTH > buffer_end && buffer_end < self.data.len() {
            self.buffer_start += WINDOW;
        }
        self.insert(position)
    }

    /// Advances to `position`, and finds the longest repeat that starts there.
    fn longest_repeat(&mut self, position: usize) -> Option<Token> {
        let first = self.advance_to(position)? as usize;
        let oldest = position.saturating_sub(WINDOW).max(self.buffer_start);
        let ahead = &self.data[position..self.data.len().min(position + MAX_LENGTH)];
        let chain = std::iter::successors(Some(first), |&candidate| {
            self.earlier[candidate % WINDOW]
                .map(|earlier| earlier as usize)
                .filter(|_| candidate + WINDOW > position)
        });
        let mut best: Option<Token> = None;
        for candidate in chain.take_while(|&candidate| candidate >= oldest).take(MAX_CANDIDATES) {
            let length = ahead.iter().zip(&self.data[candidate..]).take_while(|(a, b)| a == b).count();
            let distance = position - candidate;
            let worthwhile =
                length > MIN_LENGTH || (length == MIN_LENGTH && distance <= MAX_DISTANCE_OF_SHORTEST);
            if worthwhile && best.is_none_or(|best| length > best.length()) {
                best = Some(Token::Repeat { length, distance });
                if length >= LONG_ENOUGH.min(ahead.len()) {
                    break;
                }
            }
        }
        best
    }
}
