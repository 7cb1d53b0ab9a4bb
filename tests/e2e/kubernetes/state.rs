//! Tests where state lives, and the ways in which it is not lost or leaked.

use super::cluster::{BACKUPS, MODULE, Team, eventually, put_backup};
use super::process::Gate;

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

#[test]
#[ignore = "needs a cluster"]
fn variables_for_the_kubernetes_provider_do_not_move_the_state() {
    let elsewhere = Gate::open();
    let module = "resource \"terraform_data\" \"it\" {\n provisioner \"local-exec\" { command = \"echo seen $KUBE_HOST\" }\n}\n";
    let team = Team::new("provider", &[("main.tf", module)]);
    let host = format!("https://{}", elsewhere.address());
    team.sh(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout ../key -out ../crt
        kubectl create secret generic terrace --from-literal KUBE_HOST={host} --from-literal KUBE_TOKEN=other \
          --from-literal KUBE_INSECURE=true --from-literal KUBE_NAMESPACE=other --from-file KUBE_CLIENT_KEY_DATA=../key \
          --from-file KUBE_CLIENT_CERT_DATA=../crt --from-file KUBE_CLUSTER_CA_CERT_DATA=../crt"
    ));
    // Terraform treats empty settings otherwise than OpenTofu, so it is tried too where it is installed.
    let mut workspaces = vec!["tofu".to_owned()];
    if team.attempt("command -v terraform").code == Some(0) {
        workspaces.push(format!("terraform --image {}", team.image_with("terraform")));
    }
    for workspace in &workspaces {
        team.remote(&format!("workspace new {workspace}")).ok();
        team.remote("plan -- -out my.plan").ok();
        assert!(team.remote("apply -- my.plan").ok().contains(&format!("seen {host}")));
        eventually("the state is here", || team.workspace("")["status"]["state"]["resources"] == 1);
    }
    assert!(elsewhere.is_quiet());
    team.remote("workspace new flags --env TF_CLI_ARGS_init=-backend-config=secret_suffix=x").ok();
    team.remote("plan").refused(&["would move the workspace's state"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_half_written_state_is_not_backed_up_and_a_damaged_backup_is_not_restored() {
    let team = Team::new("half", &[("main.tf", MODULE)]);
    team.remote("workspace new app").ok();
    team.remote("apply -- -auto-approve").ok();
    team.await_idle();
    let status = || team.workspace("")["status"].clone();
    eventually("it is summed up", || status()["state"]["resources"] == 1);
    let whole = status();
    let count = backups(&team, "app");
    team.sh("kubectl get secret tfstate-default-app -o jsonpath={.data.tfstate} | base64 -d > ../whole
        head -c 100 ../whole > ../head; tail -c +101 ../whole > ../tail");
    let fill = |secret: &str, file: &str| {
        team.sh(&format!(
            r#"kubectl patch secret {secret} -p "{{\"data\": {{\"tfstate\": \"$(base64 -w0 ../{file})\"}}}}""#
        ));
    };
    let await_message =
        |words: &str| eventually(words, || status()["message"].as_str().unwrap().ends_with(words));

    // The steps by which Terraform writes a state in two parts.
    fill("tfstate-default-app", "head");
    await_message("Secrets tfstate-default-app");
    team.sh("kubectl create secret generic tfstate-default-app-part-1
        kubectl label secret tfstate-default-app-part-1 tfstateSecretSuffix=app");
    await_message("tfstate-default-app-part-1");
    assert!(status()["ready"] == true && status()["state"] == whole["state"]);
    team.remote("apply --pod-timeout 1s -- -auto-approve")
        .refused(&["did not start in time: its state is half written"]);
    fill("tfstate-default-app-part-1", "tail");
    eventually("it is whole", || status()["message"] == "");
    assert_eq!((backups(&team, "app"), &status()["backup"]), (count, &whole["backup"]));

    put_backup(&team, "v1/half/app/00000099-0000000000000000.tfstate.gz", "../head");
    team.sh("kubectl delete secret tfstate-default-app tfstate-default-app-part-1");
    assert!(team.remote("plan").ok().contains("No changes"));
}
