//! Evaluates one bundle instance in one environment: its inputs, lets, alias and exports, then its stacks.

use std::sync::Arc;

use super::Bundles;
use super::address::DefinitionAddress;
use super::blocks::{Environments, InstanceBlock, InstanceVariant};
use super::definition::{BundleDefinition, StackDefinition};
use super::inputs::{GivenInputs, InputOrigin};
use super::library::not_defined;
use super::registry::InstanceKey;
use super::stack_lists::StackLists;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, check_tag};
use crate::language::eval::{Definition, Evaluator};
use crate::language::syntax::{Expr, ExprKind, Name};
use crate::language::value::{Type, Value};

/// An instance in one environment, before it is evaluated.
#[derive(Clone)]
pub(super) struct PendingInstance {
    pub block: Arc<InstanceBlock>,
    /// The index of the environment among the variants of `block`.
    pub variant: usize,
    /// The directory that holds the instance.
    pub dir: ProjectPath,
    /// The globals of `dir`.
    pub global: Value,
}

/// The definition that an instance's `source` names.
pub(super) struct OpenedBundle {
    address: DefinitionAddress,
    definition: Arc<BundleDefinition>,
    pub class: Name,
}

/// An evaluated bundle instance in one environment.
pub(crate) struct Instance {
    pub class: Name,
    pub alias: Name,
    /// The value of `bundle`.
    pub variable: Value,
    uuid: Option<Name>,
    pending: PendingInstance,
    /// The source of each declared input's value.
    origins: Vec<InputOrigin>,
    /// The keys of the `inputs` attribute that name no input.
    undeclared: Vec<Name>,
    /// The value that `tm_bundle` gives for the instance.
    pub(super) public: Value,
    pub(super) address: DefinitionAddress,
    pub(super) definition: Arc<BundleDefinition>,
    pub(super) stacks: Vec<MadeStack>,
}

/// A `stack` block of a bundle, as one instance evaluates it.
pub(super) struct MadeStack {
    /// The index of the block among the definition's stacks.
    pub index: usize,
    pub dir: ProjectPath,
    /// Whether the block's `condition` holds.
    pub is_wanted: bool,
    pub name: Name,
    pub description: Name,
    pub lists: StackLists<Vec<Reference>>,
}

impl Instance {
    pub fn name(&self) -> &Reference {
        &self.pending.block.name
    }

    pub fn environment(&self) -> Option<&str> {
        self.pending.environment()
    }

    /// Each input's name, and the expression that gives its value.
    pub fn inputs(&self) -> impl Iterator<Item = (&Name, &Expr)> {
        let given_inputs = self.pending.given_inputs(&self.definition);
        let all = given_inputs.interface.inputs.iter().zip(&self.origins);
        all.filter_map(move |(input, &origin)| {
            Some((&input.name.text, given_inputs.expression(input, origin)?))
        })
    }

    pub fn lets(&self) -> &[Arc<Definition>] {
        &self.definition.lets.definitions
    }

    /// Whether the instance is in `environment`. One that has no environment is in all of them.
    pub(super) fn is_in(&self, environment: Option<&str>) -> bool {
        self.environment().is_none() || self.environment() == environment
    }

    /// The keys that find the instance: its alias, and its uuid if it has one.
    pub(super) fn keys(&self) -> impl Iterator<Item = InstanceKey> + use<> {
        let class = self.class.clone();
        let uuid = self.uuid.clone().filter(|uuid| *uuid != self.alias);
        std::iter::once(self.alias.clone())
            .chain(uuid)
            .map(move |alias_or_uuid| InstanceKey { class: class.clone(), alias_or_uuid })
    }

    /// A warning or an error for each value that the instance gives to an input that is not declared.
    pub(super) fn ignored_values(&self) -> impl Iterator<Item = Diagnostic> {
        let given_inputs = self.pending.given_inputs(&self.definition);
        self.undeclared.iter().filter_map(move |name| given_inputs.ignored(name, &self.origins))
    }
}

impl PendingInstance {
    fn variant(&self) -> &InstanceVariant {
        &self.block.variants[self.variant]
    }

    pub fn environment(&self) -> Option<&str> {
        self.variant().environment.as_ref().map(|id| &*id.text)
    }

    /// The input values that the instance gives to `definition`.
    fn given_inputs<'a>(&'a self, definition: &'a BundleDefinition) -> GivenInputs<'a> {
        let user = &self.block.name;
        let object = self.block.object.as_ref();
        GivenInputs {
            variable: "bundle",
            user,
            object,
            block: &self.variant().inputs,
            interface: &definition.interface,
        }
    }

