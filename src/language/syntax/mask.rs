//! Rewrites source into a text of the same length that hcl-edit parses exactly as HCL would.
//!
//! On its own, hcl-edit misreads some heredocs, refuses repeated object keys and some line breaks, and
//! rounds numbers. So the mask blanks comments, string text and line breaks that mean nothing, and turns
//! objects into tuples `[key,value,]` and templates into tuples `[embedded,embedded,]`. Lowering tells
//! them apart by the source byte under the `[`, and takes every literal from the source.

use super::parse::{Fault, Goal};
use super::scan::{Kind, Token};
use super::text::is_compatibility_letter;

enum Context {
    /// A file or block, where a line break ends an attribute.
    Body {
        in_value: bool,
    },
    /// Parentheses, square brackets or the braces of a `for`, where line breaks mean nothing.
    Brackets,
    Object(Item),
    Template {
        is_tuple: bool,
    },
    /// `${ }` or `%{ }`.
    Sequence {
        holds_expression: bool,
    },
}

/// How far into an object's item the tokens have come.
#[derive(Default)]
struct Item {
    in_value: bool,
    has_tokens: bool,
    /// `?`s still waiting for their `:`, which must not be taken for the one after a key.
    open_conditionals: u32,
}

struct Masker<'a> {
    tokens: &'a [Token<'a>],
    mask: Vec<u8>,
    context: Context,
    /// The token that opened each enclosing context, with the context around it.
    outer: Vec<(usize, Context)>,
}

pub(super) fn mask(length: usize, tokens: &[Token], goal: Goal) -> Result<String, Fault> {
    let context = match goal {
        Goal::Body => Context::Body { in_value: false },
        Goal::Expression => Context::Brackets,
        Goal::Template => Context::Template { is_tuple: true },
    };
    // Parsing a body adds a byte.
    let mut blank = Vec::with_capacity(length + 1);
    blank.resize(length, b' ');
    let mut masker = Masker { tokens, mask: blank, context, outer: Vec::new() };
    let mut index = 0;
    while index < tokens.len() {
        index += masker.step(index)?;
    }
    if let Some((opener, _)) = masker.outer.last() {
        return Err(unclosed(&tokens[*opener]));
    }
    Ok(String::from_utf8(masker.mask).expect("the mask holds ASCII and whole tokens"))
}

