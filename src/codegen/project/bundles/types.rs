//! Parses the types of inputs, and checks values against them. A check fills in defaults, but never converts a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::definition::{Definitions, Interface};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::codegen::project::schema::BlockReader;
use crate::language::eval::Evaluator;
use crate::language::syntax::{self, BinaryOp, Expr, ExprKind, Name};
use crate::language::value::Value;

/// The deepest nesting of types in one check. There must be a limit, since a schema may name itself.
const MAX_DEPTH: usize = 200;

/// The declared type of an input, a schema or an attribute: its `type` and its `attribute` blocks.
pub(super) struct InputType {
    /// The parsed `type`. An error is reported only once a value is checked against it.
    kind: Result<TypeKind>,
    /// The attributes that `object` stands for in `kind`.
    fields: Vec<ObjectField>,
    span: Span,
}

/// An `attribute` block: one key of an object type.
struct ObjectField {
    name: Name,
    declared_type: InputType,
    default: Option<Expr>,
    required: Option<Expr>,
}

/// A parsed type expression.
enum TypeKind {
    Any,
    String,
    Number,
    Bool,
    Object,
    List(Box<TypeKind>),
    Set(Box<TypeKind>),
    Map(Box<TypeKind>),
    Tuple(Vec<TypeKind>),
    AnyOf(Vec<TypeKind>),
    /// The type `A + B`: an object with the attributes of both.
    Union(Vec<TypeKind>),
    /// The type `has(A)`: an `A` that may have further keys.
    Open(Box<TypeKind>),
    /// The type `bundle("class")`: the key of an instance of that class.
    Bundle(Name),
    /// A schema such as `common.owner`, as a namespace and a name in it.
    Named(Name, Name),
}

impl InputType {
    /// Takes `type` and the `attribute` blocks out of the block that `reader` has.
    pub fn read(reader: &mut BlockReader) -> Self {
        let fields = reader.named("attribute", |mut reader| {
            let name = reader.block.kind.clone();
            let declared_type = Self::read(&mut reader);
            let default = reader.attribute("default");
            let required = reader.attribute("required");
            reader.finish(Some(ObjectField { name, declared_type, default, required }))
        });
        let Some(expr) = reader.attribute("type") else {
            let kind = Ok(if fields.is_empty() { TypeKind::Any } else { TypeKind::Object });
            return Self { kind, fields, span: reader.block.kind_span.clone() };
        };
        let mut has_object = false;
        expr.walk(&mut |inner| has_object |= inner.keyword() == Some("object"));
        let kind = match TypeKind::parse(&expr) {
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
            Ok(TypeKind::Bundle(class)) => Some(class),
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

impl TypeKind {
    /// The type that `expr` spells, such as `list(string)`. Nothing is evaluated.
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

/// The reason why a type check failed.
pub(super) enum TypeError {
    /// The value has the wrong type. `keys` lead to the wrong part, the innermost first.
    Mismatch { keys: Vec<Value>, message: String },
    /// The type itself has a mistake.
    Definition(Diagnostic),
}

impl From<Diagnostic> for TypeError {
    fn from(error: Diagnostic) -> Self {
        Self::Definition(error)
    }
}

impl TypeError {
    fn mismatch(message: String) -> Self {
        Self::Mismatch { keys: Vec::new(), message }
    }

    /// This error, as one about the element `key` of a collection.
    fn within(mut self, key: impl Into<Value>) -> Self {
        if let Self::Mismatch { keys, .. } = &mut self {
            keys.push(key.into());
        }
        self
    }
}

/// Whether an object may have keys that its type does not declare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExtraKeys {
    Refused,
    /// The object is checked under `has(...)`.
    Allowed,
}

/// The state of checking one input's value against its type.
pub(super) struct TypeChecker<'a, 'e> {
    pub evaluator: &'a mut Evaluator<'e>,
    /// The definition that declares the input. The types of its inputs are the schemas of the namespace `input`.
    pub interface: &'a Interface,
    /// The namespaces of the definition's `uses schemas` blocks.
    pub namespaces: &'a [(&'a Name, Arc<Definitions>)],
    pub depth: usize,
}

impl<'a> TypeChecker<'a, '_> {
    /// Checks `value` against `declared_type`, and returns it with its defaults filled in.
    pub fn check(
        &mut self,
        declared_type: &'a InputType,
        value: &Value,
        extra_keys: ExtraKeys,
    ) -> Result<Value, TypeError> {
        let kind = declared_type.kind.as_ref().map_err(Diagnostic::clone)?;
        if self.depth == MAX_DEPTH {
            let message = format!("types are nested too deeply: the limit is {MAX_DEPTH} levels");
            return Err(Diagnostic::error(message).at(&declared_type.span).into());
        }
        self.depth += 1;
        let checked = self.check_kind(kind, declared_type, value, extra_keys);
        self.depth -= 1;
        checked
    }

