//! Builds the objects that the operator makes for a run, and reads a run's progress from its pod.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::base::diagnostic::Result;
use crate::kubernetes::api::{escape_dollars, from_manifest, seconds_since};
use crate::kubernetes::pod_paths;
use crate::kubernetes::resources::{ACCOUNT, Parts, RUN_LABEL, Run, Transcript, WORKSPACE_LABEL, Workspace};

/// The label on the pods of state-changing commands.
const QUEUED_LABEL: &str = "terrace.dev/queued";
const CACHE_LABEL: &str = "terrace.dev/cache";
const PASSWD_ANNOTATION: &str = "terrace.dev/passwd";
pub(in crate::kubernetes) const CONTAINER: &str = "run";
const USER: u32 = 65532;
/// How long a deleted pod may take to end. After an interrupt, Terraform still waits for the operations in flight.
const GRACE_SECONDS: u32 = 3600;
const PULL_TIMEOUT_SECONDS: u64 = 60;

/// The `securityContext` of every pod, which meets Kubernetes' `restricted` standard.
pub(in crate::kubernetes) fn pod_security() -> Value {
    json!({"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
        "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}})
}

/// The `securityContext` of every container.
pub(in crate::kubernetes) fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

pub(super) fn cache_name(workspace: &str) -> String {
    format!("terrace-cache-{workspace}")
}

/// The pod for `run`. `own_image` is the operator's, which has terrace.
pub(super) fn build(run: &Run, workspace: &Workspace, own_image: &str) -> Result<Pod> {
    let name = &run.spec.workspace;
    let mut labels = json!({WORKSPACE_LABEL: name, RUN_LABEL: run.name_any()});
    if run.spec.invocation.command().queued {
        labels[QUEUED_LABEL] = "true".into();
    }
    // ssh refuses to work for a user who has no name, and the image is read-only.
    let passwd = format!("root:x:0:0::/root:/bin/sh\nterrace:x:{USER}:{USER}::{}:/bin/sh\n", pod_paths::HOME);
    let from_annotation = json!({"fieldPath": format!("metadata.annotations['{PASSWD_ANNOTATION}']")});
    let mut volumes = vec![
        json!({"name": "scratch", "emptyDir": {}}),
        json!({"name": "tmp", "emptyDir": {}}),
        json!({"name": "users", "downwardAPI": {"items": [{"path": "passwd", "fieldRef": from_annotation}]}}),
    ];
    let mut affinity = Value::Null;
    if workspace.spec.cache.is_some() {
        volumes.push(json!({"name": "cache", "persistentVolumeClaim": {"claimName": cache_name(name)}}));
        // The volume attaches to one node at a time.
        labels[CACHE_LABEL] = name.as_str().into();
        affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {CACHE_LABEL: name}}}]}});
    }
    from_manifest(json!({
        "metadata": {
            "name": run.pod_name(),
            "labels": labels,
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
                PASSWD_ANNOTATION: passwd,
            },
            "ownerReferences": [run.controller_owner_ref(&())],
        },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": ACCOUNT,
            "automountServiceAccountToken": true,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": pod_security(),
            "affinity": affinity,
            "volumes": volumes,
            "containers": containers(run, workspace, own_image),
        },
    }))
}

