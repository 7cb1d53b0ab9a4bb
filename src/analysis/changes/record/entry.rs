//! Defines an entry of the record, which is all that the record knows of one deployment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::changes::OtherInputs;
use crate::analysis::deployments::full_name;
use crate::base::git::Commit;

/// The names by which the record recognises a deployment, even after its stack has moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The stack's directory, from the project's root.
    pub stack: String,
    pub deployment: Option<String>,
    /// The stack's id, in lower case.
    pub id: Option<String>,
    /// The state that the configuration names. It is `None` if only a run can tell, or if it is a file in the stack.
    pub state: Option<String>,
    /// The workspace that the configuration names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Variant::is_none")]
    pub variant: Variant,
}

/// The part of a state's location that comes from terrace's own environment, such as `TF_WORKSPACE`.
///
/// One deployment has an entry for each variant that it was applied in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variant {
    pub workspace: Option<String>,
    pub backend: Option<String>,
}

/// What the record knows of one deployment in one [`Variant`]: its last attempt, its inputs and its state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub identity: Identity,
    pub attempt: Attempt,
    /// The commit of the last attempt that could change anything.
    pub commit: Commit,
    /// The digest of the inputs of the last complete apply.
    pub digest: Option<String>,
    /// The inputs of the last complete apply that the digest leaves out. A seeded entry has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_inputs: Option<OtherInputs>,
    /// The review that the last attempt applied.
    pub review: Option<String>,
    /// The time of the last attempt, in RFC 3339.
    pub time: String,
    /// Who made the last attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// The record's update count when the last attempt read the outputs of other stacks.
    pub read_at: u64,
    /// For each output, the record's update count when it last changed. A reader with a lower `read_at` is pending.
    pub outputs_changed_at: BTreeMap<String, u64>,
    /// The outputs that an attempt which has not ended may still change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changing_outputs: Vec<String>,
    /// The state that was really used. A seeded entry has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_seen: Option<StateSeen>,
    /// The serial that the backend must reach before anything goes on, if Terraform could not save the state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved_serial: Option<u64>,
    /// The locations that the state has been moved away from, where a stale copy remains.
    ///
    /// One without a lineage is a copy that was about to be made, and is recognised by its contents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_states: Vec<StateSeen>,
    /// The states that the configuration has named before, spelled as [`Identity::state`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_states: Vec<String>,
    /// The positions of the secrets in the state that Terraform may not mark, or `None` if nobody has looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_places: Option<Vec<SecretPlace>>,
    /// Whether the state may hold secrets at other positions too, as it may after an apply that did not end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unplaced_secrets: bool,
}

/// The position of a secret in a state. It tells nothing of the secret, not even its length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SecretPlace {
    /// The path to the string that holds the secret.
    pub path: String,
    /// How many bytes of that string come before the secret.
    pub before: usize,
    /// How many bytes come after the secret.
    pub after: usize,
}

/// How the last attempt to apply a deployment ended. Every value but `Applied` makes the deployment pending.
///
/// `apply` writes `Started` before Terraform may change anything, so a run that is killed leaves that value. When
/// Terraform ends, it becomes `Applied`, `Partial` or `Failed`. A plan with no changes leads to `Applied` or `Partial`
/// at once, and so does `record seed` to `Applied`.
///
/// If Terraform is never started, an `Applied` entry becomes `Failed` (the stack could not be planned), `Refused` or
/// `Deferred`. It becomes `Unconfirmed` if two writers disagree and the state's serial does not tell who came last, or
/// if the record is restored from a copy that may be old. From any value, the next apply starts anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Attempt {
    /// The apply is running, or was killed.
    Started,
    /// The whole plan has been applied, or had no changes.
    Applied,
    /// A plan for some resources only has been applied.
    Partial,
    /// Terraform failed, was interrupted or could not save the state, or the stack could not be planned.
    Failed,
    /// The plan was not the reviewed one, or broke a policy.
    Refused,
    /// The stack had to wait for another.
    Deferred,
    /// The stack was applied, but the record may have missed a later apply.
    Unconfirmed,
}

/// A state as Terraform had it at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateSeen {
    /// The backend and the settings that name the state, with no credentials.
    pub backend: String,
    pub workspace: String,
    /// Whether the state is that of a workspace of terrace on Kubernetes.
    pub is_in_cluster: bool,
    /// Terraform's lineage, or `None` until a state has been written.
    pub lineage: Option<String>,
    pub serial: u64,
    /// How many objects the state manages.
    pub resources: usize,
    /// A hash of the addresses and ids of those objects, which a copy keeps even if it gets a new lineage.
    pub contents: String,
}

