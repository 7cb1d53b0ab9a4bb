//! Submits runs, and finds and cancels them.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::follow::{CANCELLED, Follower};
use super::returns::ReturnedFiles;
use super::{Cluster, Controls, Event, Job, RootModule, Timeouts};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::hash::sha256_hex;
use crate::kubernetes::api::{OrCannot, delete_if_present, explain, has_code};
use crate::kubernetes::command::Invocation;
use crate::kubernetes::resources::{Parts, RUN_LABEL, Run, RunSpec, Upload, Workspace, WorkspaceRef};

impl Cluster {
    /// The name by which the API server knows us.
    async fn user(&self) -> Result<&String> {
        let look_up = async || {
            let api = Api::<SelfSubjectReview>::all(self.client.clone());
            let review = api.create(&PostParams::default(), &SelfSubjectReview::default()).await;
            let name = review
                .or_cannot("ask the cluster who you are")?
                .status
                .and_then(|status| status.user_info?.username);
            name.ok_or_else(|| Diagnostic::error("the cluster does not know your user name"))
        };
        self.user.get_or_try_init(look_up).await
    }

    /// Runs `job` to its end, and returns its exit code.
    pub fn execute(
        &self,
        job: Job,
        workspace: &Workspace,
        timeouts: Timeouts,
        mut controls: Controls<'_>,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<i32> {
        for warning in job.check(workspace)? {
            on_event(Event::Warning(warning));
        }
        let archive = job.pack()?;
        let code = self.block_on(async {
            let run = tokio::select! {
                staged = self.stage(&job, &archive, workspace) => staged?,
                () = controls.stop_requested() => return Ok(CANCELLED),
            };
            let api = self.api::<Run>(workspace.namespace().as_deref());
            let run = api.create(&PostParams::default(), &run).await.or_cannot("create the run")?;
            Follower::new(self, run, Some(job.returns()), controls, on_event).follow(Some(timeouts)).await
        })?;
        // The operator tries the bucket when a run leaves the queue, which is after the warnings above.
        if job.invocation.command().queued
            && workspace.warning().is_none()
            && let Ok(Some(now)) = self.find_workspace(&workspace.reference())
            && now.status.rescued.is_empty()
            && let Some(warning) = now.warning()
        {
            on_event(Event::Warning(warning));
        }
        if code == 0 {
            job.remember()?;
        }
        Ok(code)
    }

    /// Writes the approval and the upload, and returns the run to create. Once created, the run needs no client.
    async fn stage(&self, job: &Job<'_>, archive: &[u8], workspace: &Workspace) -> Result<Run> {
        let spec = RunSpec {
            invocation: job.invocation.clone(),
            directory: job.directory().to_string(),
            upload: sha256_hex(archive),
            input: job.input,
            ..RunSpec::default()
        };
        let mut run = self.approved_run(spec, workspace).await?;
        run.annotations_mut().extend(job.annotations());
        let name = run.name_any();
        let template =
            ObjectMeta { labels: Some([(RUN_LABEL.into(), name.clone())].into()), ..Default::default() };
        Upload::write(&self.api(workspace.namespace().as_deref()), &name, &template, archive)
            .await
            .or_cannot("upload")?;
        Ok(run)
    }

    /// A run of this user in `workspace`, approved if its command is privileged, but not created yet.
    pub(super) async fn approved_run(&self, spec: RunSpec, workspace: &Workspace) -> Result<Run> {
        let unique = uuid::Uuid::new_v4().simple().to_string();
        let name = format!("{}-{}", spec.invocation.command().name.replace(' ', "-"), &unique[..10]);
        let run = Run::new(
            &name,
            RunSpec { workspace: workspace.name_any(), user: self.user().await?.clone(), ..spec },
        );
        if run.spec.invocation.is_privileged(&workspace.spec.privileged_commands) {
            self.approve(&run, workspace).await?;
        }
        Ok(run)
    }

