//! Tests one stack in several environments, waves, and order from state reads.

use crate::sandbox::{STACK, Sandbox};

const BLOCKS: &str = r#"
deployment "production" {
  stacks    = ["/apps/*"]
  workspace = deployment.name
  var_files = ["/vars/${deployment.name} ${terramate.stack.name}.tfvars"]
  after     = ["staging"]
}
deployment "staging" {
  stacks    = ["/apps/*"]
  workspace = deployment.name
  var_files = ["/vars/${deployment.name} ${terramate.stack.name}.tfvars"]
}
order {
  state_reads = true
}
"#;

const SIZE: &str = "variable \"size\" {}\noutput \"size\" {\n value = var.size\n}\n";
const READS_WEB: &str = r#"data "terraform_remote_state" "web" {
  backend = "local"
  config  = { path = "../web/terraform.tfstate.d/${terraform.workspace}/terraform.tfstate" }
}
output "web" {
  value = data.terraform_remote_state.web.outputs.size
}
"#;

/// `api` reads the state of `web`, and `dns` has no deployment.
fn apps() -> Sandbox {
    let repo = Sandbox::new(&[
        ("terrace.hcl", BLOCKS),
        (".gitignore", ".terraform*\n*.tfstate*\n"),
        ("dns/stack.tm", STACK),
        ("apps/api/web.tf", READS_WEB),
    ]);
    for app in ["api", "web"] {
        repo.write(&format!("apps/{app}/stack.tm"), STACK);
        repo.write(&format!("apps/{app}/main.tf"), SIZE);
        for name in ["staging", "production"] {
            repo.write(&format!("vars/{name} {app}.tfvars"), format!("size = \"{name}-{app}\"\n"));
        }
    }
    repo.branch_off();
    repo
}

#[test]
fn the_order_follows_waves_and_state_reads() {
    let repo = apps();
    assert_eq!(repo.terrace("list").ok(), "apps/api\napps/web\ndns\n");
    insta::assert_snapshot!(repo.terrace("list --deployments --run-order").ok(), @r"
    apps/web@staging
    dns
    apps/api@staging
    apps/web@production
    apps/api@production
    ");
    assert!(repo.terrace("graph").ok().contains("n2 -- state --> n1"));
    assert_eq!(repo.terrace("check --strict").ok(), "No findings\n");
    repo.terrace("list --deployment prodution").refused(&["did you mean `production`"]);
}

#[test]
fn a_var_file_selects_its_deployment_and_then_its_readers() {
    let repo = apps();
    repo.write("vars/production web.tfvars", "size = 1\n");
    insta::assert_snapshot!(repo.terrace("list --changed --deployments --why --include-all-dependents"), @r"
    exit: 0
    --- stdout
    apps/api@production - stack reads the state of /apps/web
    apps/web@production - stack takes variables from /vars/production web.tfvars, and /vars/production web.tfvars changed
    ");
    let json: serde_json::Value = serde_json::from_str(&repo.terrace("list --format json").ok()).unwrap();
    assert_eq!(
        (&json[0]["state_reads"][0], &json[0]["deployments"][1]),
        (&"/apps/web".into(), &"staging".into())
    );
    repo.sh("rm 'vars/production web.tfvars'");
    repo.terrace("list --changed").refused(&["terrace.hcl:5", "does not exist"]);
}

#[test]
fn a_failed_wave_holds_back_the_next_until_it_is_resumed() {
    let repo = apps();
    let run = "terrace run --continue-on-error --report ~/r.json $FLAGS -- sh -c 'echo ${PWD##*/}@$TF_WORKSPACE; test ${PWD##*/} != web || test -e ~/fixed'";
    assert_eq!(
        repo.attempt(run).refused(&["failed: /apps/web@staging"]).stdout,
        "web@staging\ndns@\napi@staging\n"
    );
    assert_eq!(
        repo.sh(&format!("touch ~/fixed; FLAGS='--resume ../home/r.json'; {run}")),
        "web@staging\nweb@production\napi@production\n"
    );
}

#[test]
fn two_deployments_may_not_have_one_state() {
    let repo = apps();
    repo.write("terrace.hcl", BLOCKS.replace("workspace = deployment.name", ""));
    repo.terrace("run -X --deployment staging -- true").refused(&["have the same state"]);
    repo.terrace("check").refused(&["state-shared"]);
}

#[test]
fn a_deployment_that_is_dropped_is_removed_unless_it_is_renamed() {
    let repo = apps();
    let removed = || repo.sh("terrace run -X --changed --deleted -- sh -c 'echo ${PWD##*/}@$TF_WORKSPACE'");
    repo.write("terrace.hcl", BLOCKS.replacen("/apps/*", "/apps/web", 1).replace("[\"staging\"]", "[]"));
    assert_eq!(removed(), "api@production\n");
    assert_eq!(repo.terrace("list --changed --deleted").ok(), "");
    repo.write(
        "terrace.hcl",
        BLOCKS.replacen("deployment.name", "\"production\"", 2).replacen("\"production\" {", "\"live\" {", 1),
    );
    assert_eq!(removed(), "");
}

#[test]
fn a_matrix_has_the_wanted_stacks_and_heeds_its_limit() {
    let repo = Sandbox::new(&[("a/stack.tm", "stack {\n wants = [\"/s1\"]\n}\n")]);
    for number in 0..256 {
        repo.write(&format!("s{number}/stack.tm"), STACK);
    }
    assert_eq!(repo.terrace("-C a list --format matrix").ok().matches("path").count(), 2);
    assert!(repo.terrace("list --format matrix").stderr.contains("--shard 1/2"));
    let [first, second] = [1, 2].map(|part| repo.terrace(&format!("list --format matrix --shard {part}/2")));
    assert_eq!(
        (first.stdout.matches("path").count(), second.stdout.matches("path").count(), &*first.stderr),
        (129, 128, "")
    );
}

#[test]
#[ignore = "needs OpenTofu"]
fn each_deployment_has_its_own_state_variables_and_reads() {
    let repo = apps();
    repo.sh("terrace -C apps run --parallel 4 -- sh -c 'tofu init && tofu plan -out .terraform-$TERRACE_DEPLOYMENT && tofu apply .terraform-$TERRACE_DEPLOYMENT'");
    let outputs = repo.sh("terrace -C apps/api run -- tofu output");
    assert_eq!(
        outputs,
        "size = \"staging-api\"\nweb = \"staging-web\"\nsize = \"production-api\"\nweb = \"production-web\"\n"
    );
}
