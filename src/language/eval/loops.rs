//! Evaluates `for` expressions and `%{ for }` directives.

use std::collections::BTreeMap;

use super::expression::interpolate;
use super::shared::Loop;
use super::{At, Binding, Evaluator, WeightTracker};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{For, Name};
use crate::language::value::Value;

impl Evaluator<'_> {
    /// Evaluates a `for` expression, or reuses the result of another stack.
    pub(super) fn for_loop(&mut self, each: &For, span: &Span) -> Result<Value> {
        if self.dialect.is_some() {
            return self.loop_in_dialect(each, span);
        }
        let collection = self.evaluate(&each.collection)?;
        self.share_loop(Loop::For(each), &collection, span, |evaluator| {
            evaluator.run_loop(each, &collection, span)
        })
    }

    /// Builds the tuple or object of a `for` expression over `collection`.
    fn run_loop(&mut self, each: &For, collection: &Value, span: &Span) -> Result<Value> {
        if collection.element_count() == Some(0) {
            self.check_condition_of_empty_loop(each)?;
        }
        let mut results = LoopResults::default();
        self.iterate(each, collection, |evaluator| {
            if let Some(condition) = &each.condition
                && !evaluator.evaluate(condition)?.to_bool().at(&condition.span)?
            {
                return Ok(true);
            }
            let key =
                each.key.as_ref().map(|key| evaluator.evaluate(key)?.to_text().at(&key.span)).transpose()?;
            results.push(key, evaluator.evaluate(&each.value)?, span)?;
            Ok(true)
        })?;
        if !each.groups
            && let (Some(key), Some(repeated)) = (&each.key, results.repeated_key())
        {
            let error = Diagnostic::error(format!("two elements give the key {repeated:?}")).at(&key.span);
            return Err(error.hint("put `...` after the value to group them"));
        }
        Ok(results.finish(each))
    }

    /// Evaluates a loop's condition for its errors, unless it uses the loop's variables. HCL does so even when there
    /// are no elements.
    fn check_condition_of_empty_loop(&mut self, each: &For) -> Result<()> {
        let Some(condition) = &each.condition else { return Ok(()) };
        let mut uses_element = false;
        condition.for_each_reference(&mut |name, _, _| uses_element |= each.binds(name));
        if !uses_element {
            self.evaluate(condition)?.to_bool().at(&condition.span)?;
        }
        Ok(())
    }

    /// Evaluates a `%{ for }` directive to the joined text of its iterations.
    pub(super) fn template_loop(&mut self, each: &For, span: &Span) -> Result<Value> {
        if self.dialect.is_some() {
            return self.template_loop_in_dialect(each, span);
        }
        let collection = self.evaluate(&each.collection)?;
        self.share_loop(Loop::For(each), &collection, span, |evaluator| {
            let mut text = String::new();
            evaluator.iterate(each, &collection, |evaluator| {
                interpolate(&mut text, &evaluator.evaluate(&each.value)?, span)?;
                Ok(true)
            })?;
            Ok(Value::string(text))
        })
    }

    /// Calls `body` with the loop's variables bound to each element, for as long as it returns true. Returns whether
    /// all elements were visited.
    pub(super) fn iterate(
        &mut self,
        each: &For,
        collection: &Value,
        mut body: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let Some(elements) = collection.iter() else {
            let message = format!("`for` needs a collection, but this is {}", collection.kind());
            return Err(Diagnostic::error(message).at(&each.collection.span));
        };
        self.scoped(|evaluator| {
            evaluator.declare_loop_variables(each);
            let value_slot = evaluator.bindings.len() - 1;
            for (key, value) in elements {
                if each.key_name.is_some() {
                    evaluator.bindings[value_slot - 1].1 = Binding::Value(key);
                }
                evaluator.bindings[value_slot].1 = Binding::Value(value.clone());
                evaluator.spend(1, &each.collection.span)?;
                if !body(evaluator)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Binds the loop's variables without values, so that they hide outer variables of the same names.
    pub(super) fn declare_loop_variables(&mut self, each: &For) {
        let names = each.key_name.iter().chain([&each.value_name]);
        self.bindings.extend(names.map(|name| (name.clone(), Binding::LeftForTerraform)));
    }
}

/// The results of the iterations of a `for` expression so far.
#[derive(Default)]
pub(super) struct LoopResults {
    /// The elements, for a loop that builds a tuple.
    items: Vec<Value>,
    /// The keys and values, for a loop that builds an object.
    entries: Vec<(Name, Value)>,
    weight: WeightTracker,
}

impl LoopResults {
    /// Adds the result of one iteration. Fails if the collection gets too large.
    pub fn push(&mut self, key: Option<Name>, value: Value, span: &Span) -> Result<()> {
        self.weight.total = self.weight.total.saturating_add(key.as_ref().map_or(0, |key| key.len()));
        let value = self.weight.add(value, span)?;
        match key {
            Some(key) => self.entries.push((key, value)),
            None => self.items.push(value),
        }
        Ok(())
    }

    /// The least key that occurs more than once. Sorts the entries.
    fn repeated_key(&mut self) -> Option<&Name> {
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.entries.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[0].0)
    }

    /// The first key that occurs again with a different value.
    pub fn conflicting_key(&self) -> Option<&Name> {
        let mut first_values = rustc_hash::FxHashMap::default();
        let conflict =
            self.entries.iter().find(|(key, value)| *first_values.entry(key).or_insert(value) != value);
        conflict.map(|(key, _)| key)
    }

    /// The tuple or object that the loop gives. Without grouping, the last of two equal keys wins.
    pub fn finish(self, each: &For) -> Value {
        if each.key.is_none() {
            return Value::tuple(self.items);
        }
        if !each.groups {
            return Value::object(self.entries);
        }
        let mut groups = BTreeMap::<Name, Vec<Value>>::new();
        for (key, value) in self.entries {
            groups.entry(key).or_default().push(value);
        }
        Value::object(groups.into_iter().map(|(key, values)| (key, Value::tuple(values))))
    }
}
