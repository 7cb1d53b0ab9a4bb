//! Finds the other units that a unit depends on.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Unit;
use super::config::{EvaluatedConfig, setters, setting};
use super::evaluation::Evaluation;
use super::paths::PathContext;
use crate::analysis::terraform::PathTarget;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::project::TERRAGRUNT_STACK_FILE;
use crate::language::syntax::{Expr, ExprKind, Name, Step};
use crate::language::value::{Text, Value};

/// A unit that another names in a `dependency` or `dependencies` block.
#[derive(Clone)]
pub(crate) struct UnitDependency {
    /// The unit's directory, with no link left in it.
    pub dir: ProjectPath,
    /// Whether the unit's outputs are read. Otherwise it only gives an order, as a path of `dependencies` does.
    pub gives_outputs: bool,
    /// Whether the block has `skip_outputs`, so that its `mock_outputs` are meant to be used.
    pub skips_outputs: bool,
    /// Whether the directory has no unit.
    pub is_missing: bool,
    /// The references to its outputs in `inputs`.
    pub uses: Vec<OutputUse>,
    pub span: Span,
}

/// One reference to a dependency's outputs in a unit's `inputs`.
#[derive(Clone)]
pub(crate) struct OutputUse {
    /// The output that it names, or `None` if it takes all outputs.
    pub output: Option<Name>,
    /// The input that gets it, or `None` if that cannot be told.
    pub input: Option<String>,
}

/// The references to the outputs of `dependency.<label>` in the `inputs` of all files.
fn output_uses(configs: &[EvaluatedConfig], label: &str) -> Vec<OutputUse> {
    let mut uses = Vec::new();
    let mut add = |input: Option<&str>, value: &Expr| {
        value.for_each_reference(&mut |root, steps, _| {
            let name_at = |at: usize| steps.get(at).and_then(Step::name);
            if &**root == "dependency" && name_at(0).is_none_or(|name| &**name == label) {
                uses.push(OutputUse { output: name_at(2).cloned(), input: input.map(str::to_owned) });
            }
        });
    };
    for inputs in configs.iter().filter_map(|config| config.body.attribute("inputs")) {
        let ExprKind::Object(entries) = &inputs.value.kind else {
            add(None, &inputs.value);
            continue;
        };
        for (key, value) in entries {
            add(key.keyword().or(key.as_str()), value);
        }
    }
    uses
}

/// Warnings for the dependencies that are no units of the project. Only the first few are named, since a directory that
/// is renamed can leave thousands.
pub(crate) fn missing_dependencies(units: &[Arc<Unit>]) -> Diagnostics {
    const MOST_NAMED: usize = 10;
    let mut missing = units.iter().flat_map(|unit| unit.missing_dependency_warnings());
    let mut warnings: Diagnostics = missing.by_ref().take(MOST_NAMED).collect();
    if let more @ 1.. = missing.count() {
        let warning =
            Diagnostic::warning(format!("more dependencies are missing or outside the project: {more}"));
        warnings.push(warning.hint("`terrace check` names them all"));
    }
    warnings
}

impl Evaluation<'_> {
    /// The units that the configuration depends on, each once, sorted by path.
    pub fn dependencies(&self, configs: &[EvaluatedConfig]) -> Vec<UnitDependency> {
        let mut found = Vec::new();
        let names: BTreeSet<&str> = configs.iter().flat_map(|config| config.names(&["dependency"])).collect();
        for name in names {
            let flag = |attribute| setting(configs, &["dependency", name], attribute)?.to_bool().ok();
            if flag("enabled") == Some(false) {
                continue;
            }
            let skips_outputs = flag("skip_outputs") == Some(true);
            for config in setters(configs, &["dependency", name], "config_path") {
                let Some((path, at)) = config.paths(&["dependency", name, "config_path"], self.unit) else {
                    continue;
                };
                let named = self.named_units(path, at).into_iter();
                found.extend(named.map(|it| UnitDependency {
                    gives_outputs: !skips_outputs,
                    skips_outputs,
                    uses: output_uses(configs, name),
                    ..it
                }));
            }
        }
        for (paths, at) in
            configs.iter().filter_map(|config| config.paths(&["dependencies", "paths"], self.unit))
        {
            for (_, path) in paths.members() {
                found.extend(self.named_units(&path, at));
            }
        }
        // Of two for one unit, the one that reads outputs stays.
        found.sort_by_key(|it| (it.dir.clone(), !it.gives_outputs, !it.skips_outputs));
        found.dedup_by(|later, kept| {
            let is_same_unit = later.dir == kept.dir;
            if is_same_unit {
                kept.uses.append(&mut later.uses);
            }
            is_same_unit
        });
        found
    }

    /// The units that `path` may name. A directory with a stack file stands for all that it generates.
    fn named_units(&self, path: &Value, at: PathContext) -> Vec<UnitDependency> {
        self.may_hide_dependencies(path, at.span);
        let mut found = Vec::new();
        for text in self.texts(path, at).iter().filter(|text| !text.is_empty()) {
            if text.has_gaps() {
                self.warn_unknown(at.span, "this dependency");
                continue;
            }
            let Some(named) = self.real_path(at.base, text) else {
                let outside = &mut self.facts.borrow_mut().outside;
                if outside.last() != Some(at.span) {
                    outside.push(at.span.clone());
                }
                continue;
            };
            let is_file = named.name().trim_end_matches(".json").ends_with(".hcl");
            let dir = if is_file { named.parent().unwrap_or_else(ProjectPath::root) } else { named.clone() };
            let has_unit =
                if is_file { self.shared.exists(&named) } else { self.shared.unit_file(&dir).is_some() };
            let has_stack_file = self.shared.exists(&dir.child(TERRAGRUNT_STACK_FILE));
            let is_missing = !has_unit && !has_stack_file;
            // Of several possibilities, those that lead nowhere are not meant.
            if dir == *self.unit || (is_missing && path.is_unknown()) {
                continue;
            }
            let mut dirs = vec![dir.clone()];
            if has_stack_file && (!has_unit || named.name() == TERRAGRUNT_STACK_FILE) {
                dirs.extend(
                    self.shared.generated_units(&dir).iter().filter(|unit| *unit != self.unit).cloned(),
                );
            }
            found.extend(dirs.into_iter().map(|dir| UnitDependency {
                dir,
                gives_outputs: false,
                skips_outputs: false,
                is_missing,
                uses: Vec::new(),
                span: at.span.clone(),
            }));
        }
        found
    }

    /// Where `path` leads once its links are followed, if that is in the project.
    fn real_path(&self, base: &ProjectPath, path: &Text) -> Option<ProjectPath> {
        let PathTarget::Exact(named) = self.path_target(base, path) else { return None };
        let files = self.shared.files;
        files.inside(&files.real_path(&named.to_host(files.root())))
    }
}
