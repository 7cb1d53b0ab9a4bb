//! A configuration file with those that it includes, and how their blocks are merged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::paths::Mention;
use super::scope::Scope;
use super::trace::Trace;
use crate::analysis::terraform::{InputKind, UNIT_FILES};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::{Block, Body, Name};
use crate::language::value::Value;

/// Terragrunt merges this file over the `terragrunt.hcl` beside it.
pub(super) const AUTOINCLUDE_FILE: &str = "terragrunt.autoinclude.hcl";

/// One evaluated file.
pub(super) struct Layer {
    pub body: Arc<Body>,
    /// Its attributes and blocks as an object.
    pub value: Value,
    /// The input that the file is; `None` for the unit's own.
    pub from: Option<usize>,
    /// A stronger file changes only the attributes that it sets in one of its blocks, and not the whole block.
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

impl Trace<'_> {
    /// The files that make up the configuration in `file`, the weakest first. None if it cannot be parsed.
    pub fn layers(&self, outer: &Evaluator, file: &ProjectPath, from: Option<usize>) -> Vec<Layer> {
        let Some(body) = self.parsed(file) else { return Vec::new() };
        let mut scope = Scope::new(self, dir_of(file), dir_of(file), Some(body.clone()), from);
        let mut layers = Vec::new();
        let mut exposed = Some(Vec::new());
        for block in body.blocks_of("include") {
            let (included, value) = self.include(outer, block, &mut scope);
            layers.extend(included);
            match (&mut exposed, label(block), value.as_fields()) {
                (Some(exposed), Some(name), _) => exposed.push((name, value)),
                (Some(exposed), None, Some(fields)) => exposed.extend(fields.iter().cloned()),
                _ => exposed = None,
            }
        }
        scope.variables.extend(exposed.map(|exposed| ("include".into(), Value::object(exposed))));
        scope.declare_features(outer);
        layers.push(scope.layer(outer));

        let automatic = scope.dir.child(AUTOINCLUDE_FILE);
        if UNIT_FILES.contains(&file.name()) && self.library.exists(&automatic) {
            layers.extend(self.layers(outer, &automatic, from));
        }
        layers
    }

    pub fn parsed(&self, file: &ProjectPath) -> Option<Arc<Body>> {
        let body = self.library.body(file);
        self.findings.borrow_mut().errors.keep(body)
    }

    /// The layers that an `include` block adds, and the value that it exposes.
    fn include(&self, outer: &Evaluator, block: &Block, scope: &mut Scope) -> (Vec<Layer>, Value) {
        let Some(path) = block.body.attribute("path").map(|path| &path.value) else {
            return (Vec::new(), Value::unknown());
        };
        let name = scope.evaluate(outer, path);
        self.may_hide_dependencies(&name, &path.span);
        let is_certain = !name.is_unknown();
        let strategy = block.body.attribute("merge_strategy").map(|it| scope.evaluate(outer, &it.value));
        let strategy = strategy.as_ref().and_then(Value::as_str);
        let mut layers = Vec::new();
        for (file, index) in self.config_files(InputKind::Include, &name, scope.mention(&path.span)) {
            if !self.library.exists(&file) {
                if is_certain {
                    self.lose(&Diagnostic::error(format!("{file} does not exist")).at(&path.span));
                }
                continue;
            }
            let Some(body) = self.parsed(&file) else { continue };
            let mut inner = Scope::new(self, dir_of(&file), scope.dir.clone(), Some(body), Some(index));
            inner.parents.push((label(block), dir_of(&file)));
            if layers.is_empty() {
                scope.parents.extend(inner.parents.clone());
            }
            // A flag is seen in all files, and the including one's default wins.
            inner.declare_features(outer);
            scope.features.append(&mut inner.features);
            scope.declare_features(outer);
            inner.features.clone_from(&scope.features);
            layers.push(Layer { merges_deeply: strategy == Some("deep"), is_certain, ..inner.layer(outer) });
        }
        let value = match &layers[..] {
            [] => Value::unknown(),
            layers => {
                let values = layers.iter().map(|layer| layer.value.clone());
                Value::one_of(values.chain(has_gaps(&name).then(Value::unknown)))
            }
        };
        if strategy == Some("no_merge") {
            layers.clear();
        }
        (layers, value)
    }

