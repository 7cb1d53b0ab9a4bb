//! What a stack's plan was made from, all of which must be the same when it is applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Object, Sealer};
use crate::analysis::changes::StateSeen;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Basis {
    /// The digest of the stack's inputs.
    pub digest: String,
    /// A hash of its `input` blocks.
    pub input_blocks: Option<String>,
    /// The state that was really used.
    pub state: Option<StateSeen>,
    /// Where that state is to be moved before the stack is applied.
    pub moves_to: Option<StateSeen>,
    /// The objects that it imports or destroys.
    pub objects: Vec<Object>,
    /// The record had an entry for it.
    pub is_recorded: bool,
    /// For a stack that has moved: the name under which the record has it.
    pub inherits: Option<String>,
    /// The name by which the program was started, which may be a wrapper's.
    pub command: String,
    /// `tofu` or `terraform`
    pub program: String,
    pub program_version: String,
    /// The version of each provider, by its address.
    pub providers: BTreeMap<String, String>,
    /// A hash of each remote module, by the path of its call.
    pub modules: BTreeMap<String, String>,
    /// A seal of each variable's value. They are checked one by one only to name the one that differs.
    pub variables: BTreeMap<String, String>,
    /// A seal of all those values together.
    pub all_variables: Option<String>,
}

/// Each `other_*` gives a sentence for each difference from the review.
impl Basis {
    /// The state that the plan was made against, for people.
    pub fn state_text(&self) -> Option<String> {
        self.state.as_ref().map(ToString::to_string)
    }

    pub fn seal_variables(&mut self, values: &BTreeMap<String, String>, sealer: &Sealer) {
        self.variables = values.iter().map(|(name, json)| (name.clone(), sealer.seal_text(json))).collect();
        self.all_variables = (!values.is_empty()).then(|| sealer.seal_text(&joined(values.iter())));
    }

    /// A variable that the review has no seal for may be anything: it was unknown, ephemeral or volatile.
    pub fn other_variables(&self, values: &BTreeMap<String, String>, sealer: &Sealer) -> Vec<String> {
        let Some(seal) = &self.all_variables else { return Vec::new() };
        if sealer.matches(seal, &joined(values.iter().filter(|(name, _)| self.variables.contains_key(*name))))
        {
            return Vec::new();
        }
        let differs =
            |(name, seal): &(&String, &String)| values.get(*name).is_none_or(|it| !sealer.matches(seal, it));
        let name = self.variables.iter().find(differs).map_or("NAME", |(name, _)| name);
        vec![
            format!("the variable `{name}` has another value than it was planned with"),
            format!(
                "if it is meant to differ, make it ephemeral, or add `volatile = [\"var.{name}\"]` to a `terraform` block of terrace.hcl"
            ),
        ]
    }

    pub fn other_place(&self, now: &StateSeen) -> Option<String> {
        let then =
            self.moves_to.as_ref().or(self.state.as_ref()).filter(|then| !then.is_in_same_place(now))?;
        Some(format!("it was planned with the state in {then}\nit now has the state in {now}"))
    }

    pub fn other_state(&self, now: &StateSeen) -> Vec<String> {
        // A backend may give a blank state a new lineage each time.
        let used = self
            .state
            .as_ref()
            .filter(|then| then.lineage.is_some() && (then.resources > 0 || then.serial > 1));
        let replaced = match used {
            // A copy may get a new lineage. The guards hold it against the record and against the old state.
            Some(then) if self.moves_to.is_some() && !then.has_same_lineage(now) => None,
            Some(then) if !then.has_same_lineage(now) => {
                Some("the state that it was planned with is gone, or is another")
            }
            Some(then) if now.serial < then.serial => {
                Some("its state is older than the one that it was planned with")
            }
            _ => None,
        };
        Vec::from_iter(self.other_place(now).or(replaced.map(|text| format!("{text}: {now}"))))
    }

    pub fn other_program(&self, name: &str, version: &str) -> Option<String> {
        let is_same =
            self.program_version.is_empty() || (self.program == name && self.program_version == version);
        (!is_same).then(|| {
            format!(
                "it is run with {name} {version}, and was planned with {} {}",
                self.program, self.program_version
            )
        })
    }

    /// A provider that only the state needed is gone once its resources are, so fewer are no difference.
    pub fn other_providers(&self, now: &BTreeMap<String, String>) -> Vec<String> {
        let differing = now.iter().filter(|(address, version)| self.providers.get(*address) != Some(version));
        let sentence = |(address, version): (&String, &String)| {
            let was = self.providers.get(address).map_or("none", String::as_str);
            format!(
                "it now gets {address} {version}, and was planned with {was}; a committed lock file keeps the version"
            )
        };
        differing.map(sentence).collect()
    }

    pub fn other_modules(&self, now: &BTreeMap<String, String>) -> Vec<String> {
        let differing = now.iter().filter(|(call, hash)| self.modules.get(*call) != Some(hash));
        differing
            .map(|(call, _)| format!("the code of the remote module `{call}` has changed since the review"))
            .collect()
    }
}

fn joined<'a>(values: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    values.map(|(name, json)| format!("{name}={json}\n")).collect()
}
