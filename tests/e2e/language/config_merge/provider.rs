//! Tests terrace as the config-merger provider.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use crate::sandbox::{STACK, Sandbox, TERRACE};

const PACKAGE: &str = "registry.terraform.io/stefan-kiss/config-merger/1.0.0/linux_arm64";
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

pub const PROVIDER: &str = r#"
terraform {
  required_providers {
    config-merger = {
      source  = "registry.terraform.io/stefan-kiss/config-merger"
      version = "=1.0.0"
    }
  }
}
provider "config-merger" {
  project_config = "config/{{facts.environment}}/{{facts.region}}/{{facts.project}}"
  config_globs   = ["config.yaml", "*.config.yaml"]
}
"#;

/// A data source `it` for this path, and a resource and an output `size` that follow it.
pub fn reading(path: &str) -> String {
    format!(
        r#"data "config-merger_merged" "it" {{ config_path = {path} }}
        resource "terraform_data" "size" {{ input = yamldecode(data.config-merger_merged.it.result).size }}
        output "size" {{ value = terraform_data.size.output }}
        "#
    )
}

fn project(files: &[(&str, &str)]) -> Sandbox {
    let repo = Sandbox::new(files);
    repo.write("config/config.yaml", "size: small\nname: (( concat facts.project \"-\" facts.region ))\n");
    repo.write("config/production/config.yaml", "size: medium\nversioned: yes\n");
    repo.write("config/production/us-west-2/s3bucket/size.config.yaml", "size: large\n");
    repo.write("config/production/us-west-2/s3bucket/unread.yaml", "size: wrong\n");
    repo.write("config/development/us-east-2/s3bucket/config.yaml", "");
    repo.write(".gitignore", ".terraform\n*.tfstate*\n");
    repo.sh("terrace provider install ~/mirror > ~/.tofurc");
    repo
}

/// Runs `test` with each program that starts providers.
fn with_both(test: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| {
        scope.spawn(|| test("tofu"));
        test("terraform");
    });
}

