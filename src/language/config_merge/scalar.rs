//! Tells what unquoted text means, by the YAML 1.1 rules that spruce follows.

use super::node::NodeKind;
use crate::base::diagnostic::Diagnostic;
use crate::language::value::yaml;

/// The null, boolean or number that `text` stands for; `None` if it is a string.
pub(super) fn resolve(text: &str) -> Option<NodeKind> {
    if yaml::is_null(text) {
        return Some(NodeKind::Null);
    }
    if let Some(value) = yaml::boolean(text) {
        return Some(NodeKind::Bool(value));
    }
    match text.bytes().next()? {
        _ if yaml::is_nan(text) => Some(NodeKind::Number(".nan".into())),
        b'-' if yaml::infinity(text).is_some() => Some(NodeKind::Number("-.inf".into())),
        _ if yaml::infinity(text).is_some() => Some(NodeKind::Number(".inf".into())),
        b'.' => decimal(text),
        b'0'..=b'9' | b'+' | b'-' => {
            let plain = text.replace('_', "");
            // What no float can hold stays a string, as an id such as `12e4567` must.
            other_base(&plain).or_else(|| {
                decimal(&plain).filter(|_| is_integer(&plain) || plain.parse().is_ok_and(f64::is_finite))
            })
        }
        _ => None,
    }
}

/// Whether `text` looks like an id, and would be another one as a number.
///
/// That is an account id that starts with a zero and is too long for a file mode such as `02755`, or a
/// commit such as `12345e6`, which reads as a number with an exponent.
pub(crate) fn loses_digits(text: &str) -> bool {
    const SHORTEST_ACCOUNT: usize = 6;
    const SHORTEST_COMMIT: usize = 7;
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match text.split_once('e') {
        None => text.len() >= SHORTEST_ACCOUNT && text.starts_with('0') && is_digits(text),
        Some((before, after)) => {
            let is_number = text.parse().is_ok_and(f64::is_finite);
            text.len() >= SHORTEST_COMMIT && is_digits(before) && is_digits(after) && is_number
        }
    }
}

/// The error for an id that is `written` without quotes.
pub(crate) fn misread_id(written: &str) -> Diagnostic {
    Diagnostic::error(format!("YAML reads {written} as a number, which would not keep its digits"))
        .hint(format!("put it in quotes: \"{written}\""))
}

fn is_integer(text: &str) -> bool {
    !text.contains(['.', 'e', 'E'])
}

/// Splits a number into its sign, which is `-` or empty, and the rest.
fn split_sign(text: &str) -> (&str, &str) {
    let sign = if text.starts_with('-') { "-" } else { "" };
    (sign, text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// The value of a hexadecimal, octal or binary integer, in decimal. A leading `0` alone means octal.
fn other_base(text: &str) -> Option<NodeKind> {
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => return None,
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    Some(NodeKind::Number(format!("{sign}{size}").into()))
}

/// A decimal number with all its digits, changed only as JSON demands: `+.50` becomes `0.50`.
pub(super) fn decimal(text: &str) -> Option<NodeKind> {
    if !yaml::is_decimal(text) {
        return None;
    }
    let (sign, unsigned) = split_sign(text);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    Some(NodeKind::Number([sign, whole, point, fraction, exponent].concat().into()))
}
