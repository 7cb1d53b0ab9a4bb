//! Parses the values of the flags of `remote`.

pub(super) use crate::cli::flags::duration;

/// The `NAME=VALUE` pairs of one use of a flag.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pairs(Vec<(String, String)>);

impl Pairs {
    /// The pairs of all uses of a flag, in order.
    pub fn flatten(all: &[Self]) -> impl Iterator<Item = (String, String)> {
        all.iter().flat_map(|pairs| pairs.0.iter().cloned())
    }
}

/// Parses `a=1,b=2`. A comma ends a value only outside brackets and quotes and before another `NAME=`, so that lists,
/// maps and plain text can be values.
pub(super) fn pairs(text: &str) -> Result<Pairs, String> {
    fn split(text: &str) -> Option<(&str, &str)> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
        text.split_once('=').filter(|(name, _)| is_name(name))
    }
    let mut depth = 0_u32;
    let mut quoted = false;
    let mut escaped = false;
    let mut start = 0;
    let mut items = Vec::new();
    for (index, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '[' | '{' | '(' => depth += 1,
            ']' | '}' | ')' => depth = depth.saturating_sub(1),
            ',' if depth == 0 && split(&text[index + 1..]).is_some() => {
                items.push(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    items.push(&text[start..]);
    let pairs =
        items.into_iter().map(|item| split(item).map(|(name, value)| (name.to_owned(), value.to_owned())));
    pairs.collect::<Option<_>>().map(Pairs).ok_or_else(|| "write NAME=VALUE".into())
}

/// Checks a Kubernetes quantity, such as `10Gi` or `500m`.
pub(super) fn quantity(text: &str) -> Result<String, String> {
    const UNITS: [&str; 12] = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let valid = number.parse::<f64>().is_ok() && UNITS.contains(&unit);
    valid.then(|| text.to_owned()).ok_or_else(|| "write a quantity such as 2, 500m or 10Gi".into())
}

/// Checks a version, and gives it as the tag of its image has it, without a `v`.
pub(super) fn version(text: &str) -> Result<String, String> {
    let number = text.strip_prefix('v').unwrap_or(text);
    let valid = number.starts_with(|c: char| c.is_ascii_digit())
        && number.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    valid.then(|| number.to_owned()).ok_or_else(|| "write a version such as 1.9.0".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_inside_a_value_stays_there() {
        let parsed = pairs(r#"a=1,list=["x","y,z=1"],map={k=1,l=2},text=p,q,empty="#).unwrap();
        let values: Vec<&str> = parsed.0.iter().map(|(_, value)| value.as_str()).collect();
        assert_eq!(values, ["1", r#"["x","y,z=1"]"#, "{k=1,l=2}", "p,q", ""]);
        assert!(pairs("a").is_err() && pairs("=1").is_err());
    }
}
