//! Tests that no operation on an instance changes or destroys its bases.

use serde_json::json;

use super::team::{Team, eks, pods, resource};

#[test]
#[ignore = "needs tofu and minio"]
fn an_instance_follows_a_replaced_base_instead_of_building_a_second_one() {
    let team = Team::shared().with_pods_on_eks();
    team.run("spawn pods ann --var size=1").ok();
    team.run("refresh eks default").ok();
    assert_eq!(team.instances(), "eks/default, pods/ann");
    team.journal();

    team.run("refresh eks default --var size=2").ok();
    assert_eq!(team.journal(), "-eks-default +eks-default");
    assert_eq!(team.instances(), "eks/default, pods/ann behind");
    assert!(team.run("list instances").ok().contains("behind eks/default"));

    team.run("refresh pods ann").ok();
    assert_eq!(team.journal(), "-pods-ann +pods-ann");
    assert_eq!(team.instances(), "eks/default, pods/ann");
    assert_eq!(team.json("output pods ann")["on"], team.json("output eks default")["cluster"]);
}

#[test]
#[ignore = "needs tofu and minio"]
fn a_base_keeps_the_variables_it_was_applied_with() {
    let team = Team::shared().with_pods_on_eks();
    team.run("spawn eks default --var size=3").ok();
    team.sandbox.write("terraform.tfvars", "size = 4");
    team.run("spawn pods ann").ok();
    team.run("refresh eks default").ok();
    team.run("spawn pods bob --var size=5")
        .refused(&["would replace terraform_data.eks", "base eks/default"]);
    assert_eq!(team.journal(), "+eks-default +pods-ann");
    assert_eq!(team.instances(), "eks/default, pods/ann");
}

#[test]
#[ignore = "needs tofu and minio"]
fn killing_an_instance_without_resources_spares_its_base() {
    let team = Team::shared();
    team.publish(&[
        ("eks", &[], &eks()),
        ("view", &["eks"], "output \"id\" { value = terraform_data.eks.id }"),
    ]);
    team.run("spawn view ann").ok();
    team.run("kill view ann").ok();
    assert_eq!(team.journal(), "+eks-default");
    assert_eq!(team.instances(), "eks/default");
}

#[test]
#[ignore = "needs tofu and minio"]
fn force_takes_only_the_dependants_of_that_instance() {
    let team = Team::shared();
    let job = resource("job", "job", "terraform_data.pods.id");
    team.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &pods()), ("job", &["pods"], &job)]);
    team.run("spawn job ann").ok();
    team.run("spawn job bob --base pods=blue,eks=blue").ok();
    team.journal();

    team.run("kill eks default").refused(&["has dependants: job/ann, pods/default", "--force"]);
    team.run("kill eks default --force").ok();
    assert_eq!(team.journal(), "-job-ann -pods-default -eks-default");
    assert_eq!(team.instances(), "eks/blue, pods/blue, job/bob");
}

#[test]
#[ignore = "needs tofu and minio"]
fn spawn_neither_reapplies_nor_revives_a_base() {
    let team = Team::shared().with_pods_on_eks();
    team.run("spawn eks default").ok();
    team.publish(&[("eks", &[], &(eks() + &resource("eks", "dns", ""))), ("pods", &["eks"], &pods())]);
    let base = || team.json("list instances --format json")[0].clone();
    let before = base();
    assert_eq!(before["outdated"], true);
    team.run("spawn pods ann").ok();
    assert_eq!((team.journal().as_str(), base()), ("+eks-default +pods-ann", before));

    team.set("fail-dns-default");
    team.run("refresh eks default").refused(&["eks/default is faulty"]);
    team.run("spawn pods bob").refused(&["faulty", "`terrace layer refresh eks default`"]);
    assert_eq!(team.instances(), "eks/default faulty, pods/ann behind");

    team.clear("fail-dns-default");
    team.run("refresh eks default").ok();
    assert_eq!((&base()["status"], &base()["outdated"]), (&json!("alive"), &json!(false)));
}

