//! Finds the script that each stack runs, and evaluates its commands there.

use rustc_hash::FxHashMap;

use super::task::{ScriptPosition, Task};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::codegen::project::{Commands, Directory, Project, Script, Stack};
use crate::language::eval::Evaluator;
use crate::language::value::{Fields, Value};

/// One `script` block, and the stacks for which it is the nearest of its name.
pub(crate) struct Definition<'p> {
    pub script: &'p Script,
    pub stacks: Vec<&'p Stack>,
}

/// The directories at and below `top`, each right before its own children.
pub(crate) fn depth_first<'p>(project: &'p Project, top: &Directory) -> Vec<&'p Directory> {
    let mut directories: Vec<_> =
        project.directories().iter().filter(|dir| dir.path.is_within(&top.path)).collect();
    directories.sort_by(|a, b| a.path.names().cmp(b.path.names()));
    directories
}

/// Every definition of the script called `labels`, each with those of `stacks` for which it is the nearest.
pub(crate) fn definitions<'p>(
    project: &'p Project,
    labels: &[String],
    stacks: &[&'p Stack],
) -> Result<Vec<Definition<'p>>> {
    let has_name = |script: &&Script| script.labels.iter().map(|label| &**label).eq(labels);
    let mut definitions = Vec::new();
    let mut defined_in = FxHashMap::default();
    for directory in depth_first(project, &project.directories()[0]) {
        if let Some(script) = directory.scripts().find(has_name) {
            defined_in.insert(directory.index, definitions.len());
            definitions.push(Definition { script, stacks: Vec::new() });
        }
    }
    for &stack in stacks {
        let nearest =
            project.ancestors(project.directory_of(stack)).find_map(|dir| defined_in.get(&dir.index));
        if let Some(&number) = nearest {
            definitions[number].stacks.push(stack);
        }
    }
    if definitions.is_empty() {
        let scripts = project.directories().iter().flat_map(Directory::scripts);
        let name = labels.join(" ");
        let known: Vec<_> = scripts.map(|script| script.labels.join(" ")).collect();
        return Err(
            Diagnostic::error(format!("script not found: {name}")).suggest(&name, known.iter().map(|n| &**n))
        );
    }
    Ok(definitions)
}

/// The commands of all jobs of `script`, evaluated for one stack. `definition` is its index among [`definitions`].
pub(crate) fn tasks(
    script: &Script,
    definition: usize,
    evaluator: &mut Evaluator,
) -> Result<Vec<Task>, Diagnostics> {
    evaluator.define_lets(&script.lets)?;
    let texts = script.jobs.iter().map(|job| (&job.name, &job.description));
    for (name, description) in texts.chain([(&script.name, &script.description)]) {
        for (what, expr) in [("name", name), ("description", description)] {
            // These are not shown, but an error in one fails the script.
            if let Some(expr) = expr {
                evaluator.evaluate_string(expr, what)?;
            }
        }
    }
    let mut tasks = Vec::new();
    for (job_number, job) in script.jobs.iter().enumerate() {
        let (Commands::One(expr) | Commands::Several(expr)) = &job.commands;
        let value = evaluator.evaluate(expr)?;
        let commands = match job.commands {
            Commands::One(_) => Ok(std::slice::from_ref(&value)),
            Commands::Several(_) => list(&value, "`commands`"),
        };
        for (number, command) in commands.map_err(|error| error.at(&expr.span))?.iter().enumerate() {
            let task = task(command).map_err(|error| error.at(&expr.span))?;
            tasks.push(Task {
                position: Some(ScriptPosition { script: definition, job: job_number, command: number }),
                ..task
            });
        }
    }
    Ok(tasks)
}

/// The items of `value`, which must be a list that is not empty. `what` names it in errors.
fn list<'v>(value: &'v Value, what: &str) -> Result<&'v [Value]> {
    match value {
        Value::Tuple(items) | Value::List(items) if items.is_empty() => {
            Err(Diagnostic::error(format!("{what} is empty")))
        }
        Value::Tuple(items) | Value::List(items) => Ok(items),
        other => Err(Diagnostic::error(format!("{what} must be a list, but is {}", other.kind()))),
    }
}

/// The task for `command`, which is a list of strings that may end in an object of options.
fn task(command: &Value) -> Result<Task> {
    let (words, options) = match list(command, "a command")? {
        [words @ .., Value::Object(options)] if !words.is_empty() => (words, task_with_options(options)?),
        words => (words, Task::default()),
    };
    let word = |word: &Value| {
        let wrong =
            || Diagnostic::error(format!("a command must hold only strings, but holds {}", word.kind()));
        word.as_str().map(str::to_owned).ok_or_else(wrong)
    };
    Ok(Task { command: words.iter().map(word).collect::<Result<_>>()?, ..options })
}

/// The options of a command that take a bool.
const SWITCHES: &[&str] =
    &["enable_sharing", "mock_on_fail", "sync_deployment", "sync_drift_status", "sync_preview", "terragrunt"];
/// The options of a command that take a string.
const TEXTS: &[&str] =
    &["layer", "sync_layer", "terraform_plan_file", "sync_terraform_plan_file", "tofu_plan_file"];

/// A task with no words yet, set as a command's `options` say. Those for Terramate Cloud are checked, and send nothing.
fn task_with_options(options: &Fields) -> Result<Task> {
    let mut task = Task::default();
    let mut syncs_preview = false;
    let mut has_plan_file = false;
    for (full_name, value) in options.iter() {
        let name =
            full_name.strip_prefix("cloud_").filter(|name| name.starts_with("sync_")).unwrap_or(full_name);
        let (is_right, wanted) = match name {
            _ if SWITCHES.contains(&name) => (value.as_bool().is_some(), "a bool"),
            _ if TEXTS.contains(&name) => (value.as_str().is_some(), "a string"),
            "plan_render_timeout" => (value.as_number().is_some(), "a number"),
            _ => {
                let error = Diagnostic::error(format!("a command has no option `{full_name}`"));
                return Err(error.suggest(name, SWITCHES.iter().chain(TEXTS).copied()));
            }
        };
        if !is_right {
            return Err(Diagnostic::error(format!(
                "`{full_name}` must be {wanted}, but is {}",
                value.kind()
            )));
        }
        let is_set = value.as_bool() != Some(false) && value.as_str() != Some("");
        match name {
            "enable_sharing" => task.shares_outputs = is_set,
            "mock_on_fail" => task.mocks_on_failure = is_set,
            _ => task.mentions_cloud |= is_set,
        }
        task.tolerates_changes |= is_set && name == "sync_drift_status";
        syncs_preview |= is_set && name == "sync_preview";
        has_plan_file |= is_set && name.ends_with("plan_file");
    }
    task.tolerates_changes |= syncs_preview && has_plan_file;
    Ok(task)
}