#[test]
fn installing_keeps_what_is_not_ours() {
    let sandbox = Sandbox::without_git();
    let output = sandbox.terrace("provider install mirror");
    assert!(output.stderr.contains("Lock files will record h1:"), "{output}");
    assert!(output.ok().contains(r#"path    = "$SANDBOX/repo/mirror""#));
    sandbox.terrace("provider install mirror").ok();
    let program = format!("mirror/{PACKAGE}/terraform-provider-config-merger_v1.0.0");
    sandbox.attempt(&format!("PATH= {program}")).refused(&["only Terraform or OpenTofu can start"]);
    sandbox
        .attempt(&format!("TF_PLUGIN_MAGIC_COOKIE={COOKIE} PLUGIN_PROTOCOL_VERSIONS=4,5 {program}"))
        .refused(&["needs plugin protocol 6"]);

    sandbox.write(&program, "the published one");
    sandbox.terrace("provider install mirror").refused(&["belongs to another package"]);
    assert_eq!(sandbox.read(&program), "the published one");
}

#[test]
fn the_socket_is_private_and_goes_with_the_program_that_started_the_plugin() {
    let sandbox = Sandbox::without_git();
    std::os::unix::fs::symlink(TERRACE, sandbox.path("terraform-provider-config-merger")).unwrap();
    let too_long = sandbox.path(&"long".repeat(30));
    std::fs::create_dir(&too_long).unwrap();
    let mut command = sandbox.command("bash");
    command.args(["-c", "umask 0; ./terraform-provider-config-merger & read"]).env("TMPDIR", too_long);
    command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut parent = command.spawn().unwrap();
    let handshake = BufReader::new(parent.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let socket = PathBuf::from(handshake.strip_prefix("1|6|unix|").unwrap().strip_suffix("|grpc|").unwrap());
    let dir = socket.parent().unwrap();
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    parent.wait().unwrap();
    let is_gone = || {
        std::thread::sleep(Duration::from_millis(100));
        !dir.exists()
    };
    assert!((0..600).any(|_| is_gone()));
}

#[test]
fn changes_and_moves_follow_the_merged_files() {
    let production = reading(r#""../../config/production/us-west-2/s3bucket""#);
    let computed = "locals { top = join(\"/\", [\"..\", \"..\"]) }\n".to_owned()
        + &reading(r#""${local.top}/config/development/us-east-2/s3bucket""#);
    let repo = project(&[
        ("stacks/production/main.tf", &format!("{PROVIDER}{production}")),
        ("stacks/production/stack.tm", STACK),
        ("stacks/development/main.tf", &format!("{PROVIDER}{computed}")),
        ("stacks/development/stack.tm", STACK),
    ]);
    repo.branch_off();
    let selected_by = |file: &str| {
        repo.write(file, "size: other\n");
        let selected = repo.sh("terrace list --changed");
        repo.sh("git checkout -q .; git clean -fdq");
        selected.replace('\n', " ")
    };
    assert_eq!(selected_by("config/config.yaml"), "stacks/development stacks/production ");
    assert_eq!(selected_by("config/production/us-west-2/new.config.yaml"), "stacks/production ");
    assert_eq!(selected_by("config/production/us-west-2/s3bucket/unread.yaml"), "");
    assert_eq!(selected_by("config/production/us-east-2/config.yaml"), "");

    let moved = repo.terrace("move stacks/production stacks/aws/production");
    assert!(!moved.stderr.contains("warning") && moved.code == Some(0), "{moved}");
    assert!(
        repo.read("stacks/aws/production/main.tf")
            .contains(r#""../../../config/production/us-west-2/s3bucket""#)
    );
    let moved = repo.terrace("move stacks/development stacks/aws/development");
    assert_eq!(moved.stderr.matches("/stacks/config, which does not exist").count(), 1, "{moved}");
    repo.terrace("move config/production config/live").ok();
    assert!(repo.read("stacks/aws/production/main.tf").contains("../config/live/us-west-2/s3bucket"));
    let moved = repo.terrace("move config settings");
    assert!(moved.stderr.contains("does not fit the layout"), "{moved}");
}

#[test]
#[ignore = "needs tofu and terraform"]
fn both_data_sources_are_planned_and_applied() {
    with_both(|program| {
        let published = r#"data "config-merger_result" "other" { config_path = "config/development/us-east-2/s3bucket" }
            output "other" { value = data.config-merger_result.other.id }
            output "all" { value = data.config-merger_merged.it.result }"#;
        let main = format!("{PROVIDER}{}{published}", reading(r#""config/production/us-west-2/s3bucket""#));
        let repo = project(&[("main.tf", &main)]);
        let run = |arguments: &str| repo.attempt(&format!("TM_ARG_CHDIR=config {program} {arguments}"));
        for arguments in ["init", "validate", "plan -out=saved", "apply saved", "plan -detailed-exitcode"] {
            run(arguments).ok();
        }
        let facts = "facts:\n  environment: production\n  project: s3bucket\n  region: us-west-2\n";
        assert_eq!(
            run("output -raw all").ok(),
            format!("{facts}name: s3bucket-us-west-2\nsize: large\nversioned: true\n")
        );
        assert_eq!(
            run("output -raw other").ok(),
            facts.replace("production", "development").replace("west", "east")
        );

        // Another mirror, where Terraform looks by itself and with no link to terrace, fits the same lock file.
        let said = repo.attempt("terrace provider install ~/.terraform.d/plugins").stderr;
        let hash =
            said.split_whitespace().find(|word| word.starts_with("h1:")).unwrap().trim_end_matches('.');
        assert!(repo.read(".terraform.lock.hcl").contains(hash));
        repo.sh("rm -r .terraform ~/mirror ~/.terraform.d/plugins/*/*/*/terrace; : > ~/.tofurc");
        run("init -lockfile=readonly").ok();
        run("destroy -auto-approve").ok();
    });
}

#[test]
#[ignore = "needs tofu and terraform"]
fn what_is_not_known_waits_for_the_apply() {
    with_both(|program| {
        let later = "resource \"terraform_data\" \"later\" { input = [\"production\", \"*.config.yaml\"] }\n";
        let data = reading(r#""config/${terraform_data.later.output[0]}/us-west-2/s3bucket""#);
        let provider = PROVIDER.replace("\"*.config.yaml\"", "terraform_data.later.output[1]");
        let repo = project(&[("main.tf", &format!("{provider}{later}{data}"))]);
        let plan = repo.sh(&format!("{program} init; {program} plan -no-color -out=saved"));
        assert!(plan.contains("will be read during apply"), "{plan}");
        assert_eq!(repo.sh(&format!("{program} apply saved >&2; {program} output -raw size")), "large");

        let data = reading(r#""config/production/us-west-2/s3bucket""#);
        repo.write("main.tf", format!("{provider}{later}{data}"));
        repo.attempt(&format!("rm terraform.tfstate; {program} plan -no-color"))
            .refused(&["`config_globs` is not known until the apply", "depends_on"]);
        let data = data
            .replace("{ config_path", "{\n depends_on = [terraform_data.later]\n config_path")
            .replace("s3bucket\" }", "s3bucket\"\n}");
        repo.write("main.tf", format!("{provider}{later}{data}"));
        assert_eq!(
            repo.sh(&format!("{program} apply -auto-approve >&2; {program} output -raw size")),
            "large"
        );
    });
}

#[test]
#[ignore = "needs tofu and terraform"]
fn mistakes_reach_the_user_with_their_places() {
    with_both(|program| {
        let repo = project(&[("provider.tf", PROVIDER)]);
        repo.sh(&format!("{program} init"));
        let plan = |path: &str| {
            repo.write("main.tf", reading(&format!("{path:?}")));
            repo.attempt(&format!("{program} plan -no-color"))
        };
        plan("config/prodution/us-west-2/s3bucket")
            .refused(&["Error: config/prodution does not exist", "`production`?"]);
        plan("elsewhere/config/production/us-west-2/s3bucket")
            .refused(&["the root of the layout, does not exist"]);
        plan("config/production").refused(&["does not fit the layout"]);

        let sound = "config/production/us-west-2/s3bucket";
        repo.write("config/production/config.yaml", "account: 012345670123\n");
        plan(sound).refused(&["Error: config/production/config.yaml:1:10: YAML reads"]);
        repo.write(
            "config/production/config.yaml",
            "account: '012345670123'\ntoken: (( vault \"a:b\" ))\nb: (( grab sise ))\n",
        );
        plan(sound).refused(&[
            "Error: config/production/config.yaml:2:8: token:",
            "`allow_secrets = true`",
            "3 | b: (( grab sise ))",
        ]);
        repo.write("provider.tf", PROVIDER.replace("{{facts.project}}", "{{facts.project}"));
        repo.attempt(&format!("{program} validate -no-color")).refused(&["is not a key in double braces"]);
    });
}

#[test]
#[ignore = "needs tofu"]
fn a_review_is_applied_only_with_the_yaml_that_it_saw() {
    let main = format!("{PROVIDER}{}", reading(r#""../config/production/us-west-2/s3bucket""#));
    let repo =
        project(&[("a/main.tf", &main), ("a/stack.tm", STACK), ("b/main.tf", &main), ("b/stack.tm", STACK)]);
    repo.sh("tofu -chdir=a init; echo /b/.terraform.lock.hcl >> .gitignore");
    repo.branch_off();
    repo.sh("terrace plan --out ../review");
    repo.write("config/production/us-west-2/s3bucket/size.config.yaml", "size: huge\n");
    repo.commit();
    repo.terrace("apply ../review").refused(&["/a"]);
    assert!(!repo.exists("a/terraform.tfstate"));
    repo.sh("terrace plan --changed --out ../second; terrace apply ../second");
    assert_eq!(repo.sh("tofu -chdir=a output -raw size; tofu -chdir=b output -raw size"), "hugehuge");
    assert_eq!(repo.read("a/.terraform.lock.hcl"), repo.read("b/.terraform.lock.hcl"));
}
