//! Builds the objects that make up an installation, and puts them in or takes them out of a cluster.

mod check;
mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

pub(crate) use self::settings::{BucketChange, Changes, Provider};
use super::api::{OrCannot, delete_if_present, escape_dollars, from_manifest, has_code};
use super::client::Cluster;
use super::operator::{container_security, pod_security};
use super::resources::{ACCOUNT, Run, Workspace};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;

const CRDS: &str = include_str!("crds.yaml");
const ACCESS: &str = include_str!("access.yaml");
const OPERATOR: &str = "terrace-operator";
const POLL: Duration = Duration::from_millis(100);

/// The complete settings of an installation.
#[derive(Clone, PartialEq)]
pub(crate) struct Installation {
    /// The operator's namespace, which can hold no workspace.
    pub namespace: String,
    pub image: String,
    /// The annotations of the operator's service account, such as for a workload identity.
    pub account_annotations: BTreeMap<String, String>,
    /// The bucket for backups, as a location for [`crate::cloud::store::Store::open`].
    pub backups: Option<String>,
    pub keep_runs: Duration,
    /// Whether to install only the custom resource definitions, and no operator.
    pub crds_only: bool,
}

impl Installation {
    /// The manifests as one YAML text, for `--dry-run`.
    pub fn to_yaml(&self) -> Result<String> {
        let document = |object: Value| serde_saphyr::to_string(&object).map(|yaml| format!("---\n{yaml}"));
        let documents: Result<String, _> = self.manifests()?.into_iter().map(document).collect();
        documents.map_err(|cause| Diagnostic::error(format!("cannot write the manifests: {cause}")))
    }

    /// Creates or updates every object, and reports each by its kind and name. `present` is what it replaces.
    pub fn apply(&self, cluster: &Cluster, present: Option<&Self>, applied: impl Fn(&str)) -> Result<()> {
        cluster.block_on(async {
            for manifest in self.manifests()? {
                applied(&apply_manifest(&cluster.client, manifest).await?);
            }
            // An operator in another namespace has just lost its rights.
            if let Some(moved) = present.filter(|present| present.namespace != self.namespace) {
                let api = Api::<Deployment>::namespaced(cluster.client.clone(), &moved.namespace);
                delete_if_present(&api, OPERATOR).await.or_cannot("delete the earlier operator")?;
            }
            Ok(())
        })
    }

    /// Returns once the resources are served and the operator of this installation runs.
    pub fn wait(&self, cluster: &Cluster, timeout: Duration) -> Result<()> {
        let ready = async {
            let runs = Api::<Run>::all(cluster.client.clone());
            while runs.list_metadata(&ListParams::default().limit(1)).await.is_err() {
                tokio::time::sleep(POLL).await;
            }
            let deployments = Api::namespaced(cluster.client.clone(), &self.namespace);
            while !self.crds_only
                && await_condition(deployments.clone(), OPERATOR, is_rolled_out).await.is_err()
            {
                tokio::time::sleep(POLL).await;
            }
        };
        let stopped = async {
            while check_stop().is_ok() {
                tokio::time::sleep(POLL).await;
            }
        };
        let waited = cluster.block_on(async {
            tokio::select! {
                waited = tokio::time::timeout(timeout, ready) => waited,
                () = stopped => Ok(()),
            }
        });
        check_stop()?;
        waited.map_err(|_| {
            Diagnostic::error(format!("the operator is not ready after {} s", timeout.as_secs()))
                .note(format!("its image is {}", self.image))
                .hint(format!("`kubectl describe pods --namespace {}` tells why", self.namespace))
        })
    }

    /// The objects of the installation, in the order in which they are applied.
    fn manifests(&self) -> Result<Vec<Value>> {
        let mut manifests = documents(CRDS)?;
        if !self.crds_only {
            manifests.extend(documents(ACCESS)?);
            manifests.push(self.namespace_manifest());
            manifests.push(operator_account(&self.namespace, &self.account_annotations));
            manifests.push(operator_binding(&self.namespace));
            manifests.push(self.deployment());
        }
        Ok(manifests)
    }

    fn namespace_manifest(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
    }

    /// The operator's container, as it would run `terrace remote COMMAND ARGS`.
    fn container(&self, name: &str, command: &str, mut args: Vec<String>) -> Value {
        if let Some(location) = &self.backups {
            args.push(escape_dollars(&format!("--backups={location}")));
        }
        json!({
            "name": name,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["terrace", "remote", command],
            "args": args,
            "envFrom": [{"secretRef": {"name": ACCOUNT, "optional": true}}],
            // The key under the name that Terraform's provider uses serves backups too.
            "env": [{"name": "GOOGLE_SERVICE_ACCOUNT_KEY", "valueFrom": {"secretKeyRef":
                {"name": ACCOUNT, "key": "GOOGLE_CREDENTIALS", "optional": true}}}],
            "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
            "securityContext": container_security(),
        })
    }

