//! Which deployment reads the state of which.

use std::sync::Arc;

use rayon::prelude::*;

use super::environment::LazyScope;
use super::{Deployment, Deployments, Placement};
use crate::files::{Files, Memo};
use crate::globals::Globals;
use crate::project::Stack;
use crate::syntax::Name;
use crate::terraform::{Module, Owners, State, StateRead};
use crate::terragrunt::{Reader, is_unit};

pub(crate) struct StateGraph {
    /// Sorted by reader.
    pub reads: Vec<ResolvedRead>,
}

pub(crate) struct ResolvedRead {
    /// The index of a deployment, like `owners`.
    pub reader: usize,
    pub read: StateRead,
    pub tie: Tie,
    /// Without the reader itself. None if the state is kept outside the project.
    pub owners: Vec<usize>,
    /// Each state is known, and so is its owner.
    pub is_certain: bool,
    /// The states that are known, and that no deployment has.
    pub foreign: Vec<State>,
}

/// What makes one deployment wait for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tie {
    /// A `data` block.
    State,
    /// Terragrunt's `dependency`.
    Outputs,
    /// Terragrunt's `dependencies`, through which nothing is read.
    Order,
}

impl StateGraph {
    /// Only the dependencies of Terragrunt's units.
    pub fn of_units(all: &Deployments, reader: &Reader) -> Self {
        let units = all.par_iter().filter(|it| is_unit(all.project.directory_of(it.stack)));
        let of_deployment = |it: &Deployment| {
            let unit = reader.unit(&it.stack.dir);
            let reads = unit.dependencies.iter().filter_map(|needed| {
                let owners = all.counterparts(all.project.stack_at(needed.dir.as_str())?, it.name());
                let (states, outputs, used, foreign) = Default::default();
                Some(ResolvedRead {
                    reader: it.index,
                    read: StateRead { span: needed.span.clone(), states, outputs, used },
                    tie: if needed.gives_outputs { Tie::Outputs } else { Tie::Order },
                    owners: owners.iter().map(|owner| owner.index).collect(),
                    is_certain: true,
                    foreign,
                })
            });
            reads.collect::<Vec<_>>()
        };
        Self { reads: units.flat_map_iter(of_deployment).collect() }
    }

    /// Keeps the code of no more stacks in memory than there are threads.
    pub fn new(all: &Deployments, files: &dyn Files) -> Self {
        Self::read(all, &Reader::new(files), &|stack| Arc::new(Module::read(files, &stack.dir)))
    }

    /// For a caller that needs each stack's code too, so that it is parsed once.
    pub fn with_reader(all: &Deployments, reader: &Reader) -> Self {
        Self::read(all, reader, &|stack| reader.module(&stack.dir))
    }

    fn read(all: &Deployments, reader: &Reader, module_of: &(dyn Fn(&Stack) -> Arc<Module> + Sync)) -> Self {
        let of_stack = |stack: &Stack| {
            let module = module_of(stack);
            let found = all.of(stack).iter().map(|deployment| {
                let mut reads = reader.state_reads(module.clone(), &deployment.invocation);
                if let Some(source) = reader.unit_of(&module).and_then(|unit| unit.source.clone()) {
                    reads.extend(reader.state_reads(reader.module(&source), &deployment.invocation));
                }
                let placement = Placement::new(reader, &module, &all.project.config, &deployment.invocation);
                (states_of(&placement), reads)
            });
            found.collect::<Vec<_>>()
        };
        let (states, reads): (Vec<_>, Vec<_>) =
            all.project.stacks().par_iter().flat_map_iter(of_stack).unzip();
        let (owners, answers) = (owners_of(states), Memo::default());
        let resolve = |reader: usize, read: StateRead| {
            let (mut found, mut is_certain, mut foreign) = (Vec::new(), true, Vec::new());
            for state in &read.states {
                let (mut some, is_sure): (Vec<usize>, bool) = answers.get(state.clone(), || owners.of(state));
                foreign.extend((some.is_empty() && state.has_known_name()).then(|| state.clone()));
                some.retain(|&owner| owner != reader);
                // Where several deployments of a stack fit, a reader means its own.
                if !is_sure && some.iter().any(|&owner| all[owner].name() == all[reader].name()) {
                    some.retain(|&owner| all[owner].name() == all[reader].name());
                }
                // A guess counts only if it names one stack.
                if is_sure || some.windows(2).all(|pair| all[pair[0]].stack.index == all[pair[1]].stack.index)
                {
                    found.extend(some);
                }
                is_certain &= is_sure;
            }
            found.sort_unstable();
            found.dedup();
            ResolvedRead { reader, read, tie: Tie::State, owners: found, is_certain, foreign }
        };
        let numbered = reads.into_par_iter().enumerate();
        let resolve = &resolve;
        let mut reads: Vec<_> = numbered
            .flat_map_iter(|(index, reads)| reads.into_iter().map(move |read| resolve(index, read)))
            .collect();
        reads.extend(Self::of_units(all, reader).reads);
        reads.sort_by_key(|read| read.reader);
        Self { reads }
    }

