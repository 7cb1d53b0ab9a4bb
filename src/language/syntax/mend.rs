//! Makes a file that is being typed parse, by blanking the attributes and headers that do not.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::parse_expression;
use super::scan::{Kind, Scanner};
use crate::base::diagnostic::Source;

/// Each broken item may be scanned to the end of the file, so past this many the rest is given up.
const MOST_DROPPED: usize = 100;

pub(crate) struct Mended {
    /// All that is kept has its offset in the original. Missing braces are added at the end.
    pub text: String,
    pub dropped: Vec<Range<usize>>,
}

/// What the present line has had so far.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Nothing,
    OpenBrace,
    /// The one attribute of a block on one line.
    InlineAttribute,
    Enough,
}

struct Mender<'t> {
    text: &'t str,
    /// The attributes of the file, and of each open block.
    open: Vec<FxHashSet<&'t str>>,
    line: Line,
}

pub(crate) fn mend(text: &str) -> Mended {
    let mut mender = Mender { text, open: vec![FxHashSet::default()], line: Line::Nothing };
    let (mut position, mut dropped) = (0, Vec::new());
    while let Some(token) = Scanner::code(&text[position..]).next() {
        let start = position + token.range().start;
        position = match mender.item(start) {
            Ok(end) => end,
            Err(end) => {
                let end =
                    if dropped.len() < MOST_DROPPED { end.max(start + token.text.len()) } else { text.len() };
                dropped.push(start..end);
                end
            }
        };
    }
    let mut mended = text.to_owned();
    for range in &dropped {
        let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
        mended.replace_range(range.clone(), &text[range.clone()].bytes().map(blank).collect::<String>());
    }
    Mended { text: mended + &"\n}".repeat(mender.open.len() - 1), dropped }
}

impl<'t> Mender<'t> {
    /// The end of the sound item at `start`, or as the error that of what is to be dropped.
    fn item(&mut self, start: usize) -> Result<usize, usize> {
        let mut tokens = Scanner::code(&self.text[start..]);
        let first = tokens.next().ok_or(self.text.len())?;
        match (first.kind, self.line) {
            _ if first.ends_line() => self.line = Line::Nothing,
            (Kind::Comment, _) => {}
            (Kind::CloseBrace, line) if self.open.len() > 1 && line != Line::Enough => {
                self.open.pop();
                self.line = Line::Enough;
            }
            (Kind::Identifier, Line::Nothing | Line::OpenBrace) => {
                return match tokens.next().filter(|second| second.kind == Kind::Assign) {
                    Some(sign) => self.attribute(start, first.text, start + sign.range().end),
                    None => self.header(start),
                };
            }
            _ => return Err(self.end_of_line(start)),
        }
        Ok(start + first.range().end)
    }

    fn header(&mut self, start: usize) -> Result<usize, usize> {
        use Kind::*;
        let mut tokens = Scanner::code(&self.text[start..]);
        match tokens.find(|token| !matches!(token.kind, Identifier | OpenQuote | Text | CloseQuote)) {
            Some(brace) if brace.kind == OpenBrace && self.line == Line::Nothing => {
                self.open.push(FxHashSet::default());
                self.line = Line::OpenBrace;
                Ok(start + brace.range().end)
            }
            Some(brace) if brace.kind == CloseBrace => Err(start + brace.range().start),
            _ => Err(self.end_by_indentation(start)),
        }
    }

    fn attribute(&mut self, start: usize, name: &'t str, value: usize) -> Result<usize, usize> {
        let (mut depth, mut end, mut is_heredoc, mut closes_block) = (0, self.text.len(), false, false);
        for token in Scanner::code(&self.text[value..]) {
            if token.kind == Kind::Invalid {
                return Err(self.end_by_indentation(start));
            }
            closes_block = depth == 0 && token.kind == Kind::CloseBrace;
            if closes_block || (depth <= 0 && token.ends_line()) {
                end = value + token.range().start;
                break;
            }
            depth += token.kind.nesting();
            is_heredoc = token.kind == Kind::CloseHeredoc;
        }
        let is_sound = closes_block == (self.line == Line::OpenBrace)
            && parse_expression(&Source::new("", format!("{}\n", &self.text[value..end]))).is_ok()
            && self.open.last_mut().is_some_and(|names| names.insert(name));
        if is_sound {
            self.line = if closes_block { Line::InlineAttribute } else { Line::Enough };
            return Ok(end);
        }
        Err(if is_heredoc || end <= self.end_of_line(start) { end } else { self.end_by_indentation(start) })
    }

    fn end_of_line(&self, start: usize) -> usize {
        start + self.text[start..].lines().next().map_or(0, str::len)
    }

    /// Brackets cannot be trusted in a broken item, so it takes the lines that are indented below it.
    fn end_by_indentation(&self, start: usize) -> usize {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut position = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let mut lines = self.text[position..].split_inclusive('\n');
        let (first, mut end) = (lines.next().unwrap_or(""), self.end_of_line(start));
        let own = &self.text[start..end];
        let opens_brace = own.matches('{').count() > own.matches('}').count() + own.matches("${").count();
        position += first.len();
        for line in lines {
            let (code, is_blank) = (line.trim_start(), line.trim().is_empty());
            let is_closer = code.starts_with([']', ')']) || (opens_brace && code.starts_with('}'));
            let is_last = indent(line) == indent(first) && is_closer;
            if !is_blank && indent(line) <= indent(first) && !is_last {
                break;
            }
            if !is_blank {
                end = self.end_of_line(position);
            }
            if is_last {
                break;
            }
            position += line.len();
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::syntax::parse_body;

    #[track_caller]
    fn kept(text: &str) -> String {
        let mended = mend(text).text;
        parse_body(&Source::new("", &*mended)).unwrap();
        mended.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_broken_item_is_dropped() {
        for broken in [
            "b = global.",
            "b",
            "b = \"é${global.",
            "b = tm_upper(",
            "a = 2",
            "b = {\n    c = global.\n\n  }",
            "b = [\n    \"../\n  ]",
            "b = <<X\n${global.}\nX",
            "map \"b {\n    key = 1\n  }",
            "]",
        ] {
            let text = format!("globals {{\n  a = 1\n  {broken}\n  z = 3\n}}\nstack {{}}\n");
            assert_eq!(kept(&text), "globals { a = 1 z = 3 } stack {}", "{broken}");
            assert_eq!(kept(&text.replace('\n', "\r\n")), "globals { a = 1 z = 3 } stack {}", "{broken}");
        }
    }

    #[test]
    fn braces_are_balanced() {
        assert_eq!(kept("a {\n  b {\n    c = 1"), "a { b { c = 1 } }");
        assert_eq!(kept("a { b = }\n}\nc { d }\ne { f = 1 }"), "a { } c { } e { f = 1 }");
    }
}
