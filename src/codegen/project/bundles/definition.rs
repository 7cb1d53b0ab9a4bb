//! The `define` blocks of a directory.

use std::sync::Arc;

use super::blocks::{ComponentBlock, name_of};
use super::merge::each_named;
use super::types::Shape;
use crate::base::diagnostic::{Diagnostics, Span};
use crate::codegen::project::schema::{CONFIG_FILE, Reader};
use crate::codegen::project::{ConfigFile, Reference, definitions};
use crate::language::eval::Lets;
use crate::language::syntax::{Block, Expr, Name};

pub(super) const STACK_LISTS: [&str; 6] = ["tags", "after", "before", "wants", "wanted_by", "watch"];

#[derive(Default)]
pub(super) struct Definitions {
    pub bundle: Option<Arc<BundleDefinition>>,
    pub component: Option<Arc<Interface>>,
    pub schemas: Vec<(Name, Shape)>,
    /// With a component's templates.
    pub files: Vec<Arc<ConfigFile>>,
}

/// What bundles and components have in common.
pub(super) struct Interface {
    pub span: Span,
    pub class: Option<Expr>,
    /// Sorted by name.
    pub inputs: Vec<Input>,
    /// The namespace and source of each `uses schemas` block.
    pub uses: Vec<(Name, Expr)>,
}

pub(super) struct Input {
    pub name: Reference,
    pub shape: Shape,
    pub default: Option<Expr>,
}

pub(super) struct BundleDefinition {
    pub interface: Interface,
    pub alias: Option<Expr>,
    pub lets: Lets,
    pub exports: Vec<(Name, Expr)>,
    pub needs_environment: Option<Expr>,
    pub stacks: Vec<StackDefinition>,
}

pub(super) struct StackDefinition {
    pub condition: Option<Expr>,
    pub metadata: StackMetadata,
    pub components: Vec<Arc<ComponentBlock>>,
}

pub(super) struct StackMetadata {
    pub path: Expr,
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    /// In the order of [`STACK_LISTS`].
    pub lists: [Option<Expr>; 6],
}

impl Definitions {
    pub fn read(block: Block, files: Vec<Arc<ConfigFile>>) -> Result<Self, Diagnostics> {
        let mut reader = Reader::at_top(block, &CONFIG_FILE)?;
        let bundle = reader.each("bundle", BundleDefinition::read).pop().map(Arc::new);
        let component = reader.each("component", |mut reader| {
            let interface = Interface::read(&mut reader);
            reader.finish(Some(Arc::new(interface)))
        });
        let schemas = reader.named("schema", |mut reader| {
            let name = reader.block.kind.clone();
            let shape = Shape::read(&mut reader);
            reader.finish(Some((name, shape)))
        });
        reader.finish(Some(Self { bundle, component: component.into_iter().next(), schemas, files }))
    }
}

impl Interface {
    fn read(reader: &mut Reader) -> Self {
        let mut class = reader.each("metadata", |mut reader| {
            let [class, ..] = ["class", "name", "version"].map(|name| reader.attribute(name));
            reader.finish(class)
        });
        let inputs = reader.named("input", |mut reader| {
            let name = name_of(&reader.block);
            let (shape, default) = (Shape::read(&mut reader), reader.attribute("default"));
            reader.finish(Some(Input { name, shape, default }))
        });
        let uses = reader.each("uses", |mut reader| {
            let schemas = reader.named("schemas", |mut reader| {
                let namespace = reader.block.kind.clone();
                let source = reader.attribute("source");
                reader.finish(source.map(|source| (namespace, source)))
            });
            reader.finish(Some(schemas))
        });
        let (span, uses) = (reader.block.kind_span.clone(), uses.into_iter().flatten().collect());
        Self { span, class: class.pop(), inputs, uses }
    }

    pub fn position(&self, input: &str) -> Option<usize> {
        self.inputs.binary_search_by(|declared| (*declared.name.text).cmp(input)).ok()
    }
}

impl BundleDefinition {
    fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        let (interface, alias) = (Interface::read(&mut reader), reader.attribute("alias"));
        let lets = definitions::lets(&mut reader);
        let exports = reader.named("export", |mut reader| {
            let name = reader.block.kind.clone();
            let value = reader.attribute("value");
            reader.finish(value.map(|value| (name, value)))
        });
        let mut required = reader.each("environments", |mut reader| {
            let required = reader.attribute("required");
            reader.finish(Some(required))
        });
        let stacks = reader.each("stack", |group| each_named(group, StackDefinition::read)).pop();
        let (needs_environment, stacks) = (required.pop().flatten(), stacks.unwrap_or_default());
        reader.finish(Some(Self { interface, alias, lets, exports, needs_environment, stacks }))
    }
}

impl StackDefinition {
    fn read(mut reader: Reader) -> Result<Self, Diagnostics> {
        let mut metadata = reader.each("metadata", |mut reader| {
            let path = reader.attribute("path");
            let [name, description] = ["name", "description"].map(|name| reader.attribute(name));
            let lists = STACK_LISTS.map(|name| reader.attribute(name));
            reader.finish(path.map(|path| StackMetadata { path, name, description, lists }))
        });
        if metadata.is_empty() && reader.errors.is_empty() {
            reader
                .reject(format!("the stack `{}` needs a `metadata` block with a `path`", reader.block.kind));
        }
        let condition = reader.attribute("condition");
        let components = reader.named("component", ComponentBlock::read);
        reader.finish(metadata.pop().map(|metadata| Self { condition, metadata, components }))
    }
}