    /// The files that `path` may name, each with its place among the inputs. A directory stands for the unit in it.
    fn config_files(&self, kind: InputKind, path: &Value, at: Mention) -> Vec<(ProjectPath, usize)> {
        let is_directory =
            |path: &ProjectPath| self.library.files.kind(path).is_ok_and(|it| it == EntryKind::Directory);
        let mut files = Vec::new();
        for path in self.exact_paths(kind, path, at) {
            let file = if is_directory(&path) { self.library.unit_file(&path) } else { Some(path) };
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
        at: Mention,
    ) -> Result<Value> {
        let mut results = Vec::new();
        for (file, index) in self.config_files(InputKind::File, path, at) {
            results.push(if self.library.exists(&file) {
                Ok(self.config(outer, &file, index, at.span))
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

    fn config(&self, outer: &Evaluator, file: &ProjectPath, index: usize, span: &Span) -> Value {
        let known = self.configs.borrow().get(file).cloned();
        match known {
            Some(Some(value)) => return value,
            Some(None) => {
                let circle = Diagnostic::error(format!("{file} is read while it is being read")).at(span);
                self.lose(&circle);
                return Value::failed(circle);
            }
            None => self.configs.borrow_mut().insert(file.clone(), None),
        };
        let value = match self.library.body(file) {
            Ok(_) => merged(&self.layers(outer, file, Some(index))),
            Err(error) => {
                self.findings.borrow_mut().errors.push(error.clone());
                Value::failed(error)
            }
        };
        self.configs.borrow_mut().insert(file.clone(), Some(value.clone()));
        value
    }
}

/// Whether a path may be any other than those that can be spelt out.
pub(super) fn has_gaps(path: &Value) -> bool {
    path.is_unknown() && path.texts().iter().any(|text| text.has_gaps())
}

impl Scope<'_> {
    /// A command line may give a flag any value, so its default is only one possibility.
    fn declare_features(&mut self, outer: &Evaluator) {
        let body = self.body.clone().unwrap_or_default();
        for block in body.blocks_of("feature") {
            let default = block.body.attribute("default").map(|default| self.evaluate(outer, &default.value));
            let value = Value::one_of(default.into_iter().chain([Value::unknown()]));
            self.features.extend(label(block).map(|name| (name, Value::object([("value", value)]))));
        }
        self.forget_locals();
    }

    fn layer(&self, outer: &Evaluator) -> Layer {
        let body = self.body.clone().unwrap_or_default();
        let value = self.body_value(outer, &body);
        Layer { body, value, from: self.from, merges_deeply: false, is_certain: true }
    }

    /// Blocks with a label are gathered by it, as in `dependency.vpc`.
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

/// Later files win. Their `inputs` and labelled blocks are merged by name, and locals are never inherited.
fn merged(layers: &[Layer]) -> Value {
    let mut entries = BTreeMap::<Name, Value>::new();
    for layer in layers {
        entries.remove("locals");
        for (name, value) in layer.value.as_fields().into_iter().flat_map(|fields| fields.iter()) {
            let is_by_name =
                matches!(&**name, "inputs" | "dependency" | "generate" | "terraform" | "feature");
            let value = match entries.get(name).filter(|_| is_by_name) {
                _ if !layer.is_certain => Value::one_of([value.clone(), Value::unknown()]),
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

/// The layers that may set `attribute` in the block at `block`, once all are merged. The strongest comes first.
///
/// A block replaces that of a weaker file as a whole, unless that file is included with a deep merge.
pub(super) fn setters<'l>(layers: &'l [Layer], block: &[&str], attribute: &str) -> Vec<&'l Layer> {
    let names = [block, &[attribute]].concat();
    let mut found = Vec::new();
    let mut is_replaced = false;
    for layer in layers.iter().rev().filter(|layer| layer.get(block).is_some()) {
        if is_replaced && !layer.merges_deeply {
            continue;
        }
        is_replaced |= layer.is_certain;
        if layer.get(&names).is_some() {
            found.push(layer);
            if layer.is_certain {
                break;
            }
        }
    }
    found
}

/// The value of `attribute` in the block at `block`, once all layers are merged.
pub(super) fn setting(layers: &[Layer], block: &[&str], attribute: &str) -> Option<Value> {
    match setters(layers, block, attribute)[..] {
        [] => None,
        [layer] if layer.is_certain => layer.get(&[block, &[attribute]].concat()).cloned(),
        _ => Some(Value::unknown()),
    }
}

impl Layer {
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

    /// The value at `names`, which holds paths that start at `unit`.
    pub fn paths<'l>(&'l self, names: &[&str], unit: &'l ProjectPath) -> Option<(&'l Value, Mention<'l>)> {
        Some((
            self.get(names)?,
            Mention { base: unit, span: self.span(names)?, from: self.from, may_fail: false },
        ))
    }

    /// The place of the value at `names`, or of the nearest thing around it.
    pub fn span(&self, mut names: &[&str]) -> Option<&Span> {
        let (mut body, mut span) = (&*self.body, None);
        while let [name, rest @ ..] = names {
            if let Some(attribute) = body.attribute(name) {
                return Some(&attribute.value.span);
            }
            let is_meant = |block: &&Block| {
                *block.kind == **name
                    && block.labels.first().is_none_or(|it| rest.first() == Some(&&*it.text))
            };
            let Some(block) = body.blocks.iter().find(is_meant) else { break };
            (body, span, names) = (&block.body, Some(&block.span), &rest[block.labels.len().min(1)..]);
        }
        span
    }
}
