//! A few earlier results of one computation, with what each was computed from.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::base::diagnostic::{Result, Span};
use crate::language::eval::Evaluator;
use crate::language::value::Value;

/// How much of a value can be compared in the time of one step.
const BYTES_COMPARED_PER_STEP: usize = 64;

pub(super) struct Slot {
    errors: Errors,
    first: OnceLock<Computed>,
    /// By thread. Each works through neighbouring stacks, which mostly have one account and region.
    latest: OnceLock<Box<[Mutex<Option<Computed>>]>>,
}

/// Whether the same inputs fail in the same words.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errors {
    Repeat,
    /// The message or hint can depend on the stack, so only a fatal error is shared.
    Vary,
}

struct Computed {
    /// `None` for one that is not set.
    inputs: Vec<Option<Value>>,
    result: Result<Value>,
    steps: u64,
}

impl Slot {
    pub fn new(errors: Errors) -> Self {
        Self { errors, first: OnceLock::new(), latest: OnceLock::new() }
    }

    /// The result of `compute`, which must depend on nothing but `inputs`.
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
        if first.fits(&inputs, self.errors) {
            return first.reuse(span, evaluator);
        }
        let slots =
            self.latest.get_or_init(|| (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect());
        let Some(mut latest) = slots[rayon::current_thread_index().unwrap_or(0) % slots.len()].try_lock()
        else {
            return compute(evaluator);
        };
        match &*latest {
            Some(computed) if computed.fits(&inputs, self.errors) => computed.reuse(span, evaluator),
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

    fn fits(&self, inputs: &[Option<Value>], errors: Errors) -> bool {
        // Collections that were built apart are compared only if that is cheaper than the work it may save.
        let effort = self.steps as usize * BYTES_COMPARED_PER_STEP;
        let is_same = |pair: (&Option<Value>, &Option<Value>)| match pair {
            (Some(now), Some(then)) => now.is_identical(then, effort),
            (now, then) => now.is_none() && then.is_none(),
        };
        self.result.as_ref().map_or_else(|error| error.fatal || errors == Errors::Repeat, |_| true)
            && inputs.len() == self.inputs.len()
            && inputs.iter().zip(&self.inputs).all(is_same)
    }

    fn reuse(&self, span: &Span, evaluator: &Evaluator) -> Result<Value> {
        match (&self.result, evaluator.spend(self.steps, span)) {
            (Err(error), _) if error.fatal => Err(error.clone()),
            (result, spent) => spent.and_then(|()| result.clone()),
        }
    }
}
