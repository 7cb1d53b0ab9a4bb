//! Parses text into a syntax tree, and words syntax errors in terms of the user's file.

use std::ops::Range;
use std::sync::Arc;

use hcl::edit::parser;

use super::lower::Lowering;
use super::mask::mask;
use super::scan::{Scanner, Token, TokenKind};
use super::{Body, Expr, MAX_FILE_BYTES, decode, plain};
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};

/// The most tokens in a file. hcl-edit needs a few hundred bytes of memory for each.
const MAX_TOKENS: usize = 2_000_000;

/// The construct that a whole text is parsed as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ParseGoal {
    Body,
    Expression,
    Template,
}

/// Decodes and parses the file called `name`.
pub(crate) fn parse_file(name: &str, bytes: Vec<u8>) -> Result<Body> {
    parse_body(&decode(name, bytes)?)
}

/// Parses a file of attributes and blocks. It stops at the first syntax error.
pub(crate) fn parse_body(source: &Arc<Source>) -> Result<Body> {
    match plain::body(source) {
        Some(body) => Ok(body),
        None => parse_any_body(source),
    }
}

/// Parses a file with hcl-edit, without trying the shortcut for constants.
pub(super) fn parse_any_body(source: &Arc<Source>) -> Result<Body> {
    let (tokens, mut mask) = scan_and_mask(source, ParseGoal::Body)?;
    // Without it, an error at the very end would be blamed on the last character.
    mask.push('\n');
    let body =
        parser::parse_body(&mask).map_err(|error| reword(&error, &tokens, 0).into_diagnostic(source))?;
    Lowering::new(source, &tokens, &mask, 0).body(&body)
}

/// Parses one expression, in which line breaks mean nothing.
pub(crate) fn parse_expression(source: &Arc<Source>) -> Result<Expr> {
    parse_bracketed(source, ParseGoal::Expression, ['(', ')'])
}

/// Parses text as the inside of a heredoc, as a template file is read.
pub(crate) fn parse_template(source: &Arc<Source>) -> Result<Expr> {
    parse_bracketed(source, ParseGoal::Template, ['[', ']'])
}

/// Parses an expression or a template, with `open` and `close` put around its mask.
fn parse_bracketed(source: &Arc<Source>, goal: ParseGoal, [open, close]: [char; 2]) -> Result<Expr> {
    let (tokens, mask) = scan_and_mask(source, goal)?;
    let mask = format!("{open}{mask}{close}");
    let parsed =
        parser::parse_expr(&mask).map_err(|error| reword(&error, &tokens, 1).into_diagnostic(source))?;
    Lowering::new(source, &tokens, &mask, 1).bracketed(&parsed)
}

/// The tokens of `source`, and its mask.
fn scan_and_mask(source: &Arc<Source>, goal: ParseGoal) -> Result<(Vec<Token<'_>>, String)> {
    let text = &source.text;
    let scanner = if goal == ParseGoal::Template { Scanner::template(text) } else { Scanner::code(text) };
    let mut tokens = Vec::with_capacity((text.len() / 4).min(MAX_TOKENS));
    tokens.extend(scanner.take(MAX_TOKENS + 1));
    if text.len() > MAX_FILE_BYTES || tokens.len() > MAX_TOKENS {
        let limits = format!("{} MiB and {MAX_TOKENS} tokens", MAX_FILE_BYTES >> 20);
        return Err(Diagnostic::error(format!("this file is too large: the limits are {limits}"))
            .at(&Span::new(source, 0..0)));
    }
    let mask = mask(text.len(), &tokens, goal).map_err(|error| error.into_diagnostic(source))?;
    Ok((tokens, mask))
}

/// A syntax error, before it is tied to its source.
pub(super) struct SyntaxError {
    range: Range<usize>,
    message: String,
    /// Another range that explains the error, with its label.
    related: Option<(Range<usize>, &'static str)>,
}

impl SyntaxError {
    pub fn at(token: &Token, message: impl Into<String>) -> Self {
        Self { range: token.range(), message: message.into(), related: None }
    }

