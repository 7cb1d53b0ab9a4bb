//! Evaluates a `deployment` block for one stack, and turns it into Terraform's environment.

use std::collections::BTreeMap;

use super::environment::LazyScope;
use crate::analysis::terraform::{Argument, Invocation, quote_word};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::codegen::project::{DeploymentBlock, Reference};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, Name};
use crate::language::value::Value;

/// The commands that take `-var-file` in both Terraform and OpenTofu.
const TAKE_VARIABLES: [&str; 8] =
    ["init", "plan", "apply", "destroy", "import", "refresh", "console", "test"];

/// A `deployment` block with its expressions evaluated for one stack.
pub(crate) struct DeclaredDeployment {
    pub name: Name,
    /// The block's label.
    pub span: Span,
    pub workspace: Option<String>,
    /// The arguments for its `var_files` and `backend_config`. Paths start at the stack.
    pub(super) arguments: Vec<(Argument, Span)>,
    pub env: Vec<(String, String)>,
    /// Whether it gets a `TF_DATA_DIR` of its own. A block that only puts a stack in a wave leaves `.terraform` alone.
    pub has_own_data: bool,
}

impl DeclaredDeployment {
    /// Evaluates `block` for the stack of `scope`. `None` if the block's `condition` leaves the stack out.
    pub(super) fn evaluate(block: &DeploymentBlock, scope: &LazyScope) -> Result<Option<Self>, Diagnostics> {
        let name = block.name.text.clone();
        let span = block.name.span.clone();
        let expressions =
            [&block.condition, &block.workspace, &block.var_files, &block.backend_config, &block.env];
        let mut declared =
            Self { name, span, workspace: None, arguments: Vec::new(), env: Vec::new(), has_own_data: false };
        if expressions.iter().all(|expr| expr.is_none()) {
            return Ok(Some(declared));
        }
        let evaluator = &mut evaluator(scope, Some(&declared.name))?;
        if let Some(condition) = &block.condition
            && !evaluator.evaluate_bool(condition, "condition")?
        {
            return Ok(None);
        }
        if let Some(expr) = &block.workspace {
            let value = evaluator.evaluate(expr)?;
            let invalid = || Diagnostic::error("`workspace` must be a name, or null").at(&expr.span);
            let name = value
                .as_str()
                .filter(|name| !name.is_empty() && !name.contains(['/', '\\', ' ']))
                .ok_or_else(invalid);
            declared.workspace = if value.is_null() { None } else { Some(name?.to_owned()) };
        }
        if let Some(expr) = &block.var_files {
            for file in evaluator.evaluate_strings(expr, "var_files")? {
                declared
                    .arguments
                    .push((Argument::VariableFile(existing(scope, &file, expr)?.into()), expr.span.clone()));
            }
        }
        if let Some(expr) = &block.backend_config {
            let arguments = backend_arguments(scope, evaluator, expr)?;
            declared.arguments.extend(arguments.into_iter().map(|argument| (argument, expr.span.clone())));
        }
        if let Some(expr) = &block.env {
            declared.env = texts(&evaluator.evaluate(expr)?, "env", expr)?;
        }
        declared.has_own_data = declared.workspace.is_some() || block.backend_config.is_some();
        Ok(Some(declared))
    }

    /// `invocation` with the block's workspace, variables and arguments, which win over its own.
    pub(super) fn added_to(&self, mut invocation: Invocation) -> Invocation {
        invocation.environment.extend(self.env.iter().cloned());
        for (name, value) in &self.env {
            invocation.add_env(name, value.as_str(), Some(&self.span));
        }
        invocation
            .arguments
            .extend(self.arguments.iter().map(|(argument, span)| (argument.clone(), Some(span.clone()))));
        invocation.workspace = self.workspace.as_deref().map(Into::into).or(invocation.workspace);
        invocation.is_complete = self.workspace.is_some() || !self.arguments.is_empty();
        invocation
    }

