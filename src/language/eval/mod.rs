//! Evaluation: in full for globals and settings, in part for `generate_hcl` content, and with unknown values for
//! Terraform's and Terragrunt's code.

mod call;
mod conditional;
mod definition;
mod expression;
pub(crate) mod functions;
mod host;
mod loops;
mod namespace;
mod open;
mod order;
mod partial;
mod shared;
#[cfg(test)]
mod tests;
mod traversal;
mod tree;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

pub(crate) use definition::{Assigned, Definition, Lets, MapBlock, MapValue};
pub(crate) use host::{Vendor, World};
pub(crate) use open::Dialect;
pub(crate) use order::{Order, Shape};
pub(crate) use shared::Sharing;

use self::tree::Tree;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Expr, Name};
use crate::language::value::{self, Value};

/// Evaluation steps allowed to one evaluator: about a second's work.
const MAX_STEPS: u64 = 20_000_000;

/// The variables in scope and the functions on offer. One serves one stack on one thread.
pub(crate) struct Evaluator<'a> {
    /// `None` where no function may be called.
    surroundings: Option<Surroundings<'a>>,
    /// Set where the code is Terraform's or Terragrunt's.
    dialect: Option<&'a dyn Dialect>,
    /// Innermost last.
    bindings: Vec<(Name, Binding)>,
    /// Shared with the evaluators of nested template files.
    steps_left: Rc<Cell<u64>>,
    /// Expressions open around the current one, in all nested template files.
    depth: usize,
    /// Above zero where errors are usually dropped, so no effort goes into their hints.
    speculation: u32,
    /// Set while a `generate` block is evaluated.
    pub vendor: Option<Vendor>,
    /// Set inside `generate_hcl` content.
    pub allows_hcl_expression: bool,
    /// An error for each `for` whose partial evaluation has kept only the last of different values under one key.
    pub dropped_values: Vec<Diagnostic>,
    /// Set where other stacks evaluate the same expressions.
    pub sharing: Option<&'a Sharing>,
}

#[derive(Clone, Copy)]
struct Surroundings<'a> {
    world: &'a dyn World,
    base_dir: &'a Path,
    /// Inside `tm_templatefile`, where functions have no prefix.
    in_template: bool,
}

enum Binding {
    Value(Value),
    /// A namespace whose definitions are still being evaluated.
    Growing(Tree),
    /// The variable of a loop that is left for Terraform. It hides any namespace of its name.
    Unknown,
}

impl<'a> Evaluator<'a> {
    /// An evaluator whose file functions start from `base_dir`.
    pub fn new(world: &'a dyn World, base_dir: &'a Path) -> Self {
        Self {
            surroundings: Some(Surroundings { world, base_dir, in_template: false }),
            ..Self::without_functions()
        }
    }

    pub fn without_functions() -> Self {
        Self {
            surroundings: None,
            dialect: None,
            bindings: Vec::new(),
            steps_left: Rc::new(Cell::new(MAX_STEPS)),
            depth: 0,
            speculation: 0,
            vendor: None,
            allows_hcl_expression: false,
            dropped_values: Vec::new(),
            sharing: None,
        }
    }

    /// Makes `value` the variable `name`, hiding any earlier one.
    pub fn bind(&mut self, name: impl Into<Name>, value: Value) {
        self.bindings.push((name.into(), Binding::Value(value)));
    }

