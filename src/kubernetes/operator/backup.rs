//! Summarizes a workspace's state, backs it up, and restores it when it is missing.
//!
//! Backups are `v1/NAMESPACE/WORKSPACE/NUMBER-DIGEST.tfstate.gz`. The number counts backups, not serials,
//! since `state push -force` can lower a serial. None is ever overwritten or deleted.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use super::WorkspacePass;
use super::bucket::Bucket;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::hash::sha256_hex;
use crate::cloud::store::Store;
use crate::kubernetes::api::OrCannot;
use crate::kubernetes::resources::{Backup, BackupSummary, StateSummary, Workspace};
use crate::kubernetes::state::{self, StoredState};

/// Room for the UUID that Terraform writes. A run could write any text there.
const LONGEST_LINEAGE: usize = 64;

/// The degree to which a pass has to be sure of a state's backup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BackupAssurance {
    /// The bucket had it a few minutes ago.
    Recent,
    /// The bucket has it now, since a run is about to change the state or list the backups.
    Confirmed,
    /// It is the bucket's newest, which a new workspace gets, since the state is about to be deleted.
    Newest,
}

impl WorkspacePass<'_> {
    /// The bucket and this workspace's directory in it, or `None` if the workspace has no backups.
    fn backups_for(&self, workspace: &Workspace) -> Option<(&Arc<Bucket>, String)> {
        let backups = self.operator.backups.as_ref().filter(|_| !workspace.spec.ephemeral)?;
        Some((backups, format!("v1/{}/{}", self.namespace, self.name)))
    }

    /// Like [`Self::backups_for`], with an error that says why there are none.
    pub(super) fn require_backups(&self, workspace: &Workspace) -> Result<(&Arc<Bucket>, String)> {
        self.backups_for(workspace).ok_or_else(|| {
            Diagnostic::error(if workspace.spec.ephemeral {
                "the workspace is ephemeral, so it has no backups"
            } else {
                "the operator keeps no backups; install it with `--s3-bucket` or `--gcs-bucket`"
            })
        })
    }

    /// Restores a missing state, summarizes it in the status, and returns the latest, which may be a rescued one.
    /// `is_unfinished` says that the state is half written.
    pub(super) async fn load_state(
        &self,
        workspace: &mut Workspace,
        mut secrets: Vec<Secret>,
        is_unfinished: bool,
    ) -> Result<Option<StoredState>> {
        if is_unfinished {
            return Ok(keep_summary(workspace, self.name, &secrets));
        }
        let missing =
            StoredState::current(self.name, &secrets).is_none() && StoredState::rescued(&secrets).is_none();
        if missing && (!workspace.status.ready || workspace.status.state.is_some()) {
            secrets = self.restore(workspace).await?;
        }
        let current = StoredState::current(self.name, &secrets);
        let rescued = StoredState::rescued(&secrets);
        let had_resources = workspace.status.state.as_ref().is_some_and(|state| state.resources != Some(0));
        if current.is_none() && rescued.is_none() && had_resources {
            return Err(Diagnostic::error(format!(
                "the Secret {} is gone, with no backup; put it back, or delete the workspace with `--force`",
                state::secret_name(self.name)
            )));
        }
        workspace.status.state = current.as_ref().map(|current| state::summarize_gzipped(&current.gzipped));
        let guarded = workspace.spec.privileged_commands.iter().any(|command| command == "output");
        if let Some(state) = workspace.status.state.as_mut().filter(|_| guarded) {
            state.outputs.clear();
        }
        workspace.status.rescued =
            rescued.as_ref().map(|rescued| rescued.secrets.clone()).unwrap_or_default();
        Ok(rescued.or(current))
    }

    /// Restores the newest undamaged backup, if there is one, and returns the Secrets that it made.
    async fn restore(&self, workspace: &Workspace) -> Result<Vec<Secret>> {
        let Some((backups, directory)) = self.backups_for(workspace) else { return Ok(Vec::new()) };
        let found = backups.call(move |store| read_latest(store, &directory)).await??;
        let Some((key, gzipped)) = found else { return Ok(Vec::new()) };
        let secrets = self.create_secrets(&gzipped).await?;
        self.log(format!("restored {key}"));
        Ok(secrets)
    }

    /// Creates the Secrets for a state. One that a single Secret cannot hold comes back as a rescued state.
    pub(super) async fn create_secrets(&self, gzipped: &[u8]) -> Result<Vec<Secret>> {
        let secrets = if gzipped.len() <= state::SECRET_SIZE {
            vec![state::state_secret(self.name, gzipped)]
        } else {
            state::rescue_secrets(self.name, gzipped)
        };
        for secret in &secrets {
            self.api().create(&PostParams::default(), secret).await.or_cannot("restore the state")?;
        }
        Ok(secrets)
    }

    /// Makes sure that the bucket has the `latest` state. The status only says what some bucket once had, so it is not
    /// trusted for long.
    pub(super) async fn back_up(
        &self,
        workspace: &mut Workspace,
        latest: Option<StoredState>,
        need: BackupAssurance,
    ) -> Result<()> {
        let Some((bucket, directory)) = self.backups_for(workspace) else {
            workspace.status.backup = None;
            return Ok(());
        };
        let Some(latest) = latest else {
            // There is nothing to lose yet, but the user of a first run should hear of a bucket that fails.
            if need == BackupAssurance::Confirmed {
                let listed = bucket.call(move |store| store.list(&directory)).await;
                listed
                    .map_err(|error| Diagnostic::error(format!("new states are not backed up: {error}")))?;
            }
            return Ok(());
        };
        let digest = sha256_hex(&latest.gzipped);
        let known =
            workspace.status.backup.clone().filter(|backup| backup.digest == digest).map(|backup| backup.key);
        if need == BackupAssurance::Recent
            && known.as_ref().is_some_and(|key| bucket.has_recently_had(&directory, key))
        {
            return Ok(());
        }
        let subject = if known.is_some() { "new states are" } else { "the state is" };
        let to_confirm = known.clone().filter(|_| need != BackupAssurance::Newest);
        let backup_dir = directory.clone();
        let saved = bucket.call(move |store| match to_confirm {
            Some(key) if holds(store, &key, &latest.gzipped)? => Ok(key),
            _ => append(store, &backup_dir, &latest.gzipped),
        });
        let saved = saved.await;
        bucket.note(&directory, saved.as_ref().ok());
        let key = saved.map_err(|error| Diagnostic::error(format!("{subject} not backed up: {error}")))?;
        if known.as_ref() != Some(&key) {
            self.log(format!("backed up as {key}"));
        }
        workspace.status.backup = Some(Backup { key, digest });
        Ok(())
    }

    /// Lifts the block that rescued states put on the workspace. Their Secrets stay until it is deleted.
    pub(super) async fn resolve_rescues(&self) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"labels": {state::RESCUE_LABEL: "resolved"}}}));
        for secret in self.secrets().await?.iter().filter(|secret| state::is_pending_rescue(secret)) {
            let patched =
                self.api::<Secret>().patch(&secret.name_any(), &PatchParams::default(), &patch).await;
            patched.or_cannot("mark a rescued state as pushed")?;
        }
        Ok(())
    }
}

