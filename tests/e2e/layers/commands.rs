//! Tests approval, variables, expiry, the choice of store and the example.

use serde_json::{Value, json};

use super::team::Team;

#[test]
#[ignore = "needs tofu"]
fn the_plan_is_shown_and_only_yes_applies_it() {
    let team = Team::local().with_pods_on_eks();
    team.answering("spawn pods ann", "").refused(&["terraform_data.eks will be created", "--auto-approve"]);
    team.answering("spawn pods ann", "yes\ny\n")
        .refused(&["terraform_data.pods will be created", "did not spawn pods/ann"]);
    team.answering("spawn pods ann", "yes\n").ok();
    team.answering("refresh pods ann", "").ok();
    team.answering("kill eks default --force", "no\n").refused(&["terraform_data.pods will be destroyed"]);
    assert_eq!(team.journal(), "+eks-default +pods-ann");
    assert_eq!(team.instances(), "eks/default, pods/ann");
}

#[test]
#[ignore = "needs tofu"]
fn variables_are_remembered_by_where_they_came_from() {
    let team = Team::local();
    let layer = |default: &str| {
        let plain = ["flag", "file", "env", "stored", "plain"]
            .map(|it| format!("variable {it} {{ default = \"{default}\" }}\n"));
        plain.concat()
            + "variable big { type = list(number) }\n\
               output all { value = [var.flag, var.file, var.env, var.stored, var.plain, tostring(var.big[0])] }"
    };
    team.publish(&[("app", &[], &layer("old"))]);
    team.run("set-env TF_VAR_stored old").ok();
    team.sandbox.write("vars/dev.auto.tfvars", "file = \"file\"");
    team.sandbox.write("stacks/prod/main.tf", "");
    team.sandbox.write("stacks/prod/terraform.tfvars", "plain = \"of another root module\"");
    let big = "123456789012345678901234567890";
    let mut spawn = team.command(&format!("spawn app ann --auto-approve --cost-tags --var big=[{big}]"));
    team.sandbox.capture(spawn.args(["--var", "flag=${a} \"b\",\n=c"]).env("TF_VAR_env", "env")).ok();

    team.sandbox.sh("rm -r vars");
    team.publish(&[("app", &[], &layer("new"))]);
    team.run("set-env TF_VAR_stored new").ok();
    team.run("refresh app ann --var flga=1").refused(&["did you mean `flag`?"]);
    team.sandbox.capture(team.command("refresh app ann --auto-approve").env("TF_VAR_flag", "weaker")).ok();
    let all = team.json("output app ann")["all"]["value"].clone();
    assert_eq!(all, json!(["${a} \"b\",\n=c", "file", "env", "new", "new", big]));
}

#[test]
#[ignore = "needs tofu"]
fn gc_takes_what_has_expired_and_never_forces() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn pods old --ttl 0s").ok();
    team.run("spawn eks temp --ttl 0s").ok();
    team.run("spawn pods new --ttl 8h --base eks=temp").ok();
    assert_eq!(team.json("list instances --format json")[0]["expires"], Value::Null);
    team.journal();

    assert_eq!(team.run("gc --dry-run").ok(), "pods/old\n");
    assert!(team.run("gc").stderr.contains("eks/temp has dependants: pods/new"));
    assert_eq!(team.journal(), "-pods-old");
    team.run("refresh pods new --ttl 0s").ok();
    team.run("gc").ok();
    assert_eq!(team.journal(), "-pods-new -eks-temp");
    assert_eq!(team.instances(), "eks/default");
}

#[test]
#[ignore = "needs tofu"]
fn the_example_runs_without_a_cloud_account() {
    let team = Team::local();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/layers");
    team.run(&format!("configure --file {root}/layerform.json")).ok();
    team.run("spawn app ann --var image=shop:2").ok();
    insta::assert_snapshot!(team.run(&format!("output app ann --template {root}/layers/app.env.mustache")).ok(), @"
    APP_URL=https://ann.default.staging.example.com
    APP_IMAGE=shop:2
    DATABASE_HOST=postgres.db-default.svc
    ");
    team.run("kill cluster default --force").ok();
    assert_eq!(team.instances(), "");
}

#[test]
fn the_store_comes_from_the_flag_the_environment_or_the_settings() {
    let mut team = Team::local();
    team.sandbox.write("layerform.json", "");
    team.sandbox.write("below/file", "");
    let lands_in = |team: &Team, options: &str, store: &str| {
        team.run(&format!("-C below set-env NAME value {options}")).ok();
        assert!(team.sandbox.exists(&format!("{store}/environment/variables.json")), "{store}");
    };
    lands_in(&team, "", ".terrace/layers");
    team.sandbox.write("terrace.hcl", "layers { store = \"from-settings\" }");
    lands_in(&team, "", "from-settings");
    team.store = Some("from-environment".into());
    lands_in(&team, "", "below/from-environment");
    lands_in(&team, "--store from-flag", "below/from-flag");

    team.sandbox.write("terrace.hcl", "layers { stroe = \"x\" }");
    team.run("list instances").refused(&["terrace.hcl:1:10", "did you mean `store`?"]);
}

#[test]
fn bad_requests_are_refused_and_create_no_store() {
    let team = Team::local();
    assert_eq!(team.json("list definitions --format json"), json!([]));
    team.run("spawn pods").refused(&["no layer named `pods`", "configure"]);
    team.run("spawn pods ../x").refused(&["not a valid name"]);
    team.run("spawn pods ann --base eks").refused(&["LAYER=ID"]);
    team.run("spawn pods ann --ttl 99999years").refused(&["too long"]);
    team.run("gc --tags dev").refused(&["select stacks"]);
    team.run("set-env TF_WORKSPACE x").refused(&["cannot be set"]);
    team.run("list instances --store ftp://x").refused(&["not a kind of store"]);
    for verb in ["refresh", "kill", "output", "unlock"] {
        team.run(&format!("{verb} pods ann")).refused(&["there is no instance pods/ann"]);
    }
    assert!(!team.sandbox.exists(".terrace"));
}
