//! The functions for text.

use rustc_hash::FxHashSet;

use super::{Args, Builtin, CallError, CallResult, Param, pattern, unicode};
use crate::language::value::{Value, limits};

const TEXT: &[Param] = &[Param::string("text")];
const TEXT_AND_PREFIX: &[Param] = &[Param::string("text"), Param::string("prefix")];
const TEXT_AND_SUFFIX: &[Param] = &[Param::string("text"), Param::string("suffix")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_chomp", TEXT, "Removes line breaks from the end.", |args| {
        Ok(args.str(0).trim_end_matches(['\r', '\n']).into())
    }),
    Builtin::pure("tm_endswith", TEXT_AND_SUFFIX, "Whether `text` ends with `suffix`.", |args| {
        Ok(args.str(0).ends_with(args.str(1)).into())
    }),
    Builtin::pure(
        "tm_indent",
        &[Param::number("spaces"), Param::string("text")],
        "Adds spaces to the start of every line but the first.",
        indent,
    ),
    Builtin::pure(
        "tm_join",
        &[Param::string("separator"), Param::strings("list"), Param::strings("more").variadic()],
        "Joins the elements of the lists with `separator`.",
        join,
    ),
    Builtin::pure("tm_lower", TEXT, "Converts to lower case.", |args| {
        Ok(unicode::lowercase(args.str(0)).into())
    }),
    Builtin::pure(
        "tm_replace",
        &[Param::string("text"), Param::string("search"), Param::string("replacement")],
        "Replaces every `search`. Between slashes it is a regular expression, and `$1` or `$name` is a group.",
        replace,
    ),
    Builtin::pure(
        "tm_split",
        &[Param::string("separator"), Param::string("text")],
        "Splits `text` into a list at every `separator`.",
        split,
    ),
    Builtin::pure("tm_startswith", TEXT_AND_PREFIX, "Whether `text` starts with `prefix`.", |args| {
        Ok(args.str(0).starts_with(args.str(1)).into())
    }),
    Builtin::pure(
        "tm_strcontains",
        &[Param::string("text"), Param::string("part")],
        "Whether `part` occurs in `text`.",
        |args| Ok(args.str(0).contains(args.str(1)).into()),
    ),
    Builtin::pure("tm_strrev", TEXT, "Reverses the characters.", |args| Ok(reversed(args.str(0)).into())),
    Builtin::pure(
        "tm_substr",
        &[Param::string("text"), Param::number("offset"), Param::number("length")],
        "`length` characters from `offset`. A negative offset counts from the end; a negative length takes the rest.",
        substr,
    ),
    Builtin::pure("tm_title", TEXT, "Capitalizes the first letter of each word.", |args| {
        Ok(title(args.str(0)).into())
    }),
    Builtin::pure(
        "tm_trim",
        &[Param::string("text"), Param::string("characters")],
        "Removes any of `characters` from both ends.",
        |args| {
            let characters: FxHashSet<char> = args.str(1).chars().collect();
            Ok(args.str(0).trim_matches(|c| characters.contains(&c)).into())
        },
    ),
    Builtin::pure("tm_trimprefix", TEXT_AND_PREFIX, "Removes `prefix` once, if it is there.", |args| {
        Ok(args.str(0).strip_prefix(args.str(1)).map_or_else(|| args[0].clone(), Value::string))
    }),
    Builtin::pure("tm_trimspace", TEXT, "Removes white space from both ends.", |args| {
        Ok(args.str(0).trim().into())
    }),
    Builtin::pure("tm_trimsuffix", TEXT_AND_SUFFIX, "Removes `suffix` once, if it is there.", |args| {
        Ok(args.str(0).strip_suffix(args.str(1)).map_or_else(|| args[0].clone(), Value::string))
    }),
    Builtin::pure("tm_upper", TEXT, "Converts to upper case.", |args| {
        Ok(args.str(0).chars().map(unicode::upper).collect::<String>().into())
    }),
];

fn indent(args: &Args) -> CallResult {
    let spaces = args.count(0)?;
    limits::check_weight(spaces)?;
    replace_all(args.str(1), "\n", &format!("\n{}", " ".repeat(spaces)))
}

fn join(args: &Args) -> CallResult {
    let mut parts = Vec::new();
    for index in 1..args.len() {
        parts.append(&mut args.strings(index)?);
    }
    joined(&parts, args.str(0))
}

