use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::base::diagnostic::{Diagnostic, Severity, Source, Span};
use crate::codegen::generate::{Change, ChangeKind};
use crate::language::value::limits::MAX_WEIGHT;

pub(super) const RULE: Rule = Rule {
    name: "stale-code",
    severity: Severity::Error,
    summary: "Generated code is out of date, or cannot be generated",
    finds: "What `generate --check` reports: stale, missing and orphaned files, failing templates, modules not yet vendored",
    spares: "",
    find: Find::Now(find),
};

const REMEDY: &str = "run `terrace generate` and commit the result";

fn find(subject: &Subject) -> Vec<Finding> {
    let project = subject.project;
    let mut findings = Vec::new();
    for directory in &subject.plan.directories {
        findings.extend(directory.errors.iter().cloned().map(Finding::failure));
        let stack = project.stack_at(directory.dir.as_str()).map(|stack| &stack.dir);
        for change in &directory.changes {
            let cause = (change.kind, change.origin.as_ref(), &change.name);
            let error = stack.into_iter().fold(stale(subject, change), Diagnostic::in_stack);
            findings.push(RULE.finding(format!("{cause:?}"), error));
        }
    }
    for (_, source) in subject.vendored.iter().filter(|(dir, _)| project.files().kind(dir).is_err()) {
        let error = Diagnostic::error(format!("{source} is not vendored yet")).hint(REMEDY);
        findings.push(RULE.finding(source, mention(subject, source).iter().fold(error, Diagnostic::at)));
    }
    findings
}

impl Finding {
    /// An error that keeps code from being generated at all.
    pub fn failure(error: Diagnostic) -> Self {
        let error =
            if error.hint.is_none() { error.hint("mend this, then run `terrace generate`") } else { error };
        RULE.finding(error.to_string(), error)
    }
}

fn stale(subject: &Subject, change: &Change) -> Diagnostic {
    let state = match change.kind {
        ChangeKind::Create => "is missing",
        ChangeKind::Update => "is out of date",
        ChangeKind::Delete => "is no longer generated",
    };
    let error = Diagnostic::error(format!("{} {state}", change.path.name())).hint(REMEDY);
    match &change.origin {
        Some(label) if change.kind == ChangeKind::Create => error.at(label),
        _ => error.at(&first_stale_line(subject, change)),
    }
}

fn first_stale_line(subject: &Subject, change: &Change) -> Span {
    let old = subject.project.files().read(&change.path, MAX_WEIGHT).unwrap_or_default();
    let source = Source::new(&change.path, String::from_utf8_lossy(&old));
    let pairs = source.text.split_inclusive('\n').zip(change.content.split_inclusive('\n'));
    let start: usize = pairs.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum();
    Span::new(&source, start..start + source.text[start..].lines().next().map_or(0, str::len))
}

/// Where the configuration names a module source, or else where it calls `tm_vendor`.
fn mention(subject: &Subject, source: &str) -> Option<Span> {
    [source, "tm_vendor"].into_iter().find_map(|text| {
        let mut files = subject.project.directories().iter().flat_map(|directory| directory.config_files());
        files.find_map(|file| {
            file.source.text.find(text).map(|start| Span::new(&file.source, start..start + text.len()))
        })
    })
}
