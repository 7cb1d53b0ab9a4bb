//! Works out what is being typed from the tokens before the cursor, for completion in editors.

use super::scan::{Scanner, Token, TokenKind};

/// The word at the cursor, and the syntax around it.
pub(crate) struct WordAtCursor<'t> {
    pub role: WordRole<'t>,
    /// The part of the word that has been typed, which may be empty.
    pub word: &'t str,
}

/// The kind of thing that the word at the cursor is.
pub(crate) enum WordRole<'t> {
    /// The name of an attribute or block, or after these words a label with no quotes.
    Name(Vec<&'t str>),
    /// A quoted label, after these words.
    Label(Vec<&'t str>),
    /// A string in the value of this attribute.
    Text(&'t str),
    /// A name in the value of this attribute, after the steps of a reference such as `global.a.`.
    Code(&'t str, Vec<&'t str>),
}

/// Finds what is being typed at the end of `text`, which runs from the start of an attribute, a block or a line to the
/// cursor. `None` where nothing can be completed, as in a comment.
pub(crate) fn word_at_cursor(text: &str) -> Option<WordAtCursor<'_>> {
    use TokenKind::*;
    let all: Vec<Token> = Scanner::code(text).collect();
    let is_unfinished_comment =
        |last: &Token| last.text.starts_with(['#', '/']) && last.kind == Comment && !last.ends_line();
    if all.last().is_some_and(is_unfinished_comment) {
        return None;
    }
    let (word, before) = match all.split_last() {
        Some((last, before)) if matches!(last.kind, Identifier | Text) && last.range().end == text.len() => {
            (last.text, before)
        }
        _ => ("", &all[..]),
    };
    let last = before.last().map(|token| token.kind);
    let in_text = matches!(last, Some(OpenHeredoc | Text | CloseSequence | Invalid));
    let sign = before.iter().position(|token| token.kind == Assign);
    let role = match sign.and_then(|sign| before[..sign].last()) {
        _ if in_text => return None,
        Some(attribute) if last == Some(OpenQuote) => WordRole::Text(attribute.text),
        Some(attribute) => WordRole::Code(attribute.text, reference_steps(before)?),
        None if last == Some(Dot) => WordRole::Code("", reference_steps(before)?),
        None => {
            let header = before.rsplit(|token| token.kind == OpenBrace).next().unwrap_or_default();
            if header.iter().any(|token| token.kind == CloseBrace) {
                return None;
            }
            let words = header.iter().filter(|token| matches!(token.kind, Identifier | Text));
            let words = words.map(|token| token.text).collect();
            if last == Some(OpenQuote) { WordRole::Label(words) } else { WordRole::Name(words) }
        }
    };
    Some(WordAtCursor { role, word })
}

/// The names in the reference that `tokens` end with, up to its last dot. `None` if it is computed.
fn reference_steps<'t>(tokens: &[Token<'t>]) -> Option<Vec<&'t str>> {
    use TokenKind::*;
    let Some((_, mut rest)) = tokens.split_last().filter(|(last, _)| last.kind == Dot) else {
        return Some(Vec::new());
    };
    let mut names = Vec::new();
    loop {
        let kinds: Vec<_> = rest.iter().rev().take(5).map(|token| token.kind).collect();
        // The kinds run backwards. The name is `back` tokens from the end, and its step has `taken` tokens.
        let (back, taken) = match kinds[..] {
            [CloseBracket, CloseQuote, Text, OpenQuote, OpenBracket] => (3, 5),
            [Identifier, Dot, ..] => (1, 2),
            [Identifier, ..] => break,
            _ => return None,
        };
        names.push(rest[rest.len() - back].text);
        rest = &rest[..rest.len() - taken];
    }
    names.push(rest.last()?.text);
    names.reverse();
    Some(names)
}
