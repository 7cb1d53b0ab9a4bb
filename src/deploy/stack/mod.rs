//! The steps that `plan` and `apply` both take in one deployment of one stack.
//!
//! A [`runner::StackRunner`] starts Terraform there, with the [`settings`] and the [`program`] of that stack. Most
//! files here add the methods of one step to it. In the order of the steps:
//!
//! 1. [`prepare`] runs [`init`], reads the [`state`], looks for an approved [`state_move`], and has the [`guards`]
//!    check that this state is the right one.
//! 2. [`inputs`] turns the stack's `input` blocks into variables.
//! 3. [`plan`] runs `terraform plan`, and reads the saved plan.
//!
//! [`modules`] hashes remote modules, [`locks`] explains a locked state, and [`terragrunt`] has all that differs for
//! a Terragrunt unit.

pub(super) mod guards;
pub(super) mod init;
pub(super) mod inputs;
mod locks;
mod modules;
pub(super) mod plan;
pub(super) mod prepare;
pub(super) mod program;
pub(super) mod runner;
pub(super) mod settings;
pub(super) mod state;
pub(super) mod state_move;
pub(super) mod terragrunt;
