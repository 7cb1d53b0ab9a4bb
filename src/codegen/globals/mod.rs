//! The variables that a stack's expressions see: its inherited globals and its `terramate` metadata.

pub(crate) mod explain;
mod metadata;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::metadata::Metadata;
use crate::base::diagnostic::Diagnostics;
use crate::codegen::project::{Directory, Project, Stack};
use crate::language::eval::{Definition, Evaluator, Order, Shape, Sharing};
use crate::language::syntax::Name;
use crate::language::value::Value;

/// Evaluates globals for any number of stacks, from any thread, sharing the work that they have in common.
pub(crate) struct Globals<'p> {
    project: &'p Project,
    metadata: Metadata,
    /// A number for each distinct shape, and that of each directory.
    shapes: Mutex<FxHashMap<Shape, usize>>,
    shape_numbers: Vec<OnceLock<usize>>,
    /// Regions and accounts mostly define the same names with other values, so few orders serve all stacks.
    orders: Mutex<FxHashMap<Vec<usize>, Arc<Order>>>,
    sharing: Option<Arc<Sharing>>,
}

/// The variables of one stack or directory.
pub(crate) struct Scope<'p> {
    project: &'p Project,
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
    /// The files that functions read must not change while this is in use.
    pub fn new(project: &'p Project) -> Self {
        Self { sharing: Some(Arc::new(Sharing::of_files_and_values())), ..Self::without_sharing(project) }
    }

    /// For use while commands run, which may write a file that a later stack reads.
    pub fn with_changing_files(project: &'p Project) -> Self {
        Self { sharing: Some(Arc::default()), ..Self::without_sharing(project) }
    }

    /// Evaluates everything anew for each stack.
    pub fn without_sharing(project: &'p Project) -> Self {
        Self {
            project,
            metadata: Metadata::new(project),
            shapes: Mutex::default(),
            shape_numbers: project.directories().iter().map(|_| OnceLock::new()).collect(),
            orders: Mutex::default(),
            sharing: None,
        }
    }

    pub fn project(&self) -> &'p Project {
        self.project
    }

    pub fn for_stack(&self, stack: &Stack) -> Result<Scope<'p>, Diagnostics> {
        let (scope, errors) = self.as_far_as_possible(self.project.directory_of(stack), &[]);
        errors.in_stack(&stack.dir).or_ok(scope)
    }

    /// The scope of any directory, without the globals that fail there. `overrides` win over all files.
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

    fn order(&self, defining: &[&Directory], levels: &[&[Arc<Definition>]]) -> Arc<Order> {
        let key: Vec<usize> = defining.iter().map(|directory| self.shape_number(directory)).collect();
        let orders = || self.orders.lock();
        let known = orders().get(&key).cloned();
        known.unwrap_or_else(|| {
            let order = Arc::new(Order::new(levels));
            orders().insert(key, order.clone());
            order
        })
    }

    fn shape_number(&self, directory: &Directory) -> usize {
        *self.shape_numbers[directory.index].get_or_init(|| {
            let shape = Shape::of(&directory.globals);
            let mut shapes = self.shapes.lock();
            let next = shapes.len();
            *shapes.entry(shape).or_insert(next)
        })
    }
}
