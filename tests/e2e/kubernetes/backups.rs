//! Tests listing and restoring backups, and a bucket that cannot be reached.

use rustix::process::Signal;
use serde_json::Value;

use super::cluster::{MODULE, Team, eventually, host_ip, install, put_backup};
use super::process::{Client, Gate};
use super::queue::Outage;
use crate::layers::minio::Minio;

fn backups(team: &Team) -> Vec<Value> {
    serde_json::from_str(&team.remote("workspace backups --json").ok()).unwrap()
}

/// Applies `value`, and returns the backup of the result.
fn apply(team: &Team, value: &str) -> Value {
    team.remote(&format!("apply -- -auto-approve -var value={value}")).ok();
    backups(team).remove(0)
}

fn restore(backup: &Value) -> String {
    format!("workspace restore {} --auto-approve", backup["number"])
}

fn value(team: &Team) -> String {
    team.remote("output -- -raw value").ok()
}

#[test]
#[ignore = "needs a cluster"]
fn going_back_can_be_undone_and_lets_no_saved_plan_through() {
    let team = Team::new("back", &[("main.tf", MODULE)]);
    team.remote("workspace new app").ok();
    assert_eq!(backups(&team).len(), 0);
    let first = apply(&team, "first");
    team.remote("plan -- -out stale.plan -var value=stale").ok();
    let second = apply(&team, "second");
    assert!(second["current"] == true && second["resources"] == 1 && second["time"].is_string(), "{second}");
    let older = team.remote(&format!("workspace backups --limit 1 --before {}", second["number"])).ok();
    assert!(older.lines().count() == 2 && !older.contains('*'), "{older}");

    let ask = |answer: &str| {
        team.attempt(&format!("echo {answer} | terrace remote workspace restore {}", first["number"]))
    };
    ask("no").refused(&["no longer tracked"]);
    team.add_user("ann", "terrace-user");
    team.remote("--context ann workspace backups").ok();
    team.remote(&format!("--context ann {}", restore(&first))).refused(&["forbidden to ann"]);
    team.remote("workspace restore 99").refused(&["has no backup 99"]);
    assert_eq!(backups(&team)[0], second);

    let said = ask("yes");
    assert!(said.stderr.contains(&format!("the state before it is backup {}", second["number"])), "{said}");
    said.ok();
    assert_eq!(value(&team), "first");
    let restored = backups(&team).remove(0);
    assert!(
        restored["serial"].as_u64() > second["serial"].as_u64() && restored["lineage"] == second["lineage"]
    );
    team.remote("apply -- stale.plan").refused(&["stale"]);
    team.remote(&restore(&second)).ok();
    assert!(team.remote("apply -- -auto-approve -var value=second").ok().contains("No changes"));
}

