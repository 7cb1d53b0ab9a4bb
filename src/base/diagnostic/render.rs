//! Renders a diagnostic as text for people to read.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::printable::{printable, printable_lines, printable_with_colours};
use super::{Diagnostic, Severity, Span};

/// Lines longer than this are located but not shown.
const LONGEST_SHOWN_LINE: usize = 2_000;
/// The most stacks that a diagnostic names. The others are counted.
const STACKS_NAMED: usize = 3;

impl Diagnostic {
    /// The message with its snippets, notes and hint, as plain text.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::plain())
    }

    /// The same text as [`Self::render`] gives, with terminal colours.
    pub fn render_styled(&self) -> String {
        self.render_with(&Renderer::styled())
    }

    /// The message with the lines of code that it points to, its notes and its hint, in the style of `renderer`.
    fn render_with(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(printable_lines(&self.message)));
        let primary = self.span.iter().map(|span| (span, AnnotationKind::Primary, ""));
        let related = self.related.iter().map(|(span, role)| (span, AnnotationKind::Context, role.as_str()));
        for (span, kind, role) in primary.chain(related) {
            group = match snippet(span, kind, role) {
                Some(snippet) => group.element(snippet),
                None => group.element(Level::NOTE.message(format!("at {span} {role}").trim_end().to_owned())),
            };
        }
        let notes = self.notes.iter().cloned().chain(self.affected_stacks());
        group = group.elements(notes.map(|note| Level::NOTE.message(printable_lines(&note))));
        group = group.elements(
            self.hint.iter().map(|hint| Level::HELP.with_name("hint").message(printable_lines(hint))),
        );
        // The source is laid out as it is, so that the underline is right.
        printable_with_colours(&renderer.render(&[group]))
    }

    /// The diagnostic and its hint as one line, for output that shows no snippets.
    pub fn with_hint(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.to_string(), |hint| format!("{self} ({hint})"))
    }

    /// The note that names the stacks in which the problem arose, if there are any.
    pub(super) fn affected_stacks(&self) -> Option<String> {
        let named: Vec<&str> = self.stacks.iter().take(STACKS_NAMED).map(|stack| stack.as_str()).collect();
        let named = named.join(", ");
        match self.stacks.len() {
            0 => None,
            1 => Some(format!("in stack {named}")),
            count if count <= STACKS_NAMED => Some(format!("in {count} stacks: {named}")),
            count => Some(format!("in {count} stacks: {named} and {} more", count - STACKS_NAMED)),
        }
    }
}

/// The first line of `span`, underlined and labelled with `role`, or `None` if that line is too long to show.
fn snippet<'a>(span: &'a Span, kind: AnnotationKind, role: &'a str) -> Option<Snippet<'a, Annotation<'a>>> {
    let text = &span.source().text;
    let range = span.range();
    let (number, start) = span.source().line_at(range.start);
    let line = text[start..].lines().next().unwrap_or("");
    if line.len() > LONGEST_SHOWN_LINE {
        return None;
    }
    let underlined = (range.start - start).min(line.len())..(range.end - start).min(line.len());
    let annotation = kind.span(underlined).label((!role.is_empty()).then_some(role));
    Some(Snippet::source(line).line_start(number).path(printable(&span.source().name)).annotation(annotation))
}

/// One line: `file:line:column: message`.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{span}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Diagnostic {}