    /// Checks `value` against `kind`, which is the type of `declared_type` or a part of it. Null passes for any type.
    fn check_kind(
        &mut self,
        kind: &'a TypeKind,
        declared_type: &'a InputType,
        value: &Value,
        extra_keys: ExtraKeys,
    ) -> Result<Value, TypeError> {
        self.evaluator.spend(8, &declared_type.span)?;
        let wanted = match (kind, value) {
            (TypeKind::Named(namespace, name), _) => {
                return self.check(self.schema(namespace, name, declared_type)?, value, extra_keys);
            }
            (TypeKind::Open(inner), _) => {
                return self.check_kind(inner, declared_type, value, ExtraKeys::Allowed);
            }
            (TypeKind::Any, _)
            | (_, Value::Null(_))
            | (TypeKind::String | TypeKind::Bundle(_), Value::String(_))
            | (TypeKind::Number, Value::Number(_))
            | (TypeKind::Bool, Value::Bool(_)) => return Ok(value.clone()),
            (TypeKind::Bundle(_), Value::Tuple(pair) | Value::List(pair))
                if matches!(pair[..], [Value::String(_), Value::String(_)]) =>
            {
                return Ok(value.clone());
            }
            (TypeKind::List(element), Value::Tuple(_) | Value::List(_)) => {
                return self.check_items(std::iter::repeat(&**element), declared_type, value);
            }
            (TypeKind::Tuple(kinds), Value::Tuple(items) | Value::List(items))
                if kinds.len() == items.len() =>
            {
                return self.check_items(kinds.iter(), declared_type, value);
            }
            (TypeKind::Set(element), Value::Tuple(_) | Value::List(_) | Value::Set(_)) => {
                return self
                    .check_items(std::iter::repeat(&**element), declared_type, value)
                    .map(without_repeats);
            }
            (TypeKind::Map(_), Value::Object(entries) | Value::Map(entries)) if entries.is_empty() => {
                return Ok(value.clone());
            }
            (TypeKind::Map(element), Value::Object(entries) | Value::Map(entries)) => {
                let checked = entries.iter().map(|(key, item)| {
                    let item = self.check_kind(element, declared_type, item, ExtraKeys::Refused);
                    Ok((key.clone(), item.map_err(|error| error.within(&**key))?))
                });
                return checked.collect::<Result<_, TypeError>>().map(Value::object_from_sorted);
            }
            (TypeKind::Object | TypeKind::Union(_), Value::Object(entries) | Value::Map(entries)) => {
                let mut fields = Vec::new();
                self.collect_fields(kind, declared_type, &mut fields)?;
                return self.check_object(&fields, entries.iter().cloned().collect(), extra_keys);
            }
            (TypeKind::AnyOf(options), _) => {
                for option in options {
                    match self.check_kind(option, declared_type, value, ExtraKeys::Refused) {
                        Err(TypeError::Mismatch { .. }) => {}
                        result => return result,
                    }
                }
                return Err(TypeError::mismatch(format!(
                    "is {} that fits no type of `any_of`",
                    value.kind()
                )));
            }
            (TypeKind::String, _) => "a string",
            (TypeKind::Number, _) => "a number",
            (TypeKind::Bool, _) => "a bool",
            (TypeKind::List(_) | TypeKind::Set(_), _) => "a list",
            (TypeKind::Map(_), _) => "a map",
            (TypeKind::Object | TypeKind::Union(_), _) => "an object",
            (TypeKind::Tuple(kinds), _) => &format!("a list of {}", kinds.len()),
            (TypeKind::Bundle(_), _) => "an alias, a uuid or `[alias, environment]`",
        };
        Err(TypeError::mismatch(format!("must be {wanted}, but is {}", value.kind())))
    }

