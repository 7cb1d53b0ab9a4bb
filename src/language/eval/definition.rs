//! Defines the assignments that make up `global` and `let`, and evaluates each single one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shared::{Loop, SharedDefinition};
use super::{Evaluator, Order, WeightTracker};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Expr, Name, Step};
use crate::language::value::Value;

/// One assignment to a path in a namespace.
pub(crate) struct Definition {
    /// The block's labels, then the attribute's name.
    pub path: Vec<Name>,
    /// The attribute's name, or the last label.
    pub span: Span,
    pub assigned: Assigned,
    /// The paths in the definition's own namespace that it reads, each up to its first computed step.
    pub reads: Vec<Vec<Name>>,
    /// The first mention of each other variable.
    pub(super) other_variables: Vec<(Name, Span)>,
    /// The results that stacks share, if the definition is worth sharing.
    shared: Option<SharedDefinition>,
}

/// The right-hand side of a [`Definition`].
pub(crate) enum Assigned {
    Expression(Expr),
    Map(Box<MapBlock>),
    /// `name = unset`
    Unset,
    /// A labelled block with no attributes, which makes sure that its object exists.
    Object,
}

/// A `map` block: an object built from a collection, where a value can see the earlier one for its key.
pub(crate) struct MapBlock {
    pub for_each: Expr,
    pub iterator: Name,
    pub key: Expr,
    pub value: MapValue,
}

/// The `value` attribute or `value` block of a [`MapBlock`].
pub(crate) enum MapValue {
    Expression(Expr),
    /// The attributes and `map` blocks of a `value` block.
    Fields(Vec<(Name, Assigned)>),
}

impl Definition {
    /// A definition of `path` in `namespace`. The references of `assigned` are collected here, once for all stacks.
    pub fn new(namespace: &str, path: Vec<Name>, span: Span, assigned: Assigned) -> Self {
        let assigned = match assigned {
            Assigned::Expression(expr) if expr.keyword() == Some("unset") => Assigned::Unset,
            other => other,
        };
        let mut reads = Vec::new();
        let mut other_variables = Vec::<(Name, Span)>::new();
        assigned.for_each_reference(&mut |name, steps, span| {
            if &**name == namespace {
                reads.push(steps.iter().map_while(Step::name).cloned().collect());
            } else if other_variables.iter().take(16).all(|(seen, _)| seen != name) {
                other_variables.push((name.clone(), span.clone()));
            }
        });
        Self { shared: SharedDefinition::of(&assigned), path, span, assigned, reads, other_variables }
    }

    /// The full name, such as `global.providers.aws`.
    pub fn name(&self, namespace: &str) -> String {
        format!("{namespace}.{}", self.path.join("."))
    }

    /// Whether the definition sets its path, rather than only making sure that an object is there.
    pub fn is_assignment(&self) -> bool {
        !matches!(self.assigned, Assigned::Object)
    }

    /// Whether the definition reads its namespace as a whole, or by a computed name.
    pub fn reads_everything(&self) -> bool {
        self.reads.iter().any(Vec::is_empty)
    }

    /// The definition's value, which may be the result of an earlier stack that had the same inputs.
    pub(super) fn evaluate(&self, evaluator: &mut Evaluator) -> Result<Value> {
        match &self.shared {
            Some(shared) => shared.evaluate(&self.assigned, &self.span, evaluator),
            None => self.assigned.evaluate(evaluator),
        }
    }
}

impl Assigned {
    /// Visits each top-level expression, including those of nested `map` blocks.
    pub fn for_each_expression<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Self::Expression(expr) => visit(expr),
            Self::Map(map) => {
                visit(&map.for_each);
                map.for_each_inner_expression(visit);
            }
            Self::Unset | Self::Object => {}
        }
    }

    /// Visits each use of a variable that neither a `for` nor a `map` binds.
    pub fn for_each_reference<'a>(&'a self, visit: &mut dyn FnMut(&'a Name, &'a [Step], &'a Span)) {
        let Self::Map(map) = self else {
            return self.for_each_expression(&mut |expr| expr.for_each_reference(visit));
        };
        map.for_each.for_each_reference(visit);
        map.for_each_inner_reference(visit);
    }

    /// The assigned value. `unset` and a block without attributes give an empty object.
    pub(super) fn evaluate(&self, evaluator: &mut Evaluator) -> Result<Value> {
        match self {
            Self::Expression(expr) => evaluator.evaluate(expr),
            Self::Map(map) => map.evaluate(evaluator),
            Self::Unset | Self::Object => Ok(Value::object_from_sorted(Vec::new())),
        }
    }
}

