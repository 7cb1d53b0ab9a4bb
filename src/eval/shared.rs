//! Lets stacks share the value of a definition that is given the same inputs in each.

use std::sync::{Mutex, OnceLock};

use super::functions::{self, Effect};
use super::{Assigned, Evaluator};
use crate::diagnostic::{Result, Span};
use crate::syntax::{Expr, ExprKind, Step};
use crate::value::Value;

/// Earlier results of a definition, with what they were computed from.
pub(super) struct Shared {
    /// Its references, each as far as it is a fixed path.
    inputs: Vec<Expr>,
    first: OnceLock<Computed>,
    /// By thread. Each works through neighbouring stacks, which mostly have one account and region.
    latest: OnceLock<Box<[Mutex<Option<Computed>>]>>,
}

struct Computed {
    /// `None` for one that is not set.
    inputs: Vec<Option<Value>>,
    result: Result<Value>,
    steps: u64,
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
                ExprKind::For(_) | ExprKind::TemplateFor(_) | ExprKind::Object(_) | ExprKind::Tuple(_) => {
                    is_costly = true;
                }
                _ => {}
            });
        });
        let (mut inputs, mut can_repeat) = (Vec::new(), true);
        assigned.for_each_reference(&mut |name, steps, span| {
            can_repeat &= !(&**name == "terramate" && is_particular_to_a_stack(steps));
            let variable = Expr { kind: ExprKind::Variable(name.clone()), span: span.clone() };
            let fixed = steps.iter().take_while(|step| step.name().is_some()).cloned().collect();
            inputs.push(Expr { kind: ExprKind::Traversal(Box::new(variable), fixed), span: span.clone() });
        });
        let is_worthwhile = is_pure && can_repeat && (is_costly || inputs.is_empty());
        is_worthwhile.then(|| Self { inputs, first: OnceLock::new(), latest: OnceLock::new() })
    }

    /// Costs the steps that evaluating would, so that the limit on work does not depend on who came first.
    pub fn evaluate(&self, assigned: &Assigned, span: &Span, evaluator: &mut Evaluator) -> Result<Value> {
        let steps_left = evaluator.steps_left.get();
        let inputs = self.inputs.iter().map(|input| evaluator.speculate(input)).collect::<Result<Vec<_>>>();
        evaluator.steps_left.set(steps_left);
        let Ok(inputs) = inputs else { return assigned.evaluate(evaluator) };

        let mut is_first = false;
        let first = self.first.get_or_init(|| {
            is_first = true;
            Computed::new(assigned, inputs.clone(), evaluator)
        });
        if is_first {
            return first.result.clone();
        }
        if first.fits(&inputs) {
            return first.reuse(span, evaluator);
        }
        let slots =
            self.latest.get_or_init(|| (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect());
        let Ok(mut latest) = slots[rayon::current_thread_index().unwrap_or(0) % slots.len()].try_lock()
        else {
            return assigned.evaluate(evaluator);
        };
        match &*latest {
            Some(computed) if computed.fits(&inputs) => computed.reuse(span, evaluator),
            _ => latest.insert(Computed::new(assigned, inputs, evaluator)).result.clone(),
        }
    }
}

impl Computed {
    fn new(assigned: &Assigned, inputs: Vec<Option<Value>>, evaluator: &mut Evaluator) -> Self {
        let steps_left = evaluator.steps_left.get();
        let result = assigned.evaluate(evaluator);
        Self { inputs, result, steps: steps_left - evaluator.steps_left.get() }
    }

    fn fits(&self, inputs: &[Option<Value>]) -> bool {
        // An ordinary error is cheap to repeat, and its hint can depend on the stack.
        self.result.as_ref().map_or_else(|error| error.fatal, |_| true)
            && inputs.iter().zip(&self.inputs).all(|(now, then)| is_same(now.as_ref(), then.as_ref()))
    }

    fn reuse(&self, span: &Span, evaluator: &Evaluator) -> Result<Value> {
        let spent = evaluator.spend(self.steps, span);
        self.result.clone().and_then(|value| spent.map(|()| value))
    }
}

fn is_particular_to_a_stack(steps: &[Step]) -> bool {
    let mut names = steps.iter().map_while(Step::name).map(|name| &**name);
    matches!((names.next(), names.next()), (Some("stack"), Some("id" | "tags")))
}

/// Takes constant time for collections. Numbers never count as the same, since equal ones can differ in precision.
fn is_same(now: Option<&Value>, then: Option<&Value>) -> bool {
    use Value::*;
    match (now, then) {
        (Some(Tuple(a)), Some(Tuple(b))) | (Some(List(a)), Some(List(b))) | (Some(Set(a)), Some(Set(b))) => {
            a.is_same(b)
        }
        (Some(Object(a)), Some(Object(b))) | (Some(Map(a)), Some(Map(b))) => a.is_same(b),
        (Some(Null(_) | Bool(_) | String(_)) | None, _) => now == then,
        _ => false,
    }
}
