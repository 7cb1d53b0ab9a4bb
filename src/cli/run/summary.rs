//! Ends a run with its summary and its exit status.

use std::process::ExitCode;

use crate::cli::{Context, HAS_CHANGES};
use crate::deploy::run::{StackReport, Status};

const STATUSES: [(Status, &str); 5] = [
    (Status::Succeeded, "succeeded"),
    (Status::Changed, "with changes"),
    (Status::Failed, "failed"),
    (Status::Interrupted, "interrupted"),
    (Status::Skipped, "skipped"),
];

/// Counts the stacks and names those that need a look: a long log may end in another stack's success.
pub(super) fn show(cx: &Context, reports: &[StackReport]) {
    if reports.is_empty() {
        return;
    }
    let mut counts = Vec::new();
    let mut lines = String::new();
    for (status, word) in STATUSES {
        let stacks: Vec<_> = reports.iter().filter(|report| report.status == status).collect();
        if !stacks.is_empty() {
            counts.push(format!("{} {word}", stacks.len()));
        }
        if !matches!(status, Status::Succeeded | Status::Skipped) {
            for report in stacks {
                lines += &format!("\n  {word}: {} ({:.1} s)", report.name(), report.duration_seconds);
            }
        }
    }
    cx.say(format_args!("\nStacks: {}{lines}", counts.join(", ")));
}

/// 1 if any stack has failed, else 2 if any has changes, else 0.
pub(super) fn exit_code(reports: &[StackReport]) -> ExitCode {
    let any = |status| reports.iter().any(|report| report.status == status);
    match (any(Status::Failed), any(Status::Changed)) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => HAS_CHANGES.into(),
        (false, false) => ExitCode::SUCCESS,
    }
}
