//! Parses YAML into a tree, and writes a tree as YAML. What a scalar means is left to the caller: `tm_yamldecode` and
//! YAML merging each follow another Go library in that.

mod emit;
mod parse;

pub(crate) use emit::{Output, emit};
pub(crate) use parse::{Content, Node, ParseError, Style, parse};

/// The bool that `text` spells in YAML 1.1, if it spells one.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub(crate) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// Whether `text` is a decimal number such as `-1`, `.5` or `1e3`.
pub(crate) fn is_decimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
}

/// The infinity that `text` spells, such as `-.inf`, if it spells one.
pub(crate) fn infinity(text: &str) -> Option<f64> {
    let is_infinity = matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF");
    is_infinity.then(|| if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY })
}

pub(crate) fn is_nan(text: &str) -> bool {
    matches!(text, ".nan" | ".NaN" | ".NAN")
}
