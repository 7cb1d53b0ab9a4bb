//! What the configuration of one unit comes to.

use std::collections::BTreeSet;

use super::config::{Layer, setters, setting};
use super::library::Library;
use super::paths::{Mention, local_source};
use super::state::StateSettings;
use super::trace::{Findings, Trace};
use super::{Dependency, Environment, Exclusion};
use crate::analysis::terraform::{Argument, Input, InputKind, Place, UNIT_FILES, UnknownPath};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::language::value::{Text, Value};

pub(crate) struct Unit {
    pub dir: ProjectPath,
    /// Each other unit once, also if it is missing.
    pub dependencies: Vec<Dependency>,
    /// The directory of its `source`, if that is certain to be a local one.
    pub source: Option<ProjectPath>,
    /// All local directories that its `source` may be.
    pub(super) possible_sources: Vec<ProjectPath>,
    /// What its `source` may be, as it is written.
    pub(super) written_sources: Vec<Text>,
    /// It sets `terraform_binary`.
    pub names_program: bool,
    pub exclusion: Option<Exclusion>,
    pub extra_arguments: Vec<ExtraArguments>,
    /// The files of its configuration that cannot be parsed.
    pub errors: Diagnostics,
    pub(super) state: StateSettings,
    findings: Findings,
}

/// An `extra_arguments` block.
pub(crate) struct ExtraArguments {
    /// Terraform's commands that get them.
    pub commands: Vec<Text>,
    pub words: Vec<Text>,
    pub span: Span,
}

impl Unit {
    pub(super) fn read(library: &Library, dir: &ProjectPath, environment: &Environment) -> Self {
        let file = library.unit_file(dir).unwrap_or_else(|| dir.child(UNIT_FILES[0]));
        let trace = Trace::new(library, dir, environment);
        let layers = trace.layers(&trace.evaluator, &file, None);
        let dependencies = trace.dependencies(&layers);
        let extra_arguments = trace.extra_arguments(&layers);
        trace.follow_hooks(&layers);
        let (possible_sources, is_certain) = trace.sources(&layers);
        let mut findings = trace.findings.take();
        Self {
            dir: dir.clone(),
            dependencies,
            source: possible_sources.first().filter(|_| is_certain).cloned(),
            possible_sources,
            written_sources: layers
                .iter()
                .filter_map(|layer| layer.get(&["terraform", "source"]))
                .flat_map(Value::texts)
                .collect(),
            names_program: layers.iter().any(|layer| layer.get(&["terraform_binary"]).is_some()),
            exclusion: Exclusion::of(&layers),
            extra_arguments,
            errors: std::mem::take(&mut findings.errors),
            state: StateSettings::new(&layers),
            findings,
        }
    }

    /// `existed` tells a path that is gone from one that never was.
    pub(super) fn inputs(&self, existed: &dyn Fn(&ProjectPath) -> bool) -> Vec<Input> {
        self.findings.inputs(existed)
    }

    /// The files that `include` blocks name.
    pub(super) fn includes(&self) -> impl Iterator<Item = &ProjectPath> {
        self.findings.inputs.iter().filter(|input| input.kind == InputKind::Include).map(|input| &input.path)
    }

    /// Whether it needs the `values` of a `unit` block, and so is a template for one.
    pub fn lacks_values(&self) -> bool {
        self.findings.lacks_values
    }

    /// A warning for each dependency that is no unit of the project.
    pub fn lost_dependencies(&self) -> impl Iterator<Item = Diagnostic> {
        let missing = self.dependencies.iter().filter(|it| it.is_missing).map(|it| {
            Diagnostic::warning(format!("the dependency {} has no terragrunt.hcl", it.dir)).at(&it.span)
        });
        let outside = |span| Diagnostic::warning("a dependency outside the project is ignored").at(span);
        missing.chain(self.findings.outside.iter().map(outside))
    }

