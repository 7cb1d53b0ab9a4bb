//! Defines a rule and a finding, and merges the findings that have one cause.

use rustc_hash::FxHashMap;

use super::{CheckedProject, RULES};
use crate::analysis::changes::Base;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::base::path::ProjectPath;

/// One kind of mistake that `check` looks for, with its entry in the manual.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// The name in reports, in `--allow` and in `terrace.hcl`.
    pub name: &'static str,
    pub severity: Severity,
    /// One short line, for lists of rules.
    pub summary: &'static str,
    /// What the rule reports, for the table in `docs/check.md`.
    pub finds: &'static str,
    /// What the rule does not report, for the same table.
    pub ignores: &'static str,
    pub(super) find: Find,
}

/// The functions that look for a rule's mistakes.
#[derive(Clone, Copy)]
pub(super) enum Find {
    /// The rule needs only the working tree.
    InWorkingTree(WorkingTreeSearch),
    /// The rule compares with the base commit, and is skipped if there is none.
    SinceBase(BaseSearch),
    /// The rule has a function of each kind.
    Both(WorkingTreeSearch, BaseSearch),
}

/// A search that needs only the working tree.
type WorkingTreeSearch = fn(&CheckedProject) -> Vec<Finding>;
/// A search that compares with the base commit, and fails if that cannot be read.
type BaseSearch = fn(&CheckedProject, &Base) -> Result<Vec<Finding>, Diagnostics>;

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Rule {
    /// The rule called `name`, or an error that lists the rules.
    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        let names = || RULES.iter().map(|rule| rule.name);
        RULES.iter().copied().find(|rule| rule.name == name).ok_or_else(|| {
            Diagnostic::error(format!("there is no rule `{name}`"))
                .hint(format!("the rules are {}", names().collect::<Vec<_>>().join(", ")))
                .suggest(name, names())
        })
    }

    /// A finding that will be merged with the others of this rule that have the same `cause`.
    ///
    /// A rule for warnings makes any `diagnostic` a warning. A rule for errors may pass a warning where it is in doubt.
    pub fn finding(self, cause: impl ToString, diagnostic: Diagnostic) -> Finding {
        let diagnostic =
            if self.severity == Severity::Warning { diagnostic.into_warning() } else { diagnostic };
        Finding { rule: self, cause: cause.to_string(), diagnostic }
    }
}

/// One mistake that a rule has found.
pub(crate) struct Finding {
    pub rule: Rule,
    /// The key by which findings of one rule are merged. It is never shown.
    cause: String,
    /// The message. Its hint says how to fix the mistake.
    pub diagnostic: Diagnostic,
}

impl Finding {
    /// The file that the finding points at, if any.
    pub fn file(&self) -> Option<ProjectPath> {
        Some(self.diagnostic.span.as_ref()?.file())
    }
}

/// One finding for each cause, sorted by rule. It names all the stacks, and shows the first few spans.
pub(super) fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut positions = FxHashMap::default();
    let mut groups: Vec<Vec<Finding>> = Vec::new();
    for finding in findings {
        let position = *positions.entry((finding.rule.name, finding.cause.clone())).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    let mut merged: Vec<_> = groups.into_iter().map(merge_group).collect();
    merged.sort_by_key(|finding| RULES.iter().position(|rule| *rule == finding.rule));
    merged
}

/// The first finding of `group`, with the stacks of all, and the spans and notes of the next few.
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
