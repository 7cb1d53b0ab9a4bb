//! Undoes the encodings that a secret may have in a text, and tells where each decoded byte came from.

use std::ops::Range;

use super::index::SHORTEST;

/// A text, or a part of one, with one encoding undone.
pub(super) struct Decoded {
    pub bytes: Vec<u8>,
    /// Whether it is worth looking for another encoding inside.
    pub may_be_encoded: bool,
    source: SourceMap,
}

/// The way from a decoded byte back to its offset in the encoded text.
enum SourceMap {
    /// Where each byte starts in the encoded text, and where that text ends.
    Offsets(Vec<usize>),
    /// Base64 that starts at this offset.
    Base64(usize),
}

impl Decoded {
    /// The part of the encoded text that spells these bytes.
    pub fn source_of(&self, bytes: Range<usize>) -> Range<usize> {
        match &self.source {
            SourceMap::Offsets(offsets) => offsets[bytes.start]..offsets[bytes.end],
            SourceMap::Base64(start) => start + bytes.start * 4 / 3..start + (bytes.end * 4).div_ceil(3),
        }
    }
}

/// An escape sequence: the character or byte that it stands for, and its own length.
struct Escape {
    meaning: Meaning,
    length: usize,
}

/// The byte or character that an escape stands for.
enum Meaning {
    Byte(u8),
    Character(char),
}

impl Escape {
    fn byte(byte: u8, length: usize) -> Option<Self> {
        Some(Self { meaning: Meaning::Byte(byte), length })
    }

    fn character(code: u32, length: usize) -> Option<Self> {
        Some(Self { meaning: Meaning::Character(char::from_u32(code)?), length })
    }
}

/// Calls `visit` with each way to undo one encoding in `text`: string escapes, URL escapes, doubled quotes or base64.
pub(super) fn for_each_decoding(text: &[u8], visit: &mut dyn FnMut(Decoded)) {
    let holds = |part: &str| memchr::memmem::find(text, part.as_bytes()).is_some();
    if (holds("\\") || holds("$${") || holds("%%{"))
        && let Some(decoded) = unescaped(text, string_escape)
    {
        visit(decoded);
    }
    if holds("%")
        && let Some(decoded) = unescaped(text, percent_escape)
    {
        visit(decoded);
    }
    if holds("+")
        && let Some(decoded) = unescaped(text, query_escape)
    {
        visit(Decoded { may_be_encoded: holds("%"), ..decoded });
    }
    if holds("''")
        && let Some(decoded) = unescaped(text, doubled_quote)
    {
        visit(Decoded { may_be_encoded: false, ..decoded });
    }
    for_each_base64(text, visit);
}

/// `text` with each escape replaced, if it has any.
fn unescaped(text: &[u8], escape_at_start: fn(&[u8]) -> Option<Escape>) -> Option<Decoded> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut offsets = Vec::with_capacity(text.len() + 1);
    let mut offset = 0;
    while offset < text.len() {
        let plain = Escape { meaning: Meaning::Byte(text[offset]), length: 1 };
        let escape = escape_at_start(&text[offset..]).unwrap_or(plain);
        match escape.meaning {
            Meaning::Byte(byte) => bytes.push(byte),
            Meaning::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
        offsets.resize(bytes.len(), offset);
        offset += escape.length;
    }
    offsets.push(text.len());
    (bytes != text).then_some(Decoded { bytes, may_be_encoded: true, source: SourceMap::Offsets(offsets) })
}

/// The escapes of JSON, HCL, Go and YAML's double quotes.
fn string_escape(text: &[u8]) -> Option<Escape> {
    match text {
        [b'\\', b'n', ..] => Escape::byte(b'\n', 2),
        [b'\\', b'r', ..] => Escape::byte(b'\r', 2),
        [b'\\', b't', ..] => Escape::byte(b'\t', 2),
        [b'\\', b'b', ..] => Escape::byte(0x08, 2),
        [b'\\', b'f', ..] => Escape::byte(0x0c, 2),
        [b'\\', b'x', rest @ ..] => Escape::character(hexadecimal(rest, 2)?, 4),
        [b'\\', b'U', rest @ ..] => Escape::character(hexadecimal(rest, 8)?, 10),
        [b'\\', b'u', rest @ ..] => match hexadecimal(rest, 4)? {
            high @ 0xd800..0xdc00 => {
                let low = hexadecimal(rest[4..].strip_prefix(b"\\u")?, 4)?.checked_sub(0xdc00)?;
                Escape::character(0x10000 + ((high - 0xd800) << 10) + low, 12)
            }
            code => Escape::character(code, 6),
        },
        [b'\\', other, ..] if other.is_ascii_punctuation() => Escape::byte(*other, 2),
        [sign @ b'$', b'$', b'{', ..] | [sign @ b'%', b'%', b'{', ..] => Escape::byte(*sign, 2),
        _ => None,
    }
}

fn percent_escape(text: &[u8]) -> Option<Escape> {
    Escape::byte(u8::try_from(hexadecimal(text.strip_prefix(b"%")?, 2)?).ok()?, 3)
}

/// The escapes of `urlencode`, which writes a space as `+`.
fn query_escape(text: &[u8]) -> Option<Escape> {
    if text.starts_with(b"+") { Escape::byte(b' ', 1) } else { percent_escape(text) }
}

/// The one escape of single quotes in YAML and SQL.
fn doubled_quote(text: &[u8]) -> Option<Escape> {
    if text.starts_with(b"''") { Escape::byte(b'\'', 2) } else { None }
}

/// The number that the first `digits` bytes of `text` spell in hexadecimal.
fn hexadecimal(text: &[u8], digits: usize) -> Option<u32> {
    text.get(..digits)?
        .iter()
        .try_fold(0, |number, digit| Some(number << 4 | char::from(*digit).to_digit(16)?))
}

/// Calls `visit` with the decodings of each run of base64 digits. Other text may stand right before base64, so a run is
/// read from each of its first four digits.
fn for_each_base64(text: &[u8], visit: &mut dyn FnMut(Decoded)) {
    const FEWEST_DIGITS: usize = (SHORTEST * 4).div_ceil(3);
    let mut offset = 0;
    for run in text.split(|byte| base64_digit(*byte).is_none()) {
        for skipped in (0..4).filter(|skipped| run.len() >= skipped + FEWEST_DIGITS) {
            let bytes = base64_bytes(&run[skipped..]);
            // What was not base64 decodes to noise.
            let may_be_encoded =
                std::str::from_utf8(&bytes[bytes.len() / 2..]).is_ok() || std::str::from_utf8(&bytes).is_ok();
            visit(Decoded { bytes, may_be_encoded, source: SourceMap::Base64(offset + skipped) });
        }
        offset += run.len() + 1;
    }
}

/// Decodes base64 in the standard and the URL alphabet at once, whatever its last digits are.
fn base64_bytes(digits: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(digits.len());
    let mut bits = 0_u32;
    let mut bit_count = 0;
    for digit in digits {
        bits = bits << 6 | u32::from(base64_digit(*digit).unwrap_or(0));
        bit_count += 6;
        if bit_count >= 8 {
            bit_count -= 8;
            bytes.push((bits >> bit_count) as u8);
        }
    }
    bytes
}

/// The value of `byte` as a digit of either alphabet of base64.
fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}
