//! Models a stack as it is run: in each of its deployments, with its environment and its state.
//!
//! [`Deployments`] lists them for a project. [`StateLocation`] says where one keeps its state, [`shared_states`]
//! whether two have the same, and [`Dependencies`] which ones read the outputs of which.

mod declared;
mod dependencies;
mod environment;
mod members;
mod shared_state;
mod state_location;
mod state_owners;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub(crate) use declared::DeclaredDeployment;
pub(crate) use dependencies::{Dependencies, Dependency, DependencyKind, unknown_stack_id};
pub(crate) use environment::{DeploymentSettings, EnvMode, literal_words, nearest_variables};
pub(crate) use members::{Members, unmatched_members};
pub(crate) use shared_state::{SharedState, shared_states};
pub(crate) use state_location::{Overlap, StateLocation};
pub(crate) use state_owners::{StateOwners, UnresolvedRead};

use self::environment::LazyScope;
use self::members::BlockIndex;
use crate::analysis::terraform::{Argument, Invocation};
use crate::analysis::terragrunt::is_unit;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::graph::index_type;
use crate::base::path::ProjectPath;
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Reference, Stack};

index_type! {
    /// The index of a deployment among the [`Deployments`] of one project.
    DeploymentId
}

/// One stack in one deployment. A stack that no `deployment` block names has one without a name.
#[derive(Clone)]
pub(crate) struct Deployment<'p> {
    pub id: DeploymentId,
    pub stack: &'p Stack,
    /// Its `deployment` block, evaluated for this stack, or `None` if no block names the stack.
    pub declared: Option<Arc<DeclaredDeployment>>,
    /// The workspace and arguments that `run.env` and the block give Terraform.
    pub invocation: Invocation,
    /// The files that the stack's scripts name on a command line.
    pub script_files: Vec<(Argument, Span)>,
    /// The entries that `changes.watch` adds to the stack's own `watch`.
    pub watch: Vec<Reference>,
}

/// The deployments of all stacks of a project, by path and then in the order of their blocks.
pub(crate) struct Deployments<'p> {
    pub project: &'p Project,
    list: Vec<Deployment<'p>>,
}

impl<'p> Deployments<'p> {
    /// One deployment without a name for each stack, with nothing evaluated.
    pub fn plain(project: &'p Project) -> Self {
        Self { project, list: project.stacks().iter().map(Deployment::plain).collect() }
    }

    /// Evaluates the `deployment` blocks, `run.env` and `changes.watch` for every stack.
    ///
    /// Most projects have nothing of these that bears on Terraform. For those, no globals are evaluated.
    pub fn new(project: &'p Project, env_mode: EnvMode) -> Result<Self, Diagnostics> {
        let settings = &project.settings;
        let has_scripts = project.directories().iter().any(|directory| directory.scripts().next().is_some());
        let reads_scripts = has_scripts && project.mentions(&["var-file", "backend-config"]);
        let mut variables = project.directories().iter().flat_map(|directory| directory.run_env());
        let has_units = || project.directories().iter().any(is_unit);
        let has_variables = env_mode == EnvMode::Present
            || variables.clone().any(|variable| Invocation::uses_env_variable(&variable.name))
            || (variables.next().is_some() && has_units());
        if settings.deployments.is_empty() && settings.watch.is_empty() && !reads_scripts && !has_variables {
            return Ok(Self::plain(project));
        }
        let index = BlockIndex::new(project)?;
        let globals = Globals::new(project);
        let of_stack = |stack: &'p Stack| -> Result<Vec<Deployment<'p>>, Diagnostics> {
            let scope = LazyScope::new(&globals, stack);
            let plain = Deployment {
                invocation: scope.invocation(env_mode),
                script_files: if reads_scripts { scope.script_files() } else { Vec::new() },
                ..Deployment::plain(stack)
            };
            let mut found = Vec::<Deployment>::new();
            let mut spans_by_name = FxHashMap::default();
            for number in index.blocks_of(stack) {
                let Some(declared) = DeclaredDeployment::evaluate(&settings.deployments[number], &scope)?
                else {
                    continue;
                };
                if let Some(first) = spans_by_name.insert(declared.name.clone(), declared.span.clone()) {
                    let error = Diagnostic::error(format!(
                        "two blocks put a stack in the deployment `{}`",
                        declared.name
                    ));
                    return Err(error.at(&declared.span).related(&first, "the other one").into());
                }
                let invocation = declared.added_to(plain.invocation.clone());
                found.push(Deployment { declared: Some(Arc::new(declared)), invocation, ..plain.clone() });
            }
            if found.is_empty() {
                found.push(plain);
            }
            let is_alone = found.len() == 1;
            for deployment in &mut found {
                deployment.watch = declared::project_watch(&scope, deployment.name())?;
                if let Some(declared) = deployment.declared.as_mut().and_then(Arc::get_mut) {
                    declared.has_own_data |= !is_alone;
                }
            }
            Ok(found)
        };
        let found: Vec<_> = project
            .stacks()
            .par_iter()
            .map(|stack| of_stack(stack).map_err(|errors| errors.in_stack(&stack.dir)))
            .collect();
        let mut errors = Diagnostics::default();
        let all = found.into_iter().filter_map(|found| errors.keep(found)).flatten();
        let list = all
            .enumerate()
            .map(|(index, deployment)| Deployment { id: DeploymentId::new(index), ..deployment })
            .collect();
        errors.or_ok(Self { project, list })
    }

