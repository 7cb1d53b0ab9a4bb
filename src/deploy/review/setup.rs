//! Keeps what a stack's plan was made from, all of which must be the same when it is applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ChangeHasher, RealObject};
use crate::analysis::changes::StateSeen;

/// What a plan was made from: its inputs, its state, its program, its providers, its modules and its variables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PlanSetup {
    /// The digest of the stack's inputs.
    pub digest: String,
    /// A hash of the stack's `input` blocks.
    pub input_blocks: Option<String>,
    /// The state that was really used.
    pub state: Option<StateSeen>,
    /// Where that state is to be moved before the stack is applied.
    pub moves_to: Option<StateSeen>,
    /// The objects that the plan imports or destroys.
    pub objects: Vec<RealObject>,
    /// Whether the record had an entry for the stack.
    pub is_recorded: bool,
    /// For a stack that has moved: the name under which the record has it.
    pub inherits: Option<String>,
    /// The name by which the program was started, which may be a wrapper's.
    pub command: String,
    /// The program that really ran: `tofu` or `terraform`.
    pub program: String,
    pub program_version: String,
    /// The version of each provider, by its address.
    pub providers: BTreeMap<String, String>,
    /// A hash of each remote module, by the path of its call.
    pub modules: BTreeMap<String, String>,
    /// A slow hash of each variable's value. They are checked one by one only to name the one that differs.
    pub variables: BTreeMap<String, String>,
    /// A slow hash of all those values together.
    pub all_variables: Option<String>,
}

/// The methods that end in `difference` or `differences` give a sentence for each difference from the review.
impl PlanSetup {
    /// The state that the plan was made against, for people.
    pub fn state_text(&self) -> Option<String> {
        self.state.as_ref().map(ToString::to_string)
    }

    /// Stores the slow hashes of the variables, whose `values` are JSON.
    pub fn hash_variables(&mut self, values: &BTreeMap<String, String>, hasher: &ChangeHasher) {
        self.variables =
            values.iter().map(|(name, json)| (name.clone(), hasher.slow_hash_text(json))).collect();
        self.all_variables = (!values.is_empty()).then(|| hasher.slow_hash_text(&joined(values.iter())));
    }

    /// Names the first variable that has another value now.
    ///
    /// A variable that the review has no hash for may be anything: it was unknown, ephemeral or volatile.
    pub fn variable_differences(
        &self,
        values: &BTreeMap<String, String>,
        hasher: &ChangeHasher,
    ) -> Vec<String> {
        let Some(hash) = &self.all_variables else { return Vec::new() };
        if hasher.matches(hash, &joined(values.iter().filter(|(name, _)| self.variables.contains_key(*name))))
        {
            return Vec::new();
        }
        let differs =
            |(name, hash): &(&String, &String)| values.get(*name).is_none_or(|it| !hasher.matches(hash, it));
        let name = self.variables.iter().find(differs).map_or("NAME", |(name, _)| name);
        vec![
            format!("the variable `{name}` has another value than it was planned with"),
            format!(
                "if it is meant to differ, make it ephemeral, or add `volatile = [\"var.{name}\"]` to a `terraform` block of terrace.hcl"
            ),
        ]
    }

    /// Says so if the state is `now` in another location than the review expects.
    pub fn location_difference(&self, now: &StateSeen) -> Option<String> {
        let then =
            self.moves_to.as_ref().or(self.state.as_ref()).filter(|then| !then.is_in_same_place(now))?;
        Some(format!("it was planned with the state in {then}\nit now has the state in {now}"))
    }

    /// Says so if the state is `now` in another location, has another lineage, or is older than it was.
    pub fn state_differences(&self, now: &StateSeen) -> Vec<String> {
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
        Vec::from_iter(self.location_difference(now).or(replaced.map(|text| format!("{text}: {now}"))))
    }

    /// Says so if the program or its version is another. A review that names no version accepts any.
    pub fn program_difference(&self, name: &str, version: &str) -> Option<String> {
        let is_same =
            self.program_version.is_empty() || (self.program == name && self.program_version == version);
        (!is_same).then(|| {
            format!(
                "it is run with {name} {version}, and was planned with {} {}",
                self.program, self.program_version
            )
        })
    }

    /// Names each provider that is new or has another version.
    ///
    /// A provider that only the state needed is gone once its resources are, so fewer are no difference.
    pub fn provider_differences(&self, now: &BTreeMap<String, String>) -> Vec<String> {
        let differing = now.iter().filter(|(address, version)| self.providers.get(*address) != Some(version));
        let sentence = |(address, version): (&String, &String)| {
            let was = self.providers.get(address).map_or("none", String::as_str);
            format!(
                "it now gets {address} {version}, and was planned with {was}; a committed lock file keeps the version"
            )
        };
        differing.map(sentence).collect()
    }

    /// Names each remote module whose code has changed.
    pub fn module_differences(&self, now: &BTreeMap<String, String>) -> Vec<String> {
        let differing = now.iter().filter(|(call, hash)| self.modules.get(*call) != Some(hash));
        differing
            .map(|(call, _)| format!("the code of the remote module `{call}` has changed since the review"))
            .collect()
    }
}

/// The variables as one text, with a line for each.
fn joined<'a>(values: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    values.map(|(name, json)| format!("{name}={json}\n")).collect()
}
