//! What terrace itself asks of a cloud: objects in buckets, secrets, and the config-merger provider that serves them.

pub(crate) mod provider;
pub(crate) mod store;
