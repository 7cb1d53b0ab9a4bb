//! `terrace provider` installs terrace as the config-merger provider, and [`serve`] runs when Terraform starts that.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{Context, Outcome, STACK_BYTES, context};
use crate::base::diagnostic::Diagnostic;
use crate::cloud::provider::mirror::{self, ADDRESS, HASH, VERSION};
use crate::cloud::provider::{self, PROGRAM};
use crate::language::syntax::quote;

/// Stand in for the config-merger provider of Terraform
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace provider install ~/.terraform.d/plugins")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Lay the provider out as a filesystem mirror, and print the CLI configuration that uses it
    #[command(after_help = "Example:\n  terrace provider install ~/.terraform.d/plugins")]
    Install {
        /// The mirror, which may hold other providers
        #[arg(value_parser = super::flags::path())]
        dir: PathBuf,
    },
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let Command::Install { dir } = args.command;
    let dir = cx.working_dir.join(dir);
    let program =
        std::env::current_exe().map_err(|cause| Diagnostic::io("find", "terrace itself", &cause))?;
    mirror::install(&dir, &program)?;
    let dir = dir.canonicalize().unwrap_or(dir).display().to_string();
    cx.say(format!(
        "Installed {ADDRESS} {VERSION} in {dir}, served by {}.\n\n\
         To use it, put this in ~/.terraformrc, in ~/.tofurc or in the file that TF_CLI_CONFIG_FILE names.\n\
         A mirror in ~/.terraform.d/plugins is found without it, unless the file has such a block already.\n",
        program.display()
    ));
    cx.print(format!(
        "provider_installation {{\n  filesystem_mirror {{\n    path    = {}\n    include = [\"{ADDRESS}\"]\n  }}\n  \
         direct {{\n    exclude = [\"{ADDRESS}\"]\n  }}\n}}\n",
        quote(&dir)
    ))?;
    cx.say(format!(
        "\nLock files will record {HASH}.\n\
         That holds on every platform and for every version of terrace, so commit them. Where one has the hashes\n\
         of the published provider, delete its block for config-merger and run `init` again."
    ));
    Ok(ExitCode::SUCCESS)
}

/// Whether Terraform has started this process: by the provider's name, or through the script in its mirror.
pub(super) fn is_started_as_plugin() -> bool {
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    Path::new(&program).file_name().is_some_and(|name| name.to_string_lossy().starts_with(PROGRAM))
        || arguments.eq(mirror::ARGUMENTS)
}

/// Serves Terraform as the provider.
///
/// No flag applies, nor any `TM_ARG_*` variable: those are meant for the terrace that may have started Terraform.
pub(super) fn serve() -> ExitCode {
    match provider::serve(STACK_BYTES, |handshake| _ = writeln!(std::io::stdout(), "{handshake}")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            context::show(error.into());
            ExitCode::FAILURE
        }
    }
}
