//! Rewrites source into its mask: a text of the same length that hcl-edit parses exactly as HCL would.
//!
//! On its own, hcl-edit misreads some heredocs, refuses repeated object keys and some line breaks, and rounds numbers.
//! So it is shown only the structure. The mask blanks comments, string text and line breaks that mean nothing, and
//! writes numbers as zeros. It turns objects into tuples `[key,value,]`, and templates into tuples of the expressions
//! that they embed:
//!
//! ```text
//! source:  x = { a = 12, b = "n-${v}" } # note
//! mask:    x = [ a , 00, b , [    v,] ]
//! ```
//!
//! Every byte keeps its offset, so hcl-edit's spans are spans of the source. Lowering tells tuples, objects and
//! templates apart by the source byte under the `[`, and takes every literal from the source.
//!
//! The mask starts as all spaces. One pass over the tokens copies or replaces those that matter, with a stack of
//! [`MaskContext`]s for the brackets that are open. That pass also reports the mistakes that the mask would hide from
//! hcl-edit, such as an object key with no value.

use super::parse::{ParseGoal, SyntaxError};
use super::scan::{Token, TokenKind};
use super::text::is_compatibility_letter;

/// The construct that directly encloses a token, which decides what line breaks and separators mean.
enum MaskContext {
    /// A file or block, where a line break ends an attribute.
    Body { in_value: bool },
    /// Parentheses, square brackets or the braces of a `for`, where line breaks mean nothing.
    Brackets,
    /// The braces of an object, where a comma or a line break ends an item.
    Object(ObjectItem),
    /// A quoted string, heredoc or template file. Only a block's label stays a string, and is no tuple.
    Template { is_tuple: bool },
    /// `${ }` or `%{ }`.
    Sequence { holds_expression: bool },
}

/// The progress through one `key = value` item of an object.
#[derive(Default)]
struct ObjectItem {
    /// Whether the `=` or `:` has been passed.
    in_value: bool,
    /// Whether the key, or after `=` the value, has begun.
    has_tokens: bool,
    /// The number of `?`s still waiting for their `:`, which must not be taken for the one after a key.
    open_conditionals: u32,
}

/// The state of the pass that writes the mask.
struct Masker<'a> {
    tokens: &'a [Token<'a>],
    mask: Vec<u8>,
    context: MaskContext,
    /// For each open bracket, the index of its token and the context around it. The innermost is last.
    outer: Vec<(usize, MaskContext)>,
}

/// The mask for a source of `length` bytes that has these `tokens`.
pub(super) fn mask(length: usize, tokens: &[Token], goal: ParseGoal) -> Result<String, SyntaxError> {
    let context = match goal {
        ParseGoal::Body => MaskContext::Body { in_value: false },
        ParseGoal::Expression => MaskContext::Brackets,
        ParseGoal::Template => MaskContext::Template { is_tuple: true },
    };
    // Parsing a body adds a byte.
    let mut blank = Vec::with_capacity(length + 1);
    blank.resize(length, b' ');
    let mut masker = Masker { tokens, mask: blank, context, outer: Vec::new() };
    let mut index = 0;
    while index < tokens.len() {
        index += masker.mask_token(index)?;
    }
    if let Some((opener, _)) = masker.outer.last() {
        return Err(unclosed(&tokens[*opener]));
    }
    Ok(String::from_utf8(masker.mask).expect("the mask holds ASCII and whole tokens"))
}

