//! Matches a project's deployments with the record's entries, to tell which are pending. It also seeds and forgets
//! entries.

use std::cell::Cell;
use std::ffi::OsString;

use parking_lot::{Mutex, MutexGuard};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::record::{Attempt, Entry, Identity, RecordStore, Update, Variant, WhenOffline, find_entries};
use super::{Analysis, Contents, OtherInputsReader, digests};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments, EnvMode};
use crate::analysis::terraform::Invocation;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::Commit;

/// The record as it was when the command began, matched with the project's deployments.
pub(crate) struct RecordStatus {
    store: Mutex<RecordStore>,
    /// The identity of each deployment, by its id.
    pub identities: Vec<Identity>,
    /// The entry of each deployment, by its id.
    entries: Vec<Option<Entry>>,
    /// The entries that belong to no deployment, sorted by key.
    unclaimed: Vec<Entry>,
}

impl RecordStatus {
    pub fn new(analysis: &Analysis, all: &Deployments, store: RecordStore) -> Result<Self, Diagnostics> {
        let identities = identities(analysis, all)?;
        let stored: Vec<&Entry> = store.record().entries().collect();
        let positions = find_entries(&stored, &identities);
        let entries = positions.iter().map(|position| position.map(|it| stored[it].clone())).collect();
        let taken: FxHashSet<usize> = positions.into_iter().flatten().collect();
        let free = stored.iter().enumerate().filter(|(position, _)| !taken.contains(position));
        let mut unclaimed: Vec<Entry> = free.map(|(_, &entry)| entry.clone()).collect();
        unclaimed.sort_by_cached_key(|entry| entry.identity.key());
        Ok(Self { store: Mutex::new(store), identities, entries, unclaimed })
    }

    /// Locks the store, to write to the record or to read its latest content.
    pub fn store(&self) -> MutexGuard<'_, RecordStore> {
        self.store.lock()
    }

    /// The entry that `deployment` had when the command began.
    pub fn entry(&self, deployment: DeploymentId) -> Option<&Entry> {
        self.entries[deployment].as_ref()
    }

    /// The entries that belong to no deployment: those of removed ones, and those of other variants.
    pub fn unclaimed(&self) -> &[Entry] {
        &self.unclaimed
    }

    /// The entries of deployments that the project does not have, in any variant.
    pub fn orphans(&self) -> Vec<&Entry> {
        let paths: FxHashSet<_> = self.identities.iter().map(|it| (&it.stack, &it.deployment)).collect();
        let ids: FxHashSet<_> = self.identities.iter().map(|it| (&it.id, &it.deployment)).collect();
        let exists = |it: &Identity| {
            paths.contains(&(&it.stack, &it.deployment))
                || (it.id.is_some() && ids.contains(&(&it.id, &it.deployment)))
        };
        self.unclaimed.iter().filter(|entry| !exists(&entry.identity)).collect()
    }

    /// For each of `chosen`, why it is pending, or `None` if it is not. The words follow "stack".
    ///
    /// `digests` has the present digest of each of `chosen`.
    pub fn pending(
        &self,
        analysis: &Analysis,
        all: &Deployments,
        chosen: &[DeploymentId],
        digests: &[String],
        other_inputs: &OtherInputsReader,
    ) -> Vec<Option<String>> {
        // Reading the dependencies uses the thread pool, so it must not start on one of its threads.
        analysis.dependencies(all);
        let reason = |(&id, digest): (&DeploymentId, &String)| {
            let Some(entry) = self.entry(id) else { return Some("has never been applied".to_owned()) };
            let reason = match entry.attempt {
                _ if entry.unsaved_serial.is_some() => "has a state that its last apply could not save",
                Attempt::Started => "was being applied, and has not reported its end",
                Attempt::Failed => "failed in its last apply",
                Attempt::Refused => "had another plan than the reviewed one",
                Attempt::Deferred => "was deferred",
                Attempt::Partial => "has been applied in part",
                Attempt::Unconfirmed => "may have had an apply that the record has missed",
                Attempt::Applied if entry.digest.as_ref() != Some(digest) => {
                    return Some(format!("has other inputs than were applied at {}", entry.commit.short()));
                }
                Attempt::Applied => {
                    let applied = entry.other_inputs.as_ref();
                    let difference = applied.and_then(|applied| other_inputs.difference(&all[id], applied));
                    return difference.or_else(|| self.stale_read(analysis, all, id, entry));
                }
            };
            Some(reason.to_owned())
        };
        chosen.par_iter().zip(digests).map(reason).collect()
    }

    /// Why the deployment `id` is pending, if it uses an output that has changed since its `entry` read it.
    fn stale_read(
        &self,
        analysis: &Analysis,
        all: &Deployments,
        id: DeploymentId,
        entry: &Entry,
    ) -> Option<String> {
        analysis.dependencies(all).outputs_read_by(id).into_iter().find_map(|(owner, used)| {
            let is_used =
                |name: &str| used.as_ref().is_none_or(|used| used.iter().any(|used| **used == *name));
            let mut changed = self.entry(owner)?.outputs_changed_at.iter();
            let (name, _) =
                changed.find(|(name, changed_at)| **changed_at > entry.read_at && is_used(name))?;
            Some(format!("reads the output `{name}` of {}, which an apply has changed since", all[owner]))
        })
    }
}

