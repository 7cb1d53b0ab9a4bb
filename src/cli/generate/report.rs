//! Writes the report of `generate` for standard output, in Terramate's format.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::codegen::generate::{ChangeKind, DirectoryChanges, Generation};

/// How many directories with the same errors are named. One mistake in a shared template fails every stack.
const SAME_FAILURES_SHOWN: usize = 10;

/// Whether generated code has been written to the disk, or only checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GenerationUse {
    Written,
    Checked,
}

/// The report with a section for each directory that has changes or errors.
pub(super) fn full(generation: &Generation, generation_use: GenerationUse) -> String {
    let is_written = generation_use == GenerationUse::Written;
    if generation.directories.is_empty() {
        return "Nothing to do, generated code is up to date\n".to_owned();
    }
    let (successes, failures): (Vec<_>, Vec<_>) =
        generation.directories.iter().partition(|directory| directory.errors.is_empty());
    let mut report = "Code generation report\n\n".to_owned();
    if !successes.is_empty() {
        report.push_str(if is_written { "Successes:\n\n" } else { "Out of date:\n\n" });
        for directory in successes {
            section(directory, &mut report);
        }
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

/// Appends the `failures`. Directories that fail at the same locations share a section, with the errors of the first.
fn failure_sections(failures: &[&DirectoryChanges], report: &mut String) {
    let mut groups: Vec<Vec<&DirectoryChanges>> = Vec::new();
    let mut known = FxHashMap::default();
    for directory in failures {
        let locations = directory.errors.iter().map(|error| error.span.as_ref().ok_or(&error.message));
        // What was written before a failure is a directory's own to report.
        let key = (locations.collect::<Vec<_>>(), directory.changes.first().map(|change| &change.path));
        let index = *known.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(directory);
    }
    for group in groups {
        for directory in group.iter().take(SAME_FAILURES_SHOWN) {
            _ = writeln!(report, "- {}", directory.dir);
        }
        details(group[0], report);
        if let Some(left_out @ 1..) = group.len().checked_sub(SAME_FAILURES_SHOWN) {
            _ = writeln!(report, "... and {left_out} more with the same errors\n");
        }
    }
}

fn section(directory: &DirectoryChanges, report: &mut String) {
    _ = writeln!(report, "- {}", directory.dir);
    details(directory, report);
}

/// Appends a line for each error and each changed file of `directory`.
fn details(directory: &DirectoryChanges, report: &mut String) {
    for error in directory.errors.iter() {
        _ = writeln!(report, "\terror: {error}");
    }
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
pub(in crate::cli) fn brief(generation: &Generation) -> String {
    let lines = generation.changes().map(|change| match change.kind {
        ChangeKind::Create => format!("Created file {}\n", change.path),
        ChangeKind::Update => format!("Changed file {}\n", change.path),
        ChangeKind::Delete => format!("Deleted file {}\n", change.path),
    });
    lines.collect()
}
