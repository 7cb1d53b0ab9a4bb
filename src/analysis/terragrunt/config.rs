//! Evaluates a configuration file with those that it includes, and merges their blocks as Terragrunt does.
//!
//! Each file is evaluated by itself, and a unit has a list of them from the weakest to the strongest. [`setters`] and
//! [`setting`] look an attribute up in that list, so that its span and its file stay known.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::evaluation::Evaluation;
use super::paths::PathContext;
use super::scope::FileScope;
use crate::analysis::terraform::{InputKind, UNIT_FILES};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Block, Body, Name};
use crate::language::value::Value;

/// Terragrunt merges this file over the `terragrunt.hcl` beside it.
pub(super) const AUTOINCLUDE_FILE: &str = "terragrunt.autoinclude.hcl";

/// One evaluated file of a unit's configuration.
pub(super) struct EvaluatedConfig {
    pub body: Arc<Body>,
    /// The file's attributes and blocks as an object.
    pub value: Value,
    /// The file's index among the unit's inputs; `None` for the unit's own file.
    pub from: Option<usize>,
    /// Whether a stronger file changes only the attributes that it sets in this file's blocks, and not whole blocks.
    pub merges_deeply: bool,
    /// False where the path of the `include` has several possibilities, of which this is one.
    pub is_certain: bool,
}

fn label(block: &Block) -> Option<Name> {
    block.labels.first().map(|label| label.text.clone())
}

fn dir_of(file: &ProjectPath) -> ProjectPath {
    file.parent().unwrap_or_else(ProjectPath::root)
}

