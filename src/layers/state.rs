//! Takes a Terraform state apart by owner, and puts such parts together again.
//!
//! Values stay raw JSON throughout, so that no number is rounded on the way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::analysis::terraform::{OutputValue, Outputs, StateFile};

const STATE_VERSION: u64 = 4;

/// Resources and outputs of one instance, or of several together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    #[serde(default)]
    pub outputs: Outputs,
    #[serde(default)]
    pub resources: Vec<Resource>,
}

/// A resource with every field, so that it can be written again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Resource(BTreeMap<String, Box<RawValue>>);

impl Resource {
    /// The value of a string field, or an empty string if there is none.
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

    /// The [top-level block](block_of) that the resource belongs to.
    pub fn block(&self) -> String {
        block_of(&self.address()).to_owned()
    }

    /// The `id` attribute of each of its objects.
    pub fn ids(&self) -> BTreeSet<String> {
        let objects = self.0.get("instances").and_then(|raw| serde_json::from_str(raw.get()).ok());
        let objects: Vec<serde_json::Value> = objects.unwrap_or_default();
        objects.iter().map(|object| object["attributes"]["id"].to_string()).collect()
    }

    /// Replaces the address of the resource's provider with what `change` makes of it.
    pub fn map_provider(&mut self, change: impl FnOnce(&str) -> &str) {
        let provider = self.text("provider");
        self.0.insert("provider".into(), raw(&change(&provider)));
    }

    /// The entries of the resource's `instances`, one for each real object.
    fn objects(&self) -> Vec<Object> {
        self.0.get("instances").and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// What tells one of its objects from any other: the type, and the id or else every attribute.
    fn identity(&self, object: &Object) -> (String, String) {
        let attributes = object.get("attributes").map_or("", |raw| raw.get());
        let parsed: serde_json::Value = serde_json::from_str(attributes).unwrap_or_default();
        let id = match &parsed["id"] {
            serde_json::Value::String(id) if !id.is_empty() => id.clone(),
            _ if parsed.is_null() => serde_json::to_string(object).unwrap_or_default(),
            _ => parsed.to_string(),
        };
        (self.text("type"), id)
    }

    /// Follows the block `old` to its new name, in this resource's address and in those that it refers to.
    fn rename(&mut self, old: &str, new: &str) {
        let renamed =
            |address: &str| (block_of(address) == old).then(|| format!("{new}{}", &address[old.len()..]));
        for key in ["module", "provider"] {
            if let Some(address) = renamed(&self.text(key)) {
                self.0.insert(key.into(), raw(&address));
            }
        }
        if self.address() == old {
            self.0.insert("name".into(), raw(&new.rsplit('.').next()));
        }
        let mut objects = self.objects();
        for list in objects.iter_mut().filter_map(|object| object.get_mut("dependencies")) {
            let addresses: Vec<String> = serde_json::from_str(list.get()).unwrap_or_default();
            *list = raw(&addresses.into_iter().map(|it| renamed(&it).unwrap_or(it)).collect::<Vec<_>>());
        }
        if !objects.is_empty() {
            self.0.insert("instances".into(), raw(&objects));
        }
    }
}

/// One entry of a resource's `instances`.
type Object = BTreeMap<String, Box<RawValue>>;

/// `value` as raw JSON.
fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("maps with string keys always serialize")
}

/// The name under which `layer` keeps a block whose own name has gone to a base.
pub(super) fn set_aside_name(name: &str, layer: &str) -> String {
    format!("{name}__left_in_{layer}")
}

