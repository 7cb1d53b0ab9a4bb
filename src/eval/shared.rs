//! Lets stacks share the value of a definition that is given the same inputs in each.

use std::sync::OnceLock;

use super::functions::{self, Effect};
use super::{Assigned, Evaluator};
use crate::diagnostic::Result;
use crate::syntax::{Expr, ExprKind};
use crate::value::Value;

/// The first result of a definition, with what it was computed from.
pub(super) struct Shared {
    /// Its references, each as far as it is a fixed path.
    inputs: Vec<Expr>,
    first: OnceLock<(Vec<Option<Value>>, Result<Value>)>,
}

impl Shared {
    /// `None` if the value depends on more than its inputs, or costs no more than looking at them.
    pub fn of(assigned: &Assigned) -> Option<Self> {
        let (mut is_pure, mut is_costly) = (true, matches!(assigned, Assigned::Map(_)));
        assigned.for_each_expression(&mut |expr| {
            expr.walk(&mut |inner| match &inner.kind {
                ExprKind::Call(call) => {
                    is_costly = true;
                    is_pure &=
                        functions::lookup(&call.name).is_some_and(|builtin| builtin.effect == Effect::Pure);
                }
                ExprKind::For(_) | ExprKind::TemplateFor(_) => is_costly = true,
                _ => {}
            });
        });
        let mut inputs = Vec::new();
        assigned.for_each_reference(&mut |name, steps, span| {
            let variable = Expr { kind: ExprKind::Variable(name.clone()), span: span.clone() };
            let fixed = steps.iter().take_while(|step| step.name().is_some()).cloned().collect();
            inputs.push(Expr { kind: ExprKind::Traversal(Box::new(variable), fixed), span: span.clone() });
        });
        (is_pure && (is_costly || inputs.is_empty())).then(|| Self { inputs, first: OnceLock::new() })
    }

    pub fn evaluate(&self, assigned: &Assigned, evaluator: &mut Evaluator) -> Result<Value> {
        let mut is_first = false;
        let (first_inputs, result) = self.first.get_or_init(|| {
            is_first = true;
            let inputs = self.inputs.iter().map(|input| evaluator.speculate(input).ok().flatten()).collect();
            (inputs, assigned.evaluate(evaluator))
        });
        // An ordinary error is cheap to repeat, and its hint can depend on the stack.
        let is_reusable = result.as_ref().map_or_else(|error| error.fatal, |_| true)
            && (!is_first
                && self.inputs.iter().zip(first_inputs).all(|(input, first)| {
                    evaluator.speculate(input).is_ok_and(|now| is_same(now.as_ref(), first.as_ref()))
                }));
        if is_first || is_reusable { result.clone() } else { assigned.evaluate(evaluator) }
    }
}

/// Takes constant time for collections. Numbers never count as the same, since equal ones can differ in precision.
fn is_same(now: Option<&Value>, first: Option<&Value>) -> bool {
    use Value::*;
    match (now, first) {
        (Some(Tuple(a)), Some(Tuple(b))) | (Some(List(a)), Some(List(b))) | (Some(Set(a)), Some(Set(b))) => {
            a.is_same(b)
        }
        (Some(Object(a)), Some(Object(b))) | (Some(Map(a)), Some(Map(b))) => a.is_same(b),
        (Some(Null(_) | Bool(_) | String(_)) | None, _) => now == first,
        _ => false,
    }
}
