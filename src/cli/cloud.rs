//! Accepts or refuses Terramate Cloud's flags, and Terramate's commands that terrace does not have.

use super::Outcome;
use super::flags::switch;
use crate::base::diagnostic::{Diagnostic, Result};

/// Only Terramate Cloud knows a stack's status. Ignoring these would select too many stacks.
#[derive(clap::Args, Default)]
pub(super) struct StatusFilters {
    #[arg(long, hide = true, aliases = ["cloud-status", "experimental-status"])]
    status: Option<String>,
    #[arg(long, hide = true)]
    deployment_status: Option<String>,
    #[arg(long, hide = true)]
    drift_status: Option<String>,
}

impl StatusFilters {
    /// Fails if any of the filters is given.
    pub fn refuse(&self) -> Result<()> {
        let filters = [
            ("status", &self.status),
            ("deployment-status", &self.deployment_status),
            ("drift-status", &self.drift_status),
        ];
        let Some((flag, _)) = filters.iter().find(|(_, value)| is_set(value)) else { return Ok(()) };
        let error = Diagnostic::error(format!("`--{flag}` is not supported: it needs Terramate Cloud"));
        Err(error.hint("`run --detailed-exit-code` finds drift, and `run --resume` retries what failed"))
    }
}

// Terramate Cloud's deployment targets. Only `terramate.target` is kept of them.
#[derive(clap::Args)]
pub(super) struct TargetArgs {
    #[arg(long, hide = true, env = "TM_ARG_RUN_TARGET")]
    target: Option<String>,
    #[arg(long, hide = true, env = "TM_ARG_RUN_FROM_TARGET")]
    from_target: Option<String>,
}

impl TargetArgs {
    /// The value for `terramate.target`, if one is given.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref().filter(|target| !target.is_empty())
    }

    pub fn is_used(&self) -> bool {
        is_set(&self.target) || is_set(&self.from_target)
    }
}

// The flags by which `run` would report to Terramate Cloud. They are accepted, and nothing is sent.
#[derive(clap::Args)]
pub(super) struct SyncArgs {
    #[arg(long, hide = true, alias = "cloud-sync-deployment", env = "TM_ARG_RUN_SYNC_DEPLOYMENT", value_parser = switch)]
    sync_deployment: bool,
    #[arg(long, hide = true, alias = "cloud-sync-drift-status", env = "TM_ARG_RUN_SYNC_DRIFT_STATUS", value_parser = switch)]
    sync_drift_status: bool,
    #[arg(long, hide = true, alias = "cloud-sync-preview", env = "TM_ARG_RUN_SYNC_PREVIEW", value_parser = switch)]
    sync_preview: bool,
    #[arg(long, hide = true, env = "TM_ARG_RUN_TERRAGRUNT", value_parser = switch)]
    terragrunt: bool,
    #[arg(
        long,
        hide = true,
        alias = "cloud-sync-terraform-plan-file",
        env = "TM_ARG_RUN_TERRAFORM_PLAN_FILE"
    )]
    terraform_plan_file: Option<String>,
    #[arg(long, hide = true, env = "TM_ARG_RUN_TOFU_PLAN_FILE")]
    tofu_plan_file: Option<String>,
    #[arg(long, hide = true, alias = "cloud-sync-layer", env = "TM_ARG_RUN_LAYER")]
    layer: Option<String>,
    #[arg(long, hide = true, env = "TM_ARG_RUN_PLAN_RENDER_TIMEOUT")]
    plan_render_timeout: Option<String>,
    #[arg(long, hide = true)]
    debug_preview_url: Option<String>,
}

impl SyncArgs {
    pub fn is_used(&self) -> bool {
        let others = [&self.layer, &self.plan_render_timeout, &self.debug_preview_url];
        self.sync_deployment
            || self.sync_drift_status
            || self.sync_preview
            || self.terragrunt
            || self.has_plan_file()
            || others.into_iter().any(is_set)
    }

    /// Whether exit code 2 is a success; see [`crate::deploy::run::Task::tolerates_changes`].
    pub fn tolerates_changes(&self) -> bool {
        self.sync_drift_status || (self.sync_preview && self.has_plan_file())
    }

    fn has_plan_file(&self) -> bool {
        is_set(&self.terraform_plan_file) || is_set(&self.tofu_plan_file)
    }
}

/// Whether a flag has a value that is not empty.
fn is_set(value: &Option<String>) -> bool {
    value.as_ref().is_some_and(|value| !value.is_empty())
}

/// The warning for flags of Terramate Cloud that were given and have no effect.
pub(super) fn ignored_warning() -> Diagnostic {
    Diagnostic::warning("the options for Terramate Cloud are ignored: terrace sends nothing there")
}

/// Not supported
#[derive(clap::Args)]
#[command(hide = true, disable_help_flag = true)]
pub(super) struct Unsupported {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    arguments: Vec<std::ffi::OsString>,
}

/// The error for one of Terramate's commands that terrace does not have.
pub(super) fn unsupported(command: &str) -> Outcome {
    let error = |reason: &str| Diagnostic::error(format!("`{command}` is not supported: {reason}"));
    if command == "cloud" {
        return Err(error("terrace does not work with Terramate Cloud").into());
    }
    let error =
        error("terrace generates from bundles and components, but has no commands to write or package them");
    Err(error
        .hint("write the files by hand, as docs/bundles.md shows, or use Terramate for this step")
        .into())
}
