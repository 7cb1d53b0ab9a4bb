//! Tests the operator on a cluster and a bucket as released versions of terrace left them.

use serde_json::{Value, json};

use super::cluster::{Team, eventually, install, put_backup};
use super::queue::Outage;

pub const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/107a460/cluster");
pub const BACKUP: &str = "v1/kept/network/00000002-9468578220246f68.tfstate.gz";

const SECOND_FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/c4ffd96/cluster");

fn objects(fixture: &str, name: &str) -> Vec<Value> {
    let stored: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(format!("{fixture}/{name}")).unwrap()).unwrap();
    stored["items"].as_array().cloned().unwrap_or_else(|| vec![stored])
}

/// Creates an object with its status, and returns the UID that this cluster gives it.
fn restore(team: &Team, mut object: Value) -> String {
    let old = object["metadata"].take();
    for kept in ["name", "labels", "annotations", "finalizers"] {
        object["metadata"][kept] = old[kept].clone();
    }
    team.write("../object.json", object.to_string());
    let uid = team.sh("kubectl create -f ../object.json -o jsonpath={.metadata.uid}");
    if let Some(status) = object.get_mut("status") {
        // The operator clears finished runs away after an hour.
        if status.get("finishedAt").is_some() {
            status["finishedAt"] = "2099-01-01T00:00:00Z".into();
        }
        team.write("../status.json", json!({"status": status}).to_string());
        team.sh(
            "kubectl patch -f ../object.json --subresource status --type merge --patch-file ../status.json",
        );
    }
    uid
}

/// Puts the objects of a fixture's file in the team's namespace while no operator runs, and then upgrades.
fn restore_cluster(team: &Team, fixture: &str, file: &str) {
    let outage = Outage::begin(team);
    team.sh(&format!("kubectl apply --server-side --force-conflicts -f '{fixture}/crds.yaml'"));
    // The release made these along with the workspace.
    team.sh(&format!(
        "kubectl create serviceaccount terrace
        kubectl create rolebinding terrace-runner --clusterrole terrace-runner --serviceaccount {}:terrace",
        team.namespace
    ));
    let mut transcripts = objects(fixture, "objects.yaml");
    transcripts.retain(|object| object["kind"] == "Transcript");
    for object in objects(fixture, file).into_iter().chain(objects(fixture, "state-secret.yaml")) {
        if object["kind"] == "Transcript" {
            continue;
        }
        let name = object["metadata"]["name"].as_str().unwrap();
        let uid = restore(team, object.clone());
        let own = transcripts
            .iter()
            .find(|transcript| transcript["metadata"]["ownerReferences"][0]["name"] == name);
        if let Some(mut transcript) = own.filter(|_| object["status"]["phase"] == "Completed").cloned() {
            transcript["metadata"]["name"] = format!("terrace-{name}-{}-0", &uid[24..]).into();
            restore(team, transcript);
        }
    }
    drop(outage);
    install(team, "");
}

#[test]
#[ignore = "needs a cluster"]
fn objects_and_backups_of_the_release_go_on_working() {
    let team = Team::alone("kept", &[("other/main.tf", "")]);
    team.sh(&format!(
        "cp '{FIXTURE}/project/main.tf' .; install -D '{FIXTURE}/project/selected-workspace.json' .terraform/terrace.json"
    ));
    put_backup(&team, BACKUP, &format!("{FIXTURE}/backup/{BACKUP}"));
    restore_cluster(&team, FIXTURE, "objects-busy.yaml");

    assert!(team.remote("logs apply-427e63a837").ok().contains("Apply complete"));
    team.await_idle();
    assert!(team.remote("logs refresh-b95b064866").ok().contains("greeting = \"hello\""));
    team.remote("workspace delete network --force").ok();
    assert!(team.remote("workspace new network --var greeting=hello").stderr.contains("(serial 2)"));

    // Nobody owns it until it is next applied.
    assert!(team.remote("apply -- -auto-approve").ok().contains("No changes"));
    eventually("it has an owner", || team.workspace("")["owner"]["directory"] == "/");
    team.remote("--path other -w network plan").refused(&["holds the resources of /"]);
}

#[test]
#[ignore = "needs a cluster"]
fn objects_and_backups_of_the_second_release_go_on_working() {
    let team = Team::alone("shop", &[("other/main.tf", "")]);
    team.sh(&format!(
        "cp -R '{SECOND_FIXTURE}/project/network' .
        install -D '{SECOND_FIXTURE}/project/selected-workspace.json' network/.terraform/terrace.json"
    ));
    for key in team.sh(&format!("cd '{SECOND_FIXTURE}/backup'; find v1 -type f")).lines() {
        put_backup(&team, key, &format!("{SECOND_FIXTURE}/backup/{key}"));
    }
    restore_cluster(&team, SECOND_FIXTURE, "objects.yaml");

    let in_network = |arguments: &str| team.remote(&format!("--path network {arguments}"));
    assert!(in_network("logs apply-7da3f09e48").ok().contains("Apply complete"));
    assert!(in_network("plan").ok().contains("No changes"));
    team.remote("--path other -w network plan").refused(&["holds the resources of /network"]);
    assert!(in_network("workspace backups").ok().contains("* 4"));
    in_network("workspace restore 3 --auto-approve").ok();
    assert_eq!(in_network("output -- -raw greeting").ok(), "bye");
}
