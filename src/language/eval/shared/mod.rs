//! Lets stacks share the result of a definition, call or loop that is given the same inputs in each.
//!
//! A shared result costs the steps that evaluating would, so the limit on work does not depend on who came first.

mod slot;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::slot::{Errors, Slot};
use super::functions::{self, Builtin, Effect};
use super::{Assigned, Evaluator, MapBlock};
use crate::base::diagnostic::{Result, Span};
use crate::base::files::Memo;
use crate::language::syntax::{Expr, ExprKind, For, Name, Step};
use crate::language::value::{Value, limits};

/// Below these, looking for an earlier result costs about as much as computing it.
const FEWEST_STEPS_OF_A_CALL: u64 = 32;
const FEWEST_ROUNDS_OF_A_LOOP: usize = 32;

/// Once this much is remembered, further calls and loops are left to each stack.
const MAX_REMEMBERED_WEIGHT: usize = 4 * limits::MAX_WEIGHT;

/// The earlier results of calls and loops, for one pass over a project's stacks.
#[derive(Default)]
pub(crate) struct Sharing {
    /// Unless this is set, each stack reads files for itself.
    includes_files: bool,
    /// By the address of a source and a range in it, which a `map` block has in common with its `for_each`.
    sites: Memo<(usize, Range<usize>, Kind), Option<Arc<Site>>>,
    weight: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    PureCall,
    FileCall,
    For,
    Map,
}

/// A call or a loop in a file.
struct Site {
    /// Keeps the address of its source from being used again.
    span: Span,
    /// What the body of a loop reads.
    inputs: Vec<Expr>,
    slot: Slot,
    /// That of its heaviest inputs and result.
    weight: AtomicUsize,
}

impl Sharing {
    pub fn of_files_and_values() -> Self {
        Self { includes_files: true, ..Self::default() }
    }

    /// `inputs` is asked once, and gives `None` for what cannot be shared.
    fn site(&self, span: &Span, kind: Kind, inputs: impl FnOnce() -> Option<Vec<Expr>>) -> Option<Arc<Site>> {
        self.sites.get((Arc::as_ptr(span.source()).addr(), span.range(), kind), || {
            if self.weight.load(Ordering::Relaxed) > MAX_REMEMBERED_WEIGHT {
                return None;
            }
            let errors = if kind == Kind::PureCall { Errors::Repeat } else { Errors::Vary };
            let (span, slot) = (span.clone(), Slot::new(errors));
            Some(Arc::new(Site { span, inputs: inputs()?, slot, weight: AtomicUsize::new(0) }))
        })
    }

    fn evaluate(
        &self,
        site: &Site,
        inputs: Vec<Option<Value>>,
        evaluator: &mut Evaluator,
        compute: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Result<Value> {
        let given: usize = inputs.iter().flatten().map(Value::weight).sum();
        site.slot.evaluate(inputs, &site.span, evaluator, |evaluator| {
            let result = compute(evaluator);
            let weight = given + result.as_ref().map_or(0, Value::weight);
            let before = site.weight.fetch_max(weight, Ordering::Relaxed);
            self.weight.fetch_add(weight.saturating_sub(before), Ordering::Relaxed);
            result
        })
    }
}

/// The earlier results of a definition that reads no files. They hold for as long as it exists.
pub(super) struct Shared {
    inputs: Vec<Expr>,
    slot: Slot,
}

impl Shared {
    /// `None` if the value depends on more than its inputs, or costs no more than looking at them.
    pub fn of(assigned: &Assigned) -> Option<Self> {
        let mut survey = Survey { is_costly: matches!(assigned, Assigned::Map(_)), ..Survey::default() };
        assigned.for_each_expression(&mut |expr| survey.expression(expr));
        assigned.for_each_reference(&mut |name, steps, span| survey.reference(name, steps, span));
        if !survey.is_costly && !survey.inputs.is_empty() {
            return None;
        }
        Some(Self { inputs: survey.inputs()?, slot: Slot::new(Errors::Vary) })
    }

    pub fn evaluate(&self, assigned: &Assigned, span: &Span, evaluator: &mut Evaluator) -> Result<Value> {
        match evaluator.sharing.and_then(|_| evaluator.peek(&self.inputs)) {
            Some(inputs) => {
                self.slot.evaluate(inputs, span, evaluator, |evaluator| assigned.evaluate(evaluator))
            }
            None => assigned.evaluate(evaluator),
        }
    }
}

/// What some expressions depend on.
#[derive(Default)]
struct Survey {
    /// Their references, each as far as it is a fixed path.
    inputs: Vec<Expr>,
    differs_by_stack: bool,
    is_costly: bool,
}

impl Survey {
    fn expression(&mut self, expr: &Expr) {
        expr.walk(&mut |inner| match &inner.kind {
            ExprKind::Call(call) => {
                self.is_costly = true;
                self.differs_by_stack |=
                    functions::lookup(&call.name).is_none_or(|builtin| builtin.effect != Effect::Pure);
            }
            ExprKind::For(_) | ExprKind::TemplateFor(_) | ExprKind::Object(_) | ExprKind::Tuple(_) => {
                self.is_costly = true;
            }
            _ => {}
        });
    }