    /// Who keeps which state.
    pub fn owners(all: &Deployments, files: &dyn Files) -> Owners {
        let reader = Reader::new(files);
        let placed = all.par_iter().map(|it| {
            Placement::new(&reader, &reader.module(&it.stack.dir), &all.project.config, &it.invocation)
        });
        owners_of(placed.map(|placement| states_of(&placement)).collect())
    }

    pub fn reads_of(&self, reader: usize) -> &[ResolvedRead] {
        let rest = &self.reads[self.reads.partition_point(|read| read.reader < reader)..];
        &rest[..rest.partition_point(|read| read.reader == reader)]
    }

    /// The deployments whose outputs `reader` uses, by a state read or an `input`, with the names if they can be told.
    pub fn outputs_read_by(
        &self,
        reader: &Deployment,
        all: &Deployments,
        globals: &Globals,
    ) -> Vec<(usize, Option<Vec<Name>>)> {
        let reads = self.reads_of(reader.index).iter().filter(|read| read.tie != Tie::Order);
        let mut found: Vec<_> =
            reads.flat_map(|read| read.owners.iter().map(|&owner| (owner, read.read.used.clone()))).collect();
        let scope = LazyScope::new(globals, reader.stack);
        for input in all.project.directory_of(reader.stack).inputs() {
            let id = scope.whole().ok().and_then(|scope| {
                scope.evaluator().evaluate_string(&input.from_stack_id, "from_stack_id").ok()
            });
            let Some(producer) = id.and_then(|id| all.project.stack_with_id(&id)) else { continue };
            let mut names = Vec::new();
            input.value.for_each_reference(&mut |root, steps, _| {
                names.extend(
                    (&**root == "outputs").then(|| steps.first().and_then(|step| step.name()).cloned()),
                );
            });
            let used: Option<Vec<_>> = names.into_iter().collect();
            found.extend(
                all.counterparts(producer, reader.name()).iter().map(|owner| (owner.index, used.clone())),
            );
        }
        found
    }

    /// Those of the edges along which outputs pass.
    pub fn output_edges(&self) -> impl Iterator<Item = (&ResolvedRead, usize)> {
        self.edges().filter(|(read, _)| read.tie != Tie::Order)
    }

    /// Each reader and owner, with the block that joins them.
    pub fn edges(&self) -> impl Iterator<Item = (&ResolvedRead, usize)> {
        self.reads.iter().flat_map(|read| read.owners.iter().map(move |&owner| (read, owner)))
    }
}

fn states_of(placement: &Placement) -> Vec<State> {
    let others = placement.workspace.is_none().then(|| placement.other_states());
    let mut states: Vec<_> = [placement.default_state()].into_iter().chain(others).collect();
    states.dedup();
    states
}

fn owners_of(states: Vec<Vec<State>>) -> Owners {
    let mut owners = Owners::default();
    for (index, states) in states.into_iter().enumerate() {
        states.into_iter().for_each(|state| owners.add(state, index));
    }
    owners
}
