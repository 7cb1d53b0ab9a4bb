//! Evaluates Terraform's and Terragrunt's code before a run, when some of its values are still unknown.
//!
//! A [`Dialect`] supplies such a language's own variables and functions. What only the run can know is a
//! [`Value::Unknown`], and the files here say what each kind of expression makes of one. The rest of the
//! evaluator turns to them only when it meets an unknown value or has a dialect.

mod calls;
mod collections;
mod strings;
#[cfg(test)]
mod tests;

use super::expression::interpolate;
use super::loops::LoopResults;
use super::{At, Evaluator, WeightTracker};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Call, Expr, For, Name, Step};
use crate::language::value::{MAX_POSSIBILITIES, Shape, Value};

/// The variables and functions that a language adds to Terraform's expressions.
pub(crate) trait Dialect {
    /// The value of a variable that no loop binds, and those of the `steps` after it that are still to be taken.
    fn variable<'s>(
        &self,
        evaluator: &Evaluator,
        name: &Name,
        steps: &'s [Step],
        span: &Span,
    ) -> Result<(Value, &'s [Step])>;

    /// The result of a call of one of the dialect's own functions. `None` leaves the call to Terraform's pure
    /// functions.
    fn call(
        &self,
        evaluator: &Evaluator,
        call: &Call,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Option<Value>>;

    /// Whether a condition whose value is known selects its branch. If not, both branches stay possible.
    fn decides_conditions(&self) -> bool {
        true
    }
}

impl<'a> Evaluator<'a> {
    /// A new evaluator for `dialect` with no variables, which shares this one's limits on steps and depth.
    pub fn for_dialect<'n>(&self, dialect: &'n dyn Dialect) -> Evaluator<'n>
    where
        'a: 'n,
    {
        Evaluator { dialect: Some(dialect), ..self.nested(self.function_context) }
    }

    /// Whether a failure is expected here, as in `try`.
    pub fn expects_failure(&self) -> bool {
        self.speculation > 0
    }

    /// Turns `error` into a failed value, so that the expressions beside it are still evaluated. Outside a dialect,
    /// inside `try` and for a fatal error, it stays an error.
    #[cold]
    pub(super) fn failure_as_value(&self, error: Diagnostic) -> Result<Value> {
        if self.dialect.is_none() || error.fatal || self.expects_failure() {
            return Err(error);
        }
        Ok(Value::failed(error))
    }

    /// The value that is one of `results`. Errors among them are dropped, since a run that gets this far has had none.
    /// Fails if all results are errors, or one is fatal.
    pub fn one_of(&self, results: impl IntoIterator<Item = Result<Value>>, span: &Span) -> Result<Value> {
        let mut weight = WeightTracker::default();
        let mut values = Vec::new();
        let mut failure = None;
        for result in results {
            self.spend(1, span)?;
            match result {
                Ok(value) => values.push(weight.add(value, span)?),
                Err(error) if error.fatal => return Err(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match failure {
            Some(error) if values.is_empty() => return Err(error),
            // `try` must learn that its next argument may count.
            Some(error) if self.expects_failure() => values.push(Value::failed(error)),
            _ => {}
        }
        Ok(Value::one_of(values))
    }

    /// Applies `operate` to each combination of the operands' possible values, and gives the value that is one of the
    /// results. `None` if there are too many combinations, or none.
    pub fn for_each_choice(
        &self,
        operands: &[Value],
        span: &Span,
        operate: impl Fn(&[Value]) -> Result<Value>,
    ) -> Result<Option<Value>> {
        let mut choices = vec![Vec::new()];
        for operand in operands {
            let possibilities = operand.possibilities();
            if !(1..=MAX_POSSIBILITIES).contains(&(choices.len() * possibilities.len())) {
                return Ok(None);
            }
            self.spend((choices.len() * possibilities.len() * operands.len()) as u64, span)?;
            let extended = |chosen: &Vec<Value>, next: &Value| [chosen, std::slice::from_ref(next)].concat();
            choices = choices
                .iter()
                .flat_map(|chosen| possibilities.iter().map(|next| extended(chosen, next)))
                .collect();
        }
        let results =
            choices.iter().map(|chosen| match chosen.iter().find(|value| value.failure().is_some()) {
                Some(failed) => Ok(failed.clone()),
                None => operate(chosen),
            });
        self.one_of(results, span).map(Some)
    }

    /// The result of an operator whose operands may be unknown. `operate` applies the operator to known operands.
    #[cold]
    pub(super) fn operate_on_unknown(
        &self,
        operands: &[Value],
        span: &Span,
        operate: impl Fn(&[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let has_known_shape = |value: &Value| !matches!(value.shape(), Some(Shape::Anything));
        let result = self.for_each_choice(operands, span, |chosen| {
            // Whether a value is null does not depend on what it holds.
            let is_test_for_null = chosen.iter().any(Value::is_null) && chosen.iter().all(has_known_shape);
            if chosen.iter().any(Value::holds_unknown) && !is_test_for_null {
                return Ok(Value::unknown());
            }
            operate(chosen)
        })?;
        Ok(result.unwrap_or_else(Value::unknown))
    }

    /// Evaluates the rest of a template. `first` is its first unknown part, and `start` is the text before that.
    #[cold]
    pub(super) fn template_with_unknown(
        &mut self,
        start: &str,
        first: Value,
        rest: &[Expr],
        span: &Span,
    ) -> Result<Value> {
        let mut parts = vec![Value::string(start), first];
        parts.extend(self.evaluate_all(rest, span)?);
        self.joined(parts, span)
    }

    /// The concatenation of `parts`, which may be unknown. Fails if a known part cannot be part of a string.
    pub(super) fn joined(&self, parts: Vec<Value>, span: &Span) -> Result<Value> {
        let mut weight = WeightTracker::default();
        for part in &parts {
            weight.add(part.clone(), span)?;
            if !part.is_unknown() && part.as_str().is_none() {
                interpolate(&mut String::new(), part, span)?;
            }
        }
        self.spend(weight.total as u64 / 64, span)?;
        Ok(Value::joined(parts))
    }

    /// Evaluates an object constructor whose keys may be unknown.
    pub(super) fn object_in_dialect(&mut self, items: &[(Expr, Expr)], span: &Span) -> Result<Value> {
        let mut weight = WeightTracker::default();
        let mut known = Vec::new();
        let mut unknown_keyed = Vec::new();
        for (key, value) in items {
            let name = match key.keyword() {
                Some(keyword) => keyword.into(),
                None => self.evaluate(key)?,
            };
            let value = weight.add(self.evaluate(value)?, span)?;
            if name.is_unknown() {
                unknown_keyed.push((name, value));
            } else {
                known.push((name.to_text().at(&key.span)?, value));
            }
        }
        let known = Value::object(known);
        Ok(if unknown_keyed.is_empty() {
            known
        } else {
            Value::one_of([known, Value::collection_of(unknown_keyed)])
        })
    }

    /// The outcome of a condition, or `None` if both are possible.
    fn condition_outcome(&mut self, condition: &Expr) -> Result<Option<bool>> {
        let value = self.evaluate(condition)?;
        if value.is_unknown() || self.dialect.is_some_and(|dialect| !dialect.decides_conditions()) {
            return Ok(None);
        }
        value.to_bool().at(&condition.span).map(Some)
    }

    /// Evaluates a conditional whose condition may be unknown. As in a run, both branches are evaluated, so the files
    /// that either reads are seen.
    pub(super) fn conditional_in_dialect(
        &mut self,
        [condition, then, otherwise]: &[Expr; 3],
        span: &Span,
    ) -> Result<Value> {
        let Some(holds) = self.condition_outcome(condition)? else {
            return self.either_branch(then, otherwise, span);
        };
        let (chosen, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        self.speculate(other)?;
        self.evaluate(chosen)
    }

    /// The result of a conditional whose condition is not known.
    #[cold]
    pub(super) fn either_branch(&mut self, then: &Expr, otherwise: &Expr, span: &Span) -> Result<Value> {
        let mut results = Vec::new();
        for branch in [then, otherwise] {
            results.push(self.evaluate(branch).and_then(failure_as_error));
        }
        self.one_of(results, span)
    }

    /// Evaluates a `for` expression whose collection, keys and condition may be unknown. If any of them is, the result
    /// is a collection of unknown size.
    pub(super) fn loop_in_dialect(&mut self, each: &For, span: &Span) -> Result<Value> {
        let collection = self.evaluate(&each.collection)?;
        if collection.failure().is_some() {
            return Ok(collection);
        }
        if !collection.is_unknown() && collection.element_count().is_none() {
            let message = format!("`for` needs a collection, but this is {}", collection.kind());
            return Err(Diagnostic::error(message).at(&each.collection.span));
        }
        let mut is_known = !collection.is_unknown();
        let mut weight = WeightTracker::default();
        let mut iterations = Vec::new();
        for (key, element) in collection.members() {
            self.spend(1, span)?;
            let iteration = self.scoped(|evaluator| evaluator.iteration_in_dialect(each, key, element))?;
            let Some(iteration) = iteration else { continue };
            is_known &= iteration.is_certain && !iteration.key.as_ref().is_some_and(Value::is_unknown);
            iterations.push((iteration.key, weight.add(iteration.value, span)?));
        }
        if !is_known {
            let member = |(key, value): (Option<Value>, Value)| {
                let value =
                    if each.groups { Value::collection_of([(Value::unknown(), value)]) } else { value };
                (key.unwrap_or_else(Value::unknown), value)
            };
            return Ok(Value::collection_of(iterations.into_iter().map(member)));
        }
        let mut results = LoopResults::default();
        for (key, value) in iterations {
            results.push(key.map(|key| key.to_text()).transpose().at(span)?, value, span)?;
        }
        Ok(results.finish(each))
    }

    /// Binds the loop's variables and evaluates one iteration. `None` if the loop's condition leaves the element out.
    fn iteration_in_dialect(&mut self, each: &For, key: Value, element: Value) -> Result<Option<Iteration>> {
        if let Some(name) = &each.key_name {
            self.bind(name.clone(), key);
        }
        self.bind(each.value_name.clone(), element);
        let outcome = match &each.condition {
            Some(condition) => self.condition_outcome(condition)?,
            None => Some(true),
        };
        if outcome == Some(false) {
            return Ok(None);
        }
        let key = each.key.as_ref().map(|key| self.evaluate(key)).transpose()?;
        Ok(Some(Iteration { key, value: self.evaluate(&each.value)?, is_certain: outcome.is_some() }))
    }

    /// Evaluates a `%{ for }` directive. Its text is unknown unless the number of iterations is known.
    pub(super) fn template_loop_in_dialect(&mut self, each: &For, span: &Span) -> Result<Value> {
        match self.loop_in_dialect(each, span)? {
            Value::Tuple(parts) => self.joined(parts.to_vec(), span),
            _ => Ok(Value::unknown()),
        }
    }

    /// The element `collection[key]`, where either may be unknown. An unknown key may select any element.
    #[cold]
    pub fn index_with_unknown(&self, collection: &Value, key: &Value, span: &Span) -> Result<Value> {
        let keys = key.possibilities();
        let mut results = Vec::new();
        for collection in collection.alternatives() {
            self.spend(keys.len() as u64, span)?;
            match collection.shape() {
                Some(Shape::Collection { element, .. }) => results.push(Ok(element.clone())),
                Some(Shape::Failed(_)) => results.push(Ok(collection.clone())),
                Some(_) => results.push(Ok(Value::unknown())),
                None if key.failure().is_some() => results.push(Ok(key.clone())),
                None if keys.is_empty() || keys.iter().any(Value::is_unknown) => {
                    results.extend(collection.members().into_iter().map(|(_, element)| Ok(element)));
                }
                None => results.extend(keys.iter().map(|key| self.index(collection, key, span).cloned())),
            }
        }
        // A key that is not known may be none of those that the collection has.
        let may_miss = keys.iter().any(Value::is_unknown)
            || collection
                .alternatives()
                .iter()
                .any(|it| matches!(it.shape(), Some(Shape::Collection { .. })));
        if may_miss {
            results.push(Err(Diagnostic::error("there is no such element").at(span)));
        }
        self.one_of(results, span)
    }

    /// Applies a splat's `steps` to each value that the unknown `source` may be.
    #[cold]
    pub(super) fn splat_of_unknown(&mut self, source: &Value, steps: &[Step], span: &Span) -> Result<Value> {
        let mut results = Vec::new();
        for source in source.alternatives() {
            let element = match source.shape() {
                None => {
                    results.push(self.splat(source, steps, span));
                    continue;
                }
                Some(Shape::Collection { element, .. }) => element,
                Some(_) => source,
            };
            let picked = self.follow(element.clone(), steps, span);
            results.push(picked.map(|picked| Value::collection_of([(Value::unknown(), picked)])));
        }
        self.one_of(results, span)
    }
}

/// Turns the value of a failed expression back into its error, and passes any other value on.
fn failure_as_error(value: Value) -> Result<Value> {
    match value.failure() {
        Some(error) => Err(error.clone()),
        None => Ok(value),
    }
}

/// The result of a `for` expression for one element.
struct Iteration {
    key: Option<Value>,
    value: Value,
    /// Whether the loop's condition is known to hold.
    is_certain: bool,
}