impl Evaluation<'_> {
    /// Evaluates the files that make up the configuration in `file`, the weakest first. Empty if it cannot be parsed.
    pub fn evaluate_configs(
        &self,
        outer: &Evaluator,
        file: &ProjectPath,
        from: Option<usize>,
    ) -> Vec<EvaluatedConfig> {
        let Some(body) = self.parsed(file) else { return Vec::new() };
        let mut scope = FileScope::new(self, dir_of(file), dir_of(file), Some(body.clone()), from);
        let mut configs = Vec::new();
        // The value of `include`, or `None` once a block without a label makes it unknown.
        let mut exposed = Some(Vec::new());
        for block in body.blocks_of("include") {
            let (included, value) = self.include(outer, block, &mut scope);
            configs.extend(included);
            match (&mut exposed, label(block), value.as_fields()) {
                (Some(exposed), Some(name), _) => exposed.push((name, value)),
                (Some(exposed), None, Some(fields)) => exposed.extend(fields.iter().cloned()),
                _ => exposed = None,
            }
        }
        if let Some(exposed) = exposed {
            scope.variables.push(("include".into(), Value::object(exposed)));
        }
        scope.declare_features(outer);
        configs.push(scope.evaluate_config(outer));

        let automatic = scope.dir.child(AUTOINCLUDE_FILE);
        if UNIT_FILES.contains(&file.name()) && self.shared.exists(&automatic) {
            configs.extend(self.evaluate_configs(outer, &automatic, from));
        }
        configs
    }

    /// The body of `file`, or `None` if it cannot be parsed, in which case the error is noted.
    pub fn parsed(&self, file: &ProjectPath) -> Option<Arc<Body>> {
        let body = self.shared.body(file);
        self.facts.borrow_mut().errors.keep(body)
    }

    /// The files that an `include` block adds, and the value that it exposes.
    fn include(
        &self,
        outer: &Evaluator,
        block: &Block,
        scope: &mut FileScope,
    ) -> (Vec<EvaluatedConfig>, Value) {
        let Some(path) = block.body.attribute("path").map(|path| &path.value) else {
            return (Vec::new(), Value::unknown());
        };
        let name = scope.evaluate(outer, path);
        self.may_hide_dependencies(&name, &path.span);
        let is_certain = !name.is_unknown();
        let strategy = block.body.attribute("merge_strategy").map(|it| scope.evaluate(outer, &it.value));
        let strategy = strategy.as_ref().and_then(Value::as_str);
        let mut configs = Vec::new();
        for (file, index) in self.config_files(InputKind::Include, &name, scope.path_context(&path.span)) {
            if !self.shared.exists(&file) {
                if is_certain {
                    self.warn_not_followed(
                        &Diagnostic::error(format!("{file} does not exist")).at(&path.span),
                    );
                }
                continue;
            }
            let Some(body) = self.parsed(&file) else { continue };
            let mut inner = FileScope::new(self, dir_of(&file), scope.dir.clone(), Some(body), Some(index));
            inner.parents.push((label(block), dir_of(&file)));
            if configs.is_empty() {
                scope.parents.extend(inner.parents.clone());
            }
            // A flag is seen in all files, and the including one's default wins.
            inner.declare_features(outer);
            scope.features.append(&mut inner.features);
            scope.declare_features(outer);
            inner.features.clone_from(&scope.features);
            configs.push(EvaluatedConfig {
                merges_deeply: strategy == Some("deep"),
                is_certain,
                ..inner.evaluate_config(outer)
            });
        }
        let value = match &configs[..] {
            [] => Value::unknown(),
            configs => {
                let values = configs.iter().map(|config| config.value.clone());
                Value::one_of(values.chain(has_gaps(&name).then(Value::unknown)))
            }
        };
        if strategy == Some("no_merge") {
            configs.clear();
        }
        (configs, value)
    }

    /// The files that `path` may name, each with its index among the inputs. A directory stands for the unit in it.
    fn config_files(&self, kind: InputKind, path: &Value, at: PathContext) -> Vec<(ProjectPath, usize)> {
        let is_directory =
            |path: &ProjectPath| self.shared.files.kind(path).is_ok_and(|it| it == EntryKind::Directory);
        let mut files = Vec::new();
        for path in self.exact_paths(kind, path, at) {
            let file = if is_directory(&path) { self.shared.unit_file(&path) } else { Some(path) };
            files.extend(file.map(|file| (file.clone(), self.add(kind, file, at))));
        }
        files
    }

    /// The value of `read_terragrunt_config`.
    pub fn read_config(
        &self,
        outer: &Evaluator,
        path: &Value,
        default: Option<&Value>,
        at: PathContext,
    ) -> Result<Value> {
        let mut results = Vec::new();
        for (file, index) in self.config_files(InputKind::File, path, at) {
            results.push(if self.shared.exists(&file) {
                Ok(self.merged_config(outer, &file, index, at.span))
            } else {
                // A missing file reads nothing, and is an input all the same.
                default
                    .cloned()
                    .ok_or_else(|| Diagnostic::error(format!("{file} does not exist")).at(at.span))
            });
        }
        if results.is_empty() || has_gaps(path) {
            results.push(Ok(if path.failure().is_some() { path.clone() } else { Value::unknown() }));
        }
        outer.one_of(results, at.span)
    }

    /// The configuration in `file` as one value. It is evaluated once, and a file that reads itself fails.
    fn merged_config(&self, outer: &Evaluator, file: &ProjectPath, index: usize, span: &Span) -> Value {
        let known = self.merged_configs.borrow().get(file).cloned();
        match known {
            Some(Some(value)) => return value,
            Some(None) => {
                let cycle = Diagnostic::error(format!("{file} is read while it is being read")).at(span);
                self.warn_not_followed(&cycle);
                return Value::failed(cycle);
            }
            None => self.merged_configs.borrow_mut().insert(file.clone(), None),
        };
        let value = match self.shared.body(file) {
            Ok(_) => merged(&self.evaluate_configs(outer, file, Some(index))),
            Err(error) => {
                self.facts.borrow_mut().errors.push(error.clone());
                Value::failed(error)
            }
        };
        self.merged_configs.borrow_mut().insert(file.clone(), Some(value.clone()));
        value
    }
}

/// Whether a path may be any other than those that can be spelt out.
pub(super) fn has_gaps(path: &Value) -> bool {
    path.is_unknown() && path.texts().iter().any(|text| text.has_gaps())
}

impl FileScope<'_> {
    /// Adds the file's `feature` flags. A command line may give one any value, so its default is only one possibility.
    fn declare_features(&mut self, outer: &Evaluator) {
        let body = self.body.clone().unwrap_or_default();
        for block in body.blocks_of("feature") {
            let default = block.body.attribute("default").map(|default| self.evaluate(outer, &default.value));
            let value = Value::one_of(default.into_iter().chain([Value::unknown()]));
            self.features.extend(label(block).map(|name| (name, Value::object([("value", value)]))));
        }
        self.forget_locals();
    }

    /// Evaluates every attribute and block of the file.
    fn evaluate_config(&self, outer: &Evaluator) -> EvaluatedConfig {
        let body = self.body.clone().unwrap_or_default();
        let value = self.body_value(outer, &body);
        EvaluatedConfig { body, value, from: self.from, merges_deeply: false, is_certain: true }
    }

    /// `body` as an object. Blocks with a label are gathered by it, as in `dependency.vpc`.
    fn body_value(&self, outer: &Evaluator, body: &Body) -> Value {
        let mut entries = Vec::new();
        let mut labelled = BTreeMap::<Name, Vec<_>>::new();
        for block in body.blocks.iter().filter(|block| &*block.kind != "include") {
            let value = match &*block.kind {
                "locals" => self.all_locals(outer),
                "dependency" => {
                    let written = self.body_value(outer, &block.body);
                    let written = written.as_fields().into_iter().flat_map(|fields| fields.iter().cloned());
                    Value::object(written.chain([("outputs".into(), Value::unknown())]))
                }
                _ => self.body_value(outer, &block.body),
            };
            match label(block) {
                Some(name) => labelled.entry(block.kind.clone()).or_default().push((name, value)),
                None => entries.push((block.kind.clone(), value)),
            }
        }
        for attribute in &body.attributes {
            entries.push((attribute.name.clone(), self.evaluate(outer, &attribute.value)));
        }
        entries.extend(labelled.into_iter().map(|(kind, blocks)| (kind, Value::object(blocks))));
        Value::object(entries)
    }
}

