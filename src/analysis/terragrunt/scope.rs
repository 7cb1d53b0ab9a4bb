//! The variables that the expressions of one file see.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::paths::Mention;
use super::trace::Trace;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::path::ProjectPath;
use crate::language::eval::{Dialect, Evaluator};
use crate::language::syntax::{Body, Call, Expr, Name, Step};
use crate::language::value::Value;

pub(super) const VALUES_FILE: &str = "terragrunt.values.hcl";

pub(super) struct Scope<'t> {
    pub trace: &'t Trace<'t>,
    /// Where `file` and its kin start.
    pub file_dir: ProjectPath,
    /// What `get_terragrunt_dir` gives, and where the other paths start.
    pub dir: ProjectPath,
    /// The input that the file is; `None` for the unit's own.
    pub from: Option<usize>,
    /// `None` in a template.
    pub body: Option<Arc<Body>>,
    /// The label and directory of each included file; in such a file, its own.
    pub parents: Vec<(Option<Name>, ProjectPath)>,
    /// The values of the feature flags that are declared so far, the strongest last.
    pub features: Vec<(Name, Value)>,
    /// `include`, the variables of a template, and `unit` and `stack` in a stack file.
    pub variables: Vec<(Name, Value)>,
    /// `None` inside while one is being worked out.
    locals: RefCell<FxHashMap<Name, Option<Value>>>,
}

impl<'t> Scope<'t> {
    /// The scope of a file in `file_dir` that is evaluated for the unit in `dir`.
    pub fn new(
        trace: &'t Trace<'t>,
        file_dir: ProjectPath,
        dir: ProjectPath,
        body: Option<Arc<Body>>,
        from: Option<usize>,
    ) -> Self {
        Self {
            trace,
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

    /// A failure is a value too. One that is due to a limit ends all evaluation, and so gets a warning.
    pub fn evaluate(&self, outer: &Evaluator, expr: &Expr) -> Value {
        outer.speaking(self).evaluate(expr).unwrap_or_else(|failure| {
            self.trace.lose(&failure);
            Value::failed(failure)
        })
    }

    /// A path that starts at the unit.
    pub fn mention<'m>(&'m self, span: &'m Span) -> Mention<'m> {
        Mention { base: &self.dir, span, from: self.from, may_fail: false }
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

    pub fn all_locals(&self, outer: &Evaluator) -> Value {
        let blocks = self.body.iter().flat_map(|body| body.blocks_of("locals"));
        let locals = blocks.flat_map(|block| &block.body.attributes);
        Value::object(locals.map(|local| (local.name.clone(), self.local(outer, &local.name, &local.value))))
    }

    fn local(&self, outer: &Evaluator, name: &Name, definition: &Expr) -> Value {
        if let Some(known) = self.locals.borrow().get(name) {
            let circle =
                || Diagnostic::error(format!("`local.{name}` depends on itself")).at(&definition.span);
            return known.clone().unwrap_or_else(|| Value::failed(circle()));
        }
        self.locals.borrow_mut().insert(name.clone(), None);
        let value = self.evaluate(outer, definition);
        // A local is kept to the end, so its size counts towards the limit too.
        let value =
            match outer.spend(value.as_str().map_or(0, |text| text.len() as u64 / 8), &definition.span) {
                Ok(()) => value,
                Err(limit) => {
                    self.trace.lose(&limit);
                    Value::failed(limit)
                }
            };
        self.locals.borrow_mut().insert(name.clone(), Some(value.clone()));
        value
    }

    fn values(&self, outer: &Evaluator, span: &Span) -> Result<Value> {
        if !self.trace.library.exists(&self.dir.child(VALUES_FILE)) {
            self.trace.findings.borrow_mut().lacks_values = true;
        }
        self.trace.read_config(outer, &VALUES_FILE.into(), Some(&Value::unknown()), self.mention(span))
    }
}

impl Dialect for Scope<'_> {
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
