//! Tests the `import` of a store in Layerform's format.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::team::{Team, eks, pods};

fn write_store(team: &Team, eks_state: &str, pods_state: &str) {
    let layer = |name: &str, text: String, dependencies: Value| {
        let file = json!({ "path": format!("layers/{name}.tf"), "content": BASE64_STANDARD.encode(text) });
        json!({ "sha": "AA==", "name": name, "files": [file], "dependencies": dependencies })
    };
    let instance = |layer: &str, id: &str, bases: Value, state: &str| {
        json!({
            "definitionSHA": "AA==", "definitionName": layer, "instanceName": id, "dependenciesInstance": bases,
            "bytes": BASE64_STANDARD.encode(state), "status": "alive", "version": 1,
        })
    };
    let layers = [layer("pods", pods(), json!(["eks"])), layer("eks", eks(), Value::Null)];
    let instances = [
        instance("pods", "ann", json!({ "eks": "blue" }), pods_state),
        instance("eks", "blue", json!({}), eks_state),
    ];
    let write = |name: &str, content: Value| {
        team.sandbox.write(&format!("old/layerform.{name}"), content.to_string())
    };
    write("definitions.json", json!({ "version": 0, "layers": layers }));
    write("lfstate", json!({ "version": 1, "instances": instances }));
    write("env", json!([{ "name": "TF_VAR_size", "value": "7" }]));
}

#[test]
#[ignore = "needs tofu"]
fn imported_instances_carry_on_without_their_copies_of_the_base() {
    let team = Team::local();
    team.sandbox
        .write("../by-hand/names.tf", "variable lf_names { default = { eks = \"blue\", pods = \"ann\" } }");
    let apply = |name: &str, text: String| {
        team.sandbox.write(&format!("../by-hand/{name}.tf"), text);
        team.sandbox.sh(
            "cd ../by-hand; WORLD=../world tofu apply -auto-approve -var size=7 >&2; cat terraform.tfstate",
        )
    };
    write_store(&team, &apply("eks", eks()), &apply("pods", pods()));
    for _ in 0..2 {
        assert!(!team.run("import old").stderr.contains("warning"));
        assert_eq!(team.instances(), "eks/blue, pods/ann");
    }
    team.run("refresh pods ann").ok();
    team.run("spawn pods bob --base eks=blue").ok();
    team.run("kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-blue +pods-ann +pods-bob -pods-ann");
}

#[test]
fn a_second_base_is_reported_and_nothing_is_overwritten() {
    let team = Team::local();
    let state = |id: &str| {
        let objects = json!([{ "attributes": { "id": id } }]);
        let resource =
            json!({ "mode": "managed", "type": "terraform_data", "name": "eks", "instances": objects });
        json!({ "version": 4, "serial": 1, "lineage": id, "resources": [resource] }).to_string()
    };
    team.run("import old").refused(&["not a Layerform store"]);
    write_store(&team, &state("first"), "{");
    team.run("import old").refused(&["cannot import pods/ann"]);
    assert_eq!(team.instances(), "");

    write_store(&team, &state("first"), &state("second"));
    assert!(
        team.run("import old").stderr.contains("pods/ann disagrees with its bases about terraform_data.eks")
    );
    write_store(&team, &state("third"), &state("third"));
    team.run("import old").refused(&["already has another eks/blue"]);

    team.sandbox.write(".terrace/layers/instances/pods/ann.json", "{");
    team.run("list instances").refused(&["blue", "pods/ann.json is damaged"]);
    team.run("kill eks blue --force").refused(&["pods/ann.json is damaged"]);
}
