//! Works out what `run.env` and scripts give a stack, as far as that is known before a run.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Deployment;
use crate::analysis::terraform::{Argument, Invocation};
use crate::analysis::terragrunt::is_unit;
use crate::base::diagnostic::{Diagnostics, Source, Span};
use crate::base::path::ProjectPath;
use crate::codegen::explain::inputs_in_use;
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Commands, Project, Stack};
use crate::language::eval::Evaluator;
use crate::language::syntax::{self, Expr, Name};
use crate::language::value::{Piece, Text, Value};

/// Whether expressions see the environment of this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EnvMode {
    /// The environment's variables may be anything, so the answer is the same on every machine.
    Unknown,
    /// The environment's variables have the values that they have here, as in a run.
    Present,
}

/// What the configuration gives a deployment besides files: each value by name, with the span that sets it. The values
/// are equal for two deployments that are given the same, on whatever machine.
pub(crate) type DeploymentSettings = BTreeMap<String, (String, Span)>;

/// The variables of `run.env` that a stack gets. The nearest definition wins, and `unset` withdraws those above.
pub(crate) fn nearest_variables<'p>(project: &'p Project, stack: &Stack) -> BTreeMap<&'p Name, &'p Expr> {
    let mut nearest = BTreeMap::new();
    for directory in project.ancestors(project.directory_of(stack)) {
        for variable in directory.run_env().collect::<Vec<_>>().into_iter().rev() {
            nearest.entry(&variable.name).or_insert(&variable.value);
        }
    }
    nearest.retain(|_, expr| expr.keyword() != Some("unset"));
    nearest
}

/// A stack's variables, whose globals are evaluated only when something needs them.
pub(super) struct LazyScope<'a, 'p> {
    globals: &'a Globals<'p>,
    pub stack: &'p Stack,
    scope: OnceCell<(Scope<'p>, Diagnostics)>,
}

impl<'a, 'p> LazyScope<'a, 'p> {
    pub fn new(globals: &'a Globals<'p>, stack: &'p Stack) -> Self {
        Self { globals, stack, scope: OnceCell::new() }
    }

    pub fn project(&self) -> &'p Project {
        self.globals.project()
    }

