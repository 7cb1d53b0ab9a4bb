//! Evaluates function calls, including `tm_try`, `tm_can` and `tm_ternary`, which choose the arguments to evaluate.

use super::functions::{self, Builtin, CallError, Effect, Implementation, LazyKind};
use super::{At, Evaluator};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Call, Expr, ExprKind, Printer};
use crate::language::value::Value;

impl Evaluator<'_> {
    /// Evaluates a function call, and counts its work by the sizes of the arguments and the result.
    pub(super) fn call(&mut self, call: &Call, span: &Span) -> Result<Value> {
        if let Some(dialect) = self.dialect {
            return self.call_in_dialect(dialect, call, span);
        }
        let builtin = self.find_function(call)?;
        let to_diagnostic = |error: CallError| {
            let argument =
                error.argument.and_then(|index| call.arguments.get(index).or(call.arguments.last()));
            error.into_diagnostic(&call.name).at(argument.map_or(span, |argument| &argument.span))
        };
        if let Implementation::Lazy(kind) = builtin.implementation {
            let expanded = if call.expands_last { Some(self.expanded_arguments(call)?) } else { None };
            let arguments = expanded.as_ref().unwrap_or(&call.arguments);
            builtin.check_arity(arguments.len()).map_err(to_diagnostic)?;
            return self.call_lazily(kind, arguments, span);
        }
        let mut arguments = self.evaluate_all(&call.arguments, span)?;
        if let Some(last) = arguments.pop_if(|_| call.expands_last) {
            arguments.extend_from_slice(expanded_items(&last, span)?);
        }
        if builtin.effect == Effect::Pure && arguments.iter().any(Value::holds_unknown) {
            return self.call_with_unknown(builtin, &arguments, span);
        }
        let steps = arguments.iter().map(|argument| builtin.steps_for(argument)).sum::<u64>();
        let value = self.share_call(builtin, arguments, steps, span, |evaluator, arguments| {
            evaluator.spend(4 + steps, span)?;
            let value = builtin.invoke(arguments, evaluator).map_err(to_diagnostic)?;
            evaluator.spend(builtin.steps_for(&value), span)?;
            Ok(value)
        })?;
        match &value {
            Value::Expression(text) if builtin.name == "tm_hcl_expression" => {
                self.reprint_expression(text).at(span)
            }
            _ => Ok(value),
        }
    }

    /// The function that `call` names. Fails if there is none, or if it cannot be called here.
    fn find_function(&self, call: &Call) -> Result<&'static Builtin> {
        let error_at_name = |message: String| Diagnostic::error(message).at(&call.name_span);
        let name = &*call.name;
        let Some(function_context) = self.function_context else {
            return Err(error_at_name("functions cannot be called here".to_owned()));
        };
        let found = if function_context.in_template {
            functions::lookup_in_template(name)
        } else {
            functions::lookup(name)
        };
        match found {
            Some(builtin) if builtin.effect == Effect::Vendors && self.vendor.is_none() => {
                Err(error_at_name(format!("`{name}` works only in the `generate` blocks of a stack")))
            }
            Some(builtin) if builtin.name == "tm_hcl_expression" && !self.allows_hcl_expression => {
                Err(error_at_name(format!("`{name}` works only in the `content` of `generate_hcl`")))
            }
            Some(builtin) => Ok(builtin),
            None => {
                let bare = name.strip_prefix("tm_").unwrap_or(name);
                let names = functions::all().map(|builtin| builtin.name);
                let error = error_at_name(format!("there is no function `{name}`"));
                if function_context.in_template {
                    return Err(error.suggest(bare, names.filter_map(|name| name.strip_prefix("tm_"))));
                }
                Err(error.suggest(&format!("tm_{bare}"), names))
            }
        }
    }

    /// The arguments of a call that ends in `...`, with the last one evaluated and replaced by its elements.
    fn expanded_arguments(&mut self, call: &Call) -> Result<Vec<Expr>> {
        let mut arguments = call.arguments.clone();
        if let Some(last) = arguments.pop() {
            let literal =
                |value: &Value| Expr { kind: ExprKind::Literal(value.clone()), span: last.span.clone() };
            arguments.extend(expanded_items(&self.evaluate(&last)?, &last.span)?.iter().map(literal));
        }
        Ok(arguments)
    }

    /// Carries out `tm_can`, `tm_try` or `tm_ternary`, and evaluates only the arguments that are needed.
    fn call_lazily(&mut self, kind: LazyKind, arguments: &[Expr], span: &Span) -> Result<Value> {
        match (kind, arguments) {
            (LazyKind::Can, [attempt]) => Ok(self.speculate(attempt)?.is_some().into()),
            (LazyKind::Try, [attempts @ .., last]) => {
                for attempt in attempts {
                    if let Some(value) = self.speculate(attempt)? {
                        return Ok(value);
                    }
                }
                self.evaluate(last)
            }
            (LazyKind::Ternary, [condition, then, otherwise]) => {
                let holds = self.evaluate(condition)?.to_bool().at(&condition.span)?;
                self.ternary_branch(if holds { then } else { otherwise })
            }
            _ => Err(Diagnostic::error("this call needs at least one argument").at(span)),
        }
    }

    /// Evaluates the chosen branch of `tm_ternary`. A branch that mentions Terraform's variables stays code.
    fn ternary_branch(&mut self, branch: &Expr) -> Result<Value> {
        let residual = self.evaluate_partially(branch)?;
        let mut has_references = false;
        residual.for_each_reference(&mut |_, _, _| has_references = true);
        if !has_references {
            return self.evaluate(&residual);
        }
        let mut text = String::new();
        Printer::new(&mut text)
            .expression(&residual)
            .map_err(|cause| Diagnostic::from(cause).at(&branch.span))?;
        Ok(Value::Expression(text.into()))
    }
}

