//! The types of inputs. They check a value and fill in its defaults, but never convert it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::definition::{Definitions, Interface};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::codegen::project::schema::Reader;
use crate::language::eval::Evaluator;
use crate::language::syntax::{self, BinaryOp, Expr, ExprKind, Name};
use crate::language::value::Value;

/// A schema may name itself.
const MAX_DEPTH: usize = 200;

/// The `type` and the `attribute` blocks of an input or a schema.
pub(super) struct Shape {
    /// A mistake counts only once the definition is used.
    kind: Result<Kind>,
    /// What `object` means in `kind`.
    fields: Vec<Field>,
    span: Span,
}

struct Field {
    name: Name,
    shape: Shape,
    default: Option<Expr>,
    required: Option<Expr>,
}

enum Kind {
    Any,
    String,
    Number,
    Bool,
    Object,
    List(Box<Kind>),
    Set(Box<Kind>),
    Map(Box<Kind>),
    Tuple(Vec<Kind>),
    AnyOf(Vec<Kind>),
    /// `A + B`
    Union(Vec<Kind>),
    /// `has(A)`
    Open(Box<Kind>),
    Bundle(Name),
    /// A namespace, and a schema in it.
    Named(Name, Name),
}

impl Shape {
    pub fn read(reader: &mut Reader) -> Self {
        let fields = reader.named("attribute", |mut reader| {
            let name = reader.block.kind.clone();
            let shape = Self::read(&mut reader);
            let [default, required] = ["default", "required"].map(|name| reader.attribute(name));
            reader.finish(Some(Field { name, shape, default, required }))
        });
        let Some(expr) = reader.attribute("type") else {
            let kind = Ok(if fields.is_empty() { Kind::Any } else { Kind::Object });
            return Self { kind, fields, span: reader.block.kind_span.clone() };
        };
        let mut has_object = false;
        expr.walk(&mut |inner| has_object |= inner.keyword() == Some("object"));
        let kind = match Kind::parse(&expr) {
            Ok(_) if !has_object && !fields.is_empty() => {
                Err(Diagnostic::error("`attribute` blocks need `object` in the type").at(&expr.span))
            }
            parsed => parsed,
        };
        Self { kind, fields, span: expr.span }
    }

    /// The class, if the whole type is `bundle("class")`.
    pub fn bundle_class(&self) -> Option<&Name> {
        match &self.kind {
            Ok(Kind::Bundle(class)) => Some(class),
            _ => None,
        }
    }

    /// The defaults of its `attribute` blocks.
    pub fn defaults(&self) -> impl Iterator<Item = &Expr> {
        self.fields.iter().filter_map(|field| field.default.as_ref())
    }

    /// Whether checking a value is sure to evaluate nothing.
    pub fn is_plain(&self) -> bool {
        self.fields.is_empty() && !self.span.text().contains('.')
    }
}

impl Kind {
    fn parse(expr: &Expr) -> Result<Self> {
        let invalid = || {
            Diagnostic::error("this is not a type").at(&expr.span).hint(
                "use `string`, `number`, `bool`, `any`, `object` with `attribute` blocks, `list(T)`, `set(T)`, \
                 `map(T)`, `tuple(A, B)`, `any_of(A, B)`, `bundle(\"class\")` or a schema such as `common.owner`",
            )
        };
        let all = |exprs: &[Expr]| exprs.iter().map(Self::parse).collect::<Result<Vec<_>>>();
        let inner = |expr| Self::parse(expr).map(Box::new);
        Ok(match &expr.kind {
            ExprKind::Variable(word) => match &**word {
                "any" => Self::Any,
                "string" => Self::String,
                "number" => Self::Number,
                "bool" => Self::Bool,
                "object" => Self::Object,
                _ => return Err(invalid()),
            },
            ExprKind::Call(call) if !call.expands_last => match (&*call.name, &call.arguments[..]) {
                ("list", [element]) => Self::List(inner(element)?),
                ("set", [element]) => Self::Set(inner(element)?),
                ("map", [element]) => Self::Map(inner(element)?),
                ("has", [object]) => Self::Open(inner(object)?),
                ("tuple", items @ [_, ..]) => Self::Tuple(all(items)?),
                ("any_of", options @ [_, ..]) => Self::AnyOf(all(options)?),
                ("bundle", [class]) => {
                    Self::Bundle(class.as_str().or(class.keyword()).ok_or_else(invalid)?.into())
                }
                _ => return Err(invalid()),
            },
            ExprKind::Binary(BinaryOp::Add, operands) => Self::Union(all(&operands[..])?),
            ExprKind::Parenthesized(inside) => Self::parse(inside)?,
            _ => match expr.as_reference() {
                Some((namespace, [step])) => {
                    Self::Named(namespace.clone(), step.name().ok_or_else(invalid)?.clone())
                }
                _ => return Err(invalid()),
            },
        })
    }
}

