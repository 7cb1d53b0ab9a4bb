//! Reads all instances of a store, and works out which sits on which.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::bases::AllBases;
use super::record::{INSTANCES, InstanceRecord, InstanceStatus, name_at};
use super::session::has_ended;
use super::{InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The records of a store's instances. Each names its bases, so together they form a graph.
pub(super) struct InstanceGraph {
    pub records: BTreeMap<InstanceName, InstanceRecord>,
}

impl InstanceGraph {
    /// Every instance that `name` sits on, directly or not.
    pub fn ancestors<'a>(&'a self, name: &'a InstanceName) -> BTreeSet<&'a InstanceName> {
        let mut found = BTreeSet::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let bases = self.records.get(name).into_iter().flat_map(|record| &record.bases);
            pending.extend(bases.filter(|&base| found.insert(base)));
        }
        found
    }

    /// Every instance, each after all that it sits on.
    pub fn bases_first(&self) -> Vec<&InstanceRecord> {
        let mut records: Vec<_> = self.records.values().collect();
        records.sort_by_cached_key(|record| self.ancestors(&record.name).len());
        records
    }

    /// The instances that sit on `base`, directly or not, topmost first.
    pub fn dependants(&self, base: &InstanceName) -> Vec<InstanceName> {
        let names = self.bases_first().into_iter().rev().map(|record| &record.name);
        names.filter(|name| self.ancestors(name).contains(base)).cloned().collect()
    }
}

/// A summary of an instance for listings. It has no state and no variables, so it holds no secret.
#[derive(Serialize)]
pub(crate) struct Instance {
    pub layer: String,
    pub id: String,
    /// The id of each direct base, by its layer.
    pub bases: BTreeMap<String, String>,
    pub status: InstanceStatus,
    /// The ancestors that have changed since this instance was last applied, as `layer/id`.
    pub behind: Vec<String>,
    /// Whether another definition has been published since.
    pub outdated: bool,
    pub owner: String,
    pub created: String,
    pub expires: Option<String>,
    /// A description of the command that holds the instance's exclusive lock.
    pub locked_by: Option<String>,
}

impl Layers<'_> {
    pub(super) fn instance_names(&self) -> Result<Vec<InstanceName>> {
        Ok(self.store.list(INSTANCES)?.iter().filter_map(|key| name_at(key)).collect())
    }

    /// The names of the instances of `layer`.
    pub(super) fn instances_of(&self, layer: &str) -> Result<Vec<InstanceName>> {
        Ok(self.instance_names()?.into_iter().filter(|name| name.layer == layer).collect())
    }

    /// The records that can be read, and an error for each of the others.
    pub(super) fn read_instance_graph(&self) -> Result<(InstanceGraph, Diagnostics)> {
        Ok(self.read_records(&self.instance_names()?))
    }

    /// The records of the instances that sit on `base`, lowest first, and an error for each record that might be one
    /// of them but cannot be read. `below` are the bases of `base`, whose layers need not be read.
    pub(super) fn readable_dependants(
        &self,
        base: &InstanceName,
        below: &AllBases,
    ) -> Result<(Vec<InstanceRecord>, Diagnostics)> {
        let mut names = self.instance_names()?;
        names.retain(|name| below.names().chain([base]).all(|lower| lower.layer != name.layer));
        let (mut graph, errors) = self.read_records(&names);
        let dependants = graph.dependants(base);
        Ok((dependants.iter().rev().filter_map(|name| graph.records.remove(name)).collect(), errors))
    }

    /// Reads the named records in parallel, and returns them with an error for each unreadable one.
    fn read_records(&self, names: &[InstanceName]) -> (InstanceGraph, Diagnostics) {
        let loaded: Vec<_> = names.par_iter().map(|name| self.find_record(name)).collect();
        let mut errors = Diagnostics::default();
        let records = loaded.into_iter().filter_map(|record| errors.keep(record).flatten());
        let records = records.map(|record| (record.name.clone(), record)).collect();
        (InstanceGraph { records }, errors)
    }

    /// The graph of all instances. Fails if any record cannot be read, since that one might be a dependant.
    pub(super) fn instance_graph(&self) -> Result<InstanceGraph, Diagnostics> {
        let (graph, errors) = self.read_instance_graph()?;
        errors.or_ok(graph)
    }

    /// The instances, bases first, and an error for each record that cannot be read.
    pub fn instances(&self) -> Result<(Vec<Instance>, Diagnostics), Diagnostic> {
        let (graph, errors) = self.read_instance_graph()?;
        let definitions = self.definitions()?;
        let holders = self.store.holders()?;
        let fingerprints: BTreeMap<_, _> =
            graph.records.iter().map(|(name, record)| (name, record.fingerprint())).collect();

        let describe = |record: &InstanceRecord| {
            let InstanceName { layer, id } = record.name.clone();
            let holder =
                holders.iter().find(|holder| holder.claim.exclusive.contains(&record.name.to_string()));
            let abandoned = record.attempt.is_some() && holder.is_none_or(has_ended);
            let changed = |base: &&InstanceName| {
                record.applied_on.get(&base.layer).is_some_and(|then| fingerprints.get(base) != Some(then))
            };
            Instance {
                bases: record.bases.iter().map(|base| (base.layer.clone(), base.id.clone())).collect(),
                status: if abandoned { InstanceStatus::Faulty } else { record.status },
                behind: graph
                    .ancestors(&record.name)
                    .into_iter()
                    .filter(changed)
                    .map(ToString::to_string)
                    .collect(),
                outdated: record.is_outdated(&definitions),
                owner: record.owner.clone(),
                created: record.created.clone(),
                expires: record.expires.clone(),
                locked_by: holder.map(ToString::to_string),
                layer,
                id,
            }
        };
        Ok((graph.bases_first().into_iter().map(describe).collect(), errors))
    }
}
