//! Whether a plan that has failed only has to wait.
//!
//! It waits only if every one of its errors is about a value or a lookup that an earlier stack is about to provide.

use super::Planner;
use super::draft::Draft;
use crate::base::graph::Position;
use crate::deploy::client::{Failure, Problem};
use crate::deploy::review::{Action, Status};

impl Planner<'_> {
    /// A sentence for each thing that the stack waits for. There are none if the failure is its own.
    pub(super) fn awaited(&self, position: Position, draft: &Draft, failure: &Failure) -> Vec<String> {
        if crate::deploy::terragrunt::lacks_outputs(failure) {
            let producers = self.deferred_producers(position).into_iter();
            return producers.map(|name| format!("it needs outputs that {name} does not have yet")).collect();
        }
        let mut sentences = Vec::new();
        for error in &failure.errors {
            let found = unknown_values(draft, error)
                .or_else(|| self.provider_of(position, draft, error).map(|it| vec![it]));
            let Some(found) = found else { return Vec::new() };
            sentences.extend(found);
        }
        sentences.sort_unstable();
        sentences.dedup();
        sentences
    }

    /// The earlier stack whose apply may let a lookup succeed.
    fn provider_of(&self, position: Position, draft: &Draft, error: &Problem) -> Option<String> {
        let lookup = error.failed_lookup();
        // Only an output that is asked for by name is worth planning the stacks of other shards for.
        if lookup.is_none() && !error.is_missing_attribute() {
            return None;
        }
        self.targets.schedule.earlier_than(&[position]).into_iter().rev().find_map(|earlier| {
            let name = &self.targets.list[earlier].name;
            let other = self.draft(earlier)?;
            // The preview has shown all that this stack's outputs will give.
            let is_previewed = draft.previewed_with.contains(name);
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
                Some(lookup) if other.basis.state.as_ref().is_some_and(|state| state.lineage.is_none()) => {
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

fn reads_a_state(lookup: &str) -> bool {
    lookup.contains("data.terraform_remote_state.") || lookup.contains("data.tfe_outputs.")
}

/// The unknown outputs in a preview, if the error is that Terraform needs a known value.
fn unknown_values(draft: &Draft, error: &Problem) -> Option<Vec<String>> {
    // A provider that is configured with an unknown value fails in words of its own.
    let is_from_provider = error.address.is_some() || error.block().starts_with("provider ");
    if !(error.needs_a_known_value() || (draft.has_unknown_provider && is_from_provider)) {
        return None;
    }
    let unknown = draft.upstream.iter().filter(|upstream| !upstream.is_known);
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
