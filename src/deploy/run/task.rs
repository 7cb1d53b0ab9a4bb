//! Evaluates what runs in each stack, for all of them before the first one starts.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::analysis::deployments::{Deployment, nearest_variables};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Source};
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Project, Stack};
use crate::language::eval::Evaluator;
use crate::language::syntax;
use crate::language::value::Value;

/// The commands that run in one deployment, with their environment.
pub(crate) struct StackRun {
    /// The variables of `run.env` and of the deployment, sorted by name.
    pub env: Vec<(String, String)>,
    pub tasks: Vec<Task>,
}

/// One command.
#[derive(Clone, Default)]
pub(crate) struct Task {
    /// The program and its arguments. It is never empty.
    pub command: Vec<String>,
    /// Where the command is in its script, if it is from one.
    pub position: Option<ScriptPosition>,
    /// Whether the command gets the stack's `input` blocks as variables.
    pub shares_outputs: bool,
    /// Whether an input whose value cannot be had gets its `mock`.
    pub mocks_on_failure: bool,
    /// Whether the command asks for a report to Terramate Cloud, which is not made.
    pub mentions_cloud: bool,
    /// Whether exit code 2 is a success. Terramate has it so where it reports drift or a preview, and pipelines rely on
    /// it.
    pub tolerates_changes: bool,
}

/// The position of a command in the scripts of a run. Each number counts from zero.
#[derive(Clone, Copy)]
pub(crate) struct ScriptPosition {
    /// The index among the definitions of the script.
    pub script: usize,
    pub job: usize,
    pub command: usize,
}

/// Evaluates what stacks need for a run.
pub(crate) struct TaskBuilder<'p> {
    globals: Globals<'p>,
    /// This process's environment.
    env: Value,
    target: Option<Value>,
}

impl<'p> TaskBuilder<'p> {
    /// `target` becomes `terramate.target`.
    pub fn new(project: &'p Project, target: Option<&str>) -> Self {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), Value::from(&*value.to_string_lossy())));
        let env = Value::object(variables.collect::<Vec<(syntax::Name, Value)>>());
        Self { globals: Globals::with_changing_files(project), env, target: target.map(Value::from) }
    }

    pub fn globals(&self) -> &Globals<'p> {
        &self.globals
    }

    /// Evaluates the environment and the `tasks` of each of `deployments`. An error has the failures of all.
    pub fn build(
        &self,
        deployments: &[Deployment],
        tasks: impl Fn(&Stack, &mut Evaluator) -> Result<Vec<Task>, Diagnostics> + Sync,
    ) -> Result<Vec<StackRun>, Diagnostics> {
        let build_one =
            |deployment @ Deployment { stack, .. }: &Deployment| -> Result<StackRun, Diagnostics> {
                let scope = self.globals.for_stack(stack)?;
                let mut evaluator = self.evaluator(&scope);
                Ok(StackRun {
                    env: self.environment(deployment, &mut evaluator)?,
                    tasks: tasks(stack, &mut evaluator)?,
                })
            };
        let runs: Vec<_> = deployments
            .par_iter()
            .map(|it| build_one(it).map_err(|errors| errors.in_stack(&it.stack.dir)))
            .collect();
        let mut errors = Diagnostics::default();
        let runs = runs.into_iter().filter_map(|run| errors.keep(run)).collect();
        errors.or_ok(runs)
    }

    /// An evaluator for `scope` that also knows `env` and `terramate.target`.
    fn evaluator<'s>(&self, scope: &'s Scope) -> Evaluator<'s> {
        let mut evaluator = scope.evaluator();
        evaluator.bind("env", self.env.clone());
        if let Some((target, fields)) = self.target.as_ref().zip(scope.terramate.as_fields()) {
            let fields = fields.iter().cloned().chain([("target".into(), target.clone())]);
            evaluator.bind("terramate", Value::object(fields.collect::<Vec<_>>()));
        }
        evaluator
    }

    /// The variables of `run.env` and of the deployment, sorted by name. One that is `null` is left out.
    fn environment(
        &self,
        deployment: &Deployment,
        evaluator: &mut Evaluator,
    ) -> Result<Vec<(String, String)>> {
        let mut env = BTreeMap::new();
        for (name, expr) in nearest_variables(self.globals.project(), deployment.stack) {
            match evaluator.evaluate(expr)? {
                Value::Null(_) => {}
                Value::String(text) => _ = env.insert(name.to_string(), text.to_string()),
                other => {
                    let message = format!("the variable `{name}` must be a string, but is {}", other.kind());
                    return Err(Diagnostic::error(message).at(&expr.span));
                }
            }
        }
        if let Some(declared) = &deployment.declared {
            declared.add_to_env(&mut env);
        }
        Ok(env.into_iter().collect())
    }
}

/// An argument of `run --eval`, read as the inside of an HCL string.
pub(crate) fn parse_argument(argument: &str) -> Result<syntax::Expr> {
    syntax::parse_expression(&Source::new("the argument", format!("\"{argument}\"")))
}
