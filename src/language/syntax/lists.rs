//! Puts each element of a list on its own line, wherever Terramate's generated code does.
//!
//! Terramate decides by neighbouring tokens and by counting brackets, not by grammar, so some lists stay on one line:
//! after `in`, inside `${ }`, and after an indexed list in the same attribute. Committed files depend on those bytes,
//! so the rules here are about tokens too. Each has a case in `tests`.
//!
//! An attribute's value is copied token by token, with a stack of [`Frame`]s. The value is one [`TokenRun`]. A `[` that
//! opens a list pushes a list frame, and each of its elements is a run again, which ends with `,` and a line break.

use super::scan::{Token, TokenKind};

const NEWLINE: Token = Token { kind: TokenKind::Newline, start: 0, text: "\n" };
const COMMA: Token = Token { kind: TokenKind::Comma, start: 0, text: "," };

/// One level of nesting in the value that is being copied.
enum Frame {
    /// Between the elements of an expanded list.
    List,
    /// Inside the value itself, or inside one element.
    TokenRun(TokenRun),
}

/// A stretch of tokens that ends at a comma or `]` outside the brackets it has itself counted.
#[derive(Default)]
struct TokenRun {
    brackets: i32,
    braces: i32,
    parens: i32,
    sequences: i32,
    has_tokens: bool,
    /// Whether the run is an index after a list, in which nothing is expanded.
    is_verbatim: bool,
}

impl TokenRun {
    /// Whether a token of this kind ends the run.
    fn ends_at(&self, kind: TokenKind) -> bool {
        self.brackets == 0
            && (kind == TokenKind::CloseBracket
                || (kind == TokenKind::Comma
                    && self.braces == 0
                    && self.parens == 0
                    && (self.is_verbatim || self.sequences == 0)))
    }

    /// Adds a token to the run, and counts it if it is a bracket of any shape.
    fn count(&mut self, kind: TokenKind) {
        let counter = match kind {
            TokenKind::OpenBracket | TokenKind::CloseBracket => &mut self.brackets,
            TokenKind::OpenBrace | TokenKind::CloseBrace => &mut self.braces,
            TokenKind::OpenParen | TokenKind::CloseParen => &mut self.parens,
            _ => &mut self.sequences,
        };
        *counter += kind.nesting();
        self.has_tokens = true;
    }
}

/// Expands the lists in every attribute of a body.
pub(super) fn expand<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut out = Vec::with_capacity(tokens.len() + tokens.len() / 2);
    let mut rest = tokens;
    while let Some(assign) = rest.iter().position(|token| token.kind == TokenKind::Assign) {
        let (head, tail) = rest.split_at(assign + 1);
        let (value, after) = tail.split_at(value_length(tail));
        rest = after;
        out.extend_from_slice(head);
        if value.iter().any(|token| token.kind == TokenKind::OpenBracket) {
            let frames = vec![Frame::TokenRun(TokenRun::default())];
            Expansion { tokens: value, index: 0, frames, out: &mut out }.copy_all();
        } else {
            out.extend_from_slice(value);
        }
    }
    out.extend_from_slice(rest);
    out
}

/// The number of tokens in the attribute value that `tokens` start with, without its line end.
fn value_length(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += token.kind.nesting();
        depth == 0 && token.ends_line()
    });
    end.unwrap_or(tokens.len())
}

/// The state of expanding the lists in one attribute's value.
struct Expansion<'t, 'a> {
    tokens: &'t [Token<'a>],
    index: usize,
    frames: Vec<Frame>,
    out: &'t mut Vec<Token<'a>>,
}

impl<'a> Expansion<'_, 'a> {
    fn copy_all(&mut self) {
        while let Some(&token) = self.tokens.get(self.index) {
            let is_nested = self.frames.len() > 1;
            let opens_list = token.kind == TokenKind::OpenBracket && self.opens_list();
            match self.frames.last_mut() {
                Some(Frame::TokenRun(run)) if is_nested && run.ends_at(token.kind) => self.end_run(),
                Some(Frame::TokenRun(run)) if opens_list => {
                    run.has_tokens = true;
                    self.copy_token();
                    self.out.push(NEWLINE);
                    self.frames.push(Frame::List);
                }
                Some(Frame::TokenRun(run)) => {
                    run.count(token.kind);
                    self.copy_token();
                }
                _ => self.between_elements(token.kind),
            }
        }
    }

    /// Whether the `[` at the current index starts a list that is expanded.
    fn opens_list(&self) -> bool {
        use TokenKind::*;
        let Some(Frame::TokenRun(run)) = self.frames.last() else { return false };
        let meaningful = |token: &&Token| !token.kind.is_trivia();
        let is_loop =
            self.tokens[self.index + 1..].iter().find(meaningful).is_some_and(|next| next.is_word("for"));
        let looks_like_index = self.tokens[..self.index].iter().rfind(meaningful).is_some_and(|before| {
            matches!(
                before.kind,
                Identifier
                    | Number
                    | Star
                    | CloseBrace
                    | CloseBracket
                    | CloseParen
                    | CloseQuote
                    | CloseHeredoc
            )
        });
        let stays_inline =
            run.is_verbatim || run.sequences > 0 || is_loop || (run.has_tokens && looks_like_index);
        !stays_inline
    }

    /// Handles a token between a list's elements: drops old separators, ends the list or starts an element.
    fn between_elements(&mut self, kind: TokenKind) {
        match kind {
            TokenKind::Newline | TokenKind::Comma => self.index += 1,
            TokenKind::CloseBracket => {
                self.copy_token();
                self.frames.pop();
                self.after_list();
            }
            _ => self.frames.push(Frame::TokenRun(TokenRun::default())),
        }
    }

    /// Leaves the innermost run. If it was a list's element, writes the comma and line break after it.
    fn end_run(&mut self) {
        self.frames.pop();
        if let Some(Frame::List) = self.frames.last() {
            while self.out.pop_if(|token| token.kind == TokenKind::Newline).is_some() {}
            if self.out.last().is_some_and(|token| token.kind == TokenKind::CloseHeredoc) {
                self.out.push(NEWLINE);
            }
            self.out.extend([COMMA, NEWLINE]);
        }
    }

    /// Decides what follows the `]` of an expanded list: a line break, an index or more of the expression.
    fn after_list(&mut self) {
        let ends_item = self.skip_newlines();
        let Some(next) = self.tokens.get(self.index) else { return };
        match next.kind {
            // Before a key that starts with `(` or `-`, Terramate drops the line break and writes invalid HCL.
            _ if ends_item => self.out.push(NEWLINE),
            TokenKind::Identifier | TokenKind::CloseBrace => self.out.push(NEWLINE),
            TokenKind::Comma | TokenKind::CloseBracket | TokenKind::CloseParen => {}
            TokenKind::OpenBracket => {
                self.frames.push(Frame::TokenRun(TokenRun { is_verbatim: true, ..TokenRun::default() }))
            }
            _ => {
                self.copy_token();
                self.frames.push(Frame::TokenRun(TokenRun::default()));
            }
        }
    }

    /// Drops line ends, and returns whether there were any.
    fn skip_newlines(&mut self) -> bool {
        let count =
            self.tokens[self.index..].iter().take_while(|token| token.kind == TokenKind::Newline).count();
        self.index += count;
        count > 0
    }

    /// Copies the current token, and moves on.
    fn copy_token(&mut self) {
        self.out.push(self.tokens[self.index]);
        self.index += 1;
    }
}
