//! Evaluates a component in a stack: its condition, its inputs, and the templates that it brings.

use std::sync::{Arc, OnceLock};

use super::address::DefinitionAddress;
use super::blocks::{ComponentBlock, Environments};
use super::definition::{Definitions, Interface};
use super::inputs::GivenInputs;
use super::library::not_defined;
use super::registry::ComponentLookups;
use super::{Bundles, Instance};
use crate::base::diagnostic::Diagnostics;
use crate::codegen::project::{Content, Project, Reference, Stack, Template};
use crate::language::eval::Evaluator;
use crate::language::eval::functions::WithBundles;
use crate::language::syntax::{Expr, Label, Name};

/// One use of a component in one stack.
pub(crate) struct Component {
    block: Arc<ComponentBlock>,
    /// The index of the bundle instance that puts the component in the stack, or `None` if the stack's own file does.
    pub(super) instance: Option<usize>,
    /// The component's definition. It is found at the first rendering, so that `list` fetches nothing for it.
    opened: OnceLock<Result<OpenedComponent, Diagnostics>>,
}

/// The definition that a component's `source` names.
struct OpenedComponent {
    address: DefinitionAddress,
    definitions: Arc<Definitions>,
    interface: Arc<Interface>,
    /// For each template, the file that it writes.
    labels: Vec<Label>,
}

/// A component whose inputs are evaluated, ready for its templates to be rendered.
pub(crate) struct EvaluatedComponent<'p, 'e> {
    /// An evaluator with `component` bound, and `bundle` if there is one.
    pub evaluator: Evaluator<'e>,
    /// The component's templates, each with the label of the file that it writes.
    pub templates: Vec<(&'p Label, &'p Template)>,
    /// Each input's name, and the expression that gives its value.
    pub inputs: Vec<(&'p Name, &'p Expr)>,
}

impl Component {
    pub(super) fn new(block: Arc<ComponentBlock>, instance: Option<usize>) -> Self {
        Self { block, instance, opened: OnceLock::new() }
    }

    pub fn name(&self) -> &Reference {
        &self.block.name
    }

    /// Whether `label` is one that [`Self::enter`] has given out.
    pub fn writes(&self, label: &Label) -> bool {
        let Some(Ok(opened)) = self.opened.get() else { return false };
        opened.labels.iter().any(|own| std::ptr::eq(own, label))
    }

    /// The bundle instance that puts the component in its stack, if any does.
    pub fn instance<'p>(&self, bundles: &'p Bundles) -> Option<&'p Instance> {
        self.instance.map(|index| &bundles.registry.instances[index])
    }

    /// Evaluates the component's inputs with the stack's `evaluator`, and passes the result to `work`. Returns `None`
    /// if the component's condition is false.
    pub fn enter<'p, T>(
        &'p self,
        project: &'p Project,
        stack: &Stack,
        mut evaluator: Evaluator,
        work: impl FnOnce(EvaluatedComponent<'p, '_>) -> T,
    ) -> Result<Option<T>, Diagnostics> {
        let bundles = &project.bundles;
        let block = &*self.block;
        let instance = self.instance(bundles);
        if let Some(instance) = instance {
            evaluator.bind("bundle", instance.variable.clone());
        }
        if let Some(condition) = &block.condition
            && !evaluator.evaluate_bool(condition, "condition")?
        {
            return Ok(None);
        }
        let opened = self.opened.get_or_init(|| self.open(project, &mut evaluator));
        let opened = opened.as_ref().map_err(Diagnostics::clone)?;
        let (id, environment) = match (instance, &block.environment) {
            (Some(instance), _) => {
                (instance.environment().map(Name::from), instance.variable.get("environment").cloned())
            }
            (None, Some(expr)) => {
                let id = evaluator.evaluate_string(expr, "environment")?;
                let value = bundles.registry.environments.get(&id, &expr.span)?;
                (Some(id), Some(value))
            }
            (None, None) => (None, None),
        };
        let view = ComponentLookups {
            bundles,
            environment: id.as_deref(),
            defined_at: &opened.address,
            stack: &stack.dir,
        };
        let world = WithBundles(project.world(), &view);
        // Binding it anew shortens its lifetime to that of `world`.
        let mut evaluator: Evaluator = evaluator;
        evaluator.enter_world(&world);

        let interface = &*opened.interface;
        let namespaces = bundles.library.schemas(project, interface, &opened.address, &mut evaluator)?;
        let user = &block.name;
        let object = block.object.as_ref();
        let given_inputs =
            GivenInputs { variable: "component", user, object, block: &block.inputs, interface };
        let mut fields = vec![("environment", environment.unwrap_or_else(Environments::none))];
        let origins = given_inputs.bind(&mut fields, &namespaces, &mut evaluator)?.origins;
        let inputs = interface.inputs.iter().zip(origins);
        let inputs = inputs
            .filter_map(|(input, origin)| Some((&input.name.text, given_inputs.expression(input, origin)?)));
        let templates = opened.labels.iter().zip(templates_of(&opened.definitions)).collect();
        Ok(Some(work(EvaluatedComponent { evaluator, templates, inputs: inputs.collect() })))
    }

    /// Finds the component's definition. The files of its `generate_hcl` blocks get the prefix `component_NAME_`.
    fn open(&self, project: &Project, evaluator: &mut Evaluator) -> Result<OpenedComponent, Diagnostics> {
        let bundles = &project.bundles;
        let source = &self.block.source;
        let parent = self.instance(bundles).map(|instance| &instance.address);
        let (address, definitions) = bundles.library.open(project, source, parent, evaluator)?;
        let interface =
            definitions.component.clone().ok_or_else(|| not_defined("component", &address, source))?;
        let label = |template: &Template| match template.content {
            Content::Hcl(..) => Label {
                text: format!("component_{}_{}", self.block.name.text, template.label.text).into(),
                span: template.label.span.clone(),
            },
            Content::Text(_) => template.label.clone(),
        };
        let labels = templates_of(&definitions).map(label).collect();
        Ok(OpenedComponent { address, definitions, interface, labels })
    }
}

/// The templates of a component, without those that have `context = root`.
fn templates_of(definitions: &Definitions) -> impl Iterator<Item = &Template> {
    definitions.files.iter().flat_map(|file| &file.templates).filter(|template| !template.is_root)
}
