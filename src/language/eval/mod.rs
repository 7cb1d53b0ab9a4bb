//! Evaluates HCL expressions. One [`Evaluator`] works in three ways:
//!
//! - Full evaluation gives a value, as for globals and settings. It starts in `expression.rs`.
//! - Partial evaluation gives code, for the content of `generate_hcl`. See `partial.rs`.
//! - Evaluation with unknown values reads Terraform's and Terragrunt's code before a run. See `unknown/`.
//!
//! `definition.rs`, `order.rs` and `namespace.rs` build the namespaces `global` and `let`. `shared/` lets stacks reuse
//! each other's results, and `functions/` holds the `tm_*` functions.

mod call;
mod conditional;
mod definition;
mod expression;
pub(crate) mod functions;
mod host;
mod loops;
mod namespace;
mod order;
mod partial;
mod shared;
#[cfg(test)]
mod tests;
mod traversal;
mod tree;
mod unknown;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

pub(crate) use definition::{Assigned, Definition, Lets, MapBlock, MapValue};
pub(crate) use host::{Vendor, World};
pub(crate) use order::{Order, OrderKey};
pub(crate) use shared::Sharing;
pub(crate) use unknown::Dialect;

use self::tree::Tree;
use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Result, Span};
use crate::language::syntax::{Expr, Name};
use crate::language::value::{self, Value};

/// The number of steps that one evaluator may take, which is about a second's work.
const MAX_STEPS: u64 = 20_000_000;

/// An evaluator of expressions, with the variables in scope and the functions that may be called. Each evaluator serves
/// one stack on one thread.
pub(crate) struct Evaluator<'a> {
    /// The context in which functions run, or `None` where no function may be called.
    function_context: Option<FunctionContext<'a>>,
    /// The language of the code, if that is Terraform's or Terragrunt's.
    dialect: Option<&'a dyn Dialect>,
    /// The variables in scope, with the innermost last.
    bindings: Vec<(Name, Binding)>,
    /// The steps that may still be taken. The evaluators of nested template files share this counter.
    steps_left: Rc<Cell<u64>>,
    /// The number of expressions around the current one, counted through all nested template files.
    depth: usize,
    /// The number of [`Self::speculate`] calls in progress. Their errors are dropped, so no hints are computed.
    speculation: u32,
    /// The state of `tm_vendor`, which is set only while a `generate` block is evaluated.
    pub vendor: Option<Vendor>,
    /// Whether `tm_hcl_expression` may be called, as it may inside `generate_hcl` content.
    pub allows_hcl_expression: bool,
    /// An error for each `for` whose partial evaluation has kept only the last of different values under one key.
    pub dropped_values: Vec<Diagnostic>,
    /// The results that are shared with other stacks, where those evaluate the same expressions.
    pub sharing: Option<&'a Sharing>,
}

/// The context in which functions run.
#[derive(Clone, Copy)]
struct FunctionContext<'a> {
    world: &'a dyn World,
    /// The directory that relative paths start from.
    base_dir: &'a Path,
    /// Whether the code is a template of `tm_templatefile`, in which function names have no `tm_`.
    in_template: bool,
}

/// The meaning of a variable's name.
enum Binding {
    Value(Value),
    /// A namespace whose definitions are still being evaluated.
    Growing(Tree),
    /// The variable of a loop that is left for Terraform. It hides any namespace of its name.
    LeftForTerraform,
}

impl<'a> Evaluator<'a> {
    /// An evaluator whose file functions start from `base_dir`.
    pub fn new(world: &'a dyn World, base_dir: &'a Path) -> Self {
        Self {
            function_context: Some(FunctionContext { world, base_dir, in_template: false }),
            ..Self::without_functions()
        }
    }

    /// An evaluator in which every function call is an error.
    pub fn without_functions() -> Self {
        Self {
            function_context: None,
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

    /// A marker for the variables that are bound now, to return to with [`Self::unbind_since`].
    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    /// Forgets the variables that were bound after `mark` was taken.
    pub fn unbind_since(&mut self, mark: usize) {
        self.bindings.truncate(mark);
    }

    /// The value of the variable `name`, if it is bound to a complete value.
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

    /// Counts `steps` towards the limit on work, and fails at `span` if that is passed.
    pub fn spend(&self, steps: u64, span: &Span) -> Result<()> {
        self.take_steps(steps).at(span)
    }

    /// Does the same as [`Self::spend`], for a caller that has no span.
    fn take_steps(&self, steps: u64) -> Result<(), value::Error> {
        self.steps_left.set(self.steps_left.get().checked_sub(steps).ok_or_else(too_long)?);
        Ok(())
    }

    /// The index in `bindings` of the variable `name`. `None` if it is not bound, or is left for Terraform.
    fn binding(&self, name: &str) -> Option<usize> {
        let index = self.bindings.iter().rposition(|(bound, _)| &**bound == name)?;
        (!matches!(self.bindings[index].1, Binding::LeftForTerraform)).then_some(index)
    }

    /// Evaluates an expression that may fail without harm, and gives `None` if it does. Only a fatal error is returned.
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

/// The error of an evaluator that has used up its steps.
#[cold]
fn too_long() -> value::Error {
    let message = format!("evaluation takes too long: the limit is {MAX_STEPS} steps for a stack");
    value::Error { kind: DiagnosticKind::StepLimit, ..value::Error::limit(message) }
}

/// Whether the error is that of an evaluator that has used up its steps.
pub(crate) fn is_too_long(error: &Diagnostic) -> bool {
    error.kind == DiagnosticKind::StepLimit
}

/// The error for a setting named `what`, whose value is not of the `wanted` type.
fn wrong_type(what: &str, wanted: &str, found: &Value, span: &Span) -> Diagnostic {
    Diagnostic::error(format!("`{what}` must be {wanted}, but is {}", found.kind())).at(span)
}

/// Turns the error of an operation on values into a diagnostic at a span.
pub(crate) trait At<T> {
    fn at(self, span: &Span) -> Result<T>;
}

impl<T> At<T> for Result<T, value::Error> {
    fn at(self, span: &Span) -> Result<T> {
        #[cold]
        fn to_diagnostic(error: value::Error, span: &Span) -> Diagnostic {
            Diagnostic::error(error.message).with_kind(error.kind).fatal_if(error.fatal).at(span)
        }
        self.map_err(|error| to_diagnostic(error, span))
    }
}

/// The weight of a collection that is still being built, so that it fails before it fills the memory.
#[derive(Default)]
struct WeightTracker {
    total: usize,
}

impl WeightTracker {
    /// Counts `value` as one more element and returns it. Fails if the collection gets too large or too deep.
    fn add(&mut self, value: Value, span: &Span) -> Result<Value> {
        self.total = self.total.saturating_add(value.weight());
        value::limits::check_weight(self.total).at(span)?;
        value::limits::check_depth(value.depth() + 1).at(span)?;
        Ok(value)
    }
}
