//! A policy with an assertion: an HCL expression that must be true for each resource that the plan changes.

use rustc_hash::FxHashMap;

use super::{PolicyCheck, PolicyResults};
use crate::analysis::terraform::{ResourceChange, without_keys};
use crate::deploy::client::Failure;
use crate::deploy::preview::as_value;
use crate::deploy::review::{Action, PolicyLevel};
use crate::language::syntax::Expr;
use crate::language::value::Value;

/// Evaluates `assertion` for each changed resource, and adds a finding to `results` wherever it is not true.
///
/// The expression sees the stack's globals, `deployment` and `change`.
pub(super) fn check(
    assertion: &Expr,
    policy: &PolicyCheck,
    results: &mut PolicyResults,
) -> Result<(), Failure> {
    let &PolicyCheck { block, runner, planned, saved } = policy;
    let scope = runner.tree.task_builder.globals().for_stack(runner.deployment.stack)?;
    let actions: FxHashMap<String, Action> = planned.changes.addresses().into_iter().collect();
    let deployment = Value::object([("name", runner.deployment.name().map_or(Value::NULL, Value::from))]);
    for resource in saved.plan.resource_changes.iter().filter(|it| it.effect().is_some()) {
        let address = &resource.address;
        // A deposed object is the old half of a replacement, and is only ever destroyed or forgotten.
        let action = actions.get(address).filter(|_| resource.deposed.is_none()).unwrap_or(&Action::Delete);
        let mut evaluator = scope.evaluator();
        evaluator.bind("deployment", deployment.clone());
        evaluator.bind("change", change_value(resource, *action));
        match evaluator.evaluate(assertion) {
            Ok(result) if result.as_bool() == Some(true) => {}
            Ok(result) if result.as_bool() == Some(false) => {
                let message = block.message.as_ref().and_then(|it| evaluator.evaluate(it).ok());
                let message = message.as_ref().and_then(Value::as_str).unwrap_or("the assertion is false");
                let names_address = message.contains(address.as_str());
                let message =
                    if names_address { message.to_owned() } else { format!("{address}: {message}") };
                results.add_violation(block, message);
            }
            Ok(result) if result.is_unknown() && result.failure().is_none() => {
                let message = format!("{address}: it rests on a value that is not known yet");
                results.add(block, PolicyLevel::Undecided, message);
            }
            outcome => {
                let cause = match outcome {
                    Ok(result) => format!("it gives {}", result.kind()),
                    Err(error) => error.message.clone(),
                };
                let location = format!("{}:{}", assertion.span.file(), assertion.span.line());
                let message = format!("{address}: the assertion in {location} cannot be evaluated: {cause}");
                results.add_violation(block, message);
            }
        }
    }
    Ok(())
}

/// The value of `change` in an assertion.
fn change_value(resource: &ResourceChange, action: Action) -> Value {
    let plain_address = without_keys(&resource.address);
    let resource_type = plain_address.rsplit('.').nth(1).unwrap_or_default();
    Value::object([
        ("address", Value::from(&*resource.address)),
        ("type", Value::from(resource_type)),
        ("action", Value::from(action.word())),
        ("before", as_value(&resource.change.before())),
        ("after", as_value(&resource.change.after())),
    ])
}
