//! Tests the guides by following them as they are written.
//!
//! An `sh` block is run, and an `hcl` block that starts with `# PATH` is saved there. Any other block shows lines
//! that the commands before it print, in that order, where `…` stands for any text.

use crate::sandbox::Sandbox;

const GETTING_STARTED: &str = include_str!("../../../docs/getting-started.md");
const ADOPTING: &str = include_str!("../../../docs/from-terraform.md");

/// The text under a heading of the second level.
fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    page.split("\n## ").find(|section| section.starts_with(heading)).expect(heading)
}

/// Carries out the code blocks of `text` in order. Each starts in the directory where the one before it ended.
fn follow(text: &str, sandbox: &Sandbox) {
    sandbox.write("../cwd", sandbox.dir.to_str().unwrap());
    let cwd_file = sandbox.path("../cwd");
    let mut printed = String::new();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let cwd = sandbox.read("../cwd");
        let file = body.strip_prefix("# ").and_then(|rest| rest.lines().next());
        match (language, file) {
            ("sh", _) => {
                printed =
                    sandbox.sh(&format!("exec 2>&1; cd {cwd:?}\n{body}printf %s \"$PWD\" > {cwd_file:?}"))
            }
            ("hcl", Some(file)) => sandbox.write(&format!("{cwd}/{file}"), body),
            _ => assert_shows(body, &printed),
        }
    }
}

/// Asserts that the lines of `shown` are among those of `printed`, in the same order.
fn assert_shows(shown: &str, printed: &str) {
    let mut lines = printed.lines();
    for wanted in shown.lines().filter(|line| !line.is_empty()) {
        let pattern = regex::Regex::new(&format!("^{}$", regex::escape(wanted).replace('…', ".*"))).unwrap();
        assert!(
            lines.any(|line| pattern.is_match(line.trim_end())),
            "`{wanted}` is missing from:\n{printed}"
        );
    }
}

/// A repository of `fixtures/adopting` that `deploy` has applied, on a branch of its own.
fn deployed(fixture: &str, deploy: &str) -> Sandbox {
    let repo = Sandbox::copy_of(&[&format!("fixtures/adopting/{fixture}/.")]);
    repo.sh(deploy);
    repo.branch_off();
    repo
}

/// Every state file, with a checksum.
fn states(repo: &Sandbox) -> String {
    repo.sh("find . -name '.terra*' -prune -o -name '*.tfstate' -exec cksum {} + | sort")
}

/// Follows the guide's section under `heading`, and asserts that no state changes and nothing is left pending.
fn adopt(repo: &Sandbox, heading: &str, state_count: usize) {
    let before = states(repo);
    assert_eq!(before.lines().count(), state_count);
    follow(section(ADOPTING, heading), repo);
    follow(section(ADOPTING, "Prove that nothing changes"), repo);
    assert_eq!(states(repo), before);
    assert_eq!(repo.sh("terrace list --pending; git status --short"), "");
}

const DEPLOY_PLAIN: &str = "cd network; tofu init; tofu apply -auto-approve; cd ../app; tofu init
    for env in staging prod; do tofu workspace new $env; tofu apply -auto-approve -var-file envs/$env.tfvars; done";

#[test]
#[ignore = "needs OpenTofu"]
fn getting_started_leads_from_an_empty_directory_to_an_apply() {
    let sandbox = Sandbox::without_git();
    follow(GETTING_STARTED, &sandbox);
    assert_eq!(sandbox.sh("cd infra; terrace fmt --check; terrace list --pending; git status --short"), "");
    assert_eq!(
        sandbox
            .sh("cd infra; git ls-files plans; grep -rl 10.3.0.0 --include='*.tfstate' .tfstate | wc -l")
            .trim(),
        "2"
    );
}

#[test]
#[ignore = "needs OpenTofu"]
fn plain_terraform_is_adopted_with_its_states_untouched() {
    adopt(&deployed("plain", DEPLOY_PLAIN), "From plain Terraform", 3);
}

#[test]
#[ignore = "needs OpenTofu and Terragrunt"]
fn terragrunt_is_adopted_with_its_states_untouched() {
    let deploy = "export TG_TF_PATH=tofu; for unit in network app; do (cd live/$unit; terragrunt apply -auto-approve); done";
    adopt(&deployed("terragrunt", deploy), "From Terragrunt", 2);
}

#[test]
#[ignore = "needs OpenTofu"]
fn local_workspaces_are_never_copied_over_a_backend_that_is_elsewhere() {
    let repo = deployed("plain", DEPLOY_PLAIN);
    repo.sh("terrace init --adopt; sed -i.old 's|backend \"local\" {}|backend \"local\" { workspace_dir = \"new\" }|' app/main.tf");
    repo.commit();
    let before = states(&repo);
    repo.terrace("plan --pending --out plans").refused(&["state migration"]);
    assert_eq!(states(&repo), before);
}
