//! A review for programs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::by_name;
use super::counts::Counts;
use super::groups::{ShownChanges, groups};
use crate::base::git::Commit;
use crate::deploy::review::changes::{FailedCheck, ResourceChange};
use crate::deploy::review::{PolicyFinding, Review, StackPlan, StateMove, Status, Upstream};

/// The whole output of `review --format json`. Its field names, and those of its parts, are documented and must stay.
#[derive(Serialize)]
struct Document<'r> {
    commit: &'r Commit,
    uncommitted: &'r [String],
    arguments: &'r [String],
    partial: bool,
    missing_shards: &'r [usize],
    counts: Counts<'r>,
    stacks: Vec<Stack<'r>>,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Stack<'r> {
    stack: &'r str,
    deployment: Option<&'r str>,
    status: Status,
    removed: bool,
    reason: &'r str,
    after: &'r [String],
    counts: Counts<'r>,
    #[serde(flatten)]
    changes: ShownChanges,
    drift: &'r [ResourceChange],
    error: Option<&'r str>,
    warnings: &'r [String],
    failed_checks: &'r [FailedCheck],
    notes: &'r [String],
    policies: &'r [PolicyFinding],
    upstream: &'r [Upstream],
    waits_for: &'r [String],
    state: Option<String>,
    state_move: Option<&'r StateMove>,
    program: &'r str,
    program_version: &'r str,
    providers: &'r BTreeMap<String, String>,
}

/// The stacks that have the same changes, and those changes.
#[derive(Serialize)]
struct Group {
    stacks: Vec<String>,
    #[serde(flatten)]
    changes: ShownChanges,
}

/// The review as a document, to be written as text: a `serde_json::Value` would round its long numbers.
pub(crate) fn json(review: &Review) -> impl Serialize {
    let groups =
        groups(review).into_iter().map(|group| Group { stacks: group.names(), changes: group.changes });
    Document {
        commit: &review.merged.commit,
        uncommitted: &review.merged.uncommitted,
        arguments: &review.merged.arguments,
        partial: review.merged.is_partial,
        missing_shards: &review.missing_shards,
        counts: Counts(review.stacks()),
        stacks: by_name(review).into_iter().map(stack).collect(),
        groups: groups.collect(),
    }
}

/// One stack in the shape that `review --format json` prints.
fn stack(stack: &StackPlan) -> Stack<'_> {
    Stack {
        stack: &stack.stack,
        deployment: stack.deployment.as_deref(),
        status: stack.status,
        removed: stack.removed_from.is_some(),
        reason: &stack.reason,
        after: &stack.after,
        counts: Counts::of(stack),
        changes: ShownChanges::of(stack),
        drift: &stack.changes.drift,
        error: stack.error.as_deref(),
        warnings: &stack.warnings,
        failed_checks: &stack.changes.failed_checks,
        notes: &stack.notes,
        policies: &stack.policies,
        upstream: &stack.upstream,
        waits_for: &stack.waits_for,
        state: stack.setup.state_text(),
        state_move: stack.state_move.as_ref(),
        program: &stack.setup.program,
        program_version: &stack.setup.program_version,
        providers: &stack.setup.providers,
    }
}
