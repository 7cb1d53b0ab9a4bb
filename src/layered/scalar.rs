//! What unquoted text means, by the YAML 1.1 rules that spruce follows.

use super::node::Kind;
use crate::value::yaml;

/// The null, boolean or number that `text` stands for; `None` if it is a string.
pub(super) fn resolve(text: &str) -> Option<Kind> {
    if yaml::is_null(text) {
        return Some(Kind::Null);
    }
    if let Some(value) = yaml::boolean(text) {
        return Some(Kind::Bool(value));
    }
    match text.bytes().next()? {
        _ if yaml::is_nan(text) => Some(Kind::Number(".nan".into())),
        b'-' if yaml::infinity(text).is_some() => Some(Kind::Number("-.inf".into())),
        _ if yaml::infinity(text).is_some() => Some(Kind::Number(".inf".into())),
        b'.' => decimal(text),
        b'0'..=b'9' | b'+' | b'-' => {
            let plain = text.replace('_', "");
            // What no float can hold stays a string, as an id such as `12e4567` must.
            other_base(&plain).or_else(|| {
                decimal(&plain).filter(|_| is_whole(&plain) || plain.parse().is_ok_and(f64::is_finite))
            })
        }
        _ => None,
    }
}

/// Digits that start with a zero, as an account id may, and are too many for a file mode such as `02755`.
pub(super) fn is_padded_id(text: &str) -> bool {
    text.len() > 5 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_whole(text: &str) -> bool {
    !text.contains(['.', 'e', 'E'])
}

fn split_sign(text: &str) -> (&str, &str) {
    (if text.starts_with('-') { "-" } else { "" }, text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn other_base(text: &str) -> Option<Kind> {
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => return None,
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    Some(Kind::Number(format!("{sign}{size}").into()))
}

/// A decimal number with all its digits, changed only as JSON demands: `+.50` becomes `0.50`.
pub(super) fn decimal(text: &str) -> Option<Kind> {
    if !yaml::is_decimal(text) {
        return None;
    }
    let (sign, unsigned) = split_sign(text);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    Some(Kind::Number([sign, whole, point, fraction, exponent].concat().into()))
}
