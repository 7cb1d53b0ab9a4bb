//! Splits HCL into tokens. It never fails: what HCL does not allow becomes a [`Kind::Invalid`] token.

use std::ops::Range;

use super::text::{IS_ASCII_NAME_PART, byte_set, continues_identifier, starts_identifier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Identifier,
    Number,
    /// A line comment includes its line end.
    Comment,
    Newline,
    OpenBrace,
    CloseBrace,
    OpenBracket,
    CloseBracket,
    OpenParen,
    CloseParen,
    OpenQuote,
    CloseQuote,
    /// `<<MARKER` and its line end.
    OpenHeredoc,
    CloseHeredoc,
    /// Literal text in a template, never past the end of a line.
    Text,
    /// `${` or `${~`
    OpenInterpolation,
    /// `%{` or `%{~`
    OpenDirective,
    /// The `}` or `~}` after either.
    CloseSequence,
    Assign,
    Comma,
    Dot,
    Ellipsis,
    Colon,
    DoubleColon,
    Question,
    Arrow,
    Bang,
    Minus,
    Star,
    /// Any other binary operator.
    Operator,
    Invalid,
}

impl Kind {
    /// 1 for a token that opens a bracket of any shape, -1 for one that closes it.
    pub fn nesting(self) -> i32 {
        use Kind::*;
        match self {
            OpenBrace | OpenBracket | OpenParen | OpenInterpolation | OpenDirective => 1,
            CloseBrace | CloseBracket | CloseParen | CloseSequence => -1,
            _ => 0,
        }
    }

    pub fn is_trivia(self) -> bool {
        matches!(self, Self::Comment | Self::Newline)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub start: u32,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.text.len()
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.kind == Kind::Identifier && self.text == word
    }

    pub fn ends_line(&self) -> bool {
        self.kind == Kind::Newline || (self.kind == Kind::Comment && self.text.ends_with('\n'))
    }
}

/// The bytes that mean nothing special in any kind of template.
static IS_ORDINARY_TEXT: [bool; 256] = byte_set(b"$%\"\\\n\r", false);

#[derive(Clone, Copy)]
enum Mode<'a> {
    /// Inside `{`, or at the top of a file.
    Braces,
    /// Inside `${` or `%{`.
    Sequence,
    Quoted,
    Heredoc {
        marker: &'a str,
    },
    /// The whole of a template file.
    Bare,
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
    mode: Mode<'a>,
    outer_modes: Vec<Mode<'a>>,
}

impl<'a> Scanner<'a> {
    pub fn code(text: &'a str) -> Self {
        Self::new(text, Mode::Braces)
    }

    pub fn template(text: &'a str) -> Self {
        Self::new(text, Mode::Bare)
    }

    fn new(text: &'a str, mode: Mode<'a>) -> Self {
        let position = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        Self { text, position, mode, outer_modes: Vec::new() }
    }

    fn enter(&mut self, mode: Mode<'a>) {
        self.outer_modes.push(std::mem::replace(&mut self.mode, mode));
    }

    fn leave(&mut self) {
        self.mode = self.outer_modes.pop().unwrap_or(Mode::Braces);
    }

