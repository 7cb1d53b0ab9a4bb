//! Finds files by a pattern with `*`, `?`, `[a-z]`, `{a,b}` and `**`.

use std::path::Path;

use super::super::pattern;
use crate::base::files::{EntryKind, Files};
use crate::language::value::Error;

/// How many levels `**` descends. Links are followed, and the kernel stops a loop of them only after 40.
const MAX_DEPTH: usize = 38;
const MAX_SEGMENTS: usize = 200;
const MAX_STEPS: usize = 1_000_000;
const MAX_ALTERNATIVES: usize = 10_000;
/// Each pair of braces has the pattern copied, so deep nesting would cost the square of its length.
const MAX_COPIED_BYTES: usize = 16 << 20;

/// The regular files that match an absolute `pattern`, possibly with repeats.
pub(super) fn files(files: &dyn Files, pattern: &str) -> Result<Vec<String>, Error> {
    let mut search = Search { files, found: Vec::new(), steps: 0 };
    for alternative in expand_braces(pattern)? {
        let segments: Vec<&str> = alternative.split('/').filter(|segment| !segment.is_empty()).collect();
        if segments.len() > MAX_SEGMENTS {
            return Err(Error::limit(format!("the pattern has more than {MAX_SEGMENTS} parts")));
        }
        search.visit("", &segments, 0)?;
    }
    Ok(search.found)
}

/// The state of one walk through the directories that a pattern can match.
struct Search<'a> {
    files: &'a dyn Files,
    found: Vec<String>,
    steps: usize,
}

impl Search<'_> {
    /// Adds the files below `path` that match `segments`. `depth` is the number of levels that `**` has descended.
    fn visit(&mut self, path: &str, segments: &[&str], depth: usize) -> Result<(), Error> {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_DEPTH {
            return Err(Error::limit(format!("the search does not end; do links form a loop at {path}?")));
        }
        let Some((&segment, rest)) = segments.split_first() else {
            if self.files.kind_host(Path::new(path)).is_ok_and(|kind| kind == EntryKind::File) {
                self.found.push(path.to_owned());
            }
            return Ok(());
        };
        if !segment.contains(['*', '?', '[', '\\']) {
            return self.visit(&format!("{path}/{segment}"), rest, depth);
        }
        // As in Terramate, what cannot be listed has no matches.
        let Ok(entries) = self.files.list_host(Path::new(if path.is_empty() { "/" } else { path })) else {
            return Ok(());
        };
        let names = entries.iter().map(|entry| &*entry.name);
        if segment == "**" {
            self.visit(path, if rest.is_empty() { &["*"] } else { rest }, depth)?;
            for name in names {
                self.visit(&format!("{path}/{name}"), segments, depth + 1)?;
            }
            return Ok(());
        }
        let matcher = pattern::compile(&segment_as_regex(segment)?)?;
        for name in names.filter(|name| matcher.is_match(name)) {
            self.visit(&format!("{path}/{name}"), rest, depth)?;
        }
        Ok(())
    }
}

/// The regular expression for the names that one segment of a pattern matches.
fn segment_as_regex(segment: &str) -> Result<String, Error> {
    let literal = |c: char| format!(r"\x{{{:x}}}", u32::from(c));
    let mut regex = String::from("(?s)^");
    let mut characters = segment.chars().peekable();
    let mut in_class = false;
    while let Some(c) = characters.next() {
        match (c, in_class) {
            ('\\', _) => {
                regex.push_str(&literal(characters.next().ok_or("the pattern ends with a backslash")?))
            }
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('[', false) => regex.push_str(if characters.next_if(|c| matches!(c, '!' | '^')).is_some() {
                "[^"
            } else {
                "["
            }),
            (']' | '-', true) => regex.push(c),
            _ => regex.push_str(&literal(c)),
        }
        in_class = if in_class { c != ']' } else { c == '[' };
    }
    if in_class { Err("a `[` in the pattern is never closed".into()) } else { Ok(regex + "$") }
}

/// The patterns without braces that `pattern` stands for, such as `ab` and `ac` for `a{b,c}`.
fn expand_braces(pattern: &str) -> Result<Vec<String>, Error> {
    let mut pending = vec![pattern.to_owned()];
    let mut done = Vec::new();
    let mut copied_bytes = 0;

    while let Some(pattern) = pending.pop() {
        let marks = first_braces(&pattern)?;
        let (Some(&open), Some(&close)) = (marks.first(), marks.last()) else {
            done.push(pattern);
            continue;
        };
        copied_bytes += (marks.len() - 1) * (pattern.len() - (close - open)) + (close - open);
        if copied_bytes > MAX_COPIED_BYTES {
            return Err(Error::limit("the pattern has too many braces for its length"));
        }
        let choices = marks.windows(2).map(|pair| &pattern[pair[0] + 1..pair[1]]);
        pending.extend(choices.map(|choice| [&pattern[..open], choice, &pattern[close + 1..]].concat()));
        if pending.len() + done.len() > MAX_ALTERNATIVES {
            return Err(Error::limit(format!("the pattern has more than {MAX_ALTERNATIVES} alternatives")));
        }
    }
    Ok(done)
}

/// The offsets of the first `{`, of its own commas and of its `}`.
fn first_braces(pattern: &str) -> Result<Vec<usize>, Error> {
    let mut marks = Vec::new();
    let mut depth = 0;
    let mut characters = pattern.char_indices();
    while let Some((offset, c)) = characters.next() {
        if matches!((c, depth), ('{', 0) | (',' | '}', 1)) {
            marks.push(offset);
        }
        match c {
            '\\' => _ = characters.next(),
            '{' => depth += 1,
            '}' if depth == 1 => return Ok(marks),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(marks) } else { Err("a `{` in the pattern is never closed".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeply_nested_braces_are_refused() {
        assert_eq!(expand_braces("a{{b,c}}d").unwrap(), ["acd", "abd"]);
        assert!(expand_braces(&("{".repeat(100_000) + &"}".repeat(100_000))).is_err());
    }
}
