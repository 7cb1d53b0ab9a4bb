//! Lowers templates: unescapes their text, applies `~` and `<<-`, and nests their directives.

use std::sync::Arc;

use hcl::edit::expr::Array;

use super::lower::Lowering;
use super::scan::{Kind, Token};
use super::text::unescape;
use super::{Expr, ExprKind, For, Name};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::value::{Value, normalize};

enum Piece {
    /// At most one line, since `~` strips no further.
    Text(String),
    Interpolation(Expr),
    If(Expr),
    For {
        key_name: Option<Name>,
        value_name: Name,
        collection: Expr,
    },
    /// `else`, `endif` or `endfor`.
    End(Name),
}

type Pieces = std::iter::Peekable<std::vec::IntoIter<(Piece, Span)>>;

impl Lowering<'_> {
    /// The text of a quoted string with nothing embedded.
    pub fn plain_string(&self, quoted: &Span) -> Result<Arc<str>> {
        let inside = quoted.range().start + 1..quoted.range().end - 1;
        let text = &self.source.text[inside.clone()];
        if memchr::memchr2(b'\\', b'{', text.as_bytes()).is_none() {
            return Ok(normalize(text).into());
        }
        Ok(normalize(&self.unescape(text, inside.start, true)?).into())
    }

    fn unescape(&self, text: &str, start: usize, quoted: bool) -> Result<String> {
        unescape(text, quoted).map_err(|offset| {
            let error = Diagnostic::error("this is not a valid escape").hint("write `\\\\` for a backslash");
            error.at(&Span::new(self.source, start + offset..start + offset + 2))
        })
    }

    /// The template whose contents start at the token `first`; `embedded` are its expressions, in order.
    pub fn template(&mut self, first: usize, embedded: &Array, dedents: bool, span: Span) -> Result<Expr> {
        let mut pieces = self.pieces(first, embedded)?;
        if dedents {
            dedent(&mut pieces);
        }
        let is_wrapper = matches!(pieces[..], [(Piece::Interpolation(_), _)]);
        let mut pieces = pieces.into_iter().peekable();
        let mut parts = self.parts(&mut pieces)?;
        if let Some((_, stray)) = pieces.next() {
            return Err(Diagnostic::error("this directive closes nothing").at(&stray));
        }
        Ok(match parts.pop_if(|_| is_wrapper) {
            Some(inner) => Expr { kind: ExprKind::Wrapped(Box::new(inner)), span },
            None => joined(parts, span),
        })
    }

    fn pieces(&mut self, mut index: usize, embedded: &Array) -> Result<Vec<(Piece, Span)>> {
        let tokens = self.tokens;
        let quoted = index > 0 && tokens[index - 1].kind == Kind::OpenQuote;
        let mut embedded = embedded.iter();
        let mut pieces = Vec::new();
        while let Some(token) =
            tokens.get(index).filter(|token| !matches!(token.kind, Kind::CloseQuote | Kind::CloseHeredoc))
        {
            let first = index;
            let piece = if token.kind == Kind::Text {
                Piece::Text(self.stripped_text(index, quoted)?)
            } else {
                let mut words =
                    tokens[index + 1..].iter().filter(|word| !word.kind.is_trivia()).map(|word| word.text);
                let keyword = if token.kind == Kind::OpenDirective { words.next().unwrap_or("") } else { "" };
                let mut expression = || -> Result<Expr> {
                    let missing = || {
                        Diagnostic::error("expected an expression").at(&Span::new(self.source, token.range()))
                    };
                    let lowered = self.expression(embedded.next().ok_or_else(missing)?)?;
                    index = self.token_at(lowered.span.range().end);
                    Ok(lowered)
                };
                let piece = match keyword {
                    "" => Piece::Interpolation(expression()?),
                    "if" => Piece::If(expression()?),
                    "for" => {
                        let name = words.next().unwrap_or("");
                        let second = if words.next() == Some(",") { words.next() } else { None };
                        let (key_name, value_name) =
                            (second.map(|_| name.into()), second.unwrap_or(name).into());
                        Piece::For { key_name, value_name, collection: expression()? }
                    }
                    _ => Piece::End(keyword.into()),
                };
                index +=
                    tokens[index..].iter().position(|token| token.kind == Kind::CloseSequence).unwrap_or(0);
                piece
            };
            pieces.push((
                piece,
                Span::new(self.source, tokens[first].range().start..tokens[index].range().end),
            ));
            index += 1;
        }
        Ok(pieces)
    }

    fn stripped_text(&self, index: usize, quoted: bool) -> Result<String> {
        let token = &self.tokens[index];
        let mut text = self.unescape(token.text, token.range().start, quoted)?;
        let strips = |neighbour: &Token| neighbour.kind.nesting() != 0 && neighbour.text.contains('~');
        if self.tokens.get(index + 1).is_some_and(strips) {
            text.truncate(text.trim_end().len());
        }
        if index > 0 && strips(&self.tokens[index - 1]) {
            text.drain(..text.len() - text.trim_start().len());
        }
        Ok(text)
    }

    /// The parts up to the next closing directive.
    fn parts(&mut self, pieces: &mut Pieces) -> Result<Vec<Expr>> {
        let mut parts = Vec::new();
        while let Some((piece, mut span)) = pieces.next_if(|(piece, _)| !matches!(piece, Piece::End(_))) {
            let kind = match piece {
                Piece::Text(mut text) => {
                    while let Some((Piece::Text(more), last)) =
                        pieces.next_if(|(piece, _)| matches!(piece, Piece::Text(_)))
                    {
                        text.push_str(&more);
                        span = span.to(&last);
                    }
                    ExprKind::Literal(Value::string(text))
                }
                Piece::Interpolation(expression) => {
                    parts.push(expression);
                    continue;
                }
                Piece::If(condition) => {
                    let then = self.branch(pieces, &span)?;
                    let has_else = closes_with(pieces, "else");
                    let otherwise =
                        if has_else { self.branch(pieces, &span)? } else { joined(Vec::new(), span.clone()) };
                    expect_end(pieces, "endif", &span)?;
                    ExprKind::Conditional(Box::new([condition, then, otherwise]))
                }
                Piece::For { key_name, value_name, collection } => {
                    let value = self.branch(pieces, &span)?;
                    expect_end(pieces, "endfor", &span)?;
                    let each = For {
                        key_name,
                        value_name,
                        collection,
                        key: None,
                        value,
                        groups: false,
                        condition: None,
                        is_residual: false,
                    };
                    ExprKind::TemplateFor(Box::new(each))
                }
                Piece::End(_) => break,
            };
            parts.push(Expr { kind, span });
        }
        Ok(parts)
    }

    fn branch(&mut self, pieces: &mut Pieces, directive: &Span) -> Result<Expr> {
        Ok(joined(self.nested(directive, |lowering| lowering.parts(pieces))?, directive.clone()))
    }
}