impl Masker<'_> {
    /// Masks the token at `index`, and returns how many tokens that dealt with.
    fn mask_token(&mut self, index: usize) -> Result<usize, SyntaxError> {
        let token = &self.tokens[index];
        if token.ends_line() {
            self.line_break(index)?;
            return Ok(1);
        }
        if token.kind == TokenKind::Comment || self.object_separator(token)? {
            return Ok(1);
        }
        match token.kind {
            TokenKind::Invalid => return Err(self.invalid(token)),
            TokenKind::Text => {}
            TokenKind::Number => self.number(index)?,
            TokenKind::OpenBrace | TokenKind::OpenBracket | TokenKind::OpenParen => {
                self.open_bracket(index)?
            }
            TokenKind::OpenQuote | TokenKind::OpenHeredoc => self.open_template(index)?,
            TokenKind::OpenInterpolation | TokenKind::OpenDirective => return self.open_sequence(index),
            TokenKind::CloseBrace | TokenKind::CloseBracket | TokenKind::CloseParen => self.close(index)?,
            TokenKind::CloseQuote | TokenKind::CloseHeredoc | TokenKind::CloseSequence => {
                self.close(index)?
            }
            _ => self.copy_token(index)?,
        }
        Ok(1)
    }

    /// Copies a name, operator or separator into the mask, with `_` for letters that hcl-edit would misread.
    fn copy_token(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        match (&mut self.context, token.kind) {
            (MaskContext::Body { in_value }, TokenKind::Assign) => *in_value = true,
            (MaskContext::Sequence { .. }, TokenKind::Comma) => {
                return Err(SyntaxError::unexpected(token, "`}`"));
            }
            // A variable named `for` would start a loop in the template's tuple.
            (MaskContext::Sequence { .. }, TokenKind::Identifier) if token.text == "for" => {
                self.mask[token.range()].fill(b'_');
                return Ok(());
            }
            (MaskContext::Brackets, TokenKind::Star) => self.check_splat(index)?,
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

    /// Masks a line end. It stays in a body, becomes a comma after an object's item, and is blank elsewhere.
    fn line_break(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        let end = token.range().end - 1;
        match &mut self.context {
            MaskContext::Body { in_value } => {
                *in_value = false;
                self.mask[end] = b'\n';
            }
            MaskContext::Object(item) if item.in_value || item.has_tokens => {
                item.finish(token)?;
                self.mask[end] = b',';
            }
            _ => {}
        }
        Ok(())
    }

    /// Tracks the items of an object, and turns what separates their keys and values into commas. Returns whether
    /// `token` was such a separator.
    fn object_separator(&mut self, token: &Token) -> Result<bool, SyntaxError> {
        let MaskContext::Object(item) = &mut self.context else { return Ok(false) };
        match token.kind {
            TokenKind::CloseBrace => return Ok(false),
            TokenKind::Comma => item.finish(token)?,
            TokenKind::Colon if item.open_conditionals > 0 => {
                item.open_conditionals -= 1;
                return Ok(false);
            }
            TokenKind::Assign | TokenKind::Colon if item.in_value => {
                return Err(SyntaxError::unexpected(
                    token,
                    "a comma or a new line between the object's items",
                ));
            }
            TokenKind::Assign | TokenKind::Colon if !item.has_tokens => {
                return Err(SyntaxError::unexpected(token, "a key"));
            }
            TokenKind::Assign | TokenKind::Colon => {
                *item = ObjectItem { in_value: true, ..ObjectItem::default() }
            }
            kind => {
                item.has_tokens = true;
                item.open_conditionals += u32::from(kind == TokenKind::Question);
                return Ok(false);
            }
        }
        self.mask[token.range().start] = b',';
        Ok(true)
    }

    /// Masks a number as zeros, which parse at any length. An index after a dot must be short and not start with zero,
    /// so it becomes `1`.
    fn number(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        if self.before(index).is_none_or(|before| before.kind != TokenKind::Dot) {
            self.mask[token.range()].fill(b'0');
        } else if token.text.contains('.') {
            return Err(SyntaxError::at(token, "indexes after dots cannot be chained; write `[0][1]`"));
        } else {
            self.mask[token.range().end - 1] = b'1';
        }
        Ok(())
    }

    /// Enters a block, an object, a loop or plain brackets. An object's `{` becomes `[`.
    fn open_bracket(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        self.keep(token);
        let is_brace = token.kind == TokenKind::OpenBrace;
        let first = self.after(index);
        let context = if is_brace && matches!(self.context, MaskContext::Body { in_value: false }) {
            MaskContext::Body { in_value: false }
        } else if token.kind != TokenKind::OpenParen
            && self.tokens.get(first).is_some_and(|first| first.is_word("for"))
        {
            // `x[for]` is an index by a variable, but hcl-edit knows that too.
            if is_brace || !self.follows_operand(index) {
                self.loop_header(first)?;
            }
            MaskContext::Brackets
        } else if is_brace {
            self.mask[token.range().start] = b'[';
            MaskContext::Object(ObjectItem::default())
        } else {
            MaskContext::Brackets
        };
        self.enter(index, context);
        Ok(())
    }

    /// Enters a quoted string or a heredoc, which becomes a tuple unless it is a block's label.
    fn open_template(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        let after_text = self.tokens[index + 1..].iter().find(|next| next.kind != TokenKind::Text);
        let is_label = matches!(self.context, MaskContext::Body { in_value: false });
        if let Some(sequence) = after_text.filter(|next| is_label && next.kind.nesting() > 0) {
            return Err(SyntaxError::at(
                sequence,
                "a label must be plain text; `tm_dynamic` can compute labels",
            ));
        }
        let is_tuple = !is_label || token.kind == TokenKind::OpenHeredoc;
        self.mask[token.range().start] = if is_tuple { b'[' } else { b'"' };
        self.enter(index, MaskContext::Template { is_tuple });
        Ok(())
    }

    /// Enters `${` or `%{`, and blanks everything up to its expression, if it has one. Returns how many tokens that
    /// covers.
    fn open_sequence(&mut self, index: usize) -> Result<usize, SyntaxError> {
        let first = self.after(index);
        let word = self.tokens.get(first).filter(|_| self.tokens[index].kind == TokenKind::OpenDirective);
        let (next, holds_expression) = match word.map(|word| (word, word.text)) {
            None => (first, true),
            Some((_, "if")) => (self.after(first), true),
            Some((_, "for")) => (self.loop_header(first)?, true),
            Some((_, "else" | "endif" | "endfor")) => (self.after(first), false),
            Some((word, _)) => {
                return Err(SyntaxError::unexpected(word, "`if`, `else`, `endif`, `for` or `endfor`"));
            }
        };
        if let Some(next) =
            self.tokens.get(next).filter(|next| (next.kind == TokenKind::CloseSequence) == holds_expression)
        {
            return Err(SyntaxError::unexpected(
                next,
                if holds_expression { "an expression" } else { "`}`" },
            ));
        }
        self.enter(index, MaskContext::Sequence { holds_expression });
        Ok(next - index)
    }

    /// Checks `for a in` or `for a, b in`, whose words hcl-edit would match as prefixes. Returns the index of the token
    /// after it.
    fn loop_header(&self, keyword: usize) -> Result<usize, SyntaxError> {
        let expect = |index: usize, wanted: &str, accepts: fn(&Token) -> bool| match self.tokens.get(index) {
            Some(token) if accepts(token) => Ok(self.after(index)),
            Some(token) => Err(SyntaxError::unexpected(token, wanted)),
            None => Err(SyntaxError::at(&self.tokens[keyword], "this `for` is unfinished")),
        };
        let is_name = |token: &Token| token.kind == TokenKind::Identifier;
        let mut next = expect(self.after(keyword), "a variable name after `for`", is_name)?;
        if self.tokens.get(next).is_some_and(|token| token.kind == TokenKind::Comma) {
            next = expect(self.after(next), "a variable name", is_name)?;
        }
        expect(next, "`in`", |token| token.is_word("in"))
    }

    /// Leaves the innermost context, after checking that the token at `index` is the one that closes it.
    fn close(&mut self, index: usize) -> Result<(), SyntaxError> {
        let token = &self.tokens[index];
        let Some((opener, outer)) = self.outer.pop() else {
            return Err(SyntaxError::at(token, format!("this `{}` closes nothing", token.text)));
        };
        let opener = &self.tokens[opener];
        if closer_of(opener.kind) != token.kind {
            return Err(unclosed(opener).with_related(token, "found this first"));
        }
        let last = token.range().end - 1;
        match std::mem::replace(&mut self.context, outer) {
            MaskContext::Object(mut item) => {
                if item.in_value || item.has_tokens {
                    item.finish(token)?;
                }
                self.mask[last] = b']';
            }
            MaskContext::Template { is_tuple: true } => self.mask[last] = b']',
            MaskContext::Sequence { holds_expression } => {
                self.mask[last] = if holds_expression { b',' } else { b' ' }
            }
            _ => self.keep(token),
        }
        Ok(())
    }

    /// Refuses a `[*]` that spans lines where line breaks matter outside it.
    fn check_splat(&self, star: usize) -> Result<(), SyntaxError> {
        let Some((opener, MaskContext::Body { .. } | MaskContext::Object(_))) = self.outer.last() else {
            return Ok(());
        };
        let is_splat = self.tokens[*opener].kind == TokenKind::OpenBracket
            && self.before(star).is_some_and(|before| before.start == self.tokens[*opener].start);
        let inside = if is_splat { &self.tokens[*opener..self.after(star)] } else { &[] };
        match inside.iter().find(|token| token.ends_line()) {
            Some(line_break) => Err(SyntaxError::unexpected(line_break, "`[*]` on one line")),
            None => Ok(()),
        }
    }

    /// The error for a token that the scanner found invalid.
    fn invalid(&self, token: &Token) -> SyntaxError {
        match (token.text, &self.context, self.outer.last()) {
            (_, MaskContext::Template { .. }, Some((opener, _)))
                if self.tokens[*opener].kind == TokenKind::OpenQuote =>
            {
                SyntaxError::at(&self.tokens[*opener], "this string is not closed on its line")
            }
            ("<<", ..) => {
                SyntaxError::at(token, "a heredoc's marker must be a name, directly followed by a new line")
            }
            ("'", ..) => SyntaxError::at(token, "strings take double quotes"),
            (text, ..) if text.starts_with("/*") => SyntaxError::at(token, "this comment is never closed"),
            (text, ..) => {
                SyntaxError::at(token, format!("the character `{}` is not valid here", text.escape_debug()))
            }
        }
    }

    /// Makes `context` the current one, and remembers the outer one with the `opener` that began the new one.
    fn enter(&mut self, opener: usize, context: MaskContext) {
        self.outer.push((opener, std::mem::replace(&mut self.context, context)));
    }

    /// Copies `token` into the mask unchanged.
    fn keep(&mut self, token: &Token) {
        self.mask[token.range()].copy_from_slice(token.text.as_bytes());
    }

    /// Whether the `[` at `index` comes right after an operand, and so starts an index and not a tuple.
    fn follows_operand(&self, index: usize) -> bool {
        let Some(before) = self.before(index) else { return false };
        let ends_operand = before.kind.nesting() < 0
            || (before.kind == TokenKind::Identifier && !matches!(before.text, "in" | "if"));
        let starts_item =
            matches!(self.context, MaskContext::Object(_)) && self.tokens[index - 1].ends_line();
        ends_operand && !starts_item
    }

    /// The last token before `index` that is no comment or line end.
    fn before(&self, index: usize) -> Option<&Token<'_>> {
        self.tokens[..index].iter().rfind(|token| !token.kind.is_trivia())
    }

    /// The index of the first token after `index` that is no comment or line end.
    fn after(&self, index: usize) -> usize {
        index + 1 + self.tokens.iter().skip(index + 1).take_while(|token| token.kind.is_trivia()).count()
    }
}