    /// The scope, or the errors if any global cannot be evaluated.
    pub fn complete(&self) -> Result<&Scope<'p>, Diagnostics> {
        let (scope, errors) = self.partial();
        errors.clone().or_ok(scope)
    }

    /// The scope with those of the globals that can be evaluated.
    pub fn as_far_as_possible(&self) -> &Scope<'p> {
        &self.partial().0
    }

    /// The scope with the globals that can be evaluated, and the errors of the others.
    fn partial(&self) -> &(Scope<'p>, Diagnostics) {
        self.scope
            .get_or_init(|| self.globals.as_far_as_possible(self.project().directory_of(self.stack), &[]))
    }

    /// An evaluator for `expressions`, with `env` bound.
    fn evaluator<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        env_mode: EnvMode,
    ) -> Evaluator<'_> {
        let mut variables = Vec::new();
        for expr in expressions {
            expr.for_each_reference(&mut |root, steps, _| {
                let Some(name) = steps.first().and_then(|step| step.name()).filter(|_| &**root == "env")
                else {
                    return;
                };
                let value = match env_mode {
                    EnvMode::Unknown => Some(Value::unknown()),
                    EnvMode::Present => std::env::var(&**name).ok().map(Value::from),
                };
                variables.extend(value.map(|value| (name.clone(), value)));
            });
        }
        let mut evaluator = self.partial().0.evaluator();
        evaluator.bind("env", Value::object(variables));
        evaluator
    }

    /// The text of `expr` with gaps for what is unknown, or `None` for null. What fails here fails in a run too, and is
    /// reported there.
    fn text(&self, expr: &Expr, env_mode: EnvMode) -> Option<Text> {
        let value = expr
            .as_str()
            .map_or_else(|| self.evaluator([expr], env_mode).evaluate(expr), |text| Ok(text.into()));
        match value {
            Ok(Value::Null(_)) => None,
            Ok(value @ (Value::String(_) | Value::Unknown(_))) => {
                Some(value.outline().map_known(|part| self.in_project(part)))
            }
            _ => Some(Text::unknown()),
        }
    }

    /// `text` with the project's absolute path replaced by the way there from the stack.
    fn in_project(&self, text: &str) -> String {
        let way_up = ProjectPath::root().relative_to(&self.stack.dir);
        text.replace(&*self.project().root().to_string_lossy(), &way_up)
    }

    /// The workspace and arguments that `run.env` gives Terraform. With [`EnvMode::Present`], also those that this
    /// process has inherited.
    pub fn invocation(&self, env_mode: EnvMode) -> Invocation {
        let mut invocation = Invocation::default();
        let own = nearest_variables(self.project(), self.stack);
        if env_mode == EnvMode::Present {
            let inherited = std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            for (name, value) in inherited.filter(|(name, _)| !own.keys().any(|own| ***own == **name)) {
                invocation.add_env(&name, self.in_project(&value), None);
            }
        }
        if is_unit(self.project().directory_of(self.stack)) {
            for (name, expr) in &own {
                if let Ok(Value::String(value)) = self.evaluator([*expr], EnvMode::Unknown).evaluate(expr) {
                    invocation.environment.insert(name.to_string(), value.to_string());
                }
            }
        }
        for (name, expr) in own.into_iter().filter(|(name, _)| Invocation::uses_env_variable(name)) {
            if let Some(text) = self.text(expr, env_mode) {
                invocation.add_env(name, text, Some(&expr.span));
            }
        }
        invocation
    }

    /// The variable files and backend files that the stack's scripts name, each with the span of its command.
    pub fn script_files(&self) -> Vec<(Argument, Span)> {
        let project = self.project();
        let mut names = Vec::new();
        let mut found = Vec::new();
        for script in
            project.ancestors(project.directory_of(self.stack)).flat_map(|directory| directory.scripts())
        {
            // The nearest script of a name is the one that runs.
            if names.contains(&&script.labels) {
                continue;
            }
            names.push(&script.labels);
            let commands = script.jobs.iter().map(|job| {
                let (Commands::One(expr) | Commands::Several(expr)) = &job.commands;
                expr
            });
            let everything =
                syntax::parse_body(&Source::new("a script", script.span.text())).unwrap_or_default();
            let mut expressions = Vec::new();
            everything.for_each_value(&mut |value| expressions.push(value));
            let mut evaluator = self.evaluator(expressions, EnvMode::Unknown);
            _ = evaluator.define_lets(&script.lets);
            for expr in commands {
                let mut words = Vec::new();
                self.add_words(expr, &mut evaluator, &mut words);
                found.extend(files_among(&words).map(|argument| (argument, expr.span.clone())));
            }
        }
        found
    }

    /// Adds the words of a command, or of a list of commands. One word that cannot be evaluated does not hide the
    /// others.
    fn add_words(&self, expr: &Expr, evaluator: &mut Evaluator, words: &mut Vec<Text>) {
        if let syntax::ExprKind::Tuple(items) = &expr.kind {
            for item in items {
                self.add_words(item, evaluator, words);
            }
            return;
        }
        let mut pending = vec![evaluator.evaluate(expr).unwrap_or_else(|_| {
            let start = expr.span.text().trim_start_matches('"').split(['$', '%']).next().unwrap_or("");
            Text::from(start).then(Piece::Gap).into()
        })];
        while let Some(value) = pending.pop() {
            if value.as_str().is_some() || value.is_unknown() {
                words.extend(value.texts().iter().map(|word| word.map_known(|part| self.in_project(part))));
            }
            pending.extend(value.as_items().into_iter().flat_map(|items| items.iter().rev().cloned()));
        }
    }

    /// A text that changes whenever the value of `expr` may, or `None` for null. An expression that depends on the
    /// environment counts by its code, and by all else that it refers to.
    fn fingerprint(&self, expr: &Expr) -> Option<String> {
        let mut reads_env = false;
        let mut references = Vec::new();
        expr.for_each_reference(&mut |root, _, span| match &**root {
            "env" => reads_env = true,
            _ => references.push(span),
        });
        let text = self.text(expr, EnvMode::Unknown);
        if !reads_env && !text.as_ref().is_some_and(Text::has_gaps) {
            return text.as_ref().map(Text::to_string);
        }
        let text = text.as_ref().map(as_hashed);
        let value = |span: &Span| {
            let reference = syntax::parse_expression(&Source::new("a reference", span.text())).ok()?;
            let value = self.evaluator([], EnvMode::Unknown).evaluate(&reference).ok()?;
            Some(self.in_project(&value.to_json().ok()?))
        };
        let values: Vec<_> = references.into_iter().map(value).collect();
        Some(format!("{text:?} {:?} {values:?}", syntax::print_expression(expr).ok()))
    }
}

/// The files that the flags of a command name.
fn files_among(words: &[Text]) -> impl Iterator<Item = Argument> {
    // A word may be a whole line for a shell, in which anything may stand for a variable.
    let in_lines = words.iter().filter(|word| word.contains(" ")).flat_map(Argument::all_in);
    let arguments = Argument::among_texts(words).into_iter().chain(in_lines.map(without_shell_variables));
    arguments.filter(|argument| argument.path().is_some_and(|file| !file.contains(" -")))
}

/// The words of a command line, as expressions for [`Deployment::files_named_by`].
pub(crate) fn literal_words(words: &[String]) -> Vec<Expr> {
    let literal = |word: &String| Expr {
        kind: syntax::ExprKind::String(word.as_str().into()),
        span: Span::new(&Source::new("the command", word.as_str()), 0..word.len()),
    };
    words.iter().map(literal).collect()
}