impl Identity {
    /// The deployment's full name, as in `/apps/web@production`.
    pub fn name(&self) -> String {
        full_name(&self.stack, self.deployment.as_deref())
    }

    /// The key of the entry in the record: its stack, deployment and variant.
    pub fn key(&self) -> String {
        let Variant { workspace, backend } = &self.variant;
        let parts = [Some(&self.stack), self.deployment.as_ref(), workspace.as_ref(), backend.as_ref()];
        parts.map(|part| part.map_or("", String::as_str)).join("\0")
    }
}

impl Attempt {
    /// The word for this outcome, as the record stores it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Applied => "applied",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Deferred => "deferred",
            Self::Unconfirmed => "unconfirmed",
        }
    }
}

impl Variant {
    /// Whether terrace's own environment has no part in the state's location.
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

impl Entry {
    /// An entry for a deployment that is about to be applied for the first time.
    pub fn new(identity: Identity, commit: Commit) -> Self {
        Self {
            identity,
            attempt: Attempt::Started,
            commit,
            digest: None,
            other_inputs: None,
            review: None,
            time: now(),
            actor: None,
            read_at: 0,
            outputs_changed_at: BTreeMap::new(),
            changing_outputs: Vec::new(),
            state_seen: None,
            unsaved_serial: None,
            stale_states: Vec::new(),
            former_states: Vec::new(),
            secret_places: None,
            has_unplaced_secrets: false,
        }
    }

    /// Whether the last attempt may have made only some of its changes.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.attempt, Attempt::Started | Attempt::Failed)
    }

    /// Sets the names that the deployment has at present, and remembers a state that it named before.
    pub fn take_identity(&mut self, identity: Identity) {
        let former = std::mem::replace(&mut self.identity, identity);
        self.former_states.extend(former.state);
        self.former_states.retain(|state| Some(state) != self.identity.state.as_ref());
    }

    /// Sets the state that is in use. If it has moved here, the copy that it leaves is remembered as stale.
    pub fn take_state(&mut self, state: StateSeen) {
        let former = self.state_seen.take().filter(|it| it.resources > 0 && !it.is_in_same_place(&state));
        self.stale_states.retain(|stale| !stale.is_in_same_place(&state));
        self.stale_states.extend(former);
        self.state_seen = Some(state);
    }

    /// What the record knows of `state` if that is a copy which a move has left behind.
    pub fn stale_copy_at(&self, state: &StateSeen) -> Option<&StateSeen> {
        let is_that_copy = |stale: &StateSeen| match stale.lineage {
            Some(_) => stale.has_same_lineage(state),
            None => state.lineage.is_some() && stale.contents == state.contents,
        };
        let mut copies = self.stale_states.iter();
        copies.find(|it| it.is_in_same_place(state) && is_that_copy(it) && state.serial <= it.serial)
    }

    /// Adds what `other` knows of changes to the outputs.
    pub fn take_outputs_of(&mut self, other: &Self) {
        for (name, &changed_at) in &other.outputs_changed_at {
            let latest = self.outputs_changed_at.entry(name.clone()).or_default();
            *latest = changed_at.max(*latest);
        }
        self.changing_outputs.extend(other.changing_outputs.iter().cloned());
        self.changing_outputs.sort_unstable();
        self.changing_outputs.dedup();
    }

    /// Terraform's lineage of the state that was last used.
    pub fn lineage(&self) -> Option<&str> {
        self.state_seen.as_ref()?.lineage.as_deref()
    }
}

impl StateSeen {
    /// Whether both are in the same backend and workspace.
    pub fn is_in_same_place(&self, other: &Self) -> bool {
        self.backend == other.backend
            && self.workspace == other.workspace
            && self.is_in_cluster == other.is_in_cluster
    }

    pub fn has_same_lineage(&self, other: &Self) -> bool {
        self.lineage.is_some() && self.lineage == other.lineage
    }

    /// Whether both manage the very same objects, and at least one.
    pub fn has_same_resources(&self, other: &Self) -> bool {
        self.resources > 0 && self.contents == other.contents
    }
}

/// The location of the state, as in `s3 (bucket = "a", key = "b"), workspace "production"`.
impl std::fmt::Display for StateSeen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_in_cluster { "its workspace in the cluster" } else { &self.backend })?;
        if self.workspace != "default" {
            write!(f, ", workspace {:?}", self.workspace)?;
        }
        Ok(())
    }
}

/// The present time as the record stores it: RFC 3339, in whole seconds.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}
