//! Expands `tm_dynamic` into blocks whose number, labels and attributes are computed.

use rustc_hash::FxHashMap;

use super::body::BodyWriter;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::codegen::project::schema::DYNAMIC;
use crate::language::eval::At;
use crate::language::syntax::{self, Block, Expr, ExprKind, Name};
use crate::language::value::{Value, limits};

/// The steps of evaluation that writing one block counts as, so that nested loops reach the limit on work in good time.
const STEPS_FOR_A_BLOCK: u64 = 30;

/// The attributes and content of a `tm_dynamic` block, not yet evaluated.
struct DynamicBlock<'b> {
    /// The type of the blocks to write, which is the label.
    kind: &'b Name,
    attributes: Option<&'b Expr>,
    condition: Option<&'b Expr>,
    for_each: Option<&'b Expr>,
    iterator: Option<&'b Expr>,
    labels: Option<&'b Expr>,
    content: Option<&'b Block>,
}

impl<'b> DynamicBlock<'b> {
    /// Takes `block` apart, and checks it against the schema.
    fn read(block: &'b Block) -> Result<Self> {
        let [label] = &block.labels[..] else {
            return Err(Diagnostic::error("`tm_dynamic` needs one label: the type of the blocks")
                .at(&block.kind_span));
        };
        if let Some(unknown) =
            block.body.attributes.iter().find(|attribute| DYNAMIC.attribute(&attribute.name).is_none())
        {
            let error = Diagnostic::error(format!("`tm_dynamic` has no attribute `{}`", unknown.name));
            return Err(error.at(&unknown.name_span).suggest(&unknown.name, DYNAMIC.names()));
        }
        let content = match &block.body.blocks[..] {
            [] => None,
            [content] if &*content.kind == "content" => Some(content),
            [.., last] => {
                return Err(
                    Diagnostic::error("`tm_dynamic` can hold only one block, `content`").at(&last.kind_span)
                );
            }
        };
        let expression = |name| block.body.attribute(name).map(|attribute| &attribute.value);
        let attributes = expression("attributes");
        if content.is_none() && attributes.is_none() {
            return Err(Diagnostic::error("`tm_dynamic` needs `attributes` or a `content` block")
                .at(&block.kind_span));
        }
        Ok(Self {
            kind: &label.text,
            attributes,
            condition: expression("condition"),
            for_each: expression("for_each"),
            iterator: expression("iterator"),
            labels: expression("labels"),
            content,
        })
    }

    /// The name of the loop's variable: `iterator`, or else the label.
    fn iterator_name(&self) -> Result<&'b Name> {
        match self.iterator {
            None => Ok(self.kind),
            Some(Expr { kind: ExprKind::Variable(name), .. }) => Ok(name),
            Some(other) => Err(Diagnostic::error("`iterator` must be a bare name").at(&other.span)),
        }
    }
}

impl BodyWriter<'_, '_> {
    /// Writes the blocks that the `tm_dynamic` in `block` stands for: none, one, or one for each element of `for_each`.
    pub(super) fn dynamic_blocks(&mut self, block: &Block) -> Result<()> {
        let dynamic = DynamicBlock::read(block)?;
        if let Some(condition) = dynamic.condition
            && !self.evaluator.evaluate_bool(condition, "condition")?
        {
            return Ok(());
        }
        let Some(for_each) = dynamic.for_each else {
            return match dynamic.iterator {
                Some(iterator) => Err(Diagnostic::error("`iterator` needs `for_each`").at(&iterator.span)),
                None => self.dynamic_block(&dynamic, block),
            };
        };
        let collection = self.evaluator.evaluate(for_each)?;
        let not_iterable = || {
            Diagnostic::error(format!("`for_each` must be a collection, but is {}", collection.kind()))
                .at(&for_each.span)
        };
        let iterator = dynamic.iterator_name()?;
        let earlier_errors = self.errors.len();
        for (index, (key, value)) in collection.iter().ok_or_else(not_iterable)?.enumerate() {
            if index > 0 && self.layout.is_some() {
                self.text.push('\n');
            }
            let outer = self.evaluator.mark();
            self.evaluator.bind(
                iterator.clone(),
                Value::object_from_sorted(vec![("key".into(), key), ("value".into(), value.clone())]),
            );
            let written = self.dynamic_block(&dynamic, block);
            self.evaluator.unbind_since(outer);
            written?;
            if self.errors.len() > earlier_errors {
                break;
            }
        }
        Ok(())
    }

    /// Writes one block, with the loop's variable already bound.
    fn dynamic_block(&mut self, dynamic: &DynamicBlock, block: &Block) -> Result<()> {
        self.evaluator.spend(STEPS_FOR_A_BLOCK, &block.kind_span)?;
        if !syntax::is_identifier(dynamic.kind) {
            return Err(Diagnostic::error(format!("{:?} is not a valid block type", dynamic.kind))
                .at(&block.labels[0].span));
        }
        let labels =
            dynamic.labels.map(|labels| self.evaluator.evaluate_strings(labels, "labels")).transpose()?;
        self.open_block(dynamic.kind, labels.iter().flatten().map(|label| &**label));
        limits::check_weight(self.text.len()).at(&block.kind_span)?;
        let attributes =
            dynamic.attributes.map(|attributes| self.dynamic_attributes(attributes)).transpose()?;
        for (name, value) in attributes.iter().flatten() {
            if !syntax::is_identifier(name) {
                return Err(
                    Diagnostic::error(format!("{name:?} is not a valid attribute name")).at(&value.span)
                );
            }
            if let Some(again) = dynamic.content.and_then(|content| content.body.attribute(name)) {
                let error =
                    Diagnostic::error(format!("`{name}` is set both in `content` and by `attributes`"));
                return Err(error.at(&again.name_span).related(&value.span, "also set here"));
            }
            self.assignment(name, value)?;
        }
        if let Some(content) = dynamic.content {
            self.body(&content.body, &content.span);
        }
        self.text.push_str("}\n");
        Ok(())
    }

    /// The names and values that the `attributes` expression gives. They are sorted by name if all values are known,
    /// and otherwise in the order written.
    fn dynamic_attributes(&mut self, expr: &Expr) -> Result<Vec<(Name, Expr)>> {
        let literal =
            |value: &Value| Expr { kind: ExprKind::Literal(value.clone()), span: expr.span.clone() };
        let items = match self.evaluator.evaluate_partially(expr)?.kind {
            ExprKind::Literal(Value::Object(fields) | Value::Map(fields)) => {
                return Ok(fields.iter().map(|(name, value)| (name.clone(), literal(value))).collect());
            }
            ExprKind::Object(items) => items,
            _ => {
                return Err(
                    Diagnostic::error("`attributes` must be an object whose keys are known").at(&expr.span)
                );
            }
        };
        let mut attributes = Vec::with_capacity(items.len());
        let mut positions = FxHashMap::default();
        for (key, value) in items {
            let name = match key.keyword() {
                Some(name) => name.into(),
                None => self.evaluator.evaluate_string(&key, "the key")?,
            };
            let attribute = (name.clone(), self.evaluator.evaluate_partially(&value)?);
            let position = *positions.entry(name).or_insert(attributes.len());
            match attributes.get_mut(position) {
                Some(earlier) => *earlier = attribute,
                None => attributes.push(attribute),
            }
        }
        Ok(attributes)
    }
}
