//! Writes a DEFLATE block (RFC 1951) in whichever of the three forms is shortest.

use super::huffman::Code;
use super::matcher::Token;

const END_OF_BLOCK: usize = 256;
/// The order in which a dynamic header lists the lengths of the code for code lengths.
const LENGTH_CODE_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A value and its number of bits.
type Bits = (usize, u8);

/// A writer that packs bits into bytes, starting at the least significant bit.
pub(super) struct BitWriter {
    bytes: Vec<u8>,
    pending: usize,
    pending_bits: u8,
}

impl BitWriter {
    /// A writer that appends to `bytes`.
    pub(super) fn after(bytes: Vec<u8>) -> Self {
        Self { bytes, pending: 0, pending_bits: 0 }
    }

    fn write(&mut self, (value, bits): Bits) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += bits;
        while self.pending_bits >= 8 {
            self.bytes.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_bits -= 8;
        }
    }

    /// Writes `data` as an uncompressed block.
    pub(super) fn stored_block(&mut self, data: &[u8]) {
        self.write((0, 3));
        self.stored_data(data);
    }

    /// Writes the empty block that ends the stream.
    pub(super) fn final_block(&mut self) {
        self.write((1, 3));
        self.stored_data(&[]);
    }

    /// Writes the body of an uncompressed block: padding to a whole byte, the length, its complement, and `data`.
    fn stored_data(&mut self, data: &[u8]) {
        self.write((0, (8 - self.pending_bits) % 8));
        self.write((data.len(), 16));
        self.write((data.len() ^ 0xffff, 16));
        self.bytes.extend_from_slice(data);
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// A symbol of a Huffman code, with the extra bits that follow its word.
#[derive(Clone, Copy)]
struct Symbol {
    code: usize,
    extra: Bits,
}

impl Symbol {
    fn plain(code: usize) -> Symbol {
        Symbol { code, extra: (0, 0) }
    }

    /// The symbol for a length or a distance. The leading bit of `value` and `kept` more select the code, counted from
    /// `first_code`, and the other bits are the extra bits.
    fn ranged(first_code: usize, value: usize, kept: u32) -> Symbol {
        let extra = value.checked_ilog2().unwrap_or(0).saturating_sub(kept);
        let code = first_code + ((extra as usize) << kept) + (value >> extra);
        Symbol { code, extra: (value & ((1 << extra) - 1), extra as u8) }
    }

    fn write(self, words: &[Bits], out: &mut BitWriter) {
        out.write(words[self.code]);
        out.write(self.extra);
    }
}

/// The symbols of `token`: a literal, or a length and a distance.
fn token_symbols(token: &Token) -> (Symbol, Option<Symbol>) {
    match *token {
        Token::Literal(byte) => (Symbol::plain(byte.into()), None),
        Token::Repeat { length, distance } => {
            let length = if length == 258 { Symbol::plain(285) } else { Symbol::ranged(257, length - 3, 2) };
            (length, Some(Symbol::ranged(0, distance - 1, 1)))
        }
    }
}

/// The number of times that each code occurs, up to the last one that does.
fn count_codes<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> Vec<usize> {
    let mut counts = Vec::new();
    for symbol in symbols {
        counts.resize(counts.len().max(symbol.code + 1), 0);
        counts[symbol.code] += 1;
    }
    counts
}

/// One way to compress a block: with the fixed codes, or with codes made for the block.
struct CompressedForm {
    /// The size of the header and the codes' words, without the extra bits.
    bits: usize,
    header: Vec<Bits>,
    /// The code for literals and lengths, and the code for distances.
    codes: [Code; 2],
}

/// Writes one block of `tokens` in the shortest form. The uncompressed form is possible only if `input` is given.
pub(super) fn write(tokens: &[Token], input: Option<&[u8]>, out: &mut BitWriter) {
    let pairs: Vec<_> =
        tokens.iter().map(token_symbols).chain([(Symbol::plain(END_OF_BLOCK), None)]).collect();
    let literal_counts = count_codes(pairs.iter().map(|pair| &pair.0));
    let mut distance_counts = count_codes(pairs.iter().flat_map(|pair| &pair.1));
    if distance_counts.is_empty() {
        distance_counts.push(1);
    }

    let dynamic = [Code::for_counts(&literal_counts, 15), Code::for_counts(&distance_counts, 15)];
    let forms = [(vec![(0b010, 3)], fixed_codes()), (dynamic_header(&dynamic), dynamic)];
    let [fixed, dynamic] = forms.map(|(header, codes)| {
        let header_bits: usize = header.iter().map(|&(_, bits)| usize::from(bits)).sum();
        let bits = header_bits + codes[0].cost(&literal_counts) + codes[1].cost(&distance_counts);
        CompressedForm { bits, header, codes }
    });
    let CompressedForm { bits, header, codes } = if dynamic.bits < fixed.bits { dynamic } else { fixed };

    let all = pairs.iter().flat_map(|(first, second)| second.iter().chain([first]));
    let extra_bits: usize = all.map(|symbol| usize::from(symbol.extra.1)).sum();
    if let Some(input) =
        input.filter(|input| input.len() <= 0xffff && (input.len() + 5) * 8 < bits + extra_bits)
    {
        return out.stored_block(input);
    }
    for field in header {
        out.write(field);
    }
    let [literals, distances] = codes.map(|code| code.words());
    for (first, second) in pairs {
        first.write(&literals, out);
        if let Some(distance) = second {
            distance.write(&distances, out);
        }
    }
}

/// The codes for literals and for distances that RFC 1951 defines.
fn fixed_codes() -> [Code; 2] {
    [Code { lengths: [&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]].concat() }, Code { lengths: vec![5; 30] }]
}

/// The header of a block with its own codes, which lists their lengths in a third Huffman code.
fn dynamic_header([literals, distances]: &[Code; 2]) -> Vec<Bits> {
    let runs = run_lengths(&[&literals.lengths[..], &distances.lengths].concat());
    let mut counts = count_codes(runs.iter());
    counts.resize(LENGTH_CODE_ORDER.len(), 0);
    let code = Code::for_counts(&counts, 7);
    let listed = LENGTH_CODE_ORDER.iter().rposition(|&symbol| counts[symbol] > 0).unwrap_or(0).max(3) + 1;

    let mut header = vec![
        (0b100, 3),
        (literals.lengths.len() - 257, 5),
        (distances.lengths.len() - 1, 5),
        (listed - 4, 4),
    ];
    header.extend(LENGTH_CODE_ORDER[..listed].iter().map(|&symbol| (code.lengths[symbol].into(), 3)));
    let words = code.words();
    header.extend(runs.iter().flat_map(|run| [words[run.code], run.extra]));
    header
}

/// The run-length encoding of code lengths: 16 repeats the previous length, and 17 and 18 stand for zeros.
fn run_lengths(lengths: &[u8]) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for run in lengths.chunk_by(|a, b| a == b) {
        let single = Symbol::plain(run[0].into());
        let mut left = run.len();
        while left > 0 {
            let (symbol, covered) = match (single.code, left) {
                (0, 11..) => (Symbol { code: 18, extra: (left.min(138) - 11, 7) }, left.min(138)),
                (0, 3..) => (Symbol { code: 17, extra: (left - 3, 3) }, left),
                (_, 3..) if left < run.len() => {
                    (Symbol { code: 16, extra: (left.min(6) - 3, 2) }, left.min(6))
                }
                _ => (single, 1),
            };
            symbols.push(symbol);
            left -= covered;
        }
    }
    symbols
}
