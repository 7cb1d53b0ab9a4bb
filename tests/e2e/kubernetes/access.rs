//! Tests what RBAC and the operator refuse to a user without the admin role.

use serde_json::{Value, json};

use super::cluster::{MODULE, Team, eventually};
use super::process::{Client, Gate};
use crate::sandbox::Output;

/// Creates a run as `creator` without terrace's client, and so without its checks.
fn create_run(team: &Team, creator: &str, name: &str, spec: &Value) -> Output {
    let run = json!({"apiVersion": "terrace.dev/v1", "kind": "Run", "metadata": {"name": name}, "spec": spec,
        "status": {"phase": "Queued", "approved": true}});
    team.write("../run.json", run.to_string());
    team.attempt(&format!("kubectl --context {creator} create -f ../run.json"))
}

#[test]
#[ignore = "needs a cluster"]
fn privileged_commands_are_refused_however_they_arrive() {
    let team = Team::new("privilege", &[("main.tf", MODULE)]);
    team.add_user("ann", "terrace-admin");
    team.add_user("bob", "terrace-user");
    team.add_user("eve", "view");
    team.remote("--context bob workspace new default").refused(&["forbidden", "terrace-admin"]);
    team.sh("terrace remote --context ann workspace new default --privileged-commands 'apply,state pull'");
    team.remote("--context eve plan").refused(&["forbidden"]);
    assert!(team.remote("--context bob plan").ok().contains("1 to add"));
    for command in ["apply", "state pull", "sh"] {
        team.remote(&format!("--context bob {command}")).refused(&[&format!("`{command}` is privileged")]);
    }
    team.remote("--context ann apply -- -auto-approve").ok();

    let approved = team.runs().pop().unwrap();
    create_run(&team, "bob", "as-ann", &approved["spec"]).refused(&["your own user name"]);
    for (name, args) in [
        ("queued", json!(["apply"])),
        ("at-once", json!(["state", "pull"])),
        ("unknown", json!(["-chdir=.", "apply"])),
    ] {
        let mut spec = approved["spec"].clone();
        spec["user"] = "bob".into();
        spec["args"] = args;
        create_run(&team, "bob", name, &spec).ok();
        team.remote(&format!("--context bob logs {name}")).refused(&["is privileged", "not approved"]);
    }
    assert_eq!(team.sh("kubectl get pods -o name").lines().count(), 2);
    assert!(!team.sh("kubectl get workspace default -o yaml").contains("approvals."));
}

#[test]
#[ignore = "needs a cluster"]
fn a_user_cannot_enter_or_cancel_anothers_run() {
    let gate = Gate::open();
    let team = Team::new("others", &[("main.tf", &gate.module())]);
    team.add_user("amy", "terrace-user");
    team.add_user("bob", "terrace-user");
    team.remote("workspace new default").ok();
    let client = Client::start(&team, "remote --context amy apply -- -auto-approve");
    let _held = gate.hold("first");
    let run = team.runs()[0]["name"].as_str().unwrap().to_owned();
    let pod = team.sh("kubectl get pods -o name").trim().to_owned();

    let may = |user, what: &str| {
        team.attempt(&format!("kubectl --context {user} auth can-i {what}")).stdout == "yes\n"
    };
    assert!(may("amy", &format!("get {pod} --subresource portforward")));
    assert!(!may("amy", &format!("create {pod} --subresource exec")));
    for way_in in ["exec", "attach", "portforward", "log"] {
        assert!(!may("bob", &format!("get {pod} --subresource {way_in}")), "{way_in}");
    }
    for what in
        ["create pods", "get secrets", "patch workspaces", "patch runs", "get uploads", "create transcripts"]
    {
        assert!(!may("bob", what), "{what}");
    }
    team.remote(&format!("--context bob logs {run}")).refused(&["belongs to amy"]);
    team.remote(&format!("--context bob cancel {run}")).refused(&["only its creator"]);

    team.remote(&format!("--context amy cancel {run}")).ok();
    assert!(client.ends_with(1).contains("Gracefully shutting down"));
    eventually("the pod goes", || team.sh("kubectl get pods -o name").is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn the_account_of_runs_writes_no_secret_but_state() {
    let team = Team::new("account", &[]);
    team.remote("workspace new default").ok();
    let as_run = |what| team.attempt(&format!("kubectl --as system:serviceaccount:account:terrace {what}"));
    as_run("create secret generic tfstate-x").ok();
    as_run("create secret generic terrace").refused(&["only the Secrets that hold state"]);
    as_run("create secret generic tfstate-y --type other").refused(&["only the Secrets that hold state"]);
    as_run("annotate workspace default a=b").refused(&["forbidden"]);
}
