//! Nothing is planned or applied against a state that is not the right one.

use super::*;

fn with_one_applied_stack() -> Sandbox {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &resource("x", "1"));
    repo.branch_off();
    deploy(&repo, "").ok();
    repo
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_mistyped_backend_or_lost_code_fails_until_the_stack_is_forgotten() {
    let repo = with_one_applied_stack();
    repo.sh("git rm -q a/*.tf; git commit -qm lost");
    repo.terrace("plan --pending").refused(&["no Terraform code", "terrace record forget /a"]);

    repo.sh("git revert --no-edit HEAD; sed -i 's/a.tfstate/typo.tfstate/' a/backend.tf; git commit -qam typo; git clean -xfdq");
    repo.terrace("plan --pending").refused(&["empty state", "a.tfstate", "typo.tfstate"]);
    repo.sh("terrace record forget a; git clean -xfdq");
    deploy(&repo, "").ok();
    assert_eq!(deployed(&repo, "typo").len(), 1);
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_review_of_one_workspace_is_not_applied_to_another() {
    let repo = Sandbox::new(&[
        (".gitignore", ".terraform*\n*.tfstate*\n"),
        ("a/stack.tm", "stack {}\n"),
        ("a/main.tf", &resource("x", "1")),
    ]);
    repo.branch_off();
    repo.sh("TF_WORKSPACE=staging terrace plan --out ../plans");
    repo.attempt("TF_WORKSPACE=production terrace apply ../plans").refused(&["staging", "production"]);
    repo.sh("TF_WORKSPACE=staging terrace apply ../plans");
    repo.attempt("TF_WORKSPACE=stagign terrace plan").refused(&["--confirm-new /a"]);
    repo.sh("TF_WORKSPACE=production terrace plan --confirm-new a");
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_state_that_could_not_be_saved_stops_its_stack_and_is_kept() {
    let repo = with_one_applied_stack();
    repo.sh("cp ../states/a.tfstate a/errored.tfstate");
    repo.terrace("plan --disable-safeguards git").refused(&["errored.tfstate", "state push"]);
    assert!(repo.exists("a/errored.tfstate"));
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_wrapper_that_hides_exit_codes_cannot_fake_an_apply() {
    let repo = Sandbox::new(&[IGNORED]);
    repo.write("../bin/wrapped", "#!/bin/sh\necho \"[command] tofu $*\"\ntofu \"$@\"\nexit 0\n");
    add_stack(&repo, "a", "", &resource("x", "1"));
    add_stack(&repo, "b", "", &provisioned("broken", "false"));
    repo.branch_off();
    let shown = repo.attempt(
        "chmod +x ../bin/wrapped; export PATH=$PWD/../bin:$PATH TERRACE_TERRAFORM=wrapped
         terrace plan --out ../plans; terrace apply ../plans",
    );
    shown.refused(&["applied: /a", "failed: /b"]);
    assert_eq!(deployed(&repo, "a").len(), 1);
    assert_eq!(repo.terrace("list --pending").ok(), "b\n");
}

#[test]
#[ignore = "needs OpenTofu"]
fn removed_stacks_go_in_reverse_order_whichever_commit_applied_them() {
    let repo = Sandbox::new(&[IGNORED]);
    let logged = |name: &str| {
        provisioned("x", &format!("echo {name} >> $HOME/destroyed"))
            .replace("command", "when = destroy\n command")
    };
    add_stack(&repo, "a-net", "", &logged("network"));
    add_stack(&repo, "b-app", "after = [\"/a-net\"]", &logged("app"));
    repo.branch_off();
    deploy(&repo, "").ok();
    repo.write("a-net/more.tf", resource("more", "1"));
    repo.commit();
    deploy(&repo, "").ok();
    repo.sh("git rm -qr a-net b-app; git commit -qm retire; terrace plan --pending --out ../plans; terrace apply ../plans --allow-destroy -j 2");
    assert_eq!(repo.read("../home/destroyed"), "app\nnetwork\n");
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_branch_that_is_behind_removes_nothing() {
    let repo = with_one_applied_stack();
    add_stack(&repo, "later", "", &resource("x", "1"));
    repo.commit();
    deploy(&repo, "").ok();
    repo.sh("git switch -qc behind HEAD^; terrace plan --pending --out ../plans");
    assert_eq!(statuses(&review(&repo, "../plans")), [""; 0]);
}

#[test]
#[ignore = "needs OpenTofu and MinIO"]
fn the_error_about_a_held_lock_has_the_command_that_frees_it() {
    let minio = Minio::start();
    let backend = format!(
        "terraform {{\n backend \"s3\" {{\n bucket = \"{BUCKET}\"\n key = \"a\"\n use_lockfile = true\n use_path_style = true
         skip_credentials_validation = true\n skip_requesting_account_id = true\n}}\n}}\n"
    );
    let dies = provisioned("x", "test -e $HOME/died || { touch $HOME/died; kill -9 $PPID; }");
    let repo = Sandbox::new(&[IGNORED, ("a/stack.tm", "stack {}\n"), ("a/main.tf", &(backend + &dies))]);
    repo.branch_off();
    let run = |script: &str| repo.capture(repo.command("bash").args(["-ec", script]).envs(minio.env()));
    run("terrace plan --out ../plans; terrace apply ../plans").refused(&["failed: /a"]);
    let shown = run("terrace plan").refused(&["The state is locked"]).stdout;
    let command =
        shown.lines().find(|line| line.contains("force-unlock") && line.contains("terrace -C")).unwrap();
    run(&format!("echo yes | {command}; terrace plan")).ok();
}

#[test]
#[ignore = "needs OpenTofu and Terragrunt"]
fn the_unsaved_state_of_a_removed_unit_outlasts_its_temporary_copy() {
    let repo = Sandbox::new(&[(".gitignore", ".terra*\n"), ("unit/terragrunt.hcl", "")]);
    let leaves_one =
        provisioned("x", "echo unsaved > errored.tfstate").replace("command", "when = destroy\n command");
    add_stack(&repo, "unit", "", &leaves_one);
    repo.branch_off();
    deploy(&repo, "").ok();
    repo.sh("git rm -qr unit; git commit -qm gone; rm -rf unit; terrace plan --pending --out ../plans");
    repo.terrace("apply ../plans --allow-destroy").refused(&["$SANDBOX/repo/unit/errored.tfstate"]);
    assert_eq!(repo.read("unit/errored.tfstate"), "unsaved\n");
}
