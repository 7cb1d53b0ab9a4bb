//! What a review says of one stack.

use serde::{Deserialize, Serialize};

use super::{Changes, PlanSetup};
use crate::base::git::Commit;

/// The plan of one deployment as a review keeps it, with every secret hidden.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StackPlan {
    pub stack: String,
    pub deployment: Option<String>,
    pub status: Status,
    /// Why the stack was selected.
    pub reason: String,
    /// For a stack that is removed: the commit that has its code.
    pub removed_from: Option<Commit>,
    /// The stack's position in the order, among all shards.
    #[serde(rename = "place")]
    pub position: usize,
    /// How many stacks must run before this one, one after another.
    pub depth: usize,
    /// A few of the stacks that this one runs after.
    pub after: Vec<String>,
    /// The changes, which a stack still has after a policy has failed it.
    pub changes: Changes,
    pub error: Option<String>,
    /// Terraform's warnings.
    pub warnings: Vec<String>,
    /// terrace's own remarks.
    pub notes: Vec<String>,
    /// The changing outputs of other stacks that this one was planned with.
    pub upstream: Vec<Upstream>,
    /// For a deferred stack: a sentence for each value that it waits for.
    pub waits_for: Vec<String>,
    pub policies: Vec<PolicyFinding>,
    pub state_move: Option<StateMove>,
    #[serde(rename = "basis")]
    pub setup: PlanSetup,
    /// The number of the stack's shard, which is set when a review is read.
    #[serde(skip)]
    pub shard_number: usize,
}

/// How the plan of one stack has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Changed,
    Unchanged,
    /// The stack can be planned only once an earlier one has been applied.
    Deferred,
    #[default]
    Failed,
}

/// An output of another stack that is about to change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub stack: String,
    pub output: String,
    /// Whether all of the output's new value is known.
    pub is_known: bool,
    /// The resources of the reading stack that the output leads to.
    pub addresses: Vec<String>,
}

/// What a policy says of a plan that it does not simply pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PolicyFinding {
    pub policy: String,
    pub message: String,
    pub level: PolicyLevel,
}

/// How much a finding of a policy weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PolicyLevel {
    Violation,
    Warning,
    /// The result rests on an unknown value, so the apply decides.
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
    /// The deployment's full name, such as `/apps/web@production`.
    pub fn name(&self) -> String {
        match &self.deployment {
            Some(deployment) => format!("{}@{deployment}", self.stack),
            None => self.stack.clone(),
        }
    }
}
