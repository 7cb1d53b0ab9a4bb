//! Passes the outputs of earlier stacks to later ones.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::{Executor, Job, Planner};
use crate::deployments::{Deployment, DeploymentId, Deployments, unknown_stack_id};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::eval::{Evaluator, functions};
use crate::globals::Globals;
use crate::process::Output;
use crate::project::{Input, SharingBackend, Stack};
use crate::syntax::{Name, Printer};
use crate::terraform::Secrets;
use crate::value::Value;

type Outputs = Result<Value, Diagnostics>;

/// The index of a deployment, and the name of a backend.
type Question = (DeploymentId, Name);

pub(crate) struct Sharing<'a> {
    all: &'a Deployments<'a>,
    planner: &'a Planner<'a>,
    globals: &'a Globals<'a>,
    executor: &'a dyn Executor,
    /// Each backend asks each stack once, however many want its outputs.
    outputs: Mutex<FxHashMap<Question, Arc<OnceLock<Outputs>>>>,
}

#[derive(Default)]
pub(crate) struct Inputs {
    /// A `TF_VAR_` variable for each input.
    pub env: Vec<(String, String)>,
    pub mocked: Vec<String>,
    pub warnings: Diagnostics,
    /// The outputs that their stacks mark as sensitive.
    pub secrets: Secrets,
}

impl<'a> Sharing<'a> {
    pub fn new(all: &'a Deployments<'a>, planner: &'a Planner<'a>, executor: &'a dyn Executor) -> Self {
        let globals = planner.globals();
        Self { all, planner, globals, executor, outputs: Mutex::default() }
    }

    pub fn inputs(&self, deployment: &Deployment, may_mock: bool) -> Result<Inputs, Diagnostics> {
        let stack = deployment.stack;
        let (scope, mut inputs) = (self.globals.for_stack(stack)?, Inputs::default());
        for input in self.globals.project().directory_of(stack).inputs() {
            let mut evaluator = scope.evaluator();
            let (producer, backend) = self.source(stack, input, &mut evaluator)?;
            let [producer] = self.all.counterparts(producer, deployment.name()) else {
                let error = Diagnostic::error(format!(
                    "{} has several deployments, and none is that of {deployment}",
                    producer.dir
                ));
                return Err(error
                    .at(&input.from_stack_id.span)
                    .hint("put both stacks in a deployment of the same name")
                    .into());
            };
            let outputs = self.outputs(producer, backend);
            let all = outputs.iter().filter_map(Value::as_fields).flat_map(|outputs| outputs.iter());
            let sensitive =
                all.filter(|(_, output)| output.get("sensitive").and_then(Value::as_bool) == Some(true));
            for json in sensitive.filter_map(|(_, output)| output.get("value")?.to_json().ok()) {
                inputs.secrets.add(&serde_json::from_str(&json).unwrap_or_default());
            }
            let cause =
                outputs.as_ref().err().and_then(|errors| errors.first()).map(|error| error.message.clone());
            let nothing = || Value::object_from_sorted(Vec::new());
            evaluator
                .bind("outputs", if may_mock { outputs.unwrap_or_else(|_| nothing()) } else { outputs? });
            let value = match (evaluator.evaluate(&input.value), &input.mock) {
                (Err(error), Some(mock)) if may_mock && !error.fatal => {
                    let warning =
                        Diagnostic::warning(format!("the input `{}` of {} is mocked", input.name, stack.dir));
                    inputs.warnings.push(warning.note(cause.unwrap_or_else(|| error.message.clone())));
                    inputs.mocked.push(input.name.to_string());
                    evaluator.evaluate(mock)?
                }
                (value, _) => value.map_err(|error| cause.into_iter().fold(error, Diagnostic::note))?,
            };
            let mut text = String::new();
            Printer::new(&mut text)
                .value(&value)
                .map_err(|cause| Diagnostic::from(cause).at(&input.value.span))?;
            inputs.env.push((format!("TF_VAR_{}", input.name), text));
        }
        Ok(inputs)
    }

    fn source(
        &self,
        stack: &Stack,
        input: &Input,
        evaluator: &mut Evaluator,
    ) -> Result<(&Stack, &SharingBackend)> {
        let id = evaluator.evaluate_string(&input.from_stack_id, "from_stack_id")?;
        let producer = self
            .all
            .project
            .stack_with_id(&id)
            .ok_or_else(|| unknown_stack_id(&id).at(&input.from_stack_id.span))?;
        let name = evaluator.evaluate_string(&input.backend, "backend")?;
        let missing = || {
            Diagnostic::error(format!("there is no `sharing_backend` called {name:?}"))
                .at(&input.backend.span)
        };
        Ok((producer, self.globals.project().sharing_backend(stack, &name).ok_or_else(missing)?))
    }

    fn outputs(&self, stack: &Deployment, backend: &SharingBackend) -> Outputs {
        let key = (stack.id, backend.name.clone());
        let cell =
            self.outputs.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_init(|| self.ask(stack, backend)).clone()
    }

    /// What the command prints may be secret, so no error repeats it.
    fn ask(&self, producer: &Deployment, backend: &SharingBackend) -> Outputs {
        let (stack, mut env) = (producer.stack, Vec::new());
        // As in Terramate, it gets no `run.env`; but a deployment cannot be found without its own.
        if producer.declared.is_some() {
            env = self.planner.plan(std::slice::from_ref(producer), |_, _| Ok(Vec::new()))?.remove(0).env;
        }
        let command: Vec<String> = backend.command.iter().map(|word| word.to_string()).collect();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let output = Some(Output { stdout: &mut stdout, stderr: &mut stderr });
        let code = self.executor.execute(Job {
            stack,
            deployment: producer,
            command: &command,
            env: &env,
            output,
        })?;
        let failure = |how: String| {
            Diagnostic::error(format!("cannot get the outputs of {producer}: `{}` {how}", command.join(" ")))
        };
        if code != 0 {
            return Err(
                failure(format!("exited with {code}: {}", String::from_utf8_lossy(&stderr).trim())).into()
            );
        }
        let json = vec![Value::from(&*String::from_utf8_lossy(&stdout))];
        let decoded = functions::lookup("tm_jsondecode")
            .map(|decode| decode.invoke(json, &Evaluator::without_functions()));
        Ok(decoded.and_then(Result::ok).ok_or_else(|| failure("did not print JSON".to_owned()))?)
    }
}
