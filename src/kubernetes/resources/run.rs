//! Defines the `Run` resource: one command in one workspace.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};

use super::{custom_resource, types_of};
use crate::base::hash::sha256_hex;
use crate::kubernetes::command::Invocation;
use crate::kubernetes::operator_task::OperatorTask;

/// One command in one workspace, as the cluster stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    #[serde(flatten)]
    types: TypeMeta,
    pub metadata: ObjectMeta,
    pub spec: RunSpec,
    /// The run's progress, which only the operator can write.
    #[serde(default)]
    pub status: RunStatus,
}

custom_resource!(Run, "runs");

/// The command of a run, as its creator gave it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunSpec {
    pub workspace: String,
    /// The creator's Kubernetes user name, which an admission policy verifies.
    pub user: String,
    #[serde(flatten)]
    pub invocation: Invocation,
    /// The root module, from the project root.
    pub directory: String,
    /// The digest of the archive.
    pub upload: String,
    #[serde(default)]
    pub input: Input,
}

/// The kind of standard input that the command gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Input {
    #[default]
    None,
    Pipe,
    Terminal,
}

/// The operator's account of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RunStatus {
    pub phase: Phase,
    /// The order of admission within the workspace. The queue is rebuilt from these.
    pub ticket: u64,
    /// Whether the workspace had an approval for this run when it was admitted.
    pub approved: bool,
    /// Why the run waits, or why it has no exit code; or what the operator did for it.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// The answer to a run that lists backups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<BackupSummary>,
}

/// One line of `terrace remote workspace backups`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BackupSummary {
    pub number: u64,
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Whether this is the backup that was last made of the workspace's state.
    pub current: bool,
    /// Whether it is not a complete state, in which case the fields below say nothing.
    pub damaged: bool,
    pub serial: u64,
    pub lineage: String,
    /// The number of managed resource instances. Absent if the state cannot be read, as when it is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<usize>,
}

impl BackupSummary {
    /// The most backups in one listing. Each is downloaded, while the workspace's other runs wait to be started.
    pub const MOST_LISTED: usize = 100;
}

/// An annotation on a workspace that lets one privileged run start.
pub(crate) struct Approval {
    pub key: String,
    /// The annotation's value: a hash of the run's name and of all in its spec.
    pub digest: String,
}

/// The stage that a run has reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// The operator has not seen it.
    #[default]
    New,
    Queued,
    Starting,
    Running,
    /// The command ended, with any exit code.
    Completed,
    /// The command was refused, could not start, or lost its pod.
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

impl Run {
    pub fn new(name: &str, spec: RunSpec) -> Self {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        Self { types: types_of::<Self>(), metadata, spec, status: RunStatus::default() }
    }

    /// The task that the operator carries out for this run, or `None` if the run gets a pod.
    pub(in crate::kubernetes) fn operator_task(&self) -> Option<OperatorTask> {
        OperatorTask::of(&self.spec.invocation)
    }

    /// The parameters that list the runs of the workspace `name`.
    pub fn of_workspace(name: &str) -> ListParams {
        ListParams::default().fields(&format!("spec.workspace={name}"))
    }

    /// The name of the run's pod, and of its role. The creator is granted access to this name, so it holds a part of
    /// the UID, which the creator cannot choose.
    pub fn pod_name(&self) -> String {
        let uid = self.metadata.uid.as_deref().unwrap_or("");
        format!("terrace-{}-{}", self.name_any(), uid.rsplit('-').next().unwrap_or(""))
    }

    /// The annotation of the workspace that approves exactly this run.
    pub fn approval(&self) -> Approval {
        let RunSpec { workspace, user, invocation, directory, upload, input } = &self.spec;
        let Invocation { program, args } = invocation;
        let bound =
            serde_json::json!([self.name_any(), workspace, user, program, args, directory, upload, input]);
        Approval {
            key: format!("approvals.terrace.dev/{}", self.name_any()),
            digest: sha256_hex(bound.to_string().as_bytes()),
        }
    }
}
