//! Lets stacks share the result of a definition, call or loop that is given the same inputs in each.
//!
//! A shared result costs the steps that evaluating would, so the limit on work does not depend on who came first.

mod slot;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::slot::{ErrorSharing, Slot};
use super::functions::{self, Builtin, Effect};
use super::{Assigned, Evaluator, MapBlock};
use crate::base::diagnostic::{Result, Span};
use crate::base::files::Memo;
use crate::language::syntax::{Expr, ExprKind, For, Name, Step};
use crate::language::value::{Value, limits};

/// The smallest call and loop that are shared. For smaller ones, a lookup costs about as much as the work.
const MIN_STEPS_OF_SHARED_CALL: u64 = 32;
const MIN_ELEMENTS_OF_SHARED_LOOP: usize = 32;

/// The most that remembered values may weigh. Beyond it, each stack evaluates further calls and loops itself.
const MAX_REMEMBERED_WEIGHT: usize = 4 * limits::MAX_WEIGHT;

/// The earlier results of calls and loops, for one pass over a project's stacks.
#[derive(Default)]
pub(crate) struct Sharing {
    /// Whether calls that read files are shared too. If not, each stack reads files for itself.
    includes_files: bool,
    /// The sites by the address of their source, their range and their kind, or `None` for one that cannot be shared.
    /// The kind is needed because a `map` block has the range of its `for_each`.
    sites: Memo<(usize, Range<usize>, SiteKind), Option<Arc<Site>>>,
    weight: AtomicUsize,
}

/// The kind of code at a [`Site`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SiteKind {
    PureCall,
    FileCall,
    For,
    Map,
}

/// A call or a loop in a file, with its earlier results.
struct Site {
    /// The site's span. Holding it keeps the source alive, so that no other source gets the same address.
    span: Span,
    /// The references in the body of a loop. A call has none.
    inputs: Vec<Expr>,
    slot: Slot,
    /// The greatest weight that the site's inputs and result have had.
    weight: AtomicUsize,
}

impl Sharing {
    /// A cache that also shares the calls that read files, for use while no file changes.
    pub fn of_files_and_values() -> Self {
        Self { includes_files: true, ..Self::default() }
    }

    /// The site at `span`, or `None` if it cannot be shared. `inputs` is called on the first visit only, and gives
    /// `None` for a site whose result differs by stack.
    fn site(
        &self,
        span: &Span,
        kind: SiteKind,
        inputs: impl FnOnce() -> Option<Vec<Expr>>,
    ) -> Option<Arc<Site>> {
        self.sites.get((Arc::as_ptr(span.source()).addr(), span.range(), kind), || {
            if self.weight.load(Ordering::Relaxed) > MAX_REMEMBERED_WEIGHT {
                return None;
            }
            let errors = if kind == SiteKind::PureCall { ErrorSharing::All } else { ErrorSharing::OnlyFatal };
            let slot = Slot::new(errors);
            Some(Arc::new(Site { span: span.clone(), inputs: inputs()?, slot, weight: AtomicUsize::new(0) }))
        })
    }

    /// The earlier result of `site` for these `inputs`, or else that of `compute`, whose weight is then counted.
    fn evaluate(
        &self,
        site: &Site,
        inputs: Vec<Option<Value>>,
        evaluator: &mut Evaluator,
        compute: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Result<Value> {
        let input_weight: usize = inputs.iter().flatten().map(Value::weight).sum();
        site.slot.evaluate(inputs, &site.span, evaluator, |evaluator| {
            let result = compute(evaluator);
            let weight = input_weight + result.as_ref().map_or(0, Value::weight);
            let before = site.weight.fetch_max(weight, Ordering::Relaxed);
            self.weight.fetch_add(weight.saturating_sub(before), Ordering::Relaxed);
            result
        })
    }
}

/// The earlier results of a definition that reads no files. They stay valid for as long as the definition exists.
pub(super) struct SharedDefinition {
    inputs: Vec<Expr>,
    slot: Slot,
}

impl SharedDefinition {
    /// An empty cache for `assigned`. `None` if the value depends on more than its inputs, or if evaluating it costs no
    /// more than comparing those.
    pub fn of(assigned: &Assigned) -> Option<Self> {
        let mut dependencies =
            Dependencies { is_costly: matches!(assigned, Assigned::Map(_)), ..Dependencies::default() };
        assigned.for_each_expression(&mut |expr| dependencies.add_expression(expr));
        assigned.for_each_reference(&mut |name, steps, span| dependencies.add_reference(name, steps, span));
        if !dependencies.is_costly && !dependencies.inputs.is_empty() {
            return None;
        }
        Some(Self { inputs: dependencies.into_inputs()?, slot: Slot::new(ErrorSharing::OnlyFatal) })
    }

    /// The value of `assigned`, reused from an earlier stack if that had the same inputs.
    pub fn evaluate(&self, assigned: &Assigned, span: &Span, evaluator: &mut Evaluator) -> Result<Value> {
        match evaluator.sharing.and_then(|_| evaluator.peek(&self.inputs)) {
            Some(inputs) => {
                self.slot.evaluate(inputs, span, evaluator, |evaluator| assigned.evaluate(evaluator))
            }
            None => assigned.evaluate(evaluator),
        }
    }
}

/// The things that the values of some expressions depend on.
#[derive(Default)]
struct Dependencies {
    /// The references in the expressions, each up to its first computed step.
    inputs: Vec<Expr>,
    /// Whether an expression calls a function that is not pure, or reads the stack's id or tags.
    differs_by_stack: bool,
    /// Whether an expression has a call, a loop or a constructor.
    is_costly: bool,
}

impl Dependencies {
    /// Notes the calls, loops and constructors in `expr`.
    fn add_expression(&mut self, expr: &Expr) {
        expr.walk(&mut |inner| match &inner.kind {
            ExprKind::Call(call) => {
                self.is_costly = true;
                self.differs_by_stack |=
                    functions::lookup(&call.name).is_none_or(|builtin| builtin.effect != Effect::Pure);
            }
            ExprKind::For(_) | ExprKind::TemplateFor(_) | ExprKind::Object(_) | ExprKind::Tuple(_) => {
                self.is_costly = true;
            }
            _ => {}
        });
    }

