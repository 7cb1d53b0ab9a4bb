//! Asking the operator for a workspace's backups, and to go back to one.

use kube::ResourceExt;
use kube::api::PostParams;

use super::follow::Follower;
use super::{Cluster, Controls, Event, Timeouts};
use crate::base::diagnostic::Result;
use crate::kubernetes::api::{OrCannot, delete_if_present};
use crate::kubernetes::errand::OperatorTask;
use crate::kubernetes::resources::{BackupSummary, Run, RunSpec, Workspace};

/// The user who waits for the operator.
pub(crate) struct Waiter<'a> {
    pub patience: Timeouts,
    pub controls: Controls<'a>,
    pub on_event: &'a mut dyn FnMut(Event),
}

impl Cluster {
    /// The newest `limit` backups up to the number `newest`, newest first; or an exit code, if the user stops waiting.
    pub fn backups(
        &self,
        workspace: &Workspace,
        limit: usize,
        newest: u64,
        waiter: Waiter,
    ) -> Result<Result<Vec<BackupSummary>, i32>> {
        self.block_on(async {
            let run = self.submit(&OperatorTask::Backups { limit, newest }, workspace).await?;
            let (api, name) = (self.api::<Run>(run.namespace().as_deref()), run.name_any());
            let listed = match self.follow(run, waiter).await {
                Ok(0) => api.get(&name).await.or_cannot("read the list").map(|run| Ok(run.status.backups)),
                stopped => stopped.map(Err),
            };
            // It changed nothing, so it is not kept among the runs. The operator clears it away if this fails.
            _ = delete_if_present(&api, &name).await;
            listed
        })
    }

    /// Returns an exit code.
    pub fn restore(
        &self,
        workspace: &Workspace,
        backup: &BackupSummary,
        force: bool,
        waiter: Waiter,
    ) -> Result<i32> {
        let errand = OperatorTask::Restore { key: backup.key.clone(), force };
        self.block_on(async { self.follow(self.submit(&errand, workspace).await?, waiter).await })
    }

    async fn submit(&self, errand: &OperatorTask, workspace: &Workspace) -> Result<Run> {
        let spec = RunSpec { invocation: errand.invocation(), ..RunSpec::default() };
        let run = self.approved_run(spec, workspace).await?;
        self.api(workspace.namespace().as_deref())
            .create(&PostParams::default(), &run)
            .await
            .or_cannot("create the run")
    }

    async fn follow(&self, run: Run, Waiter { patience, controls, on_event }: Waiter<'_>) -> Result<i32> {
        Follower::new(self, run, None, controls, on_event).follow(Some(patience)).await
    }
}
