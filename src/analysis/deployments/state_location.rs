//! Says where a deployment keeps its state, and compares that with another's.

use std::fmt;
use std::sync::Arc;

use crate::analysis::terraform::{Backend, BackendLocation, Invocation, Module, State};
use crate::analysis::terragrunt::StackReader;
use crate::base::path::ProjectPath;
use crate::codegen::project::Config;
use crate::language::value::Text;

/// The backend and the workspace of one deployment, which together name its state.
#[derive(Clone)]
pub(crate) struct StateLocation {
    pub backend: Option<Backend>,
    /// The backend's settings, completed by `-backend-config` and by variables.
    pub location: BackendLocation,
    /// The workspace, or `None` where the configuration chooses none, though a command may.
    pub workspace: Option<Text>,
    dir: ProjectPath,
    /// Whether a `-backend-config` has a part in the location.
    is_completed: bool,
}

/// Whether two deployments have the same state, from the least to the most certain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Overlap {
    None,
    /// It depends on what is known only in a run.
    Possible,
    Certain,
}

impl StateLocation {
    pub fn new(reader: &StackReader, module: &Arc<Module>, config: &Config, invocation: &Invocation) -> Self {
        Self::of_backend(reader, module, reader.backend_in(module, config, invocation), invocation)
    }

    /// Like [`Self::new`], for a caller that has found the backend itself.
    pub fn of_backend(
        reader: &StackReader,
        module: &Arc<Module>,
        backend: Option<Backend>,
        invocation: &Invocation,
    ) -> Self {
        let location = reader.location(module, backend.as_ref(), invocation);
        Self {
            backend,
            location,
            workspace: invocation.workspace.clone(),
            dir: module.dir.clone(),
            is_completed: invocation.configures_backend(),
        }
    }

    /// The same backend with another workspace.
    pub fn in_workspace(&self, workspace: Option<Text>) -> Self {
        Self { workspace, ..self.clone() }
    }

    /// The state, with gaps for what a command may still give, such as a missing `prefix`.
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

    /// The names of the states that [`Self::overlap`] compares. Two locations overlap only if two of those may be
    /// equal.
    pub fn state_names(&self) -> Vec<Text> {
        let others = self.workspace.is_none().then(|| self.other_states());
        [self.state()].iter().chain(&others).map(|state| state.name().clone()).collect()
    }

    /// Whether this deployment and the other one have the same state.
    pub fn overlap(&self, other: &Self) -> Overlap {
        let own = self.state();
        let others = other.state();
        if own == others && own.is_known() {
            // Two prefixes for workspaces suggest that neither uses the default one.
            let is_meant = self.workspace.is_some()
                || self.location.is_same(&other.location)
                || own.local_file().is_some();
            return if is_meant { Overlap::Certain } else { Overlap::Possible };
        }
        // Where the configuration chooses no workspace, a command may select the one that has `state`.
        let may_select = |location: &Self, state: &State| {
            location.workspace.is_none() && state.is_known() && location.other_states().may_be(state)
        };
        if own.may_be(&others) || may_select(self, &others) || may_select(other, &own) {
            Overlap::Possible
        } else {
            Overlap::None
        }
    }

    /// Whether `self` no longer finds the state that `old` had. A file inside a stack moves with it.
    pub fn has_moved_from(&self, old: &Self) -> bool {
        if self.workspace == old.workspace && self.location.is_same(&old.location) {
            return false;
        }
        let is_explicit = |it: &Self| it.workspace.is_some() || it.is_completed;
        if !is_explicit(self) && !is_explicit(old) {
            return true;
        }
        // A workspace or a `-backend-config` may only spell out what the other one has too.
        let old_state = old.location.state(&self.dir, old.workspace.as_ref());
        !self.state().may_be(&old_state)
    }
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workspace = self.workspace.as_ref().map(|name| format!(", workspace {:?}", name.to_string()));
        write!(f, "{}{}", self.location, workspace.unwrap_or_default())
    }
}
