//! Tests the checks that refuse a run.
use super::{assert_runs, config, stacks};
use crate::analysis::check::backend;

#[test]
fn untracked_and_uncommitted_files_block_a_run() {
    let repo = stacks(&[("a", "")]);
    repo.branch_off();
    repo.write("a/new.tf", "");
    repo.terrace("run --disable-safeguards git-uncommitted -- true").refused(&["untracked", "a/new.tf"]);
    for flag in ["-X", "--disable-safeguards=git", "--disable-check-git-untracked"] {
        assert_runs(&repo, flag, 0, "a");
    }
    repo.sh("git add -A");
    repo.terrace("run -- true").refused(&["uncommitted"]);
    repo.sh("TM_DISABLE_SAFEGUARDS=git-untracked,git-uncommitted terrace run -- true");
}

#[test]
fn outdated_code_blocks_a_run_unless_the_project_allows_it() {
    let repo = stacks(&[("a", "")]);
    repo.write("g.tm", "generate_file \"f\" {\n  content = \"x\"\n}\n");
    repo.terrace("run -- true").refused(&["outdated", "a/f"]);
    repo.write("root.tm", config("disable_safeguards = [\"outdated-code\"]"));
    assert_runs(&repo, "", 0, "a");
    assert_runs(&repo, "--disable-safeguards none", 1, "");
}

#[test]
fn a_branch_that_lacks_commits_of_the_default_one_is_out_of_sync() {
    let repo = stacks(&[("a", "")]);
    repo.branch_off();
    repo.sh("git commit -q --allow-empty -m ahead; git push -q origin work:main; git reset -q HEAD^");
    repo.terrace("run -- true").refused(&["out of sync", "origin/main"]);
    assert_runs(&repo, "--disable-safeguards git-out-of-sync", 0, "a");
}

#[test]
fn what_may_change_a_shared_state_is_refused() {
    let repo = stacks(&[("a", ""), ("copy", ""), ("other", "")]);
    for dir in ["a", "copy"] {
        repo.write(&format!("{dir}/main.tf"), backend("s3", "bucket = \"b\"; key = \"k\""));
    }
    for flags in ["", "-C a", "-C copy --no-recursive", "--dry-run"] {
        assert_runs(&repo, flags, 1, "");
    }
    repo.terrace("run -- sh -c true").refused(&["/a and /copy have the same state", "=shared-state"]);
    assert_runs(&repo, "-C other", 0, "other");
    assert_runs(&repo, "--disable-safeguards shared-state", 0, "a copy other");
    repo.sh("terrace run -- grep -r stack .; terrace run -- sh -c ': init -backend-config=key=$PWD'");
}

#[test]
fn a_misspelt_member_of_a_deployment_does_not_run_in_the_default_workspace() {
    let repo = stacks(&[("api", ""), ("web", "")]);
    repo.write(
        "terrace.hcl",
        "deployment \"prod\" {\n stacks = [\"/api\", \"/wbe\"]\n workspace = \"prod\"\n}\n",
    );
    repo.terrace("run -- sh -c true").refused(&["no stack matches /wbe", "terrace.hcl:2"]);
    assert_runs(&repo, "--deployment prod", 0, "api");
    repo.terrace("run -- true").ok();
}
