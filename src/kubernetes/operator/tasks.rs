//! Carries out operator tasks: listing a workspace's backups, and restoring one.
//!
//! A restore waits in the queue, backs up the state that it replaces, and then changes one Secret in one request. It
//! holds no lock that an interruption could leave behind.

use base64::Engine;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::WorkspacePass;
use super::backup::{append, describe, number_of};
use super::queue::{completed, failed};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::kubernetes::api::{OrCannot, delete_if_present};
use crate::kubernetes::operator_task::OperatorTask;
use crate::kubernetes::resources::{BackupSummary, Phase, Run, RunStatus, Workspace};
use crate::kubernetes::state::{self, StoredState};

/// The annotation, on the Secret of a state, with the UID of the run that last put a backup there.
const RESTORED_BY: &str = "terrace.dev/restored-by";

/// A backup that is ready to replace the current state, which is itself safe in the bucket.
struct Replacement {
    gzipped: Vec<u8>,
    /// The message for the user: what happens, and how to undo it.
    report: String,
}

impl WorkspacePass<'_> {
    /// Carries out `task`, and ends `run` as completed or failed.
    pub(super) async fn run_task(
        &self,
        task: OperatorTask,
        run: &mut Run,
        workspace: &Workspace,
    ) -> Result<()> {
        let outcome = match task {
            OperatorTask::Backups { limit, newest } => {
                let listed = self.list_backups(workspace, limit, newest).await;
                listed.map(|backups| RunStatus { backups, ..completed(run) })
            }
            OperatorTask::Restore { key, force } => {
                self.restore_backup(run, workspace, key, force).await.map(|()| completed(run))
            }
        };
        let status = outcome.unwrap_or_else(|error| failed(run, &error.message));
        self.set_status(run, status).await
    }

    /// Summarizes the newest `limit` backups up to the number `newest`, and marks that of the current state.
    async fn list_backups(
        &self,
        workspace: &Workspace,
        limit: usize,
        newest: u64,
    ) -> Result<Vec<BackupSummary>> {
        let (bucket, directory) = self.require_backups(workspace)?;
        let limit = limit.min(BackupSummary::MOST_LISTED);
        let mut backups = bucket.call(move |store| describe(store, &directory, limit, newest)).await?;
        let latest = workspace.status.backup.as_ref().map(|backup| &backup.key);
        for backup in &mut backups {
            backup.current = Some(&backup.key) == latest;
        }
        Ok(backups)
    }

    /// Makes the backup at `key` the workspace's state. It can be repeated after an interruption.
    async fn restore_backup(
        &self,
        run: &mut Run,
        workspace: &Workspace,
        key: String,
        force: bool,
    ) -> Result<()> {
        let lock = self.lock().await?;
        let secrets = self.secrets().await?;
        let parts = state::parts(self.name, &secrets);
        let is_marked =
            parts.first().is_some_and(|first| first.annotations().get(RESTORED_BY) == run.uid().as_ref());
        // An operator that was killed may have got this far.
        if is_marked {
            return self.delete_surplus(&parts).await;
        }
        if run.status.phase == Phase::Running && StoredState::rescued(&secrets).is_some() {
            return Ok(());
        }
        if let Some(holder) = holder_of(lock.as_ref()) {
            return Err(Diagnostic::error(format!(
                "the state is locked; if nothing is using it, run `terrace remote force-unlock -- {holder}`"
            )));
        }
        let Replacement { gzipped, report } = self.replacement(workspace, &secrets, key, force).await?;
        // This fails if the run has been cancelled, and from now on its client will not cancel it.
        self.set_status(run, RunStatus { phase: Phase::Running, message: report, ..run.status.clone() })
            .await?;
        match parts.first().filter(|_| gzipped.len() <= state::SECRET_SIZE) {
            Some(first) => {
                self.overwrite(first, &gzipped, run).await?;
                self.delete_surplus(&parts).await?;
            }
            None => _ = self.create_secrets(&gzipped).await?,
        }
        let version = |lease: Option<Lease>| lease.and_then(|lease| lease.resource_version());
        if version(self.lock().await?) != version(lock) {
            return Err(Diagnostic::error(
                "the backup was restored, but something outside the queue locked the state meanwhile, and may overwrite it",
            ));
        }
        Ok(())
    }

    /// Reads and checks the backup at `key`, gives it a new serial, and backs up the current state.
    async fn replacement(
        &self,
        workspace: &Workspace,
        secrets: &[Secret],
        key: String,
        force: bool,
    ) -> Result<Replacement> {
        let (bucket, directory) = self.require_backups(workspace)?;
        // The key is the user's text, and must not lead to another workspace's backup.
        let number = number_of(&directory, &key);
        let number =
            number.ok_or_else(|| Diagnostic::error(format!("{key} is no backup of this workspace")))?;
        let backup = bucket.call(move |store| store.get(&key)).await?;
        let backup = backup.ok_or_else(|| Diagnostic::error(format!("there is no backup {number}")))?.bytes;
        let theirs = state::history(&backup)
            .ok_or_else(|| Diagnostic::error(format!("backup {number} is damaged")))?;
        if !workspace.status.ready {
            return Err(Diagnostic::error(format!(
                "the workspace is not ready: {}",
                workspace.status.message
            )));
        }

        let current = StoredState::current(self.name, secrets).map(|stored| stored.gzipped);
        let ours = current.as_deref().and_then(state::history);
        if !force && ours.as_ref().is_some_and(|ours| ours.lineage != theirs.lineage) {
            return Err(Diagnostic::error(format!(
                "backup {number} has another lineage, so it is no earlier version of this state; `--force` restores it all the same"
            )));
        }
        // With a serial that has been used before, a saved plan for another state would apply.
        let known = workspace.status.state.as_ref().map_or(0, |state| state.serial);
        let last = ours.map_or(known, |ours| ours.serial).max(theirs.serial);
        let gzipped = state::with_serial(&backup, last.saturating_add(1))
            .map_err(|cause| Diagnostic::io("prepare", format!("backup {number}"), &cause))?;

        let mut report = if gzipped.len() <= state::SECRET_SIZE {
            format!("backup {number} is the state now")
        } else {
            format!(
                "backup {number} does not fit one Secret, so it waits as a rescued state: \
                 `terrace remote state push -- errored.tfstate` completes this"
            )
        };
        if let Some(current) = current {
            let kept =
                bucket.call(move |store| Ok(number_of(&directory, &append(store, &directory, &current)?)));
            if let Some(kept) = kept.await? {
                report += &format!("; the state before it is backup {kept}");
            }
        }
        Ok(Replacement { gzipped, report })
    }

    /// Reads the Lease by which Terraform locks the state.
    async fn lock(&self) -> Result<Option<Lease>> {
        self.api::<Lease>().get_opt(&state::lock_name(self.name)).await.or_cannot("read the lock")
    }

    /// Puts a state into `secret`, marked as restored by `run`. Fails if the Secret has changed since it was backed
    /// up.
    async fn overwrite(&self, secret: &Secret, gzipped: &[u8], run: &Run) -> Result<()> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": secret.resource_version(), "annotations": {RESTORED_BY: run.uid()}},
            "data": {state::KEY: base64::prelude::BASE64_STANDARD.encode(gzipped)},
        }));
        let patched = self.api::<Secret>().patch(&secret.name_any(), &PatchParams::default(), &patch).await;
        patched.map(drop).or_cannot("write the state")
    }

    /// Deletes every part but the first. It starts from the last, so that what is left after an interruption is still
    /// found.
    async fn delete_surplus(&self, parts: &[&Secret]) -> Result<()> {
        for part in parts.iter().skip(1).rev() {
            delete_if_present(&self.api::<Secret>(), &part.name_any())
                .await
                .or_cannot("delete a part of the state")?;
        }
        Ok(())
    }
}

/// The id of the Terraform lock, if the Lease is held.
fn holder_of(lock: Option<&Lease>) -> Option<&str> {
    lock?.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
