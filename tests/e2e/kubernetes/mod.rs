//! Tests `terrace remote`. The ignored tests need the cluster that `.ci/cluster-tests` starts.

mod access;
mod backups;
mod cluster;
mod commands;
mod defaults;
mod install;
mod ownership;
mod process;
mod queue;
mod relay;
mod released;
mod stacks;
mod state;
mod tour;
mod upload;
