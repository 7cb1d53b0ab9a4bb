//! `(( calc "expression" ))`: arithmetic on 64-bit floats.

use super::super::call::{self, Term};
use super::super::evaluate::{Evaluator, Outcome};
use super::super::node::Kind;
use super::super::output;
use super::Invocation;

const MAX_NESTING: usize = 100;

/// From the loosest binding to the tightest.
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

#[derive(Clone, Copy, PartialEq)]
enum Amount {
    Number(f64),
    Truth(bool),
}

pub(super) fn calc(call: &mut Invocation) -> Outcome<Kind> {
    let text = match &call.arguments[0].0[0] {
        Term::Literal(node) => node.as_text(),
        _ => None,
    };
    let mut calculator = Calculator {
        evaluator: call.evaluator,
        rest: text.ok_or("`calc` takes an expression in quotes")?,
        depth: 0,
    };
    let amount = calculator.choice()?;
    match amount {
        _ if !calculator.rest.trim().is_empty() => calculator.expected("an operator"),
        Amount::Truth(value) => Ok(Kind::Bool(value)),
        Amount::Number(number) if number.is_finite() => Ok(Kind::Number(digits(number).into())),
        Amount::Number(_) => Err("the result is not a finite number".into()),
    }
}

/// A fraction gets the 15 digits that a float holds for sure, so that `0.1 * 3` is `0.3`.
fn digits(number: f64) -> String {
    let rounded = format!("{number:.14e}").parse().ok().filter(|_| number.fract() != 0.0);
    // Adding zero turns a negative zero into zero.
    (rounded.unwrap_or(number) + 0.0).to_string()
}

struct Calculator<'c> {
    evaluator: &'c Evaluator<'c>,
    rest: &'c str,
    depth: usize,
}

impl<'c> Calculator<'c> {
    fn skip(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.skip(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    fn expected<T>(&self, wanted: &str) -> Outcome<T> {
        Err(match self.rest.trim() {
            "" => format!("`calc` expected {wanted} at the end").into(),
            rest => format!("`calc` expected {wanted} at `{rest}`").into(),
        })
    }

    fn nested(&mut self, read: fn(&mut Self) -> Outcome<Amount>) -> Outcome<Amount> {
        if self.depth == MAX_NESTING {
            return Err(format!("the expression is nested more than {MAX_NESTING} levels deep").into());
        }
        self.depth += 1;
        let amount = read(self);
        self.depth -= 1;
        amount
    }

    /// An expression, perhaps with `? :`.
    fn choice(&mut self) -> Outcome<Amount> {
        let condition = self.binary(0)?;
        if !self.skip("?") {
            return Ok(condition);
        }
        let if_true = self.nested(Self::choice)?;
        self.expect(":")?;
        let if_false = self.nested(Self::choice)?;
        Ok(if truth(condition)? { if_true } else { if_false })
    }

    fn binary(&mut self, loosest: usize) -> Outcome<Amount> {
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

    fn operand(&mut self) -> Outcome<Amount> {
        if self.skip("-") {
            return Ok(Amount::Number(-number(self.nested(Self::operand)?)?));
        }
        if self.skip("!") {
            return Ok(Amount::Truth(!truth(self.nested(Self::operand)?)?));
        }
        if self.skip("(") {
            let amount = self.nested(Self::choice)?;
            return self.expect(")").map(|()| amount);
        }
        match self.word() {
            "" => self.expected("a number or a path"),
            word @ ("true" | "false") => Ok(Amount::Truth(word == "true")),
            word if word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
                Ok(Amount::Number(word.parse().map_err(|_| format!("`{word}` is not a number"))?))
            }
            word if self.skip("(") => self.function(word).map(Amount::Number),
            word if word.contains('.') => {
                let node = self.evaluator.follow(&call::literal_path(word)?)?.node;
                Ok(Amount::Number(
                    output::number(&node).map_err(|error| error.within(format_args!("`{word}`")))?.to_f64(),
                ))
            }
            word => {
                Err(format!("`calc` has no variable `{word}`; a path needs a dot, as in `meta.{word}`")
                    .into())
            }
        }
    }

    /// A number, a name or a path. After a path's first dot, a dash is part of it.
    fn word(&mut self) -> &'c str {
        let text = self.rest.trim_start();
        let (is_number, mut dotted) = (text.starts_with(|c: char| c.is_ascii_digit() || c == '.'), false);
        let end = text.find(|c: char| {
            dotted |= c == '.';
            !(c.is_alphanumeric() || c == '_' || c == '.' || (c == '-' && dotted && !is_number))
        });
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }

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

fn number(amount: Amount) -> Outcome<f64> {
    match amount {
        Amount::Number(number) => Ok(number),
        Amount::Truth(_) => Err("`calc` found a boolean where it needs a number".into()),
    }
}

fn truth(amount: Amount) -> Outcome<bool> {
    match amount {
        Amount::Truth(value) => Ok(value),
        Amount::Number(_) => Err("`calc` found a number where it needs a boolean".into()),
    }
}

fn apply(left: Amount, symbol: &str, right: Amount) -> Outcome<Amount> {
    Ok(Amount::Truth(match symbol {
        "||" => truth(left)? | truth(right)?,
        "&&" => truth(left)? & truth(right)?,
        "==" => left == right,
        "!=" => left != right,
        "<" => number(left)? < number(right)?,
        "<=" => number(left)? <= number(right)?,
        ">" => number(left)? > number(right)?,
        ">=" => number(left)? >= number(right)?,
        _ => return Ok(Amount::Number(arithmetic(number(left)?, symbol, number(right)?))),
    }))
}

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
