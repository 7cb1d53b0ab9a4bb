//! Implements `import`, which reads a store that Layerform wrote.
//!
//! There each instance holds a copy of its bases' state, and neither its files nor its variables.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::apply::applied_on;
use super::bases::{AllBases, BaseChoices};
use super::configure::check_blocks;
use super::definition::{DEFINITIONS, Definition, Definitions, File, from_base64};
use super::name::list;
use super::record::{InstanceRecord, InstanceStatus};
use super::session::claim;
use super::state::State;
use super::{Event, InstanceName, Layers, parse_name, sources, tags};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::clean;

/// The content of `layerform.definitions.json`.
#[derive(Deserialize)]
struct LayerformDefinitions {
    layers: Option<Vec<LayerformLayer>>,
}

#[derive(Deserialize)]
struct LayerformLayer {
    name: String,
    sha: Option<String>,
    files: Option<Vec<LayerformFile>>,
    dependencies: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct LayerformFile {
    path: String,
    #[serde(deserialize_with = "from_base64")]
    content: Vec<u8>,
}

/// The content of `layerform.lfstate`.
#[derive(Deserialize)]
struct LayerformInstances {
    /// The key is required, so that a file of an unknown shape is not taken for an empty one.
    #[serde(alias = "states", deserialize_with = "Option::deserialize")]
    instances: Option<Vec<LayerformInstance>>,
}

/// One instance in `layerform.lfstate`. The aliases are the keys of Layerform's first format.
#[derive(Deserialize)]
struct LayerformInstance {
    #[serde(rename = "definitionName", alias = "layerName")]
    layer: String,
    #[serde(rename = "instanceName", alias = "stateName")]
    id: String,
    #[serde(rename = "definitionSHA", alias = "layerSHA")]
    sha: Option<String>,
    #[serde(
        rename = "dependenciesInstance",
        alias = "dependenciesState",
        deserialize_with = "Option::deserialize"
    )]
    bases: Option<BTreeMap<String, String>>,
    #[serde(rename = "bytes", deserialize_with = "from_base64")]
    state: Vec<u8>,
    status: Option<String>,
}

/// One entry of `layerform.env`.
#[derive(Deserialize)]
struct LayerformVariable {
    name: String,
    value: String,
}

