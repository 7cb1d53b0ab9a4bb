//! Prints trees and values as HCL text, with Terramate's line breaks.
//!
//! Spacing is left to `layout`. The few spaces written here are those that Terramate shows where it prints without
//! layout, as in `script info`.

use std::fmt::Write;

use super::scan::extends_number;
use super::{
    Call, Expr, ExprKind, For, Step, UnaryOp, format, is_identifier, parse_expression, write_quoted,
};
use crate::base::diagnostic::{Diagnostic, Source};
use crate::language::value::Value;

/// The error for an infinite number, which HCL has no way to write.
#[derive(Debug)]
pub(crate) struct Unprintable;

impl From<Unprintable> for Diagnostic {
    fn from(_: Unprintable) -> Self {
        Self::error("an infinite number cannot be written as HCL")
    }
}

pub(super) type Printed = Result<(), Unprintable>;

/// The text of `value`, laid out as `terraform fmt` would, with each list on one line.
pub(crate) fn print_value(value: &Value) -> Result<String, Unprintable> {
    let mut text = String::new();
    Printer::new(&mut text).value(value)?;
    // Text that is too wide to align means the same without.
    Ok(format(&text).unwrap_or(text))
}

/// The text of `expr`, laid out as `terraform fmt` would, with each list on one line.
pub(crate) fn print_expression(expr: &Expr) -> Result<String, Unprintable> {
    let mut text = String::new();
    Printer::new(&mut text).expression(expr)?;
    // Text that is too wide to align means the same without.
    Ok(format(&text).unwrap_or(text))
}

/// The precedences above those of the binary operators. A term needs no parentheses anywhere.
const UNARY_PRECEDENCE: u8 = 7;
const TERM_PRECEDENCE: u8 = 8;

/// Appends expressions and values to a string, without layout.
pub(crate) struct Printer<'a> {
    pub(super) out: &'a mut String,
    pub(super) context: PrintContext,
}

/// The syntax around the expression being printed.
#[derive(Clone, Copy, Default)]
pub(super) struct PrintContext {
    /// Whether the expression is in brackets, where line breaks mean nothing.
    pub bracketed: bool,
    /// Whether more of the same attribute or item follows on this line.
    pub continued: bool,
    pub in_heredoc: bool,
}

