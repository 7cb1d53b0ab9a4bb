//! Terraform state, taken apart by owner and put together again.
//!
//! Values stay raw JSON throughout, so that no number is rounded on the way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

const STATE_VERSION: u32 = 4;

/// Resources and outputs of one instance, or of several together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    #[serde(default)]
    pub outputs: BTreeMap<String, Output>,
    #[serde(default)]
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Output {
    #[serde(default)]
    pub sensitive: bool,
    #[serde(rename = "type")]
    pub value_type: Box<RawValue>,
    pub value: Box<RawValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Resource(BTreeMap<String, Box<RawValue>>);

impl Resource {
    fn text(&self, key: &str) -> String {
        self.0.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub fn is_managed(&self) -> bool {
        self.text("mode") == "managed"
    }

    /// The address without an instance key, as in `module.vpc.aws_subnet.private`.
    pub fn address(&self) -> String {
        let mode = if self.is_managed() { String::new() } else { self.text("mode") };
        let parts = [self.text("module"), mode, self.text("type"), self.text("name")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
    }

    pub fn block(&self) -> String {
        block_of(&self.address()).to_owned()
    }

    /// The `id` attribute of each of its objects.
    pub fn ids(&self) -> BTreeSet<String> {
        let objects = self.0.get("instances").and_then(|raw| serde_json::from_str(raw.get()).ok());
        let objects: Vec<serde_json::Value> = objects.unwrap_or_default();
        objects.iter().map(|object| object["attributes"]["id"].to_string()).collect()
    }

    pub fn map_provider(&mut self, change: impl FnOnce(&str) -> &str) {
        if let Ok(provider) = to_raw_value(change(&self.text("provider"))) {
            self.0.insert("provider".into(), provider);
        }
    }
}

/// The top-level block that an address belongs to: `TYPE.NAME`, `data.TYPE.NAME` or `module.NAME`.
/// Blocks are the unit of ownership; an output counts as the block `output.NAME`.
pub(super) fn block_of(address: &str) -> &str {
    let names = if address.starts_with("data.") || address.starts_with("ephemeral.") { 3 } else { 2 };
    address.match_indices(['.', '[']).nth(names - 1).map_or(address, |(end, _)| &address[..end])
}

impl State {
    /// Reads a state file. The error never quotes it.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let damaged =
            |cause: serde_json::Error| format!("it is cut short or damaged at line {}", cause.line());
        match serde_json::from_slice(file).map_err(damaged)? {
            Header { version: STATE_VERSION } => serde_json::from_slice(file).map_err(damaged),
            Header { version } => Err(format!("it has version {version}, not {STATE_VERSION}")),
        }
    }

    /// One state file with everything in `parts`. A data source that several of them read appears once.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        #[derive(Serialize)]
        struct StateFile<'a> {
            version: u32,
            serial: u32,
            lineage: String,
            outputs: BTreeMap<&'a String, &'a Output>,
            resources: Vec<&'a Resource>,
        }
        let mut file = StateFile {
            version: STATE_VERSION,
            serial: 1,
            lineage: uuid::Uuid::new_v4().to_string(),
            outputs: BTreeMap::new(),
            resources: Vec::new(),
        };
        let mut seen = BTreeSet::new();
        for part in parts {
            file.outputs.extend(&part.outputs);
            file.resources.extend(part.resources.iter().filter(|resource| seen.insert(resource.address())));
        }
        serde_json::to_vec(&file).expect("maps with string keys always serialize")
    }

    pub fn without(mut self, blocks: &BTreeSet<String>) -> Self {
        self.outputs.retain(|name, _| !blocks.contains(&format!("output.{name}")));
        self.resources.retain(|resource| !blocks.contains(&resource.block()));
        self
    }

    pub fn blocks(&self) -> impl Iterator<Item = String> {
        let outputs = self.outputs.keys().map(|name| format!("output.{name}"));
        self.resources.iter().map(Resource::block).chain(outputs)
    }

    pub fn managed(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.is_managed())
    }

    /// The blocks that have something to destroy.
    pub fn managed_blocks(&self) -> BTreeSet<String> {
        self.managed().map(Resource::block).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_belongs_to_its_top_level_block() {
        for (address, block) in [
            ("aws_vpc.main", "aws_vpc.main"),
            (r#"aws_vpc.main["a.b"]"#, "aws_vpc.main"),
            ("data.aws_ami.x[0]", "data.aws_ami.x"),
            (r#"module.eks["a"].module.b.data.c.d"#, "module.eks"),
        ] {
            assert_eq!(block_of(address), block);
        }
    }

    #[test]
    fn a_split_and_a_join_keep_every_digit() {
        let big = "123456789012345678901234567890.000000000000000000001";
        let file = format!(
            r#"{{"version": 4, "outputs": {{"base": {{"type": "number", "value": 1}}}}, "resources": [
              {{"module": "module.m[0]", "mode": "managed", "type": "t", "name": "base"}},
              {{"mode": "managed", "type": "t", "name": "own", "instances": [{{"attributes": {{"n": {big}}}}}]}}]}}"#
        );
        let bases = ["module.m", "output.base"].map(String::from).into();
        let own = State::parse(file.as_bytes()).unwrap().without(&bases);
        assert_eq!(own.blocks().collect::<Vec<_>>(), ["t.own"]);
        assert!(String::from_utf8(State::join([&own])).unwrap().contains(big));
    }
}
