//! Runs commands in selected stacks through an [`Executor`].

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
mod sharing;
mod task;

pub(crate) use checkout::Checkout;
pub(crate) use executor::{ChangedFile, Executor, Job};
pub(crate) use generated::generate_units;
pub(crate) use local::Local;
pub(crate) use origin::Origin;
pub(crate) use report::{Report, StackReport, Status};
pub(crate) use resume::InputHashes;
pub(crate) use runner::{Observer, OnFailure, Runner};
pub(crate) use safeguards::{Safeguard, Safeguards};
pub(crate) use sharing::{
    SharedOutputs, add_secret_shared_outputs, fetch_outputs, input_source, input_text, parse_json,
};
pub(crate) use task::{StackRun, Task, TaskBuilder, parse_argument};
