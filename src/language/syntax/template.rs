//! Lowers templates: unescapes their text, applies `~` and `<<-`, and nests their directives.
//!
//! The tokens first become a flat row of [`TemplatePiece`]s. The row is then nested, with `%{ if }` as a conditional and
//! `%{ for }` as a loop.

use std::sync::Arc;

use hcl::edit::expr::Array;

use super::lower::Lowering;
use super::scan::{Token, TokenKind};
use super::text::{Escapes, unescape};
use super::{Expr, ExprKind, For, Name};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::value::{Value, normalize};

/// A run of text, an interpolation or a directive, before directives are nested.
enum TemplatePiece {
    /// Unescaped text of at most one line, since `~` strips no further.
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

/// The pieces that are still to be nested.
type Pieces = std::iter::Peekable<std::vec::IntoIter<(TemplatePiece, Span)>>;

/// The treatment of the indentation that all lines of a template share. `<<-` removes it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Indent {
    Keep,
    Remove,
}

impl Lowering<'_> {
    /// The text of a quoted string with nothing embedded.
    pub fn plain_string(&self, quoted: &Span) -> Result<Arc<str>> {
        let inside = quoted.range().start + 1..quoted.range().end - 1;
        let text = &self.source.text[inside.clone()];
        if memchr::memchr2(b'\\', b'{', text.as_bytes()).is_none() {
            return Ok(normalize(text).into());
        }
        Ok(normalize(&self.unescape(text, inside.start, Escapes::Quoted)?).into())
    }

    /// Resolves the escapes in `text`, which is at the offset `start` of the source.
    fn unescape(&self, text: &str, start: usize, escapes: Escapes) -> Result<String> {
        unescape(text, escapes).map_err(|offset| {
            let error = Diagnostic::error("this is not a valid escape").hint("write `\\\\` for a backslash");
            error.at(&Span::new(self.source, start + offset..start + offset + 2))
        })
    }

    /// Lowers the template whose contents start at the token `first`. `embedded` are its expressions, in order.
    pub fn template(&mut self, first: usize, embedded: &Array, indent: Indent, span: Span) -> Result<Expr> {
        let mut pieces = self.pieces(first, embedded)?;
        if indent == Indent::Remove {
            dedent(&mut pieces);
        }
        let is_wrapper = matches!(pieces[..], [(TemplatePiece::Interpolation(_), _)]);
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

    /// The pieces of the template whose contents start at the token `index`.
    fn pieces(&mut self, mut index: usize, embedded: &Array) -> Result<Vec<(TemplatePiece, Span)>> {
        let tokens = self.tokens;
        let is_quoted = index > 0 && tokens[index - 1].kind == TokenKind::OpenQuote;
        let escapes = if is_quoted { Escapes::Quoted } else { Escapes::Heredoc };
        let mut embedded = embedded.iter();
        let mut pieces = Vec::new();
        while let Some(token) = tokens
            .get(index)
            .filter(|token| !matches!(token.kind, TokenKind::CloseQuote | TokenKind::CloseHeredoc))
        {
            let first = index;
            let piece = if token.kind == TokenKind::Text {
                TemplatePiece::Text(self.stripped_text(index, escapes)?)
            } else {
                let mut words =
                    tokens[index + 1..].iter().filter(|word| !word.kind.is_trivia()).map(|word| word.text);
                let keyword =
                    if token.kind == TokenKind::OpenDirective { words.next().unwrap_or("") } else { "" };
                let mut expression = || -> Result<Expr> {
                    let missing = || {
                        Diagnostic::error("expected an expression").at(&Span::new(self.source, token.range()))
                    };
                    let lowered = self.expression(embedded.next().ok_or_else(missing)?)?;
                    index = self.token_at(lowered.span.range().end);
                    Ok(lowered)
                };
                let piece = match keyword {
                    "" => TemplatePiece::Interpolation(expression()?),
                    "if" => TemplatePiece::If(expression()?),
                    "for" => {
                        let name = words.next().unwrap_or("");
                        let second = if words.next() == Some(",") { words.next() } else { None };
                        let key_name = second.map(|_| name.into());
                        let value_name = second.unwrap_or(name).into();
                        TemplatePiece::For { key_name, value_name, collection: expression()? }
                    }
                    _ => TemplatePiece::End(keyword.into()),
                };
                index += tokens[index..]
                    .iter()
                    .position(|token| token.kind == TokenKind::CloseSequence)
                    .unwrap_or(0);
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

    /// The text of the token at `index`, without the white space that a neighbouring `~` strips.
    fn stripped_text(&self, index: usize, escapes: Escapes) -> Result<String> {
        let token = &self.tokens[index];
        let mut text = self.unescape(token.text, token.range().start, escapes)?;
        let strips = |neighbour: &Token| neighbour.kind.nesting() != 0 && neighbour.text.contains('~');
        if self.tokens.get(index + 1).is_some_and(strips) {
            text.truncate(text.trim_end().len());
        }
        if index > 0 && strips(&self.tokens[index - 1]) {
            text.drain(..text.len() - text.trim_start().len());
        }
        Ok(text)
    }

    /// Nests the pieces up to the next `else`, `endif` or `endfor` into expressions.
    fn parts(&mut self, pieces: &mut Pieces) -> Result<Vec<Expr>> {
        let mut parts = Vec::new();
        while let Some((piece, mut span)) =
            pieces.next_if(|(piece, _)| !matches!(piece, TemplatePiece::End(_)))
        {
            let kind = match piece {
                TemplatePiece::Text(mut text) => {
                    while let Some((TemplatePiece::Text(more), last)) =
                        pieces.next_if(|(piece, _)| matches!(piece, TemplatePiece::Text(_)))
                    {
                        text.push_str(&more);
                        span = span.to(&last);
                    }
                    ExprKind::Literal(Value::string(text))
                }
                TemplatePiece::Interpolation(expression) => {
                    parts.push(expression);
                    continue;
                }
                TemplatePiece::If(condition) => {
                    let then = self.branch(pieces, &span)?;
                    let has_else = take_end(pieces, "else");
                    let otherwise =
                        if has_else { self.branch(pieces, &span)? } else { joined(Vec::new(), span.clone()) };
                    expect_end(pieces, "endif", &span)?;
                    ExprKind::Conditional(Box::new([condition, then, otherwise]))
                }
                TemplatePiece::For { key_name, value_name, collection } => {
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
                TemplatePiece::End(_) => break,
            };
            parts.push(Expr { kind, span });
        }
        Ok(parts)
    }

    /// The template inside `directive`, up to its `else` or its end.
    fn branch(&mut self, pieces: &mut Pieces, directive: &Span) -> Result<Expr> {
        Ok(joined(self.nested(directive, |lowering| lowering.parts(pieces))?, directive.clone()))
    }
}

/// Takes the next piece if it is the directive `word`, and returns whether it was.
fn take_end(pieces: &mut Pieces, word: &str) -> bool {
    pieces.next_if(|(piece, _)| matches!(piece, TemplatePiece::End(found) if &**found == word)).is_some()
}

/// Takes the `endif` or `endfor` that ends `directive`, or fails.
fn expect_end(pieces: &mut Pieces, word: &str, directive: &Span) -> Result<()> {
    if take_end(pieces, word) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("this directive has no matching `%{{ {word} }}`")).at(directive))
}

/// The expression that concatenates `parts`: a plain string if nothing is embedded.
fn joined(parts: Vec<Expr>, span: Span) -> Expr {
    let kind = match &parts[..] {
        [] => ExprKind::String("".into()),
        [Expr { kind: ExprKind::Literal(Value::String(text)), .. }] => ExprKind::String(text.clone()),
        _ => ExprKind::Template(parts),
    };
    Expr { kind, span }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(pieces: &mut [(TemplatePiece, Span)]) {
    let mut starts_line = true;
    let mut shared = usize::MAX;
    let mut lines = Vec::new();
    for (piece, _) in pieces {
        let TemplatePiece::Text(text) = piece else {
            if std::mem::take(&mut starts_line) {
                shared = 0;
            }
            continue;
        };
        let ends_line = text.ends_with('\n');
        let is_line_start = std::mem::replace(&mut starts_line, ends_line);
        if is_line_start && !(ends_line && text.trim_start().is_empty()) {
            shared = shared.min(text.chars().take_while(|c| c.is_whitespace()).count());
            lines.push(text);
        }
    }
    for line in lines {
        line.drain(..line.chars().take(shared).map(char::len_utf8).sum::<usize>());
    }
}