    /// Finds the instance's definition and its class, which do not depend on any other instance.
    pub fn open(
        &self,
        project: &Project,
        bundles: &Bundles,
        evaluator: &mut Evaluator,
    ) -> Result<OpenedBundle, Diagnostics> {
        let source = self.variant().source.as_ref().or(self.block.source.as_ref());
        let source = source.expect("an instance without a source is refused when it is read");
        let (address, found) = bundles.library.open(project, source, None, evaluator)?;
        let definition = found.bundle.clone().ok_or_else(|| not_defined("bundle", &address, source))?;
        let class = definition.interface.class.as_ref().ok_or_else(|| {
            Diagnostic::error("a bundle needs a `metadata` block with `class`, `name` and `version`")
                .at(&definition.interface.span)
        })?;
        let class = evaluator.evaluate_string(class, "class")?;
        Ok(OpenedBundle { address, definition, class })
    }

    /// Evaluates the instance. A stack whose condition is false is left out if its metadata cannot be evaluated.
    pub fn evaluate(
        &self,
        project: &Project,
        bundles: &Bundles,
        evaluator: &mut Evaluator,
    ) -> Result<Instance, Diagnostics> {
        let OpenedBundle { address, definition, class } = self.open(project, bundles, evaluator)?;
        let uuid = self.block.uuid.as_ref().map(|expr| evaluate_uuid(expr, evaluator)).transpose()?;
        let identity = [
            ("class", Value::String(class.clone())),
            (
                "environment",
                self.checked_environment(&definition, &bundles.registry.environments, evaluator)?,
            ),
            ("uuid", uuid.clone().map_or(Value::Null(Type::String), Value::String)),
        ];
        let namespaces = bundles.library.schemas(project, &definition.interface, &address, evaluator)?;
        let mut fields = identity.to_vec();
        fields.push(("file", self.file_value(project)));
        let inputs = self.given_inputs(&definition).bind(&mut fields, &namespaces, evaluator)?;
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
            match self.evaluate_stack(index, stack, is_wanted, evaluator) {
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
            pending: self.clone(),
            origins: inputs.origins,
            undeclared: inputs.undeclared,
            public,
            address,
            definition,
            stacks,
        })
    }

    /// The value of `bundle.environment`. Fails unless the instance has an environment exactly if its bundle requires
    /// one.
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

    /// The value of `bundle.file`, which describes the file that holds the instance.
    fn file_value(&self, project: &Project) -> Value {
        let path = self.block.name.span.source().path.as_ref().unwrap_or(&self.dir);
        let forms = [
            ("absolute", Value::string(path.to_host(project.root()).to_string_lossy())),
            ("basename", path.name().into()),
            ("relative", path.as_str().into()),
        ];
        Value::object([("path", Value::object(forms))])
    }

    /// Evaluates the metadata of `stack`, which is at `index` among the definition's stacks.
    fn evaluate_stack(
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
        let name = text(&metadata.name, "name")?;
        let description = text(&metadata.description, "description")?;
        let lists = metadata.lists.try_map(|what, expr| {
            let list = expr.as_ref().map_or(Ok(Vec::new()), |expr| evaluate_list(expr, what, evaluator))?;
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
        })?;
        Ok(MadeStack { index, dir, is_wanted, name, description, lists })
    }
}

/// Evaluates the attribute `what` to a list of strings. A set is accepted too.
fn evaluate_list(expr: &Expr, what: &str, evaluator: &mut Evaluator) -> Result<Vec<Reference>> {
    let value = match evaluator.evaluate(expr)? {
        Value::Set(items) => Value::tuple(items.to_vec()),
        other => other,
    };
    let texts = evaluator
        .evaluate_strings(&Expr { kind: ExprKind::Literal(value), span: expr.span.clone() }, what)?;
    Ok(Reference::each_in(expr, texts))
}

/// Evaluates `expr` to a uuid in its canonical form.
fn evaluate_uuid(expr: &Expr, evaluator: &mut Evaluator) -> Result<Name> {
    let text = evaluator.evaluate_string(expr, "uuid")?;
    let parsed = uuid::Uuid::parse_str(&text);
    let parsed = parsed.map_err(|_| Diagnostic::error(format!("{text:?} is not a uuid")).at(&expr.span))?;
    Ok(parsed.to_string().into())
}
