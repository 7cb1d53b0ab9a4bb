//! Decides whether a command that failed would have failed in the same way without the relay.
//!
//! Terraform gets all from the real provider, except that types are missing from its schema. So if the relay has had no
//! fault, an error is real unless it is about a schema, a plugin, or a type that was left out.

use serde::Deserialize;

use super::Fault;
use super::requirements::{TypeNames, words_in};
use super::server::Observations;

/// Phrases of errors about schemas and about reaching a provider, in lower case.
const SUSPECT_PHRASES: [&str; 9] = [
    "schema",
    "plugin",
    "reattach",
    "rpc error",
    "failed to instantiate provider",
    "does not support",
    "resource type",
    "unknown data source",
    "lock file",
];

#[derive(Deserialize)]
struct Message {
    diagnostic: Diagnostic,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
}

/// Why the outcome of a plan cannot be trusted, if it cannot. `stdout` has its JSON messages.
pub(super) fn reason_after_plan(exit_code: i32, stdout: &str, observations: &Observations) -> Option<Fault> {
    const HAS_CHANGES: i32 = 2;
    let errors = errors_in(stdout);
    if !errors.is_empty() {
        return reason_in_error(&errors.join("\n"), observations);
    }
    // Go exits with 2 too when it crashes, but then the plan is not there to be shown.
    let has_succeeded = exit_code == 0 || exit_code == HAS_CHANGES;
    (!has_succeeded).then(unreadable)
}

/// Why the failure of another command cannot be trusted, if it cannot. Such commands report in plain text.
pub(super) fn reason_in_stderr(stderr: &str, observations: &Observations) -> Option<Fault> {
    if !stderr.contains("Error") {
        return Some(unreadable());
    }
    // Terraform breaks its lines wherever they are full.
    reason_in_error(&stderr.split_whitespace().collect::<Vec<_>>().join(" "), observations)
}

/// The reason to run again after a failure whose cause cannot be told.
fn unreadable() -> Fault {
    Fault::new("Terraform failed without an error that terrace can read")
}

/// Why the relay may have caused `error`: the text names a type that was left out, or has a suspect phrase.
fn reason_in_error(error: &str, observations: &Observations) -> Option<Fault> {
    let schemas = observations.schemas.iter();
    let left_out: TypeNames = schemas.flat_map(|schema| schema.left_out(&observations.type_names)).collect();
    if let Some(name) = words_in(error).find(|word| left_out.contains(*word)) {
        return Some(Fault(format!("Terraform needed the schema of {name}")));
    }
    let error = error.to_lowercase();
    let is_suspect = SUSPECT_PHRASES.iter().any(|phrase| error.contains(phrase));
    is_suspect.then(|| Fault::new("Terraform reported an error about a provider or its schema"))
}

/// The summary and the detail of each error.
fn errors_in(stdout: &str) -> Vec<String> {
    let messages = stdout.lines().filter_map(|line| Some(&line[line.find("{\"@level\":\"error\"")?..]));
    let diagnostics =
        messages.filter_map(|text| Some(serde_json::from_str::<Message>(text).ok()?.diagnostic));
    let errors = diagnostics.filter(|diagnostic| diagnostic.severity == "error");
    errors.map(|error| format!("{}\n{}", error.summary, error.detail)).collect()
}
