//! Prints templates as Terramate does: known parts become text, and a final line break makes a heredoc.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::print::{PrintContext, Printed, Printer, Unprintable};
use super::text::{Escapes, is_printable, write_escaped};
use super::{Expr, ExprKind, For};
use crate::language::value::Value;

/// One part of a template as it is printed, with nested templates flattened.
enum PrintedPiece<'a> {
    Text(Cow<'a, str>),
    Interpolation(&'a Expr),
    For(&'a For),
    EndFor,
}

impl Printer<'_> {
    /// Prints a string or template, as a heredoc where Terramate would and else in quotes.
    pub(super) fn template(&mut self, template: &Expr) -> Printed {
        let mut pieces = Vec::new();
        flatten(template, &mut pieces)?;
        if !(self.context.allows_heredoc() && suits_heredoc(&pieces)) {
            // Terramate unescapes tabs in the strings that a heredoc embeds.
            let escapes = if self.context.in_heredoc { Escapes::QuotedKeepingTabs } else { Escapes::Quoted };
            self.out.push('"');
            self.pieces(&pieces, escapes)?;
            self.out.push('"');
            return Ok(());
        }
        let mut body = String::new();
        Printer { out: &mut body, context: PrintContext { in_heredoc: true, ..self.context } }
            .pieces(&pieces, Escapes::Heredoc)?;
        // `<<-` dedents text whose lines are all indented. That is what Terramate's users have deployed.
        let marker = unused_marker(&pieces);
        self.out.extend(["<<-", &marker, "\n", &body, &marker, "\n"]);
        Ok(())
    }

    /// Prints the inside of a string or heredoc.
    fn pieces(&mut self, pieces: &[PrintedPiece], escapes: Escapes) -> Printed {
        // Neighbouring texts are escaped together, or a `$` and a `{` could meet.
        let mut text = String::new();
        for piece in pieces {
            match piece {
                PrintedPiece::Text(more) => text.push_str(more),
                PrintedPiece::Interpolation(expr) => {
                    self.text_before('$', &mut text, escapes);
                    self.bracketed("${", "}", |printer| printer.expression(expr))?;
                }
                PrintedPiece::For(each) => {
                    self.text_before('%', &mut text, escapes);
                    self.bracketed("%{", "}", |printer| printer.loop_header(each))?;
                }
                PrintedPiece::EndFor => {
                    self.text_before('%', &mut text, escapes);
                    self.out.push_str("%{endfor}");
                }
            }
        }
        write_escaped(self.out, &text, escapes);
        Ok(())
    }

    /// Writes and clears `text`. A `sigil` at its end would escape the sequence after it, so it is interpolated.
    fn text_before(&mut self, sigil: char, text: &mut String, escapes: Escapes) {
        let clashes = text.ends_with(sigil);
        let safe = if clashes { text.trim_end_matches(['$', '%']) } else { text.as_str() };
        write_escaped(self.out, safe, escapes);
        if clashes {
            self.out.extend(["${\"", &text[safe.len()..], "\"}"]);
        }
        text.clear();
    }
}

/// Appends the pieces of `template`. A nested string that would be a heredoc by itself stays an interpolation.
fn flatten<'a>(template: &'a Expr, pieces: &mut Vec<PrintedPiece<'a>>) -> Printed {
    match &template.kind {
        ExprKind::String(text) | ExprKind::Literal(Value::String(text)) if text.is_empty() => {}
        ExprKind::String(text) | ExprKind::Literal(Value::String(text)) => {
            pieces.push(PrintedPiece::Text(Cow::Borrowed(text)))
        }
        ExprKind::Literal(Value::Number(number)) if number.is_infinite() => return Err(Unprintable),
        ExprKind::Literal(Value::Number(number)) => {
            pieces.push(PrintedPiece::Text(number.to_string().into()))
        }
        ExprKind::Literal(Value::Bool(flag)) => pieces.push(PrintedPiece::Text(flag.to_string().into())),
        ExprKind::Wrapped(inner) => pieces.push(PrintedPiece::Interpolation(inner)),
        ExprKind::TemplateFor(each) => {
            pieces.push(PrintedPiece::For(each));
            flatten(&each.value, pieces)?;
            pieces.push(PrintedPiece::EndFor);
        }
        ExprKind::Template(parts) => {
            for part in parts {
                let before = pieces.len();
                flatten(part, pieces)?;
                if matches!(part.kind, ExprKind::String(_) | ExprKind::Template(_))
                    && suits_heredoc(&pieces[before..])
                {
                    pieces.truncate(before);
                    pieces.push(PrintedPiece::Interpolation(part));
                }
            }
        }
        _ => pieces.push(PrintedPiece::Interpolation(template)),
    }
    Ok(())
}

/// Whether Terramate writes these pieces as a heredoc: they end with a line break, and need no escapes.
fn suits_heredoc(pieces: &[PrintedPiece]) -> bool {
    let Some(PrintedPiece::Text(last)) = pieces.last() else { return false };
    let Some(last_line) = last.strip_suffix('\n').and_then(|text| text.rsplit('\n').next()) else {
        return false;
    };
    // Terramate takes a backslash before these letters on the last line for an escape, and stays with quotes.
    let looks_escaped = last_line.contains("\\u") || last_line.contains("\\r");
    let needs_escapes = |text: &str| text.chars().any(|c| !is_printable(c) && c != '\n' && c != '\t');
    !looks_escaped
        && !pieces.iter().any(|piece| matches!(piece, PrintedPiece::Text(text) if needs_escapes(text)))
}

/// The heredoc's marker: `EOT`, or `EOT2` and so on if a line of the text would be taken for it.
fn unused_marker(pieces: &[PrintedPiece]) -> String {
    let text: String =
        pieces.iter().map(|piece| if let PrintedPiece::Text(text) = piece { &**text } else { "$" }).collect();
    let taken: FxHashSet<&str> = text.lines().map(str::trim).filter(|line| line.starts_with("EOT")).collect();
    let mut candidates =
        std::iter::once("EOT".to_owned()).chain((2_usize..).map(|number| format!("EOT{number}")));
    candidates.find(|marker| !taken.contains(marker.as_str())).unwrap_or_default()
}
