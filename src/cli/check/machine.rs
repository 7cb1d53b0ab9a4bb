//! Writes the report of `check` for programs, as JSON or SARIF.

use serde_json::{Value, json};

use super::CheckResult;
use crate::analysis::check::{Finding, RULES};
use crate::base::diagnostic::{Severity, Span};

/// The report for `--format json`.
pub(super) fn json(result: &CheckResult) -> Value {
    let finding = |finding: &Finding| {
        let diagnostic = &finding.diagnostic;
        let related = diagnostic.related.iter().map(|(span, role)| {
            json!({ "file": span.source().name, "line": span.line(), "column": span.column(), "role": role })
        });
        json!({
            "rule": finding.rule.name,
            "severity": diagnostic.severity,
            "allowed": result.allows(finding),
            "message": diagnostic.message,
            "file": diagnostic.span.as_ref().map(|span| &span.source().name),
            "line": diagnostic.span.as_ref().map(Span::line),
            "column": diagnostic.span.as_ref().map(Span::column),
            "related": related.collect::<Vec<_>>(),
            "notes": diagnostic.notes,
            "stacks": diagnostic.stacks,
            "remedy": diagnostic.hint,
        })
    };
    let skipped =
        result.report.skipped.iter().map(|(rule, reason)| json!({ "rule": rule.name, "reason": reason }));
    json!({
        "findings": result.report.findings.iter().map(finding).collect::<Vec<_>>(),
        "skipped": skipped.collect::<Vec<_>>(),
        "errors": result.count(Severity::Error),
        "warnings": result.count(Severity::Warning),
    })
}

/// The report for `--format sarif`, with a description of every rule.
pub(super) fn sarif(result: &CheckResult) -> Value {
    let rules = RULES.iter().map(|rule| {
        json!({
            "id": rule.name,
            "shortDescription": { "text": rule.summary },
            "help": { "text": format!("Finds: {}\nDoes not report: {}", rule.finds, rule.ignores) },
            "defaultConfiguration": { "level": rule.severity },
        })
    });
    let skipped = result.report.skipped.iter().map(|(rule, reason)| {
        json!({ "level": "note", "message": { "text": format!("Skipped {}: {reason}", rule.name) } })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "terrace", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": skipped.collect::<Vec<_>>() }],
            "columnKind": "unicodeCodePoints",
            "results": result.report.findings.iter().map(|finding| sarif_result(result, finding)).collect::<Vec<_>>(),
        }],
    })
}

/// One finding as a `result` object of SARIF.
fn sarif_result(result: &CheckResult, finding: &Finding) -> Value {
    let diagnostic = &finding.diagnostic;
    let lines: Vec<&str> = [&diagnostic.message]
        .into_iter()
        .chain(&diagnostic.notes)
        .chain(&diagnostic.hint)
        .map(String::as_str)
        .collect();
    let related = diagnostic.related.iter().enumerate().map(|(id, (span, role))| {
        json!({ "id": id, "physicalLocation": physical_location(span), "message": { "text": role } })
    });
    json!({
        "ruleId": finding.rule.name,
        "level": diagnostic.severity,
        "message": { "text": lines.join("\n") },
        "locations": [{ "physicalLocation": diagnostic.span.as_ref().map_or_else(whole_project, physical_location) }],
        "relatedLocations": related.collect::<Vec<_>>(),
        "suppressions": if result.allows(finding) { json!([{ "kind": "external" }]) } else { json!([]) },
        "properties": { "stacks": diagnostic.stacks },
    })
}

/// The location of a finding that has no span. Code scanning rejects a whole report if one result has none.
fn whole_project() -> Value {
    json!({ "artifactLocation": { "uri": "." } })
}

/// `span` as a SARIF location, with its file's name escaped for a URI.
fn physical_location(span: &Span) -> Value {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    json!({
        "artifactLocation": { "uri": span.source().name.bytes().map(escape).collect::<String>() },
        "region": { "startLine": span.line(), "startColumn": span.column() },
    })
}
