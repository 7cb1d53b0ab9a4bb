//! Reading and writing the record, which says what has been applied to each deployment.
//!
//! `analysis::changes` has the record's format and its storage. Here [`commands`] are the operations that only read
//! or seed it, and the rest is how `apply` writes it: a [`StackRecorder`] for each stack makes
//! [`entry_update::EntryUpdate`]s, and the one [`Recorder`] commits and pushes them.

mod actor;
mod commands;
mod entry_update;
mod recorder;
mod stack_recorder;

pub(crate) use self::commands::{StatusRow, history, seed, status};
pub(super) use self::recorder::Recorder;
pub(super) use self::stack_recorder::{AttemptEnd, RecordedState, StackRecorder};
