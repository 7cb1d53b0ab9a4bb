//! Where a deployment keeps its state, and how that compares with another's.

use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Deployment, DeploymentId, Deployments};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::path::ProjectPath;
use crate::project::{Config, Stack};
use crate::terraform::{Backend, Invocation, Location, Module, State, UNKNOWN};
use crate::terragrunt::Reader;

#[derive(Clone)]
pub(crate) struct Placement {
    pub backend: Option<Backend>,
    pub location: Location,
    /// `None` where the configuration chooses none, though a command may.
    pub workspace: Option<String>,
    dir: ProjectPath,
    /// A `-backend-config` has a part in it.
    is_completed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Overlap {
    None,
    /// It depends on what is known only in a run.
    Possible,
    Certain,
}

impl Placement {
    pub fn new(reader: &Reader, module: &Arc<Module>, config: &Config, invocation: &Invocation) -> Self {
        Self::of_backend(reader, module, reader.backend_in(module, config, invocation), invocation)
    }

    pub fn of_backend(
        reader: &Reader,
        module: &Arc<Module>,
        backend: Option<Backend>,
        invocation: &Invocation,
    ) -> Self {
        let location = reader.location(module, backend.as_ref(), invocation);
        let (workspace, is_completed) = (invocation.workspace.clone(), invocation.configures_backend());
        Self { backend, location, workspace, dir: module.dir.clone(), is_completed }
    }

    pub fn in_workspace(&self, workspace: Option<String>) -> Self {
        Self { workspace, ..self.clone() }
    }

    pub fn state(&self) -> State {
        self.location.state(&self.dir, self.workspace.as_deref())
    }

    /// The state if no command adds to the configuration.
    pub fn default_state(&self) -> State {
        self.location.clone().with_default_prefix().state(&self.dir, self.workspace.as_deref())
    }

    /// The states of all workspaces but the default one.
    pub fn other_states(&self) -> State {
        self.location.clone().with_default_prefix().state(&self.dir, Some(&UNKNOWN.to_string()))
    }

    pub fn overlap(&self, other: &Self) -> Overlap {
        let (own, others) = (self.state(), other.state());
        if own == others && own.is_known() {
            // Two prefixes for workspaces suggest that neither uses the default one.
            let is_meant = self.workspace.is_some()
                || self.location.is_same(&other.location)
                || own.local_file().is_some();
            return if is_meant { Overlap::Certain } else { Overlap::Possible };
        }
        let may_select = |open: &Self, state: &State| {
            open.workspace.is_none() && state.is_known() && open.other_states().may_be(state)
        };
        match own.may_be(&others) || may_select(self, &others) || may_select(other, &own) {
            true => Overlap::Possible,
            false => Overlap::None,
        }
    }

    /// Whether `self` no longer finds the state that `old` had. A file inside a stack moves with it.
    pub fn has_moved_from(&self, old: &Self) -> bool {
        if self.workspace == old.workspace && self.location.is_same(&old.location) {
            return false;
        }
        let is_explicit = |it: &Self| it.workspace.is_some() || it.is_completed;
        let [old_state, state] = [old, self].map(|it| it.location.state(&self.dir, it.workspace.as_deref()));
        !(is_explicit(self) || is_explicit(old)) || !state.may_be(&old_state)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workspace =
            self.workspace.as_ref().map(|name| format!(", workspace {:?}", name.replace(UNKNOWN, "*")));
        write!(f, "{}{}", self.location, workspace.unwrap_or_default())
    }
}

impl Deployments<'_> {
    /// Refuses those of `chosen` that have the state of any other deployment, in whatever stack.
    pub fn refuse_any_shared_state(&self, chosen: &[DeploymentId]) -> Result<(), Diagnostics> {
        let reader = Reader::new(self.project.listed_files());
        let place = |it: &Deployment| {
            let module = reader.module(&it.stack.dir);
            module
                .is_runnable()
                .then(|| Placement::new(&reader, &module, &self.project.config, &it.invocation))
        };
        let (placements, mut users): (Vec<_>, FxHashMap<_, Vec<_>>) =
            (self.par_iter().map(place).collect(), FxHashMap::default());
        for (index, placement) in
            self.ids().zip(&placements).filter_map(|(index, it)| Some((index, it.as_ref()?)))
        {
            users.entry(placement.state()).or_default().push((index, placement));
        }
        let shared = chosen.iter().filter_map(|&index| {
            let own = placements[index].as_ref().filter(|own| own.state().is_known())?;
            let (other, _) = users[&own.state()]
                .iter()
                .find(|(other, theirs)| *other != index && own.overlap(theirs) == Overlap::Certain)?;
            let [first, second] = [index.min(*other), index.max(*other)].map(|index| &self[index]);
            let error = Diagnostic::error(format!("{first} and {second} have the same state"))
                .note(format!("both keep it in {own}"));
            Some(error.hint("each would destroy what the other has made; give them locations of their own"))
        });
        shared.collect::<Diagnostics>().or_ok(())
    }

    /// Two deployments of a stack with one state would each destroy what the other has made.
    pub fn refuse_shared_state(&self, stacks: &[&Stack]) -> Result<(), Diagnostics> {
        let reader = Reader::new(self.project.listed_files());
        let shared = stacks.par_iter().filter(|stack| self.of(stack).len() > 1).filter_map(|stack| {
            let (own, module) =
                (self.of(stack), Some(reader.module(&stack.dir)).filter(|module| module.is_runnable())?);
            let placements: Vec<_> = own
                .iter()
                .map(|it| Placement::new(&reader, &module, &self.project.config, &it.invocation))
                .collect();
            let mut pairs = (0..own.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
            let (earlier, later) =
                pairs.find(|&(a, b)| placements[a].overlap(&placements[b]) == Overlap::Certain)?;
            let (first, second) = own[earlier].declared.as_ref().zip(own[later].declared.as_ref())?;
            let error = Diagnostic::error(format!(
                "the deployments `{}` and `{}` have the same state",
                first.name, second.name
            ));
            Some(
                error
                    .at(&second.span)
                    .in_stack(&stack.dir)
                    .hint("give each a `workspace` or a `backend_config` of its own"),
            )
        });
        shared.collect::<Vec<_>>().into_iter().collect::<Diagnostics>().or_ok(())
    }
}
