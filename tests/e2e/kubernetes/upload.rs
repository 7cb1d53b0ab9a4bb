//! Tests which files are uploaded to the pod.

use super::cluster::Team;
use crate::sandbox::{STACK, Sandbox};

#[test]
#[ignore = "needs a cluster"]
fn five_megabytes_that_do_not_compress_arrive_intact() {
    let team = Team::new("upload", &[("main.tf", "output \"sum\" { value = filesha256(\"noise.bin\") }")]);
    let mut noise = vec![0; 5_000_000];
    fastrand::Rng::with_seed(5).fill(&mut noise);
    team.write("noise.bin", noise);
    team.remote("workspace new default").ok();
    assert!(team.remote("plan").ok().contains(&team.sh("sha256sum noise.bin")[..64]));
}

/// The list comes before the first request, so it needs no cluster.
#[test]
fn the_upload_is_the_root_module_and_what_it_reads() {
    let main = r#"module "net" { source = "../../modules/net" }
        locals {
          policy = file("${path.module}/../../shared/policy.json")
          keys   = fileset("${path.module}/../../keys", "*.pub")
        }"#;
    let repo = Sandbox::new(&[
        ("stacks/app/stack.tm", "stack {\n watch = [\"/config/*.yaml\"]\n}\n"),
        ("stacks/app/main.tf", main),
        ("stacks/app/debug.log", ""),
        ("stacks/app/.terraform/providers/big", ""),
        ("stacks/app/child/stack.tm", STACK),
        ("stacks/other/main.tf", ""),
        ("stacks/.terraformignore", "*.log"),
        ("modules/net/main.tf", r#"module "subnet" { source = "../subnet" }"#),
        ("modules/subnet/main.tf", ""),
        ("modules/unused/main.tf", ""),
        ("shared/policy.json", ""),
        ("shared/providers.tf", ""),
        ("shared/prod.tfvars", ""),
        ("shared/unread.json", ""),
        ("keys/a.pub", ""),
        ("keys/a.private", ""),
        ("config/a.yaml", ""),
        ("config/a.txt", ""),
    ]);
    repo.sh("ln -s ../../shared/providers.tf stacks/app");
    let output = repo.terrace("-C stacks/app remote plan -v -- -var-file=../../shared/prod.tfvars");
    insta::assert_snapshot!(output.stderr.split("error: cannot find a Kubernetes cluster").next().unwrap(), @"
    upload config/a.yaml
    upload keys/a.pub
    upload modules/net/main.tf
    upload modules/subnet/main.tf
    upload shared/policy.json
    upload shared/prod.tfvars
    upload shared/providers.tf
    upload stacks/app/main.tf
    upload stacks/app/providers.tf
    upload stacks/app/stack.tm
    ignore stacks/app/debug.log
    ");
}

#[test]
fn local_state_is_refused() {
    let state = r#"{"resources": [{"mode": "managed", "instances": [{}]}]}"#;
    let repo = Sandbox::new(&[
        ("backend/main.tf", "terraform {\n backend \"local\" {}\n}\n"),
        ("file/terraform.tfstate", state),
        ("named/terraform.tfstate.d/prod/terraform.tfstate", state),
        ("migrated/terraform.tfstate", ""),
    ]);
    repo.terrace("-C backend remote apply").refused(&["local state", "backend/main.tf:2"]);
    repo.terrace("-C file remote plan").refused(&["local state", "state push"]);
    repo.terrace("-C named remote init").refused(&["terraform.tfstate.d/prod"]);
    repo.terrace("-C migrated remote plan").refused(&["cannot find a Kubernetes cluster"]);
}

#[cfg(feature = "provider")]
#[test]
#[ignore = "needs a cluster"]
fn a_pod_is_the_config_merger_provider_and_gets_the_merged_files() {
    use crate::language::config_merge::provider::{PROVIDER, reading};
    let main = format!("{PROVIDER}{}", reading("\"../config/production/eu/app\""));
    let team = Team::new("merger", &[("app/main.tf", &main), ("size.txt", "large")]);
    team.write("config/production/config.yaml", "size: (( file \"../size.txt\" ))");
    team.write("config/production/eu/app/notes.txt", "");
    team.write("config/development/config.yaml", "");
    team.sh("terrace provider install ~/.terraform.d/plugins; tofu -chdir=app init -backend=false");
    for settings in ["own".to_owned(), format!("bare --image {}", super::cluster::BARE_IMAGE)] {
        team.remote(&format!("--path app workspace new {settings}")).ok();
        let applied = team.remote("--path app -v apply -- -auto-approve -no-color");
        assert!(
            !applied.to_string().contains("development") && !applied.stdout.contains("Warning"),
            "{applied}"
        );
        assert!(applied.ok().contains("size = \"large\""));
    }
}
