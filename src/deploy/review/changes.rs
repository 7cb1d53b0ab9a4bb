//! A plan's changes as a review keeps them, with every secret hidden.

use serde::{Deserialize, Serialize};

use super::Action;
use super::change_hash::ChangeHashes;
use crate::analysis::terraform::PlanValue;

/// All that one stack's plan does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub resources: Vec<ResourceChange>,
    pub outputs: Vec<ResourceChange>,
    /// The runs of `action` blocks.
    pub actions: Vec<ResourceChange>,
    /// The data sources that are read during the apply. They are no changes.
    pub reads: Vec<ResourceChange>,
    /// What has changed outside Terraform.
    pub drift: Vec<ResourceChange>,
    pub failed_checks: Vec<FailedCheck>,
    /// The hashes by which `apply` recognises these changes.
    #[serde(rename = "seals")]
    pub(super) hashes: ChangeHashes,
}

/// The change of one resource or output, or one run of an action.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ResourceChange {
    pub address: String,
    pub action: Action,
    /// Whether a replacement makes the new object before it destroys the old one.
    #[serde(default)]
    pub creates_first: bool,
    /// Whether the change rests on an unknown output of another stack. This is worked out when a review is shown.
    #[serde(default, skip_serializing_if = "is_false")]
    pub may_not_happen: bool,
    pub previous_address: Option<String>,
    /// The id or the identity by which the object is imported.
    pub import: Option<String>,
    /// Why the object is replaced or deleted, or why the action runs.
    pub cause: Option<String>,
    /// Whether the change undoes one that was made outside Terraform.
    pub undoes_drift: bool,
    pub attributes: Vec<Attribute>,
}

/// One part of a value that differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Attribute {
    /// The path of the part, such as `tags.Name`, `rule[0].port` or `policy.Statement[Sid="Read"]`. It is empty for the
    /// whole of an output.
    pub path: String,
    #[serde(default)]
    pub kind: EditKind,
    pub before: PlanValue,
    pub after: PlanValue,
    /// Whether the new value is known only after the apply.
    pub unknown: bool,
    pub forces_replacement: bool,
    /// Whether the present value was set outside Terraform.
    pub drifted: bool,
    /// Whether the provider chooses the value, as it does an id.
    #[serde(default, skip_serializing_if = "is_false")]
    pub computed: bool,
    /// Whether the settings allow the value to be another at the apply.
    #[serde(default, skip_serializing_if = "is_false")]
    pub volatile: bool,
    /// Whether the path leads into a string that holds JSON.
    #[serde(default, skip_serializing_if = "is_false")]
    pub in_json: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_change: Option<HiddenChange>,
    /// The entry of a list that this is a part of, if the path does not say enough about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<ListEntry>,
}

/// How one part of a value differs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EditKind {
    /// A key or an entry is new.
    Add,
    /// A key or an entry is gone.
    Remove,
    #[default]
    Change,
    /// An entry has another place in its list. The old and the new value are its indices.
    Move,
}

/// A difference that the masked values cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HiddenChange {
    /// A secret inside a longer text changes.
    Part,
    /// The value stays, and only whether it is sensitive changes.
    Mark,
}

/// What an entry of a list can be recognised by.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ListEntry {
    pub path: String,
    /// An object of the entry's short attributes that do not change.
    pub unchanged: PlanValue,
}

/// A `check` block whose assertion does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailedCheck {
    pub address: String,
    pub messages: Vec<String>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Changes {
    /// Whether applying would change no resource or output, and run no action.
    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty() && self.actions.is_empty()
    }

    /// The resources that are destroyed or replaced, or have an action that terrace does not know.
    pub fn needing_consent(&self) -> Vec<String> {
        self.destroys().map(|change| change.address.clone()).collect()
    }

    /// Each resource that changes, with its action.
    #[cfg(test)]
    pub fn addresses(&self) -> Vec<(String, Action)> {
        self.resources.iter().map(|change| (change.address.clone(), change.action)).collect()
    }

    pub(super) fn destroys(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resources.iter().filter(|change| change.action.needs_consent())
    }
}
