//! Evaluates one instance in one environment: inputs, lets, alias, exports, then stacks.

use std::sync::Arc;

use super::Bundles;
use super::address::Address;
use super::blocks::{Environments, InstanceBlock, Variant};
use super::definition::{BundleDefinition, STACK_LISTS, StackDefinition};
use super::inputs::{Origin, Supply};
use super::library::not_defined;
use super::registry::Key;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, check_tag};
use crate::language::eval::{Definition, Evaluator};
use crate::language::syntax::{Expr, ExprKind, Name};
use crate::language::value::Value;

/// An instance in one environment, before it is evaluated.
#[derive(Clone)]
pub(super) struct Request {
    pub block: Arc<InstanceBlock>,
    pub variant: usize,
    pub dir: ProjectPath,
    /// The globals of `dir`.
    pub global: Value,
}

pub(crate) struct Instance {
    pub class: Name,
    pub alias: Name,
    /// The value of `bundle`.
    pub variable: Value,
    uuid: Option<Name>,
    request: Request,
    origins: Vec<Origin>,
    undeclared: Vec<Name>,
    /// What `tm_bundle` gives.
    pub(super) public: Value,
    pub(super) address: Address,
    pub(super) definition: Arc<BundleDefinition>,
    pub(super) stacks: Vec<MadeStack>,
}

pub(super) struct MadeStack {
    /// Its place among the definition's stacks.
    pub index: usize,
    pub dir: ProjectPath,
    pub is_wanted: bool,
    pub name: Name,
    pub description: Name,
    /// In the order of [`STACK_LISTS`].
    pub lists: Vec<Vec<Reference>>,
}

impl Instance {
    pub fn name(&self) -> &Reference {
        &self.request.block.name
    }

    pub fn environment(&self) -> Option<&str> {
        self.request.environment()
    }

    /// Each input's name, and where its value is written.
    pub fn inputs(&self) -> impl Iterator<Item = (&Name, &Expr)> {
        let supply = self.request.supply(&self.definition);
        let all = supply.interface.inputs.iter().zip(&self.origins);
        all.filter_map(move |(input, &origin)| Some((&input.name.text, supply.expression(input, origin)?)))
    }

    pub fn lets(&self) -> &[Arc<Definition>] {
        &self.definition.lets.definitions
    }

    /// One that has no environment is in all of them.
    pub(super) fn is_in(&self, environment: Option<&str>) -> bool {
        self.environment().is_none() || self.environment() == environment
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        let (class, uuid) = (self.class.clone(), self.uuid.clone().filter(|uuid| *uuid != self.alias));
        std::iter::once(self.alias.clone()).chain(uuid).map(move |key| (class.clone(), key))
    }

    /// A warning or an error for each value that it gives to no input.
    pub(super) fn ignored_values(&self) -> impl Iterator<Item = Diagnostic> {
        let supply = self.request.supply(&self.definition);
        self.undeclared.iter().filter_map(move |name| supply.ignored(name, &self.origins))
    }
}

impl Request {
    fn variant(&self) -> &Variant {
        &self.block.variants[self.variant]
    }

    pub fn environment(&self) -> Option<&str> {
        self.variant().environment.as_ref().map(|id| &*id.text)
    }

    fn supply<'a>(&'a self, definition: &'a BundleDefinition) -> Supply<'a> {
        let (user, object) = (&self.block.name, self.block.object.as_ref());
        Supply {
            variable: "bundle",
            user,
            object,
            block: &self.variant().inputs,
            interface: &definition.interface,
        }
    }

    /// The definition and its class, which no other instance has a say in.
    pub fn open(
        &self,
        project: &Project,
        bundles: &Bundles,
        evaluator: &mut Evaluator,
    ) -> Result<(Address, Arc<BundleDefinition>, Name), Diagnostics> {
        let source = self.variant().source.as_ref().or(self.block.source.as_ref());
        let source = source.expect("an instance without a source is refused when it is read");
        let (address, found) = bundles.library.open(project, source, None, evaluator)?;
        let definition = found.bundle.clone().ok_or_else(|| not_defined("bundle", &address, source))?;
        let class = definition.interface.class.as_ref().ok_or_else(|| {
            Diagnostic::error("a bundle needs a `metadata` block with `class`, `name` and `version`")
                .at(&definition.interface.span)
        })?;
        let class = evaluator.evaluate_string(class, "class")?;
        Ok((address, definition, class))
    }

