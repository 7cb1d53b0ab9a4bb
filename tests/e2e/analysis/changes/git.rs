//! Tests how the base is found, and what counts as changed, in many kinds of checkout.
use super::{call, edit, listed, two_stacks};
use crate::sandbox::{STACK, Sandbox};

/// On a pushed branch that changes `a` through its nested module, while `main` has changed `b`.
fn diverged() -> Sandbox {
    let repo = two_stacks();
    repo.branch_off();
    edit(&repo, "modules/n/main.tf");
    repo.sh("git switch -q main; echo '#' > b/main.tf; git commit -qam b; git push -q origin main work; git switch -q work");
    repo
}

#[test]
fn the_base_is_the_fork_unless_another_is_named() {
    let repo = diverged();
    for (flags, stacks) in
        [("", "a"), ("-B main", "a b"), ("-B main...HEAD", "a"), ("-B HEAD...main", "b"), ("-B HEAD", "")]
    {
        assert_eq!(listed(&repo, &format!("--changed {flags}")), stacks, "{flags}");
    }
    assert_eq!(listed(&repo, &format!("--changed -B {}", "0".repeat(40))), "a b");
    repo.terrace("list --changed -B nowhere").refused(&["`nowhere`"]);
}

#[test]
fn the_default_branch_compares_with_its_parent_only_while_it_is_level() {
    let repo = diverged();
    repo.sh("git switch -q main");
    assert_eq!(listed(&repo, "--changed"), "b");
    edit(&repo, "a/main.tf");
    repo.commit();
    assert_eq!(listed(&repo, "--changed"), "a");
}

#[test]
fn a_default_branch_of_another_name_is_found() {
    let repo = two_stacks();
    repo.sh("git switch -qc master; git add -A; git commit -qm one; git switch -qc work");
    edit(&repo, "b/main.tf");
    assert_eq!(listed(&repo, "--changed"), "b");
    repo.sh("git switch -qc live master; git branch -D master; git clone -q . ../clone; cd ../clone; git switch -q work");
    assert_eq!(listed(&repo, "-C ../clone --changed"), "b");
}

#[test]
fn working_tree_changes_count_unless_they_are_turned_off() {
    let repo = two_stacks();
    repo.write(
        "root.tm",
        "terramate {\nconfig {\nchange_detection {\ngit {\nuntracked = false\n}\n}\n}\n}\n",
    );
    repo.branch_off();
    repo.sh(
        "git update-index --split-index; git mv b/main.tf moved.tf; touch $'modules/n/odd\\n\"name\\xff'",
    );
    assert_eq!(listed(&repo, "--changed"), "b");
    assert_eq!(listed(&repo, "--changed --enable-change-detection git-untracked"), "a b");
    assert_eq!(listed(&repo, "--changed --disable-change-detection git-uncommitted"), "");
}

#[test]
fn partial_checkouts_give_the_same_answer() {
    let repo = diverged();
    let clone =
        |options: &str, name: &str| format!("git clone -q {options} -b work file://$PWD/../origin ../{name}");
    repo.sh(&clone("--filter=blob:none", "blobless"));
    repo.sh(&clone("--filter=tree:0", "treeless"));
    repo.sh(&(clone("--sparse", "sparse") + "; git -C ../sparse sparse-checkout set a"));
    repo.sh("git worktree add -q --detach ../linked");
    for name in ["blobless", "treeless", "sparse", "linked"] {
        assert_eq!(listed(&repo, &format!("-C ../{name} --changed")), "a", "{name}");
    }
    repo.sh("touch ../sparse/new.tm");
    assert_eq!(listed(&repo, "-C ../sparse --changed --deleted"), "");
}

#[test]
fn a_shallow_clone_gets_a_fetch_that_works() {
    let repo = diverged();
    repo.sh("git clone -q --depth 1 -b work file://$PWD/../origin ../ci");
    let error = repo.terrace("-C ../ci list --changed").refused(&["shallow"]).stderr;
    let fetch = error.split('`').find(|part| part.starts_with("git fetch")).unwrap();
    assert_eq!(repo.sh(&format!("cd ../ci; {fetch}; terrace list --changed")), "a\n");
}

