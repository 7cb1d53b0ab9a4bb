//! The report for programs.

use serde_json::{Value, json};

use super::Verdict;
use crate::analysis::check::{Finding, RULES};
use crate::base::diagnostic::{Severity, Span};

pub(super) fn json(verdict: &Verdict) -> Value {
    let finding = |finding: &Finding| {
        let own = &finding.diagnostic;
        let related = own.related.iter().map(|(span, role)| {
            json!({ "file": span.source().name, "line": span.line(), "column": span.column(), "role": role })
        });
        json!({
            "rule": finding.rule.name,
            "severity": own.severity,
            "allowed": verdict.allows(finding),
            "message": own.message,
            "file": own.span.as_ref().map(|span| &span.source().name),
            "line": own.span.as_ref().map(Span::line),
            "column": own.span.as_ref().map(Span::column),
            "related": related.collect::<Vec<_>>(),
            "notes": own.notes,
            "stacks": own.stacks,
            "remedy": own.hint,
        })
    };
    let skipped =
        verdict.report.skipped.iter().map(|(rule, reason)| json!({ "rule": rule.name, "reason": reason }));
    json!({
        "findings": verdict.report.findings.iter().map(finding).collect::<Vec<_>>(),
        "skipped": skipped.collect::<Vec<_>>(),
        "errors": verdict.count(Severity::Error),
        "warnings": verdict.count(Severity::Warning),
    })
}

pub(super) fn sarif(verdict: &Verdict) -> Value {
    let rules = RULES.iter().map(|rule| {
        json!({
            "id": rule.name,
            "shortDescription": { "text": rule.summary },
            "help": { "text": format!("Finds: {}\nDoes not report: {}", rule.finds, rule.spares) },
            "defaultConfiguration": { "level": rule.severity },
        })
    });
    let skipped = verdict.report.skipped.iter().map(|(rule, reason)| {
        json!({ "level": "note", "message": { "text": format!("Skipped {}: {reason}", rule.name) } })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "terrace", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": skipped.collect::<Vec<_>>() }],
            "columnKind": "unicodeCodePoints",
            "results": verdict.report.findings.iter().map(|finding| sarif_result(verdict, finding)).collect::<Vec<_>>(),
        }],
    })
}

fn sarif_result(verdict: &Verdict, finding: &Finding) -> Value {
    let own = &finding.diagnostic;
    let lines: Vec<&str> =
        [&own.message].into_iter().chain(&own.notes).chain(&own.hint).map(String::as_str).collect();
    let related = own.related.iter().enumerate().map(|(id, (span, role))| {
        json!({ "id": id, "physicalLocation": place(span), "message": { "text": role } })
    });
    json!({
        "ruleId": finding.rule.name,
        "level": own.severity,
        "message": { "text": lines.join("\n") },
        "locations": [{ "physicalLocation": own.span.as_ref().map_or_else(whole_project, place) }],
        "relatedLocations": related.collect::<Vec<_>>(),
        "suppressions": Vec::from_iter(verdict.allows(finding).then(|| json!({ "kind": "external" }))),
        "properties": { "stacks": own.stacks },
    })
}

/// Code scanning rejects a whole report if one result has no location.
fn whole_project() -> Value {
    json!({ "artifactLocation": { "uri": "." } })
}

fn place(span: &Span) -> Value {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    json!({
        "artifactLocation": { "uri": span.source().name.bytes().map(escape).collect::<String>() },
        "region": { "startLine": span.line(), "startColumn": span.column() },
    })
}
