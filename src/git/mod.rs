//! The `git` module.

mod tracking;

pub(crate) use tracking::is_tracked_or_ignored;
