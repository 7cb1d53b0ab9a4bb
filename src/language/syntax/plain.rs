//! Reads files that hold only constants, as nearly every `stack` file does, without the cost of hcl-edit.
//!
//! This shortcut reports no errors. At anything but the usual way to write a constant, its functions return `None`, and
//! the full parser decides.

use std::iter::Peekable;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::scan::{Scanner, Token, TokenKind};
use super::{Attribute, Block, Body, Expr, ExprKind, Label, Name};
use crate::base::diagnostic::{Source, Span};
use crate::language::value::{Number, Value, normalize};

/// The limits of the shortcut. They are well within the parser's, so that it alone enforces those.
const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 1 << 20;

/// Parses a file that holds only constants. `None` leaves the file to the full parser.
pub(super) fn body(source: &Arc<Source>) -> Option<Body> {
    if source.text.len() > MAX_BYTES {
        return None;
    }
    let mut reader = ConstantParser { source, tokens: Scanner::code(&source.text).peekable(), end: 0 };
    reader.body(0).filter(|_| reader.tokens.peek().is_none())
}

/// Whether `text` is names joined by dots, such as `var.name`, which parses and prints as it stands.
pub(crate) fn is_plain_reference(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    };
    text.len() <= MAX_BYTES && text.split('.').enumerate().all(|(at, name)| at < MAX_DEPTH && is_name(name))
}

/// A recursive-descent parser for blocks and constants.
struct ConstantParser<'a> {
    source: &'a Arc<Source>,
    tokens: Peekable<Scanner<'a>>,
    /// The end offset of the last token that was taken, other than a line end.
    end: usize,
}

