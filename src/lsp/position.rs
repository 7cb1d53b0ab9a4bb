//! Converts between offsets in a text and the lines and columns of the protocol.

use std::ops;

use gen_lsp_types::{Position, Range, TextEdit};
use similar::{DiffTag, DiffableStr};

use crate::base::files::line_edits;

/// The unit in which columns are counted, as agreed with the client.
#[derive(Clone, Copy, Default)]
pub(super) enum Encoding {
    Utf8,
    #[default]
    Utf16,
    Utf32,
}

impl Encoding {
    const ALL: [Self; 3] = [Self::Utf8, Self::Utf16, Self::Utf32];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|encoding| encoding.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "utf-8",
            Self::Utf16 => "utf-16",
            Self::Utf32 => "utf-32",
        }
    }

    /// The number of columns that `character` takes.
    fn width(self, character: char) -> usize {
        match self {
            Self::Utf8 => character.len_utf8(),
            Self::Utf16 => character.len_utf16(),
            Self::Utf32 => 1,
        }
    }
}

/// The offsets at which the lines of one text start. The protocol also ends a line at a CR alone.
pub(super) struct Lines {
    starts: Vec<usize>,
    encoding: Encoding,
}

impl Lines {
    pub fn new(text: &str, encoding: Encoding) -> Self {
        let breaks = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes());
        let starts = breaks.filter(|&at| !text[at..].starts_with("\r\n")).map(|at| at + 1);
        Self { starts: std::iter::once(0).chain(starts).collect(), encoding }
    }

    /// The lines of a file on the disk, whose byte order mark an editor would not show.
    pub fn of_file(text: &str, encoding: Encoding) -> Self {
        let mut lines = Self::new(text, encoding);
        lines.starts[0] = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        lines
    }

    fn position(&self, text: &str, offset: usize) -> Position {
        let offset = text.floor_char_boundary(offset).max(self.starts[0]);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        let column: usize = text[self.starts[line]..offset].chars().map(|it| self.encoding.width(it)).sum();
        Position::new(line as u32, column as u32)
    }

    pub fn range(&self, text: &str, range: ops::Range<usize>) -> Range {
        Range::new(self.position(text, range.start), self.position(text, range.end))
    }

    /// The byte offset of `position`. A position past the end of its line, or of the text, means that end.
    pub fn offset(&self, text: &str, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return text.len() };
        let mut column = 0;
        let is_past = |character: char| {
            column += self.encoding.width(character);
            column > position.character as usize || matches!(character, '\r' | '\n')
        };
        text[start..].find(is_past).map_or(text.len(), |within| start + within)
    }

    /// The edits that turn `text` into `new`. They leave equal lines alone, so that cursors and marks stay.
    pub fn edits(&self, text: &str, new: &str) -> Vec<TextEdit> {
        let (mark, old) = text.split_at(self.starts[0]);
        let new = new.strip_prefix(mark).unwrap_or(new);
        let diff = line_edits(&old.tokenize_lines(), &new.tokenize_lines());
        let new_lines = Self::new(new, self.encoding);
        let bytes = |lines: &Self, text: &str, range: ops::Range<usize>| {
            let start_of = |line: usize| lines.starts.get(line).copied().unwrap_or(text.len());
            start_of(range.start)..start_of(range.end)
        };
        let changes = diff.iter().filter(|change| change.tag() != DiffTag::Equal);
        let edit = |change: &similar::DiffOp| TextEdit {
            range: self.range(text, bytes(self, text, change.old_range())),
            new_text: new[bytes(&new_lines, new, change.new_range())].to_owned(),
        };
        changes.map(edit).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_follow_the_encoding() {
        let text = "a\r\nb\ré😀x\n";
        for (encoding, column) in Encoding::ALL.into_iter().zip([6, 3, 2]) {
            let lines = Lines::new(text, encoding);
            let offset = text.find('x').unwrap();
            assert_eq!(lines.position(text, offset), Position::new(2, column));
            assert_eq!(lines.offset(text, Position::new(2, column)), offset);
            assert_eq!([0, 9].map(|line| lines.offset(text, Position::new(line, 99))), [1, text.len()]);
        }
    }

    #[test]
    fn edits_give_the_new_text() {
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..2000 {
            let mut draw = || {
                (0..random.usize(..8)).map(|_| ["a", "😀", "\n", "\r\n", "\r"][random.usize(..5)]).collect()
            };
            let old: String = draw();
            let new: String = draw();
            let lines = Lines::new(&old, Encoding::Utf16);
            let mut edited = old.clone();
            for TextEdit { range, new_text } in lines.edits(&old, &new).into_iter().rev() {
                edited
                    .replace_range(lines.offset(&old, range.start)..lines.offset(&old, range.end), &new_text);
            }
            assert_eq!(edited, new, "from {old:?}");
        }
    }
}