/// The identity of each deployment, in the environment that this process has.
pub(crate) fn identities(analysis: &Analysis, all: &Deployments) -> Result<Vec<Identity>, Diagnostics> {
    let affects_state = |name: OsString| name.to_str().is_some_and(Invocation::uses_env_variable);
    let sets_variables = all.project.directories().iter().any(|it| it.run_env().next().is_some());
    let may_vary = sets_variables || std::env::vars_os().any(|(name, _)| affects_state(name));
    let present = if may_vary { Some(Deployments::new(all.project, EnvMode::Present)?) } else { None };
    let identity = |deployment: &Deployment| {
        let dir = &deployment.stack.dir;
        let configured = analysis.state_location(deployment);
        let state = configured.state();
        let is_own_file = state.local_file().is_some_and(|file| file.is_within(dir));
        let mut variant = Variant::default();
        if let Some(present) = &present {
            let actual = analysis.state_location(&present[deployment.id]);
            if actual.workspace != configured.workspace {
                variant.workspace =
                    actual.workspace.map(|name| name.to_string()).filter(|name| name != "default");
            }
            variant.backend = (actual.location != configured.location).then(|| actual.location.to_string());
        }
        Identity {
            stack: dir.to_string(),
            deployment: deployment.name().map(str::to_owned),
            id: deployment.stack.id().map(str::to_ascii_lowercase),
            state: (state.is_known() && !is_own_file).then(|| state.to_string()),
            workspace: configured.workspace.map(|name| name.to_string()).filter(|name| name != "default"),
            variant,
        }
    };
    Ok(all.par_iter().map(identity).collect())
}

/// Records `all`, the deployments of `commit`, as applied, and counts those that had no entry.
pub(crate) fn seed(
    store: &mut RecordStore,
    analysis: &Analysis,
    all: &Deployments,
    commit: &Commit,
) -> Result<usize, Diagnostics> {
    let contents = Contents::of_commit(analysis, commit)?;
    let (digests, _) = digests(analysis, all, &Vec::from_iter(all.ids()), &contents)?;
    let identities = identities(analysis, all)?;
    let added = Cell::new(0);
    store.update(&Update {
        subject: &format!("Seed from {commit}"),
        events: &[],
        kept: std::slice::from_ref(commit),
        when_offline: WhenOffline::GiveUp,
        change: &|record| {
            let positions = find_entries(&record.entries().collect::<Vec<_>>(), &identities);
            added.set(positions.iter().filter(|position| position.is_none()).count());
            for ((identity, digest), position) in identities.iter().zip(&digests).zip(positions) {
                if position.is_none() {
                    let entry = Entry::new(identity.clone(), commit.clone());
                    record.insert(Entry { attempt: Attempt::Applied, digest: Some(digest.clone()), ..entry });
                }
            }
        },
    })?;
    Ok(added.get())
}

/// Drops the entries with these `names`, each that of a stack or of one deployment, and returns how many there were.
pub(crate) fn forget(store: &mut RecordStore, names: &[String]) -> Result<usize> {
    let is_named_by =
        |name: &String, entry: &Entry| *name == entry.identity.stack || *name == entry.identity.name();
    if let Some(name) =
        names.iter().find(|name| !store.record().entries().any(|entry| is_named_by(name, entry)))
    {
        let error = Diagnostic::error(format!("the record has no entry for {name}"));
        return Err(error.hint("`terrace status` shows what it has"));
    }
    let named = store.record().entries().filter(|entry| names.iter().any(|name| is_named_by(name, entry)));
    let keys: Vec<String> = named.map(|entry| entry.identity.key()).collect();
    store.update(&Update {
        subject: &format!("Forget {}", names.join(", ")),
        events: &[],
        kept: &[],
        when_offline: WhenOffline::GiveUp,
        change: &|record| {
            for key in &keys {
                record.remove(key);
            }
        },
    })?;
    Ok(keys.len())
}
