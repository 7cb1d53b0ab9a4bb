//! Implements `terrace run --remote`, which gives each stack a workspace and runs its commands in pods.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::{Choice, Cluster, Control, Controls, Event, Job, Reason, RootModule, Timeouts};
use super::{Input, Invocation, Workspace, WorkspaceRef, WorkspaceSpec};
use crate::analysis::deployments::Deployment;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process;
use crate::codegen::project::{Project, Stack};
use crate::deploy::run::{self, ChangedFile, Executor};

const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// The options of `--remote`.
pub(crate) struct Settings {
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// A workspace whose settings new ones copy.
    pub template: Option<WorkspaceRef>,
    /// The image for new workspaces, in place of the template's.
    pub image: Option<String>,
    pub timeouts: Timeouts,
    /// Whether to use a workspace even if it holds the resources of another root module.
    pub takes_over: bool,
    pub purpose: Purpose,
    /// Whether plans reach their providers through the relay.
    pub uses_relay: bool,
}

/// The purpose of an executor's commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Running the user's own commands.
    Run,
    /// Making a review, which must start from a state that no run is changing.
    Plan,
    /// Applying a review, which the user must also have the right to do.
    Apply,
}

/// The terminal of this process, as the executor needs it.
pub(crate) trait Frontend: Sync {
    fn show(&self, event: Event);
    /// Lists the files that `job` uploads, if the user asked to see them.
    fn list(&self, job: &Job);
    /// The stream of what is typed from now on, or `None` if nobody is there to type.
    fn keyboard(&self) -> Option<stream::BoxStream<'static, Control>>;
}

/// An [`Executor`] that runs each command in a pod. It connects to the cluster on first use.
pub(crate) struct RemoteExecutor<'a, F> {
    project: &'a Project,
    settings: Settings,
    frontend: F,
    cluster: OnceLock<Result<Cluster>>,
    /// The workspaces of the namespace, as they were before any stack ran.
    workspaces: OnceLock<Result<Vec<Workspace>>>,
    /// The deployments that have had a command.
    begun: Mutex<FxHashSet<String>>,
    /// The deployments that go on without the relay, each with the reason.
    relay_fallbacks: Mutex<FxHashMap<String, String>>,
}

impl<'a, F: Frontend> RemoteExecutor<'a, F> {
    pub fn new(project: &'a Project, settings: Settings, frontend: F) -> Self {
        Self {
            project,
            settings,
            frontend,
            cluster: OnceLock::new(),
            workspaces: OnceLock::new(),
            begun: Mutex::default(),
            relay_fallbacks: Mutex::default(),
        }
    }

    fn cluster(&self) -> Result<&Cluster> {
        self.cluster
            .get_or_init(|| Cluster::connect(self.settings.context.as_deref()))
            .as_ref()
            .map_err(Clone::clone)
    }

    fn workspaces(&self) -> Result<&[Workspace]> {
        let list = || self.cluster()?.workspaces(self.settings.namespace.as_deref());
        self.workspaces.get_or_init(list).as_deref().map_err(Clone::clone)
    }

    /// Chooses the stack's workspace, and returns it too if it exists. Otherwise it is to be created under the name of
    /// the stack's id.
    fn choose(&self, stack: &Stack, module: &RootModule) -> Result<(Choice, Option<Workspace>)> {
        let cluster = self.cluster()?;
        let all = self.workspaces()?;
        let namespace = self.settings.namespace.as_deref();
        let listed = |choice: &Choice| {
            let name = cluster.qualify(&choice.workspace);
            all.iter().find(|workspace| workspace.reference() == name).cloned()
        };
        if let Some(selected) = module.selection(namespace)? {
            let is_elsewhere = module.selection(None)?.is_some_and(|own| own.workspace != selected.workspace);
            let found = match listed(&selected) {
                // What was selected in one namespace says nothing of another.
                None if is_elsewhere => None,
                None => {
                    Some(cluster.workspace(&selected.workspace).map_err(|error| error.in_stack(&stack.dir))?)
                }
                found => found,
            };
            if found.is_some() {
                return Ok((selected, found));
            }
        }
        if let Some(choice) = module.find_among(all)? {
            let found = listed(&choice);
            return Ok((choice, found));
        }
        let name = module.workspace_of_stack().ok_or_else(|| no_id(stack))?;
        let workspace = WorkspaceRef { namespace: self.settings.namespace.clone(), name };
        Ok((Choice { workspace, reason: Reason::StackId }, None))
    }

