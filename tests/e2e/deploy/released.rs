//! What release 0.2.0 stored in a project must always open.

use super::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/c4ffd96");

const STATUSES: [&str; 15] = [
    "/plain applied",
    "/seeded/bucket applied",
    "/seeded/settings applied",
    "/seeded/unit applied",
    "/stacks/database pending",
    "/stacks/dns applied",
    "/stacks/firewall pending",
    "/stacks/legacy removed",
    "/stacks/network applied",
    "/stacks/post pending",
    "/stacks/queue pending",
    "/stacks/reports pending",
    "/stacks/search pending",
    "/stacks/web applied",
    "/stacks/web pending",
];

/// The project with its record and its local states.
fn released() -> Sandbox {
    let repo = Sandbox::without_git();
    repo.sh(&format!(
        "git clone -q '{RELEASED}/project.bundle' .
         git fetch -q origin refs/terrace/deployed:refs/terrace/deployed
         git remote remove origin
         cp -R '{RELEASED}/states/.' ."
    ));
    repo
}

fn sorted_statuses(repo: &Sandbox) -> Vec<String> {
    let mut lines = statuses(&serde_json::from_str(&repo.terrace("status --format json").ok()).unwrap());
    lines.sort();
    lines
}

#[test]
fn its_record_says_the_same_before_and_after_it_is_migrated() {
    let repo = released();
    assert_eq!(sorted_statuses(&repo), STATUSES);
    repo.terrace("record forget stacks/queue").ok();
    assert!(repo.sh("git show refs/terrace/deployed:record.json").contains("\"format\": 2"));
    assert_eq!(sorted_statuses(&repo), STATUSES);
}

#[test]
#[ignore = "needs OpenTofu"]
fn what_its_record_has_pending_is_deployed_in_one_round() {
    let repo = released();
    repo.write("../home/repaired", "");
    repo.sh("export TF_VAR_password=not-a-secret-two
         terrace plan --pending -j 2 --out ../plans
         terrace apply ../plans -j 2 --allow-destroy");
    assert_eq!(repo.terrace("list --pending").ok(), "");
    assert_eq!(repo.read("../home/destroyed").lines().count(), 1);
}

#[test]
fn its_review_is_not_applied() {
    let repo = released();
    repo.attempt(&format!("terrace apply --allow-destroy '{RELEASED}/review'")).refused(&["plan again"]);
}

#[test]
fn its_run_report_resumes() {
    let repo = released();
    repo.write("../home/repaired", "");
    let report: Value = serde_json::from_str(&repo.read(&format!("{RELEASED}/run/report.json"))).unwrap();
    let command = report["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let resume = ["-C", "stacks", "run", "--quiet", "--resume", &format!("{RELEASED}/run/report.json"), "--"];
    repo.capture(repo.command(TERRACE).args(resume).args(command)).ok();
    assert_eq!(repo.read("../home/seen"), "webproduction\n");
}

#[test]
fn its_journal_undoes_a_killed_move() {
    let repo = Sandbox::copy_of(&["fixtures/released/c4ffd96/journal/killed/."]);
    repo.sh(&format!(
        "ln -s ../../module/main.tf .terrace-journal/2
         ln -s ../../../module/main.tf us/shop/app/linked.tf
         cp -R '{RELEASED}/journal/before' ../before
         ln -s ../../module/main.tf ../before/eu/app/linked.tf"
    ));
    assert!(repo.terrace("list").stderr.contains("is now undone"));
    assert_eq!(repo.sh("diff -r -x .git . ../before; readlink eu/app/linked.tf"), "../../module/main.tf\n");
}
