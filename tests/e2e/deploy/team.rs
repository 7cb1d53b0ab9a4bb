//! Applying part of a review, policies, limits, history and drift.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs OpenTofu"]
fn part_of_a_review_is_applied_unless_it_needs_what_is_left_out() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "dev", "tags = [\"dev\"]", &resource("x", "1"));
    add_stack(&repo, "prod", "after = [\"/dev\"]", &resource("x", "1"));
    add_stack(&repo, "broken", "", &resource("x", "var.missing"));
    add_stack(&repo, "follower", "after = [\"/broken\"]", &resource("x", "1"));
    repo.branch_off();
    repo.terrace("plan -j 2 --out ../plans").refused(&["missing"]);
    repo.terrace("apply ../plans").refused(&["--skip-failed"]);
    repo.attempt("cd prod; terrace apply ../../plans").refused(&["left out", "/dev"]);
    repo.terrace("apply ../plans --tags dev").ok();
    assert_eq!(repo.terrace("list --pending").ok(), "broken\nfollower\nprod\n");
    repo.terrace("apply ../plans --skip-failed").refused(&["applied: /prod", "skipped: /follower"]);
    assert_eq!(repo.terrace("list --pending").ok(), "broken\nfollower\n");
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_later_merge_holds_back_only_the_stacks_that_it_changes() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &resource("x", "1"));
    add_stack(&repo, "b", "", &resource("x", "1"));
    repo.branch_off();
    repo.terrace("plan --out ../plans").ok();
    repo.write("a/main.tf", resource("x", "2"));
    repo.sh("git commit -qam later; git push -q origin HEAD:main; git reset -q --hard HEAD^");
    repo.terrace("apply ../plans").refused(&["a later commit", "refused: /a", "applied: /b"]);
    assert_eq!(deployed(&repo, "a"), []);
}

fn policy(body: &str) -> String {
    format!("policy \"rule\" {{\n{body}\n}}\n")
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_policy_that_rests_on_an_unknown_value_is_decided_by_the_apply() {
    let assertion = "assertion = tm_try(tm_length(change.after.input) < 9, true)\nmessage = \"${change.address} is too long\"";
    let repo =
        Sandbox::new(&[IGNORED, ("terrace.hcl", &policy(&format!("stacks = [\"/app\"]\n{assertion}")))]);
    add_stack(
        &repo,
        "net",
        "",
        "resource \"terraform_data\" \"x\" {}\noutput \"id\" {\n value = terraform_data.x.id\n}\n",
    );
    let read = format!(
        "data \"terraform_remote_state\" \"net\" {{\n backend = \"local\"\n config = {{ path = \"{}\" }}\n}}\n",
        state_file(&repo, "net")
    );
    add_stack(&repo, "app", "", &(read + &resource("x", "data.terraform_remote_state.net.outputs.id")));
    repo.branch_off();
    assert!(repo.terrace("plan --out ../plans").ok().contains("not known yet"));
    repo.terrace("apply ../plans -X").refused(&[
        "terraform_data.x is too long",
        "applied: /net",
        "refused: /app",
    ]);
    repo.terrace("plan --pending").refused(&["terraform_data.x is too long"]);
}

#[test]
#[ignore = "needs OpenTofu and conftest"]
fn conftest_judges_terraforms_own_plan_and_its_words_are_masked() {
    let rule = "package main\n\ndeny contains message if {\n some change in input.resource_changes\n \
                startswith(change.change.after.input, \"open\")\n message := sprintf(\"%s has %s\", [change.address, change.change.after.input])\n}\n";
    let repo = Sandbox::new(&[
        IGNORED,
        ("terrace.hcl", &policy("command = [\"conftest\", \"test\", \"--parser\", \"json\", \"-\"]")),
        ("policy/main.rego", rule),
    ]);
    add_stack(
        &repo,
        "a",
        "",
        &("variable \"key\" {\n sensitive = true\n}\n".to_owned() + &resource("x", "var.key")),
    );
    repo.branch_off();
    let refused =
        repo.attempt("TF_VAR_key=open-sesame terrace plan --out ../plans").refused(&["terraform_data.x has"]);
    assert!(!(refused.to_string() + &repo.sh("cat ../plans/*")).contains("sesame"));
    repo.attempt("TF_VAR_key=open-sesame terrace apply ../plans").refused(&["have failed"]);
    repo.sh("export TF_VAR_key=closed-door; terrace plan --out ../plans; terrace apply ../plans");

    repo.write("terrace.hcl", policy("command = [\"no-such-program\"]"));
    repo.attempt("TF_VAR_key=other-door terrace plan").refused(&["cannot run `no-such-program`"]);
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_timeout_saves_the_state_and_a_retry_stays_within_the_review() {
    let settings = "terraform {\n stacks = [\"/slow\"]\n timeout = \"20s\"\n}\nterraform {\n retry_on = [\"Throttl(ed|ing)\"]\n}\n";
    let repo = Sandbox::new(&[IGNORED, ("terrace.hcl", settings)]);
    add_stack(&repo, "slow", "", &(resource("first", "1") + &provisioned("slow", "sleep 600")));
    let once = "test -e $HOME/tried || { touch $HOME/tried; echo Throttled; false; }";
    add_stack(&repo, "flaky", "", &provisioned("x", once));
    repo.branch_off();
    deploy(&repo, "-j 2").refused(&["applied: /flaky", "failed: /slow", "20s"]);
    assert!(deployed(&repo, "slow").contains(&("first".to_owned(), json!(1))));
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn a_stack_is_run_with_the_program_that_its_files_show() {
    let repo = Sandbox::new(&[IGNORED, ("old/.terraform-version", "1.5.7\n")]);
    add_stack(&repo, "old", "", &resource("x", "1"));
    repo.branch_off();
    assert!(repo.terrace("plan --out ../plans").ok().contains("Versions: terraform "));
    repo.terrace("apply ../plans --terraform tofu").refused(&["planned with terraform"]);
    repo.terrace("apply ../plans").ok();
}

#[test]
#[ignore = "needs OpenTofu"]
fn drift_is_repaired_and_the_history_says_by_whom_with_no_value() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &(resource("x", "\"some-value\"") + &resource("y", "1")));
    repo.branch_off();
    repo.sh("terrace plan --out ../plans; GITHUB_ACTOR=first terrace apply ../plans");
    add_stack(&repo, "new", "", &resource("x", "1"));
    repo.commit();
    repo.sh("tofu -chdir=a state rm terraform_data.x; git clean -fq; terrace plan --drift --out ../plans");
    assert_eq!(statuses(&review(&repo, "../plans")), ["/a changed"]);
    repo.sh("GITHUB_ACTOR=second CI_JOB_URL=https://ci.example.com/7 terrace apply ../plans");

    let history = repo.terrace("history a --format json").ok();
    let first = history.find("\"first\"");
    let second = history.find("\"second\"");
    assert!(second.is_some() && second < first, "{history}");
    assert!(history.contains("https://ci.example.com/7") && !history.contains("some-value"), "{history}");
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_value_from_the_time_of_the_plan_is_announced_and_may_be_volatile() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "a", "", &resource("x", "plantimestamp()"));
    repo.branch_off();
    let round = "terrace plan --out ../plans; sleep 1; terrace apply ../plans";
    repo.attempt(round).refused(&["plantimestamp()", "refused: /a", "volatile"]);
    repo.write("terrace.hcl", "terraform {\n volatile = [\"terraform_data.x:input\"]\n}\n");
    repo.commit();
    repo.sh(round);
}
