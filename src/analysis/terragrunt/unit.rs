//! Gathers what the configuration of one unit says: its source, dependencies, arguments and backend.

use std::collections::BTreeSet;

use super::config::{EvaluatedConfig, setters, setting};
use super::evaluation::{Evaluation, UnitFacts};
use super::paths::{PathContext, local_source};
use super::shared_files::SharedFiles;
use super::state::StateSettings;
use super::{Environment, Exclusion, UnitDependency};
use crate::analysis::terraform::{Argument, InputKind, InputPath, PathTarget, UNIT_FILES, UnknownPath};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::language::value::{Text, Value};

/// A directory with a `terragrunt.hcl`, as far as its configuration can be evaluated before a run.
pub(crate) struct Unit {
    pub dir: ProjectPath,
    /// The units that it depends on, each once, even if it is missing.
    pub dependencies: Vec<UnitDependency>,
    /// The directory of its `source`, if that is certain to be a local one.
    pub source: Option<ProjectPath>,
    /// All local directories that its `source` may be.
    pub(super) possible_sources: Vec<ProjectPath>,
    /// The values that its `source` may have, local or not.
    pub(super) written_sources: Vec<Text>,
    /// Whether it sets `terraform_binary`.
    pub names_program: bool,
    pub exclusion: Option<Exclusion>,
    pub extra_arguments: Vec<ExtraArguments>,
    /// The errors of the files in its configuration that cannot be parsed.
    pub errors: Diagnostics,
    pub(super) state: StateSettings,
    facts: UnitFacts,
}

/// An `extra_arguments` block.
pub(crate) struct ExtraArguments {
    /// The commands of Terraform that get the arguments.
    pub commands: Vec<Text>,
    /// The values of its `arguments`.
    pub words: Vec<Text>,
    pub span: Span,
}

impl Unit {
    /// Evaluates the unit in `dir`. `get_env` gives the variables of `environment`, and any other is unknown.
    pub(super) fn read(shared: &SharedFiles, dir: &ProjectPath, environment: &Environment) -> Self {
        let file = shared.unit_file(dir).unwrap_or_else(|| dir.child(UNIT_FILES[0]));
        let evaluation = Evaluation::new(shared, dir, environment);
        let configs = evaluation.evaluate_configs(&evaluation.evaluator, &file, None);
        let dependencies = evaluation.dependencies(&configs);
        let extra_arguments = evaluation.extra_arguments(&configs);
        evaluation.follow_hooks(&configs);
        let (possible_sources, is_certain) = evaluation.sources(&configs);
        let mut facts = evaluation.facts.take();
        Self {
            dir: dir.clone(),
            dependencies,
            source: possible_sources.first().filter(|_| is_certain).cloned(),
            possible_sources,
            written_sources: configs
                .iter()
                .filter_map(|config| config.get(&["terraform", "source"]))
                .flat_map(Value::texts)
                .collect(),
            names_program: configs.iter().any(|config| config.get(&["terraform_binary"]).is_some()),
            exclusion: Exclusion::of(&configs),
            extra_arguments,
            errors: std::mem::take(&mut facts.errors),
            state: StateSettings::new(&configs),
            facts,
        }
    }

    /// The paths that its configuration reads. `existed` tells a path that is gone from one that never was.
    pub(super) fn inputs(&self, existed: &dyn Fn(&ProjectPath) -> bool) -> Vec<InputPath> {
        self.facts.inputs(existed)
    }

    /// The files that `include` blocks name.
    pub(super) fn includes(&self) -> impl Iterator<Item = &ProjectPath> {
        self.facts.inputs.iter().filter(|input| input.kind == InputKind::Include).map(|input| &input.path)
    }

    /// Whether it needs the `values` of a `unit` block, and so is a template for one.
    pub fn lacks_values(&self) -> bool {
        self.facts.lacks_values
    }

