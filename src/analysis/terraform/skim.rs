//! Takes a quick look at a Terraform file, many times faster than parsing it.
//!
//! Most files read nothing, and call modules by plain strings. The skimmer proves that, or gives up. Each method that
//! returns an `Option` moves past one construct, and gives `None` to give up, after which the file is parsed.

use std::ops::Range;

use super::names::is_file_function;
use crate::language::syntax::IS_ASCII_NAME_PART;

const MAX_DEPTH: usize = 64;

/// The positions of a `module` block's label and `source`, without their quotes.
pub(super) struct PlainCall {
    pub name: Range<usize>,
    pub source: Range<usize>,
}

/// The module calls of a file, or `None` if it may read files, compute a source, or be broken.
pub(super) fn skim(text: &str) -> Option<Vec<PlainCall>> {
    let mut skimmer = Skimmer { text, at: 0, depth: 0, calls: Vec::new() };
    loop {
        skimmer.skip_blanks(true)?;
        if skimmer.peek().is_none() {
            return Some(skimmer.calls);
        }
        let kind = Some(skimmer.word()).filter(|kind| !kind.is_empty())?;
        skimmer.block(kind == "module")?;
    }
}

/// The kind of token that may come next in an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Value,
    Operator,
    Anything,
}

/// A cursor over the bytes of a file.
struct Skimmer<'a> {
    text: &'a str,
    /// The offset of the next byte.
    at: usize,
    depth: usize,
    calls: Vec<PlainCall>,
}

