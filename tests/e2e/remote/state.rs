//! Where state lives, and the ways in which it is not lost or leaked.

use super::cluster::{BACKUPS, MODULE, Team, eventually};

fn backups(team: &Team, workspace: &str) -> usize {
    let dir = BACKUPS.bucket_dir().join("v1").join(&team.namespace).join(workspace);
    dir.read_dir().map_or(0, Iterator::count)
}

#[test]
#[ignore = "needs a cluster"]
fn each_change_is_backed_up_and_a_recreated_workspace_gets_the_last() {
    let team = Team::new("backup", &[("main.tf", MODULE)]);
    team.remote("workspace new app-1").ok();
    team.remote("apply -- -auto-approve").ok();
    team.await_idle();
    eventually("there is a backup", || backups(&team, "app-1") > 0);
    let earlier = backups(&team, "app-1");
    team.remote("apply -- -auto-approve -var value=second").ok();
    team.remote("workspace delete app-1").refused(&["still tracks 1 resource", "--force"]);
    team.remote("workspace delete app-1 --force").ok();
    assert!(backups(&team, "app-1") > earlier);
    assert_eq!(team.sh("kubectl get secrets,runs -o name"), "");

    team.remote("workspace new app-1 --ephemeral").ok();
    assert!(team.workspace("")["status"]["state"].is_null());
    team.remote("workspace delete app-1").ok();

    assert!(team.remote("workspace new app-1").stderr.contains("with its earlier state"));
    assert!(team.remote("plan -- -var value=second").ok().contains("No changes"));
}

#[test]
#[ignore = "needs a cluster"]
fn sensitive_outputs_reach_the_user_alone_and_a_lost_state_stops_runs() {
    let secret = "output \"password\" {\n value = join(\"\", [\"hunt\", \"er2\"])\n sensitive = true\n}\n";
    let team = Team::new("sensitive", &[("main.tf", MODULE), ("secret.tf", secret)]);
    team.remote("workspace new default --ephemeral").ok();
    team.remote("apply -- -auto-approve").ok();
    assert_eq!(team.remote("output -- -raw password").ok(), "hunter2");
    assert!(team.remote("state pull").ok().contains("hunter2"));
    team.await_idle();
    let visible = team
        .sh("kubectl get workspaces,runs,pods,events -o yaml; kubectl logs --tail -1 -l terrace.dev/run
        kubectl -n terrace logs deployment/terrace-operator");
    assert!(
        visible.contains("Apply complete") && visible.contains("<sensitive>") && !visible.contains("hunter2")
    );
    team.remote("logs").refused(&["its output is not kept"]);
    assert_eq!(backups(&team, "default"), 0);

    team.sh("kubectl delete secret tfstate-default-default");
    team.remote("apply --pod-timeout 1s").refused(&["is gone, with no backup"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_state_too_large_for_its_secret_is_rescued_and_moves_to_a_bucket() {
    let module = "resource \"terraform_data\" \"big\" { triggers_replace = sensitive(file(\"noise.txt\")) }";
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..1_600_000).map(|_| random.alphanumeric()).collect();
    let team = Team::new("large", &[("main.tf", module), ("noise.txt", &noise)]);
    let credentials: String =
        BACKUPS.env().iter().map(|(name, value)| format!(" --from-literal={name}={value}")).collect();
    team.sh(&format!("kubectl create secret generic terrace {credentials}"));
    team.remote("workspace new default").ok();
    team.remote("apply -- -auto-approve").refused(&["terrace rescued it", "tfstate-rescue-default-"]);
    assert!(team.read("errored.tfstate").contains(&noise));
    team.remote("apply -- -auto-approve").refused(&["must be pushed first"]);
    team.remote("workspace delete default").refused(&["holds rescued state"]);

    // Even with the workspace and the local copy gone, the backup has it.
    team.remote("workspace delete default --force").ok();
    team.sh("rm errored.tfstate");
    team.remote("workspace new default").ok();
    team.write(
        "backend.tf",
        "terraform {\n backend \"s3\" {\n bucket = \"terrace\"\n use_path_style = true\n skip_credentials_validation = true\n \
         skip_requesting_account_id = true\n skip_metadata_api_check = true\n}\n}\n",
    );
    team.remote("init -- -backend-config key=large.tfstate").ok();
    team.remote("state push -- errored.tfstate").ok();
    assert!(team.remote("apply -- -auto-approve").ok().contains("No changes"));
    assert!(BACKUPS.bucket_dir().join("large.tfstate").exists());
}

#[test]
#[ignore = "needs a cluster"]
fn kubectl_cannot_delete_tracked_resources_but_can_delete_a_namespace() {
    let team = Team::new("kubectl", &[("main.tf", MODULE)]);
    team.remote("workspace new default").ok();
    team.remote("apply -- -auto-approve").ok();
    team.sh("kubectl delete workspace default --wait=false");
    let message = || team.workspace("")["status"]["message"].to_string();
    eventually("the deletion waits", || message().contains("still tracks 1 resource"));
    assert_eq!(team.remote("output -- -raw value").ok(), "first");
    team.sh("kubectl delete namespace kubectl --timeout 120s");
}
