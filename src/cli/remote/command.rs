//! `terrace remote plan` and the other Terraform commands run in a pod, and are shown here.

use std::collections::BTreeMap;

use super::console::{self, Attachment, OnInterrupt};
use super::target::{ClusterArgs, TimeoutArgs};
use super::{Context, Outcome, exit_with};
use crate::analysis::terraform::PROGRAMS;
use crate::base::process;
use crate::kubernetes::client::{Job, Reason};
use crate::kubernetes::{Input, Invocation};

#[derive(clap::Args)]
pub(super) struct PodCommandArgs {
    /// Do not connect the terminal, so that prompts fail instead of waiting
    #[arg(long)]
    no_tty: bool,
    /// Use the workspace even if it holds the resources of another root module
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    /// Arguments for the command
    #[arg(value_name = "[--] ARGS")]
    args: Vec<String>,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create or update infrastructure (queued)
    #[command(after_help = "Example:\n  terrace remote apply -- -auto-approve")]
    Apply(PodCommandArgs),
    /// Evaluate expressions at a prompt
    #[command(after_help = "Example:\n  terrace remote console")]
    Console(PodCommandArgs),
    /// Destroy infrastructure (queued)
    #[command(after_help = "Example:\n  terrace remote destroy")]
    Destroy(PodCommandArgs),
    /// Format the configuration, locally if tofu or terraform is installed
    #[command(after_help = "Example:\n  terrace remote fmt -- -recursive")]
    Fmt(PodCommandArgs),
    /// Release a stuck lock (queued)
    #[command(after_help = "Example:\n  terrace remote force-unlock -- LOCK_ID")]
    ForceUnlock(PodCommandArgs),
    /// Fetch remote modules
    #[command(after_help = "Example:\n  terrace remote get")]
    Get(PodCommandArgs),
    /// Draw the dependency graph
    #[command(after_help = "Example:\n  terrace remote graph > graph.dot")]
    Graph(PodCommandArgs),
    /// Adopt existing infrastructure (queued)
    #[command(after_help = "Example:\n  terrace remote import -- aws_vpc.main vpc-0123")]
    Import(PodCommandArgs),
    /// Initialize, and bring back the lock file (queued)
    #[command(after_help = "Example:\n  terrace remote init -- -upgrade")]
    Init(PodCommandArgs),
    /// Show output values
    #[command(after_help = "Example:\n  terrace remote output -- -json")]
    Output(PodCommandArgs),
    /// Show changes, and bring back the file of `-out`
    #[command(after_help = "Example:\n  terrace remote plan -- -out=my.plan")]
    Plan(PodCommandArgs),
    /// Show the providers in use; `providers lock` updates the lock file
    #[command(after_help = "Example:\n  terrace remote providers lock -- -platform=linux_amd64")]
    Providers(PodCommandArgs),
    /// Update the state from the infrastructure (queued)
    #[command(after_help = "Example:\n  terrace remote refresh")]
    Refresh(PodCommandArgs),
    /// Show the state or a saved plan
    #[command(after_help = "Example:\n  terrace remote show -- my.plan")]
    Show(PodCommandArgs),
    /// Read or edit the state
    #[command(subcommand, after_help = "Example:\n  terrace remote state list")]
    State(StateCommand),
    /// Mark a resource for replacement (queued)
    #[command(after_help = "Example:\n  terrace remote taint -- aws_instance.web")]
    Taint(PodCommandArgs),
    /// Remove that mark (queued)
    #[command(after_help = "Example:\n  terrace remote untaint -- aws_instance.web")]
    Untaint(PodCommandArgs),
    /// Check the configuration
    #[command(after_help = "Example:\n  terrace remote validate")]
    Validate(PodCommandArgs),
    /// Show the version of Terraform or OpenTofu in the workspace
    #[command(after_help = "Example:\n  terrace remote version")]
    Version(PodCommandArgs),
    /// Open a shell, or run a script or a command line (queued)
    #[command(after_help = "Example:\n  terrace remote sh -- 'ls -l'")]
    Sh(PodCommandArgs),
}

