//! Tests remote commands in one stack, used as one would use Terraform locally.

use rustix::process::Signal;

use super::cluster::{BARE_IMAGE, MODULE, Team};
use super::process::{Client, Gate};

#[test]
#[ignore = "needs a cluster"]
fn a_saved_plan_comes_back_and_applies() {
    let team =
        Team::new("saved-plan", &[("app/main.tf", MODULE), ("../outside.tfvars", "value = \"planned\"")]);
    team.remote("workspace new default").ok();
    let plan =
        team.remote("--path app plan -- -out=my.plan -var-file ../../outside.tfvars -detailed-exitcode");
    assert!(plan.code == Some(2) && plan.stdout.contains("1 to add"), "{plan}");
    team.write(".terraformignore", "*.plan");
    assert!(team.remote("--path app apply -- my.plan").ok().contains("Apply complete"));
    assert_eq!(team.remote("--path app output -- -raw value").ok(), "planned");
    team.sh("kubectl get secret tfstate-default-default");
    assert_eq!(team.sh("ls -A app"), "main.tf\nmy.plan\n");
}

#[test]
#[ignore = "needs a cluster"]
fn a_prompt_is_answered_on_a_terminal_even_after_a_disconnect() {
    let team = Team::new("prompt", &[("main.tf", MODULE)]);
    team.remote("workspace new default").ok();
    assert!(Client::on_terminal(&team, "remote apply --no-tty").ends_with(1).contains("EOF"));

    let mut client = Client::on_terminal(&team, "remote apply");
    client.expect("Enter a value");
    client.press("yes\r");
    assert!(client.ends_with(0).contains("1 added"));

    let client = Client::on_terminal(&team, "remote destroy");
    client.expect("Enter a value");
    client.signal(Signal::KILL);
    let name = team.runs().last().unwrap()["name"].as_str().unwrap().to_owned();
    let mut client = Client::on_terminal(&team, &format!("remote logs {name}"));
    client.expect("Enter a value");
    client.press("yes\r");
    assert!(client.ends_with(0).contains("1 destroyed"));
    team.remote("workspace delete default").ok();
}

