//! Makes one pass over a workspace, which brings its runs, state and status up to date.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::backup::BackupAssurance;
use super::{WorkspacePass, pod, queue};
use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Result};
use crate::kubernetes::api::{OrCannot, create_if_missing, delete_if_present, from_manifest};
use crate::kubernetes::resources::{ACCOUNT, Phase, Run, WORKSPACE_LABEL, Workspace, WorkspaceStatus};
use crate::kubernetes::state::{self, StoredState};

/// The longest times between two passes. A change starts one at once, so these are for what no change announces, such
/// as time running out.
const BUSY_DELAY: Duration = Duration::from_secs(10);
const IDLE_DELAY: Duration = Duration::from_secs(600);

impl WorkspacePass<'_> {
    /// Makes the pass, and returns the time until the next one.
    ///
    /// It updates the runs from their pods, prepares the workspace and loads its state, admits new runs, and starts
    /// those that skip the queue. Then it backs up the state, and only after that starts the next run of the queue.
    /// Last it deletes what has expired, and either finishes the workspace's deletion or publishes its status.
    pub(super) async fn reconcile(&self) -> Result<Duration> {
        // The order of these reads matters. An approval is written before its run, and a state before
        // its pod ends, so each is read after the object that depends on it.
        let (mut runs, pods) = self.runs_and_pods().await?;
        let found = self.api::<Workspace>().get_opt(self.name).await.or_cannot("read the workspace")?;
        let Some(mut workspace) = found else { return Ok(IDLE_DELAY) };
        self.follow_pods(&mut runs, &pods, &mut workspace).await?;
        let secrets = self.secrets().await?;

        let before = workspace.status.clone();
        let unfinished = state::unfinished(self.name, &secrets);
        let prepared = self.prepare(&mut workspace, secrets, !unfinished.is_empty()).await;
        workspace.status.ready = prepared.is_ok();
        workspace.status.active = pods.iter().find_map(pod::holder).cloned().unwrap_or_default();
        self.admit(&mut runs, &workspace).await?;

        let forced = workspace.annotations().contains_key(Workspace::FORCE);
        let deleted = workspace.metadata.deletion_timestamp.is_some();
        let is_finalizing = deleted && (forced || workspace.reason_to_keep().is_none());
        // Terraform takes a state with an empty part for no state, and would build everything again.
        let is_held_up =
            !unfinished.is_empty() && workspace.status.rescued.is_empty() && workspace.may_track_resources();
        let accepts_runs = workspace.status.ready && !is_finalizing && !is_held_up;
        for run in runs.iter_mut().filter(|run| run.operator_task().is_none()) {
            if accepts_runs && run.status.phase == Phase::Queued && !queue::is_in_queue(run) {
                self.start(run, &workspace).await?;
            }
        }
        // The state is backed up before the next change can overwrite it.
        let is_due = |run: &Run| {
            let changes_state = run.spec.invocation.command().queued;
            !run.status.phase.is_final() && (run.operator_task().is_some() || changes_state)
        };
        let need = if is_finalizing {
            BackupAssurance::Newest
        } else if runs.iter().any(is_due) {
            BackupAssurance::Confirmed
        } else {
            BackupAssurance::Recent
        };
        let saved = match prepared {
            Ok(latest) => self.back_up(&mut workspace, latest, need).await,
            Err(error) => Err(error),
        };
        for run in runs.iter_mut().filter(|run| run.status.phase == Phase::Queued && !queue::is_in_queue(run))
        {
            if let Some(task) = run.operator_task() {
                self.run_task(task, run, &workspace).await?;
            }
        }
        // A restore fixes a half-written state, so it need not wait behind the runs that this holds up.
        let can_go = |run: &Run| if run.operator_task().is_some() { !is_finalizing } else { accepts_runs };
        let next = runs.iter_mut().find(|run| queue::is_in_queue(run) && can_go(run));
        if let Some(next) = next.filter(|_| workspace.status.active.is_empty()) {
            self.start_from_queue(next, &mut workspace).await?;
        }
        self.clean_up(&runs, &pods).await?;
        // Even a forced deletion waits for the backup, which whoever forced it may be counting on.
        if is_finalizing && (saved.is_ok() || !workspace.status.ready) {
            return self.finalize(&workspace, &pods).await.map(|()| BUSY_DELAY);
        }

        workspace.status.queue =
            runs.iter().filter(|run| queue::is_in_queue(run)).map(Run::name_any).collect();
        workspace.status.awaits_bucket =
            saved.as_ref().is_err_and(|error| error.kind == DiagnosticKind::BucketOutage);
        workspace.status.message =
            saved.err().map_or_else(|| notice(&workspace), |error| error.message.clone());
        if is_held_up && workspace.status.active.is_empty() {
            workspace.status.message = format!(
                "its state is half written, and no run is writing it; go back to a backup with `terrace remote workspace restore`, or delete the Secrets {}",
                unfinished.join(", ")
            );
        }
        self.publish(&workspace, &before).await?;
        let busy =
            !workspace.status.message.is_empty() || runs.iter().any(|run| !run.status.phase.is_final());
        let expiries =
            runs.iter().filter_map(|run| self.seconds_to_keep(run)).map(|left| Duration::from_secs(left + 1));
        Ok(expiries.fold(if busy { BUSY_DELAY } else { IDLE_DELAY }, Duration::min))
    }

    /// Starts the run at the head of the queue, or carries it out if it is an operator task.
    async fn start_from_queue(&self, run: &mut Run, workspace: &mut Workspace) -> Result<()> {
        if let Some(task) = run.operator_task() {
            // Its end starts another pass, which backs up the new state before the next run.
            return self.run_task(task, run, workspace).await;
        }
        // An empty state is anyone's. It changes hands now, since even a run that fails can leave resources.
        if !workspace.may_track_resources() {
            self.record_owner(workspace, run).await?;
        }
        self.start(run, workspace).await?;
        if run.status.phase == Phase::Starting {
            workspace.status.active = run.name_any();
        }
        Ok(())
    }

    /// The workspace's runs in the order of the queue, without those being deleted, and its pods.
    async fn runs_and_pods(&self) -> Result<(Vec<Run>, Vec<Pod>)> {
        let runs = self.api::<Run>();
        let pods = self.api::<Pod>();
        let labelled = ListParams::default().labels(&format!("{WORKSPACE_LABEL}={}", self.name));
        let selected = Run::of_workspace(self.name);
        let (runs, pods) =
            tokio::try_join!(runs.list(&selected), pods.list(&labelled)).or_cannot("list the runs")?;
        let mut runs: Vec<Run> =
            runs.into_iter().filter(|run| run.metadata.deletion_timestamp.is_none()).collect();
        queue::sort(&mut runs);
        Ok((runs, pods.items))
    }

    /// The Secrets of the workspace's state, including those of rescued states.
    pub(super) async fn secrets(&self) -> Result<Vec<Secret>> {
        Ok(self.api().list(&state::of_workspace(self.name)).await.or_cannot("read the state")?.items)
    }

    /// Makes the workspace fit for runs, and returns its latest state.
    async fn prepare(
        &self,
        workspace: &mut Workspace,
        secrets: Vec<Secret>,
        is_unfinished: bool,
    ) -> Result<Option<StoredState>> {
        if self.namespace == self.operator.settings.namespace {
            return Err(Diagnostic::error(
                "a workspace cannot be in the operator's namespace, where its pods would get the operator's rights",
            ));
        }
        let generation = workspace.metadata.generation.unwrap_or(0);
        let outdated = !workspace.status.ready || workspace.status.observed_generation != generation;
        if workspace.metadata.deletion_timestamp.is_some() {
            // As when its namespace is being deleted: nothing is left to protect, and nothing can be made.
            if secrets.is_empty() {
                workspace.status = WorkspaceStatus::default();
                return Ok(None);
            }
        } else if outdated {
            self.provision(workspace).await?;
            workspace.status.observed_generation = generation;
        }
        self.load_state(workspace, secrets, is_unfinished).await
    }

    /// Adds the finalizer, and creates the service account, role binding and cache volume that pods need.
    async fn provision(&self, workspace: &Workspace) -> Result<()> {
        let held = workspace.finalizers().iter().any(|finalizer| finalizer == Workspace::FINALIZER);
        if !held {
            self.set_finalizers(workspace, Some(Workspace::FINALIZER)).await?;
        }
        let account: ServiceAccount = from_manifest(json!({"metadata": {"name": ACCOUNT}}))?;
        create_if_missing(&self.api(), &account).await.or_cannot("create the service account")?;
        let binding: RoleBinding = from_manifest(json!({
            "metadata": {"name": "terrace-runner"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "terrace-runner"},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.namespace}],
        }))?;
        create_if_missing(&self.api(), &binding).await.or_cannot("bind the service account")?;
        let Some(cache) = &workspace.spec.cache else { return Ok(()) };
        let claim: PersistentVolumeClaim = from_manifest(json!({
            "metadata": {"name": pod::cache_name(self.name), "ownerReferences": [workspace.owner_ref(&())]},
            "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": cache.storage_class,
                "resources": {"requests": {"storage": cache.size}}},
        }))?;
        create_if_missing(&self.api(), &claim).await.or_cannot("create the cache volume")
    }

    /// Deletes the runs, and once their pods have ended, the state. No Secret has an owner, so that
    /// nothing but this deletes one.
    async fn finalize(&self, workspace: &Workspace, pods: &[Pod]) -> Result<()> {
        let runs = self
            .api::<Run>()
            .delete_collection(&DeleteParams::background(), &Run::of_workspace(self.name))
            .await;
        runs.or_cannot("delete the runs")?;
        self.clean_up(&[], pods).await?;
        if pods.iter().any(pod::is_live) {
            return Ok(());
        }
        for secret in self.secrets().await? {
            delete_if_present(&self.api::<Secret>(), &secret.name_any())
                .await
                .or_cannot("delete the state")?;
        }
        let lock = state::lock_name(self.name);
        delete_if_present(&self.api::<Lease>(), &lock).await.or_cannot("delete the lock")?;
        self.log("deleted");
        self.set_finalizers(workspace, None).await
    }

    /// Adds terrace's finalizer `ours`, or removes it if that is `None`. Other finalizers stay.
    async fn set_finalizers(&self, workspace: &Workspace, ours: Option<&str>) -> Result<()> {
        let others =
            workspace.finalizers().iter().map(String::as_str).filter(|&name| name != Workspace::FINALIZER);
        let finalizers: Vec<&str> = others.chain(ours).collect();
        let patch =
            json!({"metadata": {"resourceVersion": workspace.resource_version(), "finalizers": finalizers}});
        let patched =
            self.api::<Workspace>().patch(self.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).or_cannot("update the finalizers")
    }

    /// Stores the workspace's status if it differs from `before`.
    async fn publish(&self, workspace: &Workspace, before: &WorkspaceStatus) -> Result<()> {
        let status = &workspace.status;
        if status == before {
            return Ok(());
        }
        if status.message != before.message && !status.message.is_empty() {
            self.log(&status.message);
        }
        let patch = json!({"apiVersion": Workspace::api_version(&()), "kind": Workspace::kind(&()),
            "metadata": {"uid": workspace.uid()}, "status": status});
        let params = PatchParams::apply("terrace-operator").force();
        let patched = self.api::<Workspace>().patch_status(self.name, &params, &Patch::Apply(patch)).await;
        patched.map(drop).or_cannot("update the workspace")
    }
}

/// The status message for a workspace that works: a rescued state or a waiting deletion, or else nothing.
fn notice(workspace: &Workspace) -> String {
    if !workspace.status.rescued.is_empty() {
        return format!(
            "a state that its backend refused is saved in the Secrets {}; give the root module a backend \
             that can hold it, then run `terrace remote state push -- errored.tfstate`",
            workspace.status.rescued.join(", ")
        );
    }
    let waiting = workspace.reason_to_keep().filter(|_| workspace.metadata.deletion_timestamp.is_some());
    waiting.map(|reason| format!("its deletion waits, since it {reason}")).unwrap_or_default()
}
