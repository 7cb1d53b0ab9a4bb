//! Source text and places in it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// The text of a file, with the name to show for it.
pub(crate) struct Source {
    /// For a file of the project, its path from the root with no leading slash.
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }
}

/// A range of bytes in a source. It keeps the source alive, so a diagnostic needs nothing else to show.
#[derive(Clone)]
pub(crate) struct Span {
    source: Arc<Source>,
    start: u32,
    end: u32,
}

impl Span {
    /// The range is narrowed to whole characters inside the text.
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let snap = |offset: usize| source.text.floor_char_boundary(offset.min(u32::MAX as usize)) as u32;
        Self { source: source.clone(), start: snap(range.start), end: snap(range.end.max(range.start)) }
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// From the start of this span to the end of `last`.
    pub fn to(&self, last: &Self) -> Self {
        Self { source: self.source.clone(), start: self.start, end: last.end.max(self.end) }
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.source.text[..self.start as usize].bytes().filter(|&byte| byte == b'\n').count() + 1
    }

    /// In characters, counted from 1.
    pub fn column(&self) -> usize {
        let before = self.source.text[..self.start as usize].trim_start_matches('\u{feff}');
        before.chars().rev().take_while(|&c| c != '\n').count() + 1
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range() == other.range() && self.source.name == other.source.name
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.start, self.end, &self.source.name).hash(state);
    }
}

/// `file:line:column`
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line(), self.column())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}+{}", self.end - self.start)
    }
}
