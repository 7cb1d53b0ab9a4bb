//! Decides whether a stack whose plan has failed is only deferred.
//!
//! It is deferred only if every one of its errors is about a value or a lookup that an earlier stack is about to
//! provide.

use super::Planner;
use super::raw_plan::RawPlan;
use crate::base::graph::Position;
use crate::deploy::client::{Failure, TerraformDiagnostic};
use crate::deploy::review::{Action, Status};
use crate::deploy::stack::terragrunt;

impl Planner<'_> {
    /// A sentence for each thing that the stack at `position` waits for, or none if `failure` is a real one.
    pub(super) fn waits_for(&self, position: Position, raw_plan: &RawPlan, failure: &Failure) -> Vec<String> {
        if terragrunt::lacks_outputs(failure) {
            let producers = self.deferred_producers(position).into_iter();
            return producers.map(|name| format!("it needs outputs that {name} does not have yet")).collect();
        }
        let mut sentences = Vec::new();
        for error in &failure.errors {
            let found = unknown_values(raw_plan, error)
                .or_else(|| self.awaited_stack(position, raw_plan, error).map(|it| vec![it]));
            let Some(found) = found else { return Vec::new() };
            sentences.extend(found);
        }
        sentences.sort_unstable();
        sentences.dedup();
        sentences
    }

    /// A sentence that names the earlier stack whose apply may fix `error`, if that is a failed lookup or a missing
    /// output.
    fn awaited_stack(
        &self,
        position: Position,
        raw_plan: &RawPlan,
        error: &TerraformDiagnostic,
    ) -> Option<String> {
        let lookup = error.failed_lookup();
        // Only an output that is asked for by name is worth planning the stacks of other shards for.
        if lookup.is_none() && !error.is_missing_attribute() {
            return None;
        }
        self.targets.schedule.earlier_than(&[position]).into_iter().rev().find_map(|earlier| {
            let name = &self.targets.list[earlier].name;
            let other = self.raw_plan(earlier)?;
            // The preview has shown all that this stack's outputs will give.
            let is_previewed = raw_plan.previewed_with.contains(name);
            match &lookup {
                Some(lookup) if !reads_a_state(lookup) => {
                    let provides = |(_, action): &(String, Action)| {
                        matches!(
                            action,
                            Action::Create | Action::Replace | Action::Update | Action::ForgetAndCreate
                        )
                    };
                    let may_provide =
                        other.status == Status::Deferred || other.changes.addresses().iter().any(provides);
                    may_provide.then(|| format!("{lookup} looks up what {name} may be about to provide"))
                }
                _ if is_previewed || other.status != Status::Changed => None,
                Some(lookup) if other.setup.state.as_ref().is_some_and(|state| state.lineage.is_none()) => {
                    Some(format!("{lookup} reads a state, and {name} is about to get its first"))
                }
                _ => {
                    let output =
                        other.new_outputs.iter().find(|it| error.detail.contains(&format!("\"{it}\"")))?;
                    Some(format!("it reads the output `{output}`, which {name} is about to get"))
                }
            }
        })
    }
}

/// Whether the data source at the address `lookup` reads the outputs of a state.
fn reads_a_state(lookup: &str) -> bool {
    lookup.contains("data.terraform_remote_state.") || lookup.contains("data.tfe_outputs.")
}

/// A sentence for each unknown output in a preview, if `error` is that Terraform needs a known value.
fn unknown_values(raw_plan: &RawPlan, error: &TerraformDiagnostic) -> Option<Vec<String>> {
    // A provider that is configured with an unknown value fails in words of its own.
    let is_from_provider = error.address.is_some() || error.block().starts_with("provider ");
    if !(error.needs_a_known_value() || (raw_plan.has_unknown_provider && is_from_provider)) {
        return None;
    }
    let unknown = raw_plan.upstream.iter().filter(|upstream| !upstream.is_known);
    let sentences: Vec<String> = unknown
        .map(|it| {
            format!(
                "it needs the output `{}` of {}, which is known only after that apply",
                it.output, it.stack
            )
        })
        .collect();
    (!sentences.is_empty()).then_some(sentences)
}