    pub fn ids(&self) -> impl Iterator<Item = DeploymentId> + use<> {
        DeploymentId::up_to(self.list.len())
    }

    /// The stacks of `ids`, which are sorted. Each is there once.
    pub fn stacks_of(&self, ids: &[DeploymentId]) -> Vec<&'p Stack> {
        let mut stacks: Vec<_> = ids.iter().map(|&id| self[id].stack).collect();
        stacks.dedup_by_key(|stack| stack.index);
        stacks
    }

    /// The deployments of `stack`. Never empty.
    pub fn of(&self, stack: &Stack) -> &[Deployment<'p>] {
        let rest = &self.list[self.list.partition_point(|deployment| deployment.stack.index < stack.index)..];
        &rest[..rest.partition_point(|deployment| deployment.stack.index == stack.index)]
    }

    /// The deployment of `stack` that is called `name`, or else all that it has.
    pub fn counterparts(&self, stack: &Stack, name: Option<&str>) -> &[Deployment<'p>] {
        let own = self.of(stack);
        own.iter().find(|deployment| deployment.name() == name).map_or(own, std::slice::from_ref)
    }

    /// Whether any stack is in a `deployment` block.
    pub fn has_names(&self) -> bool {
        self.list.iter().any(|deployment| deployment.declared.is_some())
    }
}

impl<'p> std::ops::Deref for Deployments<'p> {
    type Target = [Deployment<'p>];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

impl<'p> Deployment<'p> {
    /// The deployment of a stack that no block names, with nothing evaluated.
    pub fn plain(stack: &'p Stack) -> Self {
        Self {
            id: DeploymentId::new(stack.index),
            stack,
            declared: None,
            invocation: Invocation::default(),
            script_files: Vec::new(),
            watch: Vec::new(),
        }
    }

    /// The name of its `deployment` block, if one names the stack.
    pub fn name(&self) -> Option<&str> {
        self.declared.as_ref().map(|declared| &*declared.name)
    }

    /// `apps/web@production`, from the directory `here`.
    pub fn relative_to(&self, here: &ProjectPath) -> String {
        full_name(&self.stack.dir.relative_to(here), self.name())
    }
}

/// The name of a stack in a deployment: `/apps/web@production`, or `/apps/web` with no deployment.
pub(crate) fn full_name(stack: &str, deployment: Option<&str>) -> String {
    match deployment {
        Some(name) => format!("{stack}@{name}"),
        None => stack.to_owned(),
    }
}

/// Splits a [`full_name`] into the stack and the deployment, if it has one.
pub(crate) fn split_full_name(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('@') {
        Some((stack, deployment)) => (stack, Some(deployment)),
        None => (name, None),
    }
}

/// `/apps/web@production`
impl fmt::Display for Deployment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&full_name(self.stack.dir.as_str(), self.name()))
    }
}
