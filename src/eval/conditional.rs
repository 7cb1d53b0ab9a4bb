//! `condition ? a : b`, whose result takes a type that suits both branches.

use std::collections::BTreeMap;

use super::{At, Evaluator};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::syntax::{BinaryOp, Expr, ExprKind, UnaryOp};
use crate::value::{Type, Value, unify};

impl Evaluator<'_> {
    pub(super) fn conditional(
        &mut self,
        [condition, then, otherwise]: &[Expr; 3],
        span: &Span,
    ) -> Result<Value> {
        let holds = self.evaluate(condition)?.to_bool().at(&condition.span)?;
        let (chosen, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        let value = self.evaluate(chosen)?;
        // The other branch could only be a string too, and evaluating it might recurse without end.
        if matches!(value, Value::String(_))
            && matches!(other.kind, ExprKind::String(_) | ExprKind::Template(_))
        {
            return Ok(value);
        }
        let other_type = self.type_despite_errors(other)?;
        let own_type = value.ty();
        if other_type == Type::Dynamic || other_type == own_type {
            return Ok(value);
        }
        if own_type == Type::Dynamic {
            return Ok(Value::Null(other_type));
        }
        let types = if holds { [&own_type, &other_type] } else { [&other_type, &own_type] };
        let Some(common) = unify(types) else {
            let error = Diagnostic::error("the two results of this conditional have no common type").at(span);
            let error = error.note(format!("one is {}, the other {}", types[0], types[1]));
            return Err(error.hint("`tm_ternary(condition, a, b)` allows different types"));
        };
        value.convert(&common).at(&chosen.span)
    }

    /// An error in the branch not taken is dropped, but what is known of its type still counts.
    fn type_despite_errors(&mut self, expr: &Expr) -> Result<Type> {
        if let Some(value) = self.speculate(expr)? {
            return Ok(value.ty());
        }
        Ok(match &expr.kind {
            ExprKind::Template(_) | ExprKind::TemplateFor(_) => Type::String,
            ExprKind::Wrapped(inner) | ExprKind::Parenthesized(inner) => self.type_despite_errors(inner)?,
            ExprKind::Unary(UnaryOp::Negate, _) => Type::Number,
            ExprKind::Binary(operator, _) if operator.precedence() >= BinaryOp::Add.precedence() => {
                Type::Number
            }
            ExprKind::Unary(..) | ExprKind::Binary(..) => Type::Bool,
            ExprKind::Tuple(items) => {
                Type::Tuple(items.iter().map(|item| self.type_despite_errors(item)).collect::<Result<_>>()?)
            }
            ExprKind::Object(items) => {
                let mut fields = BTreeMap::new();
                for (key, value) in items {
                    let Ok(key) = self.object_key(key) else { return Ok(Type::Dynamic) };
                    fields.insert(key, self.type_despite_errors(value)?);
                }
                Type::Object(fields.into_iter().collect())
            }
            ExprKind::Conditional(parts) => {
                let types = [self.type_despite_errors(&parts[1])?, self.type_despite_errors(&parts[2])?];
                unify(&types).filter(|_| !types.contains(&Type::Dynamic)).unwrap_or(Type::Dynamic)
            }
            _ => Type::Dynamic,
        })
    }
}