/// Joins `parts` with `separator`. Fails before it allocates if the result would be too large.
pub(super) fn joined(parts: &[&str], separator: &str) -> CallResult {
    limits::check_weight(
        parts.iter().map(|part| part.len() + separator.len()).sum::<usize>().saturating_sub(separator.len()),
    )?;
    Ok(parts.join(separator).into())
}

/// Implements `tm_replace`. A search between slashes is a regular expression.
fn replace(args: &Args) -> CallResult {
    match args.str(1).strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(source) => {
            let pattern = pattern::compile(source).map_err(|error| CallError::at(1, error))?;
            Ok(pattern.replace_all(args.str(0), args.str(2), args.host)?.into())
        }
        None => replace_all(args.str(0), args.str(1), args.str(2)),
    }
}

/// Replaces every `search` in `text`. Fails before it allocates if the result would be too large.
fn replace_all(text: &str, search: &str, replacement: &str) -> CallResult {
    if replacement.len() > search.len() {
        let growth = text.matches(search).count().saturating_mul(replacement.len() - search.len());
        limits::check_weight(growth.saturating_add(text.len()))?;
    }
    Ok(text.replace(search, replacement).into())
}

/// Implements `tm_split`. An empty separator splits the text into code points.
fn split(args: &Args) -> CallResult {
    let separator = args.str(0);
    let text = args.str(1);
    if limits::check_count(text.len()).is_err() {
        limits::check_count(text.matches(separator).count())?;
    }
    Ok(match separator {
        "" => Value::string_list(text.split_inclusive(|_| true)),
        _ => Value::string_list(text.split(separator)),
    })
}

fn substr(args: &Args) -> CallResult {
    let text = args.str(0);
    let offset = args.integer(1)?;
    let length = args.integer(2)?;
    let distance = offset.unsigned_abs() as usize;
    let skipped = if offset < 0 { unicode::length(text).saturating_sub(distance) } else { distance };
    let rest = unicode::split_at(text, skipped).1;
    // A quirk of cty: after a negative offset, a length of zero also takes the rest.
    if length < 0 || (length == 0 && offset < 0) {
        return Ok(rest.into());
    }
    Ok(unicode::split_at(rest, length as usize).0.into())
}

/// `text` with its graphemes in reverse order. The code points of each are reversed first, so that reversing the whole
/// restores them.
fn reversed(text: &str) -> String {
    let mirrored: String = unicode::graphemes(text).flat_map(|character| character.chars().rev()).collect();
    mirrored.chars().rev().collect()
}

/// `text` with the first letter of each word in title case, as Go's `strings.Title` gives it.
fn title(text: &str) -> String {
    let separates =
        |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let previous = std::iter::once(' ').chain(text.chars());
    previous
        .zip(text.chars())
        .map(|(before, c)| if separates(before) { unicode::title(c) } else { c })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn case_is_mapped_one_character_at_a_time() {
        check("tm_upper", r#"["straße é"]"#, r#""STRAßE É""#);
        check("tm_lower", r#"["ΟΔΟΣ İ"]"#, r#""οδοσ i""#);
        check("tm_title", r#"["it's snake_case-x"]"#, r#""It'S Snake_case-X""#);
    }

    #[test]
    fn positions_count_what_a_reader_sees() {
        check("tm_substr", r#"["a🇩🇪b\r\nc", 1, 3]"#, r#""🇩🇪b\r\n""#);
        check("tm_substr", r#"["hello", -3, 0]"#, r#""llo""#);
        check("tm_substr", r#"["hello", 9, 2]"#, r#""""#);
        check("tm_strrev", r#"["a🇩🇪"]"#, r#""🇩🇪a""#);
        check("tm_length", r#"["क्षि"]"#, "2");
    }

    #[test]
    fn splitting_and_joining() {
        check("tm_split", r#"["", "aé"]"#, r#"["a","é"]"#);
        check("tm_split", r#"[",", ""]"#, r#"[""]"#);
        check("tm_join", r#"["-", ["a", 1], [true]]"#, r#""a-1-true""#);
        check("tm_join", r#"["-", ["a", null]]"#, "error: element 1 is null");
    }

    #[test]
    fn growth_is_refused_before_it_happens() {
        check("tm_indent", r#"[999999999999, "a\nb"]"#, "fatal: too large");
        let long = "x".repeat(10_000);
        check("tm_replace", &format!(r#"["{long}", "", "{long}"]"#), "fatal: too large");
    }
}
