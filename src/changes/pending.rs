//! How the deployments stand to the record of what has been applied.

use rayon::prelude::*;

use super::digest::{Contents, digests};
use super::record::{Attempt, Entry, Identity, Record};
use crate::deployments::{Dependencies, DeploymentId, Deployments};
use crate::diagnostic::Result;
use crate::generate::Plan;
use crate::git::Commit;
use crate::path::ProjectPath;
use crate::project::Project;
use crate::syntax::Name;
use crate::terragrunt::Reader;

pub(crate) struct Standing {
    pub record: Record,
    /// For each deployment.
    pub identities: Vec<Identity>,
    places: Vec<Option<usize>>,
}

impl Standing {
    pub fn new(all: &Deployments) -> Result<Self> {
        let (record, identities) = (Record::read(all.project)?, identities(all));
        Ok(Self { places: record.places(&identities), record, identities })
    }

    pub fn entry(&self, deployment: DeploymentId) -> Option<&Entry> {
        Some(&self.record.stacks[self.places[deployment]?])
    }

    /// The entries that no deployment has now.
    pub fn orphans(&self) -> Vec<&Entry> {
        let mut orphans: Vec<_> = self.record.stacks.iter().map(Some).collect();
        self.places.iter().flatten().for_each(|&place| orphans[place] = None);
        orphans.into_iter().flatten().collect()
    }

    /// Why each of `chosen`, whose digests are `digests`, is pending, if it is.
    pub fn pending(
        &self,
        all: &Deployments,
        chosen: &[DeploymentId],
        digests: &[String],
    ) -> Vec<Option<String>> {
        let graph = Dependencies::new(all, all.project.listed_files());
        let reason = |(&index, digest): (&DeploymentId, &String)| {
            let Some(entry) = self.entry(index) else { return Some("has never been applied".to_owned()) };
            let own = match entry.attempt {
                Attempt::Started => "was being applied, and has not reported its end",
                Attempt::Failed => "failed in its last apply",
                Attempt::Refused => "had another plan than the reviewed one",
                Attempt::Deferred => "was deferred",
                Attempt::Partial => "has been applied in part",
                Attempt::Applied if entry.digest.as_ref() != Some(digest) => {
                    return Some(format!("has other inputs than were applied at {}", entry.commit.short()));
                }
                Attempt::Applied => return self.stale_read(index, entry, all, &graph),
            };
            Some(own.to_owned())
        };
        chosen.par_iter().zip(digests).map(reason).collect()
    }

    fn stale_read(
        &self,
        reader: DeploymentId,
        entry: &Entry,
        all: &Deployments,
        graph: &Dependencies,
    ) -> Option<String> {
        graph.outputs_read_by(reader).into_iter().find_map(|(owner, used)| {
            let is_used = |name: &str| {
                used.as_ref().is_none_or(|used: &Vec<Name>| used.iter().any(|used| **used == *name))
            };
            let mut changed = self.entry(owner)?.outputs_changed_at.iter();
            let (name, _) = changed.find(|(name, turn)| **turn > entry.read_at && is_used(name))?;
            Some(format!("reads the output `{name}` of {}, which an apply has changed since", all[owner]))
        })
    }
}

fn identities(all: &Deployments) -> Vec<Identity> {
    // Generated code may be ignored by git, and not be there yet.
    let files = Plan::new(all.project, &ProjectPath::root()).overlay(all.project);
    let reader = Reader::new(&files);
    all.par_iter().map(|deployment| Identity::of(deployment, all.project, &reader)).collect()
}

/// Records `then`, the deployments of `commit`, as applied, and counts those that had no entry.
pub(crate) fn seed(project: &Project, then: &Deployments, commit: &Commit) -> Result<usize> {
    let (digests, _) = digests(then, &Vec::from_iter(then.ids()), Contents::of_commit(project, commit)?)?;
    let (identities, added) = (identities(then), std::cell::Cell::new(0));
    Record::update(project, &format!("Seed from {commit}"), commit, |record| {
        let (places, before) = (record.places(&identities), record.stacks.len());
        for ((identity, digest), _) in
            identities.iter().zip(&digests).zip(places).filter(|(_, place)| place.is_none())
        {
            // It has read no output that an apply in the record has changed.
            let entry = Entry::new(identity.clone(), commit.clone(), 0);
            record.stacks.push(Entry { attempt: Attempt::Applied, digest: Some(digest.clone()), ..entry });
        }
        added.set(record.stacks.len() - before);
    })?;
    Ok(added.get())
}
