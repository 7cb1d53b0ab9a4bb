//! Tests which files count as a stack's inputs, and how triggers change that.
use super::{call, edit, listed, two_stacks};
use crate::sandbox::STACK;

#[test]
fn a_child_stack_and_a_longer_name_are_no_inputs() {
    let repo = two_stacks();
    repo.write("a/child/stack.tm.hcl", STACK);
    repo.sh("mkdir modules/m-extra; touch shared.tf; ln -s ../../shared.tf a/child/shared.tf");
    repo.branch_off();
    edit(&repo, "shared.tf modules/m-extra/main.tf");
    assert_eq!(listed(&repo, "--changed"), "a/child");
}

#[test]
fn every_link_on_the_way_counts() {
    let repo = two_stacks();
    repo.write("b/main.tf", call("../current"));
    repo.sh(
        "mkdir v1 v2; touch v1/main.tf v2/main.tf; ln -s v1 stable; ln -s stable current; ln -s loop b/loop",
    );
    repo.branch_off();
    repo.sh("ln -sfn v2 stable");
    assert_eq!(listed(&repo, "--changed"), "b");
}

#[test]
fn file_reads_can_be_turned_off() {
    let repo = two_stacks();
    repo.write("b/main.tf", "locals {\n  all = fileset(\"${path.module}/../policies\", \"*.json\")\n}\n");
    assert_eq!(listed(&repo, "--affected-by policies/new.json"), "b");
    assert_eq!(listed(&repo, "--affected-by policies/README.md"), "");
    assert_eq!(
        listed(&repo, "--disable-change-detection=file-reads --affected-by policies/new.json modules"),
        "a"
    );
}

#[test]
fn watch_takes_globs_and_directories_and_warns_of_what_is_not_there() {
    let repo = two_stacks();
    repo.write("b/stack.tm.hcl", "stack {\n  watch = [\"/vars/*.tfvars\", \"../docs\", \"/gone\"]\n}\n");
    repo.sh("mkdir vars docs; touch vars/x.tfvars docs/a.md");
    for (path, stacks) in [("vars/y.tfvars", "b"), ("vars/deep/y.tfvars", ""), ("docs/deep/b.md", "b")] {
        assert_eq!(listed(&repo, &format!("--affected-by {path}")), stacks, "{path}");
    }
    let warnings = repo.terrace("list --affected-by x").stderr;
    assert!(
        warnings.contains("\"/gone\" in `watch` matches nothing") && warnings.matches("warning").count() == 1
    );
}

#[test]
fn broken_files_and_missing_modules_only_warn() {
    let repo = two_stacks();
    repo.write(
        "b/main.tf",
        call("../modules/gone") + &call("../../elsewhere") + "resource \"x\" \"y\" {\n  oops =\n",
    );
    repo.branch_off();
    edit(&repo, "modules/n/main.tf");
    let output = repo.terrace("list --changed");
    assert!(
        ["/modules/gone", "elsewhere", "b/main.tf:"].iter().all(|word| output.stderr.contains(word)),
        "{output}"
    );
    assert_eq!(output.ok(), "a\n");
}

#[test]
fn triggers_mark_and_hide_stacks_until_they_are_merged() {
    let repo = two_stacks();
    repo.branch_off();
    edit(&repo, "modules/n/main.tf");
    let created = repo
        .sh("terrace trigger b --reason 'a \"${quote}\"'; terrace experimental trigger --ignore-change /a");
    assert_eq!(created, "Created change trigger for stack \"/b\"\nCreated ignore trigger for stack \"/a\"\n");
    assert!(repo.sh("cat .tmtriggers/b/changed-*").contains(r#"reason  = "a \"$${quote}\"""#));
    repo.commit();
    assert_eq!(listed(&repo, "--changed"), "b");
    repo.sh("git rm -rq .tmtriggers");
    assert_eq!(listed(&repo, "--changed -B HEAD"), "");
    repo.terrace("trigger modules").refused(&["not a stack"]);
    assert_eq!(repo.terrace("trigger --recursive .").ok().lines().count(), 2);
}
