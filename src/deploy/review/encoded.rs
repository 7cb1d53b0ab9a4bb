//! Decodes and encodes text that is given to a provider in base64, as user data is.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// The size from which compressed text is not expanded.
const LONGEST_TEXT: u64 = 1 << 20;

/// The text that `value` spells in base64, compressed with gzip or not. It is `None` unless that text has a line break.
pub(super) fn decoded(value: &str) -> Option<String> {
    const GZIP: [u8; 2] = [0x1f, 0x8b];
    const FEWEST_DIGITS: usize = 16;
    if value.len() < FEWEST_DIGITS {
        return None;
    }
    let mut bytes = BASE64_STANDARD.decode(value).ok()?;
    if bytes.starts_with(&GZIP) {
        let mut expanded = Vec::new();
        flate2::read::MultiGzDecoder::new(&bytes[..]).take(LONGEST_TEXT).read_to_end(&mut expanded).ok()?;
        if expanded.len() as u64 == LONGEST_TEXT {
            return None;
        }
        bytes = expanded;
    }
    String::from_utf8(bytes).ok().filter(|text| text.contains('\n'))
}

/// `text` in base64, without compression.
pub(super) fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}
