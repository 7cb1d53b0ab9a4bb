//! Planning and applying across stacks, as whole operations.
//!
//! Nothing here takes an exit code or the configuration for what Terraform did. The evidence is its JSON and the state.

mod actor;
mod apply;
mod arguments;
pub(crate) mod client;
mod guards;
mod init;
mod inputs;
mod locks;
mod modules;
mod plan;
mod policy;
mod preview;
mod providers;
mod records;
#[cfg(all(feature = "provider", unix))]
pub(crate) mod relay;
mod relaying;
pub(crate) mod review;
pub(crate) mod run;
mod runner;
mod schedule;
mod secrets;
mod session;
mod settings;
#[cfg(all(test, unix))]
mod simulation;
mod stack_plan;
mod state;
mod state_move;
mod targets;
mod terragrunt;

use std::time::Duration;

pub(crate) use self::apply::{ApplyRequest, ApplySummary, DestroyConsent, Outcome, apply};
pub(crate) use self::plan::{PlanRequest, Scope, plan};
pub(crate) use self::records::{StatusRow, history, seed, status};
pub(crate) use self::secrets::Masked;
pub(crate) use self::terragrunt::{
    Answer as StandInAnswer, UnitDownloads, answer_terragrunt, is_stand_in_program,
};
use crate::analysis::deployments::Deployment;
use crate::codegen::project::Project;
use crate::deploy::review::Status;
use crate::deploy::run::{Executor, Observer};

/// What `plan` and `apply` are both told.
#[derive(Default)]
pub(crate) struct Options {
    /// The program for the stacks that `terrace.hcl` names none for: a name to look for on `PATH`, or a path.
    pub program: Option<String>,
    /// How many stacks are worked on at once.
    pub threads: usize,
    /// Terraform runs in pods.
    pub is_remote: bool,
    /// Plans reach their providers through the relay.
    pub uses_relay: bool,
    /// The keywords of the safeguards that are switched off.
    pub disabled_safeguards: Vec<String>,
}

/// The world around an operation: where commands run, and who hears of them.
pub(crate) trait Host: Sync {
    /// What runs the commands in the stacks of `project`. With `None` they run on this machine.
    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>>;

    /// What shows the apply of one stack. It is dropped when that stack is done.
    fn observer<'a>(&'a self, deployment: &Deployment) -> Box<dyn Observer + 'a>;

    fn progress(&self, progress: Progress);

    /// Shows a warning, or an error that does not end the operation.
    fn report(&self, diagnostics: Masked);

    /// Waits before Terraform is tried again.
    fn pause(&self, time: Duration) {
        let end = std::time::Instant::now() + time;
        while std::time::Instant::now() < end && crate::base::process::stop_requests() == 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Each stack is named as in `/apps/web@production`.
pub(crate) enum Progress<'a> {
    /// The operation is about to work on this many stacks.
    Total(usize),
    Started(&'a str),
    /// The status is `None` for a reader that turns out not to be affected, and for a plan that was interrupted.
    Planned(&'a str, Option<Status>),
    Applied(&'a str, Outcome),
}
