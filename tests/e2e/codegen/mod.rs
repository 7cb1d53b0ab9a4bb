//! Tests generation, and the commands that show a project.

mod bundles;
mod explain;
mod fixtures;
mod generate;
mod inspect;
mod safety;
mod watch;
