//! Gives the expressions of one Terragrunt file their variables: `local`, `include`, `feature` and `values`.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::evaluation::Evaluation;
use super::paths::PathContext;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::{Dialect, Evaluator};
use crate::language::syntax::{Body, Call, Expr, Name, Step};
use crate::language::value::Value;

/// The file in which Terragrunt gives a generated unit the `values` of its block.
pub(super) const VALUES_FILE: &str = "terragrunt.values.hcl";

/// The names that one file sees while it is evaluated for one unit.
pub(super) struct FileScope<'t> {
    pub evaluation: &'t Evaluation<'t>,
    /// The directory at which the paths of `file` and the functions like it start.
    pub file_dir: ProjectPath,
    /// The result of `get_terragrunt_dir`, at which the other paths start.
    pub dir: ProjectPath,
    /// The file's index among the unit's inputs; `None` for the unit's own file.
    pub from: Option<usize>,
    /// The file's body; `None` in a template.
    pub body: Option<Arc<Body>>,
    /// The label and directory of each included file; in such a file, its own.
    pub parents: Vec<(Option<Name>, ProjectPath)>,
    /// The values of the feature flags that are declared so far, the strongest last.
    pub features: Vec<(Name, Value)>,
    /// `include`, the variables of a template, and `unit` and `stack` in a stack file.
    pub variables: Vec<(Name, Value)>,
    /// The locals that have been evaluated. An entry is `None` while it is being worked out.
    locals: RefCell<FxHashMap<Name, Option<Value>>>,
}

impl<'t> FileScope<'t> {
    /// The scope of a file in `file_dir` that is evaluated for the unit in `dir`.
    pub fn new(
        evaluation: &'t Evaluation<'t>,
        file_dir: ProjectPath,
        dir: ProjectPath,
        body: Option<Arc<Body>>,
        from: Option<usize>,
    ) -> Self {
        Self {
            evaluation,
            file_dir,
            dir,
            from,
            body,
            parents: Vec::new(),
            features: Vec::new(),
            variables: Vec::new(),
            locals: RefCell::default(),
        }
    }

    /// The value of `expr`. A failure is a value too. One that is due to a limit ends all evaluation, and so gets a
    /// warning.
    pub fn evaluate(&self, outer: &Evaluator, expr: &Expr) -> Value {
        outer.for_dialect(self).evaluate(expr).unwrap_or_else(|failure| {
            self.evaluation.warn_not_followed(&failure);
            Value::failed(failure)
        })
    }

    /// The context of a path that is written at `span`, and starts at the unit.
    pub fn path_context<'m>(&'m self, span: &'m Span) -> PathContext<'m> {
        PathContext { base: &self.dir, span, from: self.from, may_fail: false }
    }

    /// The directory of the included file that `label` names, or of the only one.
    pub fn parent_dir(&self, label: Option<&str>) -> Option<&ProjectPath> {
        match &self.parents[..] {
            [] => Some(&self.dir),
            [(_, only)] => Some(only),
            all => all.iter().find(|(name, _)| name.as_deref() == label).map(|(_, dir)| dir),
        }
    }

    /// Forgets the values of the locals, which may have been needed before all that they refer to was known.
    pub fn forget_locals(&mut self) {
        self.locals.get_mut().clear();
    }

    /// The value of `local`: an object with every local of the file.
    pub fn all_locals(&self, outer: &Evaluator) -> Value {
        let blocks = self.body.iter().flat_map(|body| body.blocks_of("locals"));
        let locals = blocks.flat_map(|block| &block.body.attributes);
        Value::object(locals.map(|local| (local.name.clone(), self.local(outer, &local.name, &local.value))))
    }

    /// The value of one local, which is evaluated once. A local that depends on itself fails.
    fn local(&self, outer: &Evaluator, name: &Name, definition: &Expr) -> Value {
        if let Some(known) = self.locals.borrow().get(name) {
            let cycle =
                || Diagnostic::error(format!("`local.{name}` depends on itself")).at(&definition.span);
            return known.clone().unwrap_or_else(|| Value::failed(cycle()));
        }
        self.locals.borrow_mut().insert(name.clone(), None);
        let value = self.evaluate(outer, definition);
        // A local is kept to the end, so its size counts towards the limit too.
        let value =
            match outer.spend(value.as_str().map_or(0, |text| text.len() as u64 / 8), &definition.span) {
                Ok(()) => value,
                Err(limit) => {
                    self.evaluation.warn_not_followed(&limit);
                    Value::failed(limit)
                }
            };
        self.locals.borrow_mut().insert(name.clone(), Some(value.clone()));
        value
    }

    /// The value of `values`, from the unit's `terragrunt.values.hcl`. It is unknown if that file is missing.
    fn values(&self, outer: &Evaluator, span: &Span) -> Result<Value> {
        if !self.evaluation.shared.exists(&self.dir.child(VALUES_FILE)) {
            self.evaluation.facts.borrow_mut().lacks_values = true;
        }
        self.evaluation.read_config(
            outer,
            &VALUES_FILE.into(),
            Some(&Value::unknown()),
            self.path_context(span),
        )
    }
}

impl Dialect for FileScope<'_> {
    /// The value of a reference such as `local.x` or `feature.x`, and the steps that are left to apply.
    fn variable<'s>(
        &self,
        evaluator: &Evaluator,
        name: &Name,
        steps: &'s [Step],
        span: &Span,
    ) -> Result<(Value, &'s [Step])> {
        if let Some((_, value)) = self.variables.iter().rfind(|(bound, _)| bound == name) {
            return Ok((value.clone(), steps));
        }
        let Some(body) = &self.body else { return Ok((Value::unknown(), steps)) };
        Ok(match (&**name, steps.first().and_then(Step::name)) {
            ("local", None) => (self.all_locals(evaluator), steps),
            ("local", Some(name)) => {
                let missing = || Diagnostic::error(format!("`local.{name}` is not defined")).at(span);
                let local = body.blocks_of("locals").find_map(|block| block.body.attribute(name));
                (self.local(evaluator, name, &local.ok_or_else(missing)?.value), &steps[1..])
            }
            ("feature", Some(name))
                if let Some((_, flag)) = self.features.iter().rfind(|it| it.0 == *name) =>
            {
                (flag.clone(), &steps[1..])
            }
            ("values", _) => (self.values(evaluator, span)?, steps),
            _ => (Value::unknown(), steps),
        })
    }

    fn call(
        &self,
        evaluator: &Evaluator,
        call: &Call,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Option<Value>> {
        self.call_own(evaluator, &call.name, arguments, span)
    }
}
