//! Evaluates variables, attributes, indexes and splats.

use super::{At, Binding, Evaluator, WeightTracker};
use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Result, Span};
use crate::language::syntax::{Expr, ExprKind, Name, Step};
use crate::language::value::{Type, Value};

impl Evaluator<'_> {
    /// Evaluates `base`, which is usually a variable, and follows `steps` from its value.
    pub(super) fn traverse(&mut self, base: &Expr, mut steps: &[Step]) -> Result<Value> {
        let ExprKind::Variable(name) = &base.kind else {
            let value = self.evaluate(base)?;
            return self.follow(value, steps, &base.span);
        };
        let Some(slot) = self.binding(name) else {
            let dialect = self.dialect.ok_or_else(|| self.undefined_variable(name, &base.span))?;
            let (value, steps) = dialect.variable(self, name, steps, &base.span)?;
            return self.follow(value, steps, &base.span);
        };
        let read;
        let mut value = match &mut self.bindings[slot].1 {
            Binding::Growing(tree) => {
                let (found, rest) = tree.read(steps);
                read = found;
                steps = rest;
                &read
            }
            _ => self.variable(name).unwrap_or(&Value::NULL),
        };
        // Most references are plain `a.b.c`, which need no copy on the way.
        while let [Step::Attribute(name, span), rest @ ..] = steps
            && !value.is_unknown()
        {
            value = self.attribute(value, name, span, &base.span)?;
            steps = rest;
        }
        let value = value.clone();
        if steps.is_empty() { Ok(value) } else { self.follow(value, steps, &base.span) }
    }

    /// Applies each of `steps` to `value`. `start` is the span of the traversal's base, for errors.
    pub(super) fn follow(&mut self, mut value: Value, steps: &[Step], start: &Span) -> Result<Value> {
        for step in steps {
            value = match step {
                Step::Attribute(name, span) if value.is_unknown() => {
                    self.index_with_unknown(&value, &Value::String(name.clone()), span)?
                }
                Step::Attribute(name, span) => self.attribute(&value, name, span, start)?.clone(),
                Step::Index(key) => {
                    let key_value = self.evaluate(key)?;
                    if value.is_unknown() || key_value.is_unknown() {
                        self.index_with_unknown(&value, &key_value, &key.span)?
                    } else {
                        self.index(&value, &key_value, &key.span)?.clone()
                    }
                }
                Step::Splat(steps) if value.is_unknown() => self.splat_of_unknown(&value, steps, start)?,
                Step::Splat(steps) => self.splat(&value, steps, start)?,
            };
        }
        Ok(value)
    }

    /// The type that a traversal has although it fails, which is known only if it ends in a splat.
    pub(super) fn failed_traversal_type(&mut self, base: &Expr, steps: &[Step]) -> Result<Type> {
        let [before @ .., Step::Splat(each)] = steps else { return Ok(Type::Dynamic) };
        let source = Expr {
            kind: ExprKind::Traversal(Box::new(base.clone()), before.to_vec()),
            span: base.span.clone(),
        };
        Ok(self.speculate(&source)?.map_or(Type::Dynamic, |source| failed_splat_type(&source, each)))
    }

    fn attribute<'v>(&self, value: &'v Value, name: &Name, span: &Span, start: &Span) -> Result<&'v Value> {
        value.get(name).ok_or_else(|| self.missing_attribute(value, name, span, start))
    }

    /// The error for a `value` that has no attribute `name`. It is empty if it is going to be dropped.
    #[cold]
    fn missing_attribute(&self, value: &Value, name: &Name, span: &Span, start: &Span) -> Diagnostic {
        if self.speculation > 0 {
            return Diagnostic::error(String::new());
        }
        let Some(fields) = value.as_fields() else {
            return Diagnostic::error(format!("{} has no attribute `{name}`", value.kind())).at(span);
        };
        let whole = start.to(span);
        let shown =
            if whole.text().len() <= 80 && !whole.text().contains('\n') { whole.text() } else { name };
        let refers_to_global = shown.contains("global.");
        let kind = if refers_to_global { DiagnosticKind::UndefinedGlobal } else { DiagnosticKind::Other };
        Diagnostic::error(format!("`{shown}` is not defined"))
            .with_kind(kind)
            .at(span)
            .suggest(name, fields.keys().map(|key| &**key))
    }

    /// The element `collection[key]`, where both are known.
    pub(super) fn index<'v>(&self, collection: &'v Value, key: &Value, span: &Span) -> Result<&'v Value> {
        match collection {
            Value::Tuple(items) | Value::List(items) => {
                let position = key.to_number().at(span)?;
                position.to_usize().and_then(|position| items.get(position)).ok_or_else(|| {
                    Diagnostic::error(format!("there is no element {position} in a list of {}", items.len()))
                        .at(span)
                })
            }
            Value::Object(fields) | Value::Map(fields) => {
                let key = key.to_text().at(span)?;
                fields.get(&key).ok_or_else(|| {
                    let error = Diagnostic::error(format!("there is no key {key:?}")).at(span);
                    if self.speculation > 0 {
                        error
                    } else {
                        error.suggest(&key, fields.keys().map(|key| &**key))
                    }
                })
            }
            Value::Set(_) => {
                Err(Diagnostic::error("a set cannot be indexed").at(span).hint("convert it with `tm_tolist`"))
            }
            other => Err(Diagnostic::error(format!("{} cannot be indexed", other.kind())).at(span)),
        }
    }

    /// Applies `steps` to each element of `source`, as `[*]` does. A single value counts as one element, and null as
    /// none.
    pub(super) fn splat(&mut self, source: &Value, steps: &[Step], start: &Span) -> Result<Value> {
        let elements = match source {
            Value::Null(Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
                return Err(Diagnostic::error("a splat cannot be applied to a null list").at(start));
            }
            Value::Null(_) => &[],
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => &items[..],
            single => std::slice::from_ref(single),
        };
        self.spend(elements.len() as u64, start)?;
        let mut weight = WeightTracker::default();
        let each =
            elements.iter().map(|element| weight.add(self.follow(element.clone(), steps, start)?, start));
        let results: Vec<Value> = each.collect::<Result<_>>()?;
        match source {
            Value::List(items) | Value::Set(items) if items.is_empty() => {
                let mismatch = || {
                    Diagnostic::error(format!("the steps after the splat do not fit a {}", source.ty()))
                        .at(start)
                };
                Ok(Value::list(type_after(items.element_type(), steps).ok_or_else(mismatch)?, results))
            }
            Value::List(_) | Value::Set(_) => Value::list_of_alike(results, &Type::Dynamic).at(start),
            _ => Ok(Value::tuple(results)),
        }
    }

    /// The error for a variable that is not bound. It is empty if it is going to be dropped.
    pub(super) fn undefined_variable(&self, name: &str, span: &Span) -> Diagnostic {
        if self.speculation > 0 {
            return Diagnostic::error(String::new());
        }
        let error = Diagnostic::error(format!("there is no variable `{name}` here")).at(span);
        if self.bindings.iter().any(|(bound, _)| &**bound == name) {
            return error
                .hint("this loop is left for Terraform, so `tm_` functions cannot use its variables");
        }
        let mut known: Vec<&str> = self.bindings.iter().map(|(bound, _)| &**bound).collect();
        known.sort_unstable();
        known.dedup();
        let hint = match known[..] {
            [] => "only constant values are allowed here".to_owned(),
            _ => format!("the variables here are `{}`", known.join("`, `")),
        };
        error.hint(hint).suggest(name, known)
    }
}