pub(super) enum Fault {
    /// The value does not fit. The keys lead to the part at fault, the innermost first.
    Misfit { keys: Vec<Value>, message: String },
    /// The definition is wrong.
    Definition(Diagnostic),
}

impl From<Diagnostic> for Fault {
    fn from(error: Diagnostic) -> Self {
        Self::Definition(error)
    }
}

impl Fault {
    fn misfit(message: String) -> Self {
        Self::Misfit { keys: Vec::new(), message }
    }

    fn within(mut self, key: impl Into<Value>) -> Self {
        if let Self::Misfit { keys, .. } = &mut self {
            keys.push(key.into());
        }
        self
    }
}

pub(super) struct Checker<'a, 'e> {
    pub evaluator: &'a mut Evaluator<'e>,
    /// Its inputs are the namespace `input`.
    pub interface: &'a Interface,
    pub namespaces: &'a [(&'a Name, Arc<Definitions>)],
    pub depth: usize,
}

impl<'a> Checker<'a, '_> {
    /// `is_open` lets objects have keys that are not declared.
    pub fn fit(&mut self, shape: &'a Shape, value: &Value, is_open: bool) -> Result<Value, Fault> {
        let kind = shape.kind.as_ref().map_err(Diagnostic::clone)?;
        if self.depth == MAX_DEPTH {
            let message = format!("types are nested too deeply: the limit is {MAX_DEPTH} levels");
            return Err(Diagnostic::error(message).at(&shape.span).into());
        }
        self.depth += 1;
        let fitted = self.fit_kind(kind, shape, value, is_open);
        self.depth -= 1;
        fitted
    }

    fn fit_kind(
        &mut self,
        kind: &'a Kind,
        shape: &'a Shape,
        value: &Value,
        is_open: bool,
    ) -> Result<Value, Fault> {
        self.evaluator.spend(8, &shape.span)?;
        let wanted = match (kind, value) {
            (Kind::Named(namespace, name), _) => {
                return self.fit(self.schema(namespace, name, shape)?, value, is_open);
            }
            (Kind::Open(inner), _) => return self.fit_kind(inner, shape, value, true),
            (Kind::Any, _)
            | (_, Value::Null(_))
            | (Kind::String | Kind::Bundle(_), Value::String(_))
            | (Kind::Number, Value::Number(_))
            | (Kind::Bool, Value::Bool(_)) => return Ok(value.clone()),
            (Kind::Bundle(_), Value::Tuple(pair) | Value::List(pair))
                if matches!(pair[..], [Value::String(_), Value::String(_)]) =>
            {
                return Ok(value.clone());
            }
            (Kind::List(element), Value::Tuple(_) | Value::List(_)) => {
                return self.fit_items(std::iter::repeat(&**element), shape, value);
            }
            (Kind::Tuple(kinds), Value::Tuple(items) | Value::List(items)) if kinds.len() == items.len() => {
                return self.fit_items(kinds.iter(), shape, value);
            }
            (Kind::Set(element), Value::Tuple(_) | Value::List(_) | Value::Set(_)) => {
                return self.fit_items(std::iter::repeat(&**element), shape, value).map(without_repeats);
            }
            (Kind::Map(_), Value::Object(entries) | Value::Map(entries)) if entries.is_empty() => {
                return Ok(value.clone());
            }
            (Kind::Map(element), Value::Object(entries) | Value::Map(entries)) => {
                let fitted = entries.iter().map(|(key, item)| {
                    let item = self.fit_kind(element, shape, item, false);
                    Ok((key.clone(), item.map_err(|fault| fault.within(&**key))?))
                });
                return fitted.collect::<Result<_, Fault>>().map(Value::object_from_sorted);
            }
            (Kind::Object | Kind::Union(_), Value::Object(entries) | Value::Map(entries)) => {
                let mut fields = Vec::new();
                self.gather(kind, shape, &mut fields)?;
                return self.fit_object(&fields, entries.iter().cloned().collect(), is_open);
            }
            (Kind::AnyOf(options), _) => {
                for option in options {
                    match self.fit_kind(option, shape, value, false) {
                        Err(Fault::Misfit { .. }) => {}
                        settled => return settled,
                    }
                }
                return Err(Fault::misfit(format!("is {} that fits no type of `any_of`", value.kind())));
            }
            (Kind::String, _) => "a string",
            (Kind::Number, _) => "a number",
            (Kind::Bool, _) => "a bool",
            (Kind::List(_) | Kind::Set(_), _) => "a list",
            (Kind::Map(_), _) => "a map",
            (Kind::Object | Kind::Union(_), _) => "an object",
            (Kind::Tuple(kinds), _) => &format!("a list of {}", kinds.len()),
            (Kind::Bundle(_), _) => "an alias, a uuid or `[alias, environment]`",
        };
        Err(Fault::misfit(format!("must be {wanted}, but is {}", value.kind())))
    }

    fn fit_items(
        &mut self,
        kinds: impl Iterator<Item = &'a Kind>,
        shape: &'a Shape,
        value: &Value,
    ) -> Result<Value, Fault> {
        let Some(items) = value.as_items().filter(|items| !items.is_empty()) else {
            return Ok(value.clone());
        };
        let fitted = items.iter().zip(kinds).enumerate().map(|(index, (item, kind))| {
            self.fit_kind(kind, shape, item, false).map_err(|fault| fault.within(index))
        });
        fitted.collect::<Result<_, _>>().map(Value::tuple)
    }

    fn fit_object(
        &mut self,
        fields: &[&'a Field],
        mut entries: BTreeMap<Name, Value>,
        is_open: bool,
    ) -> Result<Value, Fault> {
        let is_declared =
            |key: &Name| is_open || fields.is_empty() || fields.iter().any(|field| field.name == *key);
        if let Some(key) = entries.keys().find(|key| !is_declared(key)) {
            let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
            return Err(Fault::misfit(format!("is not declared: the attributes are {}", names.join(", ")))
                .within(&**key));
        }
        for Field { name, shape, default, required } in fields {
            let value = match (entries.remove(name), default, required) {
                (Some(given), ..) => given,
                (None, Some(default), _) => self.evaluator.evaluate(default)?,
                (None, None, Some(required)) if self.evaluator.evaluate_bool(required, "required")? => {
                    return Err(Fault::misfit(format!("needs the attribute `{name}`")));
                }
                _ => continue,
            };
            entries.insert(
                name.clone(),
                self.fit(shape, &value, is_open).map_err(|fault| fault.within(&**name))?,
            );
        }
        Ok(Value::object(entries))
    }

    /// Collects the attributes of `object`, or of all the sides of a `+`.
    fn gather(&self, kind: &'a Kind, shape: &'a Shape, fields: &mut Vec<&'a Field>) -> Result<()> {
        let own = match kind {
            Kind::Union(sides) => return sides.iter().try_for_each(|side| self.gather(side, shape, fields)),
            Kind::Object => Some(shape),
            Kind::Named(namespace, name) => Some(self.schema(namespace, name, shape)?)
                .filter(|named| matches!(named.kind, Ok(Kind::Object))),
            _ => None,
        };
        let own = own.ok_or_else(|| Diagnostic::error("`+` joins only objects").at(&shape.span))?;
        if let Some(again) =
            own.fields.iter().find(|field| fields.iter().any(|known| known.name == field.name))
        {
            let message = format!("both sides of `+` have the attribute `{}`", again.name);
            return Err(Diagnostic::error(message).at(&shape.span));
        }
        fields.extend(&own.fields);
        Ok(())
    }

    fn schema(&self, namespace: &str, name: &str, user: &Shape) -> Result<&'a Shape> {
        let found = match self.namespaces.iter().find(|(known, _)| &***known == namespace) {
            _ if namespace == "input" => {
                self.interface.position(name).map(|at| &self.interface.inputs[at].shape)
            }
            Some((_, used)) => {
                used.schemas.iter().find(|(known, _)| &**known == name).map(|(_, shape)| shape)
            }
            None => None,
        };
        found.ok_or_else(|| {
            Diagnostic::error(format!("there is no schema `{namespace}.{name}`")).at(&user.span).hint(
                format!("`uses schemas {namespace:?}` must name a directory with `define schema {name:?}`"),
            )
        })
    }
}

/// Keeps the first of equal elements, in order.
fn without_repeats(value: Value) -> Value {
    let Some(items) = value.as_items().filter(|items| items.len() > 1) else { return value };
    let mut seen = FxHashSet::default();
    let is_new = |item: &&Value| syntax::print_value(item).map_or(true, |text| seen.insert(text));
    Value::tuple(items.iter().filter(is_new).cloned().collect())
}