#[test]
fn a_submodule_that_moves_changes_its_callers() {
    let repo = two_stacks();
    repo.write("b/main.tf", call("../lib/vpc"));
    repo.sh("git init -q ../lib; (cd ../lib; mkdir vpc; touch vpc/main.tf; git add -A; git commit -qm one)
        git submodule -q add $PWD/../lib lib");
    repo.branch_off();
    repo.sh("cd lib; echo '#' > vpc/main.tf; git commit -qam two");
    repo.commit();
    assert_eq!(listed(&repo, "--changed"), "b");
}

#[test]
fn removed_stacks_are_listed_but_moved_ones_are_not() {
    let repo = two_stacks();
    repo.write("hidden/c/stack.tm.hcl", STACK);
    repo.write("old/stack.tm.hcl", "stack {\n  id = \"kept\"\n}\n");
    repo.write("renamed/stack.tm.hcl", STACK);
    repo.branch_off();
    repo.sh("git rm -rq a b/stack.tm.hcl; touch hidden/.tmskip; git mv old new; git mv renamed/stack.tm.hcl renamed/s.tm");
    repo.commit();
    assert_eq!(listed(&repo, "--changed --deleted"), "a b hidden/c");
    repo.terrace("list --deleted").refused(&["--changed"]);
}

#[test]
fn a_submodule_counts_although_git_is_told_to_ignore_it() {
    let repo =
        Sandbox::new(&[("a/stack.tm", "stack {}"), ("a/main.tf", &call("../lib")), ("../lib/main.tf", "")]);
    repo.sh("(cd ../lib; git init -q; git add -A; git commit -qm one)
        git submodule -q add \"$PWD/../lib\" lib; git config -f .gitmodules submodule.lib.ignore all");
    repo.branch_off();
    assert_eq!(listed(&repo, "--changed"), "");
    repo.terrace("run -- true").ok();
    for step in ["echo '# edited' > main.tf", "git commit -qam two"] {
        repo.sh(&format!("cd lib; {step}"));
        assert_eq!(listed(&repo, "--changed"), "a");
        repo.terrace("run -- true").refused(&["uncommitted", "lib"]);
    }
}

#[test]
fn a_pipeline_on_the_default_branch_covers_its_whole_push() {
    let repo = two_stacks();
    repo.branch_off();
    let before = repo.sh("git switch -q main; git rev-parse HEAD").trim().to_owned();
    edit(&repo, "a/main.tf");
    edit(&repo, "b/main.tf");
    let after = repo.sh("git push -q origin main; git rev-parse HEAD").trim().to_owned();
    let github = |before: &str, after: &str, reference: &str| {
        let event = serde_json::json!({ "before": before, "after": after, "ref": reference });
        repo.write("../home/event.json", event.to_string());
        "GITHUB_EVENT_NAME=push GITHUB_EVENT_PATH=~/event.json".to_owned()
    };
    let gitlab = |before: &str, source: &str| {
        format!(
            "CI_COMMIT_BEFORE_SHA={before} CI_COMMIT_SHA={after} CI_COMMIT_BRANCH=main CI_PIPELINE_SOURCE={source}"
        )
    };
    let list = |variables: String| repo.attempt(&format!("{variables} terrace list --changed"));
    let zeros = "0".repeat(40);
    let unknown = "1".repeat(40);
    assert_eq!(list(github(&before, &after, "refs/heads/main")).ok(), "a\nb\n");
    assert_eq!(list(gitlab(&before, "push")).ok(), "a\nb\n");
    assert_eq!(list(gitlab(&zeros, "push")).ok(), "a\nb\n");
    assert_eq!(list(gitlab(&zeros, "schedule")).ok(), "b\n");
    assert_eq!(list(github(&before, &after, "refs/tags/main")).ok(), "b\n");
    assert_eq!(list(github(&unknown, &unknown, "refs/heads/main")).ok(), "b\n");
    list(gitlab(&unknown, "push")).refused(&["the commit before this push", "git fetch origin 111"]);
    // The next push has arrived before this pipeline fetched.
    repo.sh("git commit -q --allow-empty -m next; git push -q origin main; git switch -q --detach HEAD^");
    assert_eq!(list(gitlab(&before, "push")).ok(), "a\nb\n");
}
