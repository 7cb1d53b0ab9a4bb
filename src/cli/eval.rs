//! `terrace experimental eval`, `partial-eval` and `get-config-value` evaluate expressions from the command line.

use std::process::ExitCode;
use std::sync::Arc;

use super::{Context, Outcome};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source};
use crate::codegen::globals::Globals;
use crate::language::eval::{Assigned, At, Definition, Evaluator};
use crate::language::syntax::{self, Expr, Name};
use crate::language::value::Value;

/// Evaluate expressions with the globals and metadata of the working directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace experimental eval -g 'n=2' 'global.n * 21'")]
pub(super) struct EvalArgs {
    #[command(flatten)]
    input: ExpressionArgs,
    /// Print each result as JSON
    #[arg(long)]
    as_json: bool,
}

/// Show what `generate_hcl` would make of expressions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace experimental partial-eval '\"${terramate.stack.name}-${var.suffix}\"'"
)]
pub(super) struct PartialArgs {
    #[command(flatten)]
    input: ExpressionArgs,
}

/// Print globals or metadata
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace experimental get-config-value --as-json terramate.stack.tags")]
pub(super) struct ValueArgs {
    #[command(flatten)]
    input: ExpressionArgs,
    /// Print each value as JSON
    #[arg(long)]
    as_json: bool,
}

#[derive(clap::Args)]
struct ExpressionArgs {
    /// Set or override a global
    #[arg(short, long = "global", value_name = "NAME=EXPR")]
    globals: Vec<String>,
    /// One result is printed for each
    #[arg(required = true, value_name = "EXPR", allow_negative_numbers = true)]
    expressions: Vec<String>,
}

pub(super) fn eval(args: EvalArgs, cx: &Context) -> Outcome {
    print_each(&args.input, cx, |evaluator, expr| show(evaluator, expr, args.as_json))
}

pub(super) fn partial_eval(args: PartialArgs, cx: &Context) -> Outcome {
    print_each(&args.input, cx, |evaluator, expr| {
        Ok(syntax::print_expression(&evaluator.evaluate_partially(expr)?)?)
    })
}

pub(super) fn get_config_value(args: ValueArgs, cx: &Context) -> Outcome {
    print_each(&args.input, cx, |evaluator, expr| match expr.as_reference() {
        Some((name, _)) if matches!(&**name, "global" | "terramate") => show(evaluator, expr, args.as_json),
        _ => Err(Diagnostic::error("expected a name under `global` or `terramate`")
            .at(&expr.span)
            .hint("`eval` takes any expression")),
    })
}

/// The value of `expr` as JSON, or else as HCL. A string is then given without quotes.
fn show(evaluator: &mut Evaluator, expr: &Expr, as_json: bool) -> Result<String> {
    match evaluator.evaluate(expr)? {
        value if as_json => value.to_json().at(&expr.span),
        Value::String(text) => Ok(text.to_string()),
        value => Ok(syntax::print_value(&value)?),
    }
}

/// Prints what `evaluate` makes of each expression, with the globals of the working directory and of `--global`.
fn print_each(
    input: &ExpressionArgs,
    cx: &Context,
    evaluate: impl Fn(&mut Evaluator, &Expr) -> Result<String>,
) -> Outcome {
    let project = cx.project()?;
    let directory = cx.current_directory(project)?;
    let mut overrides = Vec::new();
    for argument in &input.globals {
        // A `;` parts several assignments, unless it belongs to the expression.
        let several = |error| argument.split(';').map(parse_override).collect::<Result<_>>().or(Err(error));
        overrides.extend(parse_override(argument).map(|one| vec![one]).or_else(several)?);
    }
    // Outside a stack, globals that need one fail. That matters only if an expression fails too.
    let (scope, failed_globals) = Globals::new(project).as_far_as_possible(directory, &overrides);
    if let Some(fatal) = failed_globals.iter().find(|error| error.fatal) {
        return Err(fatal.clone().into());
    }
    let mut evaluator = scope.evaluator();
    for text in &input.expressions {
        let result = evaluate(&mut evaluator, &parse(text)?).map_err(|error| {
            failed_globals
                .iter()
                .cloned()
                .map(Diagnostic::into_warning)
                .chain([error])
                .collect::<Diagnostics>()
        });
        cx.print_exact(result? + "\n")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The definition of a global that one `NAME=EXPR` of `--global` makes.
fn parse_override(assignment: &str) -> Result<Arc<Definition>> {
    let malformed = || Diagnostic::error(format!("`--global` takes NAME=EXPR, not {assignment:?}"));
    let (name, text) =
        assignment.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(malformed)?;
    // Each gets a directory of its own, so that it counts as an override of any other.
    let expr = syntax::parse_expression(&Source::new(format!("--global/{name}/value"), text))?;
    let path = name.splitn(256, '.').map(Name::from).collect();
    Ok(Arc::new(Definition::new("global", path, expr.span.clone(), Assigned::Expression(expr))))
}

/// Parses an expression that was typed on the command line.
pub(super) fn parse(text: &str) -> Result<Expr> {
    syntax::parse_expression(&Source::new("<command line>", text))
}
