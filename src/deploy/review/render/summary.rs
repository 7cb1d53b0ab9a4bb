//! What holds for a review as a whole.

use std::collections::BTreeMap;

use super::counts::Counts;
use super::{by_name, counted, first_few};
use crate::deploy::review::{PolicyLevel, Review, Status};

/// The review's title, such as `Plan of 0008c80428`.
pub(super) fn title(review: &Review) -> String {
    let edits = if review.merged.uncommitted.is_empty() { "" } else { " with uncommitted edits" };
    format!("Plan of {}{edits}", review.merged.commit.short())
}

/// Sentences on the stacks, their changes, and anything that makes the review less than it seems.
pub(super) fn summary(review: &Review) -> Vec<String> {
    let mut lines = vec![stack_counts(review)];
    let changes = Counts(review.stacks()).in_words();
    if !changes.is_empty() {
        lines.push(format!("Changes: {changes}."));
    }
    lines.extend(findings(review));
    let merged = &review.merged;
    if !review.missing_shards.is_empty() {
        lines.push(format!(
            "INCOMPLETE: {} of {} shards are missing.",
            review.missing_shards.len(),
            merged.shard.count
        ));
    }
    if !merged.uncommitted.is_empty() {
        lines.push(format!("Planned with uncommitted edits to {}.", first_few(&merged.uncommitted)));
    }
    if !merged.arguments.is_empty() {
        let partial = if merged.is_partial { " (a partial plan)" } else { "" };
        lines.push(format!("Planned with: {}{partial}", merged.arguments.join(" ")));
    } else if merged.is_partial {
        lines.push("This is a partial plan.".to_owned());
    }
    lines
}

/// A sentence such as `Stacks: 2 with changes, 1 failed.`
fn stack_counts(review: &Review) -> String {
    if review.stacks().is_empty() {
        return "No stack is selected.".to_owned();
    }
    let statuses = [
        (Status::Changed, "with changes"),
        (Status::Unchanged, "unchanged"),
        (Status::Deferred, "deferred"),
        (Status::Failed, "failed"),
    ];
    let used = statuses.into_iter().filter(|(status, _)| review.count(*status) > 0);
    let counts: Vec<_> = used.map(|(status, words)| format!("{} {words}", review.count(status))).collect();
    format!("Stacks: {}.", counts.join(", "))
}

/// A sentence that counts policy violations, failed checks and warnings, if there are any.
fn findings(review: &Review) -> Option<String> {
    let stacks = review.stacks();
    let policies = stacks.iter().flat_map(|stack| &stack.policies);
    let violations = policies.filter(|finding| finding.level == PolicyLevel::Violation).count();
    let checks = stacks.iter().map(|stack| stack.changes.failed_checks.len()).sum();
    let warnings = stacks.iter().map(|stack| stack.warnings.len()).sum();
    let all = [(violations, "policy violation"), (checks, "failed check"), (warnings, "warning")];
    let found: Vec<_> =
        all.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect();
    (!found.is_empty()).then(|| format!("Found: {}.", found.join(", ")))
}

/// The programs and the providers. Where stacks have different versions of one, each version names its stacks.
pub(super) fn versions(review: &Review) -> Vec<String> {
    const PROGRAM: &str = "";
    let mut tools = BTreeMap::<&str, BTreeMap<String, Vec<String>>>::new();
    for stack in by_name(review) {
        let setup = &stack.setup;
        let mut note = |tool, version: String| {
            tools.entry(tool).or_default().entry(version).or_default().push(stack.name())
        };
        if !setup.program_version.is_empty() {
            note(PROGRAM, format!("{} {}", setup.program, setup.program_version));
        }
        for (address, version) in &setup.providers {
            let name = without_public_registry(address);
            note(name, format!("{name} {version}"));
        }
    }
    let mut versions = Vec::new();
    for own in tools.values() {
        for (version, stacks) in own {
            versions.push(if own.len() == 1 {
                version.clone()
            } else {
                format!("{version} (in {})", first_few(stacks))
            });
        }
    }
    versions
}

fn without_public_registry(provider: &str) -> &str {
    let hosts = ["registry.opentofu.org/", "registry.terraform.io/"];
    hosts.into_iter().find_map(|host| provider.strip_prefix(host)).unwrap_or(provider)
}
