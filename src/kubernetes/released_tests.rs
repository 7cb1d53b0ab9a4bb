//! Tests that what released versions of terrace stored in a cluster and in its bucket opens with nothing lost.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::SavedSettings;
use super::protocol::Frame;
use super::resources::{Parts, Run, Transcript, Upload, Workspace};
use super::{api, archive, state};
use crate::base::hash::sha256_hex;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/released").join(name)
}

fn yaml<T: DeserializeOwned>(name: &str) -> T {
    serde_saphyr::from_str(&std::fs::read_to_string(fixture(name)).unwrap()).unwrap()
}

/// The objects of a kind, none of which may lose a field.
fn all<K: Serialize + DeserializeOwned>(list: &Value, kind: &str) -> Vec<K> {
    let read = |stored: &Value| {
        let object = K::deserialize(stored).unwrap();
        assert_eq!(&serde_json::to_value(&object).unwrap(), stored);
        object
    };
    list["items"].as_array().unwrap().iter().filter(|object| object["kind"] == kind).map(read).collect()
}

#[test]
fn workspaces_runs_uploads_and_transcripts_open_whole() {
    let idle = yaml("107a460/cluster/objects.yaml");
    let busy = yaml("107a460/cluster/objects-busy.yaml");
    for list in [&idle, &busy] {
        let workspaces = all::<Workspace>(list, "Workspace");
        assert!(
            workspaces[0].owner().is_none() && workspaces[0].owner_conflict(&Default::default()).is_none()
        );
        assert_eq!(all::<Run>(list, "Run").len(), 4);
    }
    let uploads = all::<Upload>(&busy, "Upload");
    assert_eq!(uploads.len(), 2);
    for packed in uploads.into_iter().map(|upload| upload.into_part().data.0) {
        assert_eq!(sha256_hex(&packed), all::<Run>(&busy, "Run")[0].spec.upload);
        let scratch = tempfile::tempdir().unwrap();
        assert!(!archive::unpack(&packed, scratch.path()).unwrap().own_backend);
        let [sent, original] =
            [scratch.path().join("project/main.tf"), fixture("107a460/cluster/project/main.tf")];
        assert_eq!(std::fs::read(sent).unwrap(), std::fs::read(original).unwrap());
    }
    let transcripts = all::<Transcript>(&idle, "Transcript");
    assert_eq!(transcripts.len(), 4);
    for transcript in transcripts {
        let bytes = archive::gunzip(&transcript.into_part().data.0).unwrap();
        let mut rest = &bytes[..];
        let mut again = Vec::new();
        let runtime = api::runtime().unwrap();
        while !rest.is_empty() {
            again.extend(runtime.block_on(Frame::read(&mut rest)).unwrap().unwrap().encode());
        }
        assert_eq!(again, bytes);
    }
}

#[test]
fn the_state_its_backup_and_the_selection_open_whole() {
    let secrets = [yaml::<Secret>("107a460/cluster/state-secret.yaml")];
    let workspace = all::<Workspace>(&yaml("107a460/cluster/objects.yaml"), "Workspace").remove(0);
    assert!(state::unfinished("network", &secrets).is_empty());
    let stored = state::StoredState::current("network", &secrets).unwrap().gzipped;
    assert_eq!(Some(state::summarize_gzipped(&stored)), workspace.status.state);
    let backup = workspace.status.backup.as_ref().unwrap();
    assert_eq!(std::fs::read(fixture("107a460/cluster/backup").join(&backup.key)).unwrap(), stored);
    assert_eq!(backup.digest, sha256_hex(&stored));

    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join(".terraform")).unwrap();
    std::fs::copy(
        fixture("107a460/cluster/project/selected-workspace.json"),
        dir.path().join(".terraform/terrace.json"),
    )
    .unwrap();
    assert_eq!(SavedSettings::load(dir.path()).unwrap().selected().unwrap(), Some(workspace.reference()));
}

#[test]
fn the_objects_and_backups_of_the_second_release_open_whole() {
    let objects = yaml("c4ffd96/cluster/objects.yaml");
    let workspace = all::<Workspace>(&objects, "Workspace").remove(0);
    let owner = workspace.owner().unwrap();
    assert_eq!(owner.to_string(), "/network in shop (stack network)");
    let runs = all::<Run>(&objects, "Run");
    assert_eq!(runs.iter().filter(|run| run.root_module().as_ref() == Some(&owner)).count(), 2);
    assert_eq!(runs.iter().filter(|run| run.operator_task().is_some()).count(), 1);
    for transcript in all::<Transcript>(&objects, "Transcript") {
        let bytes = archive::gunzip(&transcript.into_part().data.0).unwrap();
        assert!(bytes.ends_with(&Frame::Exit(0).encode()));
    }

    let secrets = [yaml::<Secret>("c4ffd96/cluster/state-secret.yaml")];
    let stored = state::StoredState::current("network", &secrets).unwrap().gzipped;
    assert_eq!(Some(state::summarize_gzipped(&stored)), workspace.status.state);
    let bucket = crate::cloud::store::Store::in_directory(&fixture("c4ffd96/cluster/backup"));
    let keys = bucket.list("v1/shop/network").unwrap();
    let backups: Vec<_> = keys.iter().map(|key| bucket.get(key).unwrap().unwrap().bytes).collect();
    let serials: Vec<_> = backups.iter().map(|backup| state::summarize_gzipped(backup).serial).collect();
    assert_eq!(serials, [1, 2, 3, 4]);
    assert_eq!(backups[3], stored);

    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join(".terraform")).unwrap();
    let selection = fixture("c4ffd96/cluster/project/selected-workspace.json");
    std::fs::copy(selection, dir.path().join(".terraform/terrace.json")).unwrap();
    let saved_settings = SavedSettings::load(dir.path()).unwrap();
    assert_eq!(saved_settings.selected().unwrap(), Some(workspace.reference()));
}
