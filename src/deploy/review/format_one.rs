//! Reads a review of format 1, which can still be shown but no longer applied.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::changes::{EditKind, ResourceChange};
use super::{Action, Changes, PlanSetup, ShardFile, StackPlan, Status};
use crate::analysis::select::Shard;
use crate::base::git::Commit;

/// A [`ShardFile`] in format 1.
#[derive(Deserialize)]
pub(super) struct OldShardFile {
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

/// A [`StackPlan`] in format 1.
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

impl OldShardFile {
    pub fn migrate(self) -> ShardFile {
        let mut shard_file = ShardFile::new(self.shard, self.selection, self.commit);
        shard_file.format = 1;
        shard_file.id = self.id;
        shard_file.is_remote = self.is_remote;
        shard_file.arguments = self.arguments;
        shard_file.is_partial = self.is_partial;
        shard_file.moved = self.moved;
        shard_file.stacks = self.stacks.into_iter().map(|stack| stack.migrate(&self.program)).collect();
        shard_file
    }
}

impl OldStackPlan {
    /// The stack's plan in the present format. Format 1 named one `program` for the whole review.
    fn migrate(self, program: &str) -> StackPlan {
        let changes = Changes {
            resources: self.resources.into_iter().map(with_kinds).collect(),
            outputs: self.outputs.into_iter().map(with_kinds).collect(),
            drift: self.drift.into_iter().map(with_kinds).collect(),
            ..Changes::default()
        };
        let setup = PlanSetup {
            digest: self.digest,
            providers: self.providers,
            program: program.to_owned(),
            ..PlanSetup::default()
        };
        StackPlan {
            stack: self.stack,
            deployment: self.deployment,
            status: self.status,
            reason: self.reason,
            removed_from: self.removed_from,
            position: self.place,
            depth: self.depth,
            after: self.after,
            changes,
            error: self.error,
            notes: self.notes,
            setup,
            ..StackPlan::default()
        }
    }
}

/// `change` with the kind of each attribute's edit, which format 1 did not store.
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