    fn code_token(&mut self, rest: &'a str) -> (Kind, usize) {
        match rest.as_bytes() {
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (Kind::Identifier, identifier_length(rest)),
            [b'\n', ..] => (Kind::Newline, 1),
            [b'\r', b'\n', ..] => (Kind::Newline, 2),
            [b'0'..=b'9', ..] => (Kind::Number, number_length(rest.as_bytes())),
            [b'#', ..] | [b'/', b'/', ..] => (Kind::Comment, line_length(rest)),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(end) => (Kind::Comment, end + 4),
                None => (Kind::Invalid, rest.len()),
            },
            [b'"', ..] => {
                self.enter(Mode::Quoted);
                (Kind::OpenQuote, 1)
            }
            [b'{', ..] => {
                self.enter(Mode::Braces);
                (Kind::OpenBrace, 1)
            }
            [b'}', ..] => {
                let kind =
                    if matches!(self.mode, Mode::Sequence) { Kind::CloseSequence } else { Kind::CloseBrace };
                self.leave();
                (kind, 1)
            }
            [b'~', b'}', ..] if matches!(self.mode, Mode::Sequence) => {
                self.leave();
                (Kind::CloseSequence, 2)
            }
            [b'<', b'<', ..] => self.open_heredoc(rest),
            [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => {
                (Kind::Operator, 2)
            }
            [b'=', b'>', ..] => (Kind::Arrow, 2),
            [b':', b':', ..] => (Kind::DoubleColon, 2),
            [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
            [b'[', ..] => (Kind::OpenBracket, 1),
            [b']', ..] => (Kind::CloseBracket, 1),
            [b'(', ..] => (Kind::OpenParen, 1),
            [b')', ..] => (Kind::CloseParen, 1),
            [b'=', ..] => (Kind::Assign, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'.', ..] => (Kind::Dot, 1),
            [b':', ..] => (Kind::Colon, 1),
            [b'?', ..] => (Kind::Question, 1),
            [b'!', ..] => (Kind::Bang, 1),
            [b'-', ..] => (Kind::Minus, 1),
            [b'*', ..] => (Kind::Star, 1),
            [b'+' | b'/' | b'%' | b'<' | b'>', ..] => (Kind::Operator, 1),
            _ if rest.starts_with(starts_identifier) => (Kind::Identifier, identifier_length(rest)),
            _ => (Kind::Invalid, rest.ceil_char_boundary(1)),
        }
    }

    fn open_heredoc(&mut self, rest: &'a str) -> (Kind, usize) {
        let named = rest[2..].strip_prefix('-').unwrap_or(&rest[2..]);
        let (marker, after) = named.split_at(identifier_length(named));
        match after.strip_prefix('\n').or_else(|| after.strip_prefix("\r\n")) {
            Some(body) if marker.starts_with(starts_identifier) => {
                self.enter(Mode::Heredoc { marker });
                (Kind::OpenHeredoc, rest.len() - body.len())
            }
            _ => (Kind::Invalid, 2),
        }
    }

    fn template_token(&mut self, rest: &'a str) -> (Kind, usize) {
        if let [sigil @ (b'$' | b'%'), b'{', after @ ..] = rest.as_bytes() {
            self.enter(Mode::Sequence);
            let kind = if *sigil == b'$' { Kind::OpenInterpolation } else { Kind::OpenDirective };
            return (kind, if after.first() == Some(&b'~') { 3 } else { 2 });
        }
        match self.mode {
            Mode::Quoted if rest.starts_with('"') => {
                self.leave();
                return (Kind::CloseQuote, 1);
            }
            Mode::Heredoc { marker } if self.text[..self.position].ends_with('\n') => {
                let line = rest.lines().next().unwrap_or("");
                if line.trim() == marker {
                    self.leave();
                    return (Kind::CloseHeredoc, line.len());
                }
            }
            _ => {}
        }
        match self.text_length(rest.as_bytes()) {
            0 => (Kind::Invalid, 1),
            length => (Kind::Text, length),
        }
    }

    fn text_length(&self, bytes: &[u8]) -> usize {
        let quoted = matches!(self.mode, Mode::Quoted);
        let mut length = 0;
        loop {
            length += bytes[length..].iter().take_while(|&&byte| IS_ORDINARY_TEXT[usize::from(byte)]).count();
            length += match &bytes[length..] {
                [] | [b'$' | b'%', b'{', ..] => return length,
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
                [b'"' | b'\n' | b'\r', ..] if quoted => return length,
                [b'\\', b'"' | b'\\', ..] if quoted => 2,
                [b'\n', ..] => return length + 1,
                [b'\r', b'\n', ..] => return length + 2,
                [b'\r', ..] if matches!(self.mode, Mode::Heredoc { .. }) => return length,
                _ => 1,
            };
        }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let in_code = matches!(self.mode, Mode::Braces | Mode::Sequence);
        while in_code && matches!(self.text.as_bytes().get(self.position), Some(b' ' | b'\t')) {
            self.position += 1;
        }
        let rest = Some(&self.text[self.position..]).filter(|rest| !rest.is_empty())?;
        let (kind, length) = if in_code { self.code_token(rest) } else { self.template_token(rest) };
        let token = Token { kind, start: self.position as u32, text: &rest[..length] };
        self.position += length;
        Some(token)
    }
}

fn identifier_length(text: &str) -> usize {
    let plain = text.bytes().take_while(|&byte| IS_ASCII_NAME_PART[usize::from(byte)]).count();
    if text.as_bytes().get(plain).is_none_or(u8::is_ascii) {
        return plain;
    }
    text.find(|c| !continues_identifier(c)).unwrap_or(text.len())
}

/// As in HCL, this takes all of `1.5.2`, to be refused later, but never a final dot.
fn number_length(bytes: &[u8]) -> usize {
    let (mut position, mut length) = (0, 0);
    loop {
        position += match &bytes[position..] {
            [b'.', ..] => {
                position += 1;
                continue;
            }
            [b'0'..=b'9', ..] => 1,
            [b'e' | b'E', b'0'..=b'9', ..] => 2,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
            _ => return length,
        };
        length = position;
    }
}

/// Whether `text`, after a number and a dot, would be scanned as more of that number.
pub(super) fn extends_number(text: &str) -> bool {
    number_length(text.as_bytes()) > 0
}

fn line_length(text: &str) -> usize {
    memchr::memchr(b'\n', text.as_bytes()).map_or(text.len(), |newline| newline + 1)
}

/// Where a comment stands in a source, without its line end.
pub(crate) type Comment = Range<usize>;

pub(crate) fn comments(text: &str) -> Vec<Comment> {
    let without_line_end =
        |token: Token| token.range().start..token.range().start + token.text.trim_end().len();
    Scanner::code(text).filter(|token| token.kind == Kind::Comment).map(without_line_end).collect()
}