/// All files as one object. Later files win. Their `inputs` and labelled blocks are merged by name, and locals are
/// never inherited.
fn merged(configs: &[EvaluatedConfig]) -> Value {
    let mut entries = BTreeMap::<Name, Value>::new();
    for config in configs {
        entries.remove("locals");
        for (name, value) in config.value.as_fields().into_iter().flat_map(|fields| fields.iter()) {
            let is_by_name =
                matches!(&**name, "inputs" | "dependency" | "generate" | "terraform" | "feature");
            let value = match entries.get(name).filter(|_| is_by_name) {
                _ if !config.is_certain => Value::one_of([value.clone(), Value::unknown()]),
                None => value.clone(),
                Some(earlier) => match earlier.as_fields().zip(value.as_fields()) {
                    Some((old, new)) => Value::object(old.iter().chain(new.iter()).cloned()),
                    None => Value::one_of([earlier.clone(), value.clone(), Value::unknown()]),
                },
            };
            entries.insert(name.clone(), value);
        }
    }
    Value::object(entries)
}

/// The files that may set `attribute` in the block at `block`, once all are merged. The strongest comes first.
///
/// A block replaces that of a weaker file as a whole, unless that file is included with a deep merge.
pub(super) fn setters<'l>(
    configs: &'l [EvaluatedConfig],
    block: &[&str],
    attribute: &str,
) -> Vec<&'l EvaluatedConfig> {
    let names = [block, &[attribute]].concat();
    let mut found = Vec::new();
    let mut is_replaced = false;
    for config in configs.iter().rev().filter(|config| config.get(block).is_some()) {
        if is_replaced && !config.merges_deeply {
            continue;
        }
        is_replaced |= config.is_certain;
        if config.get(&names).is_some() {
            found.push(config);
            if config.is_certain {
                break;
            }
        }
    }
    found
}

/// The value of `attribute` in the block at `block`, once all files are merged.
pub(super) fn setting(configs: &[EvaluatedConfig], block: &[&str], attribute: &str) -> Option<Value> {
    match setters(configs, block, attribute)[..] {
        [] => None,
        [config] if config.is_certain => config.get(&[block, &[attribute]].concat()).cloned(),
        _ => Some(Value::unknown()),
    }
}

impl EvaluatedConfig {
    /// The value at `names`, which are kinds of blocks, labels and attributes, unless it is null or not set.
    pub fn get(&self, names: &[&str]) -> Option<&Value> {
        let found = names
            .iter()
            .try_fold(&self.value, |it, name| if it.is_unknown() { Some(it) } else { it.get(name) });
        found.filter(|value| !value.is_null())
    }

    /// The keys of the object at `names`.
    pub fn names(&self, names: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        self.get(names).and_then(Value::as_fields).into_iter().flat_map(|it| it.keys().map(|key| &**key))
    }

    /// The value at `names`, with the context for the paths in it, which start at `unit`.
    pub fn paths<'l>(
        &'l self,
        names: &[&str],
        unit: &'l ProjectPath,
    ) -> Option<(&'l Value, PathContext<'l>)> {
        Some((
            self.get(names)?,
            PathContext { base: unit, span: self.span(names)?, from: self.from, may_fail: false },
        ))
    }

    /// The span of the value at `names`, or of the nearest thing around it.
    pub fn span(&self, mut names: &[&str]) -> Option<&Span> {
        let mut body = &*self.body;
        let mut span = None;
        while let [name, rest @ ..] = names {
            if let Some(attribute) = body.attribute(name) {
                return Some(&attribute.value.span);
            }
            let is_meant = |block: &&Block| {
                *block.kind == **name
                    && block.labels.first().is_none_or(|it| rest.first() == Some(&&*it.text))
            };
            let Some(block) = body.blocks.iter().find(is_meant) else { break };
            body = &block.body;
            span = Some(&block.span);
            names = &rest[block.labels.len().min(1)..];
        }
        span
    }
}