/// The type that `steps` lead to from any value of type `ty`; `None` if they fit no such value.
fn type_after(ty: &Type, steps: &[Step]) -> Option<Type> {
    let [step, rest @ ..] = steps else { return Some(ty.clone()) };
    let next = match (ty, step) {
        (Type::Dynamic, _) => Type::Dynamic,
        (Type::List(element) | Type::Set(element), Step::Splat(inner)) => {
            Type::list(type_after(element, inner)?)
        }
        (Type::Tuple(elements), Step::Splat(inner)) => {
            Type::Tuple(elements.iter().map(|element| type_after(element, inner)).collect::<Option<_>>()?)
        }
        // Whether an unknown value is null, and so gives no element, cannot be told.
        (_, Step::Splat(inner)) => type_after(ty, inner).map(|_| Type::Dynamic)?,
        (Type::List(element), Step::Index(_)) | (Type::Map(element), _) => element.as_ref().clone(),
        (Type::Object(fields), _) if let Some(name) = step.name() => {
            fields.iter().find(|(field, _)| field == name)?.1.clone()
        }
        (Type::Tuple(elements), Step::Index(Expr { kind: ExprKind::Literal(index), .. })) => {
            elements.get(index.to_number().ok()?.to_usize()?)?.clone()
        }
        (Type::Tuple(_) | Type::Object(_), Step::Index(_)) => Type::Dynamic,
        _ => return None,
    };
    type_after(&next, rest)
}

/// The type that HCL gives a splat over `source` that fails for some element.
fn failed_splat_type(source: &Value, steps: &[Step]) -> Type {
    let each = |ty: &Type| type_after(ty, steps).unwrap_or(Type::Dynamic);
    match source {
        Value::Null(_) => Type::Dynamic,
        Value::List(items) | Value::Set(items) => Type::list(each(items.element_type())),
        Value::Tuple(items) => Type::Tuple(items.iter().map(|item| each(&item.ty())).collect()),
        single => Type::Tuple([each(&single.ty())].into()),
    }
}
