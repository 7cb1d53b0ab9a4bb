//! Tests that the store which the first release wrote still opens.

use super::team::Team;

fn released() -> Team {
    let team = Team::local();
    let store = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/107a460/layers/store");
    team.sandbox.sh(&format!("mkdir .terrace; cp -R '{store}' .terrace/layers"));
    team
}

#[test]
fn its_definitions_instances_and_outputs_are_read() {
    let team = released();
    assert_eq!(team.json("list definitions --format json").as_array().unwrap().len(), 3);
    assert_eq!(team.instances(), "cluster/default, queue/default, app/ann");
    assert_eq!(team.json("list instances --format json")[2]["expires"], "2126-12-01T20:40:06Z");
    let outputs = team.json("output app ann --show-sensitive");
    let values = ["cluster", "image", "password"].map(|name| outputs[name]["value"].as_str().unwrap());
    assert_eq!(values, ["default.staging.example.com with 3 nodes", "shop:2", "not-a-secret"]);
}

#[test]
#[ignore = "needs tofu"]
fn its_files_variables_and_states_serve_a_refresh_and_a_kill() {
    let team = released();
    let before = team.json("output app ann --show-sensitive");
    for instance in ["cluster default", "queue default", "app ann"] {
        assert!(team.run(&format!("refresh {instance}")).ok().contains("No changes"), "{instance}");
    }
    assert_eq!(team.json("output app ann --show-sensitive"), before);

    team.run("kill cluster default --force").ok();
    let destroyed = team.sandbox.read("../home/destroyed");
    let value = |name: &str| &before[name]["value"];
    let ids = [&value("pod_ids")[0], &value("pod_ids")[1], value("queue_id"), value("cluster_id")];
    assert!(ids.iter().all(|id| destroyed.contains(id.as_str().unwrap())), "{destroyed}");
    assert_eq!((destroyed.lines().count(), &*team.instances()), (4, ""));
}

#[test]
#[ignore = "needs tofu"]
fn its_instances_are_planned_cascaded_and_hand_a_module_down() {
    let team = released();
    let before = (team.stored(), team.json("output app ann --show-sensitive"));
    team.run("refresh cluster default --var nodes=5 --plan-only").ok();
    assert_eq!(team.stored(), before.0);

    let project = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/107a460/layers/project");
    team.sandbox.sh(&format!(
        "cp -R '{project}/.' .; cd tf; sed 's/lf_names.queue/lf_names.cluster/' queue.tf >> cluster.tf; : > queue.tf"
    ));
    team.run("configure").ok();
    let cascade = team.run("refresh cluster default --cascade");
    assert!(cascade.stderr.contains("takes over module.queue from queue/default"), "{cascade}");
    cascade.ok();
    team.run("kill queue default --force").ok();
    assert_eq!(team.json("output cluster default")["queue_id"], before.1["queue_id"]);
    assert_eq!(team.sandbox.read("../home/destroyed").lines().count(), 2, "only the pods");
}
