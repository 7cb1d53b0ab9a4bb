//! The report on standard output, in Terramate's format.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::generate::{ChangeKind, DirectoryPlan, Plan};

/// One mistake in a shared template fails every stack, and the first few say enough.
const SAME_FAILURES_SHOWN: usize = 10;

/// `is_written` says whether the plan was applied, or only checked.
pub(in crate::cli) fn full(plan: &Plan, is_written: bool) -> String {
    if plan.directories.is_empty() {
        return "Nothing to do, generated code is up to date\n".to_owned();
    }
    let (successes, failures): (Vec<_>, Vec<_>) =
        plan.directories.iter().partition(|directory| directory.errors.is_empty());
    let mut report = "Code generation report\n\n".to_owned();
    if !successes.is_empty() {
        report.push_str(if is_written { "Successes:\n\n" } else { "Out of date:\n\n" });
        successes.into_iter().for_each(|directory| section(directory, &mut report));
    }
    if !failures.is_empty() {
        report.push_str("Failures:\n\n");
        failure_sections(&failures, &mut report);
    }
    let verb = if is_written { "was" } else { "would be" };
    report
        + &format!(
            "Hint: '+', '~' and '-' mean the file {verb} created, changed and deleted, respectively.\n"
        )
}

fn failure_sections(failures: &[&DirectoryPlan], report: &mut String) {
    let mut seen = FxHashMap::<Vec<_>, usize>::default();
    let mut left_out = 0;
    for directory in failures {
        let count = seen
            .entry(directory.errors.iter().map(|error| (&error.span, &error.message)).collect())
            .or_default();
        *count += 1;
        if *count <= SAME_FAILURES_SHOWN {
            section(directory, report);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        _ = writeln!(report, "... and {left_out} more with the same errors\n");
    }
}

fn section(directory: &DirectoryPlan, report: &mut String) {
    _ = writeln!(report, "- {}", directory.dir);
    directory.errors.iter().for_each(|error| _ = writeln!(report, "\terror: {error}"));
    for change in &directory.changes {
        let mark = match change.kind {
            ChangeKind::Create => '+',
            ChangeKind::Update => '~',
            ChangeKind::Delete => '-',
        };
        _ = writeln!(report, "\t[{mark}] {}", change.name);
    }
    report.push('\n');
}

/// A line for each file that was written or deleted.
pub(in crate::cli) fn brief(plan: &Plan) -> String {
    let lines = plan.changes().map(|change| match change.kind {
        ChangeKind::Create => format!("Created file {}\n", change.path),
        ChangeKind::Update => format!("Changed file {}\n", change.path),
        ChangeKind::Delete => format!("Deleted file {}\n", change.path),
    });
    lines.collect()
}
