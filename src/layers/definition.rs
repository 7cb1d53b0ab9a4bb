//! Defines what a layer is made of, in the form that is published and that each instance keeps a copy of.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use super::Layers;
use super::config_file::{Block, ConfigFile, is_config};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::cloud::store::Document;

/// The key of the published [`Definitions`] in the store.
pub(super) const DEFINITIONS: &str = "definitions/layers.json";

/// One layer with the content of all its files, so that it can be applied without a checkout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub name: String,
    /// The names of the layers that this one sits on directly.
    pub dependencies: Vec<String>,
    /// The directory of the layer's Terraform files, from the directory of `layerform.json`.
    pub dir: String,
    pub files: BTreeMap<FilePath, File>,
}

/// The content and mode of one file of a layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct File {
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub content: Vec<u8>,
    pub executable: bool,
}

/// A path from a layer's directory: any number of `../`, then plain names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct FilePath(String);

impl TryFrom<String> for FilePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['\\', '\0']);
        let has_drive = cfg!(windows) && path.contains(':');
        if path.trim_start_matches("../").split('/').all(plain) && !has_drive {
            return Ok(Self(path));
        }
        Err(format!("a layer cannot hold a file named {path:?}"))
    }
}

impl FilePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The directory, with its final slash; empty for the layer's own.
    pub(super) fn dir(&self) -> &str {
        &self.0[..self.0.rfind('/').map_or(0, |slash| slash + 1)]
    }

    pub(super) fn name(&self) -> &str {
        &self.0[self.dir().len()..]
    }

    /// Whether this is a Terraform file of the layer itself, rather than of a module.
    pub(super) fn is_root_config(&self) -> bool {
        self.dir().is_empty() && is_config(&self.0)
    }
}

impl Definition {
    /// A hash of the layer's dependencies and files.
    pub fn digest(&self) -> String {
        digest(&(&self.dependencies, &self.files))
    }

    /// The path of one of the layer's files from the directory of `layerform.json`.
    pub fn origin(&self, path: &FilePath) -> String {
        let mut names: Vec<&str> = self.dir.split('/').filter(|name| !name.is_empty()).collect();
        for name in path.0.split('/') {
            if name != ".." || names.pop_if(|last| *last != "..").is_none() {
                names.push(name);
            }
        }
        names.join("/")
    }

    /// How many directories above the layer's own its files reach.
    pub(super) fn reach(&self) -> usize {
        let levels = |path: &FilePath| path.0.split('/').take_while(|&name| name == "..").count();
        self.files.keys().map(levels).max().unwrap_or(0)
    }

    /// Parses the layer's own Terraform files, without those of its modules.
    pub(super) fn configs(&self) -> Result<BTreeMap<&FilePath, ConfigFile>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let configs = self.files.iter().filter(|(path, _)| path.is_root_config());
        let configs = configs
            .filter_map(|(path, file)| {
                Some((path, errors.keep(ConfigFile::parse(&self.origin(path), &file.content))?))
            })
            .collect();
        errors.or_ok(configs)
    }

    /// The addresses of the blocks whose objects belong to this layer: those that it declares, and those that its
    /// `moved` blocks lead from to a declared one.
    pub(super) fn claims(&self) -> Result<BTreeSet<String>, Diagnostics> {
        let configs = self.configs()?;
        let mut claims: BTreeSet<_> = configs.values().flat_map(ConfigFile::declared).collect();
        let mut moves: Vec<_> = configs.values().flat_map(|it| &it.blocks).filter_map(Block::moved).collect();
        while let Some(index) = moves.iter().position(|(_, to)| claims.contains(to)) {
            claims.insert(moves.swap_remove(index).0);
        }
        Ok(claims)
    }

    /// The directories of the local modules that came along, each with its final slash.
    pub(super) fn module_dirs(&self) -> BTreeSet<&str> {
        let configs = self.files.keys().filter(|path| is_config(path.name()));
        configs.map(FilePath::dir).filter(|dir| !dir.is_empty()).collect()
    }
}

/// A hash of `value` as JSON. It is stored, so it must stay the same between releases.
pub(super) fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("maps with string keys always serialize");
    Uuid::new_v5(&Uuid::NAMESPACE_OID, &json).simple().to_string()
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

/// Reads `null` as no bytes, which is how Go writes them.
pub(super) fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    BASE64_STANDARD.decode(text).map_err(serde::de::Error::custom)
}

/// Every published layer, each after its dependencies.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Definitions {
    pub layers: Vec<Definition>,
}