    pub fn evaluate(
        &self,
        project: &Project,
        bundles: &Bundles,
        evaluator: &mut Evaluator,
    ) -> Result<Instance, Diagnostics> {
        let (address, definition, class) = self.open(project, bundles, evaluator)?;
        let uuid = self.block.uuid.as_ref().map(|expr| uuid(expr, evaluator)).transpose()?;
        let identity = [
            ("class", Value::String(class.clone())),
            (
                "environment",
                self.checked_environment(&definition, &bundles.registry.environments, evaluator)?,
            ),
            ("uuid", uuid.clone().map_or(Value::Null(crate::language::value::Type::String), Value::String)),
        ];
        let namespaces = bundles.library.schemas(project, &definition.interface, &address, evaluator)?;
        let mut fields = identity.to_vec();
        fields.push(("file", self.file(project)));
        let inputs = self.supply(&definition).bind(&mut fields, &namespaces, evaluator)?;
        let lets = evaluator.scoped(|evaluator| {
            evaluator.define_lets(&definition.lets).map(|()| evaluator.variable("let").cloned())
        })?;
        let variable = Value::object(fields.into_iter().chain(lets.map(|lets| ("let", lets))));
        evaluator.bind("bundle", variable.clone());

        let alias = match &definition.alias {
            Some(alias) => evaluator.evaluate_string(alias, "alias")?,
            None => format!("{}:{}", self.dir, self.block.name.text).into(),
        };
        let exports = definition
            .exports
            .iter()
            .map(|(name, expr)| Ok((name.clone(), Value::object([("value", evaluator.evaluate(expr)?)]))));
        let exports = Value::object(exports.collect::<Result<Vec<_>>>()?);
        let own = [("alias", Value::String(alias.clone())), ("export", exports), ("input", inputs.values)];
        let public = Value::object(identity.into_iter().chain(own));

        let mut stacks = Vec::new();
        for (index, stack) in definition.stacks.iter().enumerate() {
            let condition = stack.condition.as_ref();
            let is_wanted = condition.map_or(Ok(true), |expr| evaluator.evaluate_bool(expr, "condition"))?;
            match self.stack(index, stack, is_wanted, evaluator) {
                Ok(made) => stacks.push(made),
                Err(error) if is_wanted || error.fatal => return Err(error.into()),
                Err(_) => {}
            }
        }
        Ok(Instance {
            class,
            alias,
            variable,
            uuid,
            request: self.clone(),
            origins: inputs.origins,
            undeclared: inputs.undeclared,
            public,
            address,
            definition,
            stacks,
        })
    }

    fn checked_environment(
        &self,
        definition: &BundleDefinition,
        environments: &Environments,
        evaluator: &mut Evaluator,
    ) -> Result<Value> {
        let required = definition.needs_environment.as_ref();
        let is_required = required.map_or(Ok(false), |expr| evaluator.evaluate_bool(expr, "required"))?;
        let name = &self.block.name;
        match (&self.variant().environment, is_required) {
            (Some(id), true) => environments.get(&id.text, &id.span),
            (None, false) => Ok(Environments::none()),
            (Some(id), false) => Err(Diagnostic::error("this bundle has no environments")
                .at(&id.span)
                .hint("add `environments { required = true }` to its definition")),
            (None, true) => Err(Diagnostic::error(format!("`{}` needs at least one environment", name.text))
                .at(&name.span)
                .note("its bundle has `environments { required = true }`")),
        }
    }

    fn file(&self, project: &Project) -> Value {
        let path = self.block.name.span.source().path.as_ref().unwrap_or(&self.dir);
        let forms = [
            ("absolute", Value::string(path.to_host(project.root()).to_string_lossy())),
            ("basename", path.name().into()),
            ("relative", path.as_str().into()),
        ];
        Value::object([("path", Value::object(forms))])
    }

    fn stack(
        &self,
        index: usize,
        stack: &StackDefinition,
        is_wanted: bool,
        evaluator: &mut Evaluator,
    ) -> Result<MadeStack> {
        let metadata = &stack.metadata;
        let path = evaluator.evaluate_string(&metadata.path, "path")?;
        let outside = |text: &str| Diagnostic::error(format!("{text:?} leads out of the project"));
        let dir = self.dir.resolve(&path).ok_or_else(|| outside(&path).at(&metadata.path.span))?;
        let mut text = |expr: &Option<Expr>, what| {
            let Some(expr) = expr else { return Ok(Name::default()) };
            match evaluator.evaluate(expr)? {
                Value::String(text) => Ok(text),
                Value::Null(_) => Ok(Name::default()),
                other => {
                    Err(Diagnostic::error(format!("`{what}` must be a string, but is {}", other.kind()))
                        .at(&expr.span))
                }
            }
        };
        let (name, description) =
            (text(&metadata.name, "name")?, text(&metadata.description, "description")?);
        let lists = metadata.lists.iter().zip(STACK_LISTS).map(|(expr, what)| {
            let list = expr.as_ref().map_or(Ok(Vec::new()), |expr| references(expr, what, evaluator))?;
            for entry in &list {
                match what {
                    "tags" => check_tag(&entry.text).map_err(|error| error.at(&entry.span))?,
                    "watch" if dir.resolve(&entry.text).is_none() => {
                        return Err(outside(&entry.text).at(&entry.span));
                    }
                    _ => {}
                }
            }
            Ok(list)
        });
        let lists = lists.collect::<Result<_>>()?;
        Ok(MadeStack { index, dir, is_wanted, name, description, lists })
    }
}

fn references(expr: &Expr, what: &str, evaluator: &mut Evaluator) -> Result<Vec<Reference>> {
    let value = match evaluator.evaluate(expr)? {
        Value::Set(items) => Value::tuple(items.to_vec()),
        other => other,
    };
    let texts = evaluator
        .evaluate_strings(&Expr { kind: ExprKind::Literal(value), span: expr.span.clone() }, what)?;
    Ok(Reference::each_in(expr, texts))
}

fn uuid(expr: &Expr, evaluator: &mut Evaluator) -> Result<Name> {
    let text = evaluator.evaluate_string(expr, "uuid")?;
    let parsed = uuid::Uuid::parse_str(&text);
    Ok(parsed
        .map_err(|_| Diagnostic::error(format!("{text:?} is not a uuid")).at(&expr.span))?
        .to_string()
        .into())
}
