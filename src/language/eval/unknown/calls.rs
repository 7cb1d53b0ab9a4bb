//! Evaluates function calls in a dialect, and calls whose arguments are unknown.

use super::{Dialect, collections, failure_as_error, strings};
use crate::base::diagnostic::{Result, Span};
use crate::language::eval::functions::{self, Builtin, Effect};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::{Call, Expr};
use crate::language::value::{Shape, Value};

impl Evaluator<'_> {
    /// Evaluates a call of `try`, `can`, one of the dialect's functions or a pure function. Any other call is unknown.
    pub(in crate::language::eval) fn call_in_dialect(
        &mut self,
        dialect: &dyn Dialect,
        call: &Call,
        span: &Span,
    ) -> Result<Value> {
        let name = call.name.trim_start_matches("core::");
        match (name, &call.arguments[..]) {
            ("try" | "can", _) if call.expands_last => return Ok(Value::unknown()),
            ("try", [attempts @ .., last]) => return self.first_success(attempts, last, span),
            ("can", [attempt]) => {
                return Ok(match self.speculate(attempt)? {
                    Some(value) if value.is_unknown() => Value::unknown(),
                    result => result.is_some().into(),
                });
            }
            _ => {}
        }
        let mut arguments = self.evaluate_all(&call.arguments, span)?;
        if let Some(last) = arguments.pop_if(|_| call.expands_last) {
            match last.as_items() {
                Some(items) => arguments.extend_from_slice(items),
                // The list may hold any number of each of its elements, so each may be there or not.
                None if matches!(name, "merge" | "concat") => {
                    let members = last.members().into_iter().flat_map(|(_, element)| element.members());
                    arguments.push(Value::collection_of(members));
                }
                None => return Ok(Value::unknown()),
            }
        }
        if let Some(value) = dialect.call(self, call, &arguments, span)? {
            return Ok(value);
        }
        let value = match functions::lookup_in_template(name) {
            Some(builtin) if builtin.effect == Effect::Pure => {
                self.call_with_unknown(builtin, &arguments, span)?
            }
            _ => Value::unknown(),
        };
        value.check_limits().at(span)?;
        Ok(value)
    }

    /// Evaluates `try`. An attempt whose value is unknown may fail in a run, so the later ones stay possible too.
    fn first_success(&mut self, attempts: &[Expr], last: &Expr, span: &Span) -> Result<Value> {
        let mut results = Vec::new();
        for attempt in attempts {
            let Some(value) = self.speculate(attempt)? else { continue };
            results.extend(value.alternatives().iter().filter(|it| it.failure().is_none()).cloned().map(Ok));
            if !value.alternatives().iter().any(may_fail) {
                return self.one_of(results, span);
            }
        }
        results.push(self.evaluate(last).and_then(failure_as_error));
        self.one_of(results, span)
    }

    /// Calls a pure function with arguments that may be unknown.
    ///
    /// The function is called for each combination of the arguments' possible values. Where an argument is still
    /// unknown then, a rule in `strings.rs` or `collections.rs` may know a part of the result.
    pub(in crate::language::eval) fn call_with_unknown(
        &self,
        builtin: &'static Builtin,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Value> {
        if !arguments.iter().any(Value::holds_unknown) {
            return self.invoke(builtin, arguments.to_vec(), span);
        }
        if let Some(failed) = arguments.iter().find(|argument| argument.failure().is_some()) {
            return Ok(failed.clone());
        }
        let name = builtin.name.trim_start_matches("tm_");
        let by_special_rule = |arguments: &[Value]| -> Result<Option<Value>> {
            match strings::call(self, name, arguments, span)? {
                Some(value) => Ok(Some(value)),
                None => collections::call(self, builtin, arguments, span),
            }
        };
        // These keep the alternatives of each argument apart, and so need not go through their combinations.
        let keeps_alternatives = matches!(name, "format" | "lookup" | "element" | "coalesce" | "tostring");
        if keeps_alternatives && let Some(value) = by_special_rule(arguments)? {
            return Ok(value);
        }
        let by_choice = self.for_each_choice(arguments, span, |chosen| {
            if chosen.iter().any(Value::holds_unknown) {
                return Ok(by_special_rule(chosen)?.unwrap_or_else(Value::unknown));
            }
            self.invoke(builtin, chosen.to_vec(), span)
        })?;
        match by_choice {
            Some(value) => Ok(value),
            None => Ok(by_special_rule(arguments)?.unwrap_or_else(Value::unknown)),
        }
    }

    /// Calls a function with these very arguments, and counts the work. Errors name the function as Terraform does.
    pub fn invoke(&self, builtin: &'static Builtin, arguments: Vec<Value>, span: &Span) -> Result<Value> {
        self.spend(arguments.iter().map(|argument| builtin.steps_for(argument)).sum(), span)?;
        let value = builtin.invoke(arguments, self).map_err(|error| {
            let name = builtin.name.trim_start_matches("tm_");
            error.into_diagnostic(name).at(span)
        })?;
        self.spend(builtin.steps_for(&value), span)?;
        Ok(value)
    }
}

/// Whether the expression that gave `value` may fail in a run.
fn may_fail(value: &Value) -> bool {
    match value.shape() {
        None => false,
        Some(Shape::Text(text)) => text.has_gaps(),
        Some(_) => true,
    }
}