#[test]
#[ignore = "needs a cluster"]
fn ctrl_c_interrupts_gracefully_with_and_without_a_terminal() {
    let gate = Gate::open();
    let team = Team::new("interrupt", &[("main.tf", &gate.module())]);
    team.remote("workspace new default").ok();
    let client = Client::start(&team, "remote apply -- -auto-approve");
    let _held = gate.hold("first");
    client.signal(Signal::INT);
    assert!(client.ends_with(1).contains("Gracefully shutting down"));

    // This apply could not start if the first had kept its lock.
    let mut client = Client::on_terminal(&team, "remote apply -- -auto-approve -var value=second");
    let _held = gate.hold("second");
    client.expect("Provisioning");
    client.press("\x03");
    assert!(client.ends_with(1).contains("Gracefully shutting down"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_doubled_signal_and_a_cancel_on_top_of_it_are_one_interrupt() {
    let saver = "trap 'echo got INT' INT; echo ready; for i in $(seq 50); do sleep 0.2; done; echo saved";
    let team = Team::new("once", &[("main.tf", ""), ("saver", saver)]);
    team.remote("workspace new default --ephemeral").ok();
    let client = Client::start(&team, "remote sh -- exec sh saver");
    client.expect("ready");
    client.signal(Signal::INT);
    std::thread::sleep(std::time::Duration::from_millis(30));
    client.signal(Signal::INT);
    client.expect("got INT");
    let runs: serde_json::Value = serde_json::from_str(&team.remote("runs --json").ok()).unwrap();
    team.remote(&format!("cancel {}", runs[0]["name"].as_str().unwrap())).ok();
    assert_eq!(client.ends_with(0).matches("got INT").count(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn an_apply_outlives_its_client() {
    let gate = Gate::open();
    let team = Team::new("disconnect", &[("main.tf", &gate.module())]);
    team.remote("workspace new default").ok();
    let client = Client::start(&team, "remote apply -- -auto-approve");
    let held = gate.hold("first");
    client.expect("Provisioning");
    drop(client);

    let client = Client::start(&team, "remote logs");
    client.expect("Provisioning");
    drop(held);
    let live = client.ends_with(0);
    assert!(live.contains("1 to add") && live.contains("Apply complete"), "{live}");
    team.await_idle();
    assert_eq!(team.remote("logs").ok(), live);
}

#[test]
#[ignore = "needs a cluster"]
fn a_shell_in_another_image_gets_streams_variables_and_credentials() {
    let team = Team::new("shell", &[("main.tf", MODULE)]);
    team.sh("kubectl create secret generic terrace --from-literal TOKEN=hunter2");
    team.remote(&format!(
        "workspace new default --image {BARE_IMAGE} --variables value=$(TOKEN)$$ --env A=1,B=2"
    ))
    .ok();
    let script = r#"echo piped | terrace remote sh -- 'cat; echo $(id -u) $TOKEN $TF_VAR_value $A$B; echo oops >&2; exit 7'"#;
    insta::assert_snapshot!(team.attempt(script), @"
    exit: 7
    --- stdout
    piped
    65532 hunter2 $(TOKEN)$$ 12
    --- stderr
    Using the workspace shell/default, selected for this directory
    oops
    ");
    assert_eq!(team.sh("terrace remote sh -- printf %s- 'a b' '$HOME' '$(A)'"), "a b-$HOME-$(A)-");
}

#[test]
#[ignore = "needs a cluster"]
fn init_returns_the_lock_file_and_fills_the_cache_volume() {
    let needs = "terraform {\n required_providers {\n fake = { source = \"example.com/test/fake\" }\n}\n}\n";
    let provider = "terraform.d/plugins/example.com/test/fake/1.0.0/linux_amd64/terraform-provider-fake";
    let team = Team::new("cache", &[("main.tf", needs), (provider, "#!/bin/sh\n")]);
    team.write("../volume.yaml", "{apiVersion: v1, kind: PersistentVolume, metadata: {name: cache}, spec: {storageClassName: \
        manual, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /run/cache-volume}}}");
    team.sh("chmod +x terraform.d/plugins/*/*/*/*/*/*; mkdir -m 777 /run/cache-volume; kubectl create -f ../volume.yaml");
    team.remote("workspace new default --size 1Gi --storage-class manual").ok();
    team.remote("init").ok();
    assert!(team.read(".terraform.lock.hcl").contains("example.com/test/fake"));
    team.sh("stat /run/cache-volume/plugins/example.com/test/fake/1.0.0/linux_amd64");

    team.write("main.tf", MODULE);
    team.remote("plan -- -out ../elsewhere.plan").ok();
    assert!(team.remote("apply -- ../elsewhere.plan").ok().contains("1 added"));
}

#[test]
#[ignore = "needs a cluster"]
fn fmt_uses_a_pod_when_no_terraform_is_installed() {
    let team = Team::new("format", &[("main.tf", "locals {\na=1\n}\n")]);
    team.remote("workspace new default").ok();
    assert_eq!(team.sh("terrace=$(command -v terrace); PATH=/nowhere $terrace remote fmt"), "main.tf\n");
    assert_eq!(team.read("main.tf"), "locals {\n  a = 1\n}\n");
}

#[test]
#[ignore = "needs tofu"]
fn fmt_needs_no_cluster() {
    let repo = crate::sandbox::Sandbox::new(&[("main.tf", "locals {\na=1\n}\n")]);
    assert_eq!(repo.terrace("remote fmt -- -check").code, Some(3));
    assert_eq!(repo.terrace("remote fmt").ok(), "main.tf\n");
}

#[test]
#[ignore = "needs a cluster"]
fn terraforms_workspace_is_chosen_as_terraform_chooses_it() {
    let backend = "terraform {\n backend \"kubernetes\" {\n secret_suffix = \"own\"\n namespace = \"chosen\"\n in_cluster_config = true\n}\n}\n";
    let team = Team::new(
        "chosen",
        &[("main.tf", backend), (".terraform/environment", "usual"), ("../data/environment", "moved\n")],
    );
    team.remote("workspace new default").ok();
    for (prefix, expected) in [
        ("TF_WORKSPACE=", "usual"),
        ("TF_WORKSPACE= TF_DATA_DIR=../data", "moved"),
        ("TF_WORKSPACE=given TF_DATA_DIR=../data", "given"),
    ] {
        assert_eq!(team.sh(&format!("{prefix} terrace remote sh -- tofu workspace show")).trim(), expected);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn files_that_flags_name_travel_both_ways() {
    let two = "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}\n";
    let team = Team::new("flags", &[("main.tf", two), ("../listed", "terraform_data.a\n")]);
    team.remote("workspace new default").ok();
    for (flag, planned, left_out) in
        [("-target-file ../listed", 'a', 'b'), ("-exclude-file=../listed", 'b', 'a')]
    {
        let plan = team.remote(&format!("plan -- -no-color {flag}")).ok();
        let creates = |name| plan.contains(&format!("terraform_data.{name} will be created"));
        assert!(creates(planned) && !creates(left_out), "{plan}");
    }

    // `-json-into` is newer than the cluster's OpenTofu.
    let script =
        "#!/bin/sh\nfor word; do case $word in -json-into=*) echo events > \"${word#*=}\";; esac; done\n";
    team.write("../bin/tofu", script);
    team.sh("chmod +x ../bin/tofu");
    team.remote(&format!("workspace new newer --image {}", team.image_with("../bin/tofu"))).ok();
    team.remote("plan -- -json-into=../events.json").ok();
    assert_eq!(team.read("../events.json"), "events\n");
}

#[test]
#[ignore = "needs a cluster"]
fn a_plugin_directory_travels_and_lasts() {
    let needs = "terraform {\n required_providers {\n fake = { source = \"example.com/test/fake\" }\n}\n}\nvariable \"v\" { default = 1 }\n";
    let provider = "../plugins/example.com/test/fake/1.0.0/linux_amd64/terraform-provider-fake";
    let team = Team::new("plugins", &[("main.tf", needs), (provider, "#!/bin/sh\n")]);
    team.sh(&format!("chmod +x {provider}"));
    team.remote("workspace new default").ok();
    team.remote("init -- -plugin-dir ../plugins").ok();
    team.remote("init -- -var v=2").ok();
    assert_eq!(team.sh("terrace remote sh -- ls .terraform/providers/example.com/test"), "fake\n");
}

#[test]
#[ignore = "needs a cluster"]
fn ssh_works_in_an_image_that_lacks_the_user() {
    let team = Team::new("ssh", &[]);
    team.remote(&format!("workspace new default --image {}", team.image_with("ssh"))).ok();
    // `-G` prints the settings, and connects to nothing.
    let settings = team.remote("sh -- ssh -G localhost").ok();
    assert!(
        settings.contains("user terrace\n") && settings.contains("/terrace/home/.ssh/known_hosts"),
        "{settings}"
    );
}
