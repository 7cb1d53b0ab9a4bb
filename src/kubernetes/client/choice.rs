//! Which workspace a root module uses. `terrace remote` and `terrace run --remote` ask alike.

use kube::ResourceExt;

use super::{Cluster, Memory, RootModule};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::kubernetes::resources::{Workspace, WorkspaceRef};

const DEFAULT: &str = "default";

pub(crate) struct Choice {
    pub workspace: WorkspaceRef,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Given,
    Selected,
    StackId,
    Own,
    Default,
}

impl Choice {
    /// With the namespace spelt out.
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
    /// A `namespace` that is given beats that of the selection.
    pub fn selection(&self, namespace: Option<&str>) -> Result<Option<Choice>> {
        // One directory's selection cannot serve its several deployments.
        if self.identity().variant.is_some() {
            return Ok(None);
        }
        let Some(mut workspace) = Memory::load(&self.host_dir())?.selected()? else { return Ok(None) };
        workspace.namespace = namespace.map(str::to_owned).or(workspace.namespace);
        Ok(Some(Choice { workspace, reason: Reason::Selected }))
    }

    pub fn workspace_of_stack(&self) -> Option<String> {
        let id = self.stack()?.id()?;
        Some(match &self.identity().variant {
            Some(variant) => Workspace::name_for_stack(&format!("{variant}@{id}")),
            None => Workspace::name_for_stack(id),
        })
    }

    /// Its workspace among those of a namespace: that of its id, or the only one that is meant for it.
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

    /// With no selection, `default` comes last.
    pub fn choose(&self, cluster: &Cluster, namespace: Option<&str>) -> Result<Choice> {
        if let Some(selected) = self.selection(namespace)? {
            return Ok(selected);
        }
        let all = cluster.workspaces(namespace, false)?;
        let default = all.iter().find(|workspace| workspace.name_any() == DEFAULT);
        let fallback = Choice {
            workspace: WorkspaceRef { namespace: namespace.map(str::to_owned), name: DEFAULT.into() },
            reason: Reason::Default,
        };
        let found = self.find_among(&all);
        let (Some(default), Ok(Some(Choice { reason: Reason::Own, .. })) | Err(_)) = (default, &found) else {
            return Ok(found?.unwrap_or(fallback));
        };
        if default.is_meant_for(self.identity()) {
            return Ok(fallback);
        }
        // Its resources may be this root module's, from before owners were recorded.
        if default.owner().is_none() && default.may_track_resources() {
            let own = all.iter().filter(|workspace| workspace.is_meant_for(self.identity()));
            return Err(self.ambiguous(&own.chain([default]).collect::<Vec<_>>()));
        }
        Ok(found?.unwrap_or(fallback))
    }

    fn ambiguous(&self, candidates: &[&Workspace]) -> Diagnostic {
        let names: Vec<String> =
            candidates.iter().map(|workspace| workspace.reference().to_string()).collect();
        Diagnostic::error(format!("{self} could use any of the workspaces {}", names.join(", ")))
            .hint("choose one with `terrace remote workspace select NAME` in its directory")
    }

    /// Refuses to act on the resources of another root module, or on those of nobody in a workspace that nobody chose.
    pub fn check_use(&self, workspace: &Workspace, reason: Reason, takes_over: bool) -> Result<Diagnostics> {
        if self.backend().is_some() {
            return Ok(Diagnostics::default());
        }
        if let Some(objection) = workspace.objection_to(self.identity()) {
            let error = Diagnostic::error(objection).note("a plan here would destroy them");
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
