//! The provider relay in `plan` and `apply`.

use std::time::Duration;

use super::*;

/// A data source that notes which program has started its provider. With the relay that is terrace, and not Terraform.
const NOTES_ITS_STARTER: &str = r#"data "external" "starter" {
  program = ["sh", "-c", "ps -o comm= -p $(ps -o ppid= -p $PPID) >> $HOME/starters; echo {}"]
}
"#;

/// A project with these stacks, each a name and its code, whose providers come from the mirror.
fn with_stacks(stacks: &[(&str, &str)]) -> Sandbox {
    let repo = Sandbox::new(&[(".gitignore", ".terraform/\n.terragrunt-cache/\n")]);
    let mirror = std::env::var("TF_PROVIDER_MIRROR").expect("TF_PROVIDER_MIRROR names a mirror");
    let settings = format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n}}\n}}\n");
    repo.write("../home/.tofurc", settings);
    for (name, code) in stacks {
        add_stack(&repo, name, "", code);
    }
    repo.branch_off();
    repo
}

/// The programs that have started a provider since the last call.
fn starters(repo: &Sandbox) -> String {
    repo.sh("xargs < ../home/starters; rm ../home/starters").trim().to_owned()
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn plans_go_through_the_relay_unless_it_is_switched_off_and_applies_never_do() {
    let at_apply =
        NOTES_ITS_STARTER.replace("\"starter\" {", "\"later\" {\n depends_on = [terraform_data.x]");
    for program in ["tofu", "terraform"] {
        let code = format!("{NOTES_ITS_STARTER}{at_apply}{}", resource("x", "1"));
        let repo = with_stacks(&[("a", &code), ("b", &code)]);
        let planned = repo.terrace(&format!("plan --terraform {program} --out ../plans"));
        assert!(!planned.stderr.contains("relay"), "{planned}");
        let with_relay = planned.ok();
        assert_eq!(starters(&repo), "terrace terrace");
        assert_eq!(repo.terrace(&format!("plan --terraform {program} --no-relay")).ok(), with_relay);
        assert_eq!(starters(&repo), format!("{program} {program}"));

        repo.sh("rm -r ../home/.cache");
        repo.terrace("apply ../plans").ok();
        assert_eq!(starters(&repo), format!("terrace {program} terrace {program}"));
        assert!(!repo.exists("../home/.cache"));
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn layers_are_planned_through_the_relay_too() {
    let repo = with_stacks(&[]);
    let publish = |code: &str| {
        repo.write("app.tf", format!("{NOTES_ITS_STARTER}{code}"));
        repo.terrace("layer configure").ok();
    };
    repo.write("layerform.json", r#"{ "layers": [{ "name": "app", "files": ["app.tf"] }] }"#);
    publish("resource \"random_id\" \"x\" { byte_length = 4 }\n");
    repo.terrace("layer spawn app ann --auto-approve").ok();
    assert_eq!(starters(&repo), "terrace");
    repo.terrace("layer spawn app bob --auto-approve --no-relay").ok();
    assert_eq!(starters(&repo), "tofu");

    // Only the state still has the type of the first resource.
    publish("resource \"random_pet\" \"x\" {}\n");
    let refreshed = repo.terrace("layer refresh app ann --auto-approve");
    assert!(refreshed.to_string().contains("1 to add, 0 to change, 1 to destroy"), "{refreshed}");
    assert_eq!(starters(&repo), "terrace");
}

#[test]
#[ignore = "needs OpenTofu"]
fn the_summary_names_the_stacks_that_were_planned_again() {
    let crashes_once =
        r#"data "external" "x" { program = ["sh", "-c", "mkdir $HOME/once && kill -KILL $PPID; echo {}"] }"#;
    let repo = with_stacks(&[("a", NOTES_ITS_STARTER), ("b", crashes_once)]);
    let planned = repo.terrace("plan");
    assert!(planned.stderr.contains("1 stack went on without the relay"), "{planned}");
    assert!(planned.stderr.contains("/b: "), "{planned}");
    planned.ok();
}

#[test]
#[ignore = "needs OpenTofu"]
fn no_provider_outlives_terrace() {
    // It waits for as long as the provider lives.
    let waits = r#"data "external" "x" {
      program = ["sh", "-c", "echo $PPID > $HOME/new; mv $HOME/new $HOME/pid; while kill -0 $PPID; do sleep 0.1; done"]
    }"#;
    let repo = with_stacks(&[("a", waits)]);
    for signal in ["INT", "TERM", "KILL"] {
        let mut command = repo.command("terrace");
        command.arg("plan").env("TMPDIR", repo.path("../home"));
        let mut terrace = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until(|| repo.exists("../home/pid"));
        let provider = repo.sh("cat ../home/pid; rm ../home/pid");
        repo.sh(&format!("kill -{signal} {}", terrace.id()));
        assert!(!terrace.wait().unwrap().success());
        // Nobody may be left to wait for it, and then it stays a zombie.
        wait_until(|| repo.sh(&format!("ps -o stat= -p {} | grep -v Z || true", provider.trim())).is_empty());
    }
}

#[track_caller]
fn wait_until(has_happened: impl Fn() -> bool) {
    for _ in 0..1200 {
        if has_happened() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("it did not happen");
}

#[test]
#[ignore = "needs OpenTofu and Terragrunt"]
fn units_are_planned_through_the_relay_and_can_be_applied() {
    let code = NOTES_ITS_STARTER.to_owned() + &resource("x", "1");
    let repo = with_stacks(&[("a", &code), ("b", &code)]);
    repo.sh("tofu -chdir=a init; rm -r a/.terraform; cp a/.terraform.lock.hcl b; touch {a,b}/terragrunt.hcl");
    repo.commit();
    let planned = repo.terrace("plan -j 1 --out ../plans");
    assert!(!planned.stderr.contains("relay"), "{planned}");
    planned.ok();
    assert_eq!(starters(&repo), "terrace terrace");
    repo.sh("git clean -qxdf");
    repo.terrace("apply ../plans").ok();
    assert_eq!(deployed(&repo, "b").len(), 1);
    assert_eq!(repo.sh("git status --short"), "");
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn a_preview_goes_through_the_relay_and_gives_the_same_review() {
    let producer = resource("x", "1") + "output \"id\" {\n value = terraform_data.x.id\n}\n";
    let reader = r#"
        data "terraform_remote_state" "a" {
          backend = "local"
          config  = { path = "../../states/a.tfstate" }
        }
        resource "null_resource" "x" { triggers = { id = data.terraform_remote_state.a.outputs.id } }
    "#;
    for program in PROGRAMS {
        let repo = with_stacks(&[("a", &producer), ("b", &format!("{NOTES_ITS_STARTER}{reader}"))]);
        repo.sh("sed -i.old 's|path = .*/states|path = \"../../states|' a/backend.tf; rm a/backend.tf.old");
        repo.commit();
        let with_relay = repo.terrace(&format!("plan --terraform {program}")).ok();
        assert!(with_relay.contains("/b reads the output `id` of /a"), "{with_relay}");
        assert_eq!(starters(&repo), "terrace");
        assert_eq!(repo.terrace(&format!("plan --terraform {program} --no-relay")).ok(), with_relay);
    }
}
