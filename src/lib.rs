//! terrace generates code, detects changes and runs commands in Terraform and OpenTofu monorepos.
//!
//! The command line is the interface; `docs/architecture.md` describes the modules behind it.

mod changes;
mod check;
mod cli;
mod deploy;
mod deployments;
mod diagnostic;
mod edit;
mod eval;
mod explain;
mod files;
mod generate;
mod git;
mod globals;
mod graph;
mod layered;
mod layers;
#[cfg(feature = "lsp")]
mod lsp;
mod path;
mod process;
mod project;
mod provider;
#[cfg(all(feature = "provider", unix))]
mod relay;
#[cfg(all(feature = "kubernetes", unix))]
mod remote;
mod review;
mod run;
mod select;
mod store;
mod syntax;
mod terraform;
mod terragrunt;
#[cfg(test)]
mod tests;
mod value;

pub use cli::main;
