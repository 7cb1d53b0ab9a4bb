//! Defines which characters make a name, and how text is escaped and unescaped.

use std::fmt::Write;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// A table, indexed by byte, that is true for `bytes` only.
const fn only_bytes(bytes: &[u8]) -> [bool; 256] {
    byte_table(bytes, true)
}

/// A table, indexed by byte, that is false for `bytes` only.
pub(super) const fn all_bytes_but(bytes: &[u8]) -> [bool; 256] {
    byte_table(bytes, false)
}

/// A table in which `bytes` have `value`, and all others its opposite.
const fn byte_table(mut bytes: &[u8], value: bool) -> [bool; 256] {
    let mut table = [!value; 256];
    while let [byte, rest @ ..] = bytes {
        table[*byte as usize] = value;
        bytes = rest;
    }
    table
}

/// Whether each byte is an ASCII character that can be part of an identifier.
pub(crate) static IS_ASCII_NAME_PART: [bool; 256] =
    only_bytes(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

pub(super) fn starts_identifier(c: char) -> bool {
    c == '_' || unicode_ident::is_xid_start(c) || is_compatibility_letter(c)
}

pub(super) fn continues_identifier(c: char) -> bool {
    c == '-' || unicode_ident::is_xid_continue(c) || is_compatibility_letter(c)
}

/// Whether `c` is a letter that HCL's names allow (Unicode's ID classes) and hcl-edit's do not (the XID classes).
pub(super) fn is_compatibility_letter(c: char) -> bool {
    matches!(
        u32::from(c),
        0x37a | 0xe33 | 0xeb3 | 0x309b | 0x309c | 0xfc5e..=0xfc63 | 0xfdfa | 0xfdfb | 0xff9e | 0xff9f
    ) || matches!(u32::from(c), code @ 0xfe70..=0xfe7e if code % 2 == 0)
}

/// Whether `text` can be written as a name, without quotes.
pub(crate) fn is_identifier(text: &str) -> bool {
    let mut chars = text.chars();
    let is_plain = || text.bytes().all(|byte| IS_ASCII_NAME_PART[usize::from(byte)]);
    chars.next().is_some_and(starts_identifier) && (is_plain() || chars.all(continues_identifier))
}

/// An HCL string that means exactly `text`.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    write_quoted(&mut quoted, text);
    quoted
}

/// Appends an HCL string that means exactly `text`.
pub(crate) fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    write_escaped(out, text, Escapes::Quoted);
    out.push('"');
}

/// The escapes that a piece of text uses, besides `$${` and `%%{`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escapes {
    /// Backslash escapes, as in a quoted string.
    Quoted,
    /// Backslash escapes, but with tabs written as they are.
    QuotedKeepingTabs,
    /// None: a backslash is ordinary text.
    Heredoc,
}

/// Appends `text` as the inside of a string or heredoc.
pub(super) fn write_escaped(out: &mut String, text: &str, escapes: Escapes) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'{')) {
        return out.push_str(text);
    }
    for (index, c) in text.char_indices() {
        match c {
            '$' | '%' if text[index + 1..].starts_with('{') => out.extend([c, c]),
            _ if escapes == Escapes::Heredoc => out.push(c),
            '\t' if escapes == Escapes::QuotedKeepingTabs => out.push(c),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '"' | '\\' => out.extend(['\\', c]),
            _ if is_printable(c) => out.push(c),
            '\0'..='\u{ffff}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => _ = write!(out, "\\U{:08x}", u32::from(c)),
        }
    }
}

/// Go's `unicode.IsPrint`, which decides what Terramate escapes.
pub(super) fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    !matches!(c.general_category_group(), GeneralCategoryGroup::Separator | GeneralCategoryGroup::Other)
}

/// The text that a run of template source stands for. An error gives the offset of the bad escape.
pub(super) fn unescape(source: &str, escapes: Escapes) -> Result<String, usize> {
    let mut text = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(special) = memchr::memchr3(b'\\', b'$', b'%', rest.as_bytes()) {
        text.push_str(&rest[..special]);
        rest = &rest[special..];
        let (c, length) = match rest.as_bytes() {
            [b'\\', ..] if escapes != Escapes::Heredoc => {
                backslash_escape(rest).ok_or(source.len() - rest.len())?
            }
            [sigil @ (b'$' | b'%'), again, b'{', ..] if sigil == again => (char::from(*sigil), 2),
            bytes => (char::from(bytes[0]), 1),
        };
        text.push(c);
        rest = &rest[length..];
    }
    text.push_str(rest);
    Ok(text)
}

/// The character that the escape at the start of `source` stands for, and the escape's length.
fn backslash_escape(source: &str) -> Option<(char, usize)> {
    let code_point = |digits: usize| {
        let hex = source.get(2..2 + digits).filter(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some((char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, 2 + digits))
    };
    match source.as_bytes().get(1)? {
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' => Some(('\t', 2)),
        b'"' => Some(('"', 2)),
        b'\\' => Some(('\\', 2)),
        b'u' => code_point(4),
        b'U' => code_point(8),
        _ => None,
    }
}

/// `text` as Go's `%q` writes it, which some of Terramate's listings use.
pub(crate) fn go_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[c as usize - 7])]),
            _ if is_printable(c) => quoted.push(c),
            '\0'..='\x7f' => _ = write!(quoted, "\\x{:02x}", u32::from(c)),
            '\u{80}'..='\u{ffff}' => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => _ = write!(quoted, "\\U{:08x}", u32::from(c)),
        }
    }
    quoted + "\""
}