#[test]
#[ignore = "needs tofu"]
fn drift_in_a_base_names_the_refresh_and_does_not_stop_a_kill() {
    let team = Team::local();
    team.sandbox.write("../world/image", "v1");
    let image = format!("file({:?})", team.sandbox.path("../world/image"));
    team.publish(&[("eks", &[], &resource("eks", "eks", &image)), ("pods", &["eks"], &pods())]);
    team.run("spawn pods ann").ok();
    team.sandbox.write("../world/image", "v2");

    for command in ["spawn pods bob", "refresh pods ann"] {
        team.run(command).refused(&["terraform_data.eks", "`terrace layer refresh eks default`"]);
    }
    team.run("kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +pods-ann -pods-ann");
}

#[test]
#[ignore = "needs tofu"]
fn an_upper_layer_cannot_override_a_base_or_steer_terraform_at_it() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn pods ann").ok();
    let base_record = || team.sandbox.read(".terrace/layers/instances/eks/default.json");
    let before = base_record();
    let mut refresh = team.command("refresh pods ann --auto-approve");
    team.sandbox.capture(refresh.env("TF_CLI_ARGS_plan", "-destroy").env("TF_WORKSPACE", "other")).ok();

    team.sandbox.write("layers/pods_override.tf", "resource \"terraform_data\" \"eks\" { input = \"mine\" }");
    team.sandbox.sh("sed -i.old 's|layers/pods.tf|layers/pods*.tf|' layerform.json");
    team.run("configure").ok();
    team.run("refresh pods ann").refused(&["would update terraform_data.eks", "nothing was applied"]);
    team.run("kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +pods-ann -pods-ann");
    assert_eq!(base_record(), before);
}

#[test]
#[ignore = "needs tofu"]
fn a_diamond_reaches_one_instance_of_its_ancestor() {
    let team = Team::local();
    let [db, mq] = ["db", "mq"].map(|name| resource(name, name, "terraform_data.eks.id"));
    let app = resource("app", "app", "terraform_data.db.id, terraform_data.mq.id");
    team.publish(&[
        ("app", &["db", "mq"], &app),
        ("db", &["eks"], &db),
        ("mq", &["eks"], &mq),
        ("eks", &[], &eks()),
    ]);
    team.run("spawn app ann").ok();
    team.run("spawn db blue --base eks=blue").ok();
    team.run("spawn app bob --base db=blue").refused(&["two instances of `eks`", "db/blue -> eks/blue"]);
    team.run("kill app ann").ok();
    assert_eq!(team.journal(), "+eks-default +db-default +mq-default +app-ann +eks-blue +db-blue -app-ann");
}

#[test]
#[ignore = "needs tofu"]
fn an_instance_can_be_killed_after_its_base_dropped_what_it_referred_to() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn pods ann").ok();
    let pods = resource("pods", "pods", "terraform_data.gke.id");
    team.publish(&[("eks", &[], &resource("eks", "gke", "")), ("pods", &["eks"], &pods)]);
    team.run("refresh eks default").ok();
    team.journal();
    team.run("kill pods ann").ok();
    assert_eq!(team.journal(), "-pods-ann");
}

#[test]
#[ignore = "needs tofu"]
fn an_instance_gains_a_base_only_while_nothing_sits_on_it() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn pods ann").ok();
    team.publish(&[
        ("vpc", &[], &resource("vpc", "vpc", "")),
        ("eks", &["vpc"], &eks()),
        ("pods", &["eks"], &pods()),
    ]);
    team.run("refresh eks default").refused(&["cannot change while it has dependants", "pods/ann"]);
    team.run("kill pods ann").ok();
    team.run("refresh eks default").ok();
    team.run("kill vpc default").refused(&["has dependants: eks/default"]);
    assert_eq!(team.journal(), "+eks-default +pods-ann -pods-ann +vpc-default");
}
