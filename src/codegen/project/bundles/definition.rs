//! Reads the `define` blocks of a directory.

use std::sync::Arc;

use super::blocks::{ComponentBlock, name_of};
use super::merge::each_named;
use super::stack_lists::StackLists;
use super::types::InputType;
use crate::base::diagnostic::{Diagnostics, Span};
use crate::codegen::project::schema::{BlockReader, CONFIG_FILE};
use crate::codegen::project::{ConfigFile, Reference, definitions};
use crate::language::eval::Lets;
use crate::language::syntax::{Block, Expr, Name};

/// Everything that one directory defines: a bundle, a component and schemas.
#[derive(Default)]
pub(super) struct Definitions {
    pub bundle: Option<Arc<BundleDefinition>>,
    pub component: Option<Arc<Interface>>,
    pub schemas: Vec<(Name, InputType)>,
    /// The directory's configuration files, which hold a component's templates.
    pub files: Vec<Arc<ConfigFile>>,
}

/// The part of a definition that bundles and components have in common: its class, inputs and schemas.
pub(super) struct Interface {
    pub span: Span,
    pub class: Option<Expr>,
    /// The declared inputs, sorted by name.
    pub inputs: Vec<InputDeclaration>,
    /// The namespace and source of each `uses schemas` block.
    pub uses: Vec<(Name, Expr)>,
}

/// An `input` block of a definition.
pub(super) struct InputDeclaration {
    pub name: Reference,
    pub declared_type: InputType,
    pub default: Option<Expr>,
}

/// A `define bundle` block.
pub(super) struct BundleDefinition {
    pub interface: Interface,
    pub alias: Option<Expr>,
    pub lets: Lets,
    pub exports: Vec<(Name, Expr)>,
    /// The expression of `environments.required`.
    pub needs_environment: Option<Expr>,
    pub stacks: Vec<StackDefinition>,
}

/// A `stack` block of a bundle.
pub(super) struct StackDefinition {
    pub condition: Option<Expr>,
    pub metadata: StackMetadata,
    pub components: Vec<Arc<ComponentBlock>>,
}

/// The `metadata` block of a bundle's stack.
pub(super) struct StackMetadata {
    pub path: Expr,
    pub name: Option<Expr>,
    pub description: Option<Expr>,
    pub lists: StackLists<Option<Expr>>,
}

impl Definitions {
    /// Reads `block`, the merged `define` block of the directory that has `files`.
    pub fn read(block: Block, files: Vec<Arc<ConfigFile>>) -> Result<Self, Diagnostics> {
        let mut reader = BlockReader::at_top(block, &CONFIG_FILE)?;
        let bundle = reader.each("bundle", BundleDefinition::read).pop().map(Arc::new);
        let component = reader.each("component", |mut reader| {
            let interface = Interface::read(&mut reader);
            reader.finish(Some(Arc::new(interface)))
        });
        let schemas = reader.named("schema", |mut reader| {
            let name = reader.block.kind.clone();
            let declared_type = InputType::read(&mut reader);
            reader.finish(Some((name, declared_type)))
        });
        reader.finish(Some(Self { bundle, component: component.into_iter().next(), schemas, files }))
    }
}

impl Interface {
    /// Takes the `metadata`, `input` and `uses` blocks out of a `define bundle` or `define component` block.
    fn read(reader: &mut BlockReader) -> Self {
        let mut class = reader.each("metadata", |mut reader| {
            let class = reader.attribute("class");
            // These two are required, although nothing uses them.
            reader.attribute("name");
            reader.attribute("version");
            reader.finish(class)
        });
        let inputs = reader.named("input", |mut reader| {
            let name = name_of(&reader.block);
            let declared_type = InputType::read(&mut reader);
            let default = reader.attribute("default");
            reader.finish(Some(InputDeclaration { name, declared_type, default }))
        });
        let uses = reader.each("uses", |mut reader| {
            let schemas = reader.named("schemas", |mut reader| {
                let namespace = reader.block.kind.clone();
                let source = reader.attribute("source");
                reader.finish(source.map(|source| (namespace, source)))
            });
            reader.finish(Some(schemas))
        });
        let span = reader.block.kind_span.clone();
        let uses = uses.into_iter().flatten().collect();
        Self { span, class: class.pop(), inputs, uses }
    }

    /// The index in `inputs` of the input with this name.
    pub fn position(&self, input: &str) -> Option<usize> {
        self.inputs.binary_search_by(|declared| (*declared.name.text).cmp(input)).ok()
    }
}

impl BundleDefinition {
    fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let interface = Interface::read(&mut reader);
        let alias = reader.attribute("alias");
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
        let needs_environment = required.pop().flatten();
        let stacks = stacks.unwrap_or_default();
        reader.finish(Some(Self { interface, alias, lets, exports, needs_environment, stacks }))
    }
}

impl StackDefinition {
    fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let mut metadata = reader.each("metadata", |mut reader| {
            let path = reader.attribute("path");
            let name = reader.attribute("name");
            let description = reader.attribute("description");
            let lists = StackLists::from_names(|name| reader.attribute(name));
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
