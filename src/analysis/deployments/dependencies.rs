//! Finds which deployment depends on which: by reading its state, by an `input` block, or through Terragrunt.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::environment::LazyScope;
use super::state_owners::{StateOwners, UnresolvedRead, states_of};
use super::{Deployment, DeploymentId, Deployments, StateLocation};
use crate::analysis::terraform::{Module, State, StateRead};
use crate::analysis::terragrunt::{StackReader, Unit};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::files::Files;
use crate::codegen::globals::Globals;
use crate::codegen::project::{Input, Stack};
use crate::language::syntax::Name;

/// The dependencies of all deployments of a project, as their code gives them.
#[derive(Default)]
pub(crate) struct Dependencies {
    /// All dependencies, sorted by reader.
    list: Vec<Dependency>,
    /// The problems that may hide further dependencies.
    pub doubts: Vec<Doubt>,
}

/// One block by which a deployment, its reader, depends on others, its owners.
pub(crate) struct Dependency {
    pub reader: DeploymentId,
    pub kind: DependencyKind,
    pub span: Span,
    /// The deployments that it depends on. Sorted, and without the reader itself. Empty if the state is kept outside
    /// the project.
    pub owners: Vec<DeploymentId>,
    /// The names of all outputs that the reader may use. `None` if that cannot be told.
    pub used: Option<Vec<Name>>,
    /// The outputs that the code of a state read fails without.
    pub needed: Vec<(Name, Span)>,
    /// Whether each state is known, and so is its owner.
    pub is_certain: bool,
    /// The states that are known, and that no deployment is known to have.
    pub foreign: Vec<State>,
    /// The states whose owner cannot be told, although it may be in the project.
    pub unresolved: Vec<UnresolvedRead>,
}

/// The kind of block that gives a dependency.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DependencyKind {
    /// A `terraform_remote_state` or `tfe_outputs` block.
    StateRead,
    /// An `input` block.
    Input,
    /// Terragrunt's `dependency` block.
    UnitOutputs,
    /// Terragrunt's `dependencies` block, through which nothing is read.
    UnitOrder,
}

/// Something that may hide a dependency of a deployment, such as a file that cannot be parsed.
pub(crate) struct Doubt {
    pub reader: DeploymentId,
    /// An error if the reader's own configuration is at fault, and otherwise a warning.
    pub diagnostic: Diagnostic,
}

impl DependencyKind {
    /// Whether the reader uses values of the owner, rather than only running after it.
    pub fn passes_outputs(self) -> bool {
        self != Self::UnitOrder
    }

    /// Whether it comes from Terragrunt's configuration.
    pub fn is_of_unit(self) -> bool {
        matches!(self, Self::UnitOutputs | Self::UnitOrder)
    }
}

impl Dependency {
    /// A dependency on the counterparts of the reader in the stack `owner`.
    fn on_stack(
        all: &Deployments,
        reader: &Deployment,
        kind: DependencyKind,
        owner: &Stack,
        span: &Span,
    ) -> Self {
        let owners = all.counterparts(owner, reader.name()).iter().map(|owner| owner.id);
        Self {
            owners: owners.filter(|&owner| owner != reader.id).collect(),
            ..Self::new(reader.id, kind, span)
        }
    }

    pub(super) fn new(reader: DeploymentId, kind: DependencyKind, span: &Span) -> Self {
        Self {
            reader,
            kind,
            span: span.clone(),
            owners: Vec::new(),
            used: None,
            needed: Vec::new(),
            is_certain: true,
            foreign: Vec::new(),
            unresolved: Vec::new(),
        }
    }

    /// The outputs that the reader cannot be planned without.
    pub fn required_outputs(&self) -> Vec<&Name> {
        match self.kind {
            DependencyKind::StateRead => self.needed.iter().map(|(name, _)| name).collect(),
            _ => self.used.iter().flatten().collect(),
        }
    }

    /// The deployments that the reader is to run after.
    pub fn known_and_likely_owners(&self) -> impl Iterator<Item = DeploymentId> {
        self.owners.iter().chain(self.unresolved.iter().flat_map(UnresolvedRead::likely_owners)).copied()
    }
}

impl Dependencies {
    /// Reads the dependencies from `files`, with the code of no more stacks in memory than there are threads.
    pub fn new(all: &Deployments, files: &dyn Files) -> Self {
        Self::read(all, &StackReader::new(files), &|stack| Arc::new(Module::read(files, &stack.dir)))
    }

    /// Like [`Self::new`], for a caller that needs each stack's code too, so that it is parsed once.
    pub fn with_reader(all: &Deployments, reader: &StackReader) -> Self {
        Self::read(all, reader, &|stack| reader.module(&stack.dir))
    }

    /// Reads each stack's code in parallel, and then matches the state reads with the states that were found.
    fn read(
        all: &Deployments,
        reader: &StackReader,
        module_of: &(dyn Fn(&Stack) -> Arc<Module> + Sync),
    ) -> Self {
        let globals = Globals::new(all.project);
        let of_stack = |stack| {
            let module = module_of(stack);
            let scope = LazyScope::new(&globals, stack);
            let own = all.of(stack).iter();
            own.map(|deployment| DeploymentFacts::new(all, deployment, reader, &module, &scope))
                .collect::<Vec<_>>()
        };
        let mut facts: Vec<DeploymentFacts> =
            all.project.stacks().par_iter().flat_map_iter(of_stack).collect();

        if facts.iter().any(|found| !found.state_reads.is_empty()) {
            let states = facts.iter_mut().map(|found| std::mem::take(&mut found.states)).collect();
            let owners = StateOwners::new(all, states);
            facts.par_iter_mut().for_each(|found| {
                let resolved = found.state_reads.drain(..).map(|read| owners.resolve(found.id, read));
                found.dependencies.splice(..0, resolved);
            });
        }

        let mut dependencies = Self::default();
        for found in facts {
            dependencies.list.extend(found.dependencies);
            for diagnostic in found.doubts.in_stack(&all[found.id].stack.dir) {
                dependencies.doubts.push(Doubt { reader: found.id, diagnostic });
            }
        }
        dependencies
    }

