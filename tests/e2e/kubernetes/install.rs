//! Tests `install`, `uninstall`, the management of workspaces, and the checks that need no cluster.

use super::cluster::{MODULE, Team, eventually, install};
use crate::sandbox::Sandbox;

#[test]
fn a_dry_run_prints_every_manifest_without_a_cluster() {
    let flags = "--image example/terrace:1 --sa-annotations iam.gke.io/gcp-service-account=ops@example.com";
    let yaml = Sandbox::without_git()
        .terrace(&format!("remote install --dry-run -n ops --gcs-bucket b {flags}"))
        .ok();
    let objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    let find = |kind, name| {
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    };
    for (kind, name) in [
        ("CustomResourceDefinition", "runs.terrace.dev"),
        ("ClusterRole", "terrace-user"),
        ("Namespace", "ops"),
    ] {
        assert!(find(kind, name).is_some(), "{kind}/{name}");
    }
    let account = find("ServiceAccount", "terrace").unwrap();
    assert_eq!(account["metadata"]["annotations"]["iam.gke.io/gcp-service-account"], "ops@example.com");
    let operator =
        &find("Deployment", "terrace-operator").unwrap()["spec"]["template"]["spec"]["containers"][0];
    assert_eq!([&operator["image"], &operator["args"][3]], ["example/terrace:1", "--backups=gs://b"]);
}

#[test]
fn bad_flags_are_refused_before_any_request() {
    let repo = Sandbox::new(&[("main.tf", MODULE)]);
    for (arguments, complaint) in [
        ("install --dry-run --backup-provider s3", "--s3-bucket"),
        ("install --dry-run --s3-bucket a --gcs-bucket b", "cannot be used with"),
        ("workspace new Prod", "lower-case"),
        ("workspace new a --privileged-commands aply", "did you mean `apply`?"),
        ("workspace new a --size big", "quantity"),
        ("workspace new a --image x --tofu-version 1.9.0", "cannot be used with"),
        ("plan", "cannot find a Kubernetes cluster"),
    ] {
        repo.terrace(&format!("remote {arguments}")).refused(&[complaint]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn uninstalling_keeps_state_and_a_new_installation_cleans_up_runs() {
    let team = Team::alone("reinstall", &[("main.tf", MODULE)]);
    team.remote("workspace new default --ephemeral").ok();
    team.remote("apply -- -auto-approve").ok();
    team.await_idle();
    team.remote("uninstall").refused(&["reinstall/default still tracks 1 resource", "--force"]);
    team.remote("uninstall --force").ok();
    eventually("the definitions go", || !team.sh("kubectl get crd,clusterroles -o name").contains("terrace"));
    team.remote("workspace list").refused(&["terrace remote install"]);

    install(&team, "--keep-runs 2s");
    team.remote("workspace new default --ephemeral").ok();
    assert_eq!(team.remote("output -- -raw value").ok(), "first");
    eventually("the run is cleaned up", || {
        team.sh("kubectl get runs,uploads,pods -l terrace.dev/run -o name; kubectl get runs -o name")
            .is_empty()
    });
    install(&team, "--keep-runs 1h");
}

#[test]
#[ignore = "needs a cluster"]
fn workspaces_are_made_listed_selected_and_deleted() {
    let team = Team::new("workspaces", &[("main.tf", MODULE)]);
    team.remote("plan").refused(&["there is no workspace workspaces/default"]);
    team.remote("workspace new one").ok();
    team.remote("workspace new two --terraform-version 1.9.8").ok();
    team.remote("workspace new two").refused(&["already exists"]);
    team.sh("kubectl get serviceaccount terrace");
    assert_eq!(team.workspace("")["spec"]["image"], "docker.io/hashicorp/terraform:1.9.8");
    team.remote("workspace select on").refused(&["did you mean `one`?"]);
    team.remote("workspace select one").ok();
    insta::assert_snapshot!(team.remote("workspace list").ok(), @"
      NAME            READY  RESOURCES  QUEUED  ACTIVE
    * workspaces/one  yes    0          0
      workspaces/two  yes    0          0
    ");
    team.remote("workspace delete two").ok();
    team.remote("workspace show two").refused(&["there is no workspace"]);

    team.remote("workspace new terrace/inside").refused(&["operator's namespace"]);
    team.remote("workspace delete terrace/inside").ok();
    team.remote("workspace new broken --image NOT/Valid").ok();
    team.remote("plan").refused(&["InvalidImageName"]);
}