    /// A warning for each dependency that is no unit of the project.
    pub fn missing_dependency_warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let missing = self.dependencies.iter().filter(|it| it.is_missing).map(|it| {
            Diagnostic::warning(format!("the dependency {} has no terragrunt.hcl", it.dir)).at(&it.span)
        });
        let outside = |span| Diagnostic::warning("a dependency outside the project is ignored").at(span);
        missing.chain(self.facts.outside.iter().map(outside))
    }

    /// The warnings that may stand for a dependency that is not known.
    pub fn doubts_about_dependencies(&self) -> Diagnostics {
        let matters = |warning: &Diagnostic| {
            warning.fatal
                || self.errors.iter().any(|error| error.span == warning.span)
                || warning.span.as_ref().is_some_and(|span| self.facts.hiding_dependencies.contains(span))
        };
        self.warnings().into_iter().filter(matters).collect()
    }

    /// The paths that it reads, and of which not even the directory is known.
    pub(super) fn unknown_paths(&self) -> &[UnknownPath] {
        &self.facts.unknown_paths
    }

    /// A warning for each broken file, and for each path that cannot be followed.
    pub fn warnings(&self) -> Diagnostics {
        let note = "what the unit reads or needs through this file is not followed";
        let broken = self.errors.iter().map(|error| error.clone().into_warning().note(note));
        let repeats_an_error = |it: &&Diagnostic| self.errors.iter().any(|error| error.span == it.span);
        broken.chain(self.facts.warnings.iter().filter(|it| !repeats_an_error(it)).cloned()).collect()
    }
}

impl Evaluation<'_> {
    /// The local directories that `terraform.source` may be, and whether it is certain to be the first.
    fn sources(&self, configs: &[EvaluatedConfig]) -> (Vec<ProjectPath>, bool) {
        let mut dirs = Vec::new();
        let mut is_certain = true;
        // Unlike other blocks, `terraform` is always merged attribute by attribute.
        for config in configs.iter().rev() {
            let Some((source, at)) = config.paths(&["terraform", "source"], self.unit) else { continue };
            is_certain &= config.is_certain && !source.is_unknown();
            for path in self.texts(source, at).iter().filter_map(local_source) {
                match self.path_target(at.base, &path) {
                    PathTarget::Exact(dir) if dir == *self.unit => {}
                    PathTarget::OutsideProject => {
                        self.warn(Diagnostic::warning("this source is outside the project").at(at.span))
                    }
                    _ => dirs.extend(
                        self.read(InputKind::Module, &path.into(), at).into_iter().map(|(dir, _)| dir),
                    ),
                }
            }
            if config.is_certain {
                break;
            }
        }
        (dirs, is_certain)
    }

    /// The `extra_arguments` blocks in force. The files that they name become inputs.
    fn extra_arguments(&self, configs: &[EvaluatedConfig]) -> Vec<ExtraArguments> {
        let mut found = Vec::new();
        for label in labels(configs, "extra_arguments") {
            let block = ["terraform", "extra_arguments", label];
            let given = |attribute: &'static str| {
                let names = [&block[..], &[attribute]].concat();
                setters(configs, &block, attribute)
                    .into_iter()
                    .filter_map(move |config| config.paths(&names, self.unit))
            };
            for (files, at) in given("required_var_files").chain(given("optional_var_files")) {
                for (_, file) in files.members() {
                    self.read(InputKind::VarFile, &file, at);
                }
            }
            let commands =
                setting(configs, &block, "commands").map(|list| list.members()).unwrap_or_default();
            let commands: Vec<_> = commands.iter().flat_map(|(_, command)| command.texts()).collect();
            for (list, at) in given("arguments") {
                let words: Vec<_> =
                    list.members().iter().flat_map(|(_, word)| self.texts(word, at)).collect();
                self.follow_arguments(&words, at);
                found.push(ExtraArguments { commands: commands.clone(), words, span: at.span.clone() });
            }
        }
        found
    }

    /// Adds the files that `-var-file` and `-backend-config` name among `words` as inputs.
    fn follow_arguments(&self, words: &[Text], at: PathContext) {
        for argument in Argument::among_texts(words) {
            let (kind, file) = match argument {
                Argument::VariableFile(file) => (InputKind::VarFile, file),
                Argument::BackendFile(file) => (InputKind::BackendConfig, file),
                _ => continue,
            };
            self.read(kind, &file.into(), at);
        }
    }

    /// Adds the scripts that hooks run as inputs.
    fn follow_hooks(&self, configs: &[EvaluatedConfig]) {
        for kind in ["before_hook", "after_hook"] {
            for label in labels(configs, kind) {
                for config in setters(configs, &["terraform", kind, label], "execute") {
                    let Some((words, at)) = config.paths(&["terraform", kind, label, "execute"], self.unit)
                    else {
                        continue;
                    };
                    for (_, word) in words.members() {
                        self.read_if_file(&word, at);
                    }
                }
            }
        }
    }
}

/// The labels of the blocks of this kind in `terraform`.
fn labels<'l>(configs: &'l [EvaluatedConfig], kind: &str) -> BTreeSet<&'l str> {
    configs.iter().flat_map(|config| config.names(&["terraform", kind])).collect()
}