/// Stands in for loading a half-written state, which is neither summarized, backed up nor restored. Returns any
/// rescued state.
fn keep_summary(workspace: &mut Workspace, name: &str, secrets: &[Secret]) -> Option<StoredState> {
    // A first write may hold resources, unless it is only the empty Secret that `init` begins with.
    if !workspace.may_track_resources() && StoredState::current(name, secrets).is_some() {
        workspace.status.state = Some(StateSummary::default());
    }
    let rescued = StoredState::rescued(secrets);
    workspace.status.rescued = rescued.as_ref().map(|rescued| rescued.secrets.clone()).unwrap_or_default();
    rescued
}

/// The number of the backup at `key`, or `None` if that is no backup directly in `directory`.
pub(super) fn number_of(directory: &str, key: &str) -> Option<u64> {
    key.strip_prefix(directory)?.strip_prefix('/')?.split_once('-')?.0.parse().ok()
}

/// The number and the key of each backup, the last one first.
fn newest_first(store: &Store, directory: &str) -> Result<Vec<(u64, String)>> {
    let mut backups: Vec<_> = store
        .list(directory)?
        .into_iter()
        .filter_map(|key| Some((number_of(directory, &key)?, key)))
        .collect();
    backups.sort_by(|a, b| b.cmp(a));
    Ok(backups)
}

