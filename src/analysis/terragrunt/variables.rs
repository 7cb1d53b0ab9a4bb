//! Finds the values that a unit's `inputs` give to Terraform's variables.

use std::collections::BTreeSet;

use super::StackReader;
use super::config::EvaluatedConfig;
use super::evaluation::Evaluation;
use crate::analysis::terraform::{Argument, Invocation, UNIT_FILES};
use crate::base::path::ProjectPath;
use crate::language::value::{Text, Value};

impl StackReader<'_> {
    /// The variables that Terraform is certain to get in the unit in `dir`, when Terragrunt is run with `outer`.
    ///
    /// Terragrunt passes `inputs` in the environment, which is the weakest source of a variable. So this is `None`
    /// if a flag or a variable file may set any.
    pub(super) fn variables_of_unit(&self, dir: &ProjectPath, outer: &Invocation) -> Option<Invocation> {
        let has_flags = outer.arguments.iter().any(|(argument, _)| may_override_inputs(argument));
        if has_flags || !self.automatic_files(dir).is_empty() {
            return None;
        }
        let file = self.shared.unit_file(dir).unwrap_or_else(|| dir.child(UNIT_FILES[0]));
        let evaluation = Evaluation::new(&self.shared, dir, &outer.environment);
        let configs = evaluation.evaluate_configs(&evaluation.evaluator, &file, None);
        if evaluation.may_have_missed_a_file() || configs.iter().any(sets_variables_otherwise) {
            return None;
        }

        let names: BTreeSet<&str> = configs.iter().flat_map(|config| config.names(&["inputs"])).collect();
        let mut arguments = Vec::new();
        for name in names {
            // A variable that is left out here may have any value.
            if let Some(value) = certain_input(&configs, name).and_then(as_env_value) {
                arguments.push((Argument::EnvVariable(name.to_owned(), value), None));
            }
        }
        // Terragrunt leaves a variable alone if the environment has it already.
        arguments.extend(outer.arguments.iter().cloned());
        let workspace = Some(Text::unknown());
        Some(Invocation { workspace, arguments, is_complete: true, ..Invocation::default() })
    }
}

impl Evaluation<'_> {
    /// Whether an included file may be missing from the configuration, because it is broken or its path is unknown.
    fn may_have_missed_a_file(&self) -> bool {
        let facts = self.facts.borrow();
        !facts.errors.is_empty() || !facts.warnings.is_empty()
    }
}

/// Whether `argument` may give a variable a value that wins over the environment.
fn may_override_inputs(argument: &Argument) -> bool {
    matches!(argument, Argument::Variable(..) | Argument::VariableFile(_) | Argument::Unknown)
}

/// Whether `config` may set variables other than by `inputs`: through `extra_arguments`, or in a generated file.
fn sets_variables_otherwise(config: &EvaluatedConfig) -> bool {
    let passes_variables = |label: &str| {
        let attribute = |name| config.get(&["terraform", "extra_arguments", label, name]);
        let has_flags = attribute("arguments").is_some_and(|list| {
            let words: Vec<Text> = list.members().iter().flat_map(|(_, word)| word.texts()).collect();
            Argument::among_texts(&words).iter().any(may_override_inputs)
        });
        has_flags
            || ["required_var_files", "optional_var_files", "env_vars"]
                .into_iter()
                .any(|name| attribute(name).is_some())
    };
    let writes_variables = |label: &str| {
        let path = config.get(&["generate", label, "path"]).and_then(Value::as_str);
        path.is_none_or(|path| path.contains(".tfvars"))
    };
    config.names(&["terraform", "extra_arguments"]).any(passes_variables)
        || config.get(&["generate"]).is_some_and(Value::is_unknown)
        || config.names(&["generate"]).any(writes_variables)
}

/// The input `name`, if just one file sets it. A deep merge would mix the values of several.
fn certain_input<'c>(configs: &'c [EvaluatedConfig], name: &str) -> Option<&'c Value> {
    let mut setters = configs.iter().filter(|config| config.get(&["inputs", name]).is_some());
    let only = setters.next().filter(|config| config.is_certain && setters.next().is_none())?;
    only.get(&["inputs", name])
}

/// `value` as Terragrunt writes it into the environment, or `None` if a part of it is unknown.
fn as_env_value(value: &Value) -> Option<Text> {
    match value.as_str() {
        Some(text) => Some(text.into()),
        None => Some(value.to_json().ok()?.into()),
    }
}