impl MapBlock {
    /// Visits the expressions that see the iterator.
    pub(super) fn for_each_inner_expression<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(&self.key);
        match &self.value {
            MapValue::Expression(expr) => visit(expr),
            MapValue::Fields(fields) => {
                for (_, field) in fields {
                    field.for_each_expression(visit);
                }
            }
        }
    }

    /// Visits the uses of variables other than the iterator, in the expressions that see the iterator.
    pub(super) fn for_each_inner_reference<'a>(
        &'a self,
        visit: &mut dyn FnMut(&'a Name, &'a [Step], &'a Span),
    ) {
        let mut unbound = |name: &'a Name, steps, span| {
            if *name != self.iterator {
                visit(name, steps, span);
            }
        };
        self.key.for_each_reference(&mut unbound);
        match &self.value {
            MapValue::Expression(expr) => expr.for_each_reference(&mut unbound),
            MapValue::Fields(fields) => {
                for (_, field) in fields {
                    field.for_each_reference(&mut unbound);
                }
            }
        }
    }

    /// Evaluates the block to an object, or reuses the result of another stack.
    fn evaluate(&self, evaluator: &mut Evaluator) -> Result<Value> {
        let collection = evaluator.evaluate(&self.for_each)?;
        evaluator.share_loop(Loop::Map(self), &collection, &self.for_each.span, |evaluator| {
            self.build_object(&collection, evaluator)
        })
    }

    /// Builds the block's object from `collection`. The iterator holds the element as `new`, and the earlier value of
    /// the same key as `old`.
    fn build_object(&self, collection: &Value, evaluator: &mut Evaluator) -> Result<Value> {
        let span = &self.for_each.span;
        let not_iterable = || {
            Diagnostic::error(format!("`for_each` must be a collection, but is {}", collection.kind()))
                .at(span)
        };
        let mut entries = BTreeMap::<Name, Value>::new();
        let mut weight = WeightTracker::default();
        for (_, element) in collection.iter().ok_or_else(not_iterable)? {
            evaluator.scoped(|evaluator| -> Result<()> {
                evaluator.bind(self.iterator.clone(), Value::object([("new", element.clone())]));
                let key = evaluator.evaluate_string(&self.key, "key")?;
                if let Some(old) = entries.remove(&key) {
                    weight.total -= old.weight();
                    evaluator
                        .bind(self.iterator.clone(), Value::object([("new", element.clone()), ("old", old)]));
                }
                entries.insert(key, weight.add(self.evaluate_value(evaluator)?, span)?);
                Ok(())
            })?;
        }
        Ok(Value::object(entries))
    }

    /// Evaluates the block's `value`, with the iterator already bound.
    fn evaluate_value(&self, evaluator: &mut Evaluator) -> Result<Value> {
        match &self.value {
            MapValue::Expression(expr) => evaluator.evaluate(expr),
            MapValue::Fields(fields) => {
                let fields =
                    fields.iter().map(|(name, field)| Ok((name.clone(), field.evaluate(evaluator)?)));
                Ok(Value::object(fields.collect::<Result<Vec<_>>>()?))
            }
        }
    }
}

/// The `lets` of one block, ordered once for all stacks.
pub(crate) struct Lets {
    pub definitions: Vec<Arc<Definition>>,
    pub(super) order: Order,
    pub(super) namespace: Name,
}

impl Lets {
    pub fn new(definitions: Vec<Arc<Definition>>) -> Self {
        Self { order: Order::new(&[&definitions]), definitions, namespace: "let".into() }
    }
}
