//! Function calls, and the three functions that choose which arguments to evaluate.

use super::functions::{self, Builtin, CallError, Effect, Implementation, LazyKind};
use super::{At, Evaluator};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Call, Expr, ExprKind, Printer};
use crate::language::value::Value;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &Call, span: &Span) -> Result<Value> {
        if let Some(dialect) = self.dialect {
            return self.open_call(dialect, call, span);
        }
        let builtin = self.function(call)?;
        let blame = |error: CallError| {
            let argument =
                error.argument.and_then(|index| call.arguments.get(index).or(call.arguments.last()));
            let diagnostic =
                Diagnostic::error(format!("`{}`: {}", call.name, error.message)).fatal_if(error.fatal);
            diagnostic.at(argument.map_or(span, |argument| &argument.span))
        };
        if let Implementation::Lazy(kind) = builtin.implementation {
            let expanded = if call.expands_last { Some(self.expanded_expressions(call)?) } else { None };
            let arguments = expanded.as_ref().unwrap_or(&call.arguments);
            builtin.check_arity(arguments.len()).map_err(blame)?;
            return self.call_lazily(kind, arguments, span);
        }
        let mut arguments = self.evaluate_all(&call.arguments, span)?;
        if let Some(last) = arguments.pop_if(|_| call.expands_last) {
            arguments.extend_from_slice(expansion(&last, span)?);
        }
        if builtin.effect == Effect::Pure && arguments.iter().any(Value::holds_unknown) {
            return self.apply(builtin, &arguments, span);
        }
        let steps = arguments.iter().map(|argument| builtin.steps_for(argument)).sum::<u64>();
        let value = self.share_call(builtin, arguments, steps, span, |evaluator, arguments| {
            evaluator.spend(4 + steps, span)?;
            let value = builtin.invoke(arguments, evaluator).map_err(blame)?;
            evaluator.spend(builtin.steps_for(&value), span).map(|()| value)
        })?;
        match &value {
            Value::Expression(text) if builtin.name == "tm_hcl_expression" => self.reprinted(text).at(span),
            _ => Ok(value),
        }
    }

    fn function(&self, call: &Call) -> Result<&'static Builtin> {
        let refusal = |message: String| Diagnostic::error(message).at(&call.name_span);
        let name = &*call.name;
        let Some(surroundings) = self.surroundings else {
            return Err(refusal("functions cannot be called here".to_owned()));
        };
        let found = if surroundings.in_template {
            functions::lookup_in_template(name)
        } else {
            functions::lookup(name)
        };
        match found {
            Some(builtin) if builtin.effect == Effect::Vendors && self.vendor.is_none() => {
                Err(refusal(format!("`{name}` works only in the `generate` blocks of a stack")))
            }
            Some(builtin) if builtin.name == "tm_hcl_expression" && !self.allows_hcl_expression => {
                Err(refusal(format!("`{name}` works only in the `content` of `generate_hcl`")))
            }
            Some(builtin) => Ok(builtin),
            None => {
                let bare = name.strip_prefix("tm_").unwrap_or(name);
                let names = functions::all().map(|builtin| builtin.name);
                let error = refusal(format!("there is no function `{name}`"));
                if surroundings.in_template {
                    return Err(error.suggest(bare, names.filter_map(|name| name.strip_prefix("tm_"))));
                }
                Err(error.suggest(&format!("tm_{bare}"), names))
            }
        }
    }

    fn expanded_expressions(&mut self, call: &Call) -> Result<Vec<Expr>> {
        let mut arguments = call.arguments.clone();
        if let Some(last) = arguments.pop() {
            let literal =
                |value: &Value| Expr { kind: ExprKind::Literal(value.clone()), span: last.span.clone() };
            arguments.extend(expansion(&self.evaluate(&last)?, &last.span)?.iter().map(literal));
        }
        Ok(arguments)
    }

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

    /// A branch that mentions Terraform's variables stays code.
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

fn expansion<'v>(last: &'v Value, span: &Span) -> Result<&'v [Value]> {
    let items = last.as_items().map(|items| &items[..]);
    items
        .ok_or_else(|| Diagnostic::error(format!("`...` needs a list, but follows {}", last.kind())).at(span))
}

#[cfg(test)]
mod tests {
    use crate::base::diagnostic::Source;
    use crate::codegen::project::tests::in_memory;
    use crate::language::eval::Evaluator;
    use crate::language::syntax::parse_expression;
    use crate::language::value::Value;

    /// Whether a hundred rounds of `body`, with values of a megabyte at hand, pass a small step limit.
    fn runs_away(body: &str) -> bool {
        let project = in_memory(&[]).unwrap();
        let mut evaluator = Evaluator::new(project.world(), project.root());
        evaluator.steps_left.set(20_000);
        let text = Value::from("x".repeat(1 << 20));
        evaluator.bind("big", Value::object([("text", text.clone()), ("small", Value::NULL)]));
        evaluator.bind("twin", Value::object([("text", text), ("small", Value::NULL)]));
        let source = Source::new("e", format!("[for round in tm_range(100) : tm_can({body})]"));
        let result = evaluator.evaluate(&parse_expression(&source).unwrap());
        result.is_err_and(|error| error.message.contains("takes too long"))
    }

    #[test]
    fn searches_and_slow_hashes_count_towards_the_step_limit() {
        let searching = |call: &str| runs_away(&call.replace("TEXT", r#"tm_format("%1500s", "x")"#));
        assert!(
            searching(r#"tm_regexall(" *y| ", TEXT)"#) && searching(r#"tm_replace(TEXT, "/ *y| /", "")"#)
        );
        assert!(searching(&format!(r#"tm_regex("{}", TEXT)"#, "(.*)".repeat(50))));
        assert!(runs_away(r#"tm_bcrypt("a", 16)"#));
        assert!(!searching(r#"tm_ternary(round > 9, [], tm_regexall(" +x|y", TEXT))"#));
    }

    #[test]
    fn work_on_large_values_counts_towards_the_step_limit() {
        let costly =
            ["tm_md5(big.text)", "tm_jsondecode(big.text)", "tm_tomap(big)", r#"tm_format("%999999s", "")"#];
        for body in costly.into_iter().chain(["big == twin", "true ? big : twin"]) {
            assert!(runs_away(body), "{body}");
        }
        for body in [
            r#"tm_lookup(big, "small")"#,
            "tm_merge(big, twin)",
            "tm_keys(big)",
            "big == null",
            "true ? big : null",
        ] {
            assert!(!runs_away(body), "{body}");
        }
    }
}