/// The containers of a run's pod. An image other than the operator's gets terrace from a second container. An init
/// container would be simpler, but the kubelet takes a second or two to notice that one has ended.
fn containers(run: &Run, workspace: &Workspace, own_image: &str) -> Vec<Value> {
    let scratch = json!({"name": "scratch", "mountPath": pod_paths::SCRATCH});
    let mut mounts = vec![scratch.clone(), json!({"name": "tmp", "mountPath": "/tmp"})];
    mounts.push(json!({"name": "users", "mountPath": "/etc/passwd", "subPath": "passwd", "readOnly": true}));
    if workspace.spec.cache.is_some() {
        mounts.push(json!({"name": "cache", "mountPath": pod_paths::CACHE}));
    }
    let image = workspace.spec.image.as_deref().unwrap_or(own_image);
    // Without requests the scheduler would see no reason to spread pods, nor an autoscaler to add nodes.
    let mut requests = BTreeMap::from([("cpu", "100m"), ("memory", "256Mi")]);
    requests.extend(workspace.spec.requests.iter().map(|(name, amount)| (name.as_str(), amount.as_str())));
    let mut main = json!({
        "name": CONTAINER,
        "image": image,
        "command": ["terrace"],
        "args": ["remote", "runner", escape_dollars(&run_json(run))],
        "envFrom": [{"secretRef": {"name": ACCOUNT, "optional": true}}],
        "env": environment(workspace),
        "workingDir": pod_paths::SCRATCH,
        "volumeMounts": mounts,
        "resources": {"requests": requests},
        "securityContext": container_security(),
    });
    if image == own_image {
        main["imagePullPolicy"] = "IfNotPresent".into();
        return vec![main];
    }
    let terrace = format!("{}/terrace", pod_paths::BIN);
    let wait =
        format!("trap 'exit 143' TERM; until [ -x {terrace} ]; do sleep 0.05; done; exec {terrace} \"$@\"");
    main["command"] = json!(["sh", "-c", wait, "sh"]);
    let bootstrap = json!({
        "name": "bootstrap",
        "image": own_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["terrace", "remote", "bootstrap"],
        "volumeMounts": [scratch],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": container_security(),
    });
    vec![bootstrap, main]
}

/// The run as JSON for the runner, without the metadata that its creator was free to choose.
fn run_json(run: &Run) -> String {
    let mut bare = Run::new(&run.name_any(), run.spec.clone());
    bare.metadata.namespace = run.namespace();
    bare.metadata.uid = run.uid();
    json!(bare).to_string()
}

/// The container's `env`: the workspace's name, environment and variables.
fn environment(workspace: &Workspace) -> Vec<Value> {
    let mut all = BTreeMap::from([
        ("TERRACE_WORKSPACE".to_owned(), workspace.name_any()),
        ("TERRACE_NAMESPACE".to_owned(), workspace.namespace().unwrap_or_default()),
    ]);
    all.extend(workspace.spec.environment.clone());
    all.extend(
        workspace.spec.variables.iter().map(|(name, value)| (format!("TF_VAR_{name}"), value.clone())),
    );
    all.iter().map(|(name, value)| json!({"name": name, "value": escape_dollars(value)})).collect()
}

/// The role and binding that let the creator of a run talk to its runner and read its output. They grant no `exec`,
/// which would turn any plan into a shell.
pub(super) fn access(run: &Run) -> Result<(Role, RoleBinding)> {
    let name = run.pod_name();
    let metadata = json!({"name": name, "ownerReferences": [run.controller_owner_ref(&())]});
    let parts: Vec<_> =
        (0..Transcript::MOST_PARTS).map(|index| Transcript::part_name(&name, index)).collect();
    let role = json!({"metadata": metadata, "rules": [
        {"apiGroups": [""], "resources": ["pods/portforward"], "resourceNames": [name], "verbs": ["get", "create"]},
        {"apiGroups": [""], "resources": ["pods/log"], "resourceNames": [name], "verbs": ["get"]},
        {"apiGroups": ["terrace.dev"], "resources": ["transcripts"], "resourceNames": parts, "verbs": ["get"]},
    ]});
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": run.spec.user}],
    });
    Ok((from_manifest(role)?, from_manifest(binding)?))
}

/// The stage that a pod's command has reached.
#[derive(Debug, PartialEq)]
pub(in crate::kubernetes) enum PodProgress {
    /// The command has not started. The text is the obstacle, and empty if there is none.
    Pending(String),
    Running,
    Exited(i32),
    /// The command cannot start, or was killed from outside, for this reason.
    Broken(String),
}