impl<'a> Skimmer<'a> {
    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Moves past `expected` if it comes next, and returns whether it did.
    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected.as_bytes());
        self.at += if found { expected.len() } else { 0 };
        found
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        let rest = self.rest();
        self.at += rest.iter().position(|&byte| !is_skipped(byte)).unwrap_or(rest.len());
    }

    /// Moves past an identifier, and returns it. It is empty if none comes next.
    fn word(&mut self) -> &'a str {
        let start = self.at;
        self.skip_while(|byte| IS_ASCII_NAME_PART[usize::from(byte)]);
        self.text.get(start..self.at).unwrap_or("")
    }

    /// Moves past spaces and comments, and past line breaks too if `across_lines`.
    #[inline]
    fn skip_blanks(&mut self, across_lines: bool) -> Option<()> {
        self.skip_while(|byte| byte == b' ');
        match self.peek() {
            Some(b'\t' | b'\r' | b'#' | b'/') => self.skip_other_blanks(across_lines),
            Some(b'\n') if across_lines => self.skip_other_blanks(true),
            _ => Some(()),
        }
    }

    /// The slow path of [`Self::skip_blanks`].
    fn skip_other_blanks(&mut self, across_lines: bool) -> Option<()> {
        loop {
            self.skip_while(|byte| byte == b' ');
            match self.rest() {
                [b'\t' | b'\r', ..] => self.at += 1,
                [b'\n', ..] if across_lines => self.at += 1,
                rest @ ([b'#', ..] | [b'/', b'/', ..]) => {
                    self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                }
                [b'/', b'*', rest @ ..] => self.at += memchr::memmem::find(rest, b"*/")? + 4,
                _ => return Some(()),
            }
        }
    }

    /// Moves from the labels of a block past its closing brace.
    fn block(&mut self, is_module: bool) -> Option<()> {
        let mut label = None;
        loop {
            self.skip_blanks(false)?;
            let start = self.at;
            label = Some(match self.peek()? {
                b'{' => break,
                b'"' => self.plain_string()?,
                _ if self.word().is_empty() => return None,
                _ => start..self.at,
            });
        }
        self.at += 1;
        let module = if is_module { Some(label?) } else { None };
        self.nested(|skimmer| skimmer.body(module))
    }

    /// Moves past the inside of a block and its closing brace. `module` is the block's label, if it is a module call.
    fn body(&mut self, module: Option<Range<usize>>) -> Option<()> {
        loop {
            self.skip_blanks(true)?;
            if self.eat("}") {
                return Some(());
            }
            let name =
                Some(self.word()).filter(|name| !matches!(*name, "" | "project_config" | "config_path"))?;
            self.skip_blanks(false)?;
            match (self.eat("="), &module) {
                (false, _) => self.block(false)?,
                (true, Some(label)) if name == "source" => {
                    self.skip_blanks(false)?;
                    let source = self.plain_string()?;
                    self.calls.push(PlainCall { name: label.clone(), source });
                    self.skip_blanks(false)?;
                    if !matches!(self.peek()?, b'\n' | b'}') {
                        return None;
                    }
                }
                (true, _) => self.expression(None)?,
            }
        }
    }

    /// Runs `inner` one level deeper, or gives up if the nesting is too deep.
    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        inner(self)?;
        self.depth -= 1;
        Some(())
    }

    /// Moves past a string without escapes or templates, and gives the range between its quotes.
    fn plain_string(&mut self) -> Option<Range<usize>> {
        if !self.eat("\"") {
            return None;
        }
        let start = self.at;
        self.at += self.rest().iter().position(|byte| b"\"\\$%\n".contains(byte))?;
        self.eat("\"").then(|| start..self.at - 1)
    }

    /// Moves past the rest of a bracketed expression, and past its closing bracket `close`.
    fn bracketed(&mut self, close: u8) -> Option<()> {
        self.nested(|skimmer| skimmer.expression(Some(close)))
    }

    /// Goes past the bracket `close`, or without one to the end of an attribute. Of the grammar, it checks only
    /// that values and operators alternate.
    fn expression(&mut self, close: Option<u8>) -> Option<()> {
        let mut next = if close.is_some() { Next::Anything } else { Next::Value };
        loop {
            self.skip_blanks(false)?;
            let byte = self.peek()?;
            if close.map_or(matches!(byte, b'\n' | b'}'), |close| byte == close) {
                self.at += usize::from(close.is_some());
                return (next != Next::Value).then_some(());
            }
            if byte.is_ascii_alphabetic() || byte == b'_' {
                next = self.name(next)?;
                continue;
            }
            self.at += 1;
            let takes_value = next != Next::Operator;
            next = match byte {
                // In an object, a line break may stand for a comma.
                b'\n' if close == Some(b'}') && !takes_value => Next::Anything,
                b'\n' | b'~' => next,
                b',' if close.is_some() && next != Next::Value => Next::Anything,
                b'[' => self.bracketed(b']').and(Some(Next::Operator))?,
                b'(' => self.bracketed(b')').and(Some(Next::Operator))?,
                b'{' if takes_value => self.bracketed(b'}').and(Some(Next::Operator))?,
                b'"' if takes_value => self.quoted().and(Some(Next::Operator))?,
                b'<' if self.eat("<") => self.heredoc().and(Some(Next::Operator))?,
                b'*' if self.peek() == Some(b']') => Next::Operator,
                // What follows a dot is an attribute, whatever it is called.
                b'.' if self.peek()?.is_ascii_alphabetic() || self.peek() == Some(b'_') => {
                    self.word();
                    Next::Operator
                }
                b'.' | b'0'..=b'9' => {
                    self.at += self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
                    if byte == b'.' {
                        _ = self.eat("*")
                    }
                    Next::Operator
                }
                b'=' | b':' | b'?' | b'!' | b'<' | b'>' | b'&' | b'|' | b'+' | b'-' | b'*' | b'/' | b'%' => {
                    Next::Value
                }
                _ => return None,
            };
        }
    }

    /// Moves past an identifier, and gives what may follow it. Gives up on one that may start a read.
    fn name(&mut self, expected: Next) -> Option<Next> {
        let word = self.word();
        self.skip_blanks(false)?;
        match (word, self.peek()?) {
            ("path", b'.' | b'[' | b'\n') | ("project_config", _) => None,
            (_, b'(' | b'\n') if is_file_function(word) => None,
            ("for" | "in" | "if", _) => Some(Next::Anything),
            _ => (expected != Next::Operator).then_some(Next::Operator),
        }
    }

    /// Moves past the rest of a quoted template, after its opening quote.
    fn quoted(&mut self) -> Option<()> {
        loop {
            match self.peek()? {
                b'"' => return self.eat("\"").then_some(()),
                b'\n' => return None,
                b'\\' => self.at += 2,
                _ => self.template_byte()?,
            }
        }
    }

    /// Moves past the rest of a heredoc, after its `<<`.
    fn heredoc(&mut self) -> Option<()> {
        self.eat("-");
        let marker = self.word();
        self.eat("\r");
        if marker.is_empty() || !self.eat("\n") {
            return None;
        }
        loop {
            let line = &self.rest()[..memchr::memchr(b'\n', self.rest())?];
            if line.trim_ascii() == marker.as_bytes() {
                self.at += line.len();
                return Some(());
            }
            while self.peek()? != b'\n' {
                self.template_byte()?;
            }
            self.at += 1;
        }
    }

    /// Moves past one escape, interpolation or run of plain text in a template.
    fn template_byte(&mut self) -> Option<()> {
        match self.rest() {
            // This may start a path.
            [b'.', b'.', b'/' | b'"', ..] if !self.text.as_bytes()[..self.at].ends_with(b".") => return None,
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => self.at += 3,
            [b'$' | b'%', b'{', ..] => {
                self.at += 2;
                self.bracketed(b'}')?;
            }
            _ => {
                self.at += 1;
                self.skip_while(|byte| !matches!(byte, b'"' | b'\n' | b'\\' | b'.' | b'$' | b'%'));
            }
        }
        Some(())
    }
}