    /// Checks each element of `value` against the next of `kinds`.
    fn check_items(
        &mut self,
        kinds: impl Iterator<Item = &'a TypeKind>,
        declared_type: &'a InputType,
        value: &Value,
    ) -> Result<Value, TypeError> {
        let Some(items) = value.as_items().filter(|items| !items.is_empty()) else {
            return Ok(value.clone());
        };
        let checked = items.iter().zip(kinds).enumerate().map(|(index, (item, kind))| {
            self.check_kind(kind, declared_type, item, ExtraKeys::Refused)
                .map_err(|error| error.within(index))
        });
        checked.collect::<Result<_, _>>().map(Value::tuple)
    }

    /// Checks the `entries` of an object against `fields`, and adds the defaults of those that are missing.
    fn check_object(
        &mut self,
        fields: &[&'a ObjectField],
        mut entries: BTreeMap<Name, Value>,
        extra_keys: ExtraKeys,
    ) -> Result<Value, TypeError> {
        let is_declared = |key: &Name| {
            extra_keys == ExtraKeys::Allowed
                || fields.is_empty()
                || fields.iter().any(|field| field.name == *key)
        };
        if let Some(key) = entries.keys().find(|key| !is_declared(key)) {
            let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
            return Err(TypeError::mismatch(format!(
                "is not declared: the attributes are {}",
                names.join(", ")
            ))
            .within(&**key));
        }
        for ObjectField { name, declared_type, default, required } in fields {
            let value = match (entries.remove(name), default, required) {
                (Some(given), ..) => given,
                (None, Some(default), _) => self.evaluator.evaluate(default)?,
                (None, None, Some(required)) if self.evaluator.evaluate_bool(required, "required")? => {
                    return Err(TypeError::mismatch(format!("needs the attribute `{name}`")));
                }
                _ => continue,
            };
            entries.insert(
                name.clone(),
                self.check(declared_type, &value, extra_keys).map_err(|error| error.within(&**name))?,
            );
        }
        Ok(Value::object(entries))
    }

    /// Collects the attributes of `object`, or of all the sides of a `+`.
    fn collect_fields(
        &self,
        kind: &'a TypeKind,
        declared_type: &'a InputType,
        fields: &mut Vec<&'a ObjectField>,
    ) -> Result<()> {
        let own = match kind {
            TypeKind::Union(sides) => {
                for side in sides {
                    self.collect_fields(side, declared_type, fields)?;
                }
                return Ok(());
            }
            TypeKind::Object => Some(declared_type),
            TypeKind::Named(namespace, name) => Some(self.schema(namespace, name, declared_type)?)
                .filter(|named| matches!(named.kind, Ok(TypeKind::Object))),
            _ => None,
        };
        let own = own.ok_or_else(|| Diagnostic::error("`+` joins only objects").at(&declared_type.span))?;
        if let Some(again) =
            own.fields.iter().find(|field| fields.iter().any(|known| known.name == field.name))
        {
            let message = format!("both sides of `+` have the attribute `{}`", again.name);
            return Err(Diagnostic::error(message).at(&declared_type.span));
        }
        fields.extend(&own.fields);
        Ok(())
    }

    /// The type of the schema `namespace.name`. `user` is the type that names it, where an error points.
    fn schema(&self, namespace: &str, name: &str, user: &InputType) -> Result<&'a InputType> {
        let found = match self.namespaces.iter().find(|(known, _)| &***known == namespace) {
            _ if namespace == "input" => {
                self.interface.position(name).map(|at| &self.interface.inputs[at].declared_type)
            }
            Some((_, used)) => used
                .schemas
                .iter()
                .find(|(known, _)| &**known == name)
                .map(|(_, declared_type)| declared_type),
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
