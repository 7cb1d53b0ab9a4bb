//! Checks and formats the names of layers and instances.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The instance of a base that is used when none is chosen.
pub(super) const DEFAULT_ID: &str = "default";

/// Checks the name of a layer or the id of an instance. Such a name is safe in a path and in HCL.
pub(crate) fn parse_name(name: &str) -> Result<String, String> {
    const LONGEST: usize = 100;
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let valid = (2..=LONGEST).contains(&name.len())
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || c == '-' || c == '_');
    if valid {
        return Ok(name.to_owned());
    }
    Err(format!(
        "{name:?} is not a valid name: use 2 to {LONGEST} letters, digits, `-` or `_`, \
         with a letter or digit at both ends"
    ))
}

/// One instance of one layer, shown as `layer/id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct InstanceName {
    pub layer: String,
    pub id: String,
}

impl InstanceName {
    pub fn new(layer: &str, id: &str) -> Self {
        Self { layer: layer.to_owned(), id: id.to_owned() }
    }

    pub fn with_random_id(layer: &str) -> Self {
        Self::new(layer, &uuid::Uuid::new_v4().simple().to_string()[..8])
    }

    /// Splits `layer/id`, without checking either part.
    pub(super) fn parse(text: &str) -> Option<Self> {
        text.split_once('/').map(|(layer, id)| Self::new(layer, id))
    }

    /// The command that does `verb` to this instance, in backquotes for a hint.
    pub(super) fn command(&self, verb: &str) -> String {
        format!("`terrace layer {verb} {} {}`", self.layer, self.id)
    }
}

impl fmt::Display for InstanceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.layer, self.id)
    }
}

/// The items joined with commas, for a message.
pub(super) fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_layerforms_rule() {
        for name in ["ab", "a-b_c", "00", "Pods2"] {
            assert!(parse_name(name).is_ok(), "{name}");
        }
        for name in ["", "a", "-ab", "ab_", "a/b", "..", "a b", "café", "${x}"] {
            assert!(parse_name(name).is_err(), "{name}");
        }
    }
}
