//! `apply` refuses what was not reviewed, and shows no secret when it does.

use serde_json::json;

use super::*;

const SECRET: &str = "variable \"key\" {\n sensitive = true\n}\n";

#[test]
#[ignore = "needs OpenTofu"]
fn another_plan_than_the_reviewed_one_holds_back_its_stack_and_what_follows() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &("variable \"size\" {}\n".to_owned() + &resource("x", "var.size")));
    add_stack(&repo, "b", "after = [\"/a\"]", &resource("x", "1"));
    add_stack(&repo, "c", "", &resource("x", "1"));
    repo.branch_off();
    repo.sh("TF_VAR_size=small terrace plan --out ../plans");
    repo.attempt("TF_VAR_size=huge terrace apply ../plans").refused(&[
        "\"small\"",
        "\"huge\"",
        "applied: /c",
        "refused: /a",
        "skipped: /b",
    ]);
    assert_eq!(deployed(&repo, "a"), []);
    assert_eq!(deployed(&repo, "b"), []);

    repo.write("b/main.tf", resource("x", "2"));
    repo.commit();
    repo.attempt("TF_VAR_size=small terrace apply ../plans").refused(&["other inputs", "/b"]);
    repo.sh("git revert --no-edit HEAD; TF_VAR_size=small terrace apply ../plans");
    assert_eq!(deployed(&repo, "a"), [("x".to_owned(), json!("small"))]);
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn a_secret_is_in_no_output_and_another_one_is_not_applied() {
    for program in PROGRAMS {
        let repo = Sandbox::new(&[IGNORED]);
        add_stack(&repo, "a", "", &(SECRET.to_owned() + &resource("x", "var.key")));
        repo.branch_off();
        let round = |key: &str| {
            repo.sh(&format!(
                "exec 2>&1; export TF_VAR_key={key}; terrace plan --terraform {program} --out ../plans; cat ../plans/*
                 for format in text markdown json html; do terrace review ../plans --format $format; done
                 ! TF_VAR_key=hunter-swapped terrace apply ../plans || exit 1; terrace apply ../plans; git log --patch --first-parent refs/terrace/deployed"
            ))
        };
        let shown = round("hunter-first") + &round("hunter-second");
        assert!(!shown.contains("hunter") && shown.matches("refused: /a").count() == 2, "{shown}");
        assert_eq!(deployed(&repo, "a"), [("x".to_owned(), json!("hunter-second"))]);
        repo.terrace("plan -- -var key=hunter-third").refused(&["TF_VAR_key"]);
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_partial_plan_leaves_its_stack_pending() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &(resource("x", "1") + &resource("y", "1")));
    repo.branch_off();
    repo.sh("terrace plan --out ../plans -- -target=terraform_data.x; terrace apply ../plans");
    assert_eq!(deployed(&repo, "a").len(), 1);
    assert!(repo.terrace("status").ok().contains("has been applied in part"));
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_state_that_has_come_back_into_use_is_not_destroyed() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "old", "", &resource("x", "1"));
    repo.branch_off();
    repo.sh("terrace plan --out ../plans; terrace apply ../plans; git rm -qr old; git commit -qm gone; terrace plan --out ../plans");
    repo.sh("git revert --no-edit HEAD");
    repo.terrace("apply ../plans --allow-destroy").refused(&["in use", "/old"]);
    repo.sh("git mv old new; git commit -qm moved");
    repo.terrace("apply ../plans --allow-destroy").refused(&["in use", "/old"]);
    assert_eq!(deployed(&repo, "old").len(), 1);
}

#[test]
fn what_is_no_review_is_refused() {
    let repo = Sandbox::new(&[
        ("later/terrace-review-1-of-1.json", "{\"format\": 3}"),
        ("cut/terrace-review-1-of-1.json", "{\"format\": 1,"),
    ]);
    repo.terrace("review later").refused(&["later release"]);
    repo.terrace("apply cut").refused(&["terrace-review-1-of-1.json is not a review", "line 1"]);
    repo.terrace("review .git").refused(&["holds no review"]);
    repo.commit();
    repo.terrace("plan -- -out=x").refused(&["`-out`"]);
}
