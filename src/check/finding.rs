//! Rules and what they find.

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::path::ProjectPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rule {
    StateMoved,
    StateShared,
    DuplicateBackend,
    MissingModule,
    BrokenInput,
    StaleCode,
    ShadowedGlobal,
    UnusedGlobal,
    DanglingReference,
    UnmanagedRoot,
    LeftOverFile,
}

impl Rule {
    pub const ALL: [Self; 11] = [
        Self::StateMoved,
        Self::StateShared,
        Self::DuplicateBackend,
        Self::MissingModule,
        Self::BrokenInput,
        Self::StaleCode,
        Self::ShadowedGlobal,
        Self::UnusedGlobal,
        Self::DanglingReference,
        Self::UnmanagedRoot,
        Self::LeftOverFile,
    ];

    /// The name, the severity and a summary.
    fn declaration(self) -> (&'static str, Severity, &'static str) {
        use Severity::{Error, Warning};
        match self {
            Self::StateMoved => ("state-moved", Error, "A backend's location differs from the base commit's"),
            Self::StateShared => ("state-shared", Error, "Two stacks have the same backend location or id"),
            Self::DuplicateBackend => ("duplicate-backend", Error, "A stack has more than one backend"),
            Self::MissingModule => ("missing-module", Error, "A local module source does not exist"),
            Self::BrokenInput => ("broken-input", Error, "An input cannot get its value"),
            Self::StaleCode => ("stale-code", Error, "Generated code is out of date, or cannot be generated"),
            Self::ShadowedGlobal => ("shadowed-global", Warning, "A global is overridden in every stack"),
            Self::UnusedGlobal => ("unused-global", Warning, "A global is set but never read"),
            Self::DanglingReference => ("dangling-reference", Warning, "A stack refers to nothing"),
            Self::UnmanagedRoot => ("unmanaged-root", Warning, "A directory with a backend is not a stack"),
            Self::LeftOverFile => ("left-over-file", Warning, "A file has outlived its `generate_file`"),
        }
    }

    pub fn name(self) -> &'static str {
        self.declaration().0
    }

    pub fn severity(self) -> Severity {
        self.declaration().1
    }

    pub fn summary(self) -> &'static str {
        self.declaration().2
    }

    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        Self::ALL.into_iter().find(|rule| rule.name() == name).ok_or_else(|| {
            Diagnostic::error(format!("there is no rule `{name}`"))
                .hint(format!("the rules are {}", Self::ALL.map(Self::name).join(", ")))
                .suggest(name, Self::ALL.map(Self::name))
        })
    }

    /// A finding that will be merged with the others of this rule that have the same `cause`.
    pub fn finding(self, cause: impl ToString, diagnostic: Diagnostic) -> Finding {
        let diagnostic =
            if self.severity() == Severity::Warning { diagnostic.into_warning() } else { diagnostic };
        Finding { rule: self, cause: cause.to_string(), diagnostic }
    }
}

pub(crate) struct Finding {
    pub rule: Rule,
    cause: String,
    /// Its hint is the remedy.
    pub diagnostic: Diagnostic,
}

impl Finding {
    pub fn file(&self) -> Option<ProjectPath> {
        Some(ProjectPath::root().resolve_clamped(&self.diagnostic.span.as_ref()?.source().name))
    }
}

/// One finding for each cause, sorted by rule. It names all the stacks, and shows the first few places.
pub(super) fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut positions = FxHashMap::default();
    let mut groups: Vec<Vec<Finding>> = Vec::new();
    for finding in findings {
        let position = *positions.entry((finding.rule, finding.cause.clone())).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    let mut merged: Vec<_> = groups.into_iter().map(merge_group).collect();
    merged.sort_by_key(|finding| finding.rule);
    merged
}

fn merge_group(mut group: Vec<Finding>) -> Finding {
    const OTHERS_SHOWN: usize = 2;
    let Finding { rule, cause, mut diagnostic } = group.remove(0);
    for other in group.iter().take(OTHERS_SHOWN).map(|other| &other.diagnostic) {
        let is_shown = |span: &_| {
            diagnostic.span.as_ref() == Some(span)
                || diagnostic.related.iter().any(|(shown, _)| shown == span)
        };
        if let Some(span) = other.span.as_ref().filter(|span| !is_shown(span)) {
            diagnostic = diagnostic.related(span, "also here");
        }
        let notes: Vec<_> = other.notes.iter().filter(|note| !diagnostic.notes.contains(note)).collect();
        diagnostic = notes.into_iter().fold(diagnostic, Diagnostic::note);
    }
    let others = group.iter().flat_map(|other| &other.diagnostic.stacks);
    // Merging the one diagnostic sorts its stacks, and drops repeats.
    let all = Diagnostics::from(others.fold(diagnostic.clone(), Diagnostic::in_stack));
    Finding { rule, cause, diagnostic: all.merged().into_iter().next().unwrap_or(diagnostic) }
}
