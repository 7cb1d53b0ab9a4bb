//! What all stacks of one operation share. An operation is one run of `plan` or of `apply`.
//!
//! - [`session`] holds the options, the known secrets and the scratch directory, and checks the working tree.
//! - [`targets`] finds the code of each selected deployment, and [`schedule`] puts them all in one order.
//! - [`arguments`] are those that the user passes on to `terraform plan`.
//! - [`providers`] and [`relaying`] keep the stacks from installing and starting the same provider again and again.

pub(super) mod arguments;
pub(super) mod providers;
pub(super) mod relaying;
mod schedule;
pub(super) mod session;
pub(super) mod targets;
