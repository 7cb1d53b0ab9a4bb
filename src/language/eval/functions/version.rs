//! Version constraints, in the two dialects that Terramate has.
//!
//! Allowing prereleases does more than its name says: it switches from HashiCorp's rules to those
//! of Ruby's gems, which also read versions more strictly.

use std::cmp::Ordering;

use super::{Builtin, CallError, Param};
use crate::language::value::{Error, Type};

pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::pure(
    "tm_version_match",
    &[
        Param::string("version"),
        Param::string("constraint"),
        Param::of("options", || Type::Object([("allow_prereleases".into(), Type::Bool)].into())).optional(),
    ],
    "Whether `version` meets a constraint such as `>= 1.2, < 2`. The one option is `allow_prereleases`.",
    |args| {
        let option = args.get(2).and_then(|options| options.get("allow_prereleases"));
        let allow_prereleases = option.is_some_and(|option| option.as_bool() == Some(true));
        Ok(version_matches(args.str(0), args.str(1), allow_prereleases).map_err(CallError::from)?.into())
    },
)];

/// Whether `version` meets every part of `constraint`.
pub(crate) fn version_matches(
    version: &str,
    constraint: &str,
    allow_prereleases: bool,
) -> Result<bool, Error> {
    let dialect = if allow_prereleases { Dialect::Ruby } else { Dialect::HashiCorp };
    let candidate =
        Version::parse(version, dialect).filter(|parsed| parsed.prerelease.is_empty() || parsed.dashed);
    let candidate = candidate.ok_or_else(|| format!("{version:?} is not a version"))?;
    let parts: Vec<&str> = match dialect {
        Dialect::HashiCorp => constraint.split(',').collect(),
        Dialect::Ruby => constraint.trim().split_terminator(',').collect(),
    };
    parts.into_iter().try_fold(true, |all_met, part| {
        let (operator, bound) = parse_constraint(part.trim(), dialect)
            .ok_or_else(|| format!("{:?} is not a version constraint such as \">= 1.2.0\"", part.trim()))?;
        Ok(all_met
            && match dialect {
                Dialect::HashiCorp => meets_for_hashicorp(&candidate, operator, &bound),
                Dialect::Ruby => meets_for_ruby(&candidate, operator, &bound),
            })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    HashiCorp,
    Ruby,
}

struct Version<'a> {
    /// At least three.
    numbers: Vec<u64>,
    /// How many of the numbers were written.
    written: usize,
    prerelease: &'a str,
    /// Whether a dash came before the prerelease.
    dashed: bool,
    metadata: &'a str,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str, dialect: Dialect) -> Option<Self> {
        let lenient = dialect == Dialect::HashiCorp;
        let text = text.strip_prefix('v').filter(|_| lenient).unwrap_or(text);
        let is_label = |label: &str| {
            label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.' || (lenient && c == '~'))
                && if lenient { !label.split('.').any(str::is_empty) } else { !label.is_empty() }
        };
        let (text, metadata) = match text.split_once('+') {
            Some((text, metadata)) => (text, Some(metadata).filter(|label| is_label(label))?),
            None => (text, ""),
        };
        let (digits, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let after_dash = suffix.strip_prefix('-').filter(|label| is_label(label));
        let prerelease =
            after_dash.or(Some(suffix).filter(|label| label.is_empty() || (lenient && is_label(label))))?;
        let mut numbers =
            digits.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
        let written = numbers.len();
        numbers.resize(written.max(3), 0);
        (lenient || written <= 3).then_some(Version {
            numbers,
            written,
            prerelease,
            dashed: after_dash.is_some(),
            metadata,
        })
    }

    fn compare(&self, other: &Version, compare_prereleases: fn(&str, &str) -> Ordering) -> Ordering {
        if self.numbers != other.numbers {
            let padded = |version: &Version, index: usize| version.numbers.get(index).copied().unwrap_or(0);
            let indices = 0..self.numbers.len().max(other.numbers.len());
            return indices
                .clone()
                .map(|index| padded(self, index))
                .cmp(indices.map(|index| padded(other, index)));
        }
        match (self.prerelease, other.prerelease) {
            ("", _) | (_, "") => self.prerelease.is_empty().cmp(&other.prerelease.is_empty()),
            (mine, theirs) => compare_prereleases(mine, theirs),
        }
    }
}

fn parse_constraint(text: &str, dialect: Dialect) -> Option<(&'static str, Version<'_>)> {
    let operator = ["<=", ">=", "!=", "~>", "<", ">", "=", ""]
        .into_iter()
        .find(|operator| text.starts_with(operator))?;
    let rest = &text[operator.len()..];
    let rest = if dialect == Dialect::Ruby {
        rest.strip_prefix(' ').unwrap_or(rest)
    } else {
        rest.trim_ascii_start()
    };
    Some((operator, Version::parse(rest, dialect)?))
}

fn order_satisfies(order: Ordering, operator: &str) -> bool {
    match operator {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" | "~>" => order.is_ge(),
        "!=" => order.is_ne(),
        _ => order.is_eq(),
    }
}

fn meets_for_hashicorp(version: &Version, operator: &str, bound: &Version) -> bool {
    let in_order = order_satisfies(version.compare(bound, compare_for_hashicorp), operator);
    // A prerelease meets a range only if its bound is a prerelease of the same version.
    let comparable =
        version.prerelease.is_empty() || (!bound.prerelease.is_empty() && version.numbers == bound.numbers);
    match operator {
        "" | "=" | "!=" => in_order,
        "~>" => {
            let (fixed, last) = (bound.written - 1, bound.numbers.len() - 1);
            let same_series = version.numbers.get(last).is_some_and(|number| *number >= bound.numbers[last])
                && version.numbers[..fixed] == bound.numbers[..fixed];
            in_order
                && comparable
                && same_series
                && version.prerelease.is_empty() == bound.prerelease.is_empty()
        }
        _ => in_order && comparable,
    }
}

/// A missing part comes before a number, and after a word.
fn compare_for_hashicorp(a: &str, b: &str) -> Ordering {
    let rank = |label: &str, index: usize| match label.split('.').nth(index) {
        None => (0, 0, String::new()),
        Some(part) => {
            part.parse::<i64>().map_or_else(|_| (2, 0, part.to_owned()), |number| (1, number, String::new()))
        }
    };
    let parts = a.split('.').count().max(b.split('.').count());
    let mut orders = (0..parts).map(|index| match (rank(a, index), rank(b, index)) {
        ((0, ..), (2, ..)) => Ordering::Greater,
        ((2, ..), (0, ..)) => Ordering::Less,
        (a, b) => a.cmp(&b),
    });
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn meets_for_ruby(version: &Version, operator: &str, bound: &Version) -> bool {
    let order = version.compare(bound, compare_for_ruby);
    match operator {
        // Terramate's library takes 0.0.0 for "no version".
        _ if version.numbers == [0, 0, 0] && version.prerelease.is_empty() && version.metadata.is_empty() => {
            false
        }
        "" | "=" | "!=" => (order.is_eq() && version.metadata == bound.metadata) != (operator == "!="),
        "~>" => {
            let (major, minor) = (bound.numbers[0], bound.numbers[1]);
            let numbers = if bound.written == 3 {
                [major, minor.saturating_add(1), 0]
            } else {
                [major.saturating_add(1), 0, 0]
            };
            let next_series = Version { numbers: numbers.into(), prerelease: "", ..*bound };
            order.is_ge() && version.compare(&next_series, compare_for_ruby).is_lt()
        }
        _ => order_satisfies(order, operator),
    }
}

/// A label's last part comes before any part that has more after it; numbers come before words.
fn compare_for_ruby(a: &str, b: &str) -> Ordering {
    fn ranks(label: &str) -> impl Iterator<Item = (bool, bool, usize, &str)> {
        let last = label.matches('.').count();
        label.split('.').enumerate().map(move |(index, part)| {
            let is_word = !part.bytes().all(|byte| byte.is_ascii_digit());
            (index < last, is_word, if is_word { 0 } else { part.len() }, part)
        })
    }
    ranks(a).cmp(ranks(b))
}

#[cfg(test)]
mod tests {
    use super::version_matches;

    #[test]
    fn the_dialects_differ() {
        let cases = [
            ("1.2.3", ">= 1.2, < 2", Some(true), Some(true)),
            ("1.3.0", "~> 1.2.0", Some(false), Some(false)),
            ("1.9.0", "~> 1.2", Some(true), Some(true)),
            ("2.0.0", "~> 1", Some(true), Some(false)),
            ("1.3.0-rc1", "> 1.2", Some(false), Some(true)),
            ("1.3.0-rc.10", "> 1.3.0-rc.9", Some(true), Some(true)),
            ("v1.2.0", "= v1.2", Some(true), None),
            ("1.2.0+build", "1.2.0", Some(true), Some(false)),
            ("1.2.0", "", None, Some(true)),
            ("1.2.0", "^1.2", None, None),
        ];
        for (version, constraint, without, with) in cases {
            let results =
                [false, true].map(|prereleases| version_matches(version, constraint, prereleases).ok());
            assert_eq!(results, [without, with], "{version} {constraint}");
        }
    }
}
