//! Asks the operator to list a workspace's backups, or to restore one.

use kube::ResourceExt;
use kube::api::PostParams;

use super::follow::Follower;
use super::{Cluster, Controls, Event, Timeouts};
use crate::base::diagnostic::Result;
use crate::kubernetes::api::{OrCannot, delete_if_present};
use crate::kubernetes::operator_task::OperatorTask;
use crate::kubernetes::resources::{BackupSummary, Run, RunSpec, Workspace};

/// The timeouts, input and output of a user who waits for an operator task.
pub(crate) struct Waiter<'a> {
    pub timeouts: Timeouts,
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
            let api = self.api::<Run>(run.namespace().as_deref());
            let name = run.name_any();
            let listed = match self.follow(run, waiter).await {
                Ok(0) => api.get(&name).await.or_cannot("read the list").map(|run| Ok(run.status.backups)),
                stopped => stopped.map(Err),
            };
            // It changed nothing, so it is not kept among the runs. The operator clears it away if this fails.
            _ = delete_if_present(&api, &name).await;
            listed
        })
    }

    /// Makes `backup` the workspace's state, and returns an exit code. With `force`, it may be of another lineage.
    pub fn restore(
        &self,
        workspace: &Workspace,
        backup: &BackupSummary,
        force: bool,
        waiter: Waiter,
    ) -> Result<i32> {
        let task = OperatorTask::Restore { key: backup.key.clone(), force };
        self.block_on(async { self.follow(self.submit(&task, workspace).await?, waiter).await })
    }

    /// Creates the run that asks the operator to carry out `task`.
    async fn submit(&self, task: &OperatorTask, workspace: &Workspace) -> Result<Run> {
        let spec = RunSpec { invocation: task.invocation(), ..RunSpec::default() };
        let run = self.approved_run(spec, workspace).await?;
        self.api(workspace.namespace().as_deref())
            .create(&PostParams::default(), &run)
            .await
            .or_cannot("create the run")
    }

    /// Waits for the operator to end `run`, and returns its exit code.
    async fn follow(&self, run: Run, Waiter { timeouts, controls, on_event }: Waiter<'_>) -> Result<i32> {
        Follower::new(self, run, None, controls, on_event).follow(Some(timeouts)).await
    }
}