impl Document for Definitions {
    const FORMAT: u32 = 1;
}

impl Definitions {
    pub(super) fn find(&self, layer: &str) -> Option<&Definition> {
        self.layers.iter().find(|definition| definition.name == layer)
    }

    /// The published layer of this name, or an error that suggests a near one.
    pub(super) fn get(&self, layer: &str) -> Result<&Definition> {
        self.find(layer).ok_or_else(|| {
            Diagnostic::error(format!("no layer named `{layer}` is published"))
                .hint("`terrace layer configure` publishes the layers of layerform.json")
                .suggest(layer, self.layers.iter().map(|definition| &*definition.name))
        })
    }

    /// Every layer that `layer` depends on, directly or not, lowest first.
    pub(super) fn ancestors(&self, layer: &Definition) -> Vec<&Definition> {
        let mut wanted: BTreeSet<&String> = layer.dependencies.iter().collect();
        for definition in self.layers.iter().rev() {
            if wanted.contains(&definition.name) {
                wanted.extend(&definition.dependencies);
            }
        }
        self.layers.iter().filter(|definition| wanted.contains(&definition.name)).collect()
    }

    /// Puts each layer after its dependencies, or returns the names along a cycle. Unknown dependencies are ignored.
    ///
    /// Each round follows dependencies from the first remaining layer until it reaches one that waits for no other,
    /// and takes that one. Meeting a layer twice on the way shows a cycle.
    pub(super) fn ordered(mut layers: Vec<Definition>) -> Result<Self, Vec<String>> {
        let mut ordered = Vec::new();
        while !layers.is_empty() {
            let waits_for =
                |layer: &Definition| layers.iter().position(|other| layer.dependencies.contains(&other.name));
            let mut chain = vec![0];
            while let Some(next) = waits_for(&layers[chain[chain.len() - 1]]) {
                if let Some(start) = chain.iter().position(|&seen| seen == next) {
                    let cycle = chain[start..].iter().chain([&next]);
                    return Err(cycle.map(|&index| layers[index].name.clone()).collect());
                }
                chain.push(next);
            }
            ordered.push(layers.remove(chain[chain.len() - 1]));
        }
        Ok(Self { layers: ordered })
    }
}

impl Layers<'_> {
    /// The layers that are published in the store.
    pub fn definitions(&self) -> Result<Definitions> {
        Ok(self.store.load(DEFINITIONS)?.map(|(definitions, _)| definitions).unwrap_or_default())
    }
}

#[cfg(test)]
impl Definition {
    /// A layer in the directory of its own name.
    pub(super) fn of(name: &str, dependencies: &[&str], files: &[(&str, &str)]) -> Self {
        let file = |&(path, text): &(&str, &str)| {
            (path.to_owned().try_into().unwrap(), File { content: text.into(), executable: false })
        };
        Self {
            name: name.into(),
            dependencies: dependencies.iter().map(|&name| name.into()).collect(),
            dir: name.into(),
            files: files.iter().map(file).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_path_climbs_only_at_its_start() {
        let parse = |path: &str| serde_json::from_value::<FilePath>(path.into());
        assert!(parse("../../modules/a.tf").is_ok());
        for path in ["/etc/x", "a/../../x", "..", "../", "", "a//b", "./a"] {
            assert!(parse(path).is_err(), "{path}");
        }
    }

    #[test]
    fn any_graph_is_ordered_or_shown_to_have_a_cycle() {
        let mut rng = fastrand::Rng::with_seed(11);
        let names = ["a", "b", "c", "d", "e", "f"];
        for _ in 0..500 {
            let layers = names.map(|name| {
                let dependencies: Vec<_> = names.into_iter().filter(|_| rng.u8(..7) == 0).collect();
                Definition::of(name, &dependencies, &[])
            });
            match Definitions::ordered(layers.to_vec()) {
                Ok(Definitions { layers: ordered }) => {
                    assert_eq!(ordered.len(), names.len());
                    for (index, layer) in ordered.iter().enumerate() {
                        assert!(
                            ordered[index..].iter().all(|later| !layer.dependencies.contains(&later.name))
                        );
                    }
                }
                Err(cycle) => {
                    assert_eq!(cycle.first(), cycle.last());
                    for pair in cycle.windows(2) {
                        assert!(
                            layers.iter().any(|l| l.name == pair[0] && l.dependencies.contains(&pair[1]))
                        );
                    }
                }
            }
        }
    }
}
