//! End-to-end tests: the real binary in throwaway repositories. One executable, so that it links once.

mod bundles;
mod changes;
mod check;
mod config;
mod create;
mod edit;
mod example;
mod explain;
mod fixtures;
mod generate;
mod inspect;
mod layers;
#[cfg(feature = "lsp")]
mod lsp;
mod manual;
mod printed_text;
#[cfg(feature = "kubernetes")]
mod remote;
mod run;
mod safety;
mod sandbox;
#[cfg(feature = "cloud-storage")]
mod services;
mod shipping;
mod terragrunt;
mod watch;
