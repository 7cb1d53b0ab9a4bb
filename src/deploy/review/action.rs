//! What a plan does to a resource or an output.

use serde::{Deserialize, Serialize};

/// What a change does. The variants are in the order in which a review shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Action {
    /// An action of a later Terraform, which may do anything.
    Unknown,
    Delete,
    Replace,
    /// The object leaves the state, and is not destroyed.
    Forget,
    /// A new object is made, while the old one leaves the state and is not destroyed.
    ForgetAndCreate,
    Update,
    Create,
    Import,
    Move,
    /// The state takes up what has changed outside Terraform.
    Refresh,
    /// An `action` block is run.
    Invoke,
    /// A data source is read during the apply, which is no change.
    Read,
}

impl Action {
    /// Reads the `actions` of a change in a plan. The result is `None` if they do nothing.
    pub(super) fn of(actions: &[String]) -> Option<Self> {
        let actions: Vec<_> = actions.iter().map(String::as_str).collect();
        Some(match actions[..] {
            ["no-op"] => return None,
            ["create"] => Self::Create,
            ["update"] => Self::Update,
            ["delete"] => Self::Delete,
            ["forget"] => Self::Forget,
            ["delete", "create"] | ["create", "delete"] => Self::Replace,
            ["forget", "create"] | ["create", "forget"] => Self::ForgetAndCreate,
            _ => Self::Unknown,
        })
    }

    /// The action's name in JSON, such as `create`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Delete => "delete",
            Self::Replace => "replace",
            Self::Forget => "forget",
            Self::ForgetAndCreate => "forget-and-create",
            Self::Update => "update",
            Self::Create => "create",
            Self::Import => "import",
            Self::Move => "move",
            Self::Refresh => "refresh",
            Self::Invoke => "invoke",
            Self::Read => "read",
        }
    }

    /// Whether the action destroys an object, or may do so.
    pub fn needs_consent(self) -> bool {
        matches!(self, Self::Delete | Self::Replace | Self::Unknown)
    }

    /// Whether an object leaves the state without being destroyed.
    pub fn forgets(self) -> bool {
        matches!(self, Self::Forget | Self::ForgetAndCreate)
    }
}