    /// The workspace for a command, created if need be. Before a deployment's first command this announces it, and for
    /// `plan` and `apply` waits until no run is changing its state.
    fn workspace(&self, stack: &Stack, module: &RootModule) -> Result<Workspace> {
        let cluster = self.cluster()?;
        let (choice, _) = self.choose(stack, module)?;
        let say = |line: String| self.frontend.show(Event::Progress(format!("{module}: {line}")));
        let is_first = self.begun.lock().insert(module.to_string());
        let found = cluster.find_workspace(&choice.workspace)?;
        if found.is_none() && choice.reason == Reason::StackId {
            let spec = self.new_spec()?;
            let timeout = self.settings.timeouts.operator;
            if let Some(created) =
                cluster.create_workspace(&choice.workspace, spec, Some(module.identity()), timeout, &say)?
            {
                say(format!("Created the workspace {}, named after the stack's id", created.reference()));
                return Ok(created);
            }
        }
        let workspace = found.map_or_else(|| cluster.workspace(&choice.workspace), Ok)?;
        if is_first {
            say(choice.announce(cluster));
            if self.settings.purpose != Purpose::Run {
                let time_left = process::deadline().map(|it| it.saturating_duration_since(Instant::now()));
                let timeout = self.settings.timeouts.start.min(time_left.unwrap_or(Duration::MAX));
                cluster.await_quiet(&workspace, timeout, &say)?;
            }
        }
        Ok(workspace)
    }

    /// Finds every stack's workspace before any runs, so that none starts from the wrong state.
    fn check_workspaces(&self, deployments: &[Deployment]) -> Result<(), Diagnostics> {
        let all = self.workspaces()?;
        let mut errors = Diagnostics::default();
        let mut users = FxHashMap::default();
        for deployment @ Deployment { stack, .. } in deployments {
            let module = RootModule::deployed(self.project, deployment);
            let Some((choice, found)) = errors.keep(self.choose(stack, &module)) else { continue };
            let name = self.cluster()?.qualify(&choice.workspace).to_string();
            if module.backend().is_none()
                && let Some(first) = users.insert(name.clone(), deployment)
            {
                let message =
                    format!("{first} and {deployment} would share the state of the workspace {name}");
                errors.push(Diagnostic::error(message).hint("select another workspace in one of them"));
            }
            let Some(found) = found else { continue };
            if self.settings.purpose == Purpose::Apply {
                let apply = Invocation { program: None, args: vec!["apply".to_owned()] };
                errors.keep(self.cluster()?.check_privilege(&apply, &found));
            }
            let warnings = errors.keep(module.check_use(&found, choice.reason, self.settings.takes_over));
            for warning in warnings.into_iter().flatten().chain(module.second_state(&found, all)) {
                self.frontend.show(Event::Warning(warning));
            }
        }
        errors.or_ok(())
    }

    /// The settings for a workspace that has to be created.
    fn new_spec(&self) -> Result<WorkspaceSpec> {
        let template =
            self.settings.template.as_ref().map(|name| self.cluster()?.workspace(name)).transpose()?;
        let spec = template.map(|template| template.spec).unwrap_or_default();
        Ok(WorkspaceSpec { image: self.settings.image.clone().or(spec.image), ..spec })
    }
}

