//! Tests the everyday jobs on the example monorepo in `stacks/` and `modules/`.

use crate::sandbox::Sandbox;

const DEVELOPMENT: &str = "stacks/aws/acme-development";

/// A copy of the example, committed, on a branch of its own.
fn example() -> Sandbox {
    let repo = Sandbox::copy_of(&["terramate.tm.hcl", "stacks", "modules"]);
    repo.branch_off();
    repo
}

#[test]
fn the_committed_files_are_current_and_formatted() {
    let repo = example();
    assert_eq!(
        repo.terrace("generate --detailed-exit-code").ok(),
        "Nothing to do, generated code is up to date\n"
    );
    assert_eq!(repo.terrace("fmt --check").ok(), "");
}

#[test]
fn a_new_stack_arrives_with_its_backend_and_providers() {
    let repo = example();
    let created = repo.terrace(&format!("-C {DEVELOPMENT}/eu-west-1 create queue")).ok();
    assert_eq!(created, format!("Created stack /{DEVELOPMENT}/eu-west-1/queue\n"));
    let files = repo.sh(&format!("ls {DEVELOPMENT}/eu-west-1/queue"));
    assert_eq!(
        files,
        "000_terramate_generated_terraform.tf\n001_terramate_generated_providers.tf\nstack.tm.hcl\n"
    );
    let id =
        repo.terrace(&format!("-C {DEVELOPMENT}/eu-west-1/queue experimental eval terramate.stack.id")).ok();
    assert_eq!(uuid::Uuid::parse_str(id.trim()).unwrap().get_version_num(), 4);
    let backend = repo.read(&format!("{DEVELOPMENT}/eu-west-1/queue/000_terramate_generated_terraform.tf"));
    assert!(
        backend.contains(&format!("by-id/{}/", id.trim())) && backend.contains("tf-state-euw1-111111111111")
    );
}

#[test]
fn moving_a_stack_to_another_region_changes_only_its_providers() {
    let repo = example();
    repo.sh(&format!("git mv {DEVELOPMENT}/eu-west-1/acm {DEVELOPMENT}/us-east-1/acm"));
    insta::assert_snapshot!(repo.terrace("generate --detailed-exit-code"), @r"
    exit: 2
    --- stdout
    Code generation report

    Successes:

    - /stacks/aws/acme-development/us-east-1/acm
    	[~] 001_terramate_generated_providers.tf

    Hint: '+', '~' and '-' mean the file was created, changed and deleted, respectively.
    ");
    assert!(
        repo.read(&format!("{DEVELOPMENT}/us-east-1/acm/001_terramate_generated_providers.tf"))
            .contains("\"us-east-1\"")
    );
}

#[test]
fn editing_a_module_lists_only_its_callers() {
    let repo = example();
    repo.sh("echo '# edited' >> modules/acm-certificate/main.tf");
    repo.commit();
    assert_eq!(
        repo.terrace("list --changed").ok(),
        format!("{DEVELOPMENT}/eu-west-1/acm\nstacks/aws/acme-production/eu-west-1/acm\n")
    );
    repo.sh("echo '# edited' >> modules/dns-record/main.tf");
    repo.commit();
    assert_eq!(
        repo.terrace(&format!("-C {DEVELOPMENT} list --changed")).ok(),
        "eu-west-1/acm\neu-west-1/dns\n"
    );
}

#[test]
fn editing_a_comment_in_an_import_lists_nothing() {
    let repo = example();
    repo.sh("echo '# a note' >> stacks/imports/000_terraform.tm.hcl; terrace generate --detailed-exit-code");
    repo.commit();
    assert_eq!(repo.terrace("list --changed").ok(), "");
}
