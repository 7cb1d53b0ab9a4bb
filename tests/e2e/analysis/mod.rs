//! Change detection, `check` and Terragrunt's units.

mod changes;
pub mod check;
mod terragrunt;
