//! Implements `(( calc "expression" ))`, which does arithmetic on 64-bit floats.

use super::super::call::{self, Term};
use super::super::evaluate::{OperatorEvaluator, Outcome};
use super::super::node::NodeKind;
use super::super::output;
use super::Invocation;

const MAX_NESTING: usize = 100;

/// The binary operators by precedence, from the loosest binding to the tightest.
const LEVELS: [&[&str]; 8] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<=", ">=", "<", ">"],
    &["|", "&", "^"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["**"],
];

/// The value of an expression.
#[derive(Clone, Copy, PartialEq)]
enum CalcValue {
    Number(f64),
    Bool(bool),
}

/// The operator `(( calc "expression" ))`.
pub(super) fn calc(call: &mut Invocation) -> Outcome<NodeKind> {
    let text = match &call.arguments[0].0[0] {
        Term::Literal(node) => node.as_text(),
        _ => None,
    };
    let mut calculator = Calculator {
        evaluator: call.evaluator,
        rest: text.ok_or("`calc` takes an expression in quotes")?,
        depth: 0,
    };
    let result = calculator.choice()?;
    if !calculator.rest.trim().is_empty() {
        return calculator.expected("an operator");
    }
    match result {
        CalcValue::Bool(value) => Ok(NodeKind::Bool(value)),
        CalcValue::Number(number) if number.is_finite() => Ok(NodeKind::Number(digits(number).into())),
        CalcValue::Number(_) => Err("the result is not a finite number".into()),
    }
}

/// The text of a result. A fraction gets the 15 digits that a float holds for sure, so that `0.1 * 3` is `0.3`.
fn digits(number: f64) -> String {
    let rounded = format!("{number:.14e}").parse().ok().filter(|_| number.fract() != 0.0);
    // Adding zero turns a negative zero into zero.
    (rounded.unwrap_or(number) + 0.0).to_string()
}

/// A parser that evaluates an expression as it reads it.
struct Calculator<'c> {
    evaluator: &'c OperatorEvaluator<'c>,
    /// The text that is still to be read.
    rest: &'c str,
    depth: usize,
}

