//! Takes a run through its phases: admitted, started, followed to its end, and deleted.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::{Map, Value, json};

use super::pod::{self, PodProgress};
use super::{WorkspacePass, queue};
use crate::base::diagnostic::Result;
use crate::kubernetes::api::{
    OrCannot, create_if_missing, delete_if_present, explain, has_code, now, seconds_since,
};
use crate::kubernetes::resources::{Owner, Phase, RUN_LABEL, Run, RunStatus, Upload, Workspace};

impl WorkspacePass<'_> {
    /// Brings each run that has, or had, a pod up to date with it.
    pub(super) async fn follow_pods(
        &self,
        runs: &mut [Run],
        pods: &[Pod],
        workspace: &mut Workspace,
    ) -> Result<()> {
        for run in runs.iter_mut().filter(|run| !run.status.phase.is_final()) {
            let name = run.pod_name();
            let phase = |phase, message| RunStatus { phase, message, ..run.status.clone() };
            let status = match pods.iter().find(|pod| pod.name_any() == name).map(pod::progress) {
                None if matches!(run.status.phase, Phase::New | Phase::Queued)
                    || run.operator_task().is_some() =>
                {
                    continue;
                }
                None => queue::failed(run, "its pod was deleted"),
                Some(PodProgress::Pending(obstacle)) => phase(Phase::Starting, obstacle),
                Some(PodProgress::Running) => phase(Phase::Running, String::new()),
                Some(PodProgress::Broken(why)) => queue::failed(run, why),
                Some(PodProgress::Exited(code)) => {
                    if code == 0 && run.spec.invocation.command().name == "state push" {
                        self.resolve_rescues().await?;
                    }
                    if code == 0 && run.proves_ownership() {
                        self.record_owner(workspace, run).await?;
                    }
                    let exit_code = Some(code);
                    let finished_at = Some(now());
                    RunStatus { exit_code, finished_at, ..phase(Phase::Completed, String::new()) }
                }
            };
            self.set_status(run, status).await?;
        }
        Ok(())
    }

    /// Notes that the state is that of the run's root module, if the run names one.
    pub(super) async fn record_owner(&self, workspace: &mut Workspace, run: &Run) -> Result<()> {
        let Some(module) = run.root_module() else { return Ok(()) };
        if workspace.owner().as_ref() == Some(&module) {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": {Owner::ANNOTATION: module.encode()}}}));
        let patched = self.api::<Workspace>().patch(self.name, &PatchParams::default(), &patch).await;
        workspace.metadata = patched.or_cannot("record the workspace's owner")?.metadata;
        self.log(format!("belongs to {module}"));
        Ok(())
    }

    /// Gives each new run its ticket, and fails the waiting runs that may not start. `runs` are sorted.
    pub(super) async fn admit(&self, runs: &mut [Run], workspace: &Workspace) -> Result<()> {
        let mut last_ticket = runs.iter().map(|run| run.status.ticket).max().unwrap_or(0);
        for run in runs.iter_mut().filter(|run| matches!(run.status.phase, Phase::New | Phase::Queued)) {
            let mut admitted = run.clone();
            if run.status.phase == Phase::New {
                last_ticket += 1;
                admitted.status = queue::admit(run, workspace, last_ticket);
            }
            let refused = queue::refusal(&admitted, workspace).map(|why| queue::failed(&admitted, why));
            self.set_status(run, refused.unwrap_or(admitted.status)).await?;
        }
        self.withdraw_approvals(runs, workspace).await
    }

    /// Removes the approvals of `runs` from the workspace, since an approval is good for one run only.
    async fn withdraw_approvals(&self, runs: &[Run], workspace: &Workspace) -> Result<()> {
        let keys = runs.iter().map(|run| run.approval().key);
        let used: Map<_, _> = keys
            .filter(|key| workspace.annotations().contains_key(key))
            .map(|key| (key, Value::Null))
            .collect();
        if !used.is_empty() {
            let patch = Patch::Merge(json!({"metadata": {"annotations": used}}));
            let patched = self.api::<Workspace>().patch(self.name, &PatchParams::default(), &patch).await;
            patched.or_cannot("withdraw approvals")?;
        }
        Ok(())
    }

    /// Creates the run's role and pod, and then updates its status. The pod's name is fixed, so a start that is cut
    /// short is repeated safely.
    pub(super) async fn start(&self, run: &mut Run, workspace: &Workspace) -> Result<()> {
        let (role, binding) = pod::access(run)?;
        let pod = pod::build(run, workspace, &self.operator.settings.image)?;
        create_if_missing(&self.api(), &role).await.or_cannot("create a role")?;
        create_if_missing(&self.api(), &binding).await.or_cannot("create a role binding")?;
        let status = match create_if_missing(&self.api(), &pod).await {
            Ok(()) => RunStatus { phase: Phase::Starting, message: String::new(), ..run.status.clone() },
            Err(cause) => {
                let message = explain("create the pod", &cause).message.clone();
                // Anything but an invalid pod may pass later: a quota, say, frees up as other runs end.
                let invalid = has_code(&cause, 400) || has_code(&cause, 422);
                if invalid {
                    queue::failed(run, message)
                } else {
                    RunStatus { message, ..run.status.clone() }
                }
            }
        };
        self.set_status(run, status).await
    }

    /// Deletes the runs that ended long enough ago, and interrupts the pods that no run wants any more.
    pub(super) async fn clean_up(&self, runs: &[Run], pods: &[Pod]) -> Result<()> {
        let (expired, kept): (Vec<_>, Vec<_>) =
            runs.iter().partition(|run| self.seconds_to_keep(run) == Some(0));
        for run in expired {
            delete_if_present(&self.api::<Run>(), &run.name_any()).await.or_cannot("delete a run")?;
        }
        for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let run = kept.iter().find(|run| run.pod_name() == pod.name_any());
            if run.is_none_or(|run| run.status.phase == Phase::Failed && pod::is_live(pod)) {
                delete_if_present(&self.api::<Pod>(), &pod.name_any()).await.or_cannot("delete a pod")?;
            }
        }
        Ok(())
    }

    /// The seconds left until the run is deleted, or `None` while it has not ended.
    pub(super) fn seconds_to_keep(&self, run: &Run) -> Option<u64> {
        let age = seconds_since(Some(run.status.finished_at.as_ref()?));
        Some(self.operator.settings.keep_runs.as_secs().saturating_sub(age))
    }

    /// Stores the run's status if it has changed, and deletes the upload of a run that has ended.
    pub(super) async fn set_status(&self, run: &mut Run, status: RunStatus) -> Result<()> {
        if run.status == status {
            return Ok(());
        }
        let name = run.name_any();
        let was = std::mem::replace(&mut run.status, status).phase;
        let replaced = self.api().replace_status(&name, &PostParams::default(), run).await;
        *run = replaced.or_cannot(&format!("update the run {name}"))?;
        let RunStatus { phase, message, .. } = &run.status;
        if *phase != was {
            self.log(format!("{name} of {} is {phase:?} {message}", run.spec.user).trim_end());
        }
        if phase.is_final() {
            let parts = ListParams::default().labels(&format!("{RUN_LABEL}={name}"));
            let deleted = self.api::<Upload>().delete_collection(&DeleteParams::default(), &parts).await;
            deleted.or_cannot("delete an upload")?;
        }
        Ok(())
    }
}
