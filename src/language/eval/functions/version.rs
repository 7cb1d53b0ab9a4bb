//! Version constraints, under the two sets of rules that Terramate has.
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
    let rules = if allow_prereleases { Rules::Ruby } else { Rules::HashiCorp };
    let candidate =
        Version::parse(version, rules).filter(|parsed| parsed.prerelease.is_empty() || parsed.has_dash);
    let candidate = candidate.ok_or_else(|| format!("{version:?} is not a version"))?;
    let parts: Vec<&str> = match rules {
        Rules::HashiCorp => constraint.split(',').collect(),
        Rules::Ruby => constraint.trim().split_terminator(',').collect(),
    };
    let mut all_met = true;
    for part in parts {
        let (operator, bound) = parse_constraint(part.trim(), rules)
            .ok_or_else(|| format!("{:?} is not a version constraint such as \">= 1.2.0\"", part.trim()))?;
        all_met = all_met
            && match rules {
                Rules::HashiCorp => meets_for_hashicorp(&candidate, operator, &bound),
                Rules::Ruby => meets_for_ruby(&candidate, operator, &bound),
            };
    }
    Ok(all_met)
}

/// The rules by which versions are read and compared.
#[derive(Clone, Copy, PartialEq)]
enum Rules {
    HashiCorp,
    Ruby,
}

/// A parsed version, such as `1.2.3-rc1+build`.
struct Version<'a> {
    /// The numbers between the dots, padded with zeros to at least three.
    numbers: Vec<u64>,
    /// How many of the numbers were written.
    written: usize,
    prerelease: &'a str,
    /// Whether a dash came before the prerelease.
    has_dash: bool,
    metadata: &'a str,
}

impl<'a> Version<'a> {
    /// Reads a version. HashiCorp's rules also allow a leading `v`, more than three numbers, and no dash before a
    /// prerelease.
    fn parse(text: &'a str, rules: Rules) -> Option<Self> {
        let lenient = rules == Rules::HashiCorp;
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
            has_dash: after_dash.is_some(),
            metadata,
        })
    }

    /// Compares by the numbers, and then by the prerelease, which comes before the release. Metadata does not count.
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

/// Splits one constraint, such as `>= 1.2`, into its operator and its version. The operator may be empty.
fn parse_constraint(text: &str, rules: Rules) -> Option<(&'static str, Version<'_>)> {
    let operator = ["<=", ">=", "!=", "~>", "<", ">", "=", ""]
        .into_iter()
        .find(|operator| text.starts_with(operator))?;
    let rest = &text[operator.len()..];
    let rest =
        if rules == Rules::Ruby { rest.strip_prefix(' ').unwrap_or(rest) } else { rest.trim_ascii_start() };
    Some((operator, Version::parse(rest, rules)?))
}

/// Whether a version that compares with the bound as `order` satisfies `operator`. For `~>`, only the lower bound is
/// tested.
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

/// Whether `version` meets the constraint of `operator` and `bound`, by HashiCorp's rules.
fn meets_for_hashicorp(version: &Version, operator: &str, bound: &Version) -> bool {
    let in_order = order_satisfies(version.compare(bound, compare_for_hashicorp), operator);
    // A prerelease meets a range only if its bound is a prerelease of the same version.
    let comparable =
        version.prerelease.is_empty() || (!bound.prerelease.is_empty() && version.numbers == bound.numbers);
    match operator {
        "" | "=" | "!=" => in_order,
        "~>" => {
            let fixed = bound.written - 1;
            let last = bound.numbers.len() - 1;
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

/// Compares two prereleases part by part. Numbers come before words. A missing part comes before a number, and after a
/// word.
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

/// Whether `version` meets the constraint of `operator` and `bound`, by the rules of Ruby's gems.
fn meets_for_ruby(version: &Version, operator: &str, bound: &Version) -> bool {
    let order = version.compare(bound, compare_for_ruby);
    match operator {
        // Terramate's library takes 0.0.0 for "no version".
        _ if version.numbers == [0, 0, 0] && version.prerelease.is_empty() && version.metadata.is_empty() => {
            false
        }
        "" | "=" | "!=" => (order.is_eq() && version.metadata == bound.metadata) != (operator == "!="),
        "~>" => {
            let major = bound.numbers[0];
            let minor = bound.numbers[1];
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

/// Compares two prereleases part by part. A last part comes before one that has more after it, and numbers come before
/// words.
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
    fn the_two_sets_of_rules_differ() {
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
