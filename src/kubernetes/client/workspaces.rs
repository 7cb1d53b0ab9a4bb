//! Creates, reads and deletes workspaces.

use std::time::{Duration, Instant};

use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::Cluster;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::check_stop;
use crate::kubernetes::api::{OrCannot, delete_if_present, explain, has_code};
use crate::kubernetes::resources::{Owner, Run, Workspace, WorkspaceRef, WorkspaceSpec};

/// How long a deletion waits for the active run to end. A client has its exit code a moment before Kubernetes reports
/// that the pod has ended.
const RUN_END_WAIT: Duration = Duration::from_secs(10);

impl Cluster {
    /// The API for the workspaces in the namespace of `workspace`.
    fn workspace_api(&self, workspace: &WorkspaceRef) -> Api<Workspace> {
        self.api(workspace.namespace.as_deref())
    }

    /// The workspaces in `namespace`, or else in the namespace of the kubeconfig's context.
    pub fn workspaces(&self, namespace: Option<&str>) -> Result<Vec<Workspace>> {
        self.list_workspaces(&self.api(namespace))
    }

    pub fn workspaces_in_all_namespaces(&self) -> Result<Vec<Workspace>> {
        self.list_workspaces(&Api::all(self.client.clone()))
    }

    fn list_workspaces(&self, api: &Api<Workspace>) -> Result<Vec<Workspace>> {
        Ok(self.block_on(api.list(&ListParams::default())).or_cannot("list the workspaces")?.items)
    }

    pub fn find_workspace(&self, workspace: &WorkspaceRef) -> Result<Option<Workspace>> {
        let found = self.block_on(self.workspace_api(workspace).get_opt(&workspace.name));
        found.or_cannot(&format!("read the workspace {}", self.qualify(workspace)))
    }

    /// Reads a workspace that must exist.
    pub fn workspace(&self, workspace: &WorkspaceRef) -> Result<Workspace> {
        if let Some(found) = self.find_workspace(workspace)? {
            return Ok(found);
        }
        let others: Vec<String> =
            self.workspaces(workspace.namespace.as_deref())?.iter().map(Workspace::name_any).collect();
        Err(Diagnostic::error(format!("there is no workspace {}", self.qualify(workspace)))
            .hint("`terrace remote workspace new NAME` makes one, and `select NAME` chooses one for this directory")
            .suggest(&workspace.name, others.iter().map(String::as_str)))
    }

    /// Creates a workspace and returns it once it is ready, or returns `None` if the name is taken. `say` is told of a
    /// long wait.
    pub fn create_workspace(
        &self,
        workspace: &WorkspaceRef,
        spec: WorkspaceSpec,
        made_for: Option<&Owner>,
        timeout: Duration,
        say: &dyn Fn(String),
    ) -> Result<Option<Workspace>> {
        let api = self.workspace_api(workspace);
        let full_name = self.qualify(workspace);
        let mut new = Workspace::new(&workspace.name, spec);
        if let Some(module) = made_for {
            new.annotations_mut().insert(Owner::MADE_FOR.into(), module.encode());
        }
        match self.block_on(api.create(&PostParams::default(), &new)) {
            Err(cause) if has_code(&cause, 409) => return Ok(None),
            Err(cause) => return Err(explain(&format!("create the workspace {full_name}"), &cause)),
            Ok(_) => {}
        }
        let answered = |found: Option<&Workspace>| {
            found.is_none_or(|found| found.status.ready || !found.status.message.is_empty())
        };
        let awaits_bucket = |found: &Workspace| !found.status.ready && found.status.awaits_bucket;
        let began = Instant::now();
        let mut answer = self.await_workspace(workspace, timeout, answered);
        if let Some(Some(found)) = &answer
            && awaits_bucket(found)
        {
            say(format!(
                "The workspace {full_name} waits, since it may have a backup: {}",
                found.status.message
            ));
            let left = timeout.saturating_sub(began.elapsed());
            answer =
                self.await_workspace(workspace, left, |found| !found.is_some_and(awaits_bucket)).or(answer);
        }
        let problem = match answer {
            Some(Some(found)) if found.status.ready => return Ok(Some(found)),
            Some(Some(found)) => found.status.message,
            Some(None) => "it was deleted".into(),
            None => "the operator does not answer".into(),
        };
        Err(Diagnostic::error(format!("the workspace {full_name} was created, but is not ready: {problem}"))
            .hint(format!(
                "the operator keeps trying; then use `terrace remote workspace select {full_name}`"
            )))
    }