impl ObjectItem {
    /// Ends the item at the token `end`, and resets for the next. Fails unless it had a key and a value.
    fn finish(&mut self, end: &Token) -> Result<(), SyntaxError> {
        match std::mem::take(self) {
            Self { in_value: true, has_tokens: true, .. } => Ok(()),
            Self { in_value: true, .. } => Err(SyntaxError::unexpected(end, "a value")),
            Self { has_tokens: true, .. } => Err(SyntaxError::unexpected(end, "`=` after the key")),
            _ => Err(SyntaxError::unexpected(end, "a key")),
        }
    }
}

/// The kind of token that closes `opener`.
fn closer_of(opener: TokenKind) -> TokenKind {
    match opener {
        TokenKind::OpenBrace => TokenKind::CloseBrace,
        TokenKind::OpenBracket => TokenKind::CloseBracket,
        TokenKind::OpenParen => TokenKind::CloseParen,
        TokenKind::OpenQuote => TokenKind::CloseQuote,
        TokenKind::OpenHeredoc => TokenKind::CloseHeredoc,
        _ => TokenKind::CloseSequence,
    }
}

/// The error for an `opener` that is never closed.
fn unclosed(opener: &Token) -> SyntaxError {
    SyntaxError::at(opener, format!("this `{}` is never closed", opener.text.trim_end()))
}
