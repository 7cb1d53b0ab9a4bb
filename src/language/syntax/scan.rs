//! Splits HCL into tokens. Scanning never fails: what HCL does not allow becomes a [`TokenKind::Invalid`] token.

use std::ops::Range;

use super::text::{IS_ASCII_NAME_PART, all_bytes_but, continues_identifier, starts_identifier};

/// The kinds of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    Identifier,
    Number,
    /// A comment of any style. A line comment includes its line end.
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

impl TokenKind {
    /// 1 for a token that opens a bracket of any shape, -1 for one that closes it.
    pub fn nesting(self) -> i32 {
        use TokenKind::*;
        match self {
            OpenBrace | OpenBracket | OpenParen | OpenInterpolation | OpenDirective => 1,
            CloseBrace | CloseBracket | CloseParen | CloseSequence => -1,
            _ => 0,
        }
    }

    /// Whether the token is a comment or a line end.
    pub fn is_trivia(self) -> bool {
        matches!(self, Self::Comment | Self::Newline)
    }
}

/// A piece of the scanned text. Spaces and tabs between tokens belong to none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    /// The offset of the first byte.
    pub start: u32,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.text.len()
    }

    /// Whether the token is the identifier `word`.
    pub fn is_word(&self, word: &str) -> bool {
        self.kind == TokenKind::Identifier && self.text == word
    }

    /// Whether the token is a line end, or a comment that includes one.
    pub fn ends_line(&self) -> bool {
        self.kind == TokenKind::Newline || (self.kind == TokenKind::Comment && self.text.ends_with('\n'))
    }
}

/// The bytes that mean nothing special in any kind of template.
static IS_ORDINARY_TEXT: [bool; 256] = all_bytes_but(b"$%\"\\\n\r");

/// The construct that the scanner is in, which decides whether it reads code or template text.
#[derive(Clone, Copy)]
enum ScanMode<'a> {
    /// Inside `{`, or at the top of a file.
    Braces,
    /// Inside `${` or `%{`.
    Sequence,
    /// Inside a quoted string.
    Quoted,
    /// Inside a heredoc, which a line with just `marker` ends.
    Heredoc { marker: &'a str },
    /// The whole of a template file.
    TemplateFile,
}

/// An iterator over the tokens of a text.
pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
    mode: ScanMode<'a>,
    /// The modes to return to, innermost last.
    outer_modes: Vec<ScanMode<'a>>,
}

impl<'a> Scanner<'a> {
    /// A scanner for a file of HCL, or for an expression.
    pub fn code(text: &'a str) -> Self {
        Self::new(text, ScanMode::Braces)
    }

    /// A scanner for a template file, which starts as text.
    pub fn template(text: &'a str) -> Self {
        Self::new(text, ScanMode::TemplateFile)
    }

    fn new(text: &'a str, mode: ScanMode<'a>) -> Self {
        let position = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        Self { text, position, mode, outer_modes: Vec::new() }
    }

    /// Switches to `mode`, until the matching [`Self::leave`].
    fn enter(&mut self, mode: ScanMode<'a>) {
        self.outer_modes.push(std::mem::replace(&mut self.mode, mode));
    }

    /// Returns to the mode from before the last [`Self::enter`].
    fn leave(&mut self) {
        self.mode = self.outer_modes.pop().unwrap_or(ScanMode::Braces);
    }

