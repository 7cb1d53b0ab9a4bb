//! Recovers from syntax errors, so that a file that is being typed still parses.
//!
//! The file is read item by item: an attribute, a block's header or a closing brace. An item that is not valid is
//! blanked, with every offset kept, and blocks that stay open are closed at the end.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::parse_expression;
use super::scan::{Scanner, TokenKind};
use crate::base::diagnostic::Source;

/// The most items that are dropped one by one. Each may be scanned to the end of the file, so after this many the whole
/// rest is dropped.
const MAX_DROPPED: usize = 100;

/// A text with its broken items blanked.
pub(crate) struct Recovered {
    /// The text that parses. All that is kept has its offset in the original, and missing braces are added at the end.
    pub text: String,
    /// The byte ranges that were blanked.
    pub dropped: Vec<Range<usize>>,
}

/// The content of the current line so far, which decides what may follow on it.
#[derive(Clone, Copy, PartialEq)]
enum LineState {
    Nothing,
    OpenBrace,
    /// The one attribute of a block on one line.
    InlineAttribute,
    /// A complete item, after which only a comment may follow.
    Complete,
}

/// The state of the pass over a file's items.
struct Recovery<'t> {
    text: &'t str,
    /// The attribute names that are set in the file, and in each open block.
    open: Vec<FxHashSet<&'t str>>,
    line: LineState,
}

/// The outcome of reading one item. Each variant holds the offset at which the item ends.
enum ItemEnd {
    Valid(usize),
    Broken(usize),
}

/// Blanks the parts of `text` that do not parse.
pub(crate) fn recover(text: &str) -> Recovered {
    let mut recovery = Recovery { text, open: vec![FxHashSet::default()], line: LineState::Nothing };
    let mut position = 0;
    let mut dropped = Vec::new();
    while let Some(token) = Scanner::code(&text[position..]).next() {
        let start = position + token.range().start;
        position = match recovery.item(start) {
            ItemEnd::Valid(end) => end,
            ItemEnd::Broken(end) => {
                let end =
                    if dropped.len() < MAX_DROPPED { end.max(start + token.text.len()) } else { text.len() };
                dropped.push(start..end);
                end
            }
        };
    }
    let mut recovered = text.to_owned();
    for range in &dropped {
        let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
        recovered.replace_range(range.clone(), &text[range.clone()].bytes().map(blank).collect::<String>());
    }
    Recovered { text: recovered + &"\n}".repeat(recovery.open.len() - 1), dropped }
}

impl<'t> Recovery<'t> {
    /// Reads the attribute, block header, closing brace, comment or line end at `start`.
    fn item(&mut self, start: usize) -> ItemEnd {
        let mut tokens = Scanner::code(&self.text[start..]);
        let Some(first) = tokens.next() else { return ItemEnd::Broken(self.text.len()) };
        match (first.kind, self.line) {
            _ if first.ends_line() => self.line = LineState::Nothing,
            (TokenKind::Comment, _) => {}
            (TokenKind::CloseBrace, line) if self.open.len() > 1 && line != LineState::Complete => {
                self.open.pop();
                self.line = LineState::Complete;
            }
            (TokenKind::Identifier, LineState::Nothing | LineState::OpenBrace) => {
                return match tokens.next().filter(|second| second.kind == TokenKind::Assign) {
                    Some(sign) => self.attribute(start, first.text, start + sign.range().end),
                    None => self.header(start),
                };
            }
            _ => return ItemEnd::Broken(self.end_of_line(start)),
        }
        ItemEnd::Valid(start + first.range().end)
    }

    /// Reads the header of a block, up to its `{`.
    fn header(&mut self, start: usize) -> ItemEnd {
        use TokenKind::*;
        let mut tokens = Scanner::code(&self.text[start..]);
        match tokens.find(|token| !matches!(token.kind, Identifier | OpenQuote | Text | CloseQuote)) {
            Some(brace) if brace.kind == OpenBrace && self.line == LineState::Nothing => {
                self.open.push(FxHashSet::default());
                self.line = LineState::OpenBrace;
                ItemEnd::Valid(start + brace.range().end)
            }
            Some(brace) if brace.kind == CloseBrace => ItemEnd::Broken(start + brace.range().start),
            _ => ItemEnd::Broken(self.end_by_indentation(start)),
        }
    }

    /// Reads the attribute `name` at `start`, whose value begins at the offset `value`.
    fn attribute(&mut self, start: usize, name: &'t str, value: usize) -> ItemEnd {
        let mut depth = 0;
        let mut end = self.text.len();
        let mut is_heredoc = false;
        let mut closes_block = false;
        for token in Scanner::code(&self.text[value..]) {
            if token.kind == TokenKind::Invalid {
                return ItemEnd::Broken(self.end_by_indentation(start));
            }
            closes_block = depth == 0 && token.kind == TokenKind::CloseBrace;
            if closes_block || (depth <= 0 && token.ends_line()) {
                end = value + token.range().start;
                break;
            }
            depth += token.kind.nesting();
            is_heredoc = token.kind == TokenKind::CloseHeredoc;
        }
        let is_valid = closes_block == (self.line == LineState::OpenBrace)
            && parse_expression(&Source::new("", format!("{}\n", &self.text[value..end]))).is_ok()
            && self.open.last_mut().is_some_and(|names| names.insert(name));
        if is_valid {
            self.line = if closes_block { LineState::InlineAttribute } else { LineState::Complete };
            return ItemEnd::Valid(end);
        }
        ItemEnd::Broken(if is_heredoc || end <= self.end_of_line(start) {
            end
        } else {
            self.end_by_indentation(start)
        })
    }

    fn end_of_line(&self, start: usize) -> usize {
        start + self.text[start..].lines().next().map_or(0, str::len)
    }

    /// The end of the broken item at `start`. Its brackets cannot be trusted, so it takes the lines that are indented
    /// below it, and a closing bracket at its own indentation.
    fn end_by_indentation(&self, start: usize) -> usize {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut position = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let mut lines = self.text[position..].split_inclusive('\n');
        let first = lines.next().unwrap_or("");
        let mut end = self.end_of_line(start);
        let own = &self.text[start..end];
        let opens_brace = own.matches('{').count() > own.matches('}').count() + own.matches("${").count();
        position += first.len();
        for line in lines {
            let code = line.trim_start();
            let is_blank = line.trim().is_empty();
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
        let recovered = recover(text).text;
        parse_body(&Source::new("", &*recovered)).unwrap();
        recovered.split_whitespace().collect::<Vec<_>>().join(" ")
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
