//! Finds the secrets in what a stack reads with `terraform_remote_state`, which drops the mark of a sensitive output.
//!
//! The read's own settings lead to the state that still has the marks, whether or not it is one of this project.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::analysis::terraform::{BackendLocation, LOCAL_STATE, State, WORKSPACE_STATES};
use crate::base::process::Output;
use crate::deploy::client::{Call, Client, Failure, Launcher, StateFile, document_in};
use crate::deploy::preview::is_stand_in;
use crate::deploy::stack::init::DEFAULT_WORKSPACE;
use crate::deploy::stack::runner::StackRunner;

const DATA_SOURCE: &str = "terraform_remote_state";

/// One instance of a `terraform_remote_state` block, with what it has read.
#[derive(Clone)]
pub(super) struct RemoteRead {
    backend: String,
    config: Value,
    workspace: String,
    pub outputs: BTreeMap<String, Value>,
}

impl RemoteRead {
    /// Whether the JSON of a state or a plan may have a read. This quick test spares most from being parsed again.
    pub fn may_be_in(json: &str) -> bool {
        json.contains(DATA_SOURCE)
    }

    /// The reads that a state has stored from its last apply.
    pub fn all_in_state(text: &str) -> Vec<Self> {
        if !Self::may_be_in(text) {
            return Vec::new();
        }
        let state: Value = serde_json::from_str(text).unwrap_or_default();
        let mut reads = Vec::new();
        for resource in items(&state["resources"]).filter(|resource| resource["type"] == DATA_SOURCE) {
            for instance in items(&resource["instances"]) {
                // A state keeps a value of any type along with that type.
                let attributes = &instance["attributes"];
                let config = &attributes["config"]["value"];
                reads.push(Self::new(attributes, config, &attributes["outputs"]["value"]));
            }
        }
        reads
    }

    /// The reads that a plan has made.
    pub fn all_in_plan(json: &str) -> Vec<Self> {
        #[derive(Default, Deserialize)]
        struct Plan {
            #[serde(default)]
            prior_state: Value,
        }
        if !Self::may_be_in(json) {
            return Vec::new();
        }
        let plan: Plan = serde_json::from_str(json).unwrap_or_default();
        let mut reads = Vec::new();
        let mut modules = vec![&plan.prior_state["values"]["root_module"]];
        while let Some(module) = modules.pop() {
            for resource in items(&module["resources"]).filter(|resource| resource["type"] == DATA_SOURCE) {
                if !resource["name"].as_str().is_some_and(is_stand_in) {
                    let values = &resource["values"];
                    reads.push(Self::new(values, &values["config"], &values["outputs"]));
                }
            }
            modules.extend(items(&module["child_modules"]));
        }
        reads
    }

    fn new(attributes: &Value, config: &Value, outputs: &Value) -> Self {
        Self {
            backend: attributes["backend"].as_str().unwrap_or_default().to_owned(),
            config: config.clone(),
            workspace: attributes["workspace"].as_str().unwrap_or(DEFAULT_WORKSPACE).to_owned(),
            outputs: outputs.as_object().cloned().into_iter().flatten().collect(),
        }
    }

    /// The state that is read, as the analysis of the project names it.
    pub fn state(&self, reader: &StackRunner) -> State {
        let dir = &reader.deployment.stack.dir;
        let location =
            BackendLocation::from_json(&self.backend, &self.config, reader.tree.project().root(), dir);
        location.state(dir, Some(&self.workspace.as_str().into()))
    }
}

/// The items of a JSON array, or none for any other value.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl StackRunner<'_> {
    /// The names of the sensitive outputs in the state that `read` means, or `None` if that state cannot be read.
    pub(super) fn sensitive_outputs_read_by(&self, read: &RemoteRead) -> Option<Vec<String>> {
        // Only the pods have the files and the credentials.
        if self.session.options.is_remote {
            return None;
        }
        if read.backend == "local" {
            return self.read_local_state(read).map(|state| state.sensitive_outputs());
        }
        let key = json!([read.backend, read.config, read.workspace]).to_string();
        self.session
            .secrets
            .outside_states
            .get(key, || self.pull_remote_state(read).map(|state| state.sensitive_outputs()))
    }

    /// Reads the file that a read with the `local` backend names. An encrypted state gives `None`.
    fn read_local_state(&self, read: &RemoteRead) -> Option<StateFile> {
        let setting = |name: &str, default| read.config[name].as_str().unwrap_or(default);
        let file = match read.workspace.as_str() {
            DEFAULT_WORKSPACE => setting("path", LOCAL_STATE).to_owned(),
            named => format!("{}/{named}/{LOCAL_STATE}", setting("workspace_dir", WORKSPACE_STATES)),
        };
        let text = std::fs::read_to_string(self.working_dir().join(file)).ok()?;
        let (state, _) = document_in::<StateFile>(&text)?;
        let is_encrypted = state.version.is_none();
        (!is_encrypted).then_some(state)
    }

    /// Pulls the state from a temporary root module that has nothing but the backend.
    fn pull_remote_state(&self, read: &RemoteRead) -> Option<StateFile> {
        let dir = tempfile::tempdir_in(self.session.scratch.path()).ok()?;
        let code = json!({ "terraform": { "backend": { &read.backend: read.config } } });
        std::fs::write(dir.path().join("main.tf.json"), code.to_string()).ok()?;

        let mut runner = self.for_deployment(self.deployment.id).ok()?;
        runner.unit = None;
        let launcher = InDirectory { runner, dir: dir.path().display().to_string() };
        let workspace = if read.workspace == DEFAULT_WORKSPACE { "" } else { &read.workspace };
        let env = [
            ("TF_WORKSPACE", workspace),
            ("TF_DATA_DIR", ".terraform"),
            ("TF_CLI_ARGS", ""),
            ("TF_CLI_ARGS_init", ""),
        ];
        let client = Client::new(&launcher);
        client.init(&[], &env).ok()?;
        let (state, _) = client.state(&[], &env).ok()??;
        Some(state)
    }
}

/// Starts Terraform with a stack's program and credentials, in another directory.
struct InDirectory<'a> {
    runner: StackRunner<'a>,
    dir: String,
}

impl Launcher for InDirectory<'_> {
    fn name(&self) -> String {
        self.runner.name()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let words = [&[format!("-chdir={}", self.dir)], call.words].concat();
        self.runner.launch_with(&Call { words: &words, env: call.env }, &[], output)
    }
}
