//! The report on standard output, in Terramate's format.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::codegen::generate::{ChangeKind, DirectoryPlan, Plan};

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

/// Directories that fail in the same places share a section, with the errors of the first.
fn failure_sections(failures: &[&DirectoryPlan], report: &mut String) {
    let (mut groups, mut known) = (Vec::<Vec<&DirectoryPlan>>::new(), FxHashMap::default());
    for directory in failures {
        let places = directory.errors.iter().map(|error| error.span.as_ref().ok_or(&error.message));
        // What was written before a failure is a directory's own to report.
        let key = (places.collect::<Vec<_>>(), directory.changes.first().map(|change| &change.path));
        let index = *known.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(directory);
    }
    for group in groups {
        group
            .iter()
            .take(SAME_FAILURES_SHOWN)
            .for_each(|directory| _ = writeln!(report, "- {}", directory.dir));
        details(group[0], report);
        if let Some(left_out @ 1..) = group.len().checked_sub(SAME_FAILURES_SHOWN) {
            _ = writeln!(report, "... and {left_out} more with the same errors\n");
        }
    }
}

fn section(directory: &DirectoryPlan, report: &mut String) {
    _ = writeln!(report, "- {}", directory.dir);
    details(directory, report);
}

fn details(directory: &DirectoryPlan, report: &mut String) {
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
