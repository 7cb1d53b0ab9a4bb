//! The other units that a unit depends on.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Unit;
use super::config::{Layer, setters, setting};
use super::paths::Mention;
use super::trace::Trace;
use crate::analysis::terraform::Place;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::project::TERRAGRUNT_STACK_FILE;
use crate::language::syntax::{Expr, ExprKind, Name, Step};
use crate::language::value::{Text, Value};

#[derive(Clone)]
pub(crate) struct Dependency {
    /// With no link left in it.
    pub dir: ProjectPath,
    /// Its outputs are read. Otherwise it only orders, as a path of `dependencies` does.
    pub gives_outputs: bool,
    /// The block has `skip_outputs`, so its `mock_outputs` are meant to be used.
    pub skips_outputs: bool,
    /// The directory has no unit.
    pub is_missing: bool,
    /// The references to its outputs in `inputs`.
    pub uses: Vec<OutputUse>,
    pub span: Span,
}

/// One reference to a dependency's outputs in a unit's `inputs`.
#[derive(Clone)]
pub(crate) struct OutputUse {
    /// It is `None` if the reference takes all outputs.
    pub output: Option<Name>,
    /// The input that gets it, or `None` if that cannot be told.
    pub input: Option<String>,
}

/// The references to the outputs of `dependency.<label>` in the `inputs` of all layers.
fn output_uses(layers: &[Layer], label: &str) -> Vec<OutputUse> {
    let mut uses = Vec::new();
    let mut add = |input: Option<&str>, value: &Expr| {
        value.for_each_reference(&mut |root, steps, _| {
            let name_at = |at: usize| steps.get(at).and_then(Step::name);
            if &**root == "dependency" && name_at(0).is_none_or(|name| &**name == label) {
                uses.push(OutputUse { output: name_at(2).cloned(), input: input.map(str::to_owned) });
            }
        });
    };
    for inputs in layers.iter().filter_map(|layer| layer.body.attribute("inputs")) {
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

/// Names the first few, since a directory that is renamed can leave thousands.
pub(crate) fn missing_dependencies(units: &[Arc<Unit>]) -> Diagnostics {
    const MOST_NAMED: usize = 10;
    let mut missing = units.iter().flat_map(|unit| unit.lost_dependencies());
    let mut warnings: Diagnostics = missing.by_ref().take(MOST_NAMED).collect();
    if let more @ 1.. = missing.count() {
        let warning =
            Diagnostic::warning(format!("more dependencies are missing or outside the project: {more}"));
        warnings.push(warning.hint("`terrace check` names them all"));
    }
    warnings
}

impl Trace<'_> {
    /// Each other unit once, sorted by path.
    pub fn dependencies(&self, layers: &[Layer]) -> Vec<Dependency> {
        let mut found = Vec::new();
        let names: BTreeSet<&str> = layers.iter().flat_map(|layer| layer.names(&["dependency"])).collect();
        for name in names {
            let flag = |attribute| setting(layers, &["dependency", name], attribute)?.to_bool().ok();
            if flag("enabled") == Some(false) {
                continue;
            }
            let skips_outputs = flag("skip_outputs") == Some(true);
            for layer in setters(layers, &["dependency", name], "config_path") {
                let Some((path, at)) = layer.paths(&["dependency", name, "config_path"], self.unit) else {
                    continue;
                };
                let named = self.named_units(path, at).into_iter();
                found.extend(named.map(|it| Dependency {
                    gives_outputs: !skips_outputs,
                    skips_outputs,
                    uses: output_uses(layers, name),
                    ..it
                }));
            }
        }
        for (paths, at) in
            layers.iter().filter_map(|layer| layer.paths(&["dependencies", "paths"], self.unit))
        {
            for (_, path) in paths.members() {
                found.extend(self.named_units(&path, at));
            }
        }
        // Of two for one unit, the one that asks the most of it stays.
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
    fn named_units(&self, path: &Value, at: Mention) -> Vec<Dependency> {
        self.may_hide_dependencies(path, at.span);
        let mut found = Vec::new();
        for text in self.texts(path, at).iter().filter(|text| !text.is_empty()) {
            if text.has_gaps() {
                self.doubt(at.span, "this dependency");
                continue;
            }
            let Some(named) = self.real_place(at.base, text) else {
                let outside = &mut self.findings.borrow_mut().outside;
                if outside.last() != Some(at.span) {
                    outside.push(at.span.clone());
                }
                continue;
            };
            let is_file = named.name().trim_end_matches(".json").ends_with(".hcl");
            let dir = if is_file { named.parent().unwrap_or_else(ProjectPath::root) } else { named.clone() };
            let has_unit =
                if is_file { self.library.exists(&named) } else { self.library.unit_file(&dir).is_some() };
            let has_stack_file = self.library.exists(&dir.child(TERRAGRUNT_STACK_FILE));
            let is_missing = !has_unit && !has_stack_file;
            // Of several possibilities, those that lead nowhere are not meant.
            if dir == *self.unit || (is_missing && path.is_unknown()) {
                continue;
            }
            let mut dirs = vec![dir.clone()];
            if has_stack_file && (!has_unit || named.name() == TERRAGRUNT_STACK_FILE) {
                dirs.extend(
                    self.library.generated_units(&dir).iter().filter(|unit| *unit != self.unit).cloned(),
                );
            }
            found.extend(dirs.into_iter().map(|dir| Dependency {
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
    fn real_place(&self, base: &ProjectPath, path: &Text) -> Option<ProjectPath> {
        let Place::Exact(named) = self.place(base, path) else { return None };
        let files = self.library.files;
        files.inside(&files.real_path(&named.to_host(files.root())))
    }
}
