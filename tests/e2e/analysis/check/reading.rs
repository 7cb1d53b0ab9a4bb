//! Tests that `check` passes only what it has read, and its rules about state reads and lock files.

use super::{assert_clean, backend, branched, findings, stack};
use crate::sandbox::STACK;

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    let repo = branched(&[
        ("s/stack.tm", STACK),
        ("s/main.tf", "module \"m\" {\n source = \"../m\"\n}\n"),
        ("m/main.tf", ""),
        ("unused/main.tf", "{"),
    ]);
    assert_clean(&repo);
    repo.write("m/main.tf", "locals {\n a = 1\n a = 2\n}\n");
    repo.write("s/terraform.tfvars", b"\xff\xfea\0");
    assert_eq!(
        findings(&repo),
        ["unreadable-code m/main.tf:3 /s", "unreadable-code s/terraform.tfvars:1 /s"]
    );
    repo.write("m/main.tf", "locals {");
    assert!(repo.terrace("graph").stderr.contains("m/main.tf"));
}

#[test]
fn a_repository_that_git_cannot_use_is_an_error() {
    let repo = branched(&[("s/stack.tm", STACK)]);
    for command in ["check", "list --changed"] {
        repo.attempt(&format!("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 terrace {command}"))
            .refused(&["safe.directory"]);
    }
    repo.write(".git/index", "damaged");
    repo.terrace("check").refused(&["index"]);
    let sarif: serde_json::Value =
        serde_json::from_str(&repo.terrace("check --format sarif").stdout).unwrap();
    assert!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            .is_string()
    );
}

#[test]
fn a_cycle_that_stops_every_run_is_an_error() {
    let repo =
        branched(&[("a/stack.tm", &stack("after = [\"/b\"]")), ("b/stack.tm", &stack("after = [\"/a\"]"))]);
    assert_eq!(findings(&repo), ["order-cycle a/stack.tm:1"]);
}

#[test]
fn a_state_read_must_be_ordered_and_find_its_output() {
    let own = |key: &str| backend("s3", &format!("bucket = \"b\"; key = \"{key}\""));
    let read = |key: &str| {
        format!(
            "data \"terraform_remote_state\" \"{key}\" {{\n backend = \"s3\"\n config = {{ bucket = \"b\", key = \"{key}\" }}\n}}\n"
        )
    };
    let uses = "locals {\n a = data.terraform_remote_state.net.outputs.vpc\n b = try(data.terraform_remote_state.net.outputs.maybe, 1)\n}\n";
    let repo = branched(&[
        ("app/stack.tm", STACK),
        ("app/main.tf", &(read("net") + &read("outside"))),
        ("app/uses.tf", uses),
        ("net/stack.tm", STACK),
        ("net/main.tf", &(own("net") + "output \"vpc\" {\n value = 1\n}\n")),
    ]);
    assert_clean(&repo);
    repo.write("terrace.hcl", "order {\n state_reads = false\n}\n");
    assert_eq!(findings(&repo), ["unordered-state-read app/main.tf:1 /app"]);
    repo.write("terrace.hcl", "order {\n state_reads = true\n}\n");
    assert_clean(&repo);
    repo.write("net/main.tf", own("net"));
    assert_eq!(findings(&repo), ["broken-state-read app/uses.tf:2 /app"]);
    repo.sh("rm -r net");
    assert_eq!(findings(&repo), ["broken-state-read app/main.tf:1 /app"]);
}

#[test]
fn a_lock_file_must_meet_the_constraints_of_all_modules() {
    let requires = |constraint: &str| {
        format!("terraform {{\n required_providers {{\n aws = {{ version = \"{constraint}\" }}\n }}\n}}\n")
    };
    let repo = branched(&[
        ("s/stack.tm", STACK),
        ("s/main.tf", &(requires("~> 5") + "module \"m\" {\n source = \"../m\"\n}\n")),
        (
            "s/.terraform.lock.hcl",
            "provider \"registry.opentofu.org/hashicorp/aws\" {\n version = \"5.40.0\"\n}\n",
        ),
        ("m/main.tf", &requires(">= 5.1, != 5.2.0")),
    ]);
    assert_clean(&repo);
    repo.write("m/main.tf", requires("~> 5.41.0"));
    assert_eq!(findings(&repo), ["stale-lock s/.terraform.lock.hcl:2 /s"]);
}