impl<'a> ConstantParser<'a> {
    /// Reads attributes and blocks, or gives `None` at anything that needs the full parser.
    fn body(&mut self, depth: usize) -> Option<Body> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let mut body = Body::default();
        self.skip_line_ends();
        while let Some(name) = self.word() {
            if self.take(TokenKind::Assign).is_some() {
                let name_span = self.span(&name);
                let value = self.constant(depth)?;
                body.attributes.push(Attribute { name: name.text.into(), name_span, value });
            } else {
                body.blocks.push(self.block(name, depth)?);
            }
            let is_separated = self.skip_line_ends() || self.tokens.peek().is_none();
            if !is_separated {
                return None;
            }
        }
        if repeats_a_name(&body.attributes) { None } else { Some(body) }
    }

    /// Reads the labels and body of a block whose type, `kind`, has been taken.
    fn block(&mut self, kind: Token, depth: usize) -> Option<Block> {
        let mut labels = Vec::new();
        while self.take(TokenKind::OpenBrace).is_none() {
            let first = *self.tokens.peek()?;
            let text = self.word().map(|word| word.text.into()).or_else(|| self.string())?;
            labels.push(Label { text, span: self.span_since(&first) });
        }
        let body = if self.skip_line_ends() { self.body(depth + 1)? } else { Body::default() };
        self.take(TokenKind::CloseBrace)?;
        let kind_span = self.span(&kind);
        let span = self.span_since(&kind);
        Some(Block { kind: kind.text.into(), kind_span, labels, body, span })
    }

    /// Reads a constant expression that is nested `depth` levels deep.
    fn constant(&mut self, depth: usize) -> Option<Expr> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let first = *self.tokens.peek()?;
        let kind = match first.kind {
            TokenKind::OpenQuote => ExprKind::String(self.string()?),
            TokenKind::Identifier => keyword(self.word()?.text)?,
            TokenKind::Number => {
                ExprKind::Literal(Number::parse(self.take(TokenKind::Number)?.text).ok()?.into())
            }
            TokenKind::OpenBracket => ExprKind::Tuple(self.tuple(depth + 1)?),
            _ => ExprKind::Object(self.object(depth + 1)?),
        };
        Some(Expr { kind, span: self.span_since(&first) })
    }

    /// Reads a tuple of constants, with its brackets.
    fn tuple(&mut self, depth: usize) -> Option<Vec<Expr>> {
        self.take(TokenKind::OpenBracket)?;
        let mut items = Vec::new();
        let mut is_separated = true;
        self.skip_line_ends();
        while self.take(TokenKind::CloseBracket).is_none() {
            if !is_separated {
                return None;
            }
            items.push(self.constant(depth)?);
            is_separated = self.take(TokenKind::Comma).is_some();
            self.skip_line_ends();
        }
        items.shrink_to_fit();
        Some(items)
    }

    /// Reads an object of constants, with its braces.
    fn object(&mut self, depth: usize) -> Option<Vec<(Expr, Expr)>> {
        self.take(TokenKind::OpenBrace)?;
        let mut items = Vec::new();
        let mut is_separated = true;
        self.skip_line_ends();
        while self.take(TokenKind::CloseBrace).is_none() {
            if !is_separated {
                return None;
            }
            let key = self.key()?;
            self.take(TokenKind::Assign).or_else(|| self.take(TokenKind::Colon))?;
            items.push((key, self.constant(depth)?));
            let has_comma = self.take(TokenKind::Comma).is_some();
            let has_line_end = self.skip_line_ends();
            is_separated = has_comma || has_line_end;
        }
        items.shrink_to_fit();
        Some(items)
    }

    /// Reads an object's key, which is a word or a string.
    fn key(&mut self) -> Option<Expr> {
        let first = *self.tokens.peek()?;
        let kind = match self.word().map(|word| word.text) {
            Some("for") => return None,
            Some(word) => keyword(word).unwrap_or_else(|| ExprKind::Variable(word.into())),
            None => ExprKind::String(self.string()?),
        };
        Some(Expr { kind, span: self.span_since(&first) })
    }

    /// Takes a quoted string that has no escape in it.
    fn string(&mut self) -> Option<Name> {
        self.take(TokenKind::OpenQuote)?;
        let text = self.take(TokenKind::Text).map_or("", |token| token.text);
        self.take(TokenKind::CloseQuote)?;
        if memchr::memchr2(b'\\', b'{', text.as_bytes()).is_some() {
            return None;
        }
        Some(normalize(text).as_ref().into())
    }

    /// Takes the next token if it is an ASCII identifier.
    fn word(&mut self) -> Option<Token<'a>> {
        if !self.tokens.peek()?.text.is_ascii() {
            return None;
        }
        self.take(TokenKind::Identifier)
    }

    /// Takes the next token if it is of this `kind`.
    fn take(&mut self, kind: TokenKind) -> Option<Token<'a>> {
        let token = self.tokens.next_if(|token| token.kind == kind)?;
        self.end = token.range().end;
        Some(token)
    }

    /// Skips line ends and line comments, and returns whether there were any.
    fn skip_line_ends(&mut self) -> bool {
        let mut skipped = false;
        while self.tokens.next_if(Token::ends_line).is_some() {
            skipped = true;
        }
        skipped
    }

    fn span(&self, token: &Token) -> Span {
        Span::new(self.source, token.range())
    }

    /// The span from `first` to the last token that was taken.
    fn span_since(&self, first: &Token) -> Span {
        Span::new(self.source, first.range().start..self.end)
    }
}

/// The literal that `word` stands for, if it is `null`, `true` or `false`.
fn keyword(word: &str) -> Option<ExprKind> {
    match word {
        "null" => Some(ExprKind::Literal(Value::NULL)),
        "true" | "false" => Some(ExprKind::Literal(Value::Bool(word == "true"))),
        _ => None,
    }
}