    /// The error for finding `token` where `wanted` should be.
    pub fn unexpected(token: &Token, wanted: &str) -> Self {
        let found = match token.kind {
            _ if token.ends_line() => "the end of the line".to_owned(),
            TokenKind::OpenQuote | TokenKind::OpenHeredoc => "a string".to_owned(),
            _ => format!("`{}`", token.text),
        };
        Self::at(token, format!("expected {wanted}, found {found}"))
    }

    pub fn with_related(self, token: &Token, role: &'static str) -> Self {
        Self { related: Some((token.range(), role)), ..self }
    }

    pub fn into_diagnostic(self, source: &Arc<Source>) -> Diagnostic {
        let error = Diagnostic::error(self.message).at(&Span::new(source, self.range));
        match self.related {
            Some((range, role)) => error.related(&Span::new(source, range), role),
            None => error,
        }
    }
}

/// Turns hcl-edit's error into one about the source. Its messages speak of the mask's brackets, so only the position
/// and a few causes are taken from them. `shift` bytes were put in front of the mask.
fn reword(error: &parser::Error, tokens: &[Token], shift: usize) -> SyntaxError {
    let offset = error.location().offset().saturating_sub(shift);
    let first = tokens.partition_point(|token| token.range().end <= offset);
    let visible = |token: &Token| token.kind != TokenKind::Comment || token.ends_line();
    let Some(index) = (first..tokens.len()).find(|&index| visible(&tokens[index])) else {
        return SyntaxError {
            range: offset..offset,
            message: "the text ends too soon".to_owned(),
            related: None,
        };
    };
    let token = &tokens[index];
    match error.message() {
        cause if cause.contains("nesting depth") => {
            SyntaxError::at(token, "this is nested too deeply: the limit is 64 levels")
        }
        cause if cause.contains("chained binary") => {
            SyntaxError::at(token, "too many operators in a row: the limit is 128")
        }
        cause if cause.contains("redefined attribute") => {
            SyntaxError::at(token, format!("`{}` is set twice in this block", token.text))
        }
        cause if cause.contains("invalid structure") => SyntaxError::unexpected(token, "`=` or a block"),
        cause if cause.ends_with("expected `:`") => SyntaxError::unexpected(token, "`:`"),
        _ => misplaced(tokens, index),
    }
}

/// The error for the token at `index`, with a guess at what was wanted from the token before it and the bracket around
/// it.
fn misplaced(tokens: &[Token], index: usize) -> SyntaxError {
    use TokenKind::*;
    let meaningful = |token: &&Token| !token.kind.is_trivia();
    let token = &tokens[index];
    // hcl-edit backs up to an operator whose right side is missing.
    if matches!(token.kind, Operator | Minus | Star) {
        return SyntaxError::at(token, format!("`{}` needs an expression on each side", token.text));
    }
    let starts_line = index == 0 || tokens[index - 1].ends_line();
    let previous = tokens[..index].iter().rfind(meaningful).map(|before| before.kind);
    let wanted = match (previous, enclosing_bracket(tokens, index)) {
        (Some(Dot), _) => "a name after `.`",
        (
            Some(
                Assign | Operator | Minus | Bang | Question | Colon | Arrow | Comma | OpenParen | OpenBracket,
            ),
            _,
        ) => "an expression",
        (_, Some(OpenParen)) => "`,` or `)`",
        (_, Some(OpenBracket)) => "`,` or `]`",
        (_, Some(OpenInterpolation | OpenDirective)) => "`}`",
        _ if starts_line => "an attribute or a block",
        _ if token.ends_line() => "more on this line",
        _ => "a new line",
    };
    SyntaxError::unexpected(token, wanted)
}

/// The innermost bracket that is open at `index`.
fn enclosing_bracket(tokens: &[Token], index: usize) -> Option<TokenKind> {
    let mut depth = 0;
    tokens[..index].iter().rev().map(|token| token.kind).find(|kind| {
        depth += kind.nesting();
        depth > 0
    })
}