    /// The manifest of the operator's Deployment.
    fn deployment(&self) -> Value {
        let labels = json!({"app.kubernetes.io/name": OPERATOR});
        let args = vec![
            format!("--namespace={}", self.namespace),
            format!("--image={}", self.image),
            format!("--keep-runs={}s", self.keep_runs.as_secs()),
        ];
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": OPERATOR, "namespace": self.namespace, "labels": labels},
            "spec": {
                "replicas": 1,
                "strategy": {"type": "Recreate"},
                "selector": {"matchLabels": labels},
                "template": {
                    // Workload identity is injected when a pod is made, so a change needs a new pod.
                    "metadata": {"labels": labels, "annotations": self.account_annotations},
                    "spec": {
                        "serviceAccountName": ACCOUNT,
                        "securityContext": pod_security(),
                        "containers": [self.container("operator", "operator", args)],
                    },
                },
            },
        })
    }
}

/// Removes the installation with all workspaces and runs. Namespaces and Secrets stay, so no state is lost.
pub(crate) fn uninstall(
    cluster: &Cluster,
    namespace: Option<&str>,
    force: bool,
    removed: impl Fn(&str),
) -> Result<(), Diagnostics> {
    let present = Installation::present(cluster)?;
    let namespace =
        namespace.or(present.as_ref().map(|present| &*present.namespace)).unwrap_or(settings::NAMESPACE);
    cluster.block_on(async {
        let workspaces =
            match Api::<Workspace>::all(cluster.client.clone()).list(&ListParams::default()).await {
                Err(cause) if has_code(&cause, 404) => Vec::new(),
                listed => listed.or_cannot("list the workspaces")?.items,
            };
        if !force {
            workspaces.iter().filter_map(obstacle_to_uninstalling).collect::<Diagnostics>().or_ok(())?;
        }
        let remove = async |manifest| {
            let object: DynamicObject = from_manifest(manifest)?;
            let (api, label) = locate(&cluster.client, &object)?;
            delete_if_present(&api, &object.name_any()).await.or_cannot(&format!("delete {label}"))?;
            removed(&label);
            Ok::<_, Diagnostic>(())
        };
        // The operator loses its rights first, or it would delete the state of each deleted workspace.
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": OPERATOR, "namespace": namespace}});
        let account = operator_account(namespace, &BTreeMap::new());
        for manifest in
            [deployment, account, operator_binding(namespace)].into_iter().chain(documents(ACCESS)?)
        {
            remove(manifest).await?;
        }
        for workspace in &workspaces {
            let api = Api::<Workspace>::namespaced(
                cluster.client.clone(),
                &workspace.namespace().unwrap_or_default(),
            );
            let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
            api.patch(&workspace.name_any(), &PatchParams::default(), &release)
                .await
                .or_cannot("release a workspace")?;
        }
        for manifest in documents(CRDS)? {
            remove(manifest).await?;
        }
        Ok(())
    })
}

/// Creates or updates one object, and returns its label.
async fn apply_manifest(client: &Client, manifest: Value) -> Result<String> {
    let object: DynamicObject = from_manifest(manifest)?;
    let (api, label) = locate(client, &object)?;
    let params = PatchParams::apply("terrace").force();
    api.patch(&object.name_any(), &params, &Patch::Apply(&object))
        .await
        .or_cannot(&format!("apply {label}"))?;
    Ok(label)
}

/// The error for a workspace that stands in the way of uninstalling, if this one does.
fn obstacle_to_uninstalling(workspace: &Workspace) -> Option<Diagnostic> {
    let reason = workspace.reason_to_keep()?;
    let error = Diagnostic::error(format!("the workspace {} {reason}", workspace.reference()));
    Some(error.hint("`--force` uninstalls all the same, and leaves each state in its Secret"))
}

/// The manifest of the operator's service account.
fn operator_account(namespace: &str, annotations: &BTreeMap<String, String>) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": {"name": ACCOUNT, "namespace": namespace, "annotations": annotations}})
}

/// The manifest that gives the operator's service account its cluster role.
fn operator_binding(namespace: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": OPERATOR},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": OPERATOR},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}],
    })
}

/// Parses each document of a YAML text.
fn documents(yaml: &str) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple(yaml).map_err(|cause| Diagnostic::error(format!("invalid manifest: {cause}")))
}

/// The API for the kind of `object`, and a label such as `ClusterRole/terrace-user`.
fn locate(client: &Client, object: &DynamicObject) -> Result<(Api<DynamicObject>, String)> {
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let resource = ApiResource::from_gvk(&kind.ok_or_else(|| Diagnostic::error("a manifest has no kind"))?);
    let api = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    Ok((api, format!("{}/{}", resource.kind, object.name_any())))
}

/// Whether the one pod of the operator runs with the latest settings.
fn is_rolled_out(deployment: Option<&Deployment>) -> bool {
    let Some(Deployment { metadata, status: Some(status), .. }) = deployment else { return false };
    status.observed_generation >= metadata.generation
        && [status.replicas, status.updated_replicas, status.available_replicas] == [Some(1); 3]
}
