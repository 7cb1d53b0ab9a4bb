//! The stored form of an instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, Definitions, digest};
use super::state::State;
use super::variables::Variable;
use super::{Action, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::cloud::store::{Document, Version};

pub(super) const INSTANCES: &str = "instances";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub name: InstanceName,
    pub status: Status,
    /// The instances that this one sits on directly.
    pub bases: Vec<InstanceName>,
    /// The fingerprint that each ancestor had at the last successful apply, by layer.
    pub applied_on: BTreeMap<String, String>,
    pub owner: String,
    /// RFC 3339, like `expires`.
    pub created: String,
    pub expires: Option<String>,
    pub tags: bool,
    pub attempt: Option<Attempt>,
    pub variables: BTreeMap<String, Variable>,
    /// The sensitive variables that were given a value which is [not stored](super::sensitive). New in format 2.
    #[serde(default)]
    pub withheld: BTreeSet<String>,
    /// Only the instance's own resources and outputs.
    pub state: State,
    pub definition: Definition,
    /// `None` until the record is stored.
    #[serde(skip)]
    pub version: Option<Version>,
}

impl Document for Record {
    const FORMAT: u32 = 2;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Alive,
    Faulty,
    Spawning,
    Refreshing,
    Killing,
}

impl Status {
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
    pub session: String,
    pub host: String,
    /// For people to read. Recovery finds the file by `session`.
    pub state_file: String,
    /// What to leave out of that file.
    pub base_blocks: BTreeSet<String>,
}

impl Record {
    pub fn new(name: InstanceName, definition: Definition, bases: Vec<InstanceName>) -> Self {
        Self {
            name,
            status: Status::Spawning,
            bases,
            applied_on: BTreeMap::new(),
            owner: crate::cloud::store::user_name(),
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

    /// Changes with anything that the instances above this one can see of it.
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

fn key(name: &InstanceName) -> String {
    format!("{INSTANCES}/{name}.json")
}

/// The instance whose record is stored under `key`.
pub(super) fn name_at(key: &str) -> Option<InstanceName> {
    InstanceName::parse(key.strip_prefix(INSTANCES)?.strip_prefix('/')?.strip_suffix(".json")?)
}

impl Layers<'_> {
    pub(super) fn find_record(&self, name: &InstanceName) -> Result<Option<Record>> {
        let Some((record, version)) = self.store.load::<Record>(&key(name))? else { return Ok(None) };
        // A copied record, or a file system that ignores case, would give one state two names and two locks.
        if record.name != *name || record.definition.name != name.layer {
            let found = &record.name;
            return Err(Diagnostic::error(format!("{}/{} is the record of {found}", self.store, key(name))));
        }
        Ok(Some(Record { version: Some(version), ..record }))
    }

    pub(super) fn record(&self, name: &InstanceName) -> Result<Record> {
        self.find_record(name)?.ok_or_else(|| self.no_such_instance(name))
    }

    pub(super) fn no_such_instance(&self, name: &InstanceName) -> Diagnostic {
        Diagnostic::error(format!("there is no instance {name} in {}", self.store))
            .hint("`terrace layer list instances` shows those that exist")
    }

    /// Stores `record` unless someone else has written it since it was read.
    pub(super) fn save_record(&self, record: &mut Record) -> Result<()> {
        let version = self.store.save(&key(&record.name), record, record.version.as_ref())?;
        let overtaken = || Diagnostic::error(format!("someone else changed {} meanwhile", record.name));
        record.version = Some(version.ok_or_else(overtaken)?);
        Ok(())
    }

    pub(super) fn delete_record(&self, name: &InstanceName) -> Result<()> {
        self.store.delete(&key(name))
    }
}
