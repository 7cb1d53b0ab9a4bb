//! Rules and what they find.

use rustc_hash::FxHashMap;

use super::{RULES, Subject};
use crate::analysis::changes::Base;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::base::path::ProjectPath;

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub name: &'static str,
    pub severity: Severity,
    pub summary: &'static str,
    /// Its entry in the manual: what it reports, and what it leaves alone.
    pub finds: &'static str,
    pub spares: &'static str,
    pub(super) find: Find,
}

#[derive(Clone, Copy)]
pub(super) enum Find {
    Now(InWorkingTree),
    SinceBase(AgainstBase),
    Both(InWorkingTree, AgainstBase),
}

type InWorkingTree = fn(&Subject) -> Vec<Finding>;
/// Fails if the base cannot be read.
type AgainstBase = fn(&Subject, &Base) -> Result<Vec<Finding>, Diagnostics>;

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Rule {
    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        let names = || RULES.iter().map(|rule| rule.name);
        RULES.iter().copied().find(|rule| rule.name == name).ok_or_else(|| {
            Diagnostic::error(format!("there is no rule `{name}`"))
                .hint(format!("the rules are {}", names().collect::<Vec<_>>().join(", ")))
                .suggest(name, names())
        })
    }

    /// A finding that will be merged with the others of this rule that have the same `cause`. Where a rule for
    /// errors is in doubt, it gives a warning.
    pub fn finding(self, cause: impl ToString, diagnostic: Diagnostic) -> Finding {
        let diagnostic =
            if self.severity == Severity::Warning { diagnostic.into_warning() } else { diagnostic };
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
        Some(self.diagnostic.span.as_ref()?.file())
    }
}

/// One finding for each cause, sorted by rule. It names all the stacks, and shows the first few places.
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
