//! A whole value as lines of HCL.

use std::collections::BTreeMap;

use super::line::{Line, Sign, WIDTH};
use crate::analysis::terraform::{KNOWN_AFTER_APPLY, MASK, PlanValue};
use crate::deploy::review::encoded;
use crate::language::syntax::is_identifier;

/// JSON in a string in JSON is opened only this many times.
const MOST_DOCUMENTS: usize = 3;

/// Where a value stands, which decides how much of it is worth showing.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// How many strings of JSON are around the value.
    documents: usize,
}

impl Layout {
    /// The layout among a resource's attributes, where one that is null is not set, and is left out.
    pub const ATTRIBUTES: Self = Self { documents: 0 };
    /// The layout inside JSON, where a null was written on purpose, and is shown.
    pub const JSON: Self = Self { documents: 1 };

    /// The value on one line, if it fits in `room`. A plain value always does.
    pub fn one_line(self, value: &PlanValue, room: usize) -> Option<String> {
        let mut text = String::new();
        self.write_one_line(value, room, &mut text)?;
        (text.len() <= room || matches!(self.form(value), Form::Plain)).then_some(text)
    }

    /// The lines of `value`, of which the first begins with `start`, such as `name = `.
    pub fn lines(self, sign: Sign, depth: usize, start: &str, value: &PlanValue) -> Vec<Line> {
        let mut writer = ValueWriter { sign, lines: Vec::new() };
        writer.write(self, depth, Ends { start, end: "" }, value);
        writer.lines
    }

    /// Appends `value` to `text`, or returns `None` once it turns out not to fit on a line of `room` bytes.
    fn write_one_line(self, value: &PlanValue, room: usize, text: &mut String) -> Option<()> {
        match self.form(value) {
            Form::Plain => *text += &plain(value),
            Form::Text(_) | Form::Base64(_) => return None,
            Form::Document(document) => {
                *text += "jsonencode(";
                self.inside_document().write_one_line(&document, room, text)?;
                *text += ")";
            }
            Form::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    *text += if index == 0 { "[" } else { ", " };
                    self.write_one_line(item, room, text).filter(|()| text.len() <= room)?;
                }
                *text += "]";
            }
            Form::Object(entries) => {
                *text += "{";
                for (index, (key, value)) in self.shown_entries(entries).enumerate() {
                    *text += &format!("{} {} = ", if index == 0 { "" } else { "," }, key_text(key));
                    self.write_one_line(value, room, text).filter(|()| text.len() <= room)?;
                }
                *text += if text.ends_with('{') { "}" } else { " }" };
            }
        }
        Some(())
    }

    /// Decides how to show `value`, by looking into strings for JSON, base64 and line breaks.
    fn form(self, value: &PlanValue) -> Form<'_> {
        match value {
            _ if value.is_empty() => Form::Plain,
            PlanValue::List(items) => Form::List(items),
            PlanValue::Object(entries) => Form::Object(entries),
            PlanValue::String(text) => {
                if self.documents < MOST_DOCUMENTS
                    && let Some(document) = PlanValue::from_document(text)
                {
                    Form::Document(document)
                } else if let Some(decoded) = encoded::decoded(text) {
                    Form::Base64(decoded)
                } else if has_several_lines(text) {
                    Form::Text(text)
                } else {
                    Form::Plain
                }
            }
            _ => Form::Plain,
        }
    }

    fn inside_document(self) -> Self {
        Self { documents: self.documents + 1 }
    }

    /// The entries of an object, without null ones outside JSON.
    fn shown_entries(
        self,
        entries: &BTreeMap<String, PlanValue>,
    ) -> impl Iterator<Item = (&String, &PlanValue)> {
        entries.iter().filter(move |(_, value)| self.documents > 0 || !value.is_null())
    }
}

pub(super) fn has_several_lines(text: &str) -> bool {
    text.strip_suffix('\n').unwrap_or(text).contains('\n')
}

