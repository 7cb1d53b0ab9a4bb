//! Writes a diagnostic for programs to read: as JSON, or as a workflow command of GitHub Actions.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Diagnostic, Severity, Span, printable_lines};

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Diagnostic", 8)?;
        fields.serialize_field("severity", &self.severity)?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("file", &self.span.as_ref().map(|span| &span.source().name))?;
        fields.serialize_field("line", &self.span.as_ref().map(Span::line))?;
        fields.serialize_field("column", &self.span.as_ref().map(Span::column))?;
        fields.serialize_field("notes", &self.notes)?;
        fields.serialize_field("hint", &self.hint)?;
        fields.serialize_field("stacks", &self.stacks)?;
        fields.end()
    }
}

impl Diagnostic {
    /// The workflow command that makes GitHub Actions show this diagnostic beside the code.
    pub fn github_annotation(&self) -> String {
        let details = self.notes.iter().cloned().chain(self.affected_stacks()).chain(self.hint.clone());
        let text = std::iter::once(self.message.clone()).chain(details).collect::<Vec<_>>().join("\n");
        let location =
            self.span.as_ref().map(|span| (span.source().name.as_str(), span.line(), span.column()));
        github_annotation(self.severity, location, &text)
    }
}

/// The workflow command that makes GitHub Actions show `text`. `location` is a file's path from the project's root, a
/// line and a column.
pub(crate) fn github_annotation(
    severity: Severity,
    location: Option<(&str, usize, usize)>,
    text: &str,
) -> String {
    let escape =
        |text: &str| printable_lines(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let properties = location.map(|(file, line, column)| {
        format!(" file={},line={line},col={column}", escape(file).replace(':', "%3A").replace(',', "%2C"))
    });
    let command = if severity == Severity::Error { "error" } else { "warning" };
    format!("::{command}{}::{}", properties.unwrap_or_default(), escape(text))
}
