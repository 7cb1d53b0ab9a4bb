//! Declares `--remote` for `run`, `plan` and `apply`, and makes the executor that runs their stacks in pods.

use std::io::{self, IsTerminal};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use super::Context;
use super::target::TimeoutArgs;
use super::workspace::Toolchain;
use crate::cli::console::{Console, typed_line};
use crate::codegen::project::Project;
use crate::deploy::run::Executor;
use crate::kubernetes::client::{Control, Event, Job};
use crate::kubernetes::executor::{Frontend, Purpose, RemoteExecutor, Settings};
use crate::kubernetes::{WorkspaceRef, check_namespace};

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes options")]
#[command(group = clap::ArgGroup::new("needs_remote").multiple(true).requires("remote").args([
    "context", "namespace", "workspace_template", "terraform_version", "tofu_version", "image", "pod_timeout",
    "reconcile_timeout", "take_over",
]))]
pub(in crate::cli) struct RemoteArgs {
    /// Run each stack in a pod, in its own workspace
    #[arg(long)]
    pub remote: bool,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The Kubernetes namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = check_namespace)]
    namespace: Option<String>,
    /// Create missing workspaces with the settings of this one
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    workspace_template: Option<WorkspaceRef>,
    /// Use a stack's workspace even if it holds the resources of another root module
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    toolchain: Toolchain,
    #[command(flatten)]
    timeouts: TimeoutArgs,
}

impl RemoteArgs {
    /// The executor for `run`, or `None` without `--remote`.
    pub fn executor<'a>(&self, project: &'a Project, cx: &'a Context) -> Option<Box<dyn Executor + 'a>> {
        self.executor_for(Purpose::Run, project, cx, false)
    }

    /// The executor for `plan`, or `None` without `--remote`.
    pub fn executor_for_plan<'a>(
        &self,
        project: &'a Project,
        cx: &'a Context,
        uses_relay: bool,
    ) -> Option<Box<dyn Executor + 'a>> {
        self.executor_for(Purpose::Plan, project, cx, uses_relay)
    }

    /// The executor for `apply`, or `None` without `--remote`.
    pub fn executor_for_apply<'a>(
        &self,
        project: &'a Project,
        cx: &'a Context,
        uses_relay: bool,
    ) -> Option<Box<dyn Executor + 'a>> {
        self.executor_for(Purpose::Apply, project, cx, uses_relay)
    }

    fn executor_for<'a>(
        &self,
        purpose: Purpose,
        project: &'a Project,
        cx: &'a Context,
        uses_relay: bool,
    ) -> Option<Box<dyn Executor + 'a>> {
        let settings = Settings {
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            template: self
                .workspace_template
                .clone()
                .map(|template| template.or_in(self.namespace.as_deref())),
            image: self.toolchain.image(),
            timeouts: self.timeouts.timeouts(),
            takes_over: self.take_over,
            purpose,
            uses_relay,
        };
        self.remote.then(|| Box::new(RemoteExecutor::new(project, settings, Console::new(cx))) as _)
    }
}

impl Frontend for Console<'_> {
    fn show(&self, event: Event) {
        Console::show(*self, event);
    }

    fn list(&self, job: &Job) {
        super::command::list_upload(job, self.cx);
    }

    fn keyboard(&self) -> Option<BoxStream<'static, Control>> {
        let typed = stream::unfold((), async |()| {
            loop {
                match typed_line(Duration::ZERO) {
                    Err(RecvTimeoutError::Timeout) => tokio::time::sleep(Duration::from_millis(50)).await,
                    line => return Some((Control::Stdin([&line.ok()?[..], b"\n"].concat()), ())),
                }
            }
        });
        io::stdin().is_terminal().then(|| typed.chain(stream::iter([Control::StdinEnd])).boxed())
    }
}
