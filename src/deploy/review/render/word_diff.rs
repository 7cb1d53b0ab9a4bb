//! The words that differ between two lines.

use similar::DiffTag;

use super::line::{Line, Span};
use crate::base::diagnostic::printable;
use crate::base::files::line_edits;

/// The length above which only the ends of an unchanged stretch are shown.
const LONGEST_UNCHANGED: usize = 120;
const KEPT_AT_EACH_END: usize = 40;

/// Appends `old` to the line `removed` and `new` to the line `added`, with the words that differ marked.
pub(super) fn push_marked(removed: &mut Line, old: &str, added: &mut Line, new: &str) {
    let old = printable(old);
    let new = printable(new);
    let old_words = words(&old);
    let new_words = words(&new);
    let edits = line_edits(&old_words, &new_words);
    let unchanged = edits.iter().filter(|edit| edit.tag() == DiffTag::Equal);
    let unchanged: usize =
        unchanged.flat_map(|edit| &old_words[edit.old_range()]).map(|word| word.len()).sum();
    // Marks on nearly every word would be harder to read than one on the whole.
    if 3 * unchanged < old.len().min(new.len()) {
        removed.push(Span { text: &old, is_marked: true });
        added.push(Span { text: &new, is_marked: true });
        return;
    }
    for edit in edits {
        let is_marked = edit.tag() != DiffTag::Equal;
        for (line, words) in
            [(&mut *removed, &old_words[edit.old_range()]), (&mut *added, &new_words[edit.new_range()])]
        {
            let text = words.concat();
            line.push(Span { text: &if is_marked { text } else { shortened(&text) }, is_marked });
        }
    }
}

/// Text that does not change, without its middle if it is long.
pub(super) fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_UNCHANGED {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(KEPT_AT_EACH_END);
    let end = text.ceil_char_boundary(text.len() - KEPT_AT_EACH_END);
    format!(
        "{}...({} unchanged characters)...{}",
        &text[..start],
        text[start..end].chars().count(),
        &text[end..]
    )
}

/// Splits `text` into runs of letters and digits, and each other character alone.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let letters = rest.find(|character: char| !character.is_alphanumeric()).unwrap_or(rest.len());
        let (word, after) = rest.split_at(letters.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}
