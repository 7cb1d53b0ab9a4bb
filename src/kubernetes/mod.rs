//! Runs Terraform on Kubernetes. Three programs share this module and one binary:
//!
//! - the [`client`] uploads a root module, creates a `Run` and relays its terminal;
//! - the [`operator`] admits and queues runs, starts their pods and looks after state;
//! - the [`runner`] is the pod's process, and wraps Terraform.
//!
//! Only the operator and the API server are trusted: a client can write any object that its role allows.

mod api;
mod archive;
pub(crate) mod client;
mod command;
pub(crate) mod executor;
mod hidden;
pub(crate) mod install;
pub(crate) mod operator;
mod operator_task;
mod pod_paths;
mod protocol;
#[cfg(test)]
mod released_tests;
mod resources;
pub(crate) mod runner;
mod state;

pub(crate) use command::{Invocation, check_command_name};
pub(crate) use protocol::WindowSize;
pub(crate) use resources::{
    BackupSummary, Cache, Input, Run, Workspace, WorkspaceRef, WorkspaceSpec, check_namespace,
};
