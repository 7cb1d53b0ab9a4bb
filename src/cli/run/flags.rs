//! Declares the flags that `run` and `script run` share.

use std::path::PathBuf;

use crate::cli::cloud::TargetArgs;
use crate::cli::console::OutputMode;
use crate::cli::flags::{count, switch};
use crate::cli::remote::RemoteArgs;
use crate::cli::safeguards::SafeguardArgs;
use crate::cli::selection::{ConsentArgs, SelectionArgs};
use crate::deploy::run::OnFailure;

#[derive(clap::Args)]
pub(in crate::cli) struct RunFlags {
    /// Run only in the stack of the working directory
    #[arg(long, env = "TM_ARG_RUN_NO_RECURSIVE", value_parser = switch)]
    pub(super) no_recursive: bool,
    /// Go on with the other stacks after one fails
    #[arg(long, env = "TM_ARG_RUN_CONTINUE_ON_ERROR", value_parser = switch)]
    continue_on_error: bool,
    /// With `--continue-on-error`: skip the stacks that are ordered after a failed one
    #[arg(long, env = "TM_ARG_RUN_SKIP_DEPENDENTS", value_parser = switch)]
    skip_dependents: bool,
    /// Show what would run
    #[arg(long, env = "TM_ARG_RUN_DRY_RUN", value_parser = switch)]
    pub dry_run: bool,
    /// Run in the opposite order, as `destroy` needs
    #[arg(long, env = "TM_ARG_RUN_REVERSE", value_parser = switch)]
    pub(super) reverse: bool,
    /// Run in up to this many stacks at once, as far as their order allows
    #[arg(short = 'j', long, env = "TM_ARG_RUN_PARALLEL", value_name = "N", default_value = "1", value_parser = count)]
    pub(super) parallel: usize,
    /// How to tell the output of one stack from another's
    #[arg(long, env = "TM_ARG_RUN_OUTPUT", value_name = "MODE", default_value = "plain")]
    pub(super) output: OutputMode,
    /// Take a command's exit code 2 for "has changes": go on, and exit with 2
    #[arg(long, env = "TM_ARG_RUN_DETAILED_EXIT_CODE", value_parser = switch)]
    pub(super) detailed_exit_code: bool,
    /// Write how each stack fared to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Run only in the stacks that this report shows as failed, interrupted or skipped
    #[arg(long, value_name = "FILE")]
    pub(super) resume: Option<PathBuf>,
    #[command(flatten)]
    pub(super) safeguards: SafeguardArgs,
    #[command(flatten)]
    pub(super) target: TargetArgs,
    #[command(flatten)]
    pub(super) selection: SelectionArgs,
    #[command(flatten)]
    pub(super) consent: ConsentArgs,
    #[command(flatten)]
    pub(super) remote: RemoteArgs,
}

impl RunFlags {
    /// What to do after a stack fails, or `None` for `--skip-dependents` without `--continue-on-error`.
    pub(super) fn on_failure(&self) -> Option<OnFailure> {
        match (self.continue_on_error, self.skip_dependents) {
            (false, false) => Some(OnFailure::Stop),
            (true, false) => Some(OnFailure::Continue),
            (true, true) => Some(OnFailure::SkipDependents),
            (false, true) => None,
        }
    }
}