/// How a value is best shown.
enum Form<'v> {
    Plain,
    List(&'v [PlanValue]),
    Object(&'v BTreeMap<String, PlanValue>),
    /// A string of several lines.
    Text(&'v str),
    Base64(String),
    /// A string of JSON.
    Document(PlanValue),
}

/// A value as JSON on one line, with no quotes around what stands for a hidden or an unknown one.
pub(super) fn plain(value: &PlanValue) -> String {
    match value.as_str() {
        Some(placeholder @ (MASK | KNOWN_AFTER_APPLY)) => placeholder.to_owned(),
        _ => value.to_string(),
    }
}

/// An object's key as HCL, in quotes unless it is an identifier.
fn key_text(key: &str) -> String {
    if is_identifier(key) { key.to_owned() } else { PlanValue::from(key).to_string() }
}

/// The text before the first line of a value, and after its last.
#[derive(Clone, Copy)]
struct Ends<'a> {
    start: &'a str,
    end: &'a str,
}

/// Collects the lines of one value, all with the same sign.
struct ValueWriter {
    sign: Sign,
    lines: Vec<Line>,
}

impl ValueWriter {
    fn line(&mut self, depth: usize, text: &str) {
        self.lines.push(Line::new(self.sign, depth, text));
    }

    /// Writes `value` on one line if it fits, and otherwise with a line or more for each of its parts.
    fn write(&mut self, layout: Layout, depth: usize, Ends { start, end }: Ends, value: &PlanValue) {
        if let Some(text) = layout.one_line(value, WIDTH.saturating_sub(start.len() + 2 * depth)) {
            return self.line(depth, &format!("{start}{text}{end}"));
        }
        match layout.form(value) {
            Form::Plain => self.line(depth, &format!("{start}{}{end}", plain(value))),
            Form::Text(text) => self.write_text(depth, Ends { start, end }, text),
            Form::Base64(text) => {
                self.write_text(
                    depth,
                    Ends { start: &format!("{start}base64encode("), end: &format!("){end}") },
                    &text,
                );
            }
            Form::Document(document) => {
                let ends = Ends { start: &format!("{start}jsonencode("), end: &format!("){end}") };
                self.write(layout.inside_document(), depth, ends, &document);
            }
            // A nested block, which a plan has as a list of one.
            Form::List([block @ PlanValue::Object(_)]) => {
                self.write(
                    layout,
                    depth,
                    Ends { start: &format!("{start}["), end: &format!("]{end}") },
                    block,
                );
            }
            Form::List(items) => {
                self.line(depth, &format!("{start}["));
                self.write_items(layout, depth + 1, items);
                self.line(depth, &format!("]{end}"));
            }
            Form::Object(entries) => {
                self.line(depth, &format!("{start}{{"));
                for (key, value) in layout.shown_entries(entries) {
                    self.write(
                        layout,
                        depth + 1,
                        Ends { start: &format!("{} = ", key_text(key)), end: "" },
                        value,
                    );
                }
                self.line(depth, &format!("}}{end}"));
            }
        }
    }

    /// Writes the items of a list: plain ones side by side, and others each on lines of their own.
    fn write_items(&mut self, layout: Layout, depth: usize, items: &[PlanValue]) {
        if items.iter().all(|item| matches!(layout.form(item), Form::Plain)) {
            let items: Vec<_> = items.iter().map(plain).collect();
            self.lines.extend(Line::listing(self.sign, depth, "", &items));
            return;
        }
        for item in items {
            self.write(layout, depth, Ends { start: "", end: "," }, item);
        }
    }

    /// Writes `text` as a heredoc. A bar keeps each of its lines from passing for an attribute.
    fn write_text(&mut self, depth: usize, Ends { start, end }: Ends, text: &str) {
        self.line(depth, &format!("{start}<<EOT"));
        for line in text.split_terminator('\n') {
            self.line(depth + 1, &if line.is_empty() { "|".to_owned() } else { format!("| {line}") });
        }
        self.line(depth, &format!("EOT{end}"));
    }
}
