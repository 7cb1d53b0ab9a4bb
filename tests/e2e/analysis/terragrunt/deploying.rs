//! Tests `plan` and `apply` with the real Terragrunt.

use serde_json::{Value, json};

use super::stack_files::{DB, OUTER, VPC, WEB, adopted};
use super::{MODULE, NEEDS_NET, ROOT, bare_stacks, unit};
use crate::sandbox::Sandbox;

/// Commits what there is, and puts it on the default branch.
fn publish(repo: &Sandbox) {
    repo.sh(
        "git add -A; git commit -q --allow-empty -m more; git checkout -q -B main; git push -q origin main",
    );
}

/// Plans and applies what is pending, and gives what `plan` has said.
fn deploy(repo: &Sandbox) -> String {
    publish(repo);
    repo.sh("rm -rf ../plans");
    let planned = repo.terrace("plan --pending --out ../plans");
    let said = planned.to_string();
    planned.ok();
    repo.terrace("apply ../plans --allow-destroy").ok();
    said
}

fn has_resources(repo: &Sandbox, dir: &str) -> bool {
    let state = format!("states/{dir}.tfstate");
    repo.exists(&state) && repo.read(&state).contains("terraform_data")
}

fn pending(repo: &Sandbox) -> String {
    repo.terrace("list --pending").ok().to_string()
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn nested_generated_units_are_planned_applied_and_removed() {
    let repo = adopted();
    deploy(&repo);
    assert_eq!(pending(&repo), "");
    assert!(repo.read(&format!("states/{WEB}.tfstate")).contains("web with db-small with vpc with nothing"));

    repo.write("live/terragrunt.stack.hcl", OUTER.split("stack \"app\"").next().unwrap());
    deploy(&repo);
    assert_eq!([VPC, DB, WEB].map(|dir| has_resources(&repo, dir)), [true, false, false]);
    assert_eq!(repo.terrace("status").ok().matches(".terragrunt-stack").count(), 1);
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn the_units_of_a_stack_in_git_are_known_in_plan() {
    let repo = adopted();
    let catalog = format!("git::file://{}", repo.path("../catalog").display());
    let block = |name: &str| {
        format!(
            "unit \"{name}\" {{\n source = \"{catalog}//units/plain?ref=v1\"\n path = \"{name}\"\n values = {{ name = \"{name}\" }}\n}}\n"
        )
    };
    repo.write("../catalog/stacks/two/terragrunt.stack.hcl", block("a") + &block("b"));
    repo.sh("cp -R units ../catalog; cd ../catalog; git init -q; git add -A; git commit -qm one; git tag v1");
    repo.write(
        "live/terragrunt.stack.hcl",
        format!("stack \"two\" {{\n source = \"{catalog}//stacks/two?ref=v1\"\n path = \"two\"\n}}\n"),
    );
    assert_eq!(repo.terrace("list").ok(), "live/.terragrunt-stack/two\n");

    deploy(&repo);
    let dirs = ["a", "b"].map(|name| format!("live/.terragrunt-stack/two/.terragrunt-stack/{name}"));
    assert!(dirs.iter().all(|dir| has_resources(&repo, dir)));
    assert!(!repo.terrace("plan --pending").to_string().contains("two"));
    assert!(!repo.terrace("status").ok().contains("removed"));

    // A download that fails is no removal.
    repo.sh("mv ../catalog ../away");
    let failed = repo.terrace("plan --pending").to_string();
    assert!(failed.contains("its source is not at hand") && !failed.contains(&dirs[0]), "{failed}");
    repo.sh("mv ../away ../catalog");

    repo.write("live/terragrunt.stack.hcl", "");
    deploy(&repo);
    assert!(!dirs.iter().any(|dir| has_resources(&repo, dir)));
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn an_excluded_unit_is_left_out_and_stays_pending() {
    let repo = bare_stacks();
    let off = "exclude {\n if = get_env(\"ON\", \"\") == \"\"\n actions = [\"all\"]\n exclude_dependencies = true\n}\n";
    repo.write("live/app/terragrunt.hcl", unit(&format!("{NEEDS_NET}{off}")));
    repo.write("live/later/terragrunt.hcl", unit("exclude {\n if = true\n actions = [\"destroy\"]\n}\n"));
    assert!(deploy(&repo).contains("/live/net is left out: /live/app is excluded with its dependencies"));
    assert_eq!(pending(&repo), "live/app\nlive/net\n");

    repo.sh("git rm -rq live/app live/later");
    repo.write("live/.terragrunt-excludes", "./net\n");
    assert!(deploy(&repo).contains("/live/later is left out: it is excluded from `destroy`"));
    assert_eq!(["live/net", "live/later"].map(|dir| has_resources(&repo, dir)), [false, true]);
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn a_unit_may_have_its_own_arguments_hooks_and_mocks() {
    let repo = bare_stacks();
    let with = |inside: &str| unit("").replace("it\"\n", &format!("it\"\n{inside}"));
    let extra = |commands: &str, words: &str| {
        format!("extra_arguments \"x\" {{\n commands = [{commands}]\n arguments = [{words}]\n}}\n")
    };
    let hook = "after_hook \"scan\" {\n commands = [\"plan\"]\n execute = [\"sh\", \"-c\", \"echo {}; test -s kept\"]\n}\n";
    repo.write("live/net/terragrunt.hcl", with(&(extra("\"plan\"", "\"-out=kept\"") + hook)));
    repo.write("live/later/terragrunt.hcl", with(&extra("\"plan\"", "\"-target=terraform_data.it\"")));
    let mocked =
        NEEDS_NET.replace("net\"\n", "net\"\n skip_outputs = true\n mock_outputs = { id = \"fixed\" }\n");
    repo.write("live/app/terragrunt.hcl", unit(&mocked));
    deploy(&repo);
    assert!(repo.read("states/live/app.tfstate").contains("near with fixed"));
    assert_eq!(pending(&repo), "live/later\n");

    repo.write("live/later/terragrunt.hcl", with(&extra("\"plan\", \"apply\"", "\"-var\", \"given=1\"")));
    let failed = repo.terrace("-C live/later plan").to_string();
    assert!(failed.contains("write them as one"), "{failed}");
}

#[test]
fn a_stack_file_that_is_not_followed_fails_the_plan() {
    let repo = adopted();
    repo.write("terrace.hcl", "");
    let output = repo.terrace("plan").to_string();
    assert!(output.contains("generated_units = true") && !output.starts_with("exit: 0"), "{output}");
}

/// The units `net`, `db` and `app`, each of which depends on the one before it.
fn chain_of_units() -> Sandbox {
    let network = r#"
        variable "zone" {}
        resource "terraform_data" "vpc" { triggers_replace = var.zone }
        output "vpc" { value = { id = terraform_data.vpc.id, name = "main" } }
        output "zone" { value = var.zone }
        output "key" {
          value     = "hunter-${var.zone}"
          sensitive = true
        }"#;
    let database = r#"
        variable "vpc" {
          type = object({ id = string, name = string, ports = optional(set(string), ["80"]) })
          validation {
            condition     = length(var.vpc.id) == 36
            error_message = "That is no id."
          }
        }
        variable "zone" { type = string }
        variable "key" { type = string }
        variable "digest" { type = string }
        resource "terraform_data" "by_id" { triggers_replace = var.vpc.id }
        resource "terraform_data" "by_digest" { triggers_replace = var.digest }
        resource "terraform_data" "by_zone" { input = [var.zone, var.key] }
        resource "terraform_data" "by_name" {
          for_each         = var.vpc.ports
          triggers_replace = [var.vpc.name, abspath(path.root)]
        }
        output "id" { value = terraform_data.by_id.id }"#;
    let database_inputs = r#"
        dependency "net" { config_path = "../net" }
        inputs = {
          vpc    = dependency.net.outputs.vpc
          digest = md5(dependency.net.outputs.vpc.id)
          zone   = dependency.net.outputs.zone
          key    = dependency.net.outputs.key
        }"#;
    let repo = Sandbox::new(&[
        (".gitignore", "states\n.terragrunt-cache\n"),
        ("root.hcl", ROOT),
        ("env.hcl", "locals {\n  name = \"near\"\n}\n"),
        ("modules/net/main.tf", network),
        ("modules/db/main.tf", database),
        ("modules/it/main.tf", MODULE),
        ("live/net/terragrunt.hcl", &unit("inputs = { zone = \"north\" }").replace("//it", "//net")),
        ("live/db/terragrunt.hcl", &unit(database_inputs).replace("//it", "//db")),
        ("live/app/terragrunt.hcl", &unit(&NEEDS_NET.replace("net", "db"))),
    ]);
    repo.terrace("create --all-terragrunt").ok();
    repo.branch_off();
    repo
}

#[test]
#[ignore = "needs terragrunt, tofu and terraform"]
fn a_chain_of_units_takes_one_review_and_only_what_must_be_is_replaced() {
    for program in ["tofu", "terraform"] {
        let repo = chain_of_units();
        let plan = format!("plan --pending --terraform {program} --out ../plans");
        publish(&repo);
        let mut shown = repo.terrace(&plan).ok();
        shown += &repo.terrace("apply ../plans").ok();
        assert_eq!(pending(&repo), "", "{shown}");

        repo.sh("sed -i.old s/north/south/ live/net/terragrunt.hcl; rm live/net/terragrunt.hcl.old");
        publish(&repo);
        let snapshot = "git status --short; cksum states/live/*.tfstate";
        let before = repo.sh(snapshot);
        shown += &repo.terrace(&plan).ok();
        assert_eq!(repo.sh(snapshot), before, "a preview changes nothing");
        let review: Value =
            serde_json::from_str(&repo.terrace("review ../plans --format json").ok()).unwrap();
        let stacks = review["stacks"].as_array().unwrap();
        let database = stacks.iter().find(|it| it["stack"] == "/live/db").unwrap();
        let changes = database["resources"].as_array().unwrap().iter();
        let changes: Vec<String> = changes.map(|it| format!("{} {}", it["action"], it["address"])).collect();
        assert_eq!(
            changes.join(", ").replace('"', "").replace("terraform_data.", ""),
            "replace by_digest, replace by_id, update by_zone"
        );
        let by_zone = database["upstream"].as_array().unwrap().iter().find(|it| it["output"] == "zone");
        assert_eq!(by_zone.unwrap()["addresses"], json!(["terraform_data.by_zone"]));

        shown += &repo.terrace("apply ../plans --allow-destroy").ok();
        assert!(!shown.contains("hunter") && !shown.contains("known-yet"), "{shown}");
        repo.terrace(&format!("plan --terraform {program} --detailed-exit-code")).ok();
    }
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn a_unit_waits_only_if_terragrunt_needs_an_unknown_output_itself() {
    let generated = "generate \"it\" {\n path = \"it.tf\"\n if_exists = \"overwrite\"\n \
        contents = \"# ${dependency.net.outputs.id}\"\n}\n";
    for (code, said) in [
        (NEEDS_NET.replace("outputs.id", "outputs.idd"), "/live/app: failed"),
        (
            NEEDS_NET.replace("dependency.net.outputs.id", "jsondecode(dependency.net.outputs.id)"),
            "/live/app: deferred",
        ),
        (format!("{NEEDS_NET}{generated}"), "its `generate` needs one that is not known yet"),
    ] {
        let repo = bare_stacks();
        repo.write("live/app/terragrunt.hcl", unit(&code));
        let planned = repo.terrace("plan").to_string();
        assert!(planned.contains(said), "{planned}");
    }
}

/// A unit that gets a password from another, which Terragrunt alone has applied and whose password is rotated since.
fn unit_with_a_former_password() -> Sandbox {
    let vault = r#"
        variable "password" { type = string }
        output "password" {
          value     = var.password
          sensitive = true
        }"#;
    let app = r#"
        variable "password" { type = string }
        resource "terraform_data" "dsn" { input = "user=app password=${var.password}" }
        resource "terraform_data" "gone" { input = [var.password] }
        resource "terraform_data" "size" { input = "small" }"#;
    let app_inputs = r#"
        dependency "vault" { config_path = "../vault" }
        inputs = { password = dependency.vault.outputs.password }"#;
    let vault_unit = unit("inputs = { password = \"first-hunter\" }").replace("//it", "//vault");
    let repo = Sandbox::new(&[
        (".gitignore", "states\n.terragrunt-cache\n.terraform*\n"),
        ("root.hcl", ROOT),
        ("env.hcl", "locals {\n  name = \"near\"\n}\n"),
        ("modules/vault/main.tf", vault),
        ("modules/app/main.tf", app),
        ("live/vault/terragrunt.hcl", &vault_unit),
        ("live/app/terragrunt.hcl", &unit(app_inputs).replace("//it", "//app")),
    ]);
    repo.terrace("create --all-terragrunt").ok();
    repo.branch_off();
    let apply = |dir: &str| repo.sh(&format!("cd live/{dir}; terragrunt apply -auto-approve"));
    apply("vault");
    apply("app");
    repo.write("live/vault/terragrunt.hcl", vault_unit.replace("first", "second"));
    apply("vault");
    repo
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn a_former_secret_that_the_record_has_never_seen_stays_hidden() {
    let repo = unit_with_a_former_password();
    let edit = |old: &str, new: &str| {
        repo.write("modules/app/main.tf", repo.read("modules/app/main.tf").replace(old, new));
        publish(&repo);
    };
    edit("user=app password=", "secret: ");
    edit("resource \"terraform_data\" \"gone\"", "# ");

    // After this partial apply the state has the new password, and still the old one.
    let mut shown = repo.terrace("plan -C live/app --out ../../../some -- -target=terraform_data.dsn").ok();
    shown += &repo.terrace("apply ../some").ok();
    shown += &deploy(&repo);
    shown += &repo.sh("cat ../some/* ../plans/*");
    assert!(shown.contains("its old values are hidden") && !shown.contains("hunter"), "{shown}");

    edit("small", "large");
    let shown = deploy(&repo);
    assert!(shown.contains("\"small\" -> \"large\"") && !shown.contains("hunter"), "{shown}");
}
