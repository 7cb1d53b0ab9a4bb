//! Counts characters and changes their case as Go and cty do.

use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

/// Whether each byte of `text` is a character of its own.
pub(super) fn is_simple(text: &str) -> bool {
    text.is_ascii() && !text.contains('\r')
}

/// The characters that a reader sees, by the rules of Unicode 15.0.
pub(super) fn graphemes(text: &str) -> impl Iterator<Item = &str> {
    text.graphemes(true).flat_map(|mut cluster| {
        std::iter::from_fn(move || {
            let (first, rest) = cluster.split_at(conjunct_boundary(cluster).unwrap_or(cluster.len()));
            cluster = rest;
            Some(first).filter(|first| !first.is_empty())
        })
    })
}

/// The offset at which cty splits `cluster`, if it does. Unicode joins Indic consonants across a virama only after
/// version 15.0.
fn conjunct_boundary(cluster: &str) -> Option<usize> {
    let is_consonant = |c: char| {
        matches!(c, '\u{900}'..='\u{dff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{1bff}')
            && !is_combining_mark(c)
    };
    let mut pairs = cluster.chars().zip(cluster.char_indices().skip(1));
    let joined = pairs
        .find(|&(before, (_, c))| (is_combining_mark(before) || before == '\u{200d}') && is_consonant(c));
    joined.map(|(_, (index, _))| index)
}

/// The number of graphemes in `text`.
pub(super) fn length(text: &str) -> usize {
    if is_simple(text) { text.len() } else { graphemes(text).count() }
}

/// Splits after `count` characters, or at the end.
pub(super) fn split_at(text: &str, count: usize) -> (&str, &str) {
    text.split_at(if is_simple(text) {
        count.min(text.len())
    } else {
        graphemes(text).take(count).map(str::len).sum()
    })
}

/// The upper case of `c` as one character: `ß` stays, where the full case mapping would give `SS`.
pub(super) fn upper(c: char) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(c) + by).unwrap_or(c);
    match c {
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ => Some(c.to_uppercase())
            .filter(|full| full.len() == 1)
            .and_then(|mut full| full.next())
            .unwrap_or(c),
    }
}

/// The lower case of `c` as one character.
pub(super) fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(super) fn lowercase(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}

/// The title case of `c`, which starts a word. Digraphs have one of their own, and Georgian letters have none.
pub(super) fn title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        '\u{10d0}'..='\u{10ff}' => c,
        _ => upper(c),
    }
}
