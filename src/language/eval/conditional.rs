//! Evaluates `condition ? a : b`, whose result is converted to a type that suits both branches.
//!
//! As in HCL, the branch that is not taken counts even if it fails: most of this file infers the type of such a branch.

use std::collections::BTreeMap;

use super::expression::BYTES_PER_STEP;
use super::{At, Evaluator};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{BinaryOp, Expr, ExprKind, For, Name, UnaryOp};
use crate::language::value::{Type, Value, unify};

impl Evaluator<'_> {
    /// Evaluates a conditional, whose `parts` are the condition and the two branches.
    pub(super) fn conditional(&mut self, parts: &[Expr; 3], span: &Span) -> Result<Value> {
        if self.dialect.is_some() {
            return self.conditional_in_dialect(parts, span);
        }
        let [condition, then, otherwise] = parts;
        let holds = match self.evaluate(condition)? {
            Value::Unknown(_) => return self.either_branch(then, otherwise, span),
            known => known.to_bool().at(&condition.span)?,
        };
        let (chosen, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        let value = self.evaluate(chosen)?;
        // The other branch could only be a string too, and evaluating it might recurse without end.
        if matches!(value, Value::String(_))
            && matches!(other.kind, ExprKind::String(_) | ExprKind::Template(_))
        {
            return Ok(value);
        }
        let other_type = self.type_despite_errors(other)?;
        if other_type == Type::Dynamic {
            return Ok(value);
        }
        let own_type = self.type_of(&value, &chosen.span)?;
        if other_type == own_type {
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
        self.spend(value.weight() as u64 / BYTES_PER_STEP, span)?;
        value.convert(&common).at(&chosen.span)
    }

    /// The type of `value`. It costs steps for a tuple or an object, which has to be walked.
    fn type_of(&self, value: &Value, span: &Span) -> Result<Type> {
        if matches!(value, Value::Tuple(_) | Value::Object(_)) {
            self.spend(value.weight() as u64 / BYTES_PER_STEP, span)?;
        }
        Ok(value.ty())
    }

    /// The type of `expr`, the branch not taken. If it fails, the type is inferred from its form as far as possible.
    fn type_despite_errors(&mut self, expr: &Expr) -> Result<Type> {
        if let Some(value) = self.speculate(expr)? {
            return self.type_of(&value, &expr.span);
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
            ExprKind::Conditional(parts) => self.failed_conditional_type(parts)?,
            ExprKind::Traversal(base, steps) => self.failed_traversal_type(base, steps)?,
            ExprKind::For(each) => self.failed_loop_type(each)?.unwrap_or(Type::Dynamic),
            _ => Type::Dynamic,
        })
    }

    /// The type of a conditional whose evaluation fails.
    fn failed_conditional_type(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Result<Type> {
        let types = [self.type_despite_errors(then)?, self.type_despite_errors(otherwise)?];
        if !types.contains(&Type::Dynamic) {
            return Ok(unify(&types).unwrap_or(Type::Dynamic));
        }
        let holds = self.speculate(condition)?.and_then(|value| value.to_bool().ok());
        let [then_type, otherwise_type] = types;
        Ok(match holds {
            Some(true) => then_type,
            Some(false) => otherwise_type,
            None => Type::Dynamic,
        })
    }

    /// The type of a `for` expression whose evaluation fails. It is known as long as only the values fail, or the keys
    /// repeat. A loop over an empty collection can only have failed for its condition, and gives `None`.
    fn failed_loop_type(&mut self, each: &For) -> Result<Option<Type>> {
        let Some(collection) =
            self.speculate(&each.collection)?.filter(|value| value.element_count() > Some(0))
        else {
            return Ok(None);
        };
        let mut types_by_key = BTreeMap::<Name, Vec<Type>>::new();
        let known = self.iterate(each, &collection, |evaluator| {
            if let Some(condition) = &each.condition {
                match evaluator.speculate(condition)?.and_then(|value| value.to_bool().ok()) {
                    Some(true) => {}
                    verdict => return Ok(verdict.is_some()),
                }
            }
            let key = match &each.key {
                Some(key) => evaluator.speculate(key)?.and_then(|key| key.to_text().ok()),
                None => Some(Name::default()),
            };
            let Some(key) = key else { return Ok(false) };
            types_by_key.entry(key).or_default().push(evaluator.type_despite_errors(&each.value)?);
            Ok(true)
        })?;
        let field = |(key, mut types): (Name, Vec<Type>)| {
            (key, if each.groups { Type::Tuple(types.into()) } else { types.swap_remove(0) })
        };
        Ok(known.then(|| match each.key {
            Some(_) => Type::Object(types_by_key.into_iter().map(field).collect()),
            None => Type::Tuple(types_by_key.into_values().flatten().collect()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use crate::base::diagnostic::Source;
    use crate::codegen::project::tests::in_memory;
    use crate::language::eval::Evaluator;
    use crate::language::syntax::parse_expression;

    /// The value as JSON, or `None` for an error.
    fn evaluate(text: &str) -> Option<String> {
        let project = in_memory(&[]).unwrap();
        let expr = parse_expression(&Source::new("e", text)).unwrap();
        Evaluator::new(project.world(), project.root())
            .evaluate(&expr)
            .ok()
            .map(|value| value.to_json().unwrap())
    }

    #[test]
    fn a_failing_loop_or_splat_still_shapes_the_result() {
        for other in ["[for v in [{}] : v.a]", "[{}][*].a", "(true ? [{}][*].a : [][0])"] {
            assert_eq!(
                evaluate(&format!(r#"true ? [1, "a"] : {other}"#)).unwrap(),
                r#"["1","a"]"#,
                "{other}"
            );
        }
        assert_eq!(evaluate(r#"true ? [1, "a"] : [for v in [][0] : v]"#).unwrap(), r#"[1,"a"]"#);
        assert_eq!(evaluate(r#"true ? "a" : [for v in [] : v if [][0]]"#).unwrap(), r#""a""#);
        assert_eq!(evaluate(r#"true ? "a" : { for v in [1, 1] : v => v }"#), None);
    }

    #[test]
    fn a_splat_must_fit_even_an_empty_list() {
        assert_eq!(evaluate("tm_compact([])[*].a"), None);
        assert_eq!(evaluate("tm_tolist([])[*].a").unwrap(), "[]");
    }

    /// Terramate refuses these, for reasons that have nothing to do with their values.
    #[test]
    fn what_has_a_clear_value_gets_it() {
        assert_eq!(evaluate("[for v in [] : v if [v]]").unwrap(), "[]");
        assert_eq!(evaluate(r#"false ? tm_tolist([]) : [[], ["a"]]"#).unwrap(), r#"[[],["a"]]"#);
    }

    #[test]
    fn a_branch_of_tm_ternary_means_what_it_does_elsewhere() {
        assert_eq!(
            evaluate(r#"tm_ternary(true, { for v in [1, 2] : "k" => v... }, 0)"#).unwrap(),
            r#"{"k":[1,2]}"#
        );
        assert_eq!(
            evaluate(r#"tm_ternary(true, "%{ for v in [1, 2] }${v}%{ endfor }", 0)"#).unwrap(),
            r#""12""#
        );
        assert_eq!(evaluate("tm_ternary(true, [1][*].a, 0)"), None);
    }
}
