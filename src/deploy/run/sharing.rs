//! Passes the outputs of earlier stacks to later ones, through `input` blocks.

use super::{Executor, Job, Task, TaskBuilder};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments, unknown_stack_id};
use crate::analysis::terraform::Secrets;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Memo;
use crate::base::process::Output;
use crate::codegen::project::{Input, SharingBackend};
use crate::language::eval::{Evaluator, functions};
use crate::language::syntax::{Name, Printer};
use crate::language::value::Value;

/// The outputs of each deployment, by the name of the backend that has fetched them. Each is fetched once.
pub(crate) type SharedOutputs = Memo<(DeploymentId, Name), Result<Value, Diagnostics>>;

/// Evaluates the `input` blocks of a run, and caches the outputs that they take.
pub(super) struct Sharing<'a> {
    all: &'a Deployments<'a>,
    task_builder: &'a TaskBuilder<'a>,
    executor: &'a dyn Executor,
    outputs: SharedOutputs,
}

/// The evaluated `input` blocks of one deployment.
#[derive(Default)]
pub(super) struct InputValues {
    /// A `TF_VAR_` variable for each input.
    pub env: Vec<(String, String)>,
    /// The names of the inputs that got their `mock` value.
    pub mocked: Vec<String>,
    pub warnings: Diagnostics,
}

impl<'a> Sharing<'a> {
    pub fn new(
        all: &'a Deployments<'a>,
        task_builder: &'a TaskBuilder<'a>,
        executor: &'a dyn Executor,
    ) -> Self {
        Self { all, task_builder, executor, outputs: SharedOutputs::default() }
    }

    /// Evaluates the inputs of `deployment`. If `task` allows it, an input whose value cannot be had gets its `mock`.
    pub fn inputs(&self, deployment: &Deployment, task: &Task) -> Result<InputValues, Diagnostics> {
        let may_mock = task.mocks_on_failure;
        let stack = deployment.stack;
        let scope = self.task_builder.globals().for_stack(stack)?;
        let mut inputs = InputValues::default();
        for input in self.all.project.directory_of(stack).inputs() {
            let mut evaluator = scope.evaluator();
            let (producer, backend) = input_source(self.all, deployment, input, &mut evaluator)?;
            let outputs =
                self.outputs.get((producer.id, backend.name.clone()), || self.outputs_of(producer, backend));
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
                (value, _) => value.map_err(|error| match cause {
                    Some(cause) => error.note(cause),
                    None => error,
                })?,
            };
            inputs.env.push((format!("TF_VAR_{}", input.name), input_text(input, &value)?));
        }
        Ok(inputs)
    }

    /// Fetches the outputs of `producer`, in the environment that selects its state.
    fn outputs_of(&self, producer: &Deployment, backend: &SharingBackend) -> Result<Value, Diagnostics> {
        let mut env =
            self.task_builder.build(std::slice::from_ref(producer), |_, _| Ok(Vec::new()))?.remove(0).env;
        // In Terramate the command gets no `run.env`. But without these it would answer for another state.
        if producer.declared.is_none() {
            env.retain(|(name, _)| matches!(&**name, "TF_WORKSPACE" | "TF_DATA_DIR"));
        }
        fetch_outputs(self.executor, producer, backend, &env)
    }
}

/// The deployment whose outputs an input of `reader` takes, and the backend that fetches them.
pub(crate) fn input_source<'d, 'p>(
    all: &'d Deployments<'p>,
    reader: &Deployment,
    input: &Input,
    evaluator: &mut Evaluator,
) -> Result<(&'d Deployment<'p>, &'p SharingBackend)> {
    let id = evaluator.evaluate_string(&input.from_stack_id, "from_stack_id")?;
    let stack =
        all.project.stack_with_id(&id).ok_or_else(|| unknown_stack_id(&id).at(&input.from_stack_id.span))?;
    let name = evaluator.evaluate_string(&input.backend, "backend")?;
    let backend = all.project.sharing_backend(reader.stack, &name).ok_or_else(|| {
        Diagnostic::error(format!("there is no `sharing_backend` called {name:?}")).at(&input.backend.span)
    })?;
    let [producer] = all.counterparts(stack, reader.name()) else {
        let error =
            Diagnostic::error(format!("{} has several deployments, and none is that of {reader}", stack.dir));
        return Err(error
            .at(&input.from_stack_id.span)
            .hint("put both stacks in a deployment of the same name"));
    };
    Ok((producer, backend))
}

/// Runs the backend's command in the producer. What it prints may be secret, so no error repeats it.
pub(crate) fn fetch_outputs(
    executor: &dyn Executor,
    producer: &Deployment,
    backend: &SharingBackend,
    env: &[(String, String)],
) -> Result<Value, Diagnostics> {
    let command: Vec<String> = backend.command.iter().map(|word| word.to_string()).collect();
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let output = Some(Output { stdout: &mut stdout, stderr: &mut stderr });
    let code = executor.execute(Job {
        stack: producer.stack,
        deployment: producer,
        command: &command,
        env,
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
    Ok(parse_json(&String::from_utf8_lossy(&stdout))
        .ok_or_else(|| failure("did not print JSON".to_owned()))?)
}

/// `json` as `tm_jsondecode` reads it, which keeps long numbers exact, or `None` if it is not valid.
pub(crate) fn parse_json(json: &str) -> Option<Value> {
    functions::lookup("tm_jsondecode")?.invoke(vec![Value::from(json)], &Evaluator::without_functions()).ok()
}

/// An input's value as its `TF_VAR_` variable spells it.
pub(crate) fn input_text(input: &Input, value: &Value) -> Result<String> {
    let mut text = String::new();
    Printer::new(&mut text).value(value).map_err(|cause| Diagnostic::from(cause).at(&input.value.span))?;
    Ok(text)
}

/// Adds to `secrets` those of `outputs` that their stack marks as sensitive.
pub(crate) fn add_secret_shared_outputs(outputs: &Value, secrets: &mut Secrets) {
    for (_, output) in outputs.as_fields().into_iter().flat_map(|outputs| outputs.iter()) {
        let is_sensitive = output.get("sensitive").and_then(Value::as_bool) == Some(true);
        if is_sensitive && let Some(json) = output.get("value").and_then(|value| value.to_json().ok()) {
            secrets.add_json(&json);
        }
    }
}
