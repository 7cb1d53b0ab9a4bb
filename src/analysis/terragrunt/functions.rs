//! Implements Terragrunt's own functions, and those of Terraform that read files. Each notes what it reads.

use super::config::has_gaps;
use super::evaluation::ParentSearch;
use super::paths::PathContext;
use super::scope::FileScope;
use crate::analysis::terraform::{InputKind, PathTarget, UNIT_FILES};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::language::eval::functions::{self, Builtin};
use crate::language::eval::{At, Evaluator};
use crate::language::syntax::Name;
use crate::language::value::{Piece, Text, Value};

impl FileScope<'_> {
    /// Calls the function `name`. `None` if it is one of Terraform's that needs nothing special.
    pub fn call_own(
        &self,
        evaluator: &Evaluator,
        name: &str,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Option<Value>> {
        if let Some(value) = self.location(name, arguments).or_else(|| commands_that(name)) {
            return Ok(Some(value));
        }
        let evaluation = self.evaluation;
        let at = PathContext { may_fail: evaluator.expects_failure(), ..self.path_context(span) };
        let beside_file = PathContext { base: &self.file_dir, ..at };
        let value = match (name, arguments) {
            ("find_in_parent_folders", []) => self.find_above(evaluator, &UNIT_FILES[0].into(), None, at)?,
            ("find_in_parent_folders", [name, rest @ ..]) => {
                self.find_above(evaluator, name, rest.first(), at)?
            }
            ("read_terragrunt_config", [path, rest @ ..]) => {
                evaluation.read_config(evaluator, path, rest.first(), at)?
            }
            ("read_tfvars_file", [path]) => {
                self.with_each_file(evaluator, InputKind::VarFile, path, at, |file, _| {
                    self.variables_in(file, span)
                })?
            }
            ("sops_decrypt_file", [path]) => {
                evaluation.read(InputKind::File, path, at);
                Value::unknown()
            }
            ("mark_as_read", [path]) => {
                evaluation.read(InputKind::File, path, at);
                path.clone()
            }
            // An argument before the pattern bounds the search.
            ("mark_glob_as_read", [.., pattern]) => self.mark_glob(evaluator, pattern, at)?,
            ("run_cmd", words) => {
                for word in words {
                    evaluation.read_if_file(word, at);
                }
                Value::unknown()
            }
            ("get_env", [name, default @ ..]) => {
                match name.as_str().and_then(|name| evaluation.environment.get(name)) {
                    Some(value) => value.as_str().into(),
                    None => Value::one_of(default.iter().cloned().chain([Value::unknown()])),
                }
            }
            ("abspath", [path]) => Value::one_of(path.texts().iter().map(|path| self.absolute(path))),
            ("pathexpand", [path]) => path.clone(),
            ("templatefile", [path, variables]) => self.render(evaluator, path, variables, beside_file)?,
            ("fileset", [dir, pattern]) => self.fileset(evaluator, dir, pattern, beside_file)?,
            (_, [path])
                if name.starts_with("file")
                    && let Some(builtin) = functions::lookup_in_template(name) =>
            {
                self.with_each_file(evaluator, InputKind::File, path, beside_file, |file, _| {
                    self.shared_call(evaluator, builtin, evaluation.shared.host_text(file), span)
                })?
            }
            ("yamldecode" | "jsondecode", [text @ Value::String(_)])
                if let Some(builtin) = functions::lookup_in_template(name) =>
            {
                self.shared_call(evaluator, builtin, text.clone(), span)?
            }
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    /// Calls one of the functions that tell where a file or a unit is. `None` if `name` is not among them.
    fn location(&self, name: &str, arguments: &[Value]) -> Option<Value> {
        let root = ProjectPath::root;
        let dir = &self.dir;
        let absolute = |path: &ProjectPath| self.evaluation.shared.host_text(path);
        let parent = || self.parent_dir(arguments.first().and_then(Value::as_str));
        let between = |to: &ProjectPath, from: &ProjectPath| Value::from(to.relative_to(from));
        Some(match name {
            "get_terragrunt_dir" => absolute(dir),
            "get_original_terragrunt_dir" => absolute(self.evaluation.unit),
            "get_repo_root" => absolute(&root()),
            "get_path_from_repo_root" => between(dir, &root()),
            "get_path_to_repo_root" => between(&root(), dir),
            "get_parent_terragrunt_dir" => parent().map_or_else(Value::unknown, absolute),
            "path_relative_to_include" => parent().map_or_else(Value::unknown, |parent| between(dir, parent)),
            "path_relative_from_include" => {
                parent().map_or_else(Value::unknown, |parent| between(parent, dir))
            }
            _ => return None,
        })
    }

    /// The value of `abspath`.
    fn absolute(&self, path: &Text) -> Value {
        match self.evaluation.path_target(self.evaluation.unit, path) {
            PathTarget::Exact(path) => self.evaluation.shared.host_text(&path),
            _ if path.start().starts_with('/') => path.clone().into(),
            _ => Value::unknown(),
        }
    }

    /// `find_in_parent_folders`, for each name that `name` may be.
    fn find_above(
        &self,
        evaluator: &Evaluator,
        name: &Value,
        fallback: Option<&Value>,
        at: PathContext,
    ) -> Result<Value> {
        if name.failure().is_some() {
            return Ok(name.clone());
        }
        let results = name.texts().into_iter().map(|name| match name.known() {
            Some(name) => self.find_by_name(name.trim_start_matches('/').into(), fallback, at),
            None => {
                self.add_possible_matches(&name, at);
                Ok(Value::unknown())
            }
        });
        evaluator.one_of(results, at.span)
    }

    /// `find_in_parent_folders` for one known name. The search is noted, since deleting a nearer file changes its
    /// result.
    fn find_by_name(&self, name: Name, fallback: Option<&Value>, at: PathContext) -> Result<Value> {
        let shared = self.evaluation.shared;
        let end = at.base.parent().and_then(|dir| shared.nearest_with(&dir, &name));
        let found = end.as_ref().and_then(|dir| dir.resolve(&name));
        {
            let searches = &mut self.evaluation.facts.borrow_mut().searches;
            if !searches.iter().any(|other| other.name == name && other.start == *at.base) {
                searches.push(ParentSearch {
                    start: at.base.clone(),
                    name: name.clone(),
                    end,
                    span: at.span.clone(),
                    from: at.from,
                });
            }
        }
        let Some(path) = found else {
            let missing =
                || Diagnostic::error(format!("no directory of the project above the unit has {name:?}"));
            return fallback.cloned().ok_or_else(|| missing().at(at.span));
        };
        // Of a directory, only what is then read from it counts.
        if path.as_str() != "/.git" && shared.files.kind(&path).is_ok_and(|it| it == EntryKind::File) {
            self.evaluation.add(InputKind::Sought, path.clone(), at);
        }
        Ok(shared.host_text(&path))
    }

    /// Notes as inputs the files above the unit that may match `name`, which has gaps.
    ///
    /// A gap is taken to stay within one name. Otherwise `*.hcl` would be the files of all other units, too.
    fn add_possible_matches(&self, name: &Text, at: PathContext) {
        let narrowed =
            name.pieces().iter().map(|piece| if piece.is_gap() { Piece::NameGap } else { piece.clone() });
        let name = narrowed.fold(Text::from("./"), Text::then);
        for dir in std::iter::successors(at.base.parent(), ProjectPath::parent) {
            if let PathTarget::Below(dir, pattern @ Some(_)) = name.path_target(&dir) {
                self.evaluation.add_pattern(InputKind::Sought, dir, pattern, at);
            }
        }
    }

    /// A value that may be the result of `read` for any file that `path` may name. `read` also gets the file's index
    /// among the inputs. A file outside the project differs from machine to machine, and so is unknown.
    fn with_each_file(
        &self,
        evaluator: &Evaluator,
        kind: InputKind,
        path: &Value,
        at: PathContext,
        read: impl Fn(&ProjectPath, usize) -> Result<Value>,
    ) -> Result<Value> {
        let files = self.evaluation.read(kind, path, at);
        if path.failure().is_some() {
            return Ok(path.clone());
        }
        let has_others = files.is_empty() || files.len() < path.texts().len();
        let results = files.iter().map(|(file, index)| read(file, *index));
        evaluator.one_of(results.chain(has_others.then(|| Ok(Value::unknown()))), at.span)
    }

    /// The value of `read_tfvars_file`, which is JSON text.
    fn variables_in(&self, file: &ProjectPath, span: &Span) -> Result<Value> {
        let mut entries = Vec::new();
        let mut evaluator = Evaluator::without_functions();
        for attribute in &self.evaluation.shared.body(file)?.attributes {
            entries.push((attribute.name.clone(), evaluator.evaluate(&attribute.value)?));
        }
        Value::object(entries).to_json().map(Value::from).at(span)
    }

    /// The value of `templatefile`.
    fn render(
        &self,
        evaluator: &Evaluator,
        path: &Value,
        variables: &Value,
        at: PathContext,
    ) -> Result<Value> {
        self.with_each_file(evaluator, InputKind::File, path, at, |file, index| {
            let template = self.evaluation.shared.template(file)?;
            let mut inner =
                FileScope::new(self.evaluation, self.file_dir.clone(), self.dir.clone(), None, Some(index));
            let names = variables.members().into_iter().filter_map(|(name, _)| name.to_text().ok());
            for name in names {
                let value = evaluator.index_with_unknown(variables, &Value::String(name.clone()), at.span)?;
                inner.variables.push((name, value));
            }
            evaluator.for_dialect(&inner).evaluate(&template)
        })
    }

    /// The value of `fileset`, for each directory and pattern that its arguments may be.
    fn fileset(&self, evaluator: &Evaluator, dir: &Value, pattern: &Value, at: PathContext) -> Result<Value> {
        let mut results = Vec::new();
        for dir in self.evaluation.texts(dir, at) {
            let dir = if dir.is_empty() { Text::from(".") } else { dir };
            for pattern in self.evaluation.texts(pattern, at) {
                self.evaluation.read_matching(&dir.clone().then("/").then(&pattern), at);
                results.push(self.matching(evaluator, &dir, &pattern, at));
            }
        }
        evaluator.one_of(results, at.span)
    }

    /// The paths from `dir` of the files that match.
    fn matching(&self, evaluator: &Evaluator, dir: &Text, pattern: &Text, at: PathContext) -> Result<Value> {
        match (
            self.evaluation.path_target(at.base, dir),
            pattern.known(),
            functions::lookup_in_template("fileset"),
        ) {
            (PathTarget::Exact(dir), Some(pattern), Some(fileset)) => evaluator.invoke(
                fileset,
                vec![self.evaluation.shared.host_text(&dir), pattern.into()],
                at.span,
            ),
            _ => Ok(Value::unknown()),
        }
    }

    /// `mark_glob_as_read`, which gives the absolute paths of the files.
    fn mark_glob(&self, evaluator: &Evaluator, pattern: &Value, at: PathContext) -> Result<Value> {
        let mut results = Vec::new();
        for pattern in self.evaluation.texts(pattern, at) {
            let pattern = pattern.map_known(as_glob);
            self.evaluation.read_matching(&pattern, at);
            let Some(pattern) = pattern.known() else { continue };
            let (dir, names) =
                Glob::split(pattern).or_else(|| pattern.rsplit_once('/')).unwrap_or(("", pattern));
            let dir = Text::from(if dir.is_empty() { "." } else { dir });
            let absolute = |name: &Value| {
                let path = dir.clone().then("/").then(name.outline());
                match self.evaluation.path_target(at.base, &path) {
                    PathTarget::Exact(path) => self.evaluation.shared.host_text(&path),
                    _ => Value::unknown(),
                }
            };
            let matches = self.matching(evaluator, &dir, &names.into(), at);
            results.push(matches.map(|names| match names.as_items() {
                Some(names) => Value::tuple(names.iter().map(absolute).collect()),
                None => Value::unknown(),
            }));
        }
        if has_gaps(pattern) {
            results.push(Ok(Value::unknown()));
        }
        evaluator.one_of(results, at.span)
    }

    /// Calls `builtin`, and caches the result, since other units are likely to make the same call.
    fn shared_call(
        &self,
        evaluator: &Evaluator,
        builtin: &'static Builtin,
        argument: Value,
        span: &Span,
    ) -> Result<Value> {
        let key = (builtin.name, argument.to_text().at(span)?);
        evaluator.spend(builtin.steps_for(&argument), span)?;
        let call = || builtin.invoke(vec![argument], evaluator).map_err(|error| error.message);
        let name = builtin.name.trim_start_matches("tm_");
        let result = self.evaluation.shared.results.get(key, call);
        let value = result.map_err(|cause| Diagnostic::error(format!("`{name}`: {cause}")).at(span))?;
        evaluator.spend(builtin.steps_for(&value), span)?;
        Ok(value)
    }
}

/// Respells a pattern of Terragrunt as a glob. There, `**.yaml` crosses directories as `**/*.yaml` does.
pub(super) fn as_glob(pattern: &str) -> String {
    let names = pattern.split('/').map(|name| match name.strip_prefix("**") {
        Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
        _ => name.to_owned(),
    });
    names.collect::<Vec<_>>().join("/")
}

/// The value of a `get_terraform_commands_that_need_*` function, or `None` if `function` is another.
fn commands_that(function: &str) -> Option<Value> {
    let commands: &[&str] = match function.strip_prefix("get_terraform_commands_that_need_")? {
        "vars" => &["apply", "console", "destroy", "import", "plan", "push", "refresh"],
        "locking" => &["apply", "destroy", "import", "plan", "refresh", "taint", "untaint"],
        "input" => &["apply", "import", "init", "plan", "refresh"],
        "parallelism" => &["apply", "plan", "destroy"],
        _ => return None,
    };
    Some(Value::string_list(commands))
}
