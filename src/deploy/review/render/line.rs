//! One line of a review, before a format has styled it.

use std::ops::Range;

use crate::base::diagnostic::printable;

/// Lists and values are broken into lines of about this many characters.
pub(super) const WIDTH: usize = 96;

/// The symbol in front of a line, which also decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    Add,
    Remove,
    Change,
    Replace,
    Forget,
    Invoke,
    Read,
    /// An action that terrace does not know.
    Unknown,
    /// Something that stays, shown so that a change can be placed.
    Context,
    /// Prose, with no column for a sign.
    None,
}

impl Sign {
    /// Terraform's own symbol, where it has one.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Remove => "-",
            Self::Change => "~",
            Self::Replace => "-/+",
            Self::Forget => ".",
            Self::Invoke => ">",
            Self::Read => "<=",
            Self::Unknown => "?",
            Self::Context => " ",
            Self::None => "",
        }
    }
}

/// One line of a review, which each format for people can show.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub sign: Sign,
    /// 0 for a heading or for prose, and 1 for an attribute.
    pub depth: usize,
    /// The text, with nothing in it that could steer a terminal.
    text: String,
    /// The parts of the text that differ from the other side, in order.
    marks: Vec<Range<usize>>,
    /// Remarks such as `forces replacement`. These are terrace's own words.
    pub remarks: Vec<&'static str>,
}

/// A stretch of a line's text.
pub(super) struct Span<'l> {
    pub text: &'l str,
    pub is_marked: bool,
}

impl Line {
    pub fn new(sign: Sign, depth: usize, text: &str) -> Self {
        Self { sign, depth, text: printable(text).into_owned(), marks: Vec::new(), remarks: Vec::new() }
    }

    /// A line with no sign and no indent.
    pub fn prose(text: &str) -> Self {
        Self::new(Sign::None, 0, text)
    }

    /// A line of prose for each line of `text`.
    pub fn paragraph(text: &str, depth: usize) -> impl Iterator<Item = Self> {
        text.trim_end()
            .lines()
            .map(move |line| Self::new(Sign::None, depth, &line.trim_end().replace('\t', "    ")))
    }

    /// Names with commas between them, on as many lines as they need.
    pub fn listing(sign: Sign, depth: usize, start: &str, names: &[impl AsRef<str>]) -> Vec<Self> {
        let mut lines = Vec::new();
        let mut text = start.to_owned();
        for (index, name) in names.iter().map(AsRef::as_ref).enumerate() {
            if index > 0 && text.len() + name.len() > WIDTH {
                lines.push(Self::new(sign, depth, text.trim_end()));
                text = " ".repeat(start.len().min(2));
            }
            text += name;
            text += if index + 1 < names.len() { ", " } else { "" };
        }
        if !names.is_empty() {
            lines.push(Self::new(sign, depth, &text));
        }
        lines
    }

    /// Adds a part of a text that is safe to print as a whole.
    pub fn push(&mut self, span: Span) {
        let start = self.text.len();
        self.text += span.text;
        if span.is_marked && !span.text.is_empty() {
            self.marks.push(start..self.text.len());
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text, split into its marked and unmarked stretches. Some of them may be empty.
    pub fn spans(&self) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        let mut done = 0;
        for mark in &self.marks {
            spans.push(Span { text: &self.text[done..mark.start], is_marked: false });
            spans.push(Span { text: &self.text[mark.clone()], is_marked: true });
            done = mark.end;
        }
        spans.push(Span { text: &self.text[done..], is_marked: false });
        spans
    }

    /// The remarks as a comment to put after the text.
    pub fn comment(&self) -> String {
        if self.remarks.is_empty() { String::new() } else { format!("  # {}", self.remarks.join("; ")) }
    }

    /// The spaces before an attribute, so that it stands below the address of its resource.
    pub fn indent(&self) -> String {
        match (self.depth, self.sign) {
            (0, _) => String::new(),
            (depth, Sign::None) => "  ".repeat(depth),
            (depth, _) => "  ".repeat(depth + 1),
        }
    }
}
