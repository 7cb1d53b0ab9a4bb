//! Reports generated code that is out of date, or that cannot be generated.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Severity, Source, Span};
use crate::codegen::generate::{Change, ChangeKind};
use crate::language::value::limits::MAX_WEIGHT;

pub(super) const RULE: Rule = Rule {
    name: "stale-code",
    severity: Severity::Error,
    summary: "Generated code is out of date, or cannot be generated",
    finds: "What `generate --check` reports: stale, missing and orphaned files, failing templates, modules not yet vendored",
    ignores: "",
    find: Find::InWorkingTree(find),
};

const REMEDY: &str = "run `terrace generate` and commit the result";

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let project = checked.project;
    let mut findings = Vec::new();
    for directory in &checked.generation.directories {
        findings.extend(directory.errors.iter().cloned().map(Finding::failure));
        let stack = project.stack_at(directory.dir.as_str()).map(|stack| &stack.dir);
        for change in &directory.changes {
            let cause = (change.kind, change.origin.as_ref(), &change.name);
            let mut error = stale(checked, change);
            if let Some(stack) = stack {
                error = error.in_stack(stack);
            }
            findings.push(RULE.finding(format!("{cause:?}"), error));
        }
    }
    for (_, source) in checked.vendored.iter().filter(|(dir, _)| project.files().kind(dir).is_err()) {
        let mut error = Diagnostic::error(format!("{source} is not vendored yet")).hint(REMEDY);
        if let Some(span) = mention(checked, source) {
            error = error.at(&span);
        }
        findings.push(RULE.finding(source, error));
    }
    findings
}

impl Finding {
    /// An error that keeps code from being generated at all.
    pub fn failure(error: Diagnostic) -> Self {
        let error =
            if error.hint.is_none() { error.hint("fix this, then run `terrace generate`") } else { error };
        RULE.finding(error.to_string(), error)
    }
}

/// The error for one file that `generate` would change.
fn stale(checked: &CheckedProject, change: &Change) -> Diagnostic {
    let state = match change.kind {
        ChangeKind::Create => "is missing",
        ChangeKind::Update => "is out of date",
        ChangeKind::Delete => "is no longer generated",
    };
    let error = Diagnostic::error(format!("{} {state}", change.path.name())).hint(REMEDY);
    match &change.origin {
        Some(label) if change.kind == ChangeKind::Create => error.at(label),
        _ => error.at(&first_stale_line(checked, change)),
    }
}

/// The first line of the file on the disk that differs from what would be generated.
fn first_stale_line(checked: &CheckedProject, change: &Change) -> Span {
    let old = checked.project.files().read(&change.path, MAX_WEIGHT).unwrap_or_default();
    let source = Source::new(&change.path, String::from_utf8_lossy(&old));
    let pairs = source.text.split_inclusive('\n').zip(change.content.split_inclusive('\n'));
    let start: usize = pairs.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum();
    Span::new(&source, start..start + source.text[start..].lines().next().map_or(0, str::len))
}

/// Where the configuration names a module source, or else where it calls `tm_vendor`.
fn mention(checked: &CheckedProject, source: &str) -> Option<Span> {
    [source, "tm_vendor"].into_iter().find_map(|text| {
        let mut files = checked.project.directories().iter().flat_map(|directory| directory.config_files());
        files.find_map(|file| {
            file.source.text.find(text).map(|start| Span::new(&file.source, start..start + text.len()))
        })
    })
}
