//! `terrace remote workspace` creates, selects, shows and deletes workspaces.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::target::ClusterArgs;
use super::values::{self, Pairs};
use super::{Context, Outcome, backups, table_under};
use crate::base::diagnostic::Diagnostic;
use crate::kubernetes::client::{RootModule, SavedSettings};
use crate::kubernetes::{Cache, Workspace, WorkspaceRef, WorkspaceSpec, check_command_name};

const NAME: &str = "[NAMESPACE/]NAME";
const CACHE_SIZE: &str = "1Gi";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a workspace, restore its state if it has a backup, and select it
    #[command(
        after_help = "Example:\n  terrace remote workspace new network --privileged-commands apply,destroy"
    )]
    New {
        /// The name of the new workspace
        #[arg(value_name = NAME)]
        name: WorkspaceRef,
        #[command(flatten)]
        settings: Box<WorkspaceArgs>,
        /// How long to wait for the operator
        #[arg(long, default_value = "2m", value_name = "TIME", value_parser = values::duration)]
        timeout: Duration,
    },
    /// List workspaces; `*` marks this directory's
    #[command(after_help = "Example:\n  terrace remote workspace list --all-namespaces")]
    List {
        /// In every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Choose the workspace of this directory
    #[command(after_help = "Example:\n  terrace remote workspace select prod/network")]
    Select {
        /// The workspace
        #[arg(value_name = NAME)]
        name: WorkspaceRef,
    },
    /// Show a workspace: by default, this directory's
    #[command(after_help = "Example:\n  terrace remote workspace show --json")]
    Show {
        /// The workspace [default: this directory's]
        #[arg(value_name = NAME)]
        name: Option<WorkspaceRef>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    Backups(backups::List),
    Restore(backups::Restore),
    /// Delete a workspace with its state, runs and cache; backups stay
    #[command(after_help = "Example:\n  terrace remote workspace delete network")]
    Delete {
        /// The workspace
        #[arg(value_name = NAME)]
        name: WorkspaceRef,
        /// Even if it still tracks resources
        #[arg(long)]
        force: bool,
        /// How long to wait for the operator
        #[arg(long, default_value = "2m", value_name = "TIME", value_parser = values::duration)]
        timeout: Duration,
    },
}

#[derive(clap::Args)]
pub(super) struct WorkspaceArgs {
    #[command(flatten)]
    toolchain: Toolchain,
    /// Commands that need the right to update the workspace, such as apply,destroy,state
    #[arg(long, value_name = "COMMAND,...", value_delimiter = ',', value_parser = check_command_name)]
    privileged_commands: Vec<String>,
    /// Neither back up nor restore the state
    #[arg(long)]
    ephemeral: bool,
    /// Terraform variables, which every user can read
    #[arg(long, visible_alias = "var", value_name = "NAME=VALUE,...", value_parser = values::pairs)]
    variables: Vec<Pairs>,
    /// Environment variables, which every user can read
    #[arg(long, visible_alias = "env", value_name = "NAME=VALUE,...", value_parser = values::pairs)]
    environment_variables: Vec<Pairs>,
    /// Keep providers on a cache volume of this size
    #[arg(long, value_parser = values::quantity)]
    size: Option<String>,
    /// Keep providers on a cache volume of this class [default size: 1Gi]
    #[arg(long, value_name = "NAME")]
    storage_class: Option<String>,
    /// The processor time that each pod requests [default: 100m]
    #[arg(long, value_parser = values::quantity)]
    cpu: Option<String>,
    /// The memory that each pod requests [default: 256Mi]
    #[arg(long, value_parser = values::quantity)]
    memory: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Toolchain {
    /// Use HashiCorp's image of this Terraform release
    #[arg(long, value_name = "VERSION", value_parser = values::version)]
    terraform_version: Option<String>,
    /// Use the official image of this OpenTofu release
    #[arg(long, visible_alias = "opentofu-version", value_name = "VERSION", value_parser = values::version)]
    tofu_version: Option<String>,
    /// Use this image, which needs sh and either tofu or terraform [default: the operator's]
    #[arg(long)]
    image: Option<String>,
}

impl Toolchain {
    /// The image that the flags name, if any does.
    pub fn image(&self) -> Option<String> {
        let terraform =
            self.terraform_version.as_ref().map(|version| format!("docker.io/hashicorp/terraform:{version}"));
        let tofu = self.tofu_version.as_ref().map(|version| format!("ghcr.io/opentofu/opentofu:{version}"));
        terraform.or(tofu).or_else(|| self.image.clone())
    }
}

impl WorkspaceArgs {
    /// The settings of the new workspace. Either flag for a cache volume asks for one.
    fn into_spec(self) -> WorkspaceSpec {
        let cached = self.size.is_some() || self.storage_class.is_some();
        let cache =
            Cache { size: self.size.unwrap_or_else(|| CACHE_SIZE.into()), storage_class: self.storage_class };
        let requests = [("cpu", self.cpu), ("memory", self.memory)];
        WorkspaceSpec {
            image: self.toolchain.image(),
            privileged_commands: self.privileged_commands,
            ephemeral: self.ephemeral,
            variables: Pairs::flatten(&self.variables).collect(),
            environment: Pairs::flatten(&self.environment_variables).collect(),
            requests: requests
                .into_iter()
                .filter_map(|(name, amount)| Some((name.to_owned(), amount?)))
                .collect(),
            cache: cached.then_some(cache),
        }
    }
}

pub(super) fn run(command: Command, target: &ClusterArgs, cx: &Context) -> Outcome {
    let cluster = target.connect()?;
    let saved_settings = SavedSettings::load(&target.dir(cx)?)?;
    match command {
        Command::New { name, settings, timeout } => {
            let name = cluster.qualify(&target.in_namespace(name));
            // A project that does not load yet is no reason to refuse.
            let module = target.root_module(cx).ok();
            let spec = settings.into_spec();
            if let Some(module) = &module {
                module.refuse_secrets_in(&spec)?;
            }
            let made_for = module.as_ref().map(RootModule::identity);
            let created = cluster
                .create_workspace(&name, spec, made_for, timeout, &|line| cx.say(line))?
                .ok_or_else(|| {
                    Diagnostic::error(format!("the workspace {name} already exists")).hint(format!(
                        "`terrace remote workspace select {name}` chooses it for this directory"
                    ))
                })?;
            saved_settings.select(Some(&name))?;
            let restored = created
                .status
                .state
                .map(|state| format!(", with its earlier state (serial {})", state.serial));
            cx.say(format!("Created and selected the workspace {name}{}", restored.unwrap_or_default()));
        }
        Command::List { all_namespaces, json } => {
            let namespace = target.namespace.clone().or(target.namespace_here(cx)?);
            let all = if all_namespaces {
                cluster.workspaces_in_all_namespaces()?
            } else {
                cluster.workspaces(namespace.as_deref())?
            };
            // The list is how one finds out which to select, so it does not fail for want of a choice.
            let current = target.workspace_here(&cluster, cx).ok().map(|current| cluster.qualify(&current));
            if json {
                cx.print_json(&all.iter().map(as_json).collect::<Vec<_>>())?;
            } else {
                let rows = all.iter().map(|workspace| row(workspace, current.as_ref()));
                cx.print(table_under(["  NAME", "READY", "RESOURCES", "QUEUED", "ACTIVE"], rows))?;
            }
        }
        Command::Select { name } => {
            let name = cluster.workspace(&target.in_namespace(name))?.reference();
            saved_settings.select(Some(&name))?;
            cx.say(format!("Selected the workspace {name}"));
        }
        Command::Show { name, json } => {
            let name = name
                .map_or_else(|| target.workspace_here(&cluster, cx), |name| Ok(target.in_namespace(name)))?;
            let workspace = cluster.workspace(&name)?;
            if json { cx.print_json(&as_json(&workspace))? } else { cx.print(details(&workspace))? }
        }
        Command::Backups(args) => return backups::list(args, &cluster, target, cx),
        Command::Restore(args) => return backups::restore(args, &cluster, target, cx),
        Command::Delete { name, force, timeout } => {
            let name = cluster.qualify(&target.in_namespace(name));
            cluster.delete_workspace(&name, force, timeout)?;
            cx.say(format!("Deleted the workspace {name}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(workspace: &Workspace) -> serde_json::Value {
    let WorkspaceRef { namespace, name } = workspace.reference();
    json!({"namespace": namespace, "name": name, "owner": workspace.owner(), "spec": workspace.spec, "status": workspace.status})
}

/// How many resources the workspace's state has, or "unknown".
pub(super) fn resources(workspace: &Workspace) -> String {
    let count = workspace.status.state.as_ref().map_or(Some(0), |state| state.resources);
    count.map_or_else(|| "unknown".into(), |count| count.to_string())
}

fn yes_or_no(truth: bool) -> String {
    if truth { "yes" } else { "no" }.into()
}

/// The cells of `workspace` in the table of `list`, with a `*` if it is the `current` one.
fn row(workspace: &Workspace, current: Option<&WorkspaceRef>) -> [String; 5] {
    let name = workspace.reference();
    let status = &workspace.status;
    let marked = format!("{} {name}", if Some(&name) == current { '*' } else { ' ' });
    [
        marked,
        yes_or_no(status.ready),
        resources(workspace),
        status.queue.len().to_string(),
        status.active.clone(),
    ]
}

/// The text of `show`: the workspace's name, and a line for each setting, status and output that is not empty.
fn details(workspace: &Workspace) -> String {
    let spec = &workspace.spec;
    let status = &workspace.status;
    let names = |map: &BTreeMap<String, String>| map.keys().cloned().collect::<Vec<_>>().join(", ");
    let facts = [
        ("ready", yes_or_no(status.ready)),
        ("message", status.message.clone()),
        ("owner", workspace.owner().map(|owner| owner.to_string()).unwrap_or_default()),
        ("image", spec.image.clone().unwrap_or_default()),
        ("privileged", spec.privileged_commands.join(", ")),
        ("ephemeral", yes_or_no(spec.ephemeral)),
        ("cache", spec.cache.as_ref().map(|cache| cache.size.clone()).unwrap_or_default()),
        ("variables", names(&spec.variables)),
        ("environment", names(&spec.environment)),
        ("active", status.active.clone()),
        ("queue", status.queue.join(", ")),
        ("serial", status.state.as_ref().map(|state| state.serial.to_string()).unwrap_or_default()),
        ("resources", resources(workspace)),
        ("backup", status.backup.as_ref().map(|backup| backup.key.clone()).unwrap_or_default()),
    ];
    let outputs = status
        .state
        .iter()
        .flat_map(|state| &state.outputs)
        .map(|(name, value)| ("output", format!("{name} = {value}")));
    let mut text = format!("{}\n", workspace.reference());
    for (label, value) in facts.into_iter().chain(outputs) {
        if !value.is_empty() {
            text += &format!("  {label:13}{value}\n");
        }
    }
    text
}