impl Masker<'_> {
    /// Masks the token at `index`, and returns how many tokens that dealt with.
    fn step(&mut self, index: usize) -> Result<usize, Fault> {
        let token = &self.tokens[index];
        if token.ends_line() {
            return self.line_break(index).map(|()| 1);
        }
        if token.kind == Kind::Comment || self.object_separator(token)? {
            return Ok(1);
        }
        match token.kind {
            Kind::Invalid => return Err(self.invalid(token)),
            Kind::Text => {}
            Kind::Number => self.number(index)?,
            Kind::OpenBrace | Kind::OpenBracket | Kind::OpenParen => self.open_bracket(index)?,
            Kind::OpenQuote | Kind::OpenHeredoc => self.open_template(index)?,
            Kind::OpenInterpolation | Kind::OpenDirective => return self.open_sequence(index),
            Kind::CloseBrace | Kind::CloseBracket | Kind::CloseParen => self.close(index)?,
            Kind::CloseQuote | Kind::CloseHeredoc | Kind::CloseSequence => self.close(index)?,
            _ => self.plain(index)?,
        }
        Ok(1)
    }

    fn plain(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        match (&mut self.context, token.kind) {
            (Context::Body { in_value }, Kind::Assign) => *in_value = true,
            (Context::Sequence { .. }, Kind::Comma) => return Err(Fault::unexpected(token, "`}`")),
            // A variable named `for` would start a loop in the template's tuple.
            (Context::Sequence { .. }, Kind::Identifier) if token.text == "for" => {
                self.mask[token.range()].fill(b'_');
                return Ok(());
            }
            (Context::Brackets, Kind::Star) => self.check_splat(index)?,
            _ => {}
        }
        self.keep(token);
        if !token.text.is_ascii() {
            for (offset, letter) in token.text.match_indices(is_compatibility_letter) {
                self.mask[token.range()][offset..offset + letter.len()].fill(b'_');
            }
        }
        Ok(())
    }

    fn line_break(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        let end = token.range().end - 1;
        match &mut self.context {
            Context::Body { in_value } => {
                *in_value = false;
                self.mask[end] = b'\n';
            }
            Context::Object(item) if item.in_value || item.has_tokens => {
                item.finish(token)?;
                self.mask[end] = b',';
            }
            _ => {}
        }
        Ok(())
    }

    /// Follows an object's items, and turns what separates keys and values into commas.
    fn object_separator(&mut self, token: &Token) -> Result<bool, Fault> {
        let Context::Object(item) = &mut self.context else { return Ok(false) };
        match token.kind {
            Kind::CloseBrace => return Ok(false),
            Kind::Comma => item.finish(token)?,
            Kind::Colon if item.open_conditionals > 0 => {
                item.open_conditionals -= 1;
                return Ok(false);
            }
            Kind::Assign | Kind::Colon if item.in_value => {
                return Err(Fault::unexpected(token, "a comma or a new line between the object's items"));
            }
            Kind::Assign | Kind::Colon if !item.has_tokens => return Err(Fault::unexpected(token, "a key")),
            Kind::Assign | Kind::Colon => *item = Item { in_value: true, ..Item::default() },
            kind => {
                item.has_tokens = true;
                item.open_conditionals += u32::from(kind == Kind::Question);
                return Ok(false);
            }
        }
        self.mask[token.range().start] = b',';
        Ok(true)
    }

    /// Zeros parse as a number at any length. An index after a dot must be short and not start with zero.
    fn number(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        if self.before(index).is_none_or(|before| before.kind != Kind::Dot) {
            self.mask[token.range()].fill(b'0');
        } else if token.text.contains('.') {
            return Err(Fault::at(token, "indexes after dots cannot be chained; write `[0][1]`"));
        } else {
            self.mask[token.range().end - 1] = b'1';
        }
        Ok(())
    }

    fn open_bracket(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        self.keep(token);
        let is_brace = token.kind == Kind::OpenBrace;
        let first = self.after(index);
        let context = if is_brace && matches!(self.context, Context::Body { in_value: false }) {
            Context::Body { in_value: false }
        } else if token.kind != Kind::OpenParen
            && self.tokens.get(first).is_some_and(|first| first.is_word("for"))
        {
            // `x[for]` is an index by a variable, but hcl-edit knows that too.
            if is_brace || !self.follows_operand(index) {
                self.loop_header(first)?;
            }
            Context::Brackets
        } else if is_brace {
            self.mask[token.range().start] = b'[';
            Context::Object(Item::default())
        } else {
            Context::Brackets
        };
        self.enter(index, context);
        Ok(())
    }

    fn open_template(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        let after_text = self.tokens[index + 1..].iter().find(|next| next.kind != Kind::Text);
        let is_label = matches!(self.context, Context::Body { in_value: false });
        if let Some(sequence) = after_text.filter(|next| is_label && next.kind.nesting() > 0) {
            return Err(Fault::at(sequence, "a label must be plain text; `tm_dynamic` can compute labels"));
        }
        let is_tuple = !is_label || token.kind == Kind::OpenHeredoc;
        self.mask[token.range().start] = if is_tuple { b'[' } else { b'"' };
        self.enter(index, Context::Template { is_tuple });
        Ok(())
    }

    /// Blanks everything up to the sequence's expression, if it has one.
    fn open_sequence(&mut self, index: usize) -> Result<usize, Fault> {
        let first = self.after(index);
        let word = self.tokens.get(first).filter(|_| self.tokens[index].kind == Kind::OpenDirective);
        let (next, holds_expression) = match word.map(|word| (word, word.text)) {
            None => (first, true),
            Some((_, "if")) => (self.after(first), true),
            Some((_, "for")) => (self.loop_header(first)?, true),
            Some((_, "else" | "endif" | "endfor")) => (self.after(first), false),
            Some((word, _)) => {
                return Err(Fault::unexpected(word, "`if`, `else`, `endif`, `for` or `endfor`"));
            }
        };
        if let Some(next) =
            self.tokens.get(next).filter(|next| (next.kind == Kind::CloseSequence) == holds_expression)
        {
            return Err(Fault::unexpected(next, if holds_expression { "an expression" } else { "`}`" }));
        }
        self.enter(index, Context::Sequence { holds_expression });
        Ok(next - index)
    }

    /// Checks `for a in` or `for a, b in`, whose words hcl-edit would match as prefixes. Returns what follows.
    fn loop_header(&self, keyword: usize) -> Result<usize, Fault> {
        let expect = |index: usize, wanted: &str, fits: fn(&Token) -> bool| match self.tokens.get(index) {
            Some(token) if fits(token) => Ok(self.after(index)),
            Some(token) => Err(Fault::unexpected(token, wanted)),
            None => Err(Fault::at(&self.tokens[keyword], "this `for` is unfinished")),
        };
        let is_name = |token: &Token| token.kind == Kind::Identifier;
        let mut next = expect(self.after(keyword), "a variable name after `for`", is_name)?;
        if self.tokens.get(next).is_some_and(|token| token.kind == Kind::Comma) {
            next = expect(self.after(next), "a variable name", is_name)?;
        }
        expect(next, "`in`", |token| token.is_word("in"))
    }

    fn close(&mut self, index: usize) -> Result<(), Fault> {
        let token = &self.tokens[index];
        let Some((opener, outer)) = self.outer.pop() else {
            return Err(Fault::at(token, format!("this `{}` closes nothing", token.text)));
        };
        let opener = &self.tokens[opener];
        if closer_of(opener.kind) != token.kind {
            return Err(unclosed(opener).with_related(token, "found this first"));
        }
        let last = token.range().end - 1;
        match std::mem::replace(&mut self.context, outer) {
            Context::Object(mut item) => {
                if item.in_value || item.has_tokens {
                    item.finish(token)?;
                }
                self.mask[last] = b']';
            }
            Context::Template { is_tuple: true } => self.mask[last] = b']',
            Context::Sequence { holds_expression } => {
                self.mask[last] = if holds_expression { b',' } else { b' ' }
            }
            _ => self.keep(token),
        }
        Ok(())
    }

    /// `[*]` must stand on one line wherever line breaks matter outside it.
    fn check_splat(&self, star: usize) -> Result<(), Fault> {
        let Some((opener, Context::Body { .. } | Context::Object(_))) = self.outer.last() else {
            return Ok(());
        };
        let is_splat = self.tokens[*opener].kind == Kind::OpenBracket
            && self.before(star).is_some_and(|before| before.start == self.tokens[*opener].start);
        let inside = if is_splat { &self.tokens[*opener..self.after(star)] } else { &[] };
        match inside.iter().find(|token| token.ends_line()) {
            Some(line_break) => Err(Fault::unexpected(line_break, "`[*]` on one line")),
            None => Ok(()),
        }
    }

    fn invalid(&self, token: &Token) -> Fault {
        match (token.text, &self.context, self.outer.last()) {
            (_, Context::Template { .. }, Some((opener, _)))
                if self.tokens[*opener].kind == Kind::OpenQuote =>
            {
                Fault::at(&self.tokens[*opener], "this string is not closed on its line")
            }
            ("<<", ..) => {
                Fault::at(token, "a heredoc's marker must be a name, directly followed by a new line")
            }
            ("'", ..) => Fault::at(token, "strings take double quotes"),
            (text, ..) if text.starts_with("/*") => Fault::at(token, "this comment is never closed"),
            (text, ..) => {
                Fault::at(token, format!("the character `{}` is not valid here", text.escape_debug()))
            }
        }
    }

    fn enter(&mut self, opener: usize, context: Context) {
        self.outer.push((opener, std::mem::replace(&mut self.context, context)));
    }

    fn keep(&mut self, token: &Token) {
        self.mask[token.range()].copy_from_slice(token.text.as_bytes());
    }

    fn follows_operand(&self, index: usize) -> bool {
        self.before(index).is_some_and(|before| {
            before.kind.nesting() < 0
                || (before.kind == Kind::Identifier && !matches!(before.text, "in" | "if"))
        }) && !(matches!(self.context, Context::Object(_)) && self.tokens[index - 1].ends_line())
    }

    fn before(&self, index: usize) -> Option<&Token<'_>> {
        self.tokens[..index].iter().rfind(|token| !token.kind.is_trivia())
    }

    /// The index of the next token that means something.
    fn after(&self, index: usize) -> usize {
        index + 1 + self.tokens.iter().skip(index + 1).take_while(|token| token.kind.is_trivia()).count()
    }
}

impl Item {
    fn finish(&mut self, end: &Token) -> Result<(), Fault> {
        match std::mem::take(self) {
            Self { in_value: true, has_tokens: true, .. } => Ok(()),
            Self { in_value: true, .. } => Err(Fault::unexpected(end, "a value")),
            Self { has_tokens: true, .. } => Err(Fault::unexpected(end, "`=` after the key")),
            _ => Err(Fault::unexpected(end, "a key")),
        }
    }
}

fn closer_of(opener: Kind) -> Kind {
    match opener {
        Kind::OpenBrace => Kind::CloseBrace,
        Kind::OpenBracket => Kind::CloseBracket,
        Kind::OpenParen => Kind::CloseParen,
        Kind::OpenQuote => Kind::CloseQuote,
        Kind::OpenHeredoc => Kind::CloseHeredoc,
        _ => Kind::CloseSequence,
    }
}

fn unclosed(opener: &Token) -> Fault {
    Fault::at(opener, format!("this `{}` is never closed", opener.text.trim_end()))
}
