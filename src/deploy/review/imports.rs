//! Keeps a resource that one stack imports from being destroyed by the stack that it leaves.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{StackPlan, Status};
use crate::analysis::terraform::{Plan, PlanValue, Secrets, without_keys};

/// A real object that a plan imports or destroys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RealObject {
    address: String,
    #[serde(rename = "type")]
    kind: String,
    id: String,
    /// The ARN, which tells objects of one name in two accounts apart.
    arn: Option<String>,
    is_imported: bool,
}

impl RealObject {
    /// The objects that `plan` imports or destroys, as far as they have an id.
    pub fn all_in(plan: &Plan) -> Vec<Self> {
        let mut objects = Vec::new();
        for resource in plan.resource_changes.iter().filter(|resource| resource.is_managed()) {
            let change = &resource.change;
            if change.importing.is_none() && !change.actions.iter().any(|action| action == "delete") {
                continue;
            }
            let before = change.before();
            let given_id = change.importing.as_ref().map(|importing| importing.get("id"));
            let Some(id) = before.get("id").as_str().or(given_id.and_then(PlanValue::as_str)) else {
                continue;
            };
            objects.push(Self {
                address: resource.address.clone(),
                kind: without_keys(&resource.address).rsplit('.').nth(1).unwrap_or_default().to_owned(),
                id: id.to_owned(),
                arn: before.get("arn").as_str().map(str::to_owned),
                is_imported: change.importing.is_some(),
            });
        }
        objects
    }

    /// The object as a review may keep it. It is `None` if its id is a secret.
    pub fn masked(&self, secrets: &Secrets) -> Option<Self> {
        let arn = self.arn.as_deref().map(|arn| secrets.hide_value(arn));
        (secrets.hide_value(&self.id) == self.id).then(|| Self {
            address: secrets.hide_address(&self.address),
            arn,
            ..self.clone()
        })
    }
}

/// Fails each stack that destroys what another imports, in whichever shards the two are.
pub(super) fn fail_destroyers_of_imports(stacks: &mut [StackPlan]) {
    let mut imported = FxHashMap::default();
    for stack in stacks.iter() {
        for object in stack.setup.objects.iter().filter(|object| object.is_imported) {
            let key = (object.kind.clone(), object.id.clone(), object.arn.clone());
            imported.insert(key, format!("{} imports as {}", stack.name(), object.address));
        }
    }
    for stack in stacks.iter_mut().filter(|stack| stack.status == Status::Changed && !imported.is_empty()) {
        let mut conflicts = Vec::new();
        for object in stack.setup.objects.iter().filter(|object| !object.is_imported) {
            if let Some(importer) =
                imported.get(&(object.kind.clone(), object.id.clone(), object.arn.clone()))
            {
                let from = without_keys(&object.address);
                conflicts.push(format!(
                    "it destroys {}, which {importer}\nTo hand it over without destroying it, add this to {}:\n\n\
                     removed {{\n  from = {from}\n  lifecycle {{\n    destroy = false\n  }}\n}}",
                    object.address, stack.stack
                ));
            }
        }
        if !conflicts.is_empty() {
            let later = stack.removed_from.as_ref().map(|_| "\nKeep the stack until that has been applied.");
            stack.status = Status::Failed;
            stack.error = Some(conflicts.join("\n\n") + later.unwrap_or_default());
        }
    }
}