fn closes_with(pieces: &mut Pieces, word: &str) -> bool {
    pieces.next_if(|(piece, _)| matches!(piece, Piece::End(found) if &**found == word)).is_some()
}

fn expect_end(pieces: &mut Pieces, word: &str, directive: &Span) -> Result<()> {
    if closes_with(pieces, word) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("this directive has no matching `%{{ {word} }}`")).at(directive))
}

fn joined(parts: Vec<Expr>, span: Span) -> Expr {
    let kind = match &parts[..] {
        [] => ExprKind::String("".into()),
        [Expr { kind: ExprKind::Literal(Value::String(text)), .. }] => ExprKind::String(text.clone()),
        _ => ExprKind::Template(parts),
    };
    Expr { kind, span }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(pieces: &mut [(Piece, Span)]) {
    let mut starts_line = true;
    let mut shared = usize::MAX;
    let mut lines = Vec::new();
    for (piece, _) in pieces {
        let Piece::Text(text) = piece else {
            if std::mem::take(&mut starts_line) {
                shared = 0;
            }
            continue;
        };
        let ends_line = text.ends_with('\n');
        if std::mem::replace(&mut starts_line, ends_line) && !(ends_line && text.trim_start().is_empty()) {
            shared = shared.min(text.chars().take_while(|c| c.is_whitespace()).count());
            lines.push(text);
        }
    }
    for line in lines {
        line.drain(..line.chars().take(shared).map(char::len_utf8).sum::<usize>());
    }
}
