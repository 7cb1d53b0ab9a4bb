//! `terrace remote`. The ignored tests need the cluster that `.ci/cluster-tests` starts.

mod access;
mod cluster;
mod commands;
mod install;
mod process;
mod queue;
mod stacks;
mod state;
mod upload;
