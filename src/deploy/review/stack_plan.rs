//! What a review says of one stack.

use serde::{Deserialize, Serialize};

use super::{Basis, Changes};
use crate::base::git::Commit;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StackPlan {
    pub stack: String,
    pub deployment: Option<String>,
    pub status: Status,
    /// Why it was selected.
    pub reason: String,
    /// For a stack that is removed: the commit that has its code.
    pub removed_from: Option<Commit>,
    /// Its place in the order, among all shards.
    pub place: usize,
    /// How many stacks must run before it, one after another.
    pub depth: usize,
    /// A few of those that it runs after.
    pub after: Vec<String>,
    /// A stack that a policy has failed still has its changes.
    pub changes: Changes,
    pub error: Option<String>,
    /// Terraform's warnings.
    pub warnings: Vec<String>,
    /// terrace's own remarks.
    pub notes: Vec<String>,
    /// The changing outputs of other stacks that it was planned with.
    pub upstream: Vec<Upstream>,
    /// For a deferred stack: a sentence for each value that it waits for.
    pub waits_for: Vec<String>,
    pub policies: Vec<PolicyFinding>,
    pub state_move: Option<StateMove>,
    pub basis: Basis,
    /// The number of the shard that has it. Reading a review sets it.
    #[serde(skip)]
    pub shard_number: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Changed,
    Unchanged,
    /// It can be planned only once a stack before it has been applied.
    Deferred,
    #[default]
    Failed,
}

/// An output of another stack that is about to change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub stack: String,
    pub output: String,
    /// Whether all of its new value is known.
    pub is_known: bool,
    /// The resources of the reading stack that it leads to.
    pub addresses: Vec<String>,
}

/// What a policy says of a plan that it does not simply pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PolicyFinding {
    pub policy: String,
    pub message: String,
    pub level: PolicyLevel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PolicyLevel {
    Violation,
    Warning,
    /// It rests on an unknown value, so the apply decides.
    Undecided,
}

/// A state that is moved before the stack is applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateMove {
    pub from: String,
    pub to: String,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Deferred => "deferred",
            Self::Failed => "failed",
        }
    }
}

impl StackPlan {
    /// `/apps/web@production`
    pub fn name(&self) -> String {
        match &self.deployment {
            Some(deployment) => format!("{}@{deployment}", self.stack),
            None => self.stack.clone(),
        }
    }
}