fn repeats_a_name(attributes: &[Attribute]) -> bool {
    let mut seen = FxHashSet::with_capacity_and_hasher(attributes.len(), Default::default());
    attributes.iter().any(|attribute| !seen.insert(&*attribute.name))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::Printer;
    use super::super::parse::{parse_any_body, parse_expression};
    use crate::base::diagnostic::Source;

    fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
        choices[random.usize(..choices.len())]
    }

    fn name(random: &mut Rng) -> &'static str {
        pick(random, &["a", "b", "c-d", "_e", "f1", "nullx", "truex", "format", "null", "true", "for", "in"])
    }

    fn string(random: &mut Rng) -> &'static str {
        pick(
            random,
            &["\"\"", "\"a b\"", "\"e\u{301}\"", "\"$ % # //\"", "\"\t}\"", "\"x\"", "\"y\"", "\"z\""],
        )
    }

    fn line_end(random: &mut Rng) -> &'static str {
        pick(random, &["\n", "\n  ", "\r\n", " # note\n", "// \"\r\n", "\n\n\t"])
    }

    fn constant(random: &mut Rng, depth: usize) -> String {
        let count = random.usize(..3);
        match random.u8(..if depth == 0 { 2 } else { 4 }) {
            0 => string(random).to_owned(),
            1 => pick(random, &["0", "007", "1.50", "1e3", "18446744073709551617", "null", "false"]).into(),
            2 => {
                let items: Vec<_> = (0..count).map(|_| constant(random, depth - 1)).collect();
                format!("[{}{}]", items.join(pick(random, &[", ", ",\n"])), pick(random, &["", ",", "\n"]))
            }
            _ => {
                let items = (0..count).map(|_| {
                    let key = if random.bool() { name(random) } else { string(random) };
                    let end = if random.bool() { line_end(random) } else { pick(random, &[",", ",\n", " "]) };
                    format!("{key}{}{}{end}", pick(random, &[" = ", ":"]), constant(random, depth - 1))
                });
                format!("{{{}}}", items.collect::<String>())
            }
        }
    }

    fn body(random: &mut Rng, depth: usize) -> String {
        let lines = (0..random.usize(..4)).map(|_| {
            let rest = match random.u8(..if depth == 0 { 2 } else { 5 }) {
                0 | 1 => format!("= {}", constant(random, 2)),
                2 => format!("{} {} {{}}", string(random), name(random)),
                _ => format!("{{{}{}}}", line_end(random), body(random, depth - 1)),
            };
            format!("{} {rest}{}", name(random), line_end(random))
        });
        lines.collect()
    }

    #[test]
    fn a_plain_reference_prints_as_it_stands() {
        let mut taken = 0;
        for seed in 0..20_000 {
            let random = &mut Rng::with_seed(seed);
            let parts = (0..random.usize(..8)).map(|_| match random.u8(..5) {
                0 | 1 => name(random),
                2 | 3 => ".",
                _ => pick(random, &["-", "0", "_", " ", "é", "*", "if", "false"]),
            });
            let text: String = parts.collect();
            if super::is_plain_reference(&text) {
                taken += usize::from(text.contains('.'));
                let parsed = parse_expression(&Source::new("f", &*text));
                let mut printed = String::new();
                Printer::new(&mut printed).expression(&parsed.expect(&text)).unwrap();
                assert_eq!(printed, text);
            }
        }
        assert!(taken > 300, "only {taken} references with a dot");
    }

    #[test]
    fn what_the_shortcut_reads_the_parser_reads_alike() {
        const DAMAGE: &[&str] = &[
            "", " ", "\n", "\r", "\"", "${", "$${", "%%{", "\\", "{", "}", "[", "]", ",", "=", ":", "-", ".",
            "#", "/**/", "é", "1", "\u{feff}", "\0",
        ];
        let mut taken = 0;
        for seed in 0..20_000 {
            let random = &mut Rng::with_seed(seed);
            let mut text = body(random, 2);
            for _ in 0..random.usize(..3) {
                let start = text.floor_char_boundary(random.usize(..=text.len()));
                let end = text.floor_char_boundary(start + random.usize(..2));
                text.replace_range(start..end, pick(random, DAMAGE));
            }
            let source = Source::new("f", text);
            if let Some(quick) = super::body(&source) {
                taken += usize::from(source.text.contains('='));
                let parsed = parse_any_body(&source).map_err(|error| error.to_string());
                assert_eq!(format!("{:?}", Ok::<_, ()>(quick)), format!("{parsed:?}"), "{:?}", source.text);
            }
        }
        assert!(taken > 2_000, "the shortcut read only {taken} files with attributes");
    }
}
