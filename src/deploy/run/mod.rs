//! Runs commands in selected stacks through an [`Executor`].
//!
//! [`RunSession`] is `run` and `script run` as a whole. `plan` and `apply` share its executors, its [`Safeguards`] and
//! the passing of outputs between stacks.

mod checkout;
mod effects;
mod executor;
mod generated;
mod local;
mod origin;
mod report;
mod resume;
mod runner;
mod safeguards;
pub(crate) mod script;
mod session;
mod sharing;
mod task;

pub(crate) use checkout::Checkout;
pub(crate) use executor::{ChangedFile, Executor, Job};
pub(crate) use generated::generate_units;
pub(crate) use local::Local;
pub(crate) use origin::Origin;
pub(crate) use report::{Report, StackReport, Status};
pub(crate) use runner::{Observer, OnFailure, Runner};
pub(crate) use safeguards::{Safeguard, Safeguards};
pub(crate) use session::{MOST_AT_ONCE, RunHost, RunOptions, RunSession, pass_stops_to_commands};
pub(crate) use sharing::{
    SharedOutputs, add_secret_shared_outputs, fetch_outputs, input_source, input_text, parse_json,
};
pub(crate) use task::{StackRun, Task, TaskBuilder, parse_argument};