impl<'c> Calculator<'c> {
    /// Reads `token` if it comes next, and says whether it did.
    fn skip(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    /// Consumes `token`, and fails if it does not come next.
    fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.skip(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    /// The error for text that does not go on with what is `wanted`.
    fn expected<T>(&self, wanted: &str) -> Outcome<T> {
        Err(match self.rest.trim() {
            "" => format!("`calc` expected {wanted} at the end").into(),
            rest => format!("`calc` expected {wanted} at `{rest}`").into(),
        })
    }

    /// Calls `read` one level deeper, or fails at the limit on nesting.
    fn nested(&mut self, read: fn(&mut Self) -> Outcome<CalcValue>) -> Outcome<CalcValue> {
        if self.depth == MAX_NESTING {
            return Err(format!("the expression is nested more than {MAX_NESTING} levels deep").into());
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads a complete expression, perhaps with `? :`.
    fn choice(&mut self) -> Outcome<CalcValue> {
        let condition = self.binary(0)?;
        if !self.skip("?") {
            return Ok(condition);
        }
        let if_true = self.nested(Self::choice)?;
        self.expect(":")?;
        let if_false = self.nested(Self::choice)?;
        Ok(if boolean(condition)? { if_true } else { if_false })
    }

    /// Reads operands and the binary operators between them that are at the level `loosest` of [`LEVELS`] or tighter.
    fn binary(&mut self, loosest: usize) -> Outcome<CalcValue> {
        let mut left = self.operand()?;
        loop {
            let all = LEVELS
                .iter()
                .enumerate()
                .flat_map(|(level, symbols)| symbols.iter().map(move |symbol| (level, *symbol)));
            let next = all
                .filter(|(_, symbol)| self.rest.trim_start().starts_with(symbol))
                .max_by_key(|(_, symbol)| symbol.len());
            let Some((level, symbol)) = next.filter(|(level, _)| *level >= loosest) else { return Ok(left) };
            self.skip(symbol);
            left = apply(left, symbol, self.binary(level + 1)?)?;
        }
    }

    /// Reads a number, a boolean, a path, a call, an expression in parentheses, or the negation of one.
    fn operand(&mut self) -> Outcome<CalcValue> {
        if self.skip("-") {
            return Ok(CalcValue::Number(-number(self.nested(Self::operand)?)?));
        }
        if self.skip("!") {
            return Ok(CalcValue::Bool(!boolean(self.nested(Self::operand)?)?));
        }
        if self.skip("(") {
            let result = self.nested(Self::choice)?;
            return self.expect(")").map(|()| result);
        }
        match self.word() {
            "" => self.expected("a number or a path"),
            word @ ("true" | "false") => Ok(CalcValue::Bool(word == "true")),
            word if word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
                Ok(CalcValue::Number(word.parse().map_err(|_| format!("`{word}` is not a number"))?))
            }
            word if self.skip("(") => self.function(word).map(CalcValue::Number),
            word if word.contains('.') => {
                let node = self.evaluator.follow(&call::literal_path(word)?)?.node;
                Ok(CalcValue::Number(
                    output::number(&node).map_err(|error| error.within(format_args!("`{word}`")))?.to_f64(),
                ))
            }
            word => {
                Err(format!("`calc` has no variable `{word}`; a path needs a dot, as in `meta.{word}`")
                    .into())
            }
        }
    }

    /// Reads a number, a name or a path. After a path's first dot, a dash is part of it.
    fn word(&mut self) -> &'c str {
        let text = self.rest.trim_start();
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let mut dotted = false;
        let end = text.find(|c: char| {
            dotted |= c == '.';
            !(c.is_alphanumeric() || c == '_' || c == '.' || (c == '-' && dotted && !is_number))
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    /// Reads the arguments of the function `name`, after their opening parenthesis, and calls it.
    fn function(&mut self, name: &str) -> Outcome<f64> {
        let mut arguments = vec![number(self.nested(Self::choice)?)?];
        while self.skip(",") {
            arguments.push(number(self.nested(Self::choice)?)?);
        }
        self.expect(")")?;
        match (name, &arguments[..]) {
            ("min", &[a, b]) => Ok(a.min(b)),
            ("max", &[a, b]) => Ok(a.max(b)),
            ("mod", &[a, b]) => Ok(a % b),
            ("pow", &[a, b]) => Ok(a.powf(b)),
            ("sqrt", &[a]) => Ok(a.sqrt()),
            ("floor", &[a]) => Ok(a.floor()),
            ("ceil", &[a]) => Ok(a.ceil()),
            _ => {
                Err("`calc` has min, max, mod and pow of two numbers, and sqrt, floor and ceil of one".into())
            }
        }
    }
}

/// `result` as a number. Fails for a boolean.
fn number(result: CalcValue) -> Outcome<f64> {
    match result {
        CalcValue::Number(number) => Ok(number),
        CalcValue::Bool(_) => Err("`calc` found a boolean where it needs a number".into()),
    }
}

/// `result` as a boolean. Fails for a number.
fn boolean(result: CalcValue) -> Outcome<bool> {
    match result {
        CalcValue::Bool(value) => Ok(value),
        CalcValue::Number(_) => Err("`calc` found a number where it needs a boolean".into()),
    }
}

/// The result of the binary operator `symbol`.
fn apply(left: CalcValue, symbol: &str, right: CalcValue) -> Outcome<CalcValue> {
    Ok(CalcValue::Bool(match symbol {
        "||" => boolean(left)? | boolean(right)?,
        "&&" => boolean(left)? & boolean(right)?,
        "==" => left == right,
        "!=" => left != right,
        "<" => number(left)? < number(right)?,
        "<=" => number(left)? <= number(right)?,
        ">" => number(left)? > number(right)?,
        ">=" => number(left)? >= number(right)?,
        _ => return Ok(CalcValue::Number(arithmetic(number(left)?, symbol, number(right)?))),
    }))
}

/// The result of the binary operator `symbol` for two numbers.
fn arithmetic(a: f64, symbol: &str, b: f64) -> f64 {
    match symbol {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "|" => (a as i64 | b as i64) as f64,
        "&" => (a as i64 & b as i64) as f64,
        "^" => (a as i64 ^ b as i64) as f64,
        "<<" => (a as u64).unbounded_shl(b as u32) as f64,
        ">>" => (a as u64).unbounded_shr(b as u32) as f64,
        _ => a.powf(b),
    }
}
