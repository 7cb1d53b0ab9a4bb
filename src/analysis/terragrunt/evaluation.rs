//! Holds the state of evaluating one unit or stack file, and collects what that comes across.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::Environment;
use super::shared_files::SharedFiles;
use crate::analysis::terraform::{InputKind, InputPath, PathForm, UnknownPath};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::Name;
use crate::language::value::Value;

/// The evaluation of one unit or stack file. Its methods are spread over the files of this module, by topic.
pub(super) struct Evaluation<'a> {
    pub shared: &'a SharedFiles<'a>,
    /// All evaluation for the unit counts against this evaluator's limits.
    pub evaluator: Evaluator<'a>,
    /// The directory of the unit or stack file.
    pub unit: &'a ProjectPath,
    pub environment: &'a Environment,
    pub facts: RefCell<UnitFacts>,
    /// The results of `read_terragrunt_config`; `None` while one is being worked out.
    pub merged_configs: RefCell<FxHashMap<ProjectPath, Option<Value>>>,
}

/// The paths and problems that an evaluation has come across.
#[derive(Default)]
pub(super) struct UnitFacts {
    pub inputs: Vec<InputPath>,
    /// The index in `inputs` of each path that has no pattern.
    pub input_indices: FxHashMap<ProjectPath, usize>,
    pub searches: Vec<ParentSearch>,
    /// The spans of the dependencies that lead out of the project.
    pub outside: Vec<Span>,
    /// Files that cannot be parsed.
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
    /// The spans of the warnings that concern the path of a dependency, or of an included file.
    pub hiding_dependencies: Vec<Span>,
    /// The paths of which not even the directory is known.
    pub unknown_paths: Vec<UnknownPath>,
    /// Whether the configuration refers to `values`, and there is no file that has them.
    pub lacks_values: bool,
}

/// A call of `find_in_parent_folders`.
pub(super) struct ParentSearch {
    pub start: ProjectPath,
    pub name: Name,
    /// The directory in which it found the name, if any.
    pub end: Option<ProjectPath>,
    pub span: Span,
    pub from: Option<usize>,
}

impl<'a> Evaluation<'a> {
    pub fn new(shared: &'a SharedFiles<'a>, unit: &'a ProjectPath, environment: &'a Environment) -> Self {
        Self {
            shared,
            evaluator: Evaluator::new(shared, shared.files.root()),
            unit,
            environment,
            facts: RefCell::default(),
            merged_configs: RefCell::default(),
        }
    }

    /// Adds a warning, unless the same one is there.
    pub fn warn(&self, warning: Diagnostic) {
        let warnings = &mut self.facts.borrow_mut().warnings;
        if !warnings.iter().any(|other| other.span == warning.span && other.message == warning.message) {
            warnings.push(warning.into_warning());
        }
    }

    /// Notes that a dependency may be missed if there is a warning about `path`, which is written at `span`.
    pub fn may_hide_dependencies(&self, path: &Value, span: &Span) {
        let failures = path.alternatives().iter().filter_map(|it| it.failure()?.span.as_ref());
        self.facts.borrow_mut().hiding_dependencies.extend(failures.chain([span]).cloned());
    }

    /// Warns that `failure` keeps a path from being followed.
    pub fn warn_not_followed(&self, failure: &Diagnostic) {
        let is_another_limit =
            failure.fatal && self.facts.borrow().warnings.iter().any(|earlier| earlier.fatal);
        if !is_another_limit {
            self.warn(failure.clone().note("what the unit reads or needs through this is not followed"));
        }
    }

    /// Warns that `what` rests on a value that only a run knows.
    pub fn warn_unknown(&self, span: &Span, what: &str) {
        let warning = Diagnostic::warning(format!("{what} is not known before a run, and may be missed"));
        self.warn(warning.at(span).hint(
            "set the variable in `run.env`, or name what it can be in the stack's `watch`, or a unit in its `after`",
        ));
    }
}

impl UnitFacts {
    /// The inputs, with the files that a search would have ended at. `existed` tells those that are gone from
    /// those that never were.
    pub fn inputs(&self, existed: &dyn Fn(&ProjectPath) -> bool) -> Vec<InputPath> {
        let mut inputs = self.inputs.clone();
        for ParentSearch { start, name, end, span, from } in &self.searches {
            let passed = std::iter::successors(start.parent(), ProjectPath::parent);
            let nearer =
                passed.take_while(|dir| Some(dir) != end.as_ref()).filter_map(|dir| dir.resolve(name));
            inputs.extend(nearer.filter(existed).map(|path| InputPath {
                kind: InputKind::Sought,
                path,
                pattern: None,
                from: *from,
                span: Some(span.clone()),
                form: PathForm::Computed,
            }));
        }
        inputs
    }
}
