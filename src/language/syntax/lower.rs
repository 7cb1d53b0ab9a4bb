//! Turns hcl-edit's tree of the mask into terrace's tree of the source. The structure comes from hcl-edit, and every
//! name and literal from the source bytes at the same offsets.

use std::ops::Range;
use std::sync::Arc;

use hcl::edit::expr::{self as edit, BinaryOperator, Expression, TraversalOperator, UnaryOperator};
use hcl::edit::structure::{self, BlockLabel, Structure};
use hcl::edit::{Decorated, Ident};

use super::scan::{Token, TokenKind};
use super::template::Indent;
use super::{Attribute, BinaryOp, Block, Body, Call, Expr, ExprKind, For, Label, Name, Step, UnaryOp};
use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::language::value::{Number, Value};

/// The limit on splats within splats and directives within directives, which hcl-edit's own limit does not see.
const MAX_HIDDEN_NESTING: usize = 64;

/// The state of lowering one source. `template.rs` has the methods for templates.
pub(super) struct Lowering<'a> {
    pub source: &'a Arc<Source>,
    pub tokens: &'a [Token<'a>],
    mask: &'a str,
    /// How many bytes were put in front of the mask.
    shift: usize,
    /// The current depth towards [`MAX_HIDDEN_NESTING`].
    hidden_nesting: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(source: &'a Arc<Source>, tokens: &'a [Token<'a>], mask: &'a str, shift: usize) -> Self {
        Self { source, tokens, mask, shift, hidden_nesting: 0 }
    }

    /// Converts hcl-edit's body to terrace's.
    pub fn body(&mut self, body: &structure::Body) -> Result<Body> {
        let attribute_count = body.attributes().count();
        let mut lowered = Body {
            attributes: Vec::with_capacity(attribute_count),
            blocks: Vec::with_capacity(body.len() - attribute_count),
        };
        for structure in body.iter() {
            match structure {
                Structure::Attribute(attribute) => lowered.attributes.push(self.attribute(attribute)?),
                Structure::Block(block) => lowered.blocks.push(self.block(block)?),
            }
        }
        Ok(lowered)
    }

    /// Lowers an expression or template that was parsed inside added brackets.
    pub fn bracketed(&mut self, parsed: &Expression) -> Result<Expr> {
        let source_span = Span::new(self.source, 0..self.source.text.len());
        match parsed {
            Expression::Parenthesis(parenthesis) => self.expression(parenthesis.inner()),
            Expression::Array(embedded) => self.template(0, embedded, Indent::Keep, source_span),
            _ => Err(Diagnostic::error("expected one expression").at(&source_span)),
        }
    }

    /// Converts an attribute. Fails if its value goes on after the end of the line.
    fn attribute(&mut self, attribute: &structure::Attribute) -> Result<Attribute> {
        // After a tuple or a call, hcl-edit lets an expression go on past the end of its line.
        let value = self.range(&attribute.value);
        if let Some(line_break) = memchr::memchr(b'\n', &self.mask.as_bytes()[value.clone()]) {
            let line_end = Span::new(self.source, value.start + line_break..value.start + line_break);
            let error =
                Diagnostic::error("an attribute cannot go on after the end of its line").at(&line_end);
            return Err(error.hint("put the expression in parentheses"));
        }
        let name_span = self.span(&attribute.key);
        Ok(Attribute { name: name_span.text().into(), name_span, value: self.expression(&attribute.value)? })
    }

    /// Converts a block, and reads its labels from the source.
    fn block(&mut self, block: &structure::Block) -> Result<Block> {
        let labels = block.labels.iter().map(|label| {
            let span = self.span(label);
            let text = match label {
                BlockLabel::Ident(_) => span.text().into(),
                BlockLabel::String(_) => self.plain_string(&span)?,
            };
            Ok(Label { text, span })
        });
        Ok(Block {
            kind: self.name(&block.ident).into(),
            kind_span: self.span(&block.ident),
            labels: labels.collect::<Result<_>>()?,
            body: self.body(&block.body)?,
            span: self.span(block),
        })
    }

    /// Converts an expression. Names and literals are read from the source, since hcl-edit saw only the mask.
    pub fn expression(&mut self, expression: &Expression) -> Result<Expr> {
        let span = self.span(expression);
        let kind = match expression {
            Expression::Null(_) => ExprKind::Literal(Value::NULL),
            Expression::Bool(flag) => ExprKind::Literal(Value::Bool(**flag)),
            Expression::Number(_) => return self.signed_number(span, Vec::new()),
            Expression::Array(items) => return self.masked_tuple(items, span),
            Expression::Variable(_) => ExprKind::Variable(span.text().into()),
            Expression::Parenthesis(inner) => {
                ExprKind::Parenthesized(Box::new(self.expression(inner.inner())?))
            }
            Expression::Traversal(traversal) => return self.traversal(traversal, span),
            Expression::FuncCall(call) => ExprKind::Call(Box::new(self.call(call)?)),
            Expression::ForExpr(each) => ExprKind::For(Box::new(self.for_loop(each)?)),
            Expression::UnaryOp(unary) => {
                let operator = if *unary.operator.value() == UnaryOperator::Neg {
                    UnaryOp::Negate
                } else {
                    UnaryOp::Not
                };
                ExprKind::Unary(operator, Box::new(self.expression(&unary.expr)?))
            }
            Expression::BinaryOp(binary) => {
                let operands = [self.expression(&binary.lhs_expr)?, self.expression(&binary.rhs_expr)?];
                ExprKind::Binary(binary_op(*binary.operator.value()), Box::new(operands))
            }
            Expression::Conditional(parts) => ExprKind::Conditional(Box::new([
                self.expression(&parts.cond_expr)?,
                self.expression(&parts.true_expr)?,
                self.expression(&parts.false_expr)?,
            ])),
            Expression::String(_)
            | Expression::Object(_)
            | Expression::StringTemplate(_)
            | Expression::HeredocTemplate(_) => {
                return Err(Diagnostic::error("expected an expression").at(&span));
            }
        };
        Ok(Expr { kind, span })
    }

    /// Lowers a tuple of the mask, which is a tuple, an object or a template in the source.
    fn masked_tuple(&mut self, items: &edit::Array, span: Span) -> Result<Expr> {
        let kind = match span.text().as_bytes() {
            [b'[', ..] => {
                if items.is_empty() && items.trailing_comma() {
                    return Err(Diagnostic::error("expected an expression before the comma").at(&span));
                }
                ExprKind::Tuple(self.expressions(items.len(), items.iter())?)
            }
            [b'{', ..] => {
                let mut pairs = Vec::with_capacity(items.len() / 2);
                let mut items = items.iter();
                while let (Some(key), Some(value)) = (items.next(), items.next()) {
                    pairs.push((self.expression(key)?, self.expression(value)?));
                }
                ExprKind::Object(pairs)
            }
            [b'"', ..] if items.is_empty() && !span.text().contains("%{") => {
                ExprKind::String(self.plain_string(&span)?)
            }
            text => {
                let indent = if text.starts_with(b"<<-") { Indent::Remove } else { Indent::Keep };
                let first = self.token_at(span.range().start) + 1;
                return self.template(first, items, indent, span);
            }
        };
        Ok(Expr { kind, span })
    }

    fn expressions<'e>(
        &mut self,
        count: usize,
        items: impl Iterator<Item = &'e Expression>,
    ) -> Result<Vec<Expr>> {
        let mut lowered = Vec::with_capacity(count);
        for item in items {
            lowered.push(self.expression(item)?);
        }
        Ok(lowered)
    }

    /// Lowers a number with its sign and the `steps` after it. hcl-edit reads `-1` as one literal, but in HCL the minus
    /// applies last.
    fn signed_number(&self, span: Span, steps: Vec<Step>) -> Result<Expr> {
        let first = self.token_at(span.range().start);
        let digits = self.tokens[first..]
            .iter()
            .find(|token| token.kind == TokenKind::Number)
            .unwrap_or(&self.tokens[first]);
        let mut number = self.number(digits)?;
        if !steps.is_empty() {
            number = Expr { span: number.span.to(&span), kind: ExprKind::Traversal(Box::new(number), steps) };
        }
        let is_negated = self.tokens[first].kind == TokenKind::Minus;
        Ok(if is_negated {
            Expr { kind: ExprKind::Unary(UnaryOp::Negate, Box::new(number)), span }
        } else {
            number
        })
    }

    /// The literal for the number `token`.
    fn number(&self, token: &Token) -> Result<Expr> {
        let span = Span::new(self.source, token.range());
        let number = Number::parse(token.text).map_err(|cause| Diagnostic::error(cause.message).at(&span))?;
        Ok(Expr { kind: ExprKind::Literal(Value::Number(number)), span })
    }

    /// Converts an expression that is followed by attributes, indexes or splats.
    fn traversal(&mut self, traversal: &edit::Traversal, span: Span) -> Result<Expr> {
        let steps = self.steps(&traversal.operators)?;
        if traversal.expr.is_number() {
            return self.signed_number(span, steps);
        }
        Ok(Expr { kind: ExprKind::Traversal(Box::new(self.expression(&traversal.expr)?), steps), span })
    }

    /// Lowers the steps of a traversal. A `[*]` takes every later step as its own; a `.*` takes only those written with
    /// a dot.
    fn steps(&mut self, mut operators: &[Decorated<TraversalOperator>]) -> Result<Vec<Step>> {
        let mut steps = Vec::with_capacity(operators.len());
        while let [operator, rest @ ..] = operators {
            operators = rest;
            steps.push(match operator.value() {
                TraversalOperator::GetAttr(name) => {
                    let span = self.name_span(operator, name);
                    Step::Attribute(span.text().into(), span)
                }
                TraversalOperator::Index(key) => Step::Index(self.expression(key)?),
                TraversalOperator::LegacyIndex(_) => {
                    let digits = &self.tokens[self.token_at(self.range(operator).end - 1)];
                    Step::Index(self.number(digits)?)
                }
                TraversalOperator::FullSplat(_) => {
                    operators = &[];
                    Step::Splat(self.nested(&self.span(operator), |lowering| lowering.steps(rest))?)
                }
                TraversalOperator::AttrSplat(_) => {
                    let is_dotted = |next: &&Decorated<TraversalOperator>| {
                        matches!(
                            next.value(),
                            TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_)
                        )
                    };
                    let (inner, after) = rest.split_at(rest.iter().take_while(is_dotted).count());
                    operators = after;
                    if let Some(next) = operators
                        .first()
                        .filter(|next| matches!(next.value(), TraversalOperator::AttrSplat(_)))
                    {
                        return Err(Diagnostic::error("`.*` cannot follow `.*`")
                            .at(&self.span(next))
                            .hint("use `[*]`"));
                    }
                    Step::Splat(self.steps(inner)?)
                }
            });
        }
        Ok(steps)
    }

    /// The identifier as the source spells it, which the mask may not.
    fn name(&self, name: &Decorated<Ident>) -> &'a str {
        self.source.text.get(self.range(name)).unwrap_or_default()
    }

    /// The span of just the name in a `.name` step.
    fn name_span(&self, operator: &Decorated<TraversalOperator>, name: &Decorated<Ident>) -> Span {
        let end = self.range(operator).end;
        Span::new(self.source, end.saturating_sub(name.len())..end)
    }

    /// Converts a function call, whose name may have a namespace.
    fn call(&mut self, call: &edit::FuncCall) -> Result<Call> {
        let namespace = &call.name.namespace;
        let last = &call.name.name;
        let name: Name = match namespace.as_slice() {
            [] => self.name(last).into(),
            _ => namespace
                .iter()
                .chain([last])
                .map(|part| self.name(part))
                .collect::<Vec<_>>()
                .join("::")
                .into(),
        };
        Ok(Call {
            name,
            name_span: self.span(namespace.first().unwrap_or(last)).to(&self.span(last)),
            arguments: self.expressions(call.args.len(), call.args.iter())?,
            expands_last: call.args.expand_final(),
        })
    }

    /// Converts a `for` expression.
    fn for_loop(&mut self, each: &edit::ForExpr) -> Result<For> {
        let condition = each.cond.as_ref().map(|condition| self.expression(&condition.expr)).transpose()?;
        if let Some(condition) = &condition {
            // hcl-edit takes `iftrue` for `if true`.
            let first = &self.tokens[self.token_at(condition.span.range().start)];
            if first.range().start < condition.span.range().start {
                return Err(
                    Diagnostic::error(format!("expected `if`, found `{}`", first.text)).at(&condition.span)
                );
            }
        }
        Ok(For {
            key_name: each.intro.key_var.as_ref().map(|name| self.name(name).into()),
            value_name: self.name(&each.intro.value_var).into(),
            collection: self.expression(&each.intro.collection_expr)?,
            key: each.key_expr.as_ref().map(|key| self.expression(key)).transpose()?,
            value: self.expression(&each.value_expr)?,
            groups: each.grouping,
            condition,
            is_residual: false,
        })
    }

    /// Runs `lower` one level deeper, or fails at `span` if that passes [`MAX_HIDDEN_NESTING`].
    pub fn nested<T>(&mut self, span: &Span, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.hidden_nesting == MAX_HIDDEN_NESTING {
            let message = format!("this is nested too deeply: the limit is {MAX_HIDDEN_NESTING} levels");
            return Err(Diagnostic::error(message).at(span));
        }
        self.hidden_nesting += 1;
        let lowered = lower(self);
        self.hidden_nesting -= 1;
        lowered
    }

    /// The index of the token that holds `offset`, or else of the next one.
    pub fn token_at(&self, offset: usize) -> usize {
        self.tokens.partition_point(|token| token.range().end <= offset)
    }

    /// The bytes of the source that a node of hcl-edit's tree covers.
    fn range(&self, node: &impl hcl::edit::Span) -> Range<usize> {
        let range = node.span().unwrap_or_default();
        range.start.saturating_sub(self.shift)..range.end.saturating_sub(self.shift)
    }

    fn span(&self, node: &impl hcl::edit::Span) -> Span {
        Span::new(self.source, self.range(node))
    }
}

fn binary_op(operator: BinaryOperator) -> BinaryOp {
    match operator {
        BinaryOperator::Or => BinaryOp::Or,
        BinaryOperator::And => BinaryOp::And,
        BinaryOperator::Eq => BinaryOp::Equal,
        BinaryOperator::NotEq => BinaryOp::NotEqual,
        BinaryOperator::Less => BinaryOp::Less,
        BinaryOperator::LessEq => BinaryOp::LessOrEqual,
        BinaryOperator::Greater => BinaryOp::Greater,
        BinaryOperator::GreaterEq => BinaryOp::GreaterOrEqual,
        BinaryOperator::Plus => BinaryOp::Add,
        BinaryOperator::Minus => BinaryOp::Subtract,
        BinaryOperator::Mul => BinaryOp::Multiply,
        BinaryOperator::Div => BinaryOp::Divide,
        BinaryOperator::Mod => BinaryOp::Remainder,
    }
}
