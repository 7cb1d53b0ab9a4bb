//! Gives each declared input its value, from the `inputs` block, the `inputs` attribute or its default.

use std::sync::Arc;

use super::definition::{Definitions, Input, Interface};
use super::types::{Checker, Fault};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, nearest};
use crate::codegen::project::Reference;
use crate::language::eval::functions::Host;
use crate::language::eval::{Evaluator, World};
use crate::language::syntax::{Attribute, Expr, ExprKind, Name};
use crate::language::value::Value;

/// What an instance or a component gives to its definition.
#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    /// The variable that holds the inputs: `bundle` or `component`.
    pub variable: &'static str,
    pub user: &'a Reference,
    pub object: Option<&'a Expr>,
    pub block: &'a [Attribute],
    pub interface: &'a Interface,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Block,
    Object,
    Default,
}

pub(super) struct Inputs {
    /// Each as `NAME = { value = ... }`.
    pub values: Value,
    /// For each declared input.
    pub origins: Vec<Origin>,
    /// The keys of the `inputs` attribute that name no input.
    pub undeclared: Vec<Name>,
}

impl<'a> Supply<'a> {
    /// Binds the variable to `fields` and `input`, which is added to them.
    pub fn bind(
        self,
        fields: &mut Vec<(&'static str, Value)>,
        namespaces: &[(&Name, Arc<Definitions>)],
        evaluator: &mut Evaluator,
    ) -> Result<Inputs, Diagnostics> {
        evaluator.bind(self.variable, Value::object(fields.clone()));
        let mut undeclared = Vec::new();
        let given = self.given(evaluator, &mut undeclared)?;
        let origins: Vec<_> =
            given.iter().map(|given| given.as_ref().map_or(Origin::Default, |it| it.0)).collect();
        let (outer, mut values) = (evaluator.mark(), Vec::<(Name, Value)>::new());
        for index in self.order(&origins)? {
            let input = &self.interface.inputs[index];
            let Some(written) = self.expression(input, origins[index]) else { continue };
            let is_constant = |expr: &Expr| matches!(expr.kind, ExprKind::Literal(_) | ExprKind::String(_));
            if !input.shape.is_plain() || (given[index].is_none() && !is_constant(written)) {
                let so_far = ("input", Value::object(values.clone()));
                evaluator.unbind_since(outer);
                evaluator.bind(self.variable, Value::object(fields.iter().cloned().chain([so_far])));
            }
            let value = match &given[index] {
                Some((_, value)) => value.clone(),
                None => evaluator.evaluate(written)?,
            };
            let mut checker = Checker { evaluator, interface: self.interface, namespaces, depth: 0 };
            let value =
                checker.fit(&input.shape, &value, false).map_err(|fault| blame(fault, input, written))?;
            let value = with_bundle(input, value, written, evaluator)?;
            values.push((input.name.text.clone(), Value::object([("value", value)])));
        }
        let values = Value::object(values);
        // As in Terramate, there is no `input` unless one is declared.
        if !origins.is_empty() {
            fields.push(("input", values.clone()));
        }
        evaluator.bind(self.variable, Value::object(fields.clone()));
        Ok(Inputs { values, origins, undeclared })
    }

    /// Where an input's value is written.
    pub fn expression(self, input: &'a Input, origin: Origin) -> Option<&'a Expr> {
        let name = &input.name.text;
        match origin {
            Origin::Block => self.block.iter().find(|given| given.name == *name).map(|given| &given.value),
            Origin::Object => {
                self.object.map(|object| part(object, &Value::String(name.clone())).unwrap_or(object))
            }
            Origin::Default => input.default.as_ref(),
        }
    }

    /// What to say of a key of the attribute that names no input: an error if it is close to the name of one that
    /// has its default, and else a warning if the key is written out.
    pub fn ignored(self, name: &str, origins: &[Origin]) -> Option<Diagnostic> {
        let object = self.object?;
        let key = match &object.kind {
            ExprKind::Object(entries) => {
                entries.iter().map(|(key, _)| key).find(|key| key.keyword().or(key.as_str()) == Some(name))
            }
            _ => None,
        };
        let unset =
            self.interface.inputs.iter().zip(origins).filter(|(_, origin)| **origin == Origin::Default);
        let Some(meant) = nearest(name, unset.map(|(input, _)| &*input.name.text)) else {
            return Some(self.undeclared(name).into_warning().at(&key?.span).note("its value is ignored"));
        };
        let error = Diagnostic::error(format!("the {} has no input `{name}`", self.variable))
            .at(&key.unwrap_or(object).span)
            .hint(format!("did you mean `{meant}`? If not, remove `{name}`, or give `{meant}` a value too"));
        Some(error)
    }

    fn undeclared(self, name: &str) -> Diagnostic {
        Diagnostic::error(format!("the {} has no input `{name}`", self.variable))
            .suggest(name, self.interface.inputs.iter().map(|input| &*input.name.text))
    }

    fn given(
        self,
        evaluator: &mut Evaluator,
        undeclared: &mut Vec<Name>,
    ) -> Result<Vec<Option<(Origin, Value)>>, Diagnostics> {
        let (mut given, mut errors) = (vec![None; self.interface.inputs.len()], Diagnostics::default());
        if let Some(expr) = self.object {
            let object = evaluator.evaluate(expr)?;
            let entries = object.as_fields().ok_or_else(|| {
                Diagnostic::error(format!("`inputs` must be an object, but is {}", object.kind()))
                    .at(&expr.span)
            })?;
            for (name, value) in entries.iter() {
                match self.interface.position(name) {
                    Some(index) => given[index] = Some((Origin::Object, value.clone())),
                    None => undeclared.push(name.clone()),
                }
            }
        }
        for attribute in self.block {
            match self.interface.position(&attribute.name) {
                Some(index) => given[index] = Some((Origin::Block, evaluator.evaluate(&attribute.value)?)),
                None => errors.push(self.undeclared(&attribute.name).at(&attribute.name_span)),
            }
        }
        for (input, given) in self.interface.inputs.iter().zip(&given) {
            if given.is_none() && input.default.is_none() {
                let (user, name) = (self.user, &input.name);
                let error = Diagnostic::error(format!("`{}` needs the input `{}`", user.text, name.text));
                errors.push(error.at(&user.span).related(&name.span, "declared here, with no default"));
            }
        }
        errors.or_ok(given)
    }

    /// By name, but each after the inputs that its defaults read.
    fn order(self, origins: &[Origin]) -> Result<Vec<usize>> {
        let inputs = &self.interface.inputs;
        let reads = |index: usize| {
            let own = inputs[index].default.iter().filter(|_| origins[index] == Origin::Default);
            let mut found = Vec::new();
            for default in own.chain(inputs[index].shape.defaults()) {
                default.for_each_reference(&mut |variable, steps, _| {
                    if let [first, second, ..] = steps
                        && &**variable == self.variable
                        && first.name().is_some_and(|name| &**name == "input")
                    {
                        found.extend(second.name().and_then(|name| self.interface.position(name)));
                    }
                });
            }
            found
        };
        let (mut order, mut is_placed, mut is_seen) =
            (Vec::new(), vec![false; inputs.len()], vec![false; inputs.len()]);
        for start in 0..inputs.len() {
            if std::mem::replace(&mut is_seen[start], true) {
                continue;
            }
            let mut trail = vec![(start, reads(start))];
            while let Some((index, left)) = trail.last_mut() {
                match left.pop() {
                    None => {
                        is_placed[*index] = true;
                        order.push(*index);
                        trail.pop();
                    }
                    Some(next) if is_placed[next] => {}
                    Some(next) if std::mem::replace(&mut is_seen[next], true) => {
                        let ring =
                            trail.iter().map(|step| step.0).skip_while(|&index| index != next).chain([next]);
                        let names: Vec<&str> = ring.map(|index| &*inputs[index].name.text).collect();
                        let message =
                            format!("the defaults of these inputs form a cycle: {}", names.join(" -> "));
                        return Err(Diagnostic::error(message).at(&inputs[next].name.span));
                    }
                    Some(next) => trail.push((next, reads(next))),
                }
            }
        }
        Ok(order)
    }
}

/// Replaces the key in an input of the type `bundle("class")` with that bundle.
fn with_bundle(input: &Input, value: Value, written: &Expr, evaluator: &Evaluator) -> Result<Value> {
    let (key, environment) = match (&value, value.as_items().map(|items| &items[..])) {
        (Value::String(key), _) => (key, None),
        (_, Some([Value::String(key), Value::String(environment)])) => (key, Some(&**environment)),
        _ => return Ok(value),
    };
    let catalogue = evaluator.world().ok().and_then(World::catalogue);
    let Some((class, catalogue)) = input.shape.bundle_class().zip(catalogue) else { return Ok(value) };
    catalogue
        .bundle(class, key, environment)
        .map_err(|error| Diagnostic::error(error.message).at(&written.span))
}

/// The element at `key`, if the collection is written out.
fn part<'e>(expr: &'e Expr, key: &Value) -> Option<&'e Expr> {
    match (&expr.kind, key) {
        (ExprKind::Tuple(items), Value::Number(index)) => items.get(index.to_usize()?),
        (ExprKind::Object(entries), Value::String(name)) => {
            let found = entries.iter().rfind(|(key, _)| key.keyword().or(key.as_str()) == Some(name));
            found.map(|(_, value)| value)
        }
        _ => None,
    }
}

fn blame(fault: Fault, input: &Input, mut written: &Expr) -> Diagnostic {
    let (keys, message) = match fault {
        Fault::Definition(error) => return error,
        Fault::Misfit { keys, message } => (keys, message),
    };
    let (mut name, mut is_written_out) = (input.name.text.to_string(), true);
    for key in keys.iter().rev() {
        name += &match key {
            Value::String(key) => format!(".{key}"),
            index => format!("[{}]", index.to_text().unwrap_or_default()),
        };
        match part(written, key) {
            Some(inner) if is_written_out => written = inner,
            _ => is_written_out = false,
        }
    }
    Diagnostic::error(format!("the input `{name}` {message}"))
        .at(&written.span)
        .related(&input.name.span, "declared here")
}
