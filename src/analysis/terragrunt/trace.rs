//! The evaluation of one unit or stack file, and what it has come across.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::Environment;
use super::library::Library;
use crate::analysis::terraform::{Form, Input, InputKind, UnknownPath};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::Name;
use crate::language::value::Value;

pub(super) struct Trace<'a> {
    pub library: &'a Library<'a>,
    /// All evaluation for the unit counts against this evaluator's limits.
    pub evaluator: Evaluator<'a>,
    /// The directory of the unit or stack file.
    pub unit: &'a ProjectPath,
    pub environment: &'a Environment,
    pub findings: RefCell<Findings>,
    /// The results of `read_terragrunt_config`; `None` while one is being worked out.
    pub configs: RefCell<FxHashMap<ProjectPath, Option<Value>>>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub inputs: Vec<Input>,
    /// The place in `inputs` of each path that has no pattern.
    pub places: FxHashMap<ProjectPath, usize>,
    pub searches: Vec<Search>,
    /// Where dependencies lead out of the project.
    pub outside: Vec<Span>,
    /// Files that cannot be parsed.
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
    /// The places of the warnings that concern the path of a dependency, or of an included file.
    pub hiding_dependencies: Vec<Span>,
    /// The paths of which not even the directory is known.
    pub unknown_paths: Vec<UnknownPath>,
    /// It refers to `values`, and there is no file that has them.
    pub lacks_values: bool,
}

/// A call of `find_in_parent_folders`.
pub(super) struct Search {
    pub start: ProjectPath,
    pub name: Name,
    /// The directory in which it ended.
    pub end: Option<ProjectPath>,
    pub span: Span,
    pub from: Option<usize>,
}

impl<'a> Trace<'a> {
    pub fn new(library: &'a Library<'a>, unit: &'a ProjectPath, environment: &'a Environment) -> Self {
        Self {
            library,
            evaluator: Evaluator::new(library, library.files.root()),
            unit,
            environment,
            findings: RefCell::default(),
            configs: RefCell::default(),
        }
    }

    pub fn warn(&self, warning: Diagnostic) {
        let warnings = &mut self.findings.borrow_mut().warnings;
        if !warnings.iter().any(|other| other.span == warning.span && other.message == warning.message) {
            warnings.push(warning.into_warning());
        }
    }

    /// Notes that a dependency may be missed if there is a warning about `path`, which is written at `span`.
    pub fn may_hide_dependencies(&self, path: &Value, span: &Span) {
        let failures = path.alternatives().iter().filter_map(|it| it.failure()?.span.as_ref());
        self.findings.borrow_mut().hiding_dependencies.extend(failures.chain([span]).cloned());
    }

    /// Says that `failure` keeps a path from being followed.
    pub fn lose(&self, failure: &Diagnostic) {
        let is_another_limit =
            failure.fatal && self.findings.borrow().warnings.iter().any(|earlier| earlier.fatal);
        if !is_another_limit {
            self.warn(failure.clone().note("what the unit reads or needs through this is not followed"));
        }
    }

    /// Says that `what` rests on a value that only a run knows.
    pub fn doubt(&self, span: &Span, what: &str) {
        let warning = Diagnostic::warning(format!("{what} is not known before a run, and may be missed"));
        self.warn(warning.at(span).hint(
            "set the variable in `run.env`, or name what it can be in the stack's `watch`, or a unit in its `after`",
        ));
    }
}

impl Findings {
    /// The inputs, with the files that a search would have ended at. `existed` tells those that are gone from
    /// those that never were.
    pub fn inputs(&self, existed: &dyn Fn(&ProjectPath) -> bool) -> Vec<Input> {
        let mut inputs = self.inputs.clone();
        for Search { start, name, end, span, from } in &self.searches {
            let passed = std::iter::successors(start.parent(), ProjectPath::parent);
            let nearer =
                passed.take_while(|dir| Some(dir) != end.as_ref()).filter_map(|dir| dir.resolve(name));
            inputs.extend(nearer.filter(existed).map(|path| Input {
                kind: InputKind::Sought,
                path,
                pattern: None,
                from: *from,
                span: Some(span.clone()),
                form: Form::Computed,
            }));
        }
        inputs
    }
}
