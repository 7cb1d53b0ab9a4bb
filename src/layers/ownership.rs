//! Refuses any plan that would touch a resource of a base.

use std::collections::BTreeSet;

use super::name::list;
use super::record::InstanceRecord;
use super::state::block_of;
use super::{Action, InstanceName};
use crate::analysis::terraform::Plan;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The blocks that each base owns, lowest base first.
pub(super) struct Ownership<'a>(Vec<(&'a InstanceName, BTreeSet<String>)>);

impl<'a> Ownership<'a> {
    /// Collects the blocks of `bases`. Fails if a resource of one instance is also claimed by another, since the two
    /// could not be told apart.
    pub fn new(bases: &'a [InstanceRecord], top: &InstanceRecord) -> Result<Self, Diagnostics> {
        let mut owners = Self(Vec::new());
        for base in bases {
            owners.check_disjoint(base)?;
            // One that has yet to be spawned has nothing to protect.
            if base.version.is_some() {
                owners.0.push((&base.name, base.blocks()?));
            }
        }
        owners.check_disjoint(top)?;
        Ok(owners)
    }

    /// Fails if `record` has objects of a block that one of the bases so far owns.
    fn check_disjoint(&self, record: &InstanceRecord) -> Result<()> {
        let held = record.state.managed_blocks();
        let Some((owner, blocks)) = self.0.iter().find(|(_, blocks)| !blocks.is_disjoint(&held)) else {
            return Ok(());
        };
        let shared = list(blocks.intersection(&held));
        Err(Diagnostic::error(format!("both {owner} and {} have {shared}", record.name))
            .hint(format!("run {} first", record.name.command("refresh"))))
    }

    /// The blocks of all bases together.
    pub fn base_blocks(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|(_, blocks)| blocks).cloned().collect()
    }

    /// Refuses the plan if it does anything to a resource of a base. It names addresses, never values.
    pub fn check(&self, action: Action, top: &InstanceName, plan: &Plan) -> Result<(), Diagnostics> {
        let mut refusals = Diagnostics::default();
        for (base, blocks) in &self.0 {
            let mut changes = Vec::new();
            for resource in &plan.resource_changes {
                let Some(effect) = resource.effect() else { continue };
                let mut addresses = resource.previous_address.iter().chain([&resource.address]);
                if let Some(address) = addresses.find(|address| blocks.contains(block_of(address))) {
                    changes.push((effect, &**address));
                }
            }
            if !changes.is_empty() {
                let message =
                    format!("cannot {} {top}: the plan would change its base {base}", action.verb());
                refusals.push(Self::explain(plan, Diagnostic::error(message), base, &changes));
            }
        }
        refusals.or_ok(())
    }

    /// Adds to `error` a note for each of `changes`, which are effects and addresses, and a hint.
    fn explain(
        plan: &Plan,
        error: Diagnostic,
        base: &InstanceName,
        changes: &[(String, &str)],
    ) -> Diagnostic {
        let drifted = |address: &str| plan.resource_drift.iter().any(|drift| drift.address == address);
        let error = changes.iter().fold(error, |error, (effect, address)| {
            let cause = if drifted(address) { ", which has drifted" } else { "" };
            error.note(format!("it would {effect} {address}{cause}"))
        });
        error.note("nothing was applied").hint(format!(
            "if the base has drifted or is behind, run {}; \
             otherwise a `--var` or a file of the upper layer is changing it",
            base.command("refresh")
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn anything_but_leaving_a_base_resource_alone_is_refused() {
        let base = InstanceName::new("eks", "default");
        let top = InstanceName::new("pods", "me");
        let owners = Ownership(vec![(&base, ["t.base", "module.base"].map(String::from).into())]);
        let refusal = |address: &str, previous: Option<&str>, actions: &[&str]| {
            let mode = if address.contains("data.") { "data" } else { "managed" };
            let change = json!({
                "address": address, "previous_address": previous, "mode": mode, "change": { "actions": actions },
            });
            let plan = json!({ "format_version": "1.2", "resource_changes": [change] }).to_string();
            let checked = owners.check(Action::Spawn, &top, &serde_json::from_str(&plan).unwrap());
            checked.err().map(|errors| errors[0].notes[0].clone()).unwrap_or_default()
        };
        assert_eq!(refusal("t.base", None, &["no-op"]), "");
        assert_eq!(refusal("t.base_too", None, &["delete"]), "");
        assert_eq!(refusal("module.base.data.t.x", None, &["read"]), "");
        assert_eq!(refusal("t.base[1]", None, &["create"]), "it would create t.base[1]");
        assert_eq!(refusal("t.base", None, &["forget"]), "it would forget t.base");
        assert_eq!(
            refusal("module.base.t.x", None, &["create", "delete"]),
            "it would replace module.base.t.x"
        );
        assert_eq!(refusal("t.own", Some("t.base"), &["no-op"]), "it would move t.base");
        assert_eq!(refusal("module.base.t.x", Some("t.own"), &["no-op"]), "it would move module.base.t.x");
    }
}