    fn reference(&mut self, name: &Name, steps: &[Step], span: &Span) {
        let mut names = steps.iter().map_while(Step::name).map(|name| &**name);
        self.differs_by_stack |= matches!(
            (&**name, names.next(), names.next()),
            ("terramate", Some("stack"), Some("id" | "tags"))
        );
        let variable = Expr { kind: ExprKind::Variable(name.clone()), span: span.clone() };
        let fixed = steps.iter().take_while(|step| step.name().is_some()).cloned().collect();
        self.inputs.push(Expr { kind: ExprKind::Traversal(Box::new(variable), fixed), span: span.clone() });
    }

    fn inputs(self) -> Option<Vec<Expr>> {
        (!self.differs_by_stack).then_some(self.inputs)
    }
}

/// What is evaluated for each element of a collection.
#[derive(Clone, Copy)]
pub(super) enum Loop<'l> {
    For(&'l For),
    Map(&'l MapBlock),
}

impl Loop<'_> {
    fn kind(self) -> Kind {
        match self {
            Self::For(_) => Kind::For,
            Self::Map(_) => Kind::Map,
        }
    }

    fn inputs(self) -> Option<Vec<Expr>> {
        let mut survey = Survey::default();
        match self {
            Self::For(each) => each.inner().for_each(|inner| {
                survey.expression(inner);
                inner.for_each_reference(&mut |name, steps, span| {
                    if !each.binds(name) {
                        survey.reference(name, steps, span);
                    }
                });
            }),
            Self::Map(map) => {
                map.for_each_inner_expression(&mut |inner| survey.expression(inner));
                map.for_each_inner_reference(&mut |name, steps, span| survey.reference(name, steps, span));
            }
        }
        survey.inputs()
    }
}

impl Evaluator<'_> {
    /// The result of `invoke`, which calls `builtin` at `span`. The arguments are worth `steps`.
    pub(super) fn share_call(
        &mut self,
        builtin: &Builtin,
        arguments: Vec<Value>,
        steps: u64,
        span: &Span,
        invoke: impl FnOnce(&mut Evaluator, Vec<Value>) -> Result<Value>,
    ) -> Result<Value> {
        let Some(sharing) = self.sharing else { return invoke(self, arguments) };
        let (first, kind) = match arguments.first() {
            Some(first) if builtin.effect == Effect::Pure && steps >= FEWEST_STEPS_OF_A_CALL => {
                (first.clone(), Kind::PureCall)
            }
            // Stacks reach one file by different relative paths.
            _ if builtin.effect == Effect::ReadsFiles
                && sharing.includes_files
                && let Some(path) = builtin.path_read(&arguments, self) =>
            {
                (Value::String(path.into()), Kind::FileCall)
            }
            _ => return invoke(self, arguments),
        };
        let Some(site) = sharing.site(span, kind, || Some(Vec::new())) else {
            return invoke(self, arguments);
        };
        let inputs = std::iter::once(first).chain(arguments[1..].iter().cloned()).map(Some).collect();
        sharing.evaluate(&site, inputs, self, |evaluator| invoke(evaluator, arguments))
    }

    /// The result of `run`, which is the loop at `span` over `collection`.
    pub(super) fn share_loop(
        &mut self,
        body: Loop,
        collection: &Value,
        span: &Span,
        run: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Result<Value> {
        // What is left of a loop has its place in the file, but one stack's values.
        if collection.element_count() >= Some(FEWEST_ROUNDS_OF_A_LOOP)
            && !matches!(body, Loop::For(For { is_residual: true, .. }))
            && let Some(sharing) = self.sharing
            && let Some(site) = sharing.site(span, body.kind(), || body.inputs())
            && let Some(mut inputs) = self.peek(&site.inputs)
        {
            inputs.push(Some(collection.clone()));
            return sharing.evaluate(&site, inputs, self, run);
        }
        run(self)
    }

    /// The value of each reference that has one, at no cost in steps. `None` if a limit is in the way.
    fn peek(&mut self, references: &[Expr]) -> Option<Vec<Option<Value>>> {
        let steps_left = self.steps_left.get();
        let values = references.iter().map(|reference| self.speculate(reference).ok()).collect();
        self.steps_left.set(steps_left);
        values
    }
}