    /// Deletes a workspace, and returns once it and its state are gone. Without `force`, refuses one that is busy or
    /// has resources.
    pub fn delete_workspace(&self, workspace: &WorkspaceRef, force: bool, timeout: Duration) -> Result<()> {
        let api = self.workspace_api(workspace);
        let full_name = self.qualify(workspace);
        let found = self.workspace(workspace)?;
        let action = format!("delete the workspace {full_name}");
        if force {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {Workspace::FORCE: "true"}}}));
            self.block_on(api.patch(&workspace.name, &PatchParams::default(), &patch)).or_cannot(&action)?;
        } else {
            let idle = |found: Option<&Workspace>| found.is_none_or(|found| found.status.active.is_empty());
            let when_idle = self.await_workspace(workspace, RUN_END_WAIT, idle).flatten();
            if let Some(reason) = when_idle.as_ref().unwrap_or(&found).reason_to_keep() {
                return Err(Diagnostic::error(format!("the workspace {full_name} {reason}")).hint(
                    "`terrace remote destroy` removes resources; `--force` deletes the state all the same",
                ));
            }
        }
        self.block_on(delete_if_present(&api, &workspace.name)).or_cannot(&action)?;
        let gone = |now: Option<&Workspace>| now.is_none_or(|now| now.uid() != found.uid());
        if self.await_workspace(workspace, timeout, gone).is_some() {
            return Ok(());
        }
        let error = Diagnostic::error(format!(
            "the workspace {full_name} is marked for deletion, but is still there"
        ))
        .hint("it goes once its pods have ended and its state is backed up");
        let obstacle = self.find_workspace(workspace)?.map(|found| found.status.message).unwrap_or_default();
        Err(if obstacle.is_empty() { error } else { error.note(obstacle) })
    }

    /// Waits until no run is changing the workspace's state or waits to, so that what is read next is not stale.
    pub fn await_quiet(&self, workspace: &Workspace, timeout: Duration, say: &dyn Fn(String)) -> Result<()> {
        const POLL: Duration = Duration::from_millis(500);
        let name = workspace.reference();
        let began = Instant::now();
        let mut announced = None;
        loop {
            let runs = self.runs(&name)?;
            let changes_state =
                |run: &&Run| run.spec.invocation.command().queued && !run.status.phase.is_final();
            let Some(busy) = runs.iter().find(changes_state).map(Run::name_any) else { return Ok(()) };
            if began.elapsed() > timeout {
                return Err(Diagnostic::error(format!("{busy} is still changing the state of {name}")));
            }
            if announced.as_ref() != Some(&busy) {
                say(format!("Waiting for {busy}, which changes the state"));
                announced = Some(busy);
            }
            check_stop()?;
            std::thread::sleep(POLL);
        }
    }

    /// Waits for `condition`. Returns the workspace that met it, which is `None` if it is gone; or `None` after the
    /// `timeout`.
    fn await_workspace(
        &self,
        workspace: &WorkspaceRef,
        timeout: Duration,
        condition: impl Fn(Option<&Workspace>) -> bool + Copy,
    ) -> Option<Option<Workspace>> {
        let met = async {
            loop {
                match await_condition(self.workspace_api(workspace), &workspace.name, condition).await {
                    Ok(found) => return found,
                    Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                }
            }
        };
        self.block_on(async { tokio::time::timeout(timeout, met).await.ok() })
    }
}
