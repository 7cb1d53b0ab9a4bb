//! Remembers a few earlier results of one computation, each with its inputs.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::base::diagnostic::{Result, Span};
use crate::language::eval::Evaluator;
use crate::language::value::Value;

/// How much of a value can be compared in the time of one step.
const BYTES_COMPARED_PER_STEP: usize = 64;

/// The remembered results of one definition, call or loop.
pub(super) struct Slot {
    errors: ErrorSharing,
    /// The result of the first evaluation, which all threads read without a lock.
    first: OnceLock<Computed>,
    /// Each thread's latest other result. A thread works through neighbouring stacks, which mostly have the same
    /// inputs.
    latest: OnceLock<Box<[Mutex<Option<Computed>>]>>,
}

/// The errors of a computation that other stacks may reuse.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ErrorSharing {
    /// The same inputs always give the same message, so every error is shared.
    All,
    /// The message or hint can depend on the stack, so only a fatal error is shared.
    OnlyFatal,
}

/// One result, with the inputs that gave it and the steps that it took.
struct Computed {
    /// The values of the inputs, with `None` for one that is not set.
    inputs: Vec<Option<Value>>,
    result: Result<Value>,
    steps: u64,
}

impl Slot {
    pub fn new(errors: ErrorSharing) -> Self {
        Self { errors, first: OnceLock::new(), latest: OnceLock::new() }
    }

    /// A remembered result for `inputs`, or else the result of `compute`, which must depend on nothing but `inputs`.
    pub fn evaluate(
        &self,
        inputs: Vec<Option<Value>>,
        span: &Span,
        evaluator: &mut Evaluator,
        compute: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Result<Value> {
        let mut unused = Some(compute);
        let first = self.first.get_or_init(|| {
            Computed::new(inputs.clone(), evaluator, unused.take().expect("a cell is filled once"))
        });
        let Some(compute) = unused else { return first.result.clone() };
        if first.is_reusable_for(&inputs, self.errors) {
            return first.reuse(span, evaluator);
        }
        let slots =
            self.latest.get_or_init(|| (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect());
        let Some(mut latest) = slots[rayon::current_thread_index().unwrap_or(0) % slots.len()].try_lock()
        else {
            return compute(evaluator);
        };
        match &*latest {
            Some(computed) if computed.is_reusable_for(&inputs, self.errors) => {
                computed.reuse(span, evaluator)
            }
            _ => latest.insert(Computed::new(inputs, evaluator, compute)).result.clone(),
        }
    }
}

impl Computed {
    fn new(
        inputs: Vec<Option<Value>>,
        evaluator: &mut Evaluator,
        compute: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Self {
        let steps_left = evaluator.steps_left.get();
        let result = compute(evaluator);
        Self { inputs, result, steps: steps_left - evaluator.steps_left.get() }
    }

    /// Whether this result can stand for that of a computation with `inputs`.
    fn is_reusable_for(&self, inputs: &[Option<Value>], errors: ErrorSharing) -> bool {
        // Collections that were built apart are compared only if that is cheaper than the work it may save.
        let effort = self.steps as usize * BYTES_COMPARED_PER_STEP;
        let is_same = |pair: (&Option<Value>, &Option<Value>)| match pair {
            (Some(now), Some(then)) => now.is_identical(then, effort),
            (now, then) => now.is_none() && then.is_none(),
        };
        let can_be_shared = match &self.result {
            Ok(_) => true,
            Err(error) => error.fatal || errors == ErrorSharing::All,
        };
        can_be_shared && inputs.len() == self.inputs.len() && inputs.iter().zip(&self.inputs).all(is_same)
    }

    /// A copy of the result, for which `evaluator` spends the steps that computing it took.
    fn reuse(&self, span: &Span, evaluator: &Evaluator) -> Result<Value> {
        match (&self.result, evaluator.spend(self.steps, span)) {
            (Err(error), _) if error.fatal => Err(error.clone()),
            (result, spent) => spent.and_then(|()| result.clone()),
        }
    }
}