impl<F: Frontend> Executor for RemoteExecutor<'_, F> {
    fn prepare(&self, deployments: &[Deployment]) -> Result<(), Diagnostics> {
        let mut errors = self.project.duplicate_ids();
        for deployment @ Deployment { stack, .. } in deployments {
            let module = RootModule::deployed(self.project, deployment);
            if errors.keep(module.selection(None)).is_some_and(|selected| selected.is_none())
                && stack.id().is_none()
            {
                errors.push(no_id(stack));
            }
            errors.keep(module.refuse_local_state());
            errors.keep(module.refuse_code_that_needs_its_workspace());
        }
        errors.or_ok(())?;
        if deployments.is_empty() {
            return Ok(());
        }
        self.new_spec()?;
        self.check_workspaces(deployments)
    }

    fn execute(&self, job: run::Job<'_>) -> Result<i32, Diagnostics> {
        self.execute_with_files(job, &[])
    }

    fn execute_with_files(&self, job: run::Job<'_>, files: &[ChangedFile]) -> Result<i32, Diagnostics> {
        let run::Job { stack, deployment, command, env, mut output } = job;
        let invocation =
            Invocation { program: command.first().cloned(), args: command.iter().skip(1).cloned().collect() };
        let prompts = output.is_none() && invocation.piped_input_limit().is_some();
        let keyboard = if prompts { self.frontend.keyboard() } else { None };
        let input = if keyboard.is_some() { Input::Pipe } else { Input::None };

        let module = RootModule::deployed(self.project, deployment);
        let mut job = Job::new(&module, invocation, env.iter().cloned().collect())?.with_input(input, None);
        job.takes_over = self.settings.takes_over;
        job.change_files(files)?;
        if self.settings.uses_relay && self.relay_fallback(deployment).is_none() {
            job.use_relay();
        }
        self.frontend.list(&job);
        let workspace = self.workspace(stack, &module)?;
        let interrupts = stream::select(stops(), interrupt_at(process::deadline()));
        let controls = Controls::new(stream::select(interrupts, stream::iter(keyboard).flatten()));
        let mut show = |event| match (event, &mut output) {
            (Event::Stdout(bytes), Some(output)) => _ = output.stdout.write_all(&bytes),
            (Event::Stderr(bytes), Some(output)) => _ = output.stderr.write_all(&bytes),
            (Event::Notice(text), Some(output)) => _ = writeln!(output.stderr, "{text}"),
            (Event::RelayFallback(reason), _) => {
                self.relay_fallbacks.lock().insert(deployment.to_string(), reason);
            }
            (Event::Progress(line), _) => self.frontend.show(Event::Progress(format!("{module}: {line}"))),
            (event, _) => self.frontend.show(event),
        };
        Ok(self.cluster()?.execute(job, &workspace, self.settings.timeouts, controls, &mut show)?)
    }

    fn relay_fallback(&self, deployment: &Deployment) -> Option<String> {
        self.relay_fallbacks.lock().get(&deployment.to_string()).cloned()
    }
}

/// The error for a stack that needs a workspace and has no id to name it after.
fn no_id(stack: &Stack) -> Diagnostic {
    Diagnostic::error(format!("the stack {} has no id, which is what names its workspace", stack.dir))
        .at(&stack.span)
        .hint("`terrace create --ensure-stack-ids` gives every stack one")
}

/// One control for each request to stop. The first two interrupt, as Terraform expects; a third, or any with no
/// terminal left, detaches.
fn stops() -> impl Stream<Item = Control> {
    stream::unfold(0, async |passed_on| {
        loop {
            let is_due = process::stop_requests() > passed_on;
            // The kind of a signal is known a moment after its arrival.
            tokio::time::sleep(INTERRUPT_POLL).await;
            if is_due {
                let detaches = passed_on >= 2 || process::has_hung_up();
                return Some((if detaches { Control::Detach } else { Control::Interrupt }, passed_on + 1));
            }
        }
    })
}

/// One interrupt at `deadline`, unless the command has had one from the user. A second would end Terraform at once.
fn interrupt_at(deadline: Option<Instant>) -> impl Stream<Item = Control> {
    stream::iter(deadline).filter_map(async |deadline| {
        tokio::time::sleep_until(deadline.into()).await;
        (process::stop_requests() == 0).then_some(Control::Interrupt)
    })
}
