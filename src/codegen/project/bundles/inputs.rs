//! Gives each declared input its value, from the `inputs` block, the `inputs` attribute or its default.

use std::sync::Arc;

use super::definition::{Definitions, InputDeclaration, Interface};
use super::types::{ExtraKeys, TypeChecker, TypeError};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, nearest};
use crate::codegen::project::Reference;
use crate::language::eval::functions::Host;
use crate::language::eval::{Evaluator, World};
use crate::language::syntax::{Attribute, Expr, ExprKind, Name};
use crate::language::value::Value;

/// The input values that an instance or a component gives, with the definition that declares those inputs.
#[derive(Clone, Copy)]
pub(super) struct GivenInputs<'a> {
    /// The variable that holds the inputs: `bundle` or `component`.
    pub variable: &'static str,
    /// The name of the instance or component.
    pub user: &'a Reference,
    /// The `inputs` attribute.
    pub object: Option<&'a Expr>,
    /// The attributes of the `inputs` block, which win over `object`.
    pub block: &'a [Attribute],
    pub interface: &'a Interface,
}

/// The source of an input's value: the `inputs` block, the `inputs` attribute, or the input's default.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InputOrigin {
    Block,
    Object,
    Default,
}

/// The evaluated inputs of an instance or a component.
pub(super) struct EvaluatedInputs {
    /// An object with a field `NAME = { value = ... }` for each input.
    pub values: Value,
    /// The source of each declared input's value.
    pub origins: Vec<InputOrigin>,
    /// The keys of the `inputs` attribute that name no input.
    pub undeclared: Vec<Name>,
}

