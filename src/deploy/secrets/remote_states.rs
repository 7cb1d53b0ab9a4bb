//! Finds the secrets in what a stack reads with `terraform_remote_state`, which drops the mark of a sensitive output.
//!
//! The read's own settings lead to the state that still has the marks, whether or not it is one of this project.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::analysis::terraform::{
    BackendLocation, LOCAL_STATE, PlanValue, State, StateFile, WORKSPACE_STATES,
};
use crate::base::process::Output;
use crate::deploy::client::{Call, Client, Failure, Launcher, document_in};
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
    pub outputs: BTreeMap<String, PlanValue>,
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
        let state: Module = serde_json::from_str(text).unwrap_or_default();
        let mut reads = Vec::new();
        for resource in state.reads() {
            for instance in exact(resource.instances).parts() {
                // A state keeps a value of any type along with that type.
                let attributes = instance.get("attributes");
                let config = attributes.get("config").get("value");
                reads.push(Self::new(attributes, config, attributes.get("outputs").get("value")));
            }
        }
        reads
    }

    /// The reads that a plan has made.
    pub fn all_in_plan(json: &str) -> Vec<Self> {
        if !Self::may_be_in(json) {
            return Vec::new();
        }
        let root = ["prior_state", "values", "root_module"].into_iter().try_fold(json, member);
        let root: Module = root.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let mut reads = Vec::new();
        let mut modules = vec![&root];
        while let Some(module) = modules.pop() {
            for resource in module.reads().filter(|read| !read.name.as_deref().is_some_and(is_stand_in)) {
                let values = exact(resource.values);
                reads.push(Self::new(&values, values.get("config"), values.get("outputs")));
            }
            modules.extend(module.child_modules.iter().flatten());
        }
        reads
    }

    fn new(attributes: &PlanValue, config: &PlanValue, outputs: &PlanValue) -> Self {
        Self {
            backend: attributes.get("backend").as_str().unwrap_or_default().to_owned(),
            config: serde_json::to_value(config).unwrap_or_default(),
            workspace: attributes.get("workspace").as_str().unwrap_or(DEFAULT_WORKSPACE).to_owned(),
            outputs: outputs.as_object().cloned().unwrap_or_default(),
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

/// A module in a plan's prior state, or a whole state file, which lists the resources of all modules together.
#[derive(Default, Deserialize)]
struct Module<'a> {
    #[serde(borrow)]
    resources: Option<Vec<Resource<'a>>>,
    child_modules: Option<Vec<Module<'a>>>,
}

/// A resource or a data source, whose attributes are not parsed until they are needed.
#[derive(Deserialize)]
struct Resource<'a> {
    r#type: Option<String>,
    name: Option<String>,
    /// In a state file, the attributes of each instance.
    #[serde(borrow)]
    instances: Option<&'a RawValue>,
    /// In a plan, the attributes of this one instance.
    #[serde(borrow)]
    values: Option<&'a RawValue>,
}

impl Module<'_> {
    /// The module's `terraform_remote_state` data sources.
    fn reads(&self) -> impl Iterator<Item = &Resource<'_>> {
        self.resources.iter().flatten().filter(|resource| resource.r#type.as_deref() == Some(DATA_SOURCE))
    }
}

/// The JSON text of one member of the JSON object `json`.
fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    members.get(name).copied().map(RawValue::get)
}

/// The value of `json`, with each number as it was written.
fn exact(json: Option<&RawValue>) -> PlanValue {
    json.map(PlanValue::from_json).unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_number_is_read_exactly_even_beside_a_deeply_nested_value() {
        let outputs = r#"{"pin": 123456789012345678901234567890}"#;
        let deep = "[".repeat(200) + &"]".repeat(200);
        let state = format!(
            r#"{{"resources": [{{"type": "other", "instances": {deep}}},
                {{"type": "{DATA_SOURCE}", "instances": [{{"attributes": {{"outputs": {{"value": {outputs}}}}}}}]}}]}}"#
        );
        let plan = format!(
            r#"{{"prior_state": {{"values": {{"root_module": {{"resources": [{{"type": "other", "values": {deep}}}],
                "child_modules": [{{"resources": [{{"type": "{DATA_SOURCE}", "values": {{"outputs": {outputs}}}}}]}}]}}}}}}}}"#
        );
        for reads in [RemoteRead::all_in_state(&state), RemoteRead::all_in_plan(&plan)] {
            assert_eq!(reads[0].outputs["pin"].to_string(), "123456789012345678901234567890");
        }
    }
}
