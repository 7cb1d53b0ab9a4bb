//! Reads a state as it is stored or as `state pull` prints it, and outputs as a state and `output -json` have them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Secrets;

/// The parts of a state that tell which one it is and what it holds.
///
/// `R` is what is read of each resource. Code that writes a state again needs more than its objects.
#[derive(Clone, Deserialize)]
pub(crate) struct StateFile<R = Resource> {
    /// The format of the file. An encrypted state has none.
    pub version: Option<u64>,
    /// The id that Terraform draws when it first writes a state, and keeps from then on.
    pub lineage: String,
    /// A counter that grows with each write that changes the state.
    pub serial: u64,
    #[serde(default)]
    pub outputs: Outputs,
    /// The resources, or `None` in an encrypted state and in the formats before version 4.
    pub resources: Option<Vec<R>>,
}

/// The outputs of a root module, by name.
pub(crate) type Outputs = BTreeMap<String, OutputValue>;

/// One output with its type. Layers store outputs in this form, and take a digest of it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct OutputValue {
    #[serde(default)]
    pub sensitive: bool,
    #[serde(rename = "type", default)]
    pub kind: Box<RawValue>,
    /// The value as JSON text, since a number may have more digits than a float. It is `None` for null.
    pub value: Option<Box<RawValue>>,
}

/// A resource or a data source in a state, with only what identifies its instances.
#[derive(Clone, Deserialize)]
pub(crate) struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Clone, Deserialize)]
struct Instance {
    index_key: Option<Value>,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Clone, Default, Deserialize)]
struct Attributes {
    #[serde(default)]
    id: Value,
}

/// One object that a state manages.
pub(crate) struct StateObject<'a> {
    /// The address of its resource, without the instance's key.
    pub resource: String,
    /// The instance's key from `count` or `for_each`.
    pub key: Option<&'a Value>,
    pub id: &'a Value,
}

/// The lineage of a state, which is all that is read of it. It is `None` if the text is no state or names none.
pub(crate) fn lineage_of(state: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Identified {
        lineage: String,
    }
    serde_json::from_slice::<Identified>(state).ok().map(|state| state.lineage)
}

impl StateFile {
    /// The names of the sensitive outputs.
    pub fn sensitive_outputs(&self) -> Vec<String> {
        self.outputs.iter().filter(|(_, output)| output.sensitive).map(|(name, _)| name.clone()).collect()
    }

    /// The managed objects, without data sources.
    pub fn objects(&self) -> impl Iterator<Item = StateObject<'_>> {
        let managed = self.resources.iter().flatten().filter(|resource| resource.mode == "managed");
        managed.flat_map(|resource| {
            let module = resource.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
            let address = format!("{module}{}.{}", resource.kind, resource.name);
            resource.instances.iter().map(move |instance| StateObject {
                resource: address.clone(),
                key: instance.index_key.as_ref(),
                id: &instance.attributes.id,
            })
        })
    }
}

impl OutputValue {
    /// The output's value as JSON text.
    pub fn json(&self) -> &str {
        self.value.as_deref().map_or("null", RawValue::get)
    }
}

/// Adds the values of the sensitive outputs to `secrets`, since they lose their mark in the stacks that read them.
pub(crate) fn add_secret_outputs(outputs: &Outputs, secrets: &mut Secrets) {
    for output in outputs.values().filter(|output| output.sensitive) {
        secrets.add_json(output.json());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lineage_is_the_states_own_wherever_it_stands() {
        let outputs = format!(r#"{{"lineage": {{"value": "{}"}}}}"#, "x".repeat(10_000));
        let state = format!(r#"{{"outputs": {outputs}, "lineage": "own"}}"#);
        assert_eq!(lineage_of(state.as_bytes()).as_deref(), Some("own"));
        assert_eq!(lineage_of(format!(r#"{{"outputs": {outputs}}}"#).as_bytes()), None);
        assert_eq!(lineage_of(b""), None);
    }
}
