//! Where a deployment keeps its state, and how that compares with another's.

use std::fmt;
use std::sync::Arc;

use crate::analysis::terraform::{Backend, Invocation, Location, Module, State};
use crate::analysis::terragrunt::Reader;
use crate::base::path::ProjectPath;
use crate::codegen::project::Config;
use crate::language::value::Text;

#[derive(Clone)]
pub(crate) struct StateLocation {
    pub backend: Option<Backend>,
    pub location: Location,
    /// `None` where the configuration chooses none, though a command may.
    pub workspace: Option<Text>,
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

impl StateLocation {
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

    pub fn in_workspace(&self, workspace: Option<Text>) -> Self {
        Self { workspace, ..self.clone() }
    }

    pub fn state(&self) -> State {
        self.location.state(&self.dir, self.workspace.as_ref())
    }

    /// The state if no command adds to the configuration.
    pub fn default_state(&self) -> State {
        self.location.clone().with_default_prefix().state(&self.dir, self.workspace.as_ref())
    }

    /// The states of all workspaces but the default one.
    pub fn other_states(&self) -> State {
        self.location.clone().with_default_prefix().state(&self.dir, Some(&Text::unknown()))
    }

    /// The names of the states that [`Self::overlap`] compares. Placements overlap only if two of those may be equal.
    pub fn state_names(&self) -> Vec<Text> {
        let others = self.workspace.is_none().then(|| self.other_states());
        [self.state()].iter().chain(&others).map(|state| state.name().clone()).collect()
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
        let [old_state, state] = [old, self].map(|it| it.location.state(&self.dir, it.workspace.as_ref()));
        !(is_explicit(self) || is_explicit(old)) || !state.may_be(&old_state)
    }
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workspace = self.workspace.as_ref().map(|name| format!(", workspace {:?}", name.to_string()));
        write!(f, "{}{}", self.location, workspace.unwrap_or_default())
    }
}
