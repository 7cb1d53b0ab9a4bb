//! Selects and orders stacks, and runs commands in them through an [`Executor`].

mod dot;
mod executor;
mod groups;
mod interrupts;
mod links;
mod local;
mod order;
#[cfg_attr(windows, path = "platform/windows.rs")]
#[cfg_attr(unix, path = "platform/unix.rs")]
mod platform;
mod related;
mod report;
mod runner;
mod safeguards;
mod schedule;
pub(crate) mod script;
mod sharing;
mod tags;
mod task;
#[cfg(test)]
mod tests;

pub(crate) use dot::dot_graph;
pub(crate) use executor::{Executor, Job, Output};
pub(crate) use interrupts::Interrupts;
pub(crate) use links::Links;
pub(crate) use local::Local;
pub(crate) use order::Order;
pub(crate) use related::{DependencyFilter, Reach, Relation, with_wanted};
pub(crate) use report::{Report, StackReport, Status};
pub(crate) use runner::{Observer, OnFailure, Runner};
pub(crate) use safeguards::{Safeguard, Safeguards};
pub(crate) use tags::TagFilter;
pub(crate) use task::{Planner, StackRun, Task, parse_argument};
