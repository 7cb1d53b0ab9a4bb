//! A [`Source`] is the text of a file, and a [`Span`] is a range in it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::base::path::ProjectPath;

/// The text of a file, with the name to show for it.
pub(crate) struct Source {
    /// The name to show. For a file of the project, that is its path from the root with no leading slash.
    pub name: String,
    pub text: String,
    /// The file's path in the project, or `None` for text from elsewhere, such as the command line.
    pub path: Option<ProjectPath>,
    /// The offset at which each line starts, worked out when a line number is first needed.
    line_starts: OnceLock<Box<[usize]>>,
}

/// The name and the path that a [`Source`] gets. It is made from a `&ProjectPath`, or from any other name.
pub(crate) struct Origin {
    pub name: String,
    path: Option<ProjectPath>,
}

impl From<&ProjectPath> for Origin {
    fn from(path: &ProjectPath) -> Self {
        Self { name: path.relative().to_owned(), path: Some(path.clone()) }
    }
}

/// Gives a piece of a source that is parsed alone the name and the path of that source.
impl From<&Source> for Origin {
    fn from(source: &Source) -> Self {
        Self { name: source.name.clone(), path: source.path.clone() }
    }
}

impl<T: Into<String>> From<T> for Origin {
    fn from(name: T) -> Self {
        Self { name: name.into(), path: None }
    }
}

impl Source {
    pub fn new(origin: impl Into<Origin>, text: impl Into<String>) -> Arc<Self> {
        let Origin { name, path } = origin.into();
        Arc::new(Self { name, text: text.into(), path, line_starts: OnceLock::new() })
    }

    /// The line that holds `offset`: its number, counted from 1, and where it starts, after any byte order mark.
    pub fn line_at(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let first = self.text.len() - self.text.trim_start_matches('\u{feff}').len();
            let others = memchr::memchr_iter(b'\n', self.text.as_bytes()).map(|newline| newline + 1);
            std::iter::once(first).chain(others).collect()
        });
        let number = starts.partition_point(|&start| start <= offset).max(1);
        (number, starts[number - 1].min(offset))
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
    /// The span of `range`, moved back to the boundaries of characters and cut at the end of the text.
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let snap = |offset: usize| source.text.floor_char_boundary(offset.min(u32::MAX as usize)) as u32;
        Self { source: source.clone(), start: snap(range.start), end: snap(range.end.max(range.start)) }
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The file that the span is in, or the project's root for text from outside the project.
    pub fn file(&self) -> ProjectPath {
        self.source.path.clone().unwrap_or_else(ProjectPath::root)
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// The span from the start of this one to the end of `last`.
    pub fn to(&self, last: &Self) -> Self {
        Self { source: self.source.clone(), start: self.start, end: last.end.max(self.end) }
    }

    /// The line on which the span starts, counted from 1.
    pub fn line(&self) -> usize {
        self.source.line_at(self.start as usize).0
    }

    /// The column at which the span starts, in characters and counted from 1.
    pub fn column(&self) -> usize {
        let start = self.start as usize;
        self.source.text[self.source.line_at(start).1..start].chars().count() + 1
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
