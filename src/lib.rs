//! terrace generates code, detects changes, and plans and applies Terraform and OpenTofu monorepos.
//!
//! The command line is the interface. `docs/architecture.md` describes the modules behind it.

mod analysis;
mod base;
mod cli;
mod cloud;
mod codegen;
mod deploy;
mod edit;
#[cfg(all(feature = "kubernetes", unix))]
mod kubernetes;
mod language;
mod layers;
#[cfg(feature = "lsp")]
mod lsp;
#[cfg(test)]
mod tests;

pub use cli::main;
