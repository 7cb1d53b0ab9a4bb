//! Puts each element of a list on its own line, wherever Terramate's generated code does.
//!
//! Terramate decides by neighbouring tokens and by counting brackets, not by grammar, so some lists stay on
//! one line: after `in`, inside `${ }`, and after an indexed list in the same attribute. Committed files
//! depend on those bytes, so the rules here are about tokens too. Each has a case in `tests`.

use super::scan::{Kind, Token};

const NEWLINE: Token = Token { kind: Kind::Newline, start: 0, text: "\n" };
const COMMA: Token = Token { kind: Kind::Comma, start: 0, text: "," };

enum Frame {
    /// Between the elements of an expanded list.
    List,
    Run(Run),
}

/// A stretch of tokens that ends at a comma or `]` outside the brackets it has itself counted.
#[derive(Default)]
struct Run {
    brackets: i32,
    braces: i32,
    parens: i32,
    sequences: i32,
    has_tokens: bool,
    /// It follows a list as an index, and expands nothing.
    is_verbatim: bool,
}

impl Run {
    fn ends_at(&self, kind: Kind) -> bool {
        self.brackets == 0
            && (kind == Kind::CloseBracket
                || (kind == Kind::Comma
                    && self.braces == 0
                    && self.parens == 0
                    && (self.is_verbatim || self.sequences == 0)))
    }

    fn count(&mut self, kind: Kind) {
        let counter = match kind {
            Kind::OpenBracket | Kind::CloseBracket => &mut self.brackets,
            Kind::OpenBrace | Kind::CloseBrace => &mut self.braces,
            Kind::OpenParen | Kind::CloseParen => &mut self.parens,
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
    while let Some(assign) = rest.iter().position(|token| token.kind == Kind::Assign) {
        let (head, tail) = rest.split_at(assign + 1);
        let value;
        (value, rest) = tail.split_at(value_length(tail));
        out.extend_from_slice(head);
        if value.iter().any(|token| token.kind == Kind::OpenBracket) {
            Expansion { tokens: value, index: 0, frames: vec![Frame::Run(Run::default())], out: &mut out }
                .run();
        } else {
            out.extend_from_slice(value);
        }
    }
    out.extend_from_slice(rest);
    out
}

fn value_length(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += token.kind.nesting();
        depth == 0 && token.ends_line()
    });
    end.unwrap_or(tokens.len())
}

struct Expansion<'t, 'a> {
    tokens: &'t [Token<'a>],
    index: usize,
    frames: Vec<Frame>,
    out: &'t mut Vec<Token<'a>>,
}

impl<'a> Expansion<'_, 'a> {
    fn run(&mut self) {
        while let Some(&token) = self.tokens.get(self.index) {
            let is_nested = self.frames.len() > 1;
            let opens_list = token.kind == Kind::OpenBracket && self.opens_list();
            match self.frames.last_mut() {
                Some(Frame::Run(run)) if is_nested && run.ends_at(token.kind) => self.end_run(),
                Some(Frame::Run(run)) if opens_list => {
                    run.has_tokens = true;
                    self.take();
                    self.out.push(NEWLINE);
                    self.frames.push(Frame::List);
                }
                Some(Frame::Run(run)) => {
                    run.count(token.kind);
                    self.take();
                }
                _ => self.between_elements(token.kind),
            }
        }
    }

    fn opens_list(&self) -> bool {
        use Kind::*;
        let Some(Frame::Run(run)) = self.frames.last() else { return false };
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

    fn between_elements(&mut self, kind: Kind) {
        match kind {
            Kind::Newline | Kind::Comma => self.index += 1,
            Kind::CloseBracket => {
                self.take();
                self.frames.pop();
                self.after_list();
            }
            _ => self.frames.push(Frame::Run(Run::default())),
        }
    }

    fn end_run(&mut self) {
        self.frames.pop();
        if let Some(Frame::List) = self.frames.last() {
            while self.out.pop_if(|token| token.kind == Kind::Newline).is_some() {}
            if self.out.last().is_some_and(|token| token.kind == Kind::CloseHeredoc) {
                self.out.push(NEWLINE);
            }
            self.out.extend([COMMA, NEWLINE]);
        }
    }

    fn after_list(&mut self) {
        let ends_item = self.skip_newlines();
        let Some(next) = self.tokens.get(self.index) else { return };
        match next.kind {
            // Before a key that starts with `(` or `-`, Terramate drops the line break and writes invalid HCL.
            _ if ends_item => self.out.push(NEWLINE),
            Kind::Identifier | Kind::CloseBrace => self.out.push(NEWLINE),
            Kind::Comma | Kind::CloseBracket | Kind::CloseParen => {}
            Kind::OpenBracket => self.frames.push(Frame::Run(Run { is_verbatim: true, ..Run::default() })),
            _ => {
                self.take();
                self.frames.push(Frame::Run(Run::default()));
            }
        }
    }

    fn skip_newlines(&mut self) -> bool {
        let count = self.tokens[self.index..].iter().take_while(|token| token.kind == Kind::Newline).count();
        self.index += count;
        count > 0
    }

    fn take(&mut self) {
        self.out.push(self.tokens[self.index]);
        self.index += 1;
    }
}
