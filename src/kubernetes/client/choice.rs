//! Decides which workspace a root module uses, for `terrace remote` and `terrace run --remote` alike.

use itertools::Itertools;
use kube::ResourceExt;

use super::{Cluster, RootModule, SavedSettings};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::kubernetes::resources::{Workspace, WorkspaceRef};

const DEFAULT: &str = "default";

/// The workspace that a command will use, and why.
pub(crate) struct Choice {
    pub workspace: WorkspaceRef,
    pub reason: Reason,
}

/// The reason why a workspace was chosen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// The command line names it.
    Given,
    /// `terrace remote workspace select` chose it for this directory.
    Selected,
    /// It is named after the stack's id.
    StackId,
    /// It holds this root module's state, or was made for it.
    Own,
    /// Nothing else applies, so it is `default`.
    Default,
}

impl Choice {
    /// The line that tells the user which workspace is used, with its namespace, and why.
    pub fn announce(&self, cluster: &Cluster) -> String {
        let why = match self.reason {
            Reason::Given => "",
            Reason::Selected => ", selected for this directory",
            Reason::StackId => ", named after the stack's id",
            Reason::Own => ", which is this root module's",
            Reason::Default => ", since none is selected",
        };
        format!("Using the workspace {}{why}", cluster.qualify(&self.workspace))
    }
}

impl RootModule<'_> {
    /// The workspace that is selected for this directory, if any. A given `namespace` replaces the selection's.
    pub fn selection(&self, namespace: Option<&str>) -> Result<Option<Choice>> {
        // One directory's selection cannot serve its several deployments.
        if self.identity().variant.is_some() {
            return Ok(None);
        }
        let Some(mut workspace) = SavedSettings::load(&self.host_dir())?.selected()? else { return Ok(None) };
        workspace.namespace = namespace.map(str::to_owned).or(workspace.namespace);
        Ok(Some(Choice { workspace, reason: Reason::Selected }))
    }

    /// The name of the workspace that the stack's id gives, or `None` if there is no stack with an id.
    pub fn workspace_of_stack(&self) -> Option<String> {
        let id = self.stack()?.id()?;
        Some(match &self.identity().variant {
            Some(variant) => Workspace::name_for_stack(&format!("{variant}@{id}")),
            None => Workspace::name_for_stack(id),
        })
    }

    /// This root module's workspace among `all`: the one named after its id, or else the only one that is meant for
    /// it. Fails if several are.
    pub fn find_among(&self, all: &[Workspace]) -> Result<Option<Choice>> {
        let of_stack = self.workspace_of_stack();
        if let Some(found) = all.iter().find(|workspace| workspace.metadata.name == of_stack) {
            return Ok(Some(Choice { workspace: found.reference(), reason: Reason::StackId }));
        }
        let own: Vec<_> = all.iter().filter(|workspace| workspace.is_meant_for(self.identity())).collect();
        match own[..] {
            [] => Ok(None),
            [only] => Ok(Some(Choice { workspace: only.reference(), reason: Reason::Own })),
            _ => Err(self.ambiguous(&own)),
        }
    }

    /// Chooses the selected workspace, or else the root module's own, or else `default`.
    ///
    /// A workspace that is named after the stack's id always comes before `default`. Any other that is meant for this
    /// root module comes before `default` only if `default` is not meant for it too. The choice between the two is
    /// refused if `default` has resources with no recorded owner.
    pub fn choose(&self, cluster: &Cluster, namespace: Option<&str>) -> Result<Choice> {
        if let Some(selected) = self.selection(namespace)? {
            return Ok(selected);
        }
        let all = cluster.workspaces(namespace)?;
        let default = all.iter().find(|workspace| workspace.name_any() == DEFAULT);
        let fallback = Choice {
            workspace: WorkspaceRef { namespace: namespace.map(str::to_owned), name: DEFAULT.into() },
            reason: Reason::Default,
        };
        let found = self.find_among(&all);
        let may_yield_to_default = matches!(found, Ok(Some(Choice { reason: Reason::Own, .. })) | Err(_));
        let Some(default) = default.filter(|_| may_yield_to_default) else {
            return Ok(found?.unwrap_or(fallback));
        };
        if default.is_meant_for(self.identity()) {
            return Ok(fallback);
        }
        // The resources in `default` may be this root module's, from before owners were recorded.
        if default.owner().is_none() && default.may_track_resources() {
            let own = all.iter().filter(|workspace| workspace.is_meant_for(self.identity()));
            return Err(self.ambiguous(&own.chain([default]).collect::<Vec<_>>()));
        }
        Ok(found?.unwrap_or(fallback))
    }

    /// The error for a root module that could use any of `candidates`.
    fn ambiguous(&self, candidates: &[&Workspace]) -> Diagnostic {
        let names = candidates.iter().map(|workspace| workspace.reference()).join(", ");
        Diagnostic::error(format!("{self} could use any of the workspaces {names}"))
            .hint("choose one with `terrace remote workspace select NAME` in its directory")
    }

    /// Refuses a workspace that holds another root module's resources, and a `default` that nobody chose and whose
    /// resources have no recorded owner. With `takes_over`, these are returned as warnings.
    pub fn check_use(&self, workspace: &Workspace, reason: Reason, takes_over: bool) -> Result<Diagnostics> {
        if self.backend().is_some() {
            return Ok(Diagnostics::default());
        }
        if let Some(conflict) = workspace.owner_conflict(self.identity()) {
            let error = Diagnostic::error(conflict).note("a plan here would destroy them");
            if takes_over {
                return Ok(error.into_warning().into());
            }
            return Err(error.hint(
                "`terrace remote workspace new NAME` makes one for this root module; if it has moved, pass `--take-over`",
            ));
        }
        if reason != Reason::Default || workspace.owner().is_some() || !workspace.may_track_resources() {
            return Ok(Diagnostics::default());
        }
        let name = workspace.reference();
        let error = Diagnostic::error(format!("nothing records whose resources the workspace {name} holds"))
            .note("if they are another root module's, a plan here would destroy them");
        if takes_over {
            return Ok(error.into_warning().into());
        }
        Err(error.hint(
            "if they are this one's, pass `--take-over`, or run `terrace remote workspace select default`",
        ))
    }

    /// A warning if the workspace of the stack's id has resources too, and is not the one in use.
    pub fn second_state(&self, used: &Workspace, all: &[Workspace]) -> Option<Diagnostic> {
        let of_stack = self.workspace_of_stack();
        let other = all.iter().find(|workspace| workspace.metadata.name == of_stack)?;
        if !other.may_track_resources() || other.reference() == used.reference() {
            return None;
        }
        let message = format!("{self} also has resources in the workspace {}", other.reference());
        Some(Diagnostic::warning(message).hint("a checkout with no selection uses that one"))
    }
}
