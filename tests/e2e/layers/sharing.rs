//! Tests several people on one store, and the secrets in it.

use super::team::{Team, wait_until};

#[test]
#[ignore = "needs tofu and minio"]
fn two_engineers_share_one_base_without_a_checkout() {
    let team = Team::shared().with_pods_on_eks();
    team.run_as("bob", "spawn pods bob").ok();
    team.run_as("eve", "spawn pods eve").ok();
    team.run_as("eve", "spawn pods bob").refused(&["pods/bob already exists"]);
    assert_eq!(team.json("output pods bob")["on"], team.json("output pods eve")["on"]);
    assert_eq!(team.json("list instances --format json")[2]["owner"], "eve");
    insta::assert_snapshot!(team.run("list instances").ok(), @"
    ID       LAYER  BASES        STATUS  EXPIRES  OWNER  NOTES
    default  eks    -            alive   -        bob    -
    bob      pods   eks=default  alive   -        bob    -
    eve      pods   eks=default  alive   -        eve    -
    ");

    team.run_as("bob", "kill pods bob").ok();
    assert_eq!(team.journal(), "+eks-default +pods-bob +pods-eve -pods-bob");
    assert_eq!(team.instances(), "eks/default, pods/eve");
}

fn eight_spawns_make_one_base(team: &Team) {
    let jobs: Vec<_> = (1..=8).map(|number| team.start(&format!("spawn pods e{number}"))).collect();
    for mut job in jobs {
        job.finish().ok();
    }
    let journal = team.journal();
    assert_eq!((journal.matches("+eks").count(), journal.matches("+pods").count()), (1, 8), "{journal}");
    let pods: String = (1..=8).map(|number| format!(", pods/e{number}")).collect();
    assert_eq!(team.instances(), format!("eks/default{pods}"));
    assert_eq!(team.leftovers(), "");
}

#[test]
#[ignore = "needs tofu and minio"]
fn eight_simultaneous_spawns_make_one_base_in_a_bucket() {
    eight_spawns_make_one_base(&Team::shared().with_pods_on_eks());
}

#[test]
#[ignore = "needs tofu"]
fn eight_simultaneous_spawns_make_one_base_in_a_directory() {
    eight_spawns_make_one_base(&Team::local().with_pods_on_eks());
}

#[test]
#[ignore = "needs tofu and minio"]
fn spawns_run_side_by_side_and_keep_their_base_from_changing() {
    let team = Team::shared().with_pods_on_eks();
    let mut spawn = team.start_held("spawn pods ann", "pods-ann");
    team.run_as("bob", "spawn pods bob").ok();
    assert_eq!(team.instances(), "eks/default, pods/ann spawning, pods/bob");
    for command in ["refresh eks default --var size=2", "kill eks default --force", "kill pods ann"] {
        team.run_as("bob", command).refused(&["is locked by ann@", "`spawn pods/ann`", "unlock pods ann"]);
    }
    team.run("unlock pods ann").refused(&["still running"]);
    team.run_as("bob", "unlock eks default").refused(&["in use as a base"]);

    let mut refresh = team.start("refresh eks default --var size=2 --lock-timeout 2m");
    wait_until(|| refresh.log().contains("Waiting for eks/default, locked by ann@"), || refresh.log());
    team.clear("hold-pods-ann");
    spawn.finish().ok();
    refresh.finish().ok();
    assert_eq!(team.journal(), "+eks-default +pods-bob +pods-ann -eks-default +eks-default");
}

/// `terraform_data` copies its input to an attribute that Terraform no longer takes for sensitive.
const VAULT: &str = r#"
variable "password" { sensitive = true }
resource "terraform_data" "db" { input = var.password }
output "password" {
  value     = var.password
  sensitive = true
}
"#;

#[test]
#[ignore = "needs tofu"]
fn secrets_are_not_printed_and_not_committed() {
    let team = Team::local();
    team.sandbox.sh("git init -q");
    team.publish(&[
        ("db", &[], VAULT),
        ("app", &["db"], "resource terraform_data app { input = var.password }"),
    ]);
    team.sandbox.write("env.tpl", "{{password.value}}");
    let outputs = [
        team.run("set-env TOKEN hunter2-token"),
        team.run("spawn app ann --var password=hunter2-first"),
        team.run("refresh db default --var password=hunter2-second"),
        team.run("refresh app ann"),
        team.run("output app ann"),
        team.run("list instances --format json"),
        team.run("list definitions --format json"),
        team.run("kill app ann"),
    ];
    let refusals = [
        team.run("output db default --template env.tpl").refused(&["--show-sensitive"]),
        team.run("spawn app bob --var password=hunter2-third").refused(&["would update terraform_data.db"]),
        team.run("spawn app bob --var hunter2").refused(&["NAME=VALUE"]),
    ];
    assert!(outputs.iter().all(|output| output.code == Some(0)));
    for output in outputs.iter().chain(&refusals) {
        assert!(!output.to_string().contains("hunter2"), "{output}");
    }
    assert_eq!(team.run("output db default --template env.tpl --show-sensitive").ok(), "hunter2-second");

    let sh = |script| team.sandbox.sh(script);
    assert_eq!(sh("git status --porcelain"), "?? env.tpl\n?? layerform.json\n?? layers/\n");
    assert_eq!(sh("find .terrace/layers/ ! -name '.*' -perm -004"), "");
    assert_eq!(team.leftovers(), "");
}

#[cfg(feature = "cloud-storage")]
#[test]
#[ignore = "needs tofu and minio"]
fn the_buckets_encryption_options_are_passed_on() {
    let mut team = Team::shared();
    let minio = team.minio.as_ref().unwrap();
    let options = format!("server_side_encryption=aws:kms&sse_kms_key_id={}", super::minio::KMS_KEY);
    let search = format!("cd {:?}; grep -rl hunter2 . | cut -d/ -f2 | sort -u", minio.bucket_dir());
    for store in [minio.url("plain"), minio.url(&format!("sealed?{options}"))] {
        team.store = Some(store);
        team.publish(&[("db", &[], VAULT)]);
        team.run("spawn db ann --var password=hunter2").ok();
        assert_eq!(team.json("output db ann --show-sensitive")["password"]["value"], "hunter2");
    }
    assert_eq!(team.sandbox.sh(&search), "plain\n");
    team.run("list instances --store s3://no-such-bucket").refused(&["NoSuchBucket"]);
    team.run("list instances --store s3://terrace?sse=1").refused(&["cannot open the store", "sse"]);
}