/// Whether `block` is a name that [`set_aside_name`] has made for `layer`.
pub(super) fn is_set_aside_name(block: &str, layer: &str) -> bool {
    block.ends_with(&set_aside_name("", layer))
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
        let file: StateFile<Resource> = serde_json::from_slice(file)
            .map_err(|cause| format!("it is cut short or damaged at line {}", cause.line()))?;
        match file.version {
            Some(STATE_VERSION) => {
                Ok(Self { outputs: file.outputs, resources: file.resources.unwrap_or_default() })
            }
            Some(version) => Err(format!("it has version {version}, not {STATE_VERSION}")),
            None => Err("it is encrypted, or has no version".to_owned()),
        }
    }

    /// One state file with everything in `parts`. A data source that several of them read appears once.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Joined<'a> {
            version: u64,
            serial: u32,
            lineage: String,
            outputs: BTreeMap<&'a String, &'a OutputValue>,
            resources: Vec<&'a Resource>,
        }
        let mut file = Joined {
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

    /// The state without the resources and outputs of `blocks`.
    pub fn without(mut self, blocks: &BTreeSet<String>) -> Self {
        self.outputs.retain(|name, _| !blocks.contains(&format!("output.{name}")));
        self.resources.retain(|resource| !blocks.contains(&resource.block()));
        self
    }

    /// Moves the resources of one top-level block to another address, along with the references to them.
    pub fn rename(&mut self, old_block: &str, new_block: &str) {
        for resource in &mut self.resources {
            resource.rename(old_block, new_block);
        }
    }

    /// Drops the objects of `blocks` that `other` has too, and returns the blocks that lost any.
    pub fn forget_shared_objects(&mut self, blocks: &BTreeSet<String>, other: &Self) -> BTreeSet<String> {
        let mut affected = BTreeSet::new();
        if blocks.is_empty() {
            return affected;
        }
        let theirs: BTreeSet<_> = other
            .managed()
            .flat_map(|it| it.objects().into_iter().map(|object| it.identity(&object)))
            .collect();
        self.resources.retain_mut(|resource| {
            if !resource.is_managed() || !blocks.contains(&resource.block()) {
                return true;
            }
            let (twins, own): (Vec<_>, Vec<_>) =
                resource.objects().into_iter().partition(|it| theirs.contains(&resource.identity(it)));
            if twins.is_empty() {
                return true;
            }
            affected.insert(resource.block());
            resource.0.insert("instances".into(), raw(&own));
            !own.is_empty()
        });
        affected
    }

    /// The top-level block of each resource and output, with repeats.
    pub fn blocks(&self) -> impl Iterator<Item = String> {
        let outputs = self.outputs.keys().map(|name| format!("output.{name}"));
        self.resources.iter().map(Resource::block).chain(outputs)
    }

    /// The resources, without the data sources.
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

    fn state(resources: &str) -> State {
        State::parse(
            format!(r#"{{"version": 4, "serial": 1, "lineage": "a", "resources": [{resources}]}}"#)
                .as_bytes(),
        )
        .unwrap()
    }

    #[test]
    fn a_renamed_block_is_followed_by_what_refers_to_it() {
        let mut state = state(
            r#"{"mode": "managed", "type": "t", "name": "db", "instances": [{"attributes": {"n": 1.10000000000000000001}}]},
            {"module": "module.m[0]", "mode": "managed", "type": "t", "name": "db", "provider": "module.m.provider[\"x\"]",
             "instances": [{"dependencies": ["t.db", "t.db2", "module.m.t.a"]}]}"#,
        );
        state.rename("t.db", "t.old");
        state.rename("module.m", "module.n");
        assert_eq!(state.managed().map(Resource::address).collect::<Vec<_>>(), ["t.old", "module.n[0].t.db"]);
        let file = String::from_utf8(State::join([&state])).unwrap();
        for kept in [r#"["t.old","t.db2","module.n.t.a"]"#, "module.n.provider", "1.10000000000000000001"] {
            assert!(file.contains(kept), "{file}");
        }
    }

    #[test]
    fn only_the_very_same_objects_are_forgotten() {
        let resource = |kind: &str, attributes: &[&str]| {
            let objects: Vec<_> =
                attributes.iter().map(|it| format!(r#"{{"attributes": {{{it}}}}}"#)).collect();
            format!(
                r#"{{"mode": "managed", "type": "{kind}", "name": "x", "instances": [{}]}}"#,
                objects.join(",")
            )
        };
        let first = r#""id": "1""#;
        let second = r#""id": "2""#;
        let base = [resource("a", &[first]), resource("b", &[r#""n": 1"#]), resource("c", &[r#""n": 1"#])];
        let own = [
            resource("a", &[r#""id": "1", "size": 2"#, second]),
            resource("b", &[r#""n": 1"#]),
            resource("c", &[r#""n": 2"#]),
            resource("d", &[first]),
        ];
        let mut own = state(&own.join(","));
        let forgotten = own.forget_shared_objects(&own.managed_blocks(), &state(&base.join(",")));
        assert_eq!(Vec::from_iter(forgotten), ["a.x", "b.x"]);
        assert_eq!(Vec::from_iter(own.managed_blocks()), ["a.x", "c.x", "d.x"]);
        assert_eq!(Vec::from_iter(own.resources[0].ids()), [r#""2""#]);
    }

    #[test]
    fn a_split_and_a_join_keep_every_digit() {
        let big = "123456789012345678901234567890.000000000000000000001";
        let file = format!(
            r#"{{"version": 4, "serial": 1, "lineage": "a", "outputs": {{"base": {{"type": "number", "value": 1}}}}, "resources": [
              {{"module": "module.m[0]", "mode": "managed", "type": "t", "name": "base"}},
              {{"mode": "managed", "type": "t", "name": "own", "instances": [{{"attributes": {{"n": {big}}}}}]}}]}}"#
        );
        let bases = ["module.m", "output.base"].map(String::from).into();
        let own = State::parse(file.as_bytes()).unwrap().without(&bases);
        assert_eq!(own.blocks().collect::<Vec<_>>(), ["t.own"]);
        assert!(String::from_utf8(State::join([&own])).unwrap().contains(big));
    }
}
