//! `terrace layer` manages environments that sit on shared bases.

mod change;
mod show;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::FalseyValueParser;

use super::console::Console;
use super::flags::{duration, program};
use super::{Context, Outcome};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::{self, Grouping};
use crate::deploy::module_relay::SharedRelay;
use crate::layers::{InstanceName, Layers, MANIFEST, Settings, parse_name};

/// How long `spawn` waits for a lock: long enough for someone else to finish spawning a shared cluster.
const SPAWN_LOCK_TIMEOUT: Duration = Duration::from_secs(45 * 60);

/// Give each engineer an environment on shared infrastructure
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace layer configure\n  terrace layer spawn pods ann")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Layer options")]
struct SharedArgs {
    /// A directory, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX [default: .terrace/layers]
    #[arg(long, global = true, env = "TERRACE_LAYER_STORE", hide_env_values = true, value_name = "LOCATION")]
    store: Option<String>,
    /// The program to drive [default: tofu, or else terraform]
    #[arg(long, global = true, env = "TERRACE_LAYER_TERRAFORM", value_name = "PROGRAM")]
    terraform: Option<String>,
    /// Go ahead without asking
    #[arg(long, global = true)]
    auto_approve: bool,
    /// How long to wait for a lock [default: 45m for spawn, otherwise 0s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    lock_timeout: Option<Duration>,
    /// Let Terraform verify and start its providers itself in each plan, which is slower
    #[arg(long, global = true, env = "TERRACE_NO_RELAY", value_parser = FalseyValueParser::new(), hide_short_help = true)]
    no_relay: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Validate the layers of layerform.json and publish them to the store
    #[command(after_help = "Example:\n  terrace layer configure --file infra/layerform.json")]
    Configure {
        /// The file that defines the layers
        #[arg(long, default_value = MANIFEST)]
        file: PathBuf,
    },
    /// Create an instance of a layer, and any base that it lacks
    #[command(
        after_help = "Example:\n  terrace layer spawn pods ann --base eks=blue --var replicas=2 --ttl 8h"
    )]
    Spawn(change::Spawn),
    /// Apply the published definition to an instance
    #[command(after_help = "Example:\n  terrace layer refresh pods ann --var replicas=3")]
    Refresh(change::Refresh),
    /// Destroy an instance, leaving its bases as they are
    #[command(after_help = "Example:\n  terrace layer kill pods ann")]
    Kill(change::Kill),
    /// Kill the instances whose time to live has run out
    #[command(after_help = "Example:\n  terrace layer gc --auto-approve")]
    Gc(change::Gc),
    /// Print the outputs of an instance and its bases
    #[command(after_help = "Example:\n  terrace layer output pods ann --template env.mustache")]
    Output(show::OutputArgs),
    /// List the published layers, their instances or the names of stored variables
    #[command(after_help = "Example:\n  terrace layer list instances --format json")]
    List(show::List),
    /// Store an environment variable that Terraform gets for every instance
    #[command(after_help = "Example:\n  terrace layer set-env TF_VAR_domain staging.example.com")]
    SetEnv {
        /// The name of the variable
        name: String,
        /// Its value; `-` reads it from standard input
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a stored environment variable
    #[command(after_help = "Example:\n  terrace layer unset-env TF_VAR_domain")]
    UnsetEnv {
        /// The name of the variable
        name: String,
    },
    /// Release the locks of a command that died, and store the state that it left
    #[command(after_help = "Example:\n  terrace layer unlock pods ann")]
    Unlock {
        #[command(flatten)]
        target: InstanceArgs,
    },
    /// Copy the layers, instances and environment of a Layerform store
    #[command(after_help = "Example:\n  terrace layer import old-store --store s3://acme-staging/layers")]
    Import {
        /// The directory that holds layerform.definitions.json and layerform.lfstate
        dir: PathBuf,
    },
}

#[derive(clap::Args)]
struct InstanceArgs {
    /// The name of the layer
    #[arg(value_parser = parse_name)]
    layer: String,
    /// The id of its instance
    #[arg(value_parser = parse_name)]
    id: String,
}

impl InstanceArgs {
    fn name(&self) -> InstanceName {
        InstanceName::new(&self.layer, &self.id)
    }
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    // Ignoring them would let `gc --tags dev` take more than was meant.
    if cx.args.changed || !cx.args.tags.is_empty() || !cx.args.no_tags.is_empty() {
        return Err(
            Diagnostic::error("`--changed`, `--tags` and `--no-tags` select stacks, not layers").into()
        );
    }
    let settings = Settings::find(&cx.working_dir)?;
    let store = settings.store(args.shared.store.as_deref(), &cx.working_dir)?;
    let terraform = args.shared.terraform.map(|name| program(&name, &cx.working_dir));
    let is_spawn = matches!(args.command, Command::Spawn(_));
    let cleans_up = !matches!(
        args.command,
        Command::Output(_) | Command::List(_) | Command::SetEnv { .. } | Command::UnsetEnv { .. }
    );
    if cleans_up {
        process::pass_on_stops(Grouping::ApartWithWatchdog.unless_on_terminal())?;
    }
    let layers = Layers {
        store,
        working_dir: &cx.working_dir,
        terraform: terraform.or_else(|| Some(program(settings.terraform.as_ref()?, &settings.dir))),
        relay: if args.shared.no_relay { SharedRelay::default() } else { SharedRelay::switched_on() },
        color: std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        lock_timeout: args.shared.lock_timeout.unwrap_or(if is_spawn {
            SPAWN_LOCK_TIMEOUT
        } else {
            Duration::ZERO
        }),
        user: &Console { cx, auto_approve: args.shared.auto_approve },
    };
    match args.command {
        Command::Configure { file } => configure(&file, &layers, cx)?,
        Command::Spawn(spawn) => spawn.run(&layers, &settings)?,
        Command::Refresh(refresh) => refresh.run(&layers)?,
        Command::Kill(kill) => kill.run(&layers)?,
        Command::Gc(gc) => gc.run(&layers, cx)?,
        Command::Output(output) => output.run(&layers, cx)?,
        Command::List(list) => list.run(&layers, cx)?,
        Command::SetEnv { name, value } => layers.set_env(&name, &value_or_stdin(value)?)?,
        Command::UnsetEnv { name } => layers.unset_env(&name)?,
        Command::Unlock { target } => layers.unlock(&target.name())?,
        Command::Import { dir } => layers.import(&dir)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Publishes the layers of the manifest `file`, and says how many there are.
fn configure(file: &Path, layers: &Layers, cx: &Context) -> Result<(), Diagnostics> {
    let count = layers.configure(file)?.layers.len();
    cx.say(format!("Published {count} layer{} to {}", if count == 1 { "" } else { "s" }, layers.store));
    Ok(())
}

/// `value`, or for `-` all of standard input without the line breaks at its end.
fn value_or_stdin(value: String) -> Result<String> {
    if value != "-" {
        return Ok(value);
    }
    let text = std::io::read_to_string(std::io::stdin())
        .map_err(|e| Diagnostic::io("read", "standard input", &e))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
