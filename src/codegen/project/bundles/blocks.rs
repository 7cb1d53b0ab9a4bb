//! The blocks that use definitions: `bundle` and `component`, and the `environment` blocks of the root.

use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::codegen::project::Reference;
use crate::codegen::project::schema::{CONFIG_FILE, Reader, repeated};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Attribute, Block, Expr, Name};
use crate::language::value::Value;

pub(super) struct InstanceBlock {
    pub name: Reference,
    pub source: Option<Expr>,
    pub uuid: Option<Expr>,
    /// The attribute `inputs`.
    pub object: Option<Expr>,
    /// One for each environment, or else one with none.
    pub variants: Vec<Variant>,
}

pub(super) struct Variant {
    pub environment: Option<Reference>,
    pub source: Option<Expr>,
    /// The `inputs` block.
    pub inputs: Vec<Attribute>,
}

pub(super) struct ComponentBlock {
    pub name: Reference,
    pub source: Expr,
    pub condition: Option<Expr>,
    pub environment: Option<Expr>,
    pub object: Option<Expr>,
    pub inputs: Vec<Attribute>,
}

pub(super) fn name_of(block: &Block) -> Reference {
    Reference { text: block.kind.clone(), span: block.kind_span.clone() }
}

fn inputs_block(reader: &mut Reader) -> Vec<Attribute> {
    let blocks = reader.each("inputs", |mut reader| {
        let attributes = reader.all_attributes();
        reader.finish(Some(attributes))
    });
    blocks.into_iter().flatten().collect()
}

impl InstanceBlock {
    pub fn read(mut reader: Reader) -> Result<Arc<Self>, Diagnostics> {
        let name = name_of(&reader.block);
        let [source, uuid, object] = ["source", "uuid", "inputs"].map(|name| reader.attribute(name));
        let inputs = inputs_block(&mut reader);
        let mut variants = reader.named("environment", |mut reader| {
            let environment = Some(name_of(&reader.block));
            let (source, inputs) = (reader.attribute("source"), inputs_block(&mut reader));
            reader.finish(Some(Variant { environment, source, inputs }))
        });
        if variants.is_empty() {
            variants.push(Variant { environment: None, source: None, inputs });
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
    pub fn read(mut reader: Reader) -> Result<Arc<Self>, Diagnostics> {
        let name = name_of(&reader.block);
        let source = reader.attribute("source");
        let [condition, environment, object] =
            ["condition", "environment", "inputs"].map(|name| reader.attribute(name));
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
    pub fn add(&mut self, block: Block, evaluator: &mut Evaluator) -> Result<(), Diagnostics> {
        let mut reader = Reader::at_top(block, &CONFIG_FILE)?;
        let given = [
            ("id", reader.attribute("id")),
            ("name", reader.attribute("name")),
            ("description", reader.attribute("description")),
            ("promote_from", reader.attribute("promote_from")),
        ];
        let texts = given.map(|(name, expr)| {
            let text = reader.errors.keep(evaluator.evaluate_string(expr.as_ref()?, name))?;
            Some(Reference { text, span: expr?.span })
        });
        let fields = ["id", "name", "description", "promote_from"]
            .into_iter()
            .zip(texts.iter().map(|text| text.as_ref().map_or("", |text| &text.text).into()));
        let value = Value::object(fields.chain([("available", true.into())]));
        let [id, _, _, earlier] = texts;
        let id = reader.finish(id)?;
        if let Some((first, _)) = self.0.iter().find(|(known, _)| known.text == id.text) {
            return Err(repeated(&format!("the environment `{}`", id.text), &id.span, &first.span).into());
        }
        if let Some(earlier) = earlier.filter(|earlier| !earlier.text.is_empty()) {
            self.get(&earlier.text, &earlier.span).map_err(|error| error.note("it must be defined first"))?;
        }
        self.0.push((id, value));
        Ok(())
    }

    pub fn get(&self, id: &Name, span: &Span) -> Result<Value, Diagnostic> {
        let found = self.0.iter().find(|(known, _)| known.text == *id);
        found.map(|(_, value)| value.clone()).ok_or_else(|| {
            Diagnostic::error(format!("there is no environment `{id}`"))
                .at(span)
                .hint("add an `environment` block at the project's root")
                .suggest(id, self.0.iter().map(|(known, _)| &*known.text))
        })
    }

    pub fn none() -> Value {
        Value::object([("available", false.into())])
    }
}