    /// Adds to a command's variables those that make Terraform work in this deployment.
    pub fn add_to_env(&self, env: &mut BTreeMap<String, String>) {
        env.extend(self.env.iter().cloned());
        env.insert("TERRACE_DEPLOYMENT".into(), self.name.to_string());
        if let Some(workspace) = &self.workspace {
            env.insert("TF_WORKSPACE".into(), workspace.clone());
        }
        let present = |env: &BTreeMap<String, String>, name: &str| {
            env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
        };
        if self.has_own_data && !self.env.iter().any(|(name, _)| name == "TF_DATA_DIR") {
            let usual = present(env, "TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
            env.insert("TF_DATA_DIR".into(), format!("{usual}/deployments/{}", self.name));
        }
        for command in TAKE_VARIABLES {
            let taken = self
                .arguments
                .iter()
                .filter(|(argument, _)| command == "init" || matches!(argument, Argument::VariableFile(_)));
            let flags: Vec<_> =
                taken.filter_map(|(argument, _)| Some(quote_word(argument.flag()?.known()?))).collect();
            if !flags.is_empty() {
                let name = format!("TF_CLI_ARGS_{command}");
                let words: Vec<_> = present(env, &name).into_iter().chain(flags).collect();
                env.insert(name, words.join(" "));
            }
        }
    }
}

/// The entries of `changes.watch`.
pub(super) fn project_watch(
    scope: &LazyScope,
    deployment: Option<&str>,
) -> Result<Vec<Reference>, Diagnostics> {
    let mut entries = Vec::new();
    for expr in &scope.project().settings.watch {
        let texts = evaluator(scope, deployment)?.evaluate_strings(expr, "watch")?;
        entries.extend(texts.into_iter().map(|text| Reference { text, span: expr.span.clone() }));
    }
    Ok(entries)
}

/// An evaluator with the stack's globals, and with `deployment.name` bound to `name`.
fn evaluator<'s>(scope: &'s LazyScope, name: Option<&str>) -> Result<Evaluator<'s>, Diagnostics> {
    let mut evaluator = scope.complete()?.evaluator();
    evaluator.bind("deployment", Value::object([("name", name.map_or(Value::NULL, Value::from))]));
    Ok(evaluator)
}

/// The path from the stack to `file`. Fails if it does not exist, or is outside the project.
fn existing(scope: &LazyScope, file: &str, expr: &Expr) -> Result<String> {
    let dir = &scope.stack.dir;
    let outside = || Diagnostic::error(format!("{file:?} leads out of the project")).at(&expr.span);
    let path = dir.resolve(file).ok_or_else(outside)?;
    if scope.project().files().kind(&path).is_err() {
        let error = Diagnostic::error(format!("{path} does not exist")).at(&expr.span);
        return Err(error.hint("create it, or give the deployment a `condition` that leaves this stack out"));
    }
    Ok(path.relative_to(dir))
}

/// The arguments for a `backend_config`: an object of settings, or a list of files and `name=value` as
/// `-backend-config` takes them.
fn backend_arguments(scope: &LazyScope, evaluator: &mut Evaluator, expr: &Expr) -> Result<Vec<Argument>> {
    let value = evaluator.evaluate(expr)?;
    if value.as_fields().is_some() {
        let settings = texts(&value, "backend_config", expr)?.into_iter();
        return Ok(settings.map(|(name, value)| Argument::BackendSetting(name, value.into())).collect());
    }
    let argument = |entry: &Name| match Argument::backend((**entry).into()) {
        Argument::BackendFile(file) => {
            existing(scope, &file.to_string(), expr).map(|file| Argument::BackendFile(file.into()))
        }
        setting => Ok(setting),
    };
    evaluator.evaluate_strings(expr, "backend_config")?.iter().map(argument).collect()
}

/// The attributes of an object that are not null, as strings. `what` names the object in errors.
fn texts(object: &Value, what: &str, expr: &Expr) -> Result<Vec<(String, String)>> {
    let wrong = |message: String| Diagnostic::error(message).at(&expr.span);
    let fields = object
        .as_fields()
        .ok_or_else(|| wrong(format!("`{what}` must be an object, but is {}", object.kind())))?;
    let entry = |(name, value): &(Name, Value)| match value.to_text() {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            Err(wrong(format!("{name:?} cannot be a name in `{what}`")))
        }
        Ok(text) => Ok((name.to_string(), text.to_string())),
        Err(_) => Err(wrong(format!("`{name}` in `{what}` must be a string, but is {}", value.kind()))),
    };
    fields.iter().filter(|(_, value)| !value.is_null()).map(entry).collect()
}
