//! Evaluates the variables that a stack's expressions see: its inherited globals and its `terramate` metadata.

pub(crate) mod explain;
mod metadata;
mod reads;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::metadata::SharedMetadata;
use crate::base::diagnostic::Diagnostics;
use crate::codegen::project::{Directory, Project, Stack};
use crate::language::eval::{Definition, Evaluator, Order, OrderKey, Sharing};
use crate::language::syntax::Name;
use crate::language::value::Value;

/// The evaluator of a project's globals. It serves any number of stacks, from any thread, and shares the work that they
/// have in common.
///
/// Globals refer to each other, so they must be put in an [`Order`]. That order depends only on their names and
/// references, their [`OrderKey`]. Regions and accounts mostly define the same names with other values, so a few orders
/// serve all stacks.
pub(crate) struct Globals<'p> {
    project: &'p Project,
    metadata: SharedMetadata,
    /// A number for each distinct shape.
    shapes: Mutex<FxHashMap<OrderKey, usize>>,
    /// The number of the shape of each directory's globals, by the directory's index.
    shape_numbers: Vec<OnceLock<usize>>,
    /// The orders worked out so far, by the shape numbers of the directories that define globals, from the root down.
    orders: Mutex<FxHashMap<Vec<usize>, Arc<Order>>>,
    /// The values that stacks share, or `None` to evaluate everything anew.
    sharing: Option<Arc<Sharing>>,
}

/// The variables `terramate` and `global` of one stack or directory.
pub(crate) struct Scope<'p> {
    project: &'p Project,
    /// The host directory where the relative paths of file functions start.
    base_dir: PathBuf,
    sharing: Option<Arc<Sharing>>,
    pub terramate: Value,
    pub global: Value,
}

impl Scope<'_> {
    /// An evaluator with `terramate` and `global` bound, whose file functions start at the stack.
    pub fn evaluator(&self) -> Evaluator<'_> {
        let mut evaluator = Evaluator::new(self.project.world(), &self.base_dir);
        evaluator.sharing = self.sharing.as_deref();
        evaluator.bind("terramate", self.terramate.clone());
        evaluator.bind("global", self.global.clone());
        evaluator
    }
}

impl<'p> Globals<'p> {
    /// An evaluator that shares both values and file reads among stacks. The files that functions read must not change
    /// while it is in use.
    pub fn new(project: &'p Project) -> Self {
        Self { sharing: Some(Arc::new(Sharing::of_files_and_values())), ..Self::without_sharing(project) }
    }

    /// An evaluator that reads files anew for each stack. Use it while commands run, since one may write a file that a
    /// later stack reads.
    pub fn with_changing_files(project: &'p Project) -> Self {
        Self { sharing: Some(Arc::default()), ..Self::without_sharing(project) }
    }

    /// An evaluator that evaluates everything anew for each stack.
    pub fn without_sharing(project: &'p Project) -> Self {
        Self {
            project,
            metadata: SharedMetadata::new(project),
            shapes: Mutex::default(),
            shape_numbers: project.directories().iter().map(|_| OnceLock::new()).collect(),
            orders: Mutex::default(),
            sharing: None,
        }
    }

    pub fn project(&self) -> &'p Project {
        self.project
    }

    /// The scope of `stack`, or the errors if any of its globals fails.
    pub fn for_stack(&self, stack: &Stack) -> Result<Scope<'p>, Diagnostics> {
        let (scope, errors) = self.as_far_as_possible(self.project.directory_of(stack), &[]);
        errors.in_stack(&stack.dir).or_ok(scope)
    }

    /// The scope of any directory, without the globals that fail there, and their errors. `overrides` win over the
    /// definitions in all files.
    pub fn as_far_as_possible(
        &self,
        directory: &Directory,
        overrides: &[Arc<Definition>],
    ) -> (Scope<'p>, Diagnostics) {
        let mut defining: Vec<&Directory> =
            self.project.ancestors(directory).filter(|level| !level.globals.is_empty()).collect();
        defining.reverse();
        let levels: Vec<&[Arc<Definition>]> =
            defining.iter().map(|level| &level.globals[..]).chain([overrides]).collect();
        let order =
            if overrides.is_empty() { self.order(&defining, &levels) } else { Arc::new(Order::new(&levels)) };

        let terramate = match self.project.owner_of(directory).filter(|stack| stack.dir == directory.path) {
            Some(stack) => self.metadata.of_stack(stack, self.project.parent_stack(stack)),
            None => self.metadata.of_project(),
        };
        let base_dir = directory.path.to_host(self.project.root());
        let mut evaluator = Evaluator::new(self.project.world(), &base_dir);
        evaluator.sharing = self.sharing.as_deref();
        evaluator.bind("terramate", terramate.clone());
        let errors = evaluator.define(&Name::from("global"), &levels, &order).err().unwrap_or_default();
        let global = evaluator.variable("global").cloned().unwrap_or(Value::NULL);
        (Scope { project: self.project, base_dir, sharing: self.sharing.clone(), terramate, global }, errors)
    }

    /// An evaluator for `context = root`, which has no globals and no stack.
    pub fn root_evaluator(&self) -> Evaluator<'p> {
        let mut evaluator = Evaluator::new(self.project.world(), self.project.root());
        evaluator.bind("terramate", self.metadata.of_project());
        evaluator
    }

    /// The order of evaluation for `levels`, which are the globals of the `defining` directories. It is worked out once
    /// for each sequence of shapes.
    fn order(&self, defining: &[&Directory], levels: &[&[Arc<Definition>]]) -> Arc<Order> {
        let key: Vec<usize> = defining.iter().map(|directory| self.shape_number(directory)).collect();
        if let Some(known) = self.orders.lock().get(&key) {
            return known.clone();
        }
        let order = Arc::new(Order::new(levels));
        self.orders.lock().insert(key, order.clone());
        order
    }

    /// A number that is the same for all directories whose globals have the same [`OrderKey`].
    fn shape_number(&self, directory: &Directory) -> usize {
        *self.shape_numbers[directory.index].get_or_init(|| {
            let shape = OrderKey::of(&directory.globals);
            let mut shapes = self.shapes.lock();
            let next = shapes.len();
            *shapes.entry(shape).or_insert(next)
        })
    }
}