    /// Those of its warnings that may stand for a dependency that is not known.
    pub fn doubts_about_dependencies(&self) -> Diagnostics {
        let matters = |warning: &Diagnostic| {
            warning.fatal
                || self.errors.iter().any(|error| error.span == warning.span)
                || warning.span.as_ref().is_some_and(|span| self.findings.hiding_dependencies.contains(span))
        };
        self.warnings().into_iter().filter(matters).collect()
    }

    /// The paths that it reads and that are not known, which is to say that nothing tells their directory.
    pub(super) fn unknown_paths(&self) -> &[UnknownPath] {
        &self.findings.unknown_paths
    }

    /// Broken files, and paths that cannot be followed.
    pub fn warnings(&self) -> Diagnostics {
        let note = "what the unit reads or needs through this file is not followed";
        let broken = self.errors.iter().map(|error| error.clone().into_warning().note(note));
        let is_told = |it: &&Diagnostic| self.errors.iter().any(|error| error.span == it.span);
        broken.chain(self.findings.warnings.iter().filter(|it| !is_told(it)).cloned()).collect()
    }
}

impl Trace<'_> {
    /// The local directories that `terraform.source` may be, and whether it is certain to be the first.
    fn sources(&self, layers: &[Layer]) -> (Vec<ProjectPath>, bool) {
        let mut dirs = Vec::new();
        let mut is_certain = true;
        // Unlike other blocks, `terraform` is always merged attribute by attribute.
        for layer in layers.iter().rev() {
            let Some((source, at)) = layer.paths(&["terraform", "source"], self.unit) else { continue };
            is_certain &= layer.is_certain && !source.is_unknown();
            for path in self.texts(source, at).iter().filter_map(local_source) {
                match self.place(at.base, &path) {
                    Place::Exact(dir) if dir == *self.unit => {}
                    Place::EnvMode => {
                        self.warn(Diagnostic::warning("this source is outside the project").at(at.span))
                    }
                    _ => dirs.extend(
                        self.read(InputKind::Module, &path.into(), at).into_iter().map(|(dir, _)| dir),
                    ),
                }
            }
            if layer.is_certain {
                break;
            }
        }
        (dirs, is_certain)
    }

    /// The `extra_arguments` blocks in force. The files that they name become inputs.
    fn extra_arguments(&self, layers: &[Layer]) -> Vec<ExtraArguments> {
        let mut found = Vec::new();
        for label in labels(layers, "extra_arguments") {
            let block = ["terraform", "extra_arguments", label];
            let given = |attribute: &'static str| {
                let names = [&block[..], &[attribute]].concat();
                setters(layers, &block, attribute)
                    .into_iter()
                    .filter_map(move |layer| layer.paths(&names, self.unit))
            };
            for (files, at) in given("required_var_files").chain(given("optional_var_files")) {
                for (_, file) in files.members() {
                    self.read(InputKind::VarFile, &file, at);
                }
            }
            let commands = setting(layers, &block, "commands").map(|list| list.members()).unwrap_or_default();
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

    fn follow_arguments(&self, words: &[Text], at: Mention) {
        for argument in Argument::among_texts(words) {
            let (kind, file) = match argument {
                Argument::VariableFile(file) => (InputKind::VarFile, file),
                Argument::BackendFile(file) => (InputKind::BackendConfig, file),
                _ => continue,
            };
            self.read(kind, &file.into(), at);
        }
    }

    /// The scripts that hooks run become inputs.
    fn follow_hooks(&self, layers: &[Layer]) {
        for kind in ["before_hook", "after_hook"] {
            for label in labels(layers, kind) {
                for layer in setters(layers, &["terraform", kind, label], "execute") {
                    let Some((words, at)) = layer.paths(&["terraform", kind, label, "execute"], self.unit)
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
fn labels<'l>(layers: &'l [Layer], kind: &str) -> BTreeSet<&'l str> {
    layers.iter().flat_map(|layer| layer.names(&["terraform", kind])).collect()
}
