//! Tries an installation's image and bucket in a pod of their own, while the present operator goes on.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Installation, POLL, apply_manifest, operator_account};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::check_stop;
use crate::kubernetes::api::{OrCannot, from_manifest};
use crate::kubernetes::client::Cluster;
use crate::kubernetes::operator::{CONTAINER, PodProgress, pod_security, progress};
use crate::kubernetes::resources::ACCOUNT;

const LABEL: &str = "terrace.dev/install-check";

impl Installation {
    /// Whether this installation would start an operator with other settings than the `present` one has.
    pub fn needs_check(&self, present: Option<&Self>) -> bool {
        !self.crds_only && present != Some(self)
    }

    /// Fails if an operator with these settings would not work, and then leaves the `present` one as it is.
    pub fn check(&self, cluster: &Cluster, present: Option<&Self>, timeout: Duration) -> Result<()> {
        cluster.block_on(async {
            let client = &cluster.client;
            let account_of = |installation: &Self| {
                operator_account(&installation.namespace, &installation.account_annotations)
            };
            apply_manifest(client, self.namespace_manifest()).await?;
            // A workload identity belongs to the account's name, so the pod cannot have an account of its own.
            apply_manifest(client, account_of(self)).await?;
            let pods = Api::<Pod>::namespaced(client.clone(), &self.namespace);
            let outcome = self.run_check(&pods, timeout).await;
            _ = pods
                .delete_collection(
                    &DeleteParams::background().grace_period(0),
                    &ListParams::default().labels(LABEL),
                )
                .await;
            match (outcome, present) {
                (Err(error), Some(present)) => {
                    apply_manifest(client, account_of(present)).await?;
                    Err(error.note("the installation is as it was"))
                }
                (outcome, _) => outcome,
            }
        })
    }

    /// Runs `terrace remote check-installation` in a pod, and waits for it to end.
    async fn run_check(&self, pods: &Api<Pod>, timeout: Duration) -> Result<()> {
        let mut container = self.container(CONTAINER, "check-installation", Vec::new());
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        let pod: Pod = from_manifest(json!({
            "metadata": {"generateName": "terrace-check-", "labels": {LABEL: "true"},
                "annotations": self.account_annotations},
            "spec": {"restartPolicy": "Never", "serviceAccountName": ACCOUNT, "securityContext": pod_security(),
                "containers": [container]},
        }))?;
        let name = pods
            .create(&PostParams::default(), &pod)
            .await
            .or_cannot("start a pod to try the image")?
            .name_any();
        let began = Instant::now();
        loop {
            check_stop()?;
            let pod = pods.get(&name).await.or_cannot("follow the pod that tries the image")?;
            let obstacle = match progress(&pod) {
                PodProgress::Exited(0) => return Ok(()),
                PodProgress::Exited(_) => return Err(self.refusal(&termination_message(&pod))),
                PodProgress::Broken(why) => why,
                PodProgress::Pending(why) if why.starts_with("ImagePullBackOff") => why,
                _ if began.elapsed() < timeout => {
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                PodProgress::Pending(why) if !why.is_empty() => why,
                _ => format!("its pod has not ended after {} s", timeout.as_secs()),
            };
            return Err(Diagnostic::error(format!("the image {} does not run: {obstacle}", self.image)));
        }
    }

    /// The error for a check whose pod failed with the log `words`.
    fn refusal(&self, words: &str) -> Diagnostic {
        // The argument parser names a subcommand that it does not know.
        if words.contains("check-installation") {
            return Diagnostic::error(format!("the image {} has an earlier version of terrace", self.image))
                .hint("name one of this version with `--image`");
        }
        let cause = words.lines().next().unwrap_or_default().trim_start_matches("error: ");
        if self.backups.is_none() {
            return Diagnostic::error(format!("the image {} does not run: {cause}", self.image));
        }
        Diagnostic::error(format!("the operator could not keep backups: {cause}")).hint(format!(
            "it needs the rights to list, read and create objects; its credentials are in the Secret `{ACCOUNT}` \
             of the namespace {}",
            self.namespace
        ))
    }
}

/// The end of the log of a pod that has failed.
fn termination_message(pod: &Pod) -> String {
    let containers = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    containers
        .filter_map(|container| container.state.as_ref()?.terminated.as_ref()?.message.clone())
        .collect()
}