impl PrintContext {
    /// Whether a heredoc can be written here. It ends its line, which would cut short whatever follows outside
    /// brackets.
    pub fn allows_heredoc(self) -> bool {
        self.bracketed || !self.continued
    }
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut String) -> Self {
        Self { out, context: PrintContext::default() }
    }

    /// Prints `value` as HCL. Fails for one that has no literal, such as infinity.
    pub fn value(&mut self, value: &Value) -> Printed {
        match value {
            Value::Null(_) => self.out.push_str("null"),
            Value::Bool(flag) => self.out.push_str(if *flag { "true" } else { "false" }),
            Value::Number(number) if number.is_infinite() => return Err(Unprintable),
            Value::Number(number) => _ = write!(self.out, "{number}"),
            Value::String(text) => write_quoted(self.out, text),
            Value::Expression(text) if text.ends_with('\n') && !self.context.allows_heredoc() => {
                _ = write!(self.out, "({text})")
            }
            Value::Expression(text) => self.out.push_str(text),
            // The name of a variable that no dialect defines, so that the code reads back as an unknown value.
            Value::Unknown(_) => self.out.push_str("unknown"),
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
                self.bracketed("[", "]", |printer| printer.separated(items.iter(), Self::value))?;
            }
            Value::Object(entries) | Value::Map(entries) => {
                self.object(entries.iter().enumerate(), |printer, (index, (key, value))| {
                    // A leading `for` would start a loop.
                    if is_identifier(key) && (index > 0 || &**key != "for") {
                        printer.out.push_str(key);
                    } else {
                        write_quoted(printer.out, key);
                    }
                    printer.out.push_str(" = ");
                    printer.value(value)
                })?;
            }
        }
        Ok(())
    }

    /// Prints any expression as HCL.
    pub fn expression(&mut self, expr: &Expr) -> Printed {
        match &expr.kind {
            ExprKind::Literal(value) => self.value(value),
            ExprKind::String(_) | ExprKind::Template(_) | ExprKind::Wrapped(_) | ExprKind::TemplateFor(_) => {
                self.template(expr)
            }
            ExprKind::Variable(name) => self.verbatim(name),
            ExprKind::Traversal(base, steps) => {
                self.continued(|printer| printer.operand(base, TERM_PRECEDENCE))?;
                self.steps(steps)
            }
            ExprKind::Call(call) => self.call(call),
            ExprKind::Tuple(items) => {
                self.bracketed("[", "]", |printer| printer.separated(items.iter(), Self::expression))
            }
            ExprKind::Object(items) => self.object(items.iter(), |printer, (key, value)| {
                printer.continued(|printer| printer.expression(key))?;
                printer.out.push_str(" = ");
                printer.expression(value)
            }),
            ExprKind::For(each) if each.key.is_some() => {
                self.bracketed("{", "}", |printer| printer.for_loop(each))
            }
            ExprKind::For(each) => self.bracketed("[", "]", |printer| printer.for_loop(each)),
            ExprKind::Parenthesized(inner) => self.bracketed("(", ")", |printer| printer.expression(inner)),
            ExprKind::Unary(operator, operand) => {
                self.out.push(if *operator == UnaryOp::Negate { '-' } else { '!' });
                self.operand(operand, UNARY_PRECEDENCE)
            }
            ExprKind::Binary(operator, operands) => {
                let [left, right] = &**operands;
                self.continued(|printer| printer.operand(left, operator.precedence()))?;
                self.out.extend([" ", operator.symbol(), " "]);
                self.operand(right, operator.precedence() + u8::from(!operator.is_associative()))
            }
            ExprKind::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                self.continued(|printer| {
                    printer.operand(condition, 1)?;
                    printer.out.push('?');
                    printer.expression(then)
                })?;
                self.out.push(':');
                self.expression(otherwise)
            }
        }
    }

    /// Prints `expr`, in parentheses if it is spliced-in code that would otherwise regroup with its neighbours.
    fn operand(&mut self, expr: &Expr, least_precedence: u8) -> Printed {
        let ExprKind::Literal(Value::Expression(text)) = &expr.kind else { return self.expression(expr) };
        let precedence = match parse_expression(&Source::new("", &**text)).map(|spliced| spliced.kind) {
            Ok(ExprKind::Conditional(_)) => 0,
            Ok(ExprKind::Binary(operator, _)) => operator.precedence(),
            Ok(ExprKind::Unary(..)) => UNARY_PRECEDENCE,
            _ => TERM_PRECEDENCE,
        };
        if precedence < least_precedence {
            self.bracketed("(", ")", |printer| printer.expression(expr))
        } else {
            self.expression(expr)
        }
    }

    /// Prints the attributes, indexes and splats of a traversal.
    fn steps(&mut self, steps: &[Step]) -> Printed {
        for (index, step) in steps.iter().enumerate() {
            match step {
                Step::Attribute(name, _) => {
                    self.out.extend([if extends_number(name) { " ." } else { "." }, name])
                }
                Step::Index(key) => self.index(key)?,
                Step::Splat(inner) if index + 1 == steps.len() => {
                    self.out.push_str("[*]");
                    self.steps(inner)?;
                }
                // With `[*]`, the steps after this splat would apply to each element.
                Step::Splat(inner) => {
                    self.out.push_str(".*");
                    for step in inner {
                        match step {
                            Step::Index(position) => {
                                self.bracketed(" .", "", |printer| printer.expression(position))?
                            }
                            _ => self.steps(std::slice::from_ref(step))?,
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Prints `[key]`. A string key is always quoted, never a heredoc.
    fn index(&mut self, key: &Expr) -> Printed {
        self.bracketed("[", "]", |printer| match key.as_str() {
            Some(text) => printer.verbatim(&super::quote(text)),
            None => printer.expression(key),
        })
    }

    fn call(&mut self, call: &Call) -> Printed {
        self.out.push_str(&call.name);
        let close = if call.expands_last { "...)" } else { ")" };
        self.bracketed("(", close, |printer| printer.separated(call.arguments.iter(), Self::expression))
    }

    /// Prints a `for` expression without its brackets.
    fn for_loop(&mut self, each: &For) -> Printed {
        self.loop_header(each)?;
        self.out.push(':');
        if let Some(key) = &each.key {
            self.expression(key)?;
            self.out.push_str("=>");
        }
        self.expression(&each.value)?;
        if each.groups {
            self.out.push_str("...");
        }
        if let Some(condition) = &each.condition {
            self.out.push_str(" if ");
            self.expression(condition)?;
        }
        Ok(())
    }

    /// Prints `for key, value in collection`.
    pub(super) fn loop_header(&mut self, each: &For) -> Printed {
        self.out.push_str("for ");
        if let Some(key_name) = &each.key_name {
            self.out.extend([key_name, ", "]);
        }
        self.out.extend([&each.value_name, " in "]);
        self.expression(&each.collection)
    }

    fn verbatim(&mut self, text: &str) -> Printed {
        self.out.push_str(text);
        Ok(())
    }

    /// Prints `items` with commas between them.
    fn separated<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        print: impl Fn(&mut Self, T) -> Printed,
    ) -> Printed {
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            print(self, item)?;
        }
        Ok(())
    }

    /// Prints `items` in braces, each on a line of its own.
    fn object<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        print: impl Fn(&mut Self, T) -> Printed,
    ) -> Printed {
        self.out.push_str(if items.len() == 0 { "{" } else { "{\n" });
        for item in items {
            self.in_context(
                PrintContext { bracketed: false, continued: false, ..self.context },
                |printer| print(printer, item),
            )?;
            self.out.push('\n');
        }
        self.verbatim("}")
    }

    /// Runs `print` between `open` and `close`, where line breaks mean nothing.
    pub(super) fn bracketed(
        &mut self,
        open: &str,
        close: &str,
        print: impl FnOnce(&mut Self) -> Printed,
    ) -> Printed {
        self.out.push_str(open);
        self.in_context(PrintContext { bracketed: true, ..self.context }, print)?;
        self.verbatim(close)
    }

    /// Runs `print` for something that more code follows on the same line.
    fn continued(&mut self, print: impl FnOnce(&mut Self) -> Printed) -> Printed {
        self.in_context(PrintContext { continued: true, ..self.context }, print)
    }

    /// Runs `print` in `context`, and then restores the outer one.
    pub(super) fn in_context(
        &mut self,
        context: PrintContext,
        print: impl FnOnce(&mut Self) -> Printed,
    ) -> Printed {
        let outer = std::mem::replace(&mut self.context, context);
        let printed = print(self);
        self.context = outer;
        printed
    }
}
