//! Reads the blocks that use definitions, `bundle` and `component`, and the `environment` blocks of the root.

use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::codegen::project::Reference;
use crate::codegen::project::schema::{BlockReader, CONFIG_FILE, repeated};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Attribute, Block, Expr, Name};
use crate::language::value::Value;

/// A `bundle` block or an instance file, not yet evaluated.
pub(super) struct InstanceBlock {
    pub name: Reference,
    pub source: Option<Expr>,
    pub uuid: Option<Expr>,
    /// The attribute `inputs`.
    pub object: Option<Expr>,
    /// One variant for each `environment` block, or else a single one with no environment.
    pub variants: Vec<InstanceVariant>,
}

/// The settings of an instance for one environment.
pub(super) struct InstanceVariant {
    pub environment: Option<Reference>,
    /// A `source` that wins over the instance's own.
    pub source: Option<Expr>,
    /// The `inputs` block.
    pub inputs: Vec<Attribute>,
}

/// A `component` block, not yet evaluated.
pub(super) struct ComponentBlock {
    pub name: Reference,
    pub source: Expr,
    pub condition: Option<Expr>,
    pub environment: Option<Expr>,
    /// The attribute `inputs`.
    pub object: Option<Expr>,
    /// The `inputs` block.
    pub inputs: Vec<Attribute>,
}

/// The name of a merged block. Merging has turned its label into its kind.
pub(super) fn name_of(block: &Block) -> Reference {
    Reference { text: block.kind.clone(), span: block.kind_span.clone() }
}

/// Takes the attributes of the `inputs` block.
fn inputs_block(reader: &mut BlockReader) -> Vec<Attribute> {
    let blocks = reader.each("inputs", |mut reader| {
        let attributes = reader.all_attributes();
        reader.finish(Some(attributes))
    });
    blocks.into_iter().flatten().collect()
}

impl InstanceBlock {
    /// Reads a merged `bundle` block, and checks that each of its environments has a `source`.
    pub fn read(mut reader: BlockReader) -> Result<Arc<Self>, Diagnostics> {
        let name = name_of(&reader.block);
        let source = reader.attribute("source");
        let uuid = reader.attribute("uuid");
        let object = reader.attribute("inputs");
        let inputs = inputs_block(&mut reader);
        let mut variants = reader.named("environment", |mut reader| {
            let environment = Some(name_of(&reader.block));
            let source = reader.attribute("source");
            let inputs = inputs_block(&mut reader);
            reader.finish(Some(InstanceVariant { environment, source, inputs }))
        });
        if variants.is_empty() {
            variants.push(InstanceVariant { environment: None, source: None, inputs });
        } else if let Some(dropped) = inputs.first() {
            let error =
                Diagnostic::error("an instance with environments cannot have an `inputs` block of its own");
            let error = error.at(&dropped.name_span).note("Terramate would drop these inputs");
            reader.errors.push(error.hint("write `inputs = { ... }`, which all environments share"));
        }
        if source.is_none() && variants.iter().any(|variant| variant.source.is_none()) {
            reader.reject(format!("the instance `{}` needs a `source`", name.text));
        }
        reader.finish(Some(Arc::new(Self { name, source, uuid, object, variants })))
    }
}

impl ComponentBlock {
    pub fn read(mut reader: BlockReader) -> Result<Arc<Self>, Diagnostics> {
        let name = name_of(&reader.block);
        let source = reader.attribute("source");
        let condition = reader.attribute("condition");
        let environment = reader.attribute("environment");
        let object = reader.attribute("inputs");
        let inputs = inputs_block(&mut reader);
        reader.finish(
            source.map(|source| Arc::new(Self { name, source, condition, environment, object, inputs })),
        )
    }
}

/// The project's environments, each with the value that expressions see.
#[derive(Default)]
pub(super) struct Environments(Vec<(Reference, Value)>);

impl Environments {
    /// Evaluates and adds an `environment` block.
    pub fn add(&mut self, block: Block, evaluator: &mut Evaluator) -> Result<(), Diagnostics> {
        let mut reader = BlockReader::at_top(block, &CONFIG_FILE)?;
        let id = reader.attribute("id");
        let name = reader.attribute("name");
        let description = reader.attribute("description");
        let promote_from = reader.attribute("promote_from");
        let mut evaluate = |expr: Option<Expr>, attribute: &str| {
            let expr = expr?;
            let text = reader.errors.keep(evaluator.evaluate_string(&expr, attribute))?;
            Some(Reference { text, span: expr.span })
        };
        let id = evaluate(id, "id");
        let name = evaluate(name, "name");
        let description = evaluate(description, "description");
        let promote_from = evaluate(promote_from, "promote_from");
        let or_empty =
            |given: &Option<Reference>| Value::from(given.as_ref().map_or("", |given| &given.text));
        let value = Value::object([
            ("id", or_empty(&id)),
            ("name", or_empty(&name)),
            ("description", or_empty(&description)),
            ("promote_from", or_empty(&promote_from)),
            ("available", true.into()),
        ]);
        let id = reader.finish(id)?;
        if let Some((first, _)) = self.0.iter().find(|(known, _)| known.text == id.text) {
            return Err(repeated(&format!("the environment `{}`", id.text), &id.span, &first.span).into());
        }
        if let Some(earlier) = promote_from.filter(|earlier| !earlier.text.is_empty()) {
            self.get(&earlier.text, &earlier.span).map_err(|error| error.note("it must be defined first"))?;
        }
        self.0.push((id, value));
        Ok(())
    }

    /// The value of the environment `id`, or an error at `span` if there is none.
    pub fn get(&self, id: &Name, span: &Span) -> Result<Value, Diagnostic> {
        let found = self.0.iter().find(|(known, _)| known.text == *id);
        found.map(|(_, value)| value.clone()).ok_or_else(|| {
            Diagnostic::error(format!("there is no environment `{id}`"))
                .at(span)
                .hint("add an `environment` block at the project's root")
                .suggest(id, self.0.iter().map(|(known, _)| &*known.text))
        })
    }

    /// The value of `environment` for an instance or component that is in none.
    pub fn none() -> Value {
        Value::object([("available", false.into())])
    }
}
