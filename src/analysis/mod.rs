//! Works out what a stack reads, where its state is, and which stacks follow it.
//!
//! Nothing here starts Terraform. The answers come from the code, from git and from the record of applies.

pub(crate) mod changes;
pub(crate) mod check;
pub(crate) mod deployments;
pub(crate) mod select;
pub(crate) mod terraform;
pub(crate) mod terragrunt;
