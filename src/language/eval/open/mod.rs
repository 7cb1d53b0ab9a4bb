//! Evaluation of code that a run completes: Terraform's and Terragrunt's.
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
use super::loops::Results;
use super::{At, Evaluator, Weight};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Call, Expr, For, Name, Step};
use crate::language::value::{MOST_POSSIBILITIES, Shape, Value};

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

    /// The result of one of its own functions. `None` leaves the call to Terraform's pure functions.
    fn call(
        &self,
        evaluator: &Evaluator,
        call: &Call,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Option<Value>>;

    /// Whether a condition whose value is known picks its result. If not, both results stay possible.
    fn decides_conditions(&self) -> bool {
        true
    }
}

impl<'a> Evaluator<'a> {
    /// An evaluator for `dialect` with no variables, whose work counts as this one's.
    pub fn speaking<'n>(&self, dialect: &'n dyn Dialect) -> Evaluator<'n>
    where
        'a: 'n,
    {
        Evaluator { dialect: Some(dialect), ..self.nested(self.surroundings) }
    }

    /// Whether a failure is expected here, as in `try`.
    pub fn expects_failure(&self) -> bool {
        self.speculation > 0
    }

    /// In a dialect, a failure becomes a value, so that the expressions beside it are still evaluated.
    #[cold]
    pub(super) fn recover(&self, error: Diagnostic) -> Result<Value> {
        if self.dialect.is_none() || error.fatal || self.expects_failure() {
            return Err(error);
        }
        Ok(Value::failed(error))
    }

    /// The value that is one of `results`. A run that gets this far has had none of the failures among them.
    pub fn one_of(&self, results: impl IntoIterator<Item = Result<Value>>, span: &Span) -> Result<Value> {
        let mut weight = Weight::default();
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

    /// What `operate` makes of each choice of the operands' possibilities. `None` if there are too many, or none.
    pub fn for_each_choice(
        &self,
        operands: &[Value],
        span: &Span,
        operate: impl Fn(&[Value]) -> Result<Value>,
    ) -> Result<Option<Value>> {
        let mut choices = vec![Vec::new()];
        for operand in operands {
            let possibilities = operand.possibilities();
            if !(1..=MOST_POSSIBILITIES).contains(&(choices.len() * possibilities.len())) {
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

    /// The result of an operator, which `operate` applies to known operands.
    #[cold]
    pub(super) fn open_operation(
        &self,
        operands: &[Value],
        span: &Span,
        operate: impl Fn(&[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let is_something = |value: &Value| !matches!(value.shape(), Some(Shape::Anything));
        let result = self.for_each_choice(operands, span, |chosen| {
            // Whether a value is null does not depend on what it holds.
            let is_test_for_null = chosen.iter().any(Value::is_null) && chosen.iter().all(is_something);
            if chosen.iter().any(Value::holds_unknown) && !is_test_for_null {
                return Ok(Value::unknown());
            }
            operate(chosen)
        })?;
        Ok(result.unwrap_or_else(Value::unknown))
    }

    /// A template from its first unknown part on. `start` is the text before that.
    #[cold]
    pub(super) fn open_template(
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

    pub(super) fn joined(&self, parts: Vec<Value>, span: &Span) -> Result<Value> {
        let mut weight = Weight::default();
        for part in &parts {
            weight.add(part.clone(), span)?;
            if !part.is_unknown() && part.as_str().is_none() {
                interpolate(&mut String::new(), part, span)?;
            }
        }
        self.spend(weight.0 as u64 / 64, span)?;
        Ok(Value::joined(parts))
    }

    /// An object whose keys may be unknown.
    pub(super) fn open_object(&mut self, items: &[(Expr, Expr)], span: &Span) -> Result<Value> {
        let mut weight = Weight::default();
        let mut known = Vec::new();
        let mut open = Vec::new();
        for (key, value) in items {
            let name = match key.keyword() {
                Some(keyword) => keyword.into(),
                None => self.evaluate(key)?,
            };
            let value = weight.add(self.evaluate(value)?, span)?;
            if name.is_unknown() {
                open.push((name, value));
            } else {
                known.push((name.to_text().at(&key.span)?, value));
            }
        }
        let known = Value::object(known);
        Ok(if open.is_empty() { known } else { Value::one_of([known, Value::collection_of(open)]) })
    }

    /// The outcome of a condition, or `None` if both are possible.
    fn outcome(&mut self, condition: &Expr) -> Result<Option<bool>> {
        let value = self.evaluate(condition)?;
        if value.is_unknown() || self.dialect.is_some_and(|dialect| !dialect.decides_conditions()) {
            return Ok(None);
        }
        value.to_bool().at(&condition.span).map(Some)
    }

    /// As in a run, both results are evaluated, and so read their files.
    pub(super) fn open_conditional(
        &mut self,
        [condition, then, otherwise]: &[Expr; 3],
        span: &Span,
    ) -> Result<Value> {
        let Some(holds) = self.outcome(condition)? else { return self.either(then, otherwise, span) };
        let (chosen, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        self.speculate(other)?;
        self.evaluate(chosen)
    }

    /// The result of a conditional whose condition is not known.
    #[cold]
    pub(super) fn either(&mut self, then: &Expr, otherwise: &Expr, span: &Span) -> Result<Value> {
        let mut results = Vec::new();
        for branch in [then, otherwise] {
            let result = self.evaluate(branch);
            results.push(result.and_then(|value| value.failure().cloned().map_or(Ok(value), Err)));
        }
        self.one_of(results, span)
    }

    /// A `for` expression, whose collection, keys and condition may be unknown.
    pub(super) fn open_loop(&mut self, each: &For, span: &Span) -> Result<Value> {
        let collection = self.evaluate(&each.collection)?;
        if collection.failure().is_some() {
            return Ok(collection);
        }
        if !collection.is_unknown() && collection.element_count().is_none() {
            let message = format!("`for` needs a collection, but this is {}", collection.kind());
            return Err(Diagnostic::error(message).at(&each.collection.span));
        }
        let mut is_known = !collection.is_unknown();
        let mut weight = Weight::default();
        let mut rounds = Vec::new();
        for (key, element) in collection.members() {
            self.spend(1, span)?;
            let round = self.scoped(|evaluator| evaluator.open_round(each, key, element))?;
            let Some(round) = round else { continue };
            is_known &= round.is_certain && !round.key.as_ref().is_some_and(Value::is_unknown);
            rounds.push((round.key, weight.add(round.value, span)?));
        }
        if !is_known {
            let member = |(key, value): (Option<Value>, Value)| {
                let value =
                    if each.groups { Value::collection_of([(Value::unknown(), value)]) } else { value };
                (key.unwrap_or_else(Value::unknown), value)
            };
            return Ok(Value::collection_of(rounds.into_iter().map(member)));
        }
        let mut results = Results::default();
        for (key, value) in rounds {
            results.push(key.map(|key| key.to_text()).transpose().at(span)?, value, span)?;
        }
        Ok(results.finish(each))
    }

    /// `None` if the loop's condition leaves the element out.
    fn open_round(&mut self, each: &For, key: Value, element: Value) -> Result<Option<Round>> {
        if let Some(name) = &each.key_name {
            self.bind(name.clone(), key);
        }
        self.bind(each.value_name.clone(), element);
        let outcome = match &each.condition {
            Some(condition) => self.outcome(condition)?,
            None => Some(true),
        };
        if outcome == Some(false) {
            return Ok(None);
        }
        let key = each.key.as_ref().map(|key| self.evaluate(key)).transpose()?;
        Ok(Some(Round { key, value: self.evaluate(&each.value)?, is_certain: outcome.is_some() }))
    }

    pub(super) fn open_template_loop(&mut self, each: &For, span: &Span) -> Result<Value> {
        match self.open_loop(each, span)? {
            Value::Tuple(parts) => self.joined(parts.to_vec(), span),
            _ => Ok(Value::unknown()),
        }
    }

    /// `collection[key]`, where either may be unknown.
    #[cold]
    pub fn open_index(&self, collection: &Value, key: &Value, span: &Span) -> Result<Value> {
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

    #[cold]
    pub(super) fn open_splat(&mut self, source: &Value, steps: &[Step], span: &Span) -> Result<Value> {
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

/// What one element of a `for` expression gives.
struct Round {
    key: Option<Value>,
    value: Value,
    /// The loop's condition is known to hold.
    is_certain: bool,
}
