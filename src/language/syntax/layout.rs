//! Gives HCL its canonical spacing, indentation and alignment: the layout of `terraform fmt` and `terramate fmt`.
//!
//! Layout works on tokens, so the text need not parse, and it never adds or removes a line break. The tokens are split
//! into lines, and each line into up to three cells: the lead, the `= value` and a trailing comment. A line's
//! indentation comes from the brackets that earlier lines left open. In a run of neighbouring lines that all have an
//! assignment, the `=` signs line up, and likewise the comments. Within a cell, [`is_spaced`] decides on each space
//! from the tokens beside it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::lists;
use super::scan::{Scanner, Token, TokenKind, extends_number};
use crate::language::value::{Error, limits};

/// Lays out `text`, changing nothing but the spaces between its tokens.
pub(crate) fn format(text: &str) -> Result<String, Error> {
    let mut out = String::with_capacity(text.len() + text.len() / 4);
    let tokens: Vec<Token> = Scanner::code(text).collect();
    lay_out(&tokens, &mut out)?;
    // Blanks at the very end precede no token, and survive as spaces.
    let end = tokens.last().map_or(text.trim_end_matches([' ', '\t']).len(), |last| last.range().end);
    pad(&mut out, text.len() - end);
    Ok(out)
}

/// Appends a printed body as Terramate writes generated files: laid out, with an element of a list on each line.
pub(crate) fn format_generated(text: &str, out: &mut String) -> Result<(), Error> {
    let mut tokens = Vec::with_capacity(text.len() / 3);
    tokens.extend(Scanner::code(text));
    if tokens.iter().any(|token| token.kind == TokenKind::OpenBracket) {
        tokens = lists::expand(&tokens);
    }
    out.reserve(text.len() * 2);
    lay_out(&tokens, out)
}

/// Refuses a printed body that would take too much memory to lay out: indentation can multiply its size.
pub(crate) fn check_generated_size(text: &str) -> Result<(), Error> {
    const SURELY_SMALL: usize = 32 << 10;
    if text.len() <= SURELY_SMALL {
        return Ok(());
    }
    let mut depth = 0_usize;
    let mut weight = 0_usize;
    for token in Scanner::code(text) {
        depth = depth.saturating_add_signed(token.kind.nesting() as isize);
        let indent = if matches!(token.kind, TokenKind::Comma | TokenKind::Newline) { 2 * depth } else { 0 };
        weight += limits::ELEMENT_WEIGHT + token.text.len() + indent;
        limits::check_weight(weight)?;
    }
    Ok(())
}

/// A line's three cells, as indexes of tokens. Neighbouring lines align their second and third.
struct Line {
    indent: usize,
    /// The tokens before the assignment, or all the code if the line has none.
    lead: Range<usize>,
    /// The column after `lead`, if another cell follows.
    lead_end: usize,
    /// The tokens from the `=` on, if the value ends on this line.
    assignment: Range<usize>,
    /// The comment after the code, if there is one.
    comment: Option<usize>,
    assignment_column: usize,
    comment_column: usize,
}

/// Appends `tokens`, indented and aligned. Fails if that takes too many spaces.
fn lay_out(tokens: &[Token], out: &mut String) -> Result<(), Error> {
    let mut lines = split_lines(tokens);
    let width = |cell: &Range<usize>| cell_width(&tokens[cell.clone()]);
    for line in lines.iter_mut().filter(|line| !line.assignment.is_empty() || line.comment.is_some()) {
        line.lead_end = line.indent + width(&line.lead);
    }
    for group in lines.split_mut(|line| line.assignment.is_empty()) {
        let column = group.iter().map(|line| line.lead_end + 1).max().unwrap_or(0);
        for line in group {
            line.assignment_column = column;
        }
    }
    let code_end = |line: &Line| {
        if line.assignment.is_empty() {
            line.lead_end
        } else {
            line.assignment_column + width(&line.assignment)
        }
    };
    for group in lines.split_mut(|line| line.comment.is_none()) {
        let column = group.iter().map(|line| code_end(line) + 1).max().unwrap_or(0);
        for line in group {
            line.comment_column = column;
        }
    }
    // One long name pads every line near it.
    let columns = |line: &Line| {
        let before_comment = line.comment.map_or(0, |_| line.comment_column - code_end(line));
        line.indent + line.assignment_column.saturating_sub(line.lead_end) + before_comment
    };
    if lines.iter().map(columns).sum::<usize>() > limits::MAX_WEIGHT {
        let limit = limits::MAX_WEIGHT >> 20;
        return Err(Error::limit(format!(
            "aligning the lines takes too many spaces: the limit is {limit} MiB"
        )));
    }
    for line in &lines {
        pad(out, line.indent);
        write_cell(&tokens[line.lead.clone()], out);
        if !line.assignment.is_empty() {
            pad(out, line.assignment_column - line.lead_end);
            write_cell(&tokens[line.assignment.clone()], out);
        }
        if let Some(comment) = line.comment {
            pad(out, line.comment_column - code_end(line));
            out.push_str(tokens[comment].text);
        }
    }
    Ok(())
}