    pub fn iter(&self) -> impl Iterator<Item = &Dependency> {
        self.list.iter()
    }

    /// The dependencies of one deployment.
    pub fn of(&self, reader: DeploymentId) -> &[Dependency] {
        let rest = &self.list[self.list.partition_point(|dependency| dependency.reader < reader)..];
        &rest[..rest.partition_point(|dependency| dependency.reader == reader)]
    }

    /// Each dependency with each of its owners.
    pub fn edges(&self) -> impl Iterator<Item = (&Dependency, DeploymentId)> {
        self.iter().flat_map(|dependency| dependency.owners.iter().map(move |&owner| (dependency, owner)))
    }

    /// The deployments whose outputs `reader` uses, each with the names of those outputs if they can be told.
    pub fn outputs_read_by(&self, reader: DeploymentId) -> Vec<(DeploymentId, Option<Vec<Name>>)> {
        let mut found = Vec::new();
        for dependency in self.of(reader).iter().filter(|it| it.kind.passes_outputs()) {
            found.extend(dependency.owners.iter().map(|&owner| (owner, dependency.used.clone())));
        }
        found
    }
}

/// What the code of one deployment says, before its state reads are matched with their owners.
struct DeploymentFacts {
    id: DeploymentId,
    /// The states that it may keep.
    states: Vec<State>,
    state_reads: Vec<StateRead>,
    dependencies: Vec<Dependency>,
    doubts: Diagnostics,
}

impl DeploymentFacts {
    /// Reads the states that `deployment` may have, and what its code and configuration say that it depends on.
    fn new(
        all: &Deployments,
        deployment: &Deployment,
        reader: &StackReader,
        module: &Arc<Module>,
        scope: &LazyScope,
    ) -> Self {
        let mut facts = Self {
            id: deployment.id,
            states: states_of(&StateLocation::new(
                reader,
                module,
                &all.project.config,
                &deployment.invocation,
            )),
            state_reads: Vec::new(),
            dependencies: Vec::new(),
            doubts: Diagnostics::default(),
        };
        facts.add_state_reads(deployment, reader, module);
        if module.is_unit {
            let unit = reader.unit_in(&module.dir, &deployment.invocation);
            if let Some(source) = &unit.source {
                facts.add_state_reads(deployment, reader, &reader.module(source));
            }
            facts.add_unit_dependencies(all, deployment, reader, &unit);
        }
        for input in all.project.directory_of(deployment.stack).inputs() {
            facts.add_input(all, deployment, input, scope);
        }
        facts
    }

    /// Adds the state reads in `module`, and a doubt for each broken file that may hide one.
    fn add_state_reads(&mut self, deployment: &Deployment, reader: &StackReader, module: &Arc<Module>) {
        self.state_reads.extend(reader.state_reads(module.clone(), &deployment.invocation));
        for error in reader.parse_errors(module.clone(), &deployment.invocation) {
            let note =
                "a state read or a backend in this file may be missed, and with it the order of stacks";
            self.doubts.push(error.into_warning().note(note));
        }
    }

    /// Adds the stacks that `unit` depends on. Order holds through a unit that is no stack, as it does through a stack
    /// that is not selected.
    fn add_unit_dependencies(
        &mut self,
        all: &Deployments,
        deployment: &Deployment,
        reader: &StackReader,
        unit: &Unit,
    ) {
        self.doubts.extend(unit.doubts_about_dependencies());
        let mut seen = FxHashSet::default();
        for needed in &unit.dependencies {
            let mut kind =
                if needed.gives_outputs { DependencyKind::UnitOutputs } else { DependencyKind::UnitOrder };
            let mut pending = vec![needed.dir.clone()];
            while let Some(dir) = pending.pop() {
                if let Some(owner) = all.project.stack_at(dir.as_str()) {
                    self.dependencies.push(Dependency::on_stack(all, deployment, kind, owner, &needed.span));
                } else if seen.insert(dir.clone())
                    && let Some(between) = reader.unit_of(&reader.module(&dir))
                {
                    kind = DependencyKind::UnitOrder;
                    pending.extend(between.dependencies.iter().map(|further| further.dir.clone()));
                }
            }
        }
    }

    /// Adds the dependency of an `input` block, or a doubt if its `from_stack_id` names no stack.
    fn add_input(&mut self, all: &Deployments, deployment: &Deployment, input: &Input, scope: &LazyScope) {
        let span = &input.from_stack_id.span;
        let id =
            scope.as_far_as_possible().evaluator().evaluate_string(&input.from_stack_id, "from_stack_id");
        let Some(id) = self.doubts.keep(id) else { return };
        let Some(producer) = all.project.stack_with_id(&id) else {
            return self.doubts.push(unknown_stack_id(&id).at(span).into_warning());
        };
        let mut names = Vec::new();
        input.value.for_each_reference(&mut |root, steps, _| {
            if &**root == "outputs" {
                names.push(steps.first().and_then(|step| step.name()).cloned());
            }
        });
        let dependency = Dependency::on_stack(all, deployment, DependencyKind::Input, producer, span);
        self.dependencies.push(Dependency { used: names.into_iter().collect(), ..dependency });
    }
}

/// The error for a `from_stack_id` that names nothing.
pub(crate) fn unknown_stack_id(id: &str) -> Diagnostic {
    Diagnostic::error(format!("no stack has the id {id:?}"))
}
