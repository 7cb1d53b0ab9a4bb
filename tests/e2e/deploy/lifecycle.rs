//! Stacks through their whole life: applied, changed, stopped half way, moved and removed.

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::deploy::run::job::{Job, Streams, Target};

const TEMPLATE: &str = r#"generate_hcl "app.tf" {
  content {
    resource "terraform_data" "app" {
      input = global.version
    }
  }
}
"#;

/// Commits the generated code for a new `version` of all stacks.
fn release(repo: &Sandbox, version: u32) {
    repo.write("globals.tm", format!("globals {{\n version = {version}\n}}\n"));
    repo.terrace("generate").ok();
    repo.commit();
}

#[test]
#[ignore = "needs OpenTofu"]
fn twenty_four_stacks_match_their_code_after_a_failure_a_revert_a_move_and_a_removal() {
    let repo = Sandbox::new(&[IGNORED, SHARED_RECORD, ("app.tm", TEMPLATE)]);
    let names: Vec<_> = (0..24).map(|number| format!("s{number:02}")).collect();
    for (number, name) in names.iter().enumerate() {
        let after = number.checked_sub(8).map(|earlier| format!("after = [\"/{}\"]", names[earlier]));
        add_stack(&repo, name, &after.unwrap_or_default(), "");
    }
    release(&repo, 1);
    repo.branch_off();
    let deploy = |flags: &str| {
        repo.attempt(&format!("terrace plan --pending -j 4 --out plans; terrace apply plans -j 4 {flags}"))
    };
    let all_have = |names: &[String], version: u32| {
        for name in names {
            assert_eq!(deployed(&repo, name), [("app".to_owned(), json!(version))], "{name}");
        }
        assert_eq!(repo.terrace("list --pending").ok(), "");
    };
    assert!(deploy("").ok().contains("Stacks: 24 applied"));
    all_have(&names, 1);

    repo.sh("rm -r plans");
    release(&repo, 2);
    assert!(deploy("").ok().contains("The same change in 24 stacks"));
    all_have(&names, 2);

    repo.sh("rm -r plans");
    repo.write("s08/main.tf", provisioned("broken", "false"));
    release(&repo, 3);
    deploy("").refused(&["22 applied, 1 failed, 1 skipped", "failed: /s08", "skipped: /s16"]);
    repo.sh("git revert --no-edit HEAD");
    let pending = repo.terrace("list --pending").ok();
    assert!(pending.lines().count() == 23 && !pending.contains("s16"), "{pending}");
    deploy("").refused(&["terraform_data.broken", "--allow-destroy"]);
    repo.terrace("apply plans -j 4 --allow-destroy").ok();
    all_have(&names, 2);

    repo.sh("rm -r plans; terrace move s22 moved; git rm -qr s23");
    repo.commit();
    // Only the record has the applied commit now.
    repo.sh("git reset -q --soft origin/main; git commit -qm squash; git reflog expire --expire=now --all; git gc -q --prune=now");
    repo.sh("git push -q origin HEAD:main; git clone -q --no-local ../origin ../fresh; cd ../fresh; terrace plan --pending --out ../last");
    let last = review(&repo, "../last");
    assert_eq!(statuses(&last), ["/moved unchanged", "/s23 changed"]);
    assert_eq!(last["stacks"][1]["removed"], true);
    assert_eq!(last["counts"]["delete"], 1);
    repo.terrace("apply ../last --allow-destroy").ok();
    all_have(&names[..23], 2);
    assert_eq!(deployed(&repo, "s23"), []);
    assert_eq!(repo.terrace("status").ok().matches(" applied ").count(), 23);
    repo.terrace("plan -j 4 --detailed-exit-code").ok();
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_stopped_apply_goes_on_where_it_was() {
    for (target, signal) in
        [(Target::Both, Signal::TERM), (Target::Group, Signal::INT), (Target::Process, Signal::HUP)]
    {
        let repo = Sandbox::new(&[IGNORED]);
        // A failure while destroying leaves the resource as it was, and not tainted.
        let slow = provisioned("slow", "echo halfway; test -e ../../go || sleep 60")
            .replace("command", "when = destroy\n command");
        add_stack(&repo, "a", "", &resource("x", "1"));
        add_stack(&repo, "b", "after = [\"/a\"]", &slow.replace(" provisioner", " count = 1\n provisioner"));
        add_stack(&repo, "c", "after = [\"/b\"]", &resource("x", "1"));
        repo.branch_off();
        repo.sh("terrace plan --out ../plans; terrace apply ../plans; sed -i 's/= 1/= 0/' */main.tf; git commit -qam zero; terrace plan --out ../plans");
        let mut job = Job::start(&repo, &[TERRACE, "apply", "../plans", "--allow-destroy"], Streams::Pipe);
        job.await_text("(local-exec): halfway", 1);
        job.signal(target, signal);
        assert_eq!(job.finish(), Some(1), "{}", job.shown);
        assert!(job.shown.contains("skipped: /c"), "{}", job.shown);
        assert_eq!(repo.terrace("list --pending").ok(), "b\nc\n");
        assert_eq!(deployed(&repo, "b").len(), 1);
        repo.write("../go", "");
        assert!(repo.terrace("apply ../plans --allow-destroy").ok().contains("2 applied, 1 unchanged"));
        assert_eq!(repo.terrace("list --pending").ok(), "");
        assert_eq!(deployed(&repo, "b"), []);
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_removed_deployment_is_destroyed_and_its_sibling_is_not() {
    let block =
        |name: &str| format!("deployment \"{name}\" {{\n stacks = [\"/app\"]\n workspace = \"{name}\"\n}}\n");
    let repo = Sandbox::new(&[
        (".gitignore", ".terraform*\n*.tfstate*\n"),
        ("terrace.hcl", &(block("blue") + &block("green"))),
        ("app/stack.tm", "stack {}\n"),
        ("app/main.tf", &resource("x", "terraform.workspace")),
    ]);
    repo.branch_off();
    repo.sh("terrace plan -j 2 --out ../plans; terrace apply -j 2 ../plans");
    repo.write("terrace.hcl", block("blue"));
    repo.commit();
    assert!(repo.terrace("status").ok().contains("/app@green  removed"));
    repo.sh("terrace plan --pending --out ../plans; terrace apply --allow-destroy ../plans");
    let has_resource = |name: &str| {
        repo.read(&format!("app/terraform.tfstate.d/{name}/terraform.tfstate")).contains("terraform_data")
    };
    assert!(has_resource("blue") && !has_resource("green"));
    assert_eq!(repo.terrace("list --pending").ok(), "");
}