/// Summarizes the newest `limit` backups whose number is at most `newest`.
pub(super) fn describe(
    store: &Store,
    directory: &str,
    limit: usize,
    newest: u64,
) -> Result<Vec<BackupSummary>> {
    let mut summaries = Vec::new();
    for (number, key) in newest_first(store, directory)?.into_iter().filter(|it| it.0 <= newest).take(limit) {
        let Some(object) = store.get(&key)? else { continue };
        let history = state::history(&object.bytes);
        let lineage = history.as_ref().map_or("", |history| &history.lineage);
        summaries.push(BackupSummary {
            number,
            key,
            time: object.modified.and_then(|time| time.try_into().ok()).map(Time),
            current: false,
            damaged: history.is_none(),
            serial: history.as_ref().map_or(0, |history| history.serial),
            lineage: lineage.chars().take(LONGEST_LINEAGE).collect(),
            resources: state::summarize_gzipped(&object.bytes).resources,
        });
    }
    Ok(summaries)
}

/// The key and the content of a backup, if there is any.
type Latest = Option<(String, Vec<u8>)>;

/// Reads the newest backup that is a complete state. The outer error is the store's.
fn read_latest(store: &Store, directory: &str) -> Result<Result<Latest>> {
    let backups = newest_first(store, directory)?;
    for (_, key) in &backups {
        let Some(object) = store.get(key)? else {
            return Ok(Err(Diagnostic::error(format!("the backup {key} has vanished"))));
        };
        if state::is_complete(&object.bytes) {
            return Ok(Ok(Some((key.clone(), object.bytes))));
        }
    }
    if backups.is_empty() {
        return Ok(Ok(None));
    }
    Ok(Err(Diagnostic::error(format!(
        "every backup in {directory} is damaged; move them away to start afresh"
    ))))
}

/// Stores a state as the next backup, unless the last one already holds it. Returns the backup's key.
pub(super) fn append(store: &Store, directory: &str, gzipped: &[u8]) -> Result<String> {
    let ending = format!("-{}.tfstate.gz", &sha256_hex(gzipped)[..16]);
    let key = match newest_first(store, directory)?.into_iter().next() {
        Some((_, key)) if key.ends_with(&ending) && holds(store, &key, gzipped)? => return Ok(key),
        last => format!("{directory}/{:08}{ending}", last.map_or(1, |(number, _)| number + 1)),
    };
    store.put_if(&key, gzipped, None)?;
    Ok(key)
}

/// Whether the object at `key` has exactly this content.
fn holds(store: &Store, key: &str, gzipped: &[u8]) -> Result<bool> {
    Ok(store.get(key)?.is_some_and(|object| object.bytes == gzipped))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::archive::gzip;

    #[test]
    fn each_change_is_a_new_object_and_the_last_is_restored() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::open("backups", scratch.path()).unwrap();
        assert_eq!(read_latest(&store, "v1/team/app").unwrap().unwrap(), None);
        let state = |serial| gzip(json!({"serial": serial, "lineage": "a"}).to_string().as_bytes()).unwrap();
        for serial in [1, 2, 2, 1] {
            append(&store, "v1/team/app", &state(serial)).unwrap();
        }
        append(&store, "v1/team/app-2", b"other").unwrap();
        assert_eq!(store.list("v1/team/app").unwrap().len(), 3);
        append(&store, "v1/team/app", &state(3)[..20]).unwrap();
        let (key, restored) = read_latest(&store, "v1/team/app").unwrap().unwrap().unwrap();
        assert!(key.starts_with("v1/team/app/00000003-") && restored == state(1), "{key}");
        assert!(read_latest(&store, "v1/team/app-2").unwrap().unwrap_err().message.contains("damaged"));

        let listed = |limit, newest| {
            let backups = describe(&store, "v1/team/app", limit, newest).unwrap();
            backups.iter().map(|backup| (backup.number, backup.serial, backup.damaged)).collect::<Vec<_>>()
        };
        assert_eq!(listed(2, u64::MAX), [(4, 0, true), (3, 1, false)]);
        assert_eq!(listed(5, 2), [(2, 2, false), (1, 1, false)]);
        assert_eq!(number_of("v1/team/app", "v1/team/app-2/00000001-0.tfstate.gz"), None);
    }
}
