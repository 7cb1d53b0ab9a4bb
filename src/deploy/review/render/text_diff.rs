//! Shows the lines that differ between two texts, with the lines around them.

use std::ops::Range;

use similar::DiffTag;

use super::line::{Line, Sign};
use super::word_diff::{push_marked, shortened};
use crate::analysis::terraform::MASK;
use crate::base::files::line_edits;

/// How many unchanged lines are shown on each side of a change.
const CONTEXT: usize = 2;

/// Whether the lines that hold a hidden secret are shown too, since one of them changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecretLines {
    Unchanged,
    MayDiffer,
}

/// A diff of two texts, with a few lines around each change and the less indented lines that it belongs to.
///
/// Each line has its number: in the old text if it is gone, and otherwise in the new one.
pub(super) fn text_diff(old: &str, new: &str, secrets: SecretLines, depth: usize) -> Vec<Line> {
    let old: Vec<_> = old.split_inclusive('\n').collect();
    let new: Vec<_> = new.split_inclusive('\n').collect();
    let edits = line_edits(&old, &new);
    let mut is_shown = vec![false; new.len()];
    if secrets == SecretLines::MayDiffer {
        is_shown = new.iter().map(|line| line.contains(MASK)).collect();
    }
    let parents = parents(&new);
    for edit in edits.iter().filter(|edit| edit.tag() != DiffTag::Equal) {
        let changed = edit.new_range();
        is_shown[changed.start.saturating_sub(CONTEXT)..new.len().min(changed.end + CONTEXT)].fill(true);
        let first = if changed.is_empty() { old[edit.old_range().start] } else { new[changed.start] };
        let mut outer = changed.start.checked_sub(1);
        while let Some(line) = outer {
            is_shown[line] |= indentation(new[line]) < indentation(first);
            outer = parents[line];
        }
    }

    let digits = old.len().max(new.len()).to_string().len();
    let mut writer = TextDiffWriter { old: &old, new: &new, depth, digits, lines: Vec::new() };
    for edit in edits {
        if edit.tag() == DiffTag::Equal {
            for index in edit.new_range().filter(|index| is_shown[*index]) {
                writer.write_context(index);
            }
        } else {
            writer.write_change(edit.old_range(), edit.new_range());
        }
    }
    writer.lines
}

/// For each line, the nearest one before it that is indented less: the block or the key that it belongs to.
fn parents(lines: &[&str]) -> Vec<Option<usize>> {
    let mut open: Vec<usize> = Vec::new();
    let mut parents = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        while open.pop_if(|outer| indentation(lines[*outer]) >= indentation(line)).is_some() {}
        parents.push(open.last().copied());
        open.push(index);
    }
    parents
}

/// The width of a line's indent. A blank line counts as the deepest, since it lies inside whatever is around it.
fn indentation(line: &str) -> usize {
    line.find(|character: char| !character.is_whitespace()).unwrap_or(usize::MAX)
}

fn without_break(line: &str) -> &str {
    line.strip_suffix('\n').unwrap_or(line)
}

/// Collects the numbered lines of one diff. `digits` is the width of a line number.
struct TextDiffWriter<'t> {
    old: &'t [&'t str],
    new: &'t [&'t str],
    depth: usize,
    digits: usize,
    lines: Vec<Line>,
}

impl TextDiffWriter<'_> {
    fn numbered(&self, sign: Sign, index: usize, text: &str) -> Line {
        Line::new(sign, self.depth, &format!("{:>1$} | {text}", index + 1, self.digits))
    }

    fn write_context(&mut self, index: usize) {
        let line = self.numbered(Sign::Context, index, &shortened(self.new[index].trim_end()));
        self.lines.push(Line::new(Sign::Context, self.depth, line.text().trim_end()));
    }

    /// Writes removed lines and then added ones. If there are as many of each, the words that differ are marked.
    fn write_change(&mut self, old_range: Range<usize>, new_range: Range<usize>) {
        let mut removed = Vec::new();
        let mut added = Vec::new();
        if old_range.len() == new_range.len() {
            for (old, new) in old_range.zip(new_range) {
                let mut old_line = self.numbered(Sign::Remove, old, "");
                let mut new_line = self.numbered(Sign::Add, new, "");
                push_marked(
                    &mut old_line,
                    without_break(self.old[old]),
                    &mut new_line,
                    without_break(self.new[new]),
                );
                new_line.remarks.extend(unseen_difference(self.old[old], self.new[new]));
                removed.push(old_line);
                added.push(new_line);
            }
        } else {
            removed
                .extend(old_range.map(|old| self.numbered(Sign::Remove, old, without_break(self.old[old]))));
            added.extend(new_range.map(|new| self.numbered(Sign::Add, new, without_break(self.new[new]))));
        }
        self.lines.extend(removed);
        self.lines.extend(added);
    }
}

/// A remark on a difference at the end of a line, which no one could see.
fn unseen_difference(old: &str, new: &str) -> Option<&'static str> {
    match (old.ends_with('\n'), new.ends_with('\n')) {
        (false, true) => Some("now ends with a line break"),
        (true, false) => Some("no longer ends with a line break"),
        _ => (old.trim_end() == new.trim_end()).then_some("the white space at the end changes"),
    }
}