/// Splits `tokens` into lines and cells, and indents the lines. The columns are left at zero.
fn split_lines(tokens: &[Token]) -> Vec<Line> {
    let nesting = |tokens: &[Token]| tokens.iter().map(|token| token.kind.nesting()).sum::<i32>();
    let mut lines = Vec::with_capacity(tokens.len() / 4);
    let mut indentation = Indentation::default();
    let mut start = 0;
    for line in tokens.split_inclusive(Token::ends_line) {
        let has_comment = matches!(line, [_, .., last] if last.kind == TokenKind::Comment);
        let code = &line[..line.len() - usize::from(has_comment)];
        let assign =
            code.iter().skip(1).position(|token| token.kind == TokenKind::Assign).map(|index| index + 1);
        let lead = assign.filter(|&assign| nesting(&code[assign..]) == 0).unwrap_or(code.len());
        let before_heredoc =
            code[..lead].iter().position(|token| token.kind == TokenKind::OpenHeredoc).unwrap_or(lead);
        lines.push(Line {
            indent: if line[0].kind == TokenKind::Newline {
                0
            } else {
                indentation.of_line(nesting(&code[..before_heredoc]))
            },
            lead: start..start + lead,
            lead_end: 0,
            assignment: start + lead..start + code.len(),
            comment: has_comment.then_some(start + code.len()),
            assignment_column: 0,
            comment_column: 0,
        });
        start += line.len();
    }
    lines
}

/// The open levels of indentation, each with the number of brackets that it left open: `[{` on one line is one level.
#[derive(Default)]
struct Indentation(Vec<i32>);

impl Indentation {
    /// The indentation, in columns, of the next line, which opens `opened` more brackets than it closes.
    fn of_line(&mut self, mut opened: i32) -> usize {
        while let Some(open) = self.0.pop_if(|_| opened < 0) {
            opened += open;
            if opened > 0 {
                self.0.push(std::mem::take(&mut opened));
            }
        }
        let columns = 2 * self.0.len();
        if opened > 0 {
            self.0.push(opened);
        }
        columns
    }
}

/// Appends the tokens of `cell` to `out`, with a space wherever the format has one.
fn write_cell(cell: &[Token], out: &mut String) {
    for (index, token) in cell.iter().enumerate() {
        if is_spaced(cell, index) {
            out.push(' ');
        }
        out.push_str(token.text);
    }
}

/// The columns that `cell` takes when written, counting characters as a reader sees them.
fn cell_width(cell: &[Token]) -> usize {
    let columns = |text: &str| if text.is_ascii() { text.len() } else { text.graphemes(true).count() };
    cell.iter()
        .enumerate()
        .map(|(index, token)| usize::from(is_spaced(cell, index)) + columns(token.text))
        .sum()
}

/// Whether a space comes before the token at `index`. The first rule that matches decides.
fn is_spaced(cell: &[Token], index: usize) -> bool {
    use TokenKind::*;
    let Some(left) = index.checked_sub(1).map(|left| &cell[left]) else { return false };
    let before_left = index.checked_sub(2).map(|before| cell[before].kind);
    match (left.kind, cell[index].kind) {
        // Terramate would join `a.0 .1` into something else.
        (Number, Dot) => cell.get(index + 1).is_some_and(|next| extends_number(next.text)),
        (_, Newline | Dot | Comma | Ellipsis) | (Dot, _) => false,
        (Identifier, OpenParen | DoubleColon) | (DoubleColon, Identifier) => false,
        (Comma, _) => true,
        (Text | OpenQuote | OpenHeredoc, _) | (_, Text | CloseQuote | CloseHeredoc) => false,
        (Identifier, _) if before_left == Some(Identifier) && left.text == "in" => true,
        (kind, OpenBracket) if matches!(kind, Identifier | Number) || kind.nesting() < 0 => false,
        (Bang, _) => false,
        (Minus, _) => before_left.is_some_and(|kind| !precedes_negation(kind)),
        (OpenBrace, CloseBrace) => false,
        (OpenBrace, _) | (_, CloseBrace) => true,
        (OpenInterpolation | OpenDirective, OpenBrace) | (CloseBrace, CloseSequence) => true,
        (CloseSequence, OpenInterpolation | OpenDirective) => false,
        (left, right) => left.nesting() <= 0 && right.nesting() >= 0,
    }
}

/// Whether a `-` after a token of this kind is a sign, and not a subtraction.
fn precedes_negation(kind: TokenKind) -> bool {
    use TokenKind::*;
    matches!(
        kind,
        OpenParen
            | OpenBrace
            | OpenBracket
            | Assign
            | Colon
            | Comma
            | Question
            | Operator
            | Star
            | Minus
            | Bang
    )
}

/// Appends `columns` spaces.
fn pad(out: &mut String, columns: usize) {
    const SPACES: &str = "                                ";
    for _ in 0..columns / SPACES.len() {
        out.push_str(SPACES);
    }
    out.push_str(&SPACES[..columns % SPACES.len()]);
}
