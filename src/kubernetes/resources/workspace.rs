//! Defines the `Workspace` resource: a state, a queue and the settings of the pods that use them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use kube::ResourceExt;
use kube::api::{ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};

use super::{custom_resource, types_of};
use crate::base::diagnostic::Diagnostic;
use crate::base::hash::sha256_hex;

/// The longest name of a workspace, which leaves room for a suffix within a label's 63 characters.
const LONGEST_NAME: usize = 56;

/// A workspace, as the cluster stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Workspace {
    #[serde(flatten)]
    types: TypeMeta,
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: WorkspaceSpec,
    #[serde(default)]
    pub status: WorkspaceStatus,
}

custom_resource!(Workspace, "workspaces");

/// The settings of a workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WorkspaceSpec {
    /// The image of its pods, or `None` for the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The commands that only those who may update the workspace can run.
    pub privileged_commands: Vec<String>,
    /// Whether the state is neither backed up nor restored.
    pub ephemeral: bool,
    pub variables: BTreeMap<String, String>,
    pub environment: BTreeMap<String, String>,
    /// The resource requests of each pod.
    pub requests: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
}

/// The volume on which a workspace's pods keep providers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cache {
    pub size: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<String>,
}

/// The operator's account of a workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WorkspaceStatus {
    /// Whether the account and the volume exist, and any backup is restored.
    pub ready: bool,
    /// The generation of the spec that is ready.
    pub observed_generation: i64,
    /// What is wrong, if anything.
    pub message: String,
    /// Whether what is wrong is that the bucket for backups does not answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_bucket: bool,
    /// The state-changing run in progress.
    pub active: String,
    pub queue: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// The names of the Secrets that hold state which its backend refused, in order.
    pub rescued: Vec<String>,
}

/// The facts about a state that every user may see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StateSummary {
    pub serial: u64,
    /// Managed resource instances. Absent if the state cannot be read, as when it is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<usize>,
    /// Each output as JSON, or a placeholder for one that is sensitive or long. Server-side apply turns a map that has
    /// become empty into `null`, which the schema refuses, so an empty one is left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
}

/// The last backup that was made of a workspace's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Backup {
    pub key: String,
    /// The digest of the backup, to tell whether the state has changed since.
    pub digest: String,
}

impl Workspace {
    /// The finalizer that holds a deleted workspace until its state may go.
    pub const FINALIZER: &str = "terrace.dev/state";
    /// The annotation that `delete --force` sets.
    pub const FORCE: &str = "terrace.dev/force-delete";

    pub fn new(name: &str, spec: WorkspaceSpec) -> Self {
        let finalizers = Some(vec![Self::FINALIZER.into()]);
        let metadata = ObjectMeta { name: Some(name.into()), finalizers, ..ObjectMeta::default() };
        Self { types: types_of::<Self>(), metadata, spec, status: WorkspaceStatus::default() }
    }

    pub fn reference(&self) -> WorkspaceRef {
        WorkspaceRef { namespace: self.namespace(), name: self.name_any() }
    }

    /// The name of the workspace for the stack with this id. Ids that differ only in case are the same id.
    pub fn name_for_stack(id: &str) -> String {
        const HASH: usize = 12;
        let id = id.to_lowercase();
        if check_name(&id).is_ok() {
            return id;
        }
        let readable = id.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
        let readable: String = readable.take(LONGEST_NAME - HASH - 1).collect();
        format!("{readable}-{}", &sha256_hex(id.as_bytes())[..HASH]).trim_start_matches('-').to_owned()
    }

    /// The status message as a warning, if the workspace has one but runs commands all the same.
    pub fn warning(&self) -> Option<Diagnostic> {
        let message = &self.status.message;
        let has_one = self.status.ready && !message.is_empty();
        has_one.then(|| Diagnostic::warning(format!("workspace {}: {message}", self.reference())))
    }

    /// What deleting the workspace would lose, as the end of "the workspace ...".
    pub fn reason_to_keep(&self) -> Option<String> {
        if !self.status.active.is_empty() {
            return Some(format!("is running {}", self.status.active));
        }
        if !self.status.rescued.is_empty() {
            return Some("holds rescued state".into());
        }
        match self.status.state.as_ref()?.resources {
            Some(0) => None,
            Some(1) => Some("still tracks 1 resource".into()),
            Some(count) => Some(format!("still tracks {count} resources")),
            None => Some("has a state that terrace cannot read, which may track resources".into()),
        }
    }
}

/// Returns `name` if it is a valid name for a namespace.
pub(crate) fn check_namespace(name: &str) -> Result<String, String> {
    check_label(name, 63)
}

fn check_name(name: &str) -> Result<String, String> {
    check_label(name, LONGEST_NAME)
}

/// Returns `name` if it is a DNS label of at most `longest` characters.
fn check_label(name: &str, longest: usize) -> Result<String, String> {
    let valid = (1..=longest).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && name.trim_matches('-') == name;
    if !valid {
        return Err(format!("use 1 to {longest} lower-case letters, digits and inner hyphens"));
    }
    Ok(name.to_owned())
}

/// A reference to a workspace, written `NAME` or `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WorkspaceRef {
    pub namespace: Option<String>,
    pub name: String,
}

impl WorkspaceRef {
    /// The same reference in `namespace`, unless it names its own.
    pub fn or_in(self, namespace: Option<&str>) -> Self {
        Self { namespace: self.namespace.or(namespace.map(str::to_owned)), ..self }
    }
}

impl FromStr for WorkspaceRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = match text.split_once('/') {
            Some((namespace, name)) => (Some(check_namespace(namespace)?), name),
            None => (None, text),
        };
        Ok(Self { namespace, name: check_name(name)? })
    }
}

impl fmt::Display for WorkspaceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_uuid_names_its_own_workspace() {
        let id = "0F8FAD5B-D9CB-469F-A165-70867728950E";
        assert_eq!(Workspace::name_for_stack(id), id.to_lowercase());
    }

    #[test]
    fn distinct_stack_ids_get_distinct_valid_names() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut owners = HashMap::new();
        for _ in 0..2_000 {
            let length = if random.bool() { random.usize(1..5) } else { random.usize(50..=64) };
            let id: String = (0..length).map(|_| random.choice(['a', '1', '-', '_']).unwrap()).collect();
            let name = Workspace::name_for_stack(&id);
            assert_eq!(check_name(&name).as_ref(), Ok(&name), "{id}");
            assert_eq!(owners.entry(name).or_insert(id.clone()), &id);
        }
    }

    #[test]
    fn a_reference_is_one_or_two_names() {
        assert_eq!("team/app".parse::<WorkspaceRef>().unwrap().to_string(), "team/app");
        for bad in ["", "App", "a/b/c", "/a", "a-", "a.b", "../a"] {
            assert!(bad.parse::<WorkspaceRef>().is_err(), "{bad}");
        }
    }
}
