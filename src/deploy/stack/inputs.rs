//! Works out the values of a deployment's `input` blocks, from the outputs that other stacks have or are planned to
//! have.

use std::collections::BTreeMap;

use super::runner::StackRunner;
use crate::analysis::deployments::Deployment;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::deploy::preview::{UNKNOWN_EXPRESSION, Upstreams};

use crate::codegen::project::{Input, SharingBackend};
use crate::deploy::client::Failure;
use crate::deploy::run::{add_secret_shared_outputs, fetch_outputs, input_source, input_text};
use crate::language::syntax::quote;
use crate::language::value::Value;

/// For each variable that is not wholly known yet, the expression that stands for it in a preview.
pub(in crate::deploy) type UnknownVariables = BTreeMap<String, String>;

impl StackRunner<'_> {
    /// Gives Terraform a `TF_VAR_` variable for each input, and returns those that are not wholly known yet.
    ///
    /// The planned outputs in `upstreams` take the place of the current ones. No mock is ever used.
    pub fn set_inputs(&mut self, upstreams: &Upstreams) -> Result<UnknownVariables, Failure> {
        let tree = self.tree;
        let mut unknown = UnknownVariables::new();
        let mut inputs = tree.project().directory_of(self.deployment.stack).inputs().peekable();
        if inputs.peek().is_none() {
            return Ok(unknown);
        }
        let scope = tree.task_builder.globals().for_stack(self.deployment.stack)?;
        for input in inputs {
            let mut evaluator = scope.evaluator();
            let (producer, backend) =
                input_source(&tree.selection.all, self.deployment, input, &mut evaluator)?;
            let outputs = match upstreams.get(&producer.id) {
                Some(planned) => planned.as_value(),
                None => self.current_outputs(producer, backend)?,
            };
            self.session.secrets.learn(|secrets| add_secret_shared_outputs(&outputs, secrets));
            evaluator.bind("outputs", outputs);
            let lacking =
                |error: Diagnostic| error.note(format!("the input takes the outputs of {producer}"));
            let value = evaluator.evaluate(&input.value).map_err(lacking)?;
            let mut text = expression(input, &value)?;
            if value.holds_unknown() {
                unknown.insert(input.name.to_string(), std::mem::replace(&mut text, "null".to_owned()));
            }
            self.env.insert(format!("TF_VAR_{}", input.name), text);
        }
        Ok(unknown)
    }

    /// The outputs that `producer` has now. They are read in its own environment and workspace, even if it is not
    /// selected.
    fn current_outputs(&self, producer: &Deployment, backend: &SharingBackend) -> Result<Value, Diagnostics> {
        self.tree.shared_outputs.get((producer.id, backend.name.clone()), || {
            let runner = StackRunner::new(self.session, self.tree, producer.id)?;
            if runner.has_code() {
                runner.init().map_err(|failure| {
                    Diagnostic::error(format!("cannot get the outputs of {producer}"))
                        .note(failure.to_string())
                })?;
            }
            fetch_outputs(&*self.tree.executor, producer, backend, &Vec::from_iter(runner.env.clone()))
        })
    }
}

/// An input's value as Terraform's code, in which the known parts stay known.
fn expression(input: &Input, value: &Value) -> Result<String, Diagnostic> {
    if !value.holds_unknown() {
        return input_text(input, value);
    }
    if let Some(fields) = value.as_fields() {
        let entries =
            fields.iter().map(|(name, value)| Ok(format!("{} = {}", quote(name), expression(input, value)?)));
        return Ok(format!("{{ {} }}", entries.collect::<Result<Vec<_>, Diagnostic>>()?.join(", ")));
    }
    let Some(items) = value.as_items() else { return Ok(UNKNOWN_EXPRESSION.to_owned()) };
    let items = items.iter().map(|item| expression(input, item));
    Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(", ")))
}
