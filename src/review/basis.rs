//! What a stack's plan was made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What must be the same when the stack is applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Basis {
    /// The digest of the stack's inputs.
    pub digest: String,
    /// The version of each provider, by its address.
    pub providers: BTreeMap<String, String>,
    /// `tofu` or `terraform`
    pub program: String,
    pub program_version: String,
}

impl Basis {
    /// The state that the plan was made against, for people.
    pub fn state_text(&self) -> Option<String> {
        None
    }
}