    /// Adds a reference to the inputs, up to its first computed step.
    fn add_reference(&mut self, name: &Name, steps: &[Step], span: &Span) {
        let mut names = steps.iter().map_while(Step::name).map(|name| &**name);
        self.differs_by_stack |= matches!(
            (&**name, names.next(), names.next()),
            ("terramate", Some("stack"), Some("id" | "tags"))
        );
        let variable = Expr { kind: ExprKind::Variable(name.clone()), span: span.clone() };
        let fixed = steps.iter().take_while(|step| step.name().is_some()).cloned().collect();
        self.inputs.push(Expr { kind: ExprKind::Traversal(Box::new(variable), fixed), span: span.clone() });
    }

    /// The inputs, or `None` if the result cannot be shared.
    fn into_inputs(self) -> Option<Vec<Expr>> {
        (!self.differs_by_stack).then_some(self.inputs)
    }
}

/// A loop whose result may be shared: a `for`, or a `map` block.
#[derive(Clone, Copy)]
pub(super) enum Loop<'l> {
    For(&'l For),
    Map(&'l MapBlock),
}

impl Loop<'_> {
    fn kind(self) -> SiteKind {
        match self {
            Self::For(_) => SiteKind::For,
            Self::Map(_) => SiteKind::Map,
        }
    }

    /// The references that the loop's body makes to outer variables, or `None` if its result cannot be shared.
    fn inputs(self) -> Option<Vec<Expr>> {
        let mut dependencies = Dependencies::default();
        match self {
            Self::For(each) => {
                for inner in each.inner() {
                    dependencies.add_expression(inner);
                    inner.for_each_reference(&mut |name, steps, span| {
                        if !each.binds(name) {
                            dependencies.add_reference(name, steps, span);
                        }
                    });
                }
            }
            Self::Map(map) => {
                map.for_each_inner_expression(&mut |inner| dependencies.add_expression(inner));
                map.for_each_inner_reference(&mut |name, steps, span| {
                    dependencies.add_reference(name, steps, span)
                });
            }
        }
        dependencies.into_inputs()
    }
}

impl Evaluator<'_> {
    /// Calls `builtin` through `invoke`, or reuses the result of an earlier call at `span` with the same arguments.
    /// `steps` is the cost of the arguments, and a cheap call is not shared.
    pub(super) fn share_call(
        &mut self,
        builtin: &Builtin,
        arguments: Vec<Value>,
        steps: u64,
        span: &Span,
        invoke: impl FnOnce(&mut Evaluator, Vec<Value>) -> Result<Value>,
    ) -> Result<Value> {
        let Some(sharing) = self.sharing else { return invoke(self, arguments) };
        let (first, kind) = match arguments.first() {
            Some(first) if builtin.effect == Effect::Pure && steps >= MIN_STEPS_OF_SHARED_CALL => {
                (first.clone(), SiteKind::PureCall)
            }
            // Stacks reach one file by different relative paths.
            _ if builtin.effect == Effect::ReadsFiles
                && sharing.includes_files
                && let Some(path) = builtin.path_read(&arguments, self) =>
            {
                (Value::String(path.into()), SiteKind::FileCall)
            }
            _ => return invoke(self, arguments),
        };
        let Some(site) = sharing.site(span, kind, || Some(Vec::new())) else {
            return invoke(self, arguments);
        };
        let inputs = std::iter::once(first).chain(arguments[1..].iter().cloned()).map(Some).collect();
        sharing.evaluate(&site, inputs, self, |evaluator| invoke(evaluator, arguments))
    }

    /// Runs the loop at `span` over `collection` through `run`, or reuses an earlier result with the same inputs.
    pub(super) fn share_loop(
        &mut self,
        body: Loop,
        collection: &Value,
        span: &Span,
        run: impl FnOnce(&mut Evaluator) -> Result<Value>,
    ) -> Result<Value> {
        // A partially evaluated loop has the span of the original, but holds one stack's values.
        if collection.element_count() >= Some(MIN_ELEMENTS_OF_SHARED_LOOP)
            && !matches!(body, Loop::For(For { is_residual: true, .. }))
            && let Some(sharing) = self.sharing
            && let Some(site) = sharing.site(span, body.kind(), || body.inputs())
            && let Some(mut inputs) = self.peek(&site.inputs)
        {
            inputs.push(Some(collection.clone()));
            return sharing.evaluate(&site, inputs, self, run);
        }
        run(self)
    }

    /// The value of each reference that has one, at no cost in steps. `None` if a reference fails with a fatal error.
    fn peek(&mut self, references: &[Expr]) -> Option<Vec<Option<Value>>> {
        let steps_left = self.steps_left.get();
        let values = references.iter().map(|reference| self.speculate(reference).ok()).collect();
        self.steps_left.set(steps_left);
        values
    }
}
