//! Reads the state that a deployment really uses, from Terraform itself.

use std::path::PathBuf;

use super::init::{DEFAULT_WORKSPACE, InitResult};
use super::runner::StackRunner;
use crate::analysis::changes::StateSeen;
use crate::analysis::terraform::{ERRORED_STATE, StateFile};
use crate::base::hash::sha256_hex;
use crate::deploy::client::Failure;

/// A state as `state pull` has returned it, and the location that it came from.
pub(in crate::deploy) struct PulledState {
    /// Which state and which version this is, in the form that the record and a review keep.
    pub seen: StateSeen,
    /// The parsed state, or `None` if none has been written yet.
    pub file: Option<StateFile>,
    /// The state as Terraform prints it, secrets included. It is empty if there is none.
    pub text: String,
}

impl PulledState {
    /// Takes the result of [`StackRunner::pull_state`] in the backend and workspace of `initialised`.
    pub fn new(initialised: &InitResult, pulled: Option<(StateFile, String)>) -> Self {
        let (file, text) = pulled.unzip();
        let objects = file.iter().flat_map(StateFile::objects);
        let mut objects: Vec<String> =
            objects.map(|it| format!("{} {:?} {}", it.resource, it.key, it.id)).collect();
        objects.sort_unstable();
        let seen = StateSeen {
            backend: initialised.backend.clone(),
            workspace: initialised.workspace.clone(),
            is_in_cluster: initialised.is_in_cluster,
            lineage: file.as_ref().map(|file| file.lineage.clone()),
            serial: file.as_ref().map_or(0, |file| file.serial),
            resources: objects.len(),
            contents: sha256_hex(objects.join("\n"))[..32].to_owned(),
        };
        Self { seen, file, text: text.unwrap_or_default() }
    }

    /// The names of the state's sensitive outputs.
    pub fn sensitive_outputs(&self) -> Vec<String> {
        self.file.as_ref().map(StateFile::sensitive_outputs).unwrap_or_default()
    }

    /// Whether the state has been written, and holds nothing any more.
    pub fn is_destroyed(&self) -> bool {
        self.seen.resources == 0
            && self.file.as_ref().is_some_and(|file| file.outputs.is_empty() && file.serial > 1)
    }

    /// Whether nothing has ever been applied to the state. Some backends store a blank state when a workspace is
    /// opened.
    pub fn is_blank(&self) -> bool {
        self.file
            .as_ref()
            .is_none_or(|file| self.seen.resources == 0 && file.outputs.is_empty() && file.serial <= 1)
    }
}

impl StackRunner<'_> {
    /// Pulls the deployment's state, and adds its sensitive outputs to the known secrets.
    pub fn read_state(&self, initialised: &InitResult) -> Result<PulledState, Failure> {
        let state = PulledState::new(initialised, self.pull_state(&[])?);
        if let Some(file) = &state.file {
            self.learn_secret_outputs(&file.outputs);
        }
        Ok(state)
    }

    /// The state in the workspace that `env` names, or else in the deployment's own.
    pub fn pull_state(&self, env: &[(&str, &str)]) -> Result<Option<(StateFile, String)>, Failure> {
        self.with_variables_if_needed(|variables| self.client().state(variables, env))
    }

    /// The names of the backend's workspaces.
    pub fn list_workspaces(&self) -> Result<Vec<String>, Failure> {
        // Opening a workspace that does not exist would create it.
        let is_named = self.variable("TF_WORKSPACE").is_some() && !self.state_location().location.is_hosted();
        let env: &[_] = if is_named { &[("TF_WORKSPACE", DEFAULT_WORKSPACE)] } else { &[] };
        self.with_variables_if_needed(|variables| self.client().workspaces(variables, env))
    }

    /// Calls `command` without the `-var` and `-var-file` flags, and again with them if that fails.
    ///
    /// OpenTofu needs them if a backend or encryption uses variables, and Terraform refuses them in most commands.
    pub fn with_variables_if_needed<T>(
        &self,
        command: impl Fn(&[String]) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let variables = self.all_arguments.variables();
        match command(&[]) {
            Err(failure) if !variables.is_empty() => command(&variables).or(Err(failure)),
            outcome => outcome,
        }
    }

    /// The `errored.tfstate` of an apply that has just ended, in a place that outlasts this run.
    ///
    /// A removed unit works in a temporary copy, so its file is copied to where the unit was.
    pub fn keep_errored_state(&self) -> Option<PathBuf> {
        let file = self.errored_state()?;
        let file = file.canonicalize().unwrap_or(file);
        let root = self.session.project.root();
        if self.tree.removed_from.is_none() || file.starts_with(root) {
            return Some(file);
        }
        let dir = self.deployment.stack.dir.to_host(root);
        let kept = dir.join(ERRORED_STATE);
        let copied = std::fs::create_dir_all(&dir).and_then(|()| std::fs::copy(&file, &kept));
        Some(if copied.is_ok() { kept } else { file })
    }

    /// The path of an `errored.tfstate` that an apply has left. For a removed stack, the working tree is searched too.
    pub fn errored_state(&self) -> Option<PathBuf> {
        let in_working_tree = self.deployment.stack.dir.to_host(self.session.project.root());
        let is_state = |file: &PathBuf| file.metadata().is_ok_and(|it| it.len() > 0);
        [self.working_dir(), in_working_tree].into_iter().map(|dir| dir.join(ERRORED_STATE)).find(is_state)
    }
}