    /// The kind and length of the token that `rest` starts with, outside template text.
    fn code_token(&mut self, rest: &'a str) -> (TokenKind, usize) {
        match rest.as_bytes() {
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (TokenKind::Identifier, identifier_length(rest)),
            [b'\n', ..] => (TokenKind::Newline, 1),
            [b'\r', b'\n', ..] => (TokenKind::Newline, 2),
            [b'0'..=b'9', ..] => (TokenKind::Number, number_length(rest.as_bytes())),
            [b'#', ..] | [b'/', b'/', ..] => (TokenKind::Comment, line_length(rest)),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(end) => (TokenKind::Comment, end + 4),
                None => (TokenKind::Invalid, rest.len()),
            },
            [b'"', ..] => {
                self.enter(ScanMode::Quoted);
                (TokenKind::OpenQuote, 1)
            }
            [b'{', ..] => {
                self.enter(ScanMode::Braces);
                (TokenKind::OpenBrace, 1)
            }
            [b'}', ..] => {
                let kind = if matches!(self.mode, ScanMode::Sequence) {
                    TokenKind::CloseSequence
                } else {
                    TokenKind::CloseBrace
                };
                self.leave();
                (kind, 1)
            }
            [b'~', b'}', ..] if matches!(self.mode, ScanMode::Sequence) => {
                self.leave();
                (TokenKind::CloseSequence, 2)
            }
            [b'<', b'<', ..] => self.open_heredoc(rest),
            [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => {
                (TokenKind::Operator, 2)
            }
            [b'=', b'>', ..] => (TokenKind::Arrow, 2),
            [b':', b':', ..] => (TokenKind::DoubleColon, 2),
            [b'.', b'.', b'.', ..] => (TokenKind::Ellipsis, 3),
            [b'[', ..] => (TokenKind::OpenBracket, 1),
            [b']', ..] => (TokenKind::CloseBracket, 1),
            [b'(', ..] => (TokenKind::OpenParen, 1),
            [b')', ..] => (TokenKind::CloseParen, 1),
            [b'=', ..] => (TokenKind::Assign, 1),
            [b',', ..] => (TokenKind::Comma, 1),
            [b'.', ..] => (TokenKind::Dot, 1),
            [b':', ..] => (TokenKind::Colon, 1),
            [b'?', ..] => (TokenKind::Question, 1),
            [b'!', ..] => (TokenKind::Bang, 1),
            [b'-', ..] => (TokenKind::Minus, 1),
            [b'*', ..] => (TokenKind::Star, 1),
            [b'+' | b'/' | b'%' | b'<' | b'>', ..] => (TokenKind::Operator, 1),
            _ if rest.starts_with(starts_identifier) => (TokenKind::Identifier, identifier_length(rest)),
            _ => (TokenKind::Invalid, rest.ceil_char_boundary(1)),
        }
    }

    /// The kind and length of the token at a `<<`, which is invalid unless a name and a line end follow.
    fn open_heredoc(&mut self, rest: &'a str) -> (TokenKind, usize) {
        let named = rest[2..].strip_prefix('-').unwrap_or(&rest[2..]);
        let (marker, after) = named.split_at(identifier_length(named));
        match after.strip_prefix('\n').or_else(|| after.strip_prefix("\r\n")) {
            Some(body) if marker.starts_with(starts_identifier) => {
                self.enter(ScanMode::Heredoc { marker });
                (TokenKind::OpenHeredoc, rest.len() - body.len())
            }
            _ => (TokenKind::Invalid, 2),
        }
    }

    /// The kind and length of the token that `rest` starts with, inside a template.
    fn template_token(&mut self, rest: &'a str) -> (TokenKind, usize) {
        if let [sigil @ (b'$' | b'%'), b'{', after @ ..] = rest.as_bytes() {
            self.enter(ScanMode::Sequence);
            let kind = if *sigil == b'$' { TokenKind::OpenInterpolation } else { TokenKind::OpenDirective };
            return (kind, if after.first() == Some(&b'~') { 3 } else { 2 });
        }
        match self.mode {
            ScanMode::Quoted if rest.starts_with('"') => {
                self.leave();
                return (TokenKind::CloseQuote, 1);
            }
            ScanMode::Heredoc { marker } if self.text[..self.position].ends_with('\n') => {
                let line = rest.lines().next().unwrap_or("");
                if line.trim() == marker {
                    self.leave();
                    return (TokenKind::CloseHeredoc, line.len());
                }
            }
            _ => {}
        }
        match self.text_length(rest.as_bytes()) {
            0 => (TokenKind::Invalid, 1),
            length => (TokenKind::Text, length),
        }
    }

    /// The length of the literal text that `bytes` start with. Escapes such as `$${` are part of it.
    fn text_length(&self, bytes: &[u8]) -> usize {
        let quoted = matches!(self.mode, ScanMode::Quoted);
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
                [b'\r', ..] if matches!(self.mode, ScanMode::Heredoc { .. }) => return length,
                _ => 1,
            };
        }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let in_code = matches!(self.mode, ScanMode::Braces | ScanMode::Sequence);
        while in_code && matches!(self.text.as_bytes().get(self.position), Some(b' ' | b'\t')) {
            self.position += 1;
        }
        let rest = &self.text[self.position..];
        if rest.is_empty() {
            return None;
        }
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

/// The length of the number that `bytes` start with. As in HCL, it takes all of `1.5.2`, to be refused later, but never
/// a final dot.
fn number_length(bytes: &[u8]) -> usize {
    let mut position = 0;
    let mut length = 0;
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

/// The length of the first line, with its line end.
fn line_length(text: &str) -> usize {
    memchr::memchr(b'\n', text.as_bytes()).map_or(text.len(), |newline| newline + 1)
}

/// The byte range of a comment, without its line end.
pub(crate) type Comment = Range<usize>;

/// The comments of `text`, in order.
pub(crate) fn comments(text: &str) -> Vec<Comment> {
    let without_line_end =
        |token: Token| token.range().start..token.range().start + token.text.trim_end().len();
    Scanner::code(text).filter(|token| token.kind == TokenKind::Comment).map(without_line_end).collect()
}