#[test]
#[ignore = "needs a cluster"]
fn going_back_waits_its_turn_and_can_be_cancelled() {
    let gate = Gate::open();
    let team = Team::new("back-turn", &[("main.tf", &gate.module())]);
    team.remote("workspace new default").ok();
    team.remote("init").ok();
    let empty = backups(&team).remove(0);
    let applying = Client::start(&team, "remote apply -- -auto-approve -var value=a");
    let held = gate.hold("a");
    let [cancelled, patient] = ["number 1 in the queue", "number 2 in the queue"].map(|position| {
        let client = Client::start(&team, &format!("remote {}", restore(&empty)));
        client.expect(position);
        client
    });
    cancelled.signal(Signal::INT);
    assert!(cancelled.ends_with(130).contains("is cancelled"));
    patient.signal(Signal::TERM);
    assert!(patient.ends_with(143).contains("goes on"));
    drop(held);
    applying.ends_with(0);
    team.await_idle();
    assert!(team.remote("logs").stderr.contains("the state before it is backup"));
    let resources: Vec<_> = backups(&team).iter().map(|backup| backup["resources"].clone()).collect();
    assert_eq!(resources[..2], [0, 1]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_lock_damage_and_another_lineage_stop_going_back() {
    let team = Team::new("back-guards", &[("main.tf", MODULE)]);
    team.remote("workspace new app").ok();
    let own = apply(&team, "own");
    team.await_idle();
    let lock = |holder: &str| {
        team.sh(&format!(r#"kubectl patch lease lock-tfstate-default-app --type merge -p '{{"spec": {{"holderIdentity": {holder}}}}}'"#));
    };
    lock("\"someone\"");
    team.remote(&restore(&own)).refused(&["force-unlock -- someone"]);
    lock("null");

    let released = format!("{}/backup/{}", super::released::FIXTURE, super::released::BACKUP);
    put_backup(&team, "v1/back-guards/app/00000050-9468578220246f68.tfstate.gz", &released);
    put_backup(&team, "v1/back-guards/app/00000051-0000000000000000.tfstate.gz", "main.tf");
    assert!(team.remote("workspace backups").ok().contains("damaged"));
    team.remote("workspace restore 51 --auto-approve").refused(&["damaged"]);
    team.remote("workspace restore 50 --auto-approve").refused(&["another lineage", "--force"]);
    team.remote("workspace restore 50 --auto-approve --force").ok();
    assert_eq!(team.remote("output -- -raw greeting").ok(), "hello");

    // The writer of a state in parts has died.
    team.sh("kubectl create secret generic tfstate-default-app-part-1 --from-literal tfstate=rest
        kubectl label secret tfstate-default-app-part-1 tfstateSecretSuffix=app");
    team.remote(&restore(&own)).ok();
    assert_eq!(value(&team), "own");

    let mut random = fastrand::Rng::with_seed(1);
    let mut large: Value = serde_json::from_str(&team.remote("state pull").ok()).unwrap();
    large["outputs"]["value"]["value"] =
        (0..1_600_000).map(|_| random.alphanumeric()).collect::<String>().into();
    team.write("../large", large.to_string());
    team.sh("gzip ../large");
    put_backup(&team, "v1/back-guards/app/00000090-0000000000000000.tfstate.gz", "../large.gz");
    let said = team.remote("workspace restore 90 --auto-approve");
    assert!(said.code == Some(0) && said.stderr.contains("waits as a rescued state"), "{said}");
    team.remote(&restore(&own)).refused(&["must be pushed first"]);
    assert_eq!(value(&team), "own");

    team.remote("workspace new brief --ephemeral").ok();
    team.remote("workspace backups").refused(&["ephemeral"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_operator_that_was_killed_while_going_back_finishes_it() {
    let team = Team::alone("back-killed", &[("main.tf", MODULE)]);
    team.remote("workspace new app").ok();
    let first = apply(&team, "first");
    let second = apply(&team, "second");
    team.remote(&restore(&first)).ok();
    let run = team.runs().pop().unwrap();
    let restored = backups(&team);

    let outage = Outage::begin(&team);
    team.sh(&format!(
        r#"kubectl patch runs.terrace.dev {} --subresource status --type merge \
          -p '{{"status": {{"phase": "Running", "exitCode": null, "finishedAt": null}}}}'"#,
        run["name"]
    ));
    drop(outage);
    let said = team.remote("logs");
    assert!(said.stderr.contains(&format!("the state before it is backup {}", second["number"])), "{said}");
    assert_eq!((said.code, backups(&team)), (Some(0), restored));
}

#[test]
#[ignore = "needs a cluster"]
fn a_new_workspace_waits_for_the_bucket_and_hears_nothing_of_others() {
    let team = Team::alone("away", &[("main.tf", MODULE)]);
    let mut bucket = Minio::start_on(host_ip());
    install(&team, &format!("--s3-endpoint http://{}", bucket.address));
    team.remote("workspace new earlier").ok();
    bucket.stop();
    team.remote("apply -- -auto-approve").ok();
    let status = || team.workspace("earlier")["status"].clone();
    eventually("the backup fails", || status()["message"].as_str().unwrap().contains("not backed up"));
    team.remote("workspace restore 1 --auto-approve").refused(&["does not answer"]);

    let creating = Client::start(&team, "remote workspace new later");
    creating.expect("the bucket for backups does not answer");
    bucket.resume();
    assert!(!creating.ends_with(0).contains("earlier"));
    eventually("the backup is made", || status()["message"] == "" && status()["backup"].is_object());
    install(&team, "");
}