#[derive(clap::Subcommand)]
pub(super) enum StateCommand {
    /// List resources
    #[command(after_help = "Example:\n  terrace remote state list")]
    List(PodCommandArgs),
    /// Move an item (queued)
    #[command(after_help = "Example:\n  terrace remote state mv -- aws_vpc.old aws_vpc.new")]
    Mv(PodCommandArgs),
    /// Print the state
    #[command(after_help = "Example:\n  terrace remote state pull > copy.tfstate")]
    Pull(PodCommandArgs),
    /// Replace the state with a local file (queued)
    #[command(after_help = "Example:\n  terrace remote state push -- old.tfstate")]
    Push(PodCommandArgs),
    /// Replace a provider (queued)
    #[command(after_help = "Example:\n  terrace remote state replace-provider -- old/aws hashicorp/aws")]
    ReplaceProvider(PodCommandArgs),
    /// Forget resources (queued)
    #[command(after_help = "Example:\n  terrace remote state rm -- aws_vpc.main")]
    Rm(PodCommandArgs),
    /// Show a resource
    #[command(after_help = "Example:\n  terrace remote state show -- aws_vpc.main")]
    Show(PodCommandArgs),
}

impl Command {
    /// Terraform's words for the command, and its arguments.
    fn into_parts(self) -> (&'static str, PodCommandArgs) {
        match self {
            Self::Apply(options) => ("apply", options),
            Self::Console(options) => ("console", options),
            Self::Destroy(options) => ("destroy", options),
            Self::Fmt(options) => ("fmt", options),
            Self::ForceUnlock(options) => ("force-unlock", options),
            Self::Get(options) => ("get", options),
            Self::Graph(options) => ("graph", options),
            Self::Import(options) => ("import", options),
            Self::Init(options) => ("init", options),
            Self::Output(options) => ("output", options),
            Self::Plan(options) => ("plan", options),
            Self::Providers(options) => ("providers", options),
            Self::Refresh(options) => ("refresh", options),
            Self::Show(options) => ("show", options),
            Self::State(StateCommand::List(options)) => ("state list", options),
            Self::State(StateCommand::Mv(options)) => ("state mv", options),
            Self::State(StateCommand::Pull(options)) => ("state pull", options),
            Self::State(StateCommand::Push(options)) => ("state push", options),
            Self::State(StateCommand::ReplaceProvider(options)) => ("state replace-provider", options),
            Self::State(StateCommand::Rm(options)) => ("state rm", options),
            Self::State(StateCommand::Show(options)) => ("state show", options),
            Self::Taint(options) => ("taint", options),
            Self::Untaint(options) => ("untaint", options),
            Self::Validate(options) => ("validate", options),
            Self::Version(options) => ("version", options),
            Self::Sh(options) => ("sh", options),
        }
    }
}

pub(super) fn run(command: Command, target: &ClusterArgs, cx: &Context) -> Outcome {
    let (name, PodCommandArgs { no_tty, take_over, timeouts, args }) = command.into_parts();
    let invocation = match name {
        "sh" => Invocation::shell(args),
        _ => Invocation { program: None, args: name.split(' ').map(str::to_owned).chain(args).collect() },
    };
    if name == "fmt"
        && let Some(program) = process::find(&PROGRAMS, &process::search_path())
    {
        let mut command = process::command(program, &target.dir(cx)?);
        process::pass_on_stops(process::Grouping::Together)?;
        let status = process::run(command.args(&invocation.args), None);
        return Ok(exit_with(process::exit_code(
            status.map_err(|cause| process::cannot_run(&command, &cause))?,
        )));
    }
    let module = target.root_module(cx)?;
    let input = console::input(&invocation, no_tty);
    let mut environment = BTreeMap::new();
    if input == Input::Terminal
        && let Ok(terminal) = std::env::var("TERM")
    {
        environment.insert("TERM".to_owned(), terminal);
    }
    let mut job = Job::new(&module, invocation.clone(), environment)?.with_input(input, console::window());
    job.takes_over = take_over;
    list_upload(&job, cx);
    let cluster = target.connect()?;
    let choice = target.choose(&cluster, &module)?;
    let workspace = cluster.workspace(&choice.workspace)?;
    cx.say(choice.announce(&cluster));
    if job.acts_on_workspace() {
        cx.report(module.check_use(&workspace, choice.reason, take_over)?);
    }
    if choice.reason == Reason::Selected && job.acts_on_workspace() && module.stack().is_some() {
        let neighbours = cluster.workspaces(choice.workspace.namespace.as_deref())?;
        if let Some(warning) = module.second_state(&workspace, &neighbours) {
            cx.report(warning);
        }
    }
    let (mut console, controls) = Attachment::open(cx, &invocation, input, OnInterrupt::Interrupt)?;
    let outcome =
        cluster.execute(job, &workspace, timeouts.timeouts(), controls, &mut |event| console.show(event));
    Ok(exit_with(console.close(outcome)?))
}

/// Lists what `job` sends to the cluster, under `--verbose`.
pub(super) fn list_upload(job: &Job, cx: &Context) {
    if cx.args.verbose > 0 {
        for line in job.listing() {
            cx.say(line);
        }
    }
}