/// Reads from the status of `pod` how far its command has come.
pub(in crate::kubernetes) fn progress(pod: &Pod) -> PodProgress {
    let Some(status) = &pod.status else { return PodProgress::Pending(String::new()) };
    if status.phase.as_deref() == Some("Failed") && status.reason.is_some() {
        return PodProgress::Broken(describe(&status.reason, &status.message));
    }
    let age = seconds_since(status.start_time.as_ref());
    let mut overall = PodProgress::Pending(String::new());
    for container in containers_of(pod) {
        match (container_progress(container, age), container.name == CONTAINER) {
            (broken @ PodProgress::Broken(_), _) => return broken,
            (PodProgress::Exited(code), false) if code != 0 => {
                return PodProgress::Broken(format!(
                    "copying terrace into the pod failed with status {code}"
                ));
            }
            (progress, true) => overall = progress,
            (_, false) => {}
        }
    }
    let mut conditions = status.conditions.iter().flatten();
    match conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False") {
        Some(condition) => PodProgress::Pending(describe(&condition.reason, &condition.message)),
        None => overall,
    }
}

/// The progress of one container. One that has been failing to start for too long counts as broken.
fn container_progress(container: &ContainerStatus, age_seconds: u64) -> PodProgress {
    let Some(state) = &container.state else { return PodProgress::Pending(String::new()) };
    if let Some(end) = &state.terminated {
        return match end.reason.as_deref() {
            Some("Completed" | "Error") | None => PodProgress::Exited(end.exit_code),
            Some(_) => PodProgress::Broken(describe(&end.reason, &end.message)),
        };
    }
    let Some(waiting) = &state.waiting else { return PodProgress::Running };
    let why = describe(&waiting.reason, &waiting.message);
    match waiting.reason.as_deref() {
        Some("ContainerCreating" | "PodInitializing") | None => PodProgress::Pending(String::new()),
        Some("InvalidImageName" | "ErrImageNeverPull") => PodProgress::Broken(why),
        Some(_) if age_seconds > PULL_TIMEOUT_SECONDS => PodProgress::Broken(why),
        Some(_) => PodProgress::Pending(why),
    }
}

fn containers_of(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| &status.container_statuses).flatten()
}

/// Joins the reason and the message that Kubernetes gives for a state.
fn describe(reason: &Option<String>, message: &Option<String>) -> String {
    reason.iter().chain(message).join(": ")
}

/// Whether the command could still be at work, whatever became of its `Run`.
pub(super) fn is_live(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let ended = |container: &ContainerStatus| {
        container.name == CONTAINER
            && container.state.as_ref().is_some_and(|state| state.terminated.is_some())
    };
    !matches!(phase, Some("Succeeded" | "Failed")) && !containers_of(pod).any(ended)
}

/// The name of the pod's run, if the pod is running a state-changing command and so holds up the queue.
pub(super) fn holder(pod: &Pod) -> Option<&String> {
    pod.labels().get(RUN_LABEL).filter(|_| pod.labels().contains_key(QUEUED_LABEL) && is_live(pod))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(container: &str, state: Value) -> Pod {
        let status = json!({"name": container, "state": state, "image": "", "imageID": "", "ready": false, "restartCount": 0});
        from_manifest(json!({"status": {"phase": "Running", "containerStatuses": [status]}})).unwrap()
    }

    #[test]
    fn an_exit_code_is_the_commands_only_if_it_ran() {
        let ended =
            |container, reason| pod(container, json!({"terminated": {"exitCode": 2, "reason": reason}}));
        assert_eq!(progress(&ended("run", "Error")), PodProgress::Exited(2));
        assert_eq!(progress(&ended("run", "OOMKilled")), PodProgress::Broken("OOMKilled".into()));
        assert!(matches!(progress(&ended("bootstrap", "Error")), PodProgress::Broken(_)));
        assert!(is_live(&ended("bootstrap", "Error")) && !is_live(&ended("run", "Error")));
    }

    #[test]
    fn a_failed_pull_gets_time_and_a_bad_name_does_not() {
        let waiting = |reason| progress(&pod("run", json!({"waiting": {"reason": reason}})));
        assert_eq!(waiting("ErrImagePull"), PodProgress::Pending("ErrImagePull".into()));
        assert_eq!(waiting("InvalidImageName"), PodProgress::Broken("InvalidImageName".into()));
    }
}
