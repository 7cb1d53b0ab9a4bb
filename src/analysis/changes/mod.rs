//! Changed paths + inputs = changed stacks, with reasons.

mod analysis;
mod base;
mod configuration;
mod detect;
mod digest;
pub(crate) mod fingerprint;
mod generated;
mod input_index;
mod lineage;
mod other_inputs;
mod paths;
mod pending;
pub(crate) mod record;
mod removed;
#[cfg(test)]
mod tests;
mod tree;
pub(crate) mod trigger;
mod unclaimed;
mod unknown;
mod watch;
mod why;

pub(crate) use analysis::{Analysis, Rendering};
pub(crate) use base::{Base, WorkingTree};
pub(crate) use detect::{Options, changed};
pub(crate) use digest::{Contents, REVIEW_STEM, digests, hash, is_by_product};
pub(crate) use lineage::{MOVE_MARKER, MOVED_FROM, Outline, is_approved_move, moved_from, predecessors};
pub(crate) use other_inputs::{OtherInputs, OtherInputsReader};
pub(crate) use paths::ChangedPaths;
pub(crate) use pending::{RecordStatus, forget, identities, seed};
pub(crate) use record::{
    Attempt, Entry, Event, EventChange, Identity, Record, RecordStore, SecretPlace, StateSeen, Update,
    WhenOffline, merge_entry, now,
};
pub(crate) use removed::{Removal, RemovalKind, removals};
pub(crate) use watch::Watches;
pub(crate) use why::why;

use crate::analysis::deployments::DeploymentId;
use crate::analysis::terraform::InputKind;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;

#[derive(Clone, Debug)]
pub(crate) enum Reason {
    /// One of the stack's own files changed, or the submodule that it is in.
    OwnFile(ProjectPath),
    /// `file` changed, and `chain` leads to it from the stack.
    Input {
        chain: Vec<Step>,
        file: ProjectPath,
    },
    /// `file` changed, and the path at `span`, which is known only in a run, may be that file.
    UnknownPath {
        span: Span,
        file: ProjectPath,
    },
    /// `generate` makes something else of this file than the base has, although git shows no change in it.
    Generated(ProjectPath),
    Trigger(ProjectPath),
    /// A variable of the environment or a flag, which `file` sets or did set, has another value.
    Setting {
        name: String,
        file: ProjectPath,
    },
    /// The base does not have this deployment of the stack.
    NewDeployment,
    /// The record does not show it as applied. The text follows the word "stack".
    Pending(String),
    /// There is no base to compare with.
    NoBase,
    /// The file that made it a stack or a deployment is gone or changed, or a new `.tmskip` hides it.
    Deleted(ProjectPath),
    /// It reads the state of a selected stack, which is the step's path.
    ReadsState(Step),
    /// A selected stack, which is the step's path, reads its state.
    StateIsRead(Step),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub kind: InputKind,
    pub path: ProjectPath,
    pub span: Option<Span>,
}

impl Reason {
    pub fn file(&self) -> Option<&ProjectPath> {
        match self {
            Self::OwnFile(file) | Self::Generated(file) | Self::Trigger(file) | Self::Deleted(file) => {
                Some(file)
            }
            Self::Input { file, .. } | Self::UnknownPath { file, .. } | Self::Setting { file, .. } => {
                Some(file)
            }
            Self::NewDeployment
            | Self::Pending(_)
            | Self::NoBase
            | Self::ReadsState(_)
            | Self::StateIsRead(_) => None,
        }
    }
}

/// Deployments, sorted, each with at least one reason.
pub(crate) type Changed = Vec<(DeploymentId, Vec<Reason>)>;
