//! Tests the units that a `terragrunt.stack.hcl` generates.

use super::{MODULE, ROOT};
use crate::sandbox::Sandbox;

pub(super) const VPC: &str = "live/.terragrunt-stack/vpc";
pub(super) const DB: &str = "live/.terragrunt-stack/app/.terragrunt-stack/db";
pub(super) const WEB: &str = "live/.terragrunt-stack/app/.terragrunt-stack/web";

const PLAIN: &str = r#"
include "root" {
  path = find_in_parent_folders("root.hcl")
}
terraform {
  source = "${get_repo_root()}/modules//it"
}
inputs = { name = values.name }
"#;

pub(super) const OUTER: &str = r#"
unit "vpc" {
  source = "../units/plain"
  path   = "vpc"
  values = { name = "vpc" }
}
stack "app" {
  source = "../stacks/app"
  path   = "app"
  values = { size = "small" }
}
"#;

const INNER: &str = r#"
unit "db" {
  source = "${get_repo_root()}/units/needs"
  path   = "db"
  values = { name = "db-${values.size}", other = "../../../vpc" }
}
unit "web" {
  source = "${get_repo_root()}/units/needs"
  path   = "web"
  values = { name = "web", other = "../db" }
}
"#;

/// A stack file with a unit and a nested stack of two more, each of which needs the one before. It is adopted.
pub(super) fn adopted() -> Sandbox {
    let needs = PLAIN
        .replace("name = values.name", "name = values.name, given = dependency.other.outputs.id")
        + "dependency \"other\" {\n  config_path = values.other\n}\n";
    let repo = Sandbox::new(&[
        (".gitignore", "states\n.terragrunt-cache\n.terragrunt-stack\n"),
        ("root.hcl", ROOT),
        ("env.hcl", "locals {}\n"),
        ("modules/it/main.tf", MODULE),
        ("units/plain/terragrunt.hcl", PLAIN),
        ("units/needs/terragrunt.hcl", &needs),
        ("units/unused/terragrunt.hcl", PLAIN),
        ("stacks/app/terragrunt.stack.hcl", INNER),
        ("live/terragrunt.stack.hcl", OUTER),
    ]);
    assert_eq!(repo.terrace("init --adopt").ok(), "Created live/stack.tm.hcl\nCreated terrace.hcl\n");
    repo.branch_off();
    repo
}

pub(super) fn lines(dirs: &[&str]) -> String {
    dirs.iter().map(|dir| format!("{dir}\n")).collect()
}

#[test]
fn each_unit_is_ordered_and_selected_on_its_own() {
    let repo = adopted();
    assert_eq!(repo.terrace("list --run-order").ok(), lines(&[VPC, DB, WEB]));
    assert_eq!(repo.terrace("check --strict").ok(), "No findings\n");
    repo.terrace("generate --check").ok();
    let more = "unit \"new\" {\n  source = \"../units/plain\"\n  path = \"new\"\n}\n";
    for (edit, expected) in [
        ("echo '# why' >> live/terragrunt.stack.hcl", &[][..]),
        ("sed -i.bak s/small/large/ live/terragrunt.stack.hcl; rm live/*.bak", &[DB]),
        ("sed -i.bak 's/name = \"web\"/name = \"www\"/' stacks/app/*.hcl; rm stacks/app/*.bak", &[WEB]),
        ("echo >> units/plain/terragrunt.hcl", &[VPC]),
        ("echo >> units/unused/terragrunt.hcl", &[]),
        ("echo >> modules/it/main.tf", &[DB, WEB, VPC]),
        ("echo 'locals {}' > live/env.hcl", &[DB, WEB, VPC]),
        (&format!("printf '{more}' >> live/terragrunt.stack.hcl"), &["live/.terragrunt-stack/new"]),
    ] {
        repo.sh(edit);
        assert_eq!(repo.terrace("list --changed").ok(), lines(expected), "{edit}");
        repo.sh("git reset -q --hard; git clean -qf");
    }
    assert_eq!(repo.terrace("list --affected-by stacks/app/terragrunt.stack.hcl").ok(), lines(&[DB, WEB]));
    assert!(!repo.exists("live/.terragrunt-stack"));
}

#[test]
fn a_new_path_moves_the_state_and_only_a_block_that_is_gone_removes_a_unit() {
    let repo = adopted();
    repo.write("live/terragrunt.stack.hcl", OUTER.replace("path   = \"app\"", "path   = \"shop\""));
    repo.terrace("check").refused(&["differs from the base commit's"]);
    repo.write("live/terragrunt.stack.hcl", OUTER.split("stack \"app\"").next().unwrap());
    assert_eq!(repo.terrace("list --changed --deleted").ok(), lines(&[DB, WEB]));
    repo.sh("git reset -q --hard; echo > terrace.hcl; git commit -qam off");
    repo.terrace("run --changed --deleted -- true").refused(&["is only no longer followed"]);
}

#[test]
fn moving_a_template_rewrites_the_sources_that_name_it() {
    let repo = adopted();
    repo.terrace("move units catalog").ok();
    assert!(repo.read("live/terragrunt.stack.hcl").contains("\"../catalog/plain\""));
    assert!(repo.read("stacks/app/terragrunt.stack.hcl").contains("}/catalog/needs\""));
    assert_eq!(repo.terrace("list --run-order").ok(), lines(&[VPC, DB, WEB]));
}

#[test]
#[ignore = "needs terragrunt"]
fn run_generates_the_units_first() {
    let names = adopted().sh("terrace run --quiet -- grep -h name terragrunt.values.hcl | tr -d ' '");
    assert_eq!(names, "name=\"vpc\"\nname=\"db-small\"\nname=\"web\"\n");
}
