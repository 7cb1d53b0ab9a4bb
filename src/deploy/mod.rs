//! Everything that starts Terraform in stacks: `run`, and deploying through `plan`, `review` and `apply`.
//!
//! [`plan()`] makes a review:
//!
//! 1. It selects the stacks, and the stacks that read their outputs (`plan/selection.rs`).
//! 2. It checks out the code of the removed stacks, and puts all stacks in one order (`operation/`).
//! 3. In each stack it runs `init`, checks the state, and runs `terraform plan` (`stack/`). A stack that reads changing
//!    outputs is planned with their planned values (`preview/`).
//! 4. It checks each plan against the policies (`policy/`).
//! 5. It masks all secrets (`secrets/`), and returns a file that can be stored and shown (`review/`).
//!
//! [`apply()`] carries out a review:
//!
//! 1. It checks that the checkout has the reviewed inputs, and that all destroys have consent (`apply/checks.rs`).
//! 2. It plans each stack again, with the steps of `stack/`, and goes on only if that plan is within the reviewed one
//!    (`review/comparison/`) and passes the policies.
//! 3. It records that the stack is starting (`record/`), applies the new plan, reads the state, and records the outcome
//!    (`apply/stack.rs`).
//!
//! Both reach Terraform through [`client`], and `relay` makes its providers start faster. Neither takes an exit code or
//! the configuration as proof of what Terraform did. The evidence is Terraform's JSON and the state.

mod apply;
pub(crate) mod client;
pub(crate) mod module_relay;
mod operation;
mod plan;
mod policy;
mod preview;
mod record;
#[cfg(all(feature = "provider", unix))]
pub(crate) mod relay;
pub(crate) mod review;
pub(crate) mod run;
mod secrets;
#[cfg(all(test, unix))]
mod simulation;
mod stack;

use std::time::{Duration, Instant};

pub(crate) use self::apply::{ApplyRequest, ApplySummary, DestroyConsent, Outcome, apply};
pub(crate) use self::plan::{PlanRequest, Scope, plan};
pub(crate) use self::record::{StatusRow, history, seed, status};
pub(crate) use self::secrets::Masked;
pub(crate) use self::stack::terragrunt::{
    StandInAnswer, UnitDownloads, answer_terragrunt, is_stand_in_program,
};
use crate::analysis::deployments::Deployment;
use crate::base::process;
use crate::codegen::project::Project;
use crate::deploy::review::Status;
use crate::deploy::run::{Executor, Observer};

/// The options that `plan` and `apply` have in common.
#[derive(Default)]
pub(crate) struct Options {
    /// The program for the stacks that `terrace.hcl` names none for: a name to look for on `PATH`, or a path.
    pub program: Option<String>,
    /// How many stacks are worked on at once.
    pub threads: usize,
    /// Whether Terraform runs in pods (`--remote`).
    pub is_remote: bool,
    /// Whether plans reach their providers through the relay.
    pub uses_relay: bool,
    /// The keywords of the safeguards that are switched off.
    pub disabled_safeguards: Vec<String>,
}

/// What the caller of `plan` or `apply` provides: a way to run commands, and a way to show progress and errors.
pub(crate) trait Host: Sync {
    /// The executor for the commands in the stacks of `project`, or `None` to run them on this machine.
    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>>;

    /// An observer that shows the apply of one stack. It is dropped when that stack is done.
    fn observer<'a>(&'a self, deployment: &Deployment) -> Box<dyn Observer + 'a>;

    fn progress(&self, progress: Progress);

    /// Shows a warning, or an error that does not end the operation.
    fn report(&self, diagnostics: Masked);

    /// Waits before Terraform is tried again. A request to stop ends the wait early.
    fn pause(&self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end && process::stop_requests() == 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// A step of an operation, for a progress display. Each stack is named as in `/apps/web@production`.
pub(crate) enum Progress<'a> {
    /// The operation is about to work on this many stacks.
    Total(usize),
    Started(&'a str),
    /// A stack's plan has ended. The status is `None` for a reader that no change reaches, and for an interrupted plan.
    Planned(&'a str, Option<Status>),
    Applied(&'a str, Outcome),
}