/// `text` as it goes into a digest. Records hold digests, so the byte that is hashed for a gap must stay as it is.
fn as_hashed(text: &Text) -> String {
    let pieces = text.pieces().iter();
    pieces.map(|piece| if let Piece::Known(part) = piece { part.as_str() } else { "\x01" }).collect()
}

/// `argument` with a gap in its path from the first `$` or backquote on, which a shell would expand.
fn without_shell_variables(argument: Argument) -> Argument {
    let plain = |file: Text| {
        let file = file.with_end(file.end().trim_end_matches(';'));
        match &file.split(|c| matches!(c, '$' | '`'))[..] {
            [start, _, ..] => start.clone().then(Piece::Gap),
            _ => file,
        }
    };
    match argument {
        Argument::VariableFile(file) => Argument::VariableFile(plain(file)),
        Argument::BackendFile(file) => Argument::BackendFile(plain(file)),
        other => other,
    }
}

/// The name, value and span of the stack's metadata and of the inputs that reach it. Bundles set those outside its
/// directory.
fn given_by_bundles(globals: &Globals, stack: &Stack) -> impl Iterator<Item = (String, String, Span)> {
    let metadata =
        globals.project().bundles.metadata(&stack.dir).into_iter().map(|(name, mut texts, span)| {
            texts.sort_unstable();
            (format!("stack.{name}"), format!("{texts:?}"), span.clone())
        });
    let mut inputs = inputs_in_use(globals, stack);
    let mut seen = FxHashSet::default();
    inputs.retain(|input| seen.insert((input.path.clone(), input.span.clone())));
    metadata.chain(inputs.into_iter().map(|input| {
        let value = input.value.and_then(|value| syntax::print_value(&value).ok());
        (input.path.join("."), value.unwrap_or_default(), input.span)
    }))
}

impl<'p> Deployment<'p> {
    /// All that the configuration gives this deployment besides files.
    pub fn settings(&self, globals: &Globals<'p>) -> DeploymentSettings {
        let scope = LazyScope::new(globals, self.stack);
        let mut settings = DeploymentSettings::new();
        for (name, expr) in nearest_variables(globals.project(), self.stack) {
            let is_harmless = name.starts_with("TF_LOG")
                || matches!(&**name, "TF_PLUGIN_CACHE_DIR" | "TF_IN_AUTOMATION" | "TF_INPUT");
            if !is_harmless && let Some(value) = scope.fingerprint(expr) {
                settings.insert(name.to_string(), (value, expr.span.clone()));
            }
        }
        if let Some(declared) = &self.declared {
            let workspace = declared.workspace.iter().map(|name| ("TF_WORKSPACE".to_owned(), name.clone()));
            let variables = declared.env.iter().cloned().chain(workspace);
            settings.extend(
                variables.map(|(name, value)| (name, (scope.in_project(&value), declared.span.clone()))),
            );
        }
        for (argument, span) in
            self.declared.iter().flat_map(|declared| &declared.arguments).chain(&self.script_files)
        {
            let flag = as_hashed(&argument.flag().unwrap_or_default());
            let (name, value) = flag.split_once('=').unwrap_or_default();
            // A flag may repeat, so its setting has a line for each value.
            let all = &mut settings.entry(name.to_owned()).or_insert_with(|| (String::new(), span.clone())).0;
            if !all.lines().any(|known| known == value) {
                all.extend([value, "\n"]);
            }
        }
        if let Some(unit) = &self.stack.generated {
            settings.insert(unit.address.clone(), (unit.definition.clone(), unit.span.clone()));
        }
        for (name, value, span) in given_by_bundles(globals, self.stack) {
            settings.entry(name).or_insert((String::new(), span)).0.push_str(&scope.in_project(&value));
        }
        settings
    }

    /// The variable files and backend files that `command` names when it runs in this deployment.
    pub fn files_named_by(&self, command: &[Expr], globals: &Globals<'p>) -> Vec<(Argument, Span)> {
        let Some(first) = command.first() else { return Vec::new() };
        let scope = LazyScope::new(globals, self.stack);
        let mut evaluator = scope.evaluator(command, EnvMode::Present);
        let mut words = Vec::new();
        for word in command {
            scope.add_words(word, &mut evaluator, &mut words);
        }
        let flag = command.iter().find(|word| word.span.text().contains("var-file")).unwrap_or(first);
        files_among(&words).map(|argument| (argument, flag.span.clone())).collect()
    }

    /// Like `invocation`, with the files of scripts too, of which only one may be in use at a time.
    pub fn with_script_files(&self) -> Invocation {
        let mut invocation = self.invocation.clone();
        invocation.is_complete &= self.script_files.is_empty();
        invocation
            .arguments
            .extend(self.script_files.iter().map(|(argument, span)| (argument.clone(), Some(span.clone()))));
        invocation
    }
}