impl Layers<'_> {
    /// Copies the layers, instances and environment of the store in `dir`, which is only read.
    /// Whatever this store has already is kept, so an import can be repeated.
    pub fn import(&self, dir: &Path) -> Result<(), Diagnostics> {
        let dir = clean(&self.working_dir.join(dir));
        let layers =
            read::<LayerformDefinitions>(&dir, "layerform.definitions.json")?.and_then(|it| it.layers);
        let layers = layers.ok_or_else(|| {
            Diagnostic::error(format!("{} is not a Layerform store", dir.display()))
                .note("it has no layerform.definitions.json with layers in it")
        })?;
        let instances = read::<LayerformInstances>(&dir, "layerform.lfstate")?.and_then(|it| it.instances);
        let environment = read::<Option<Vec<LayerformVariable>>>(&dir, "layerform.env")?.flatten();

        let definitions = layers.iter().map(|layer| convert_layer(layer, &dir)).collect::<Result<_, _>>()?;
        let definitions = Definitions::ordered(definitions).map_err(|names| {
            Diagnostic::error(format!("layers depend on each other: {}", names.join(" -> ")))
        })?;
        let records = self.convert_instances(instances.unwrap_or_default(), &layers, &definitions)?;

        let names: Vec<_> = records.iter().map(|record| record.name.clone()).collect();
        let _session = self.lock("import".into(), || Ok((claim(&names, []), ())))?;
        let fresh = self.not_yet_stored(records)?;
        self.publish_missing(&definitions)?;
        let known = self.environment()?;
        for variable in environment.into_iter().flatten().filter(|it| !known.contains_key(&it.name)) {
            if let Err(error) = self.set_env(&variable.name, &variable.value) {
                self.warn(error);
            }
        }
        for mut record in fresh {
            self.save_record(&mut record)?;
            self.user.notify(Event::Imported(&record.name));
        }
        Ok(())
    }

    /// Converts `instances` to terrace's records, lowest first.
    fn convert_instances(
        &self,
        mut instances: Vec<LayerformInstance>,
        layers: &[LayerformLayer],
        definitions: &Definitions,
    ) -> Result<Vec<InstanceRecord>, Diagnostics> {
        instances.sort_by_key(|instance| definitions.layers.iter().position(|it| it.name == instance.layer));
        let mut records: Vec<InstanceRecord> = Vec::new();
        for stored in instances {
            let name = InstanceName::new(&stored.layer, &parse_name(&stored.id).map_err(Diagnostic::error)?);
            let refuse = |cause: &str| Diagnostic::error(format!("cannot import {name}: {cause}"));
            let lookup =
                |name: &InstanceName| Ok(records.iter().find(|record| record.name == *name).cloned());
            if lookup(&name)?.is_some() {
                return Err(refuse("it is stored twice").into());
            }
            let definition =
                definitions.find(&name.layer).ok_or_else(|| refuse("its layer is not defined"))?;
            let chosen: Vec<_> =
                stored.bases.iter().flatten().map(|(layer, id)| InstanceName::new(layer, id)).collect();
            let bases = BaseChoices { definitions, chosen: &chosen }.bases(definition, &[]);
            let ancestors = AllBases::below(&name, &bases, None, &lookup)?.existing;
            let joined = match &*stored.state {
                [] => State::default(),
                file => State::parse(file)
                    .map_err(|cause| refuse(&format!("its state is unusable, as {cause}")))?,
            };
            if layers.iter().any(|layer| layer.name == name.layer && layer.sha != stored.sha) {
                let warning = Diagnostic::warning(format!(
                    "{name} was applied with files that Layerform no longer has"
                ));
                self.warn(warning.hint(format!("it gets the current ones; run {}", name.command("refresh"))));
            }

            let mut record = InstanceRecord::new(name.clone(), definition.clone(), bases);
            record.state = self.own_part(&name, joined, &ancestors)?;
            record.tags =
                serde_json::to_string(&record.state).is_ok_and(|json| json.contains(tags::LAYER_TAG));
            record.applied_on = applied_on(&ancestors);
            let is_alive = matches!(stored.status.as_deref(), None | Some("" | "alive"));
            record.status = if is_alive { InstanceStatus::Alive } else { InstanceStatus::Faulty };
            records.push(record);
        }
        Ok(records)
    }

    /// The state `joined` without its copies of base resources. Warns of copies that the base itself does not have.
    fn own_part(
        &self,
        name: &InstanceName,
        joined: State,
        ancestors: &[InstanceRecord],
    ) -> Result<State, Diagnostics> {
        let mut base_blocks = BTreeSet::new();
        for base in ancestors {
            base_blocks.extend(base.blocks()?);
        }
        let originals = ancestors.iter().flat_map(|base| base.state.managed());
        let originals: BTreeMap<_, _> =
            originals.map(|resource| (resource.address(), resource.ids())).collect();
        let copies = joined.managed().filter(|resource| base_blocks.contains(&resource.block()));
        let strays =
            copies.filter(|copy| originals.get(&copy.address()).is_none_or(|ids| !copy.ids().is_subset(ids)));
        let strays = list(strays.map(|resource| resource.address()));
        if !strays.is_empty() {
            let warning = Diagnostic::warning(format!("{name} disagrees with its bases about {strays}"));
            self.warn(
                warning.note("the bases' version is kept; if the other still exists, nothing manages it"),
            );
        }
        Ok(joined.without(&base_blocks))
    }

    /// Leaves out the records that an earlier import stored, and refuses a name that means something else here.
    fn not_yet_stored(&self, records: Vec<InstanceRecord>) -> Result<Vec<InstanceRecord>> {
        let mut fresh = Vec::new();
        for record in records {
            match self.find_record(&record.name)? {
                None => fresh.push(record),
                Some(stored) if stored.fingerprint() == record.fingerprint() => {}
                Some(_) => {
                    return Err(Diagnostic::error(format!(
                        "{} already has another {}",
                        self.store, record.name
                    ))
                    .hint("nothing was imported; use an empty store"));
                }
            }
        }
        Ok(fresh)
    }

    /// Publishes the imported layers whose names the store does not have yet.
    fn publish_missing(&self, imported: &Definitions) -> Result<()> {
        self.store.update(DEFINITIONS, |published: &mut Definitions| {
            let missing: Vec<_> =
                imported.layers.iter().filter(|it| published.find(&it.name).is_none()).collect();
            published.layers.extend(missing.iter().copied().cloned());
            !missing.is_empty()
        })
    }
}

/// Converts a layer whose file paths are relative to `base`.
fn convert_layer(layer: &LayerformLayer, base: &Path) -> Result<Definition, Diagnostics> {
    let name = parse_name(&layer.name).map_err(Diagnostic::error)?;
    let files = layer.files.iter().flatten().map(|LayerformFile { path, content }| {
        (clean(&base.join(path)), File { content: content.clone(), executable: content.starts_with(b"#!") })
    });
    let files = files.collect();
    let dir = sources::own_dir(&name, &files, base)?;
    let definition =
        sources::define(&name, layer.dependencies.clone().unwrap_or_default(), files, &dir, base)?;
    check_blocks(&definition).map(|()| definition)
}

/// Parses the JSON file `name` in `dir`, or returns `None` if it is missing. An error never quotes the file.
fn read<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Option<T>> {
    let path = dir.join(name);
    let bytes = match std::fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|cause| Diagnostic::io("read", path.display(), &cause))?,
    };
    serde_json::from_slice(&bytes).map(Some).map_err(|cause| {
        // Other messages of serde quote a value, which may be a secret.
        let message = cause.to_string();
        let problem = message
            .split(" at line ")
            .next()
            .filter(|it| it.starts_with("missing field") || !cause.is_data());
        let problem = problem.unwrap_or("unexpected value");
        Diagnostic::error(format!("{}:{}:{}: {problem}", path.display(), cause.line(), cause.column()))
    })
}
