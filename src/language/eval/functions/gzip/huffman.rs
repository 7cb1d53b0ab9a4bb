//! Builds canonical Huffman codes of limited length.

/// A canonical Huffman code, which the lengths of its words define.
pub(super) struct Code {
    /// The length of each symbol's word in bits, or zero for a symbol that is not used.
    pub(super) lengths: Vec<u8>,
}

impl Code {
    /// The best code for symbols that occur `counts` times, with no word longer than `max_length`.
    ///
    /// This is the package-merge algorithm. Each level holds the symbols, and the pairs ("packages") of the level
    /// before, as their count and whether they are a symbol, sorted. A symbol's length is the number of levels in which
    /// it is among the cheapest items that are needed. Ties go as in Go: packages before symbols, and symbols in order.
    pub(super) fn for_counts(counts: &[usize], max_length: usize) -> Code {
        let mut symbols: Vec<usize> = (0..counts.len()).filter(|&symbol| counts[symbol] > 0).collect();
        symbols.sort_by_key(|&symbol| counts[symbol]);
        let leaves = || symbols.iter().map(|&symbol| (counts[symbol], true));

        let mut levels: Vec<Vec<(usize, bool)>> = vec![leaves().collect()];
        while levels.len() < max_length.min(symbols.len().saturating_sub(1)) {
            let packages =
                levels[levels.len() - 1].chunks_exact(2).map(|pair| (pair[0].0 + pair[1].0, false));
            let mut level: Vec<(usize, bool)> = packages.chain(leaves()).collect();
            level.sort_unstable();
            levels.push(level);
        }

        let mut lengths = vec![0; counts.len()];
        let mut needed = (2 * symbols.len()).saturating_sub(2).max(symbols.len());
        for level in levels.iter().rev() {
            let leaves_used = level[..needed].iter().filter(|(_, is_leaf)| *is_leaf).count();
            for &symbol in &symbols[..leaves_used] {
                lengths[symbol] += 1;
            }
            needed = 2 * (needed - leaves_used);
        }
        Code { lengths }
    }

    /// The bits that symbols with these counts take.
    pub(super) fn cost(&self, counts: &[usize]) -> usize {
        self.lengths.iter().zip(counts).map(|(&length, count)| usize::from(length) * count).sum()
    }

    /// Each symbol's bits and their number, reversed as they are written.
    pub(super) fn words(&self) -> Vec<(usize, u8)> {
        let mut words = vec![(0, 0); self.lengths.len()];
        let mut next: usize = 0;
        for length in 1..=15 {
            for symbol in (0..words.len()).filter(|&symbol| self.lengths[symbol] == length) {
                words[symbol] = (next.reverse_bits() >> (usize::BITS - u32::from(length)), length);
                next += 1;
            }
            next *= 2;
        }
        words
    }
}
