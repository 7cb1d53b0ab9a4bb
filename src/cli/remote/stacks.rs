//! The part of `terrace run` that `--remote` adds.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::{Mutex, mpsc};

use super::Context;
use super::target::Timeouts;
use super::workspace::Toolchain;
use crate::project::Project;
use crate::remote::client::{Control, Event, Job};
use crate::remote::executor::{Frontend, RemoteExecutor, Settings};
use crate::remote::{WorkspaceRef, check_namespace};
use crate::run::Executor;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes options")]
#[command(group = clap::ArgGroup::new("needs_remote").multiple(true).requires("remote").args([
    "context", "namespace", "workspace_template", "terraform_version", "tofu_version", "image", "pod_timeout",
    "reconcile_timeout",
]))]
pub(in crate::cli) struct RemoteArgs {
    /// Run each stack in a pod, in the workspace named after its id
    #[arg(long)]
    remote: bool,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The Kubernetes namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = check_namespace)]
    namespace: Option<String>,
    /// Create missing workspaces with the settings of this one
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    workspace_template: Option<WorkspaceRef>,
    #[command(flatten)]
    toolchain: Toolchain,
    #[command(flatten)]
    timeouts: Timeouts,
}

impl RemoteArgs {
    /// `None` without `--remote`.
    pub fn executor<'a>(&self, project: &'a Project, cx: &'a Context) -> Option<Box<dyn Executor + 'a>> {
        let settings = Settings {
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            template: self
                .workspace_template
                .clone()
                .map(|template| template.or_in(self.namespace.as_deref())),
            image: self.toolchain.image(),
            patience: self.timeouts.patience(),
        };
        let streams = Streams { cx, lines: OnceLock::new() };
        self.remote.then(|| Box::new(RemoteExecutor::new(project, settings, streams)) as _)
    }
}

struct Streams<'a> {
    cx: &'a Context,
    /// A read cannot be abandoned, so one thread reads for all the stacks in turn.
    lines: OnceLock<Arc<Mutex<mpsc::Receiver<Vec<u8>>>>>,
}

impl Frontend for Streams<'_> {
    fn show(&self, event: Event) {
        match event {
            Event::Attached => {}
            Event::Stdout(bytes) => self.cx.print(bytes).unwrap_or_else(|error| self.cx.report(error)),
            Event::Stderr(bytes) => _ = io::stderr().write_all(&bytes),
            Event::Notice(text) => _ = writeln!(io::stderr(), "{text}"),
            Event::Progress(line) => self.cx.say(line),
            Event::Warning(warning) => self.cx.report(warning),
        }
    }

    fn list(&self, job: &Job) {
        super::command::list_upload(job, self.cx);
    }

    fn keyboard(&self) -> Option<BoxStream<'static, Control>> {
        let lines = io::stdin().is_terminal().then(|| self.lines.get_or_init(read_lines).clone())?;
        let typed = stream::unfold(lines, async |lines| {
            let line = lines.lock().await.recv().await?;
            Some((Control::Stdin(line), lines))
        });
        Some(typed.chain(stream::iter([Control::StdinEnd])).boxed())
    }
}

fn read_lines() -> Arc<Mutex<mpsc::Receiver<Vec<u8>>>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| sender.blocking_send([&line[..], b"\n"].concat()))
    });
    Arc::new(Mutex::new(receiver))
}
