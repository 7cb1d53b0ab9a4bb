//! A component in a stack: its condition, its inputs, and the templates that it brings.

use std::sync::{Arc, OnceLock};

use super::address::Address;
use super::blocks::{ComponentBlock, Environments};
use super::definition::{Definitions, Interface};
use super::inputs::Supply;
use super::library::not_defined;
use super::registry::View;
use super::{Bundles, Instance};
use crate::base::diagnostic::Diagnostics;
use crate::codegen::project::{Content, Project, Reference, Stack, Template};
use crate::language::eval::Evaluator;
use crate::language::eval::functions::WithBundles;
use crate::language::syntax::{Expr, Label, Name};

pub(crate) struct Component {
    block: Arc<ComponentBlock>,
    /// `None` for a stack's own.
    pub(super) instance: Option<usize>,
    /// Found when it is first rendered, so that `list` fetches nothing for it.
    opened: OnceLock<Result<Opened, Diagnostics>>,
}

struct Opened {
    address: Address,
    definitions: Arc<Definitions>,
    interface: Arc<Interface>,
    /// For each template, the file that it writes.
    labels: Vec<Label>,
}

/// A component whose inputs are evaluated.
pub(crate) struct Entered<'p, 'e> {
    /// With `component` bound, and `bundle` if there is one.
    pub evaluator: Evaluator<'e>,
    pub templates: Vec<(&'p Label, &'p Template)>,
    /// Each input's name, and where its value is written.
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
        self.opened
            .get()
            .into_iter()
            .flatten()
            .flat_map(|opened| &opened.labels)
            .any(|own| std::ptr::eq(own, label))
    }

    /// The instance that puts it in the stack.
    pub fn instance<'p>(&self, bundles: &'p Bundles) -> Option<&'p Instance> {
        self.instance.map(|index| &bundles.registry.instances[index])
    }

    /// Evaluates it with the stack's `evaluator`, and hands it to `work`. `None` if its condition is false.
    pub fn enter<'p, T>(
        &'p self,
        project: &'p Project,
        stack: &Stack,
        mut evaluator: Evaluator,
        work: impl FnOnce(Entered<'p, '_>) -> T,
    ) -> Result<Option<T>, Diagnostics> {
        let (bundles, block) = (&project.bundles, &*self.block);
        let instance = self.instance(bundles);
        if let Some(instance) = instance {
            evaluator.bind("bundle", instance.variable.clone());
        }
        if !block.condition.as_ref().map_or(Ok(true), |expr| evaluator.evaluate_bool(expr, "condition"))? {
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
        let view = View { bundles, environment: id.as_deref(), home: &opened.address, stack: &stack.dir };
        let world = WithBundles(project.world(), &view);
        let mut evaluator: Evaluator = evaluator;
        evaluator.enter_world(&world);

        let interface = &*opened.interface;
        let namespaces = bundles.library.schemas(project, interface, &opened.address, &mut evaluator)?;
        let (user, object) = (&block.name, block.object.as_ref());
        let supply = Supply { variable: "component", user, object, block: &block.inputs, interface };
        let mut fields = vec![("environment", environment.unwrap_or_else(Environments::none))];
        let origins = supply.bind(&mut fields, &namespaces, &mut evaluator)?.origins;
        let inputs = interface.inputs.iter().zip(origins);
        let inputs =
            inputs.filter_map(|(input, origin)| Some((&input.name.text, supply.expression(input, origin)?)));
        let templates = opened.labels.iter().zip(templates_of(&opened.definitions)).collect();
        Ok(Some(work(Entered { evaluator, templates, inputs: inputs.collect() })))
    }

    fn open(&self, project: &Project, evaluator: &mut Evaluator) -> Result<Opened, Diagnostics> {
        let (bundles, source) = (&project.bundles, &self.block.source);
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
        Ok(Opened { address, definitions, interface, labels })
    }
}

fn templates_of(definitions: &Definitions) -> impl Iterator<Item = &Template> {
    definitions.files.iter().flat_map(|file| &file.templates).filter(|template| !template.is_root)
}
