//! Works out which cluster, directory and workspace a command is about.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Context, values};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Disk;
use crate::base::path::ProjectPath;
use crate::codegen::project::find_root;
use crate::kubernetes::client::{Choice, Cluster, Reason, RootModule, SavedSettings, Timeouts};
use crate::kubernetes::{WorkspaceRef, check_namespace};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub(super) struct ClusterArgs {
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The Kubernetes namespace [default: the context's; for `install`, terrace]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = check_namespace)]
    pub namespace: Option<String>,
    /// The workspace [default: the selected one, the root module's own, or default]
    #[arg(short, long, global = true, value_name = "[NAMESPACE/]NAME")]
    workspace: Option<WorkspaceRef>,
    /// The root module [default: the working directory]
    #[arg(long, global = true, value_name = "DIR")]
    path: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct TimeoutArgs {
    /// Cancel a run that has not left the queue and started by then
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = values::duration)]
    pod_timeout: Duration,
    /// Cancel a run that the operator has not answered by then
    #[arg(long, default_value = "2m", value_name = "TIME", value_parser = values::duration)]
    reconcile_timeout: Duration,
}

impl TimeoutArgs {
    pub fn timeouts(&self) -> Timeouts {
        Timeouts { operator: self.reconcile_timeout, start: self.pod_timeout }
    }
}

impl ClusterArgs {
    pub fn connect(&self) -> Result<Cluster> {
        Cluster::connect(self.context.as_deref())
    }

    /// The root module's directory, with links resolved.
    pub fn dir(&self, cx: &Context) -> Result<PathBuf> {
        let dir = cx.working_dir.join(self.path.clone().unwrap_or_default());
        dir.canonicalize().map_err(|cause| Diagnostic::io("enter", dir.display(), &cause))
    }

    /// The root module, as a part of its project if it is in one.
    pub fn root_module<'c>(&self, cx: &'c Context) -> Result<RootModule<'c>, Diagnostics> {
        let dir = self.dir(cx)?;
        let Ok(root) = find_root(&dir) else { return Ok(RootModule::alone(dir)) };
        let not_utf8 = || Diagnostic::error(format!("the name of {} is not UTF-8", dir.display()));
        let path = ProjectPath::from_host(&root.dir, &dir).ok_or_else(not_utf8)?;
        Ok(RootModule::in_project(cx.load(Arc::new(Disk::new(root.dir)))?, path))
    }

    /// `workspace` in the namespace of `--namespace`, unless it names its own.
    pub fn in_namespace(&self, workspace: WorkspaceRef) -> WorkspaceRef {
        workspace.or_in(self.namespace.as_deref())
    }

    /// The workspace that [`Self::choose`] gives for the root module.
    pub fn workspace_here(&self, cluster: &Cluster, cx: &Context) -> Result<WorkspaceRef, Diagnostics> {
        Ok(self.choose(cluster, &self.root_module(cx)?)?.workspace)
    }

    /// The workspace of `--workspace`, or else the one for `module`, with the reason for the choice.
    pub fn choose(&self, cluster: &Cluster, module: &RootModule) -> Result<Choice> {
        match &self.workspace {
            Some(given) => Ok(Choice { workspace: self.in_namespace(given.clone()), reason: Reason::Given }),
            None => module.choose(cluster, self.namespace.as_deref()),
        }
    }

    /// The namespace of the workspace, for a command that needs no more than that.
    pub fn namespace_here(&self, cx: &Context) -> Result<Option<String>> {
        let selected = || SavedSettings::load(&self.dir(cx)?)?.selected();
        Ok(match &self.workspace {
            Some(given) => self.in_namespace(given.clone()).namespace,
            None => self.namespace.clone().or(selected()?.and_then(|selected| selected.namespace)),
        })
    }
}
