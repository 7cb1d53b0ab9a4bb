//! A quick look at a Terraform file, many times faster than parsing it.
//!
//! Most files read nothing, and call modules by plain strings. The skimmer proves that, or gives up.

use std::ops::Range;

use super::reads::is_file_function;

const MAX_DEPTH: usize = 64;

/// Where a `module` block's label and `source` are, without their quotes.
pub(super) struct PlainCall {
    pub name: Range<usize>,
    pub source: Range<usize>,
}

/// The module calls of a file, or `None` if it may read files, compute a source, or be broken.
pub(super) fn skim(text: &str) -> Option<Vec<PlainCall>> {
    let mut skimmer = Skimmer { text, at: 0, depth: 0, module: None, calls: Vec::new() };
    loop {
        skimmer.skip_blanks(true)?;
        if skimmer.peek().is_none() {
            return Some(skimmer.calls);
        }
        skimmer.block()?;
    }
}

struct Skimmer<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// The label of the `module` block that is open.
    module: Option<Range<usize>>,
    calls: Vec<PlainCall>,
}

impl<'a> Skimmer<'a> {
    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected.as_bytes());
        self.at += if found { expected.len() } else { 0 };
        found
    }

    fn word(&mut self) -> &'a str {
        let start = self.at;
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        self.at += self.rest().iter().take_while(is_part).count();
        self.text.get(start..self.at).unwrap_or("")
    }

    fn skip_blanks(&mut self, across_lines: bool) -> Option<()> {
        loop {
            match self.rest() {
                [b' ' | b'\t' | b'\r', ..] => self.at += 1,
                [b'\n', ..] if across_lines => self.at += 1,
                rest @ ([b'#', ..] | [b'/', b'/', ..]) => {
                    self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                }
                [b'/', b'*', rest @ ..] => self.at += memchr::memmem::find(rest, b"*/")? + 4,
                _ => return Some(()),
            }
        }
    }

    fn block(&mut self) -> Option<()> {
        let kind = Some(self.word()).filter(|kind| !kind.is_empty())?;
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
        self.module = if kind == "module" { Some(label?) } else { None };
        self.at += 1;
        self.code(b'}')
    }

    fn plain_string(&mut self) -> Option<Range<usize>> {
        self.eat("\"").then_some(())?;
        let start = self.at;
        self.at += self.rest().iter().position(|byte| b"\"\\$%\n".contains(byte))?;
        self.eat("\"").then(|| start..self.at - 1)
    }

    /// Goes past the bracket `close`.
    fn code(&mut self, close: u8) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        loop {
            self.skip_blanks(true)?;
            let byte = self.peek()?;
            if byte.is_ascii_alphabetic() || byte == b'_' {
                self.name()?;
                continue;
            }
            self.at += 1;
            match byte {
                _ if byte == close => break,
                b'{' => self.code(b'}')?,
                b'[' => self.code(b']')?,
                b'(' => self.code(b')')?,
                b'"' => self.quoted()?,
                b'<' if self.eat("<") => self.heredoc()?,
                b'=' => {
                    self.skip_blanks(false)?;
                    self.peek().filter(|next| !b"\n},".contains(next))?;
                }
                // What follows a dot is an attribute, whatever it is called. A dash in it may be a minus.
                b'.' => {
                    self.at += self.rest().iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
                }
                b'0'..=b'9' => {}
                b',' | b':' | b'?' | b'!' | b'<' | b'>' | b'&' | b'|' | b'+' | b'-' | b'*' | b'/' | b'%'
                | b'~' => {}
                _ => return None,
            }
        }
        self.depth -= 1;
        Some(())
    }

    fn name(&mut self) -> Option<()> {
        let word = self.word();
        self.skip_blanks(false)?;
        match (word, self.peek()?) {
            ("path", b'.' | b'[' | b'\n') | ("project_config", _) => None,
            (_, b'(' | b'\n') if is_file_function(word) => None,
            ("source", b'=') if self.depth == 1 && self.module.is_some() => {
                self.at += 1;
                self.skip_blanks(false)?;
                let source = self.plain_string()?;
                self.calls.push(PlainCall { name: self.module.clone()?, source });
                self.skip_blanks(false)?;
                matches!(self.peek()?, b'\n' | b'}').then_some(())
            }
            _ => Some(()),
        }
    }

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

    fn heredoc(&mut self) -> Option<()> {
        self.eat("-");
        let marker = self.word();
        self.eat("\r");
        (!marker.is_empty() && self.eat("\n")).then_some(())?;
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

    fn template_byte(&mut self) -> Option<()> {
        match self.rest() {
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => self.at += 3,
            [b'$' | b'%', b'{', ..] => {
                self.at += 2;
                self.code(b'}')?;
            }
            _ => self.at += 1,
        }
        Some(())
    }
}
