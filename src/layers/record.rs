//! Defines the stored record of an instance, and loads and saves it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, Definitions, digest};
use super::state::State;
use super::variables::Variable;
use super::{Action, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::cloud::store::{Document, Version, user_name};

/// The directory of the records in the store.
pub(super) const INSTANCES: &str = "instances";

/// Everything that the store keeps of one instance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InstanceRecord {
    pub name: InstanceName,
    pub status: InstanceStatus,
    /// The instances that this one sits on directly.
    pub bases: Vec<InstanceName>,
    /// The fingerprint that each ancestor had at the last successful apply, by layer.
    pub applied_on: BTreeMap<String, String>,
    pub owner: String,
    /// The time of the spawn in RFC 3339, which `expires` uses too.
    pub created: String,
    pub expires: Option<String>,
    /// Whether the instance's resources get cost tags.
    pub tags: bool,
    /// The apply that is under way, or that ended without storing its state.
    pub attempt: Option<Attempt>,
    /// The values that the instance remembers for its next refresh or kill.
    pub variables: BTreeMap<String, Variable>,
    /// The sensitive variables that were given a value which is [not stored](super::sensitive). New in format 2.
    #[serde(default)]
    pub withheld: BTreeSet<String>,
    /// The instance's own resources and outputs, without those of its bases.
    pub state: State,
    /// The layer as it was at the last apply.
    pub definition: Definition,
    /// The version of the stored object, for a conditional write. `None` until the record is stored.
    #[serde(skip)]
    pub version: Option<Version>,
}

impl Document for InstanceRecord {
    const FORMAT: u32 = 2;
}

/// The condition of an instance: the outcome of its last apply, or the action under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InstanceStatus {
    Alive,
    Faulty,
    Spawning,
    Refreshing,
    Killing,
}

impl InstanceStatus {
    /// The status of an instance while `action` is applied to it.
    pub(super) fn during(action: Action) -> Self {
        match action {
            Action::Spawn => Self::Spawning,
            Action::Refresh => Self::Refreshing,
            Action::Kill => Self::Killing,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alive => "alive",
            Self::Faulty => "faulty",
            Self::Spawning => "spawning",
            Self::Refreshing => "refreshing",
            Self::Killing => "killing",
        }
    }
}

/// An apply whose final state has not been stored yet: enough to finish the job if its process dies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Attempt {
    /// The id of the session that runs the apply.
    pub session: String,
    pub host: String,
    /// The path of the joined state file, for messages only. Recovery finds the file by `session`.
    pub state_file: String,
    /// The blocks in that file that belong to the bases.
    pub base_blocks: BTreeSet<String>,
}

impl InstanceRecord {
    pub fn new(name: InstanceName, definition: Definition, bases: Vec<InstanceName>) -> Self {
        Self {
            name,
            status: InstanceStatus::Spawning,
            bases,
            applied_on: BTreeMap::new(),
            owner: user_name(),
            created: timestamp(SystemTime::now()),
            expires: None,
            tags: false,
            attempt: None,
            variables: BTreeMap::new(),
            withheld: BTreeSet::new(),
            state: State::default(),
            definition,
            version: None,
        }
    }

    /// A hash of all that the instances above can see of this one: its files, variables, resources and outputs.
    pub fn fingerprint(&self) -> String {
        let variables: Vec<_> = self.variables.iter().map(|(name, it)| (name, &it.value)).collect();
        let resources: Vec<_> = self.state.managed().collect();
        digest(&(self.definition.digest(), variables, resources, &self.state.outputs))
    }

    /// Every block that is this instance's, whether or not it has produced anything yet.
    pub fn blocks(&self) -> Result<BTreeSet<String>, Diagnostics> {
        let configs = self.definition.configs()?;
        Ok(configs.values().flat_map(|config| config.declared()).chain(self.state.blocks()).collect())
    }

    /// Whether the published definition of the layer differs from the one that the instance has.
    pub fn is_outdated(&self, published: &Definitions) -> bool {
        published.find(&self.name.layer).is_some_and(|it| it.digest() != self.definition.digest())
    }

    pub fn has_expired(&self) -> bool {
        let expiry = self.expires.as_deref().and_then(|time| humantime::parse_rfc3339(time).ok());
        expiry.is_some_and(|expiry| expiry <= SystemTime::now())
    }
}

pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The key of an instance's record in the store.
fn key(name: &InstanceName) -> String {
    format!("{INSTANCES}/{name}.json")
}

/// The instance whose record is stored under `key`.
pub(super) fn name_at(key: &str) -> Option<InstanceName> {
    InstanceName::parse(key.strip_prefix(INSTANCES)?.strip_prefix('/')?.strip_suffix(".json")?)
}

impl Layers<'_> {
    /// Loads the record of `name`, or returns `None` if there is no such instance.
    pub(super) fn find_record(&self, name: &InstanceName) -> Result<Option<InstanceRecord>> {
        let Some((record, version)) = self.store.load::<InstanceRecord>(&key(name))? else { return Ok(None) };
        // A copied record, or a file system that ignores case, would give one state two names and two locks.
        if record.name != *name || record.definition.name != name.layer {
            let found = &record.name;
            return Err(Diagnostic::error(format!("{}/{} is the record of {found}", self.store, key(name))));
        }
        Ok(Some(InstanceRecord { version: Some(version), ..record }))
    }

    /// Loads the record of `name`, which must exist.
    pub(super) fn record(&self, name: &InstanceName) -> Result<InstanceRecord> {
        self.find_record(name)?.ok_or_else(|| self.no_such_instance(name))
    }

    pub(super) fn no_such_instance(&self, name: &InstanceName) -> Diagnostic {
        Diagnostic::error(format!("there is no instance {name} in {}", self.store))
            .hint("`terrace layer list instances` shows those that exist")
    }

    /// Stores `record` unless someone else has written it since it was read.
    pub(super) fn save_record(&self, record: &mut InstanceRecord) -> Result<()> {
        let version = self.store.save(&key(&record.name), record, record.version.as_ref())?;
        let overtaken = || Diagnostic::error(format!("someone else changed {} meanwhile", record.name));
        record.version = Some(version.ok_or_else(overtaken)?);
        Ok(())
    }

    pub(super) fn delete_record(&self, name: &InstanceName) -> Result<()> {
        self.store.delete(&key(name))
    }
}