    /// Runs `work`, then forgets the variables that it bound.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.mark();
        let result = work(self);
        self.unbind_since(outer);
        result
    }

    /// The present variables, to return to with [`Self::unbind_since`].
    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    pub fn unbind_since(&mut self, mark: usize) {
        self.bindings.truncate(mark);
    }

    pub fn variable(&self, name: &str) -> Option<&Value> {
        match &self.bindings[self.binding(name)?].1 {
            Binding::Value(value) => Some(value),
            _ => None,
        }
    }

    /// Evaluates a setting that must be a bool, with no conversion. `what` names it in the error.
    pub fn evaluate_bool(&mut self, expr: &Expr, what: &str) -> Result<bool> {
        let value = self.evaluate(expr)?;
        value.as_bool().ok_or_else(|| wrong_type(what, "a bool", &value, &expr.span))
    }

    /// Evaluates a setting that must be a string, with no conversion.
    pub fn evaluate_string(&mut self, expr: &Expr, what: &str) -> Result<Name> {
        match self.evaluate(expr)? {
            Value::String(text) => Ok(text),
            other => Err(wrong_type(what, "a string", &other, &expr.span)),
        }
    }

    /// Evaluates a setting that must be a list of strings. Null counts as empty.
    pub fn evaluate_strings(&mut self, expr: &Expr, what: &str) -> Result<Vec<Name>> {
        let text = |item: &Value| match item {
            Value::String(text) => Ok(text.clone()),
            other => {
                Err(Diagnostic::error(format!("`{what}` must hold only strings, but holds {}", other.kind()))
                    .at(&expr.span))
            }
        };
        match self.evaluate(expr)? {
            Value::Null(_) => Ok(Vec::new()),
            Value::Tuple(items) | Value::List(items) => items.iter().map(text).collect(),
            other => Err(wrong_type(what, "a list of strings", &other, &expr.span)),
        }
    }

    /// Counts work towards the limit.
    pub fn spend(&self, steps: u64, span: &Span) -> Result<()> {
        self.take_steps(steps).at(span)
    }

    fn take_steps(&self, steps: u64) -> Result<(), value::Error> {
        self.steps_left.set(self.steps_left.get().checked_sub(steps).ok_or_else(too_long)?);
        Ok(())
    }

    fn binding(&self, name: &str) -> Option<usize> {
        let index = self.bindings.iter().rposition(|(bound, _)| &**bound == name)?;
        (!matches!(self.bindings[index].1, Binding::Unknown)).then_some(index)
    }

    /// Evaluates what may fail without harm. Only a fatal error is passed up.
    fn speculate(&mut self, expr: &Expr) -> Result<Option<Value>> {
        self.speculation += 1;
        let result = self.evaluate(expr);
        self.speculation -= 1;
        match result {
            Err(error) if error.fatal => Err(error),
            result => Ok(result.ok()),
        }
    }
}

const TOO_LONG: &str = "evaluation takes too long";

#[cold]
fn too_long() -> value::Error {
    value::Error::limit(format!("{TOO_LONG}: the limit is {MAX_STEPS} steps for a stack"))
}

/// Whether the error is that of an evaluator that has used up its steps.
pub(crate) fn is_too_long(error: &Diagnostic) -> bool {
    error.fatal && error.message.contains(TOO_LONG)
}

fn wrong_type(what: &str, wanted: &str, found: &Value, span: &Span) -> Diagnostic {
    Diagnostic::error(format!("`{what}` must be {wanted}, but is {}", found.kind())).at(span)
}

/// Gives a place to an error from value code.
pub(crate) trait At<T> {
    fn at(self, span: &Span) -> Result<T>;
}

impl<T> At<T> for Result<T, value::Error> {
    fn at(self, span: &Span) -> Result<T> {
        #[cold]
        fn placed(error: value::Error, span: &Span) -> Diagnostic {
            Diagnostic::error(error.message).fatal_if(error.fatal).at(span)
        }
        self.map_err(|error| placed(error, span))
    }
}

/// The weight of a collection that is still being built, so that it fails before it fills the memory.
#[derive(Default)]
struct Weight(usize);

impl Weight {
    fn add(&mut self, value: Value, span: &Span) -> Result<Value> {
        self.0 = self.0.saturating_add(value.weight());
        value::limits::check_weight(self.0).at(span)?;
        value::limits::check_depth(value.depth() + 1).at(span)?;
        Ok(value)
    }
}
