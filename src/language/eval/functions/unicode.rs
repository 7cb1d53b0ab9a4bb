//! Characters and case as Go sees them.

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

/// Later versions of Unicode join Indic consonants across a virama, where cty counts each.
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

/// One character for another: `ß` stays, where full case mapping would give `SS`.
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

pub(super) fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(super) fn lowercase(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}

/// The form that starts a word. Digraphs have one of their own, and Georgian has none.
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
