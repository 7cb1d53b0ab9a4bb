//! Text that is given to a provider in base64, as user data is.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Compressed text that would be longer stays as it is.
const LONGEST_TEXT: u64 = 1 << 20;

/// The text of several lines that `value` spells in base64, compressed with gzip or not.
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

pub(super) fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}
