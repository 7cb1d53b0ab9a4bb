//! Evaluates an expression in full. Literals, templates, constructors and operators are handled here.

use std::cmp::Ordering;
use std::fmt::Write;

use super::{At, Evaluator, WeightTracker};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{BinaryOp, Expr, ExprKind, Name, Step, UnaryOp};
use crate::language::value::{Value, limits};

/// How deeply expressions may nest. Only template files that include each other can reach this.
const MAX_DEPTH: usize = 600;

/// How much of a value can be compared, or have its type worked out, in the time of one step.
pub(super) const BYTES_PER_STEP: u64 = 128;

impl Evaluator<'_> {
    /// The value of `expr`, with the variables that are bound now.
    pub fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        self.spend(1, &expr.span)?;
        if self.depth == MAX_DEPTH {
            let message = format!("evaluation is nested too deeply: the limit is {MAX_DEPTH} levels");
            return Err(Diagnostic::error(message).at(&expr.span).fatal_if(true));
        }
        self.depth += 1;
        let value = match &expr.kind {
            ExprKind::Literal(value) => Ok(value.clone()),
            ExprKind::String(text) => Ok(Value::String(text.clone())),
            ExprKind::Template(parts) => self.template(parts, &expr.span),
            ExprKind::Wrapped(inner) | ExprKind::Parenthesized(inner) => self.evaluate(inner),
            ExprKind::TemplateFor(each) => self.template_loop(each, &expr.span),
            ExprKind::Variable(_) => self.traverse(expr, &[]),
            ExprKind::Traversal(base, steps) => self.traverse(base, steps),
            ExprKind::Call(call) => self.call(call, &expr.span),
            ExprKind::Tuple(items) => self.evaluate_all(items, &expr.span).map(Value::tuple),
            ExprKind::Object(items) => self.object(items, &expr.span),
            ExprKind::For(each) => self.for_loop(each, &expr.span),
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand),
            ExprKind::Binary(operator, operands) => self.binary(*operator, operands, &expr.span),
            ExprKind::Conditional(parts) => self.conditional(parts, &expr.span),
        };
        self.depth -= 1;
        value.or_else(|error| self.failure_as_value(error))
    }

    /// The values of `exprs`. Fails at `span` if they are too large together.
    pub(super) fn evaluate_all(&mut self, exprs: &[Expr], span: &Span) -> Result<Vec<Value>> {
        let mut weight = WeightTracker::default();
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            values.push(weight.add(self.evaluate(expr)?, span)?);
        }
        Ok(values)
    }

    /// Evaluates the `parts` of a string template, and joins them.
    fn template(&mut self, parts: &[Expr], span: &Span) -> Result<Value> {
        let mut text = String::with_capacity(64);
        for (position, part) in parts.iter().enumerate() {
            match &part.kind {
                ExprKind::Literal(value) => interpolate(&mut text, value, &part.span)?,
                _ => match self.evaluate(part)? {
                    value @ Value::Unknown(_) => {
                        return self.template_with_unknown(&text, value, &parts[position + 1..], span);
                    }
                    value => interpolate(&mut text, &value, &part.span)?,
                },
            }
        }
        self.spend(text.len() as u64 / 64, span)?;
        Ok(Value::string(text))
    }

    /// Evaluates an object constructor, whose `items` are pairs of a key and a value.
    fn object(&mut self, items: &[(Expr, Expr)], span: &Span) -> Result<Value> {
        if self.dialect.is_some() {
            return self.object_in_dialect(items, span);
        }
        let mut weight = WeightTracker::default();
        let mut entries = Vec::with_capacity(items.len());
        for (key, value) in items {
            entries.push((self.object_key(key)?, weight.add(self.evaluate(value)?, span)?));
        }
        Ok(Value::object(entries))
    }

    /// The name that a key in an object constructor stands for. A bare word is the name itself, and not a variable.
    pub(super) fn object_key(&mut self, key: &Expr) -> Result<Name> {
        let is_fixed = |step: &Step| {
            matches!(
                step,
                Step::Attribute(..)
                    | Step::Index(Expr { kind: ExprKind::Literal(_) | ExprKind::String(_), .. })
            )
        };
        match (key.as_reference(), key.keyword()) {
            (Some((name, [])), _) => Ok(name.clone()),
            (_, Some(keyword)) => Ok(keyword.into()),
            (Some((_, steps)), _) if steps.iter().all(is_fixed) => {
                Err(Diagnostic::error("this key is ambiguous")
                    .at(&key.span)
                    .hint("put it in parentheses to use its value, or in quotes to use it as a name"))
            }
            _ => self.evaluate(key)?.to_text().map_err(|error| error.within("invalid key")).at(&key.span),
        }
    }

    fn unary(&mut self, operator: UnaryOp, operand: &Expr) -> Result<Value> {
        let value = self.evaluate(operand)?;
        let operate = |value: &Value| {
            Ok(match operator {
                UnaryOp::Negate => value.to_number().at(&operand.span)?.neg().into(),
                UnaryOp::Not => Value::Bool(!value.to_bool().at(&operand.span)?),
            })
        };
        if value.is_unknown() {
            return self.operate_on_unknown(&[value], &operand.span, |known| operate(&known[0]));
        }
        operate(&value)
    }

    /// Evaluates a binary operation. Both sides are always evaluated: Terramate does not short-circuit `&&` and `||`.
    fn binary(&mut self, operator: BinaryOp, sides: &[Expr; 2], span: &Span) -> Result<Value> {
        let a = self.evaluate(&sides[0])?;
        let b = self.evaluate(&sides[1])?;
        if a.holds_unknown() || b.holds_unknown() {
            return self.operate_on_unknown(&[a, b], span, |known| {
                self.operate(operator, &known[0], &known[1], sides, span)
            });
        }
        self.operate(operator, &a, &b, sides, span)
    }

    /// Applies `operator` to the known values `a` and `b`. The expressions `left` and `right` give errors their spans.
    fn operate(
        &self,
        operator: BinaryOp,
        a: &Value,
        b: &Value,
        [left, right]: &[Expr; 2],
        span: &Span,
    ) -> Result<Value> {
        // A comparison ends with the smaller value, and a long string may have to be read as a number.
        let bytes_read = if matches!(operator, BinaryOp::Equal | BinaryOp::NotEqual) {
            a.weight().min(b.weight())
        } else {
            a.weight() + b.weight()
        };
        self.spend(bytes_read as u64 / BYTES_PER_STEP, span)?;
        let bools = || Ok((a.to_bool().at(&left.span)?, b.to_bool().at(&right.span)?));
        let numbers = || Ok((a.to_number().at(&left.span)?, b.to_number().at(&right.span)?));
        match operator {
            BinaryOp::Equal => Ok(a.equals(b).into()),
            BinaryOp::NotEqual => Ok((!a.equals(b)).into()),
            BinaryOp::And => bools().map(|(a, b)| (a && b).into()),
            BinaryOp::Or => bools().map(|(a, b)| (a || b).into()),
            BinaryOp::Less => numbers().map(|(a, b)| (a.compare(&b) == Ordering::Less).into()),
            BinaryOp::Greater => numbers().map(|(a, b)| (a.compare(&b) == Ordering::Greater).into()),
            BinaryOp::LessOrEqual => numbers().map(|(a, b)| a.at_most(&b).into()),
            BinaryOp::GreaterOrEqual => numbers().map(|(a, b)| b.at_most(&a).into()),
            BinaryOp::Add => numbers().and_then(|(a, b)| a.add(&b).at(span)).map(Value::Number),
            BinaryOp::Subtract => numbers().and_then(|(a, b)| a.sub(&b).at(span)).map(Value::Number),
            BinaryOp::Multiply => numbers().and_then(|(a, b)| a.mul(&b).at(span)).map(Value::Number),
            BinaryOp::Divide => numbers().and_then(|(a, b)| a.div(&b).at(span)).map(Value::Number),
            BinaryOp::Remainder => numbers().and_then(|(a, b)| a.rem(&b).at(span)).map(Value::Number),
        }
    }
}

/// Appends `value` to `text` as `${...}` does. Only a string, a number or a bool can be appended.
pub(super) fn interpolate(text: &mut String, value: &Value, span: &Span) -> Result<()> {
    limits::check_weight(text.len().saturating_add(value.weight())).at(span)?;
    match value {
        Value::String(more) => text.push_str(more),
        Value::Number(number) => _ = write!(text, "{number}"),
        Value::Bool(flag) => _ = write!(text, "{flag}"),
        other => {
            return Err(Diagnostic::error(format!("{} cannot be part of a string", other.kind())).at(span));
        }
    }
    Ok(())
}