    /// Writes the approval of `run` on the workspace, which takes the right to update that.
    async fn approve(&self, run: &Run, workspace: &Workspace) -> Result<()> {
        let approval = run.approval();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {approval.key: approval.digest}}}));
        let api = self.api::<Workspace>(workspace.namespace().as_deref());
        match api.patch(&workspace.name_any(), &PatchParams::default(), &patch).await {
            Ok(_) => Ok(()),
            Err(cause) if has_code(&cause, 403) => {
                Err(forbidden(&run.spec.invocation, &run.spec.user, workspace))
            }
            Err(cause) => Err(explain("approve the run", &cause)),
        }
    }

    /// Fails if `command` is privileged in `workspace`, and the user may not approve it.
    pub fn check_privilege(&self, command: &Invocation, workspace: &Workspace) -> Result<()> {
        if !command.is_privileged(&workspace.spec.privileged_commands) {
            return Ok(());
        }
        self.block_on(async {
            let api = self.api::<Workspace>(workspace.namespace().as_deref());
            let dry_run = PatchParams::default().dry_run();
            match api.patch(&workspace.name_any(), &dry_run, &Patch::Merge(json!({}))).await {
                Err(cause) if has_code(&cause, 403) => Err(forbidden(command, self.user().await?, workspace)),
                outcome => outcome.map(drop).or_cannot("ask for the right to approve a run"),
            }
        })
    }

    /// The runs of a workspace, oldest first.
    pub fn runs(&self, workspace: &WorkspaceRef) -> Result<Vec<Run>> {
        let api = self.api::<Run>(workspace.namespace.as_deref());
        let mut runs =
            self.block_on(api.list(&Run::of_workspace(&workspace.name))).or_cannot("list the runs")?.items;
        runs.sort_by_key(|run| (run.creation_timestamp(), run.status.ticket == 0, run.status.ticket));
        Ok(runs)
    }

    pub fn run_named(&self, namespace: Option<&str>, name: &str) -> Result<Run> {
        let found = self.block_on(self.api::<Run>(namespace).get_opt(name)).or_cannot("read the run")?;
        found.ok_or_else(|| {
            Diagnostic::error(format!("there is no run {name}"))
                .hint("`terrace remote runs` lists those that are kept")
        })
    }

    /// The user's oldest unfinished run, or else their latest, or else anyone's latest.
    pub fn current_run(&self, workspace: &WorkspaceRef) -> Result<Run> {
        let runs = self.runs(workspace)?;
        let user = self.block_on(self.user())?;
        let mut own = runs.iter().filter(|run| run.spec.user == *user);
        let chosen = own.clone().find(|run| !run.status.phase.is_final()).or(own.next_back()).or(runs.last());
        chosen.cloned().ok_or_else(|| {
            Diagnostic::error(format!("the workspace {} has no runs", self.qualify(workspace)))
        })
    }

    /// Whether this user has created `run`.
    pub fn is_own(&self, run: &Run) -> Result<bool> {
        Ok(*self.block_on(self.user())? == run.spec.user)
    }

    /// Replays a run and follows it to its end. Files come back only from the user's own run of `module`,
    /// since whoever made a run chose their paths.
    pub fn reattach(
        &self,
        run: Run,
        module: &RootModule,
        controls: Controls<'_>,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<i32> {
        let ours = self.is_own(&run)? && run.spec.directory == module.dir.as_str();
        let returns = ours.then(|| ReturnedFiles::of(module, &run.spec.invocation));
        self.block_on(Follower::new(self, run, returns, controls, on_event).follow(None))
    }

    /// Takes a run out of the queue, or interrupts it.
    pub fn cancel(&self, run: &Run) -> Result<()> {
        let api = self.api::<Run>(run.namespace().as_deref());
        self.block_on(delete_if_present(&api, &run.name_any())).or_cannot("cancel the run")
    }
}

/// The error for a privileged command that `user` may not approve.
fn forbidden(command: &Invocation, user: &str, workspace: &Workspace) -> Diagnostic {
    let name = command.command().name;
    let message = format!("`{name}` is privileged in the workspace {}", workspace.reference());
    let error = Diagnostic::error(format!("{message}, and is forbidden to {user}"))
        .hint("it takes the right to update the workspace, which the role `terrace-admin` has");
    if command.is_known() {
        return error;
    }
    error.note("a shell or an unknown command can do anything, so it is privileged if any command is")
}
