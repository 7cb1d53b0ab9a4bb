//! Decides which deployments have changed, and why.
//!
//! [`changed`] compares the working tree with a base commit, for `--changed`. [`RecordStatus`] compares it with the
//! [`record`] of what has been applied, for `--pending`. [`removals`] finds what is gone, and whether it is safe to
//! destroy.

mod analysis;
mod base;
mod configuration;
mod detect;
mod digest;
pub(crate) mod fingerprint;
mod generated;
mod input_index;
mod other_inputs;
mod paths;
mod pending;
pub(crate) mod record;
mod removed;
mod renames;
mod sparse;
#[cfg(test)]
mod tests;
pub(crate) mod trigger;
mod unclaimed;
mod unknown_paths;
mod watch;
mod why;

pub(crate) use analysis::{Analysis, RenderedProject};
pub(crate) use base::{Base, WorkingTree};
pub(crate) use detect::{DetectionOptions, changed};
pub(crate) use digest::{Contents, REVIEW_STEM, digests, is_by_product};
pub(crate) use other_inputs::{OtherInputs, OtherInputsReader};
pub(crate) use paths::ChangedPaths;
pub(crate) use pending::{RecordStatus, forget, identities, seed};
pub(crate) use record::{
    Attempt, Entry, Event, EventChange, Identity, Record, RecordStore, SecretPlace, StateSeen, Update,
    WhenOffline, merge_entry, now,
};
pub(crate) use removed::{Removal, RemovalKind, removals};
pub(crate) use renames::{
    DeclaredAddresses, MOVE_MARKER, MOVED_FROM, is_approved_move, moved_from, predecessors,
};
pub(crate) use watch::Watches;
pub(crate) use why::why;

use crate::analysis::deployments::DeploymentId;
use crate::analysis::terraform::InputKind;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;

/// Why a deployment is selected. [`why()`] puts it in words.
#[derive(Clone, Debug)]
pub(crate) enum Reason {
    /// One of the stack's own files changed, or the submodule that it is in.
    OwnFile(ProjectPath),
    /// `file` changed, and `chain` leads to it from the stack.
    Input { chain: Vec<Step>, file: ProjectPath },
    /// `file` changed, and the path at `span`, which is known only in a run, may be that file.
    UnknownPath { span: Span, file: ProjectPath },
    /// `generate` gives this file other content than it had in the base, although git shows no change in it.
    Generated(ProjectPath),
    /// This trigger file marks the stack as changed.
    Trigger(ProjectPath),
    /// A variable of the environment or a flag, which `file` sets or did set, has another value.
    Setting { name: String, file: ProjectPath },
    /// The base does not have this deployment of the stack.
    NewDeployment,
    /// The record does not show the deployment as applied. The text says why, and follows the word "stack".
    Pending(String),
    /// There is no base to compare with.
    NoBase,
    /// The deployment is removed, because this file that declared it is gone or changed, or is a new `.tmskip`.
    Deleted(ProjectPath),
    /// The deployment reads the state of a selected stack, which is the step's path.
    ReadsState(Step),
    /// A selected stack, which is the step's path, reads the deployment's state.
    StateIsRead(Step),
}

/// One link in the chain from a stack to a file that it reads, such as a module call.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub kind: InputKind,
    /// The file or directory that this link leads to.
    pub path: ProjectPath,
    /// The code that makes the link.
    pub span: Option<Span>,
}

impl Reason {
    /// The file that the reason is about, if it has one.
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