/// The elements of `last`, the argument before `...`.
fn expanded_items<'v>(last: &'v Value, span: &Span) -> Result<&'v [Value]> {
    let items = last.as_items().map(|items| &items[..]);
    items
        .ok_or_else(|| Diagnostic::error(format!("`...` needs a list, but follows {}", last.kind())).at(span))
}

#[cfg(test)]
mod tests {
    use crate::base::diagnostic::Source;
    use crate::codegen::project::tests::in_memory;
    use crate::language::eval::{Evaluator, is_too_long};
    use crate::language::syntax::parse_expression;
    use crate::language::value::Value;

    /// Whether evaluating `body` a hundred times, with two values of a megabyte in scope, exceeds a small step limit.
    fn exceeds_step_limit(body: &str) -> bool {
        let project = in_memory(&[]).unwrap();
        let mut evaluator = Evaluator::new(project.world(), project.root());
        evaluator.steps_left.set(20_000);
        let text = Value::from("x".repeat(1 << 20));
        evaluator.bind("big", Value::object([("text", text.clone()), ("small", Value::NULL)]));
        evaluator.bind("twin", Value::object([("text", text), ("small", Value::NULL)]));
        let source = Source::new("e", format!("[for round in tm_range(100) : tm_can({body})]"));
        let result = evaluator.evaluate(&parse_expression(&source).unwrap());
        result.is_err_and(|error| is_too_long(&error))
    }

    #[test]
    fn searches_and_slow_hashes_count_towards_the_step_limit() {
        let searching = |call: &str| exceeds_step_limit(&call.replace("TEXT", r#"tm_format("%1500s", "x")"#));
        assert!(
            searching(r#"tm_regexall(" *y| ", TEXT)"#) && searching(r#"tm_replace(TEXT, "/ *y| /", "")"#)
        );
        assert!(searching(&format!(r#"tm_regex("{}", TEXT)"#, "(.*)".repeat(50))));
        assert!(exceeds_step_limit(r#"tm_bcrypt("a", 16)"#));
        assert!(!searching(r#"tm_ternary(round > 9, [], tm_regexall(" +x|y", TEXT))"#));
    }

    #[test]
    fn work_on_large_values_counts_towards_the_step_limit() {
        let costly =
            ["tm_md5(big.text)", "tm_jsondecode(big.text)", "tm_tomap(big)", r#"tm_format("%999999s", "")"#];
        for body in costly.into_iter().chain(["big == twin", "true ? big : twin"]) {
            assert!(exceeds_step_limit(body), "{body}");
        }
        for body in [
            r#"tm_lookup(big, "small")"#,
            "tm_merge(big, twin)",
            "tm_keys(big)",
            "big == null",
            "true ? big : null",
        ] {
            assert!(!exceeds_step_limit(body), "{body}");
        }
    }
}
