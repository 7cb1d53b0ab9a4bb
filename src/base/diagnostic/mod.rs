//! Errors and warnings are data here: what went wrong, where, and what to do about it.
//!
//! The fuzz crate includes this module, so it may use only the dependencies in `.ci/fuzz/Cargo.toml`.

mod fold;
mod machine;
mod printable;
mod render;
mod source;

pub(crate) use machine::github_annotation;
pub(crate) use printable::{printable, printable_json, printable_lines};
pub(crate) use source::{Origin, Source, Span};

use rustc_hash::FxHashMap;

use crate::base::path::ProjectPath;

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Whether a diagnostic is an error or a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

/// The kind of a diagnostic that some caller treats specially. Code tests this, and never the wording of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiagnosticKind {
    /// A diagnostic that is only shown, as nearly all are.
    Other,
    /// An expression refers to a global that is not defined.
    UndefinedGlobal,
    /// An evaluation has used up its steps.
    StepLimit,
    /// A directory does not have the position that the layout of its layered YAML asks for.
    LayoutMismatch,
    /// The operator's bucket for backups does not answer.
    #[cfg(all(feature = "kubernetes", unix))]
    BucketOutage,
}

/// One error or warning. Boxed, so that a `Result` on a hot path stays small.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic(Box<Details>);

/// The content of a [`Diagnostic`], whose fields are read through `Deref`.
#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub severity: Severity,
    pub kind: DiagnosticKind,
    pub message: String,
    /// The code that the message is about.
    pub span: Option<Span>,
    /// Other code that takes part, each span with a label that says how.
    pub related: Vec<(Span, String)>,
    pub notes: Vec<String>,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// The stacks that were being evaluated.
    pub stacks: Vec<ProjectPath>,
    /// Whether `tm_try` and `tm_can` must not catch this error. It is set for terrace's own limits and the like:
    /// Terramate would have gone on there, so a fallback would give another value than Terramate's.
    pub fatal: bool,
}

impl std::ops::Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            severity: Severity::Error,
            kind: DiagnosticKind::Other,
            message: message.into(),
            span: None,
            related: Vec::new(),
            notes: Vec::new(),
            hint: None,
            stacks: Vec::new(),
            fatal: false,
        }))
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::error(message).into_warning()
    }

    /// An error of the form "cannot `action` `path`: cause", as in "cannot read /a/main.tf: permission denied".
    pub fn io(action: &str, path: impl std::fmt::Display, cause: &std::io::Error) -> Self {
        Self::error(format!("cannot {action} {path}: {cause}"))
    }

    pub fn into_warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    /// The same diagnostic, with `rewrite` applied to its message, its notes and its hint.
    pub fn with_texts(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let Details { message, notes, hint, .. } = &mut *self.0;
        for text in [message].into_iter().chain(notes).chain(hint) {
            *text = rewrite(text);
        }
        self
    }

    pub fn with_kind(mut self, kind: DiagnosticKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Makes the error [fatal](Details::fatal) if `fatal` is true. One that is fatal already stays so.
    pub fn fatal_if(mut self, fatal: bool) -> Self {
        self.0.fatal |= fatal;
        self
    }

    /// Points the diagnostic at `span`, unless it has a span already, which is then the more exact one.
    pub fn at(mut self, span: &Span) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    /// Adds a second piece of code to show, labelled with its `role`.
    pub fn related(mut self, span: &Span, role: impl Into<String>) -> Self {
        self.0.related.push((span.clone(), role.into()));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Sets the advice on what to do, in place of any earlier hint.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate nearest to a misspelt `name`, if any is near.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, candidates) {
            Some(near) => self.hint(format!("did you mean `{near}`?")),
            None => self,
        }
    }

    /// Adds `stack` to the stacks in which the problem arose.
    pub fn in_stack(mut self, stack: &ProjectPath) -> Self {
        if self.0.stacks.last() != Some(stack) {
            self.0.stacks.push(stack.clone());
        }
        self
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 200;
    let tolerance = (name.chars().count() / 3).clamp(1, 4);
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| name.len() <= LONGEST_NAME && candidate.len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance && distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}

/// The first five of `items`, one on a line, and then the number of the others.
pub(crate) fn listing(items: &[impl ToString]) -> String {
    const MOST_NAMED: usize = 5;
    let mut lines: Vec<String> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if items.len() > MOST_NAMED {
        lines.push(format!("and {} more", items.len() - MOST_NAMED));
    }
    lines.join("\n")
}

/// Independent errors and warnings, in the order they were found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// Returns the value of `result`. If it is an error, adds that to this list and returns `None`.
    pub fn keep<T, E: Into<Self>>(&mut self, result: Result<T, E>) -> Option<T> {
        result.map_err(|errors| self.extend(errors.into())).ok()
    }

    /// Whether to stop looking for more errors: the last one is fatal, or there are more than anybody would read.
    pub fn is_enough(&self) -> bool {
        const MOST_READ: usize = 100;
        self.0.len() >= MOST_READ || self.0.last().is_some_and(|last| last.fatal)
    }

    /// `Ok(value)` if this list is empty, and otherwise the list as the error. Warnings count too.
    pub fn or_ok<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    /// Adds `stack` to each diagnostic, as [`Diagnostic::in_stack`] does.
    pub fn in_stack(self, stack: &ProjectPath) -> Self {
        self.into_iter().map(|diagnostic| diagnostic.in_stack(stack)).collect()
    }

    /// Folds repeats of one mistake into its first report, which then lists every affected stack.
    pub fn merged(self) -> Self {
        let mut first_report = FxHashMap::default();
        let mut merged: Vec<Diagnostic> = Vec::new();
        for diagnostic in self {
            let key = (diagnostic.severity, diagnostic.span.clone(), diagnostic.message.clone());
            let index = *first_report.entry(key).or_insert(merged.len());
            match merged.get_mut(index) {
                Some(first) => first.0.stacks.extend(diagnostic.0.stacks),
                None => merged.push(diagnostic),
            }
        }
        for diagnostic in &mut merged {
            diagnostic.0.stacks.sort();
            diagnostic.0.stacks.dedup();
        }
        Self(merged)
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Self(diagnostics.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_names_are_suggested() {
        let names = ["region_name", "account_id", "b"];
        assert_eq!(nearest("regoin_name", names), Some("region_name"));
        assert_eq!(nearest("bucket", names), None);
        assert_eq!(nearest("a", names), None);
    }

    #[test]
    fn one_mistake_in_many_stacks_is_one_report() {
        let root = ProjectPath::root();
        let report = |message: &str, stack: &str| Diagnostic::error(message).in_stack(&root.child(stack));
        let merged = Diagnostics::from_iter([report("x", "a"), report("y", "a"), report("x", "b")]).merged();
        assert_eq!(
            merged.iter().map(|d| (&*d.message, d.stacks.len())).collect::<Vec<_>>(),
            [("x", 2), ("y", 1)]
        );
    }
}
