//! YAML as text and trees. What a scalar means is left to the caller: `tm_yamldecode` and layered
//! configuration each follow another Go library in that.

mod emit;
mod parse;

pub(crate) use emit::{Output, emit};
pub(crate) use parse::{Content, Node, ParseError, Style, parse};

/// The booleans of YAML 1.1.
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

/// The sign of an infinity such as `-.inf`, as a float.
pub(crate) fn infinity(text: &str) -> Option<f64> {
    let is_infinity = matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF");
    is_infinity.then(|| if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY })
}

pub(crate) fn is_nan(text: &str) -> bool {
    matches!(text, ".nan" | ".NaN" | ".NAN")
}
