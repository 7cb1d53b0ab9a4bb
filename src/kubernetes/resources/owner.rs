//! Records which root module a workspace's state belongs to. The owner is kept in annotations, which need no change of
//! schema.

use std::fmt;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{Run, Workspace};
use crate::analysis::deployments::full_name;
use crate::kubernetes::command::Preparation;

const VERSION: u32 = 1;

/// A root module, as every checkout of it describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// The root module's directory, from the project root.
    pub directory: String,
    /// The stack's id, in lower case.
    pub stack: Option<String>,
    /// The name that tells a stack's deployments apart, if this one has a workspace of its own.
    pub variant: Option<String>,
    /// The last name in the URL of git's `origin`.
    pub repository: Option<String>,
    /// The name of the project's directory.
    pub checkout: String,
}

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u32,
    #[serde(flatten)]
    owner: Owner,
}

impl Owner {
    /// The annotation that names an owner. On a workspace the operator writes whose state it holds; on a run the
    /// client writes whose state it expects.
    pub const ANNOTATION: &str = "terrace.dev/root-module";
    /// The annotation in which a workspace's creator names its root module. It lets other checkouts find the
    /// workspace, and binds nobody.
    pub const MADE_FOR: &str = "terrace.dev/made-for";
    /// The annotation on a run that may use the state of another root module.
    pub const TAKE_OVER: &str = "terrace.dev/take-over";

    /// The owner as the value of an annotation.
    pub fn encode(&self) -> String {
        serde_json::json!(Versioned { version: VERSION, owner: self.clone() }).to_string()
    }

    /// The owner in an annotation of `object`. One that cannot be parsed stands for an unknown root module.
    fn read(object: &impl ResourceExt, annotation: &str) -> Option<Self> {
        Some(match serde_json::from_str(object.annotations().get(annotation)?) {
            Ok(Versioned { version: VERSION, owner }) => owner,
            _ => Self {
                directory: "a root module that this version cannot identify".into(),
                ..Self::default()
            },
        })
    }

    /// Whether the two are the same root module. A stack with an id stays itself wherever it moves; otherwise the
    /// directory and the repository decide.
    pub fn is(&self, other: &Self) -> bool {
        if self.variant != other.variant {
            return false;
        }
        if let (Some(id), Some(other_id)) = (&self.stack, &other.stack) {
            return id == other_id;
        }
        if self.directory != other.directory {
            return false;
        }
        match (&self.repository, &other.repository) {
            (Some(name), Some(other_name)) => name == other_name,
            // Every project has a top, so there the path says nothing.
            _ if self.directory == "/" => self.names().any(|name| other.names().any(|other| name == other)),
            _ => true,
        }
    }

    /// The names that the project goes by: that of its repository, if any, and that of its directory.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.repository.iter().chain([&self.checkout])
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = full_name(&self.directory, self.variant.as_deref());
        let project = self.repository.as_ref().unwrap_or(&self.checkout);
        if !project.is_empty() {
            text += &format!(" in {project}");
        }
        if let Some(id) = &self.stack {
            text += &format!(" (stack {id})");
        }
        // Other users wrote this text, and it goes to a terminal.
        f.write_str(&text.replace(char::is_control, " "))
    }
}

impl Workspace {
    /// The root module whose state this is, or `None` until one has been recorded.
    pub fn owner(&self) -> Option<Owner> {
        Owner::read(self, Owner::ANNOTATION)
    }

    /// Whether `module` owns the workspace or, if nobody does, created it.
    pub fn is_meant_for(&self, module: &Owner) -> bool {
        self.owner().or_else(|| Owner::read(self, Owner::MADE_FOR)).is_some_and(|owner| owner.is(module))
    }

    /// Whether there is a rescued state, or a state that has resources or cannot be read.
    pub fn may_track_resources(&self) -> bool {
        !self.status.rescued.is_empty()
            || self.status.state.as_ref().is_some_and(|state| state.resources != Some(0))
    }

    /// The reason why `module` must not plan against this state, if any. A state with no resources is free for anyone.
    pub fn owner_conflict(&self, module: &Owner) -> Option<String> {
        let owner = self.owner().filter(|owner| self.may_track_resources() && !owner.is(module))?;
        Some(format!(
            "the workspace {} holds the resources of {owner}, and this is {module}",
            self.reference()
        ))
    }
}

impl Run {
    /// The root module whose state the run expects, or `None` if it leaves the workspace's state alone or only reads
    /// it.
    pub fn root_module(&self) -> Option<Owner> {
        Owner::read(self, Owner::ANNOTATION)
    }

    /// Whether the run may use the state of another root module.
    pub fn takes_over(&self) -> bool {
        self.annotations().contains_key(Owner::TAKE_OVER)
    }

    /// Whether the run's success shows that the state now belongs to the run's root module. A shell may not have
    /// touched the state.
    pub fn proves_ownership(&self) -> bool {
        let command = self.spec.invocation.command();
        command.queued && (command.needs == Preparation::Backend || self.takes_over())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// "DIRECTORY STACK REPOSITORY CHECKOUT", with `-` for none.
    fn owner(text: &str) -> Owner {
        let mut words = text.split(' ').map(|word| (word != "-").then(|| word.to_owned()));
        let [directory, stack, repository, checkout] = std::array::from_fn(|_| words.next().unwrap());
        Owner { directory: directory.unwrap(), stack, variant: None, repository, checkout: checkout.unwrap() }
    }

    #[test]
    fn a_root_module_is_known_by_its_id_or_else_by_its_directory() {
        for (one, other, expected) in [
            ("/a net infra ann", "/moved net fork bob", true),
            ("/a net infra ann", "/a dns infra ann", false),
            ("/a - infra ann", "/a net infra bob", true),
            ("/a - infra ann", "/b - infra ann", false),
            ("/a - infra ci", "/a - shop ci", false),
            ("/a - - ann", "/a - - bob", true),
            ("/ - - network", "/ - - dns", false),
            ("/ - - network", "/ - network bob", true),
        ] {
            let one = owner(one);
            let other = owner(other);
            assert_eq!([one.is(&other), other.is(&one)], [expected; 2], "{one} and {other}");
        }
    }

    #[test]
    fn an_owner_from_a_later_version_is_somebody_else() {
        let module = owner("/a - - ann");
        let mut workspace = Workspace::new("w", Default::default());
        workspace.status.rescued.push("secret".into());
        for (version, objects) in [("\"version\":1", false), ("\"version\":2", true)] {
            let stored = module.encode().replace("\"version\":1", version);
            workspace.annotations_mut().insert(Owner::ANNOTATION.into(), stored);
            assert_eq!(workspace.owner_conflict(&module).is_some(), objects);
        }
    }
}
