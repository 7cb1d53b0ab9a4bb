//! Character encodings, by their IANA names.

use encoding_rs::Encoding;

use crate::language::value::Error;

/// A character encoding. ASCII, Latin-1 and UTF-16 are handled here, because `encoding_rs` follows browsers, which read
/// the first two as Windows-1252 and never write the third.
pub(super) enum Charset {
    /// The code points up to this one, a byte each.
    Bytes(u8),
    Utf16 {
        big_endian: bool,
        has_byte_order_mark: bool,
    },
    Other(&'static Encoding),
}

impl Charset {
    /// The encoding with the IANA name or alias `name`.
    pub(super) fn named(name: &str) -> Result<Charset, Error> {
        const ONLY_IN_TERRAMATE: [&str; 5] = ["ibm", "cp", "ebcdic", "hz-gb-2312", "ccsid"];
        let label = name.trim().to_ascii_lowercase();
        match label.as_str() {
            "us-ascii" | "us" | "csascii" | "iso646-us" | "ansi_x3.4-1968" | "ibm367" | "cp367" => {
                Ok(Charset::Bytes(0x7f))
            }
            "iso-8859-1" | "iso_8859-1" | "iso_8859-1:1987" | "latin1" | "l1" | "ibm819" | "cp819"
            | "csisolatin1" => Ok(Charset::Bytes(0xff)),
            "utf-16" | "csutf16" => Ok(Charset::Utf16 { big_endian: true, has_byte_order_mark: true }),
            "utf-16be" | "csutf16be" => Ok(Charset::Utf16 { big_endian: true, has_byte_order_mark: false }),
            "utf-16le" | "csutf16le" => Ok(Charset::Utf16 { big_endian: false, has_byte_order_mark: false }),
            _ => match Encoding::for_label_no_replacement(label.as_bytes()) {
                Some(encoding)
                    if encoding.output_encoding() == encoding && is_registered(&label, encoding) =>
                {
                    Ok(Charset::Other(encoding))
                }
                // Terramate has IBM's code pages, so `tm_try` must not hide that we lack them.
                _ => Err(Error {
                    fatal: ONLY_IN_TERRAMATE.iter().any(|prefix| label.starts_with(prefix)),
                    ..Error::from(format!("{name:?} is not the IANA name of a supported encoding"))
                }),
            },
        }
    }

    /// The bytes of `text`, or `None` if the encoding lacks one of its characters.
    pub(super) fn encode(&self, text: &str) -> Option<Vec<u8>> {
        match *self {
            Charset::Bytes(last) => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= last)).collect()
            }
            Charset::Utf16 { big_endian, has_byte_order_mark } => {
                let units = has_byte_order_mark.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
            Charset::Other(encoding) => {
                let (bytes, _, unmappable) = encoding.encode(text);
                (!unmappable && !uses_unassigned_byte(encoding, text)).then(|| bytes.into_owned())
            }
        }
    }

    /// The text of `bytes`, or `None` if they are not valid in this encoding.
    pub(super) fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Charset::Bytes(last), _) => {
                return bytes.iter().map(|byte| (byte <= last).then_some(char::from(*byte))).collect();
            }
            (Charset::Utf16 { has_byte_order_mark: true, .. }, [0xff, 0xfe, rest @ ..]) => {
                (encoding_rs::UTF_16LE, rest)
            }
            (Charset::Utf16 { has_byte_order_mark: true, .. }, [0xfe, 0xff, rest @ ..]) => {
                (encoding_rs::UTF_16BE, rest)
            }
            (Charset::Utf16 { big_endian: true, .. }, _) => (encoding_rs::UTF_16BE, bytes),
            (Charset::Utf16 { .. }, _) => (encoding_rs::UTF_16LE, bytes),
            (Charset::Other(encoding), _) => (*encoding, bytes),
        };
        let text = encoding.decode_without_bom_handling(bytes).0;
        (!text.contains(char::REPLACEMENT_CHARACTER) && !uses_unassigned_byte(encoding, &text))
            .then(|| text.into_owned())
    }
}

/// Whether `label` is an IANA name of `encoding`. Browsers also know others, such as `utf8` and `ascii`.
fn is_registered(label: &str, encoding: &'static Encoding) -> bool {
    const ALIAS_PREFIXES: [&str; 9] =
        ["cs", "iso-", "iso_", "latin", "ecma-", "ms_", "cyrillic", "greek", "hebrew"];
    label.eq_ignore_ascii_case(encoding.name())
        || ALIAS_PREFIXES.iter().any(|prefix| label.starts_with(prefix))
}

/// Whether `text` has a C1 control, to which browsers map the bytes that a code page leaves unassigned.
fn uses_unassigned_byte(encoding: &'static Encoding, text: &str) -> bool {
    encoding.is_single_byte() && text.contains(|c| matches!(c, '\u{80}'..='\u{9f}'))
}
