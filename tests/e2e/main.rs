//! End-to-end tests: the real binary in throwaway repositories. One executable, so that it links once.
//!
//! The folders mirror those of `src/`. `manual` and `shipping` test the docs and the release scripts.

mod analysis;
mod cli;
#[cfg(feature = "cloud-storage")]
mod cloud;
mod codegen;
mod deploy;
mod edit;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod language;
mod layers;
#[cfg(feature = "lsp")]
mod lsp;
mod manual;
mod sandbox;
mod shipping;