impl<'a> GivenInputs<'a> {
    /// Evaluates and type-checks all inputs, adds them to `fields` as `input`, and binds the variable to `fields`.
    ///
    /// A default may read other inputs, so the variable is bound anew, with the inputs so far, before anything that
    /// could read it.
    pub fn bind(
        self,
        fields: &mut Vec<(&'static str, Value)>,
        namespaces: &[(&Name, Arc<Definitions>)],
        evaluator: &mut Evaluator,
    ) -> Result<EvaluatedInputs, Diagnostics> {
        evaluator.bind(self.variable, Value::object(fields.clone()));
        let mut undeclared = Vec::new();
        let given = self.given(evaluator, &mut undeclared)?;
        let origins: Vec<_> = given
            .iter()
            .map(|given| given.as_ref().map_or(InputOrigin::Default, |(origin, _)| *origin))
            .collect();
        let outer = evaluator.mark();
        let mut values = Vec::<(Name, Value)>::new();
        for index in self.order(&origins)? {
            let input = &self.interface.inputs[index];
            let Some(written) = self.expression(input, origins[index]) else { continue };
            let is_constant = |expr: &Expr| matches!(expr.kind, ExprKind::Literal(_) | ExprKind::String(_));
            if !input.declared_type.is_plain() || (given[index].is_none() && !is_constant(written)) {
                let so_far = ("input", Value::object(values.clone()));
                evaluator.unbind_since(outer);
                evaluator.bind(self.variable, Value::object(fields.iter().cloned().chain([so_far])));
            }
            let value = match &given[index] {
                Some((_, value)) => value.clone(),
                None => evaluator.evaluate(written)?,
            };
            let mut checker = TypeChecker { evaluator, interface: self.interface, namespaces, depth: 0 };
            let value = checker
                .check(&input.declared_type, &value, ExtraKeys::Refused)
                .map_err(|error| type_error(error, input, written))?;
            let value = with_bundle(input, value, written, evaluator)?;
            values.push((input.name.text.clone(), Value::object([("value", value)])));
        }
        let values = Value::object(values);
        // As in Terramate, there is no `input` unless one is declared.
        if !origins.is_empty() {
            fields.push(("input", values.clone()));
        }
        evaluator.bind(self.variable, Value::object(fields.clone()));
        Ok(EvaluatedInputs { values, origins, undeclared })
    }

    /// The expression that gives `input` its value, if that comes from `origin`.
    pub fn expression(self, input: &'a InputDeclaration, origin: InputOrigin) -> Option<&'a Expr> {
        let name = &input.name.text;
        match origin {
            InputOrigin::Block => {
                self.block.iter().find(|given| given.name == *name).map(|given| &given.value)
            }
            InputOrigin::Object => {
                self.object.map(|object| element(object, &Value::String(name.clone())).unwrap_or(object))
            }
            InputOrigin::Default => input.default.as_ref(),
        }
    }

    /// The diagnostic for `name`, a key of the `inputs` attribute that names no input. It is an error if the name is
    /// close to that of an input which has its default, and else a warning if the key is written out.
    pub fn ignored(self, name: &str, origins: &[InputOrigin]) -> Option<Diagnostic> {
        let object = self.object?;
        let key = match &object.kind {
            ExprKind::Object(entries) => {
                entries.iter().map(|(key, _)| key).find(|key| key.keyword().or(key.as_str()) == Some(name))
            }
            _ => None,
        };
        let unset =
            self.interface.inputs.iter().zip(origins).filter(|(_, origin)| **origin == InputOrigin::Default);
        let Some(meant) = nearest(name, unset.map(|(input, _)| &*input.name.text)) else {
            return Some(self.undeclared(name).into_warning().at(&key?.span).note("its value is ignored"));
        };
        let error = Diagnostic::error(format!("the {} has no input `{name}`", self.variable))
            .at(&key.unwrap_or(object).span)
            .hint(format!("did you mean `{meant}`? If not, remove `{name}`, or give `{meant}` a value too"));
        Some(error)
    }

    /// The error for a value that is given to `name`, which is no input.
    fn undeclared(self, name: &str) -> Diagnostic {
        Diagnostic::error(format!("the {} has no input `{name}`", self.variable))
            .suggest(name, self.interface.inputs.iter().map(|input| &*input.name.text))
    }

    /// The value given to each declared input, or `None` where the default applies. Keys of the `inputs` attribute that
    /// name no input go to `undeclared`.
    fn given(
        self,
        evaluator: &mut Evaluator,
        undeclared: &mut Vec<Name>,
    ) -> Result<Vec<Option<(InputOrigin, Value)>>, Diagnostics> {
        let mut given = vec![None; self.interface.inputs.len()];
        let mut errors = Diagnostics::default();
        if let Some(expr) = self.object {
            let object = evaluator.evaluate(expr)?;
            let entries = object.as_fields().ok_or_else(|| {
                Diagnostic::error(format!("`inputs` must be an object, but is {}", object.kind()))
                    .at(&expr.span)
            })?;
            for (name, value) in entries.iter() {
                match self.interface.position(name) {
                    Some(index) => given[index] = Some((InputOrigin::Object, value.clone())),
                    None => undeclared.push(name.clone()),
                }
            }
        }
        for attribute in self.block {
            match self.interface.position(&attribute.name) {
                Some(index) => {
                    given[index] = Some((InputOrigin::Block, evaluator.evaluate(&attribute.value)?))
                }
                None => errors.push(self.undeclared(&attribute.name).at(&attribute.name_span)),
            }
        }
        for (input, given) in self.interface.inputs.iter().zip(&given) {
            if given.is_none() && input.default.is_none() {
                let user = self.user;
                let name = &input.name;
                let error = Diagnostic::error(format!("`{}` needs the input `{}`", user.text, name.text));
                errors.push(error.at(&user.span).related(&name.span, "declared here, with no default"));
            }
        }
        errors.or_ok(given)
    }

    /// The indexes of the inputs in the order of evaluation: by name, but each after the inputs that its defaults read.
    /// It is a depth-first search, which fails at a cycle.
    fn order(self, origins: &[InputOrigin]) -> Result<Vec<usize>> {
        let inputs = &self.interface.inputs;
        let reads = |index: usize| {
            let own =
                if origins[index] == InputOrigin::Default { inputs[index].default.as_ref() } else { None };
            let mut found = Vec::new();
            for default in own.into_iter().chain(inputs[index].declared_type.defaults()) {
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
        let mut order = Vec::new();
        let mut is_ordered = vec![false; inputs.len()];
        let mut is_seen = vec![false; inputs.len()];
        for start in 0..inputs.len() {
            if std::mem::replace(&mut is_seen[start], true) {
                continue;
            }
            let mut visiting = vec![(start, reads(start))];
            while let Some((index, left)) = visiting.last_mut() {
                match left.pop() {
                    None => {
                        is_ordered[*index] = true;
                        order.push(*index);
                        visiting.pop();
                    }
                    Some(next) if is_ordered[next] => {}
                    Some(next) if std::mem::replace(&mut is_seen[next], true) => {
                        let cycle = visiting
                            .iter()
                            .map(|step| step.0)
                            .skip_while(|&index| index != next)
                            .chain([next]);
                        let names: Vec<&str> = cycle.map(|index| &*inputs[index].name.text).collect();
                        let message =
                            format!("the defaults of these inputs form a cycle: {}", names.join(" -> "));
                        return Err(Diagnostic::error(message).at(&inputs[next].name.span));
                    }
                    Some(next) => visiting.push((next, reads(next))),
                }
            }
        }
        Ok(order)
    }
}

/// Replaces the key in an input of the type `bundle("class")` with that bundle.
fn with_bundle(
    input: &InputDeclaration,
    value: Value,
    written: &Expr,
    evaluator: &Evaluator,
) -> Result<Value> {
    let (key, environment) = match (&value, value.as_items().map(|items| &items[..])) {
        (Value::String(key), _) => (key, None),
        (_, Some([Value::String(key), Value::String(environment)])) => (key, Some(&**environment)),
        _ => return Ok(value),
    };
    let catalogue = evaluator.world().ok().and_then(World::catalogue);
    let Some((class, catalogue)) = input.declared_type.bundle_class().zip(catalogue) else {
        return Ok(value);
    };
    catalogue
        .bundle(class, key, environment)
        .map_err(|error| Diagnostic::error(error.message).at(&written.span))
}

/// The expression of the element at `key`, if the collection `expr` is written out.
fn element<'e>(expr: &'e Expr, key: &Value) -> Option<&'e Expr> {
    match (&expr.kind, key) {
        (ExprKind::Tuple(items), Value::Number(index)) => items.get(index.to_usize()?),
        (ExprKind::Object(entries), Value::String(name)) => {
            let found = entries.iter().rfind(|(key, _)| key.keyword().or(key.as_str()) == Some(name));
            found.map(|(_, value)| value)
        }
        _ => None,
    }
}

/// The diagnostic for an `input` that failed its type check. It points at the innermost part of `written` that holds
/// the wrong value.
fn type_error(error: TypeError, input: &InputDeclaration, mut written: &Expr) -> Diagnostic {
    let (keys, message) = match error {
        TypeError::Definition(error) => return error,
        TypeError::Mismatch { keys, message } => (keys, message),
    };
    let mut name = input.name.text.to_string();
    let mut is_written_out = true;
    for key in keys.iter().rev() {
        name += &match key {
            Value::String(key) => format!(".{key}"),
            index => format!("[{}]", index.to_text().unwrap_or_default()),
        };
        match element(written, key) {
            Some(inner) if is_written_out => written = inner,
            _ => is_written_out = false,
        }
    }
    Diagnostic::error(format!("the input `{name}` {message}"))
        .at(&written.span)
        .related(&input.name.span, "declared here")
}
