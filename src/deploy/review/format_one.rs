//! Reads a review of format 1, which can still be shown but no longer applied.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::changes::{EditKind, ResourceChange};
use super::{Action, Basis, Changes, Part, StackPlan, Status};
use crate::analysis::select::Shard;
use crate::base::git::Commit;

#[derive(Deserialize)]
pub(super) struct OldPart {
    id: String,
    shard: Shard,
    selection: String,
    commit: Commit,
    program: String,
    is_remote: bool,
    arguments: Vec<String>,
    is_partial: bool,
    stacks: Vec<OldStackPlan>,
    moved: Vec<String>,
}

#[derive(Deserialize)]
struct OldStackPlan {
    stack: String,
    deployment: Option<String>,
    status: Status,
    reason: String,
    removed_from: Option<Commit>,
    place: usize,
    depth: usize,
    after: Vec<String>,
    resources: Vec<ResourceChange>,
    outputs: Vec<ResourceChange>,
    drift: Vec<ResourceChange>,
    error: Option<String>,
    notes: Vec<String>,
    digest: String,
    providers: BTreeMap<String, String>,
}

impl OldPart {
    pub fn migrate(self) -> Part {
        let mut part = Part::new(self.shard, self.selection, self.commit);
        part.format = 1;
        part.id = self.id;
        part.is_remote = self.is_remote;
        part.arguments = self.arguments;
        part.is_partial = self.is_partial;
        part.moved = self.moved;
        part.stacks = self.stacks.into_iter().map(|stack| stack.migrate(&self.program)).collect();
        part
    }
}

impl OldStackPlan {
    fn migrate(self, program: &str) -> StackPlan {
        let changes = Changes {
            resources: self.resources.into_iter().map(with_kinds).collect(),
            outputs: self.outputs.into_iter().map(with_kinds).collect(),
            drift: self.drift.into_iter().map(with_kinds).collect(),
            ..Changes::default()
        };
        let basis = Basis {
            digest: self.digest,
            providers: self.providers,
            program: program.to_owned(),
            ..Basis::default()
        };
        StackPlan {
            stack: self.stack,
            deployment: self.deployment,
            status: self.status,
            reason: self.reason,
            removed_from: self.removed_from,
            place: self.place,
            depth: self.depth,
            after: self.after,
            changes,
            error: self.error,
            notes: self.notes,
            basis,
            ..StackPlan::default()
        }
    }
}

/// Format 1 did not say whether an attribute comes, goes or changes.
fn with_kinds(mut change: ResourceChange) -> ResourceChange {
    for attribute in &mut change.attributes {
        attribute.kind = match change.action {
            Action::Create => EditKind::Add,
            Action::Delete | Action::Forget => EditKind::Remove,
            _ => EditKind::Change,
        };
        attribute.computed = attribute.path == "id";
    }
    change
}
