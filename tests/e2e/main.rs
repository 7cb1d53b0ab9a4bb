//! End-to-end tests: the real binary in throwaway repositories. One executable, so that it links once.
#![allow(dead_code)]

mod changes;
mod check;
mod config;
mod edit;
mod explain;
mod layers;
#[cfg(feature = "kubernetes")]
mod remote;
mod run;
mod sandbox;
