//! Tests what layers do, with no option given, where a wrong guess would lose an instance or publish a secret.

use super::settings::{logging, with_files};
use super::team::{Team, resource};
use crate::sandbox::Output;

fn with_variable(team: &Team, arguments: &str, name: &str, value: &str) -> Output {
    team.sandbox.capture(team.command(arguments).arg("--auto-approve").env(format!("TF_VAR_{name}"), value))
}

#[test]
#[ignore = "needs tofu"]
fn a_spawn_does_not_choose_between_environments() {
    let main = "variable db { default = \"sandbox\" }\nvariable size { default = 1 }\n".to_owned();
    let team = with_files(&[
        ("app/main.tf", &(main + &logging("it", "var.db"))),
        ("envs/dev/terraform.tfvars", "db = \"dev\"\n"),
        ("envs/prod/terraform.tfvars", "db = \"prod\"\nsize = 9\n"),
    ]);
    team.run("spawn app ann").refused(&["envs/dev/terraform.tfvars", "envs/prod/terraform.tfvars", "`db`"]);
    team.run("spawn app ann --var db=own").refused(&["`size`"]);
    team.run("-C envs/dev spawn app ann").ok();
    team.run("kill app ann").ok();
    assert_eq!(team.journal(), "dev");
}

#[test]
#[ignore = "needs tofu"]
fn a_kill_uses_the_variables_that_were_applied_and_names_another_owner() {
    // Validation runs in a destroy plan too, so it shows which value that got.
    let main = "variable region {\n validation {\n condition = var.region == \"eu\"\n error_message = \"Wrong region.\"\n }\n}\n";
    let team = with_files(&[("app/main.tf", &(main.to_owned() + &resource("app", "pod", "var.region")))]);
    with_variable(&team, "spawn app ann", "region", "eu").ok();
    team.run("kill app ann --var region=us").refused(&["Wrong region"]);

    team.sandbox.write("../answers", "no\n");
    let mut as_bob = team.command("kill app ann");
    as_bob.env("USER", "bob").stdin(std::fs::File::open(team.sandbox.path("../answers")).unwrap());
    let said = team.sandbox.capture(&mut as_bob).refused(&[]).stderr;
    assert!(said.split_once("Apply this plan").unwrap().0.contains("app/ann belongs to ann"), "{said}");

    team.sandbox.write("terraform.tfvars", "region = \"us\"\n");
    let killed = with_variable(&team, "kill app ann", "region", "us");
    assert!(!killed.stderr.contains("belongs to"), "{killed}");
    killed.ok();
    assert_eq!(team.journal(), "+pod-ann -pod-ann");
}

#[test]
#[ignore = "needs tofu"]
fn a_sensitive_value_that_is_in_no_state_is_not_stored_and_never_defaults() {
    let team = Team::local();
    let base = "variable token {\n sensitive = true\n default = \"none\"\n}\n".to_owned();
    team.publish(&[
        ("eks", &[], &(base + &resource("eks", "eks", "sha256(var.token)"))),
        ("pods", &["eks"], &resource("pods", "pods", "")),
    ]);
    with_variable(&team, "spawn pods ann", "token", "opensesame").ok();
    for command in ["refresh eks default", "spawn pods bob", "kill pods ann"] {
        team.run(command).refused(&["`token`", "TF_VAR_token"]);
    }
    with_variable(&team, "refresh eks default --cascade", "token", "opensesame").ok();
    assert_eq!(team.sandbox.attempt("grep -r opensesame .terrace ../home").code, Some(1));

    team.run("set-env TF_VAR_token opensesame").ok();
    team.run("kill eks default --force").ok();
    assert_eq!(team.journal(), "+eks-default +pods-ann -pods-ann -eks-default");
}

#[test]
#[ignore = "needs tofu"]
fn only_ignored_files_that_are_named_or_read_are_published() {
    let team = Team::local();
    let main = "module m { source = \"../module\" }\noutput a { value = file(\"read.log\") }\n";
    team.sandbox.write("app/main.tf", main);
    team.sandbox.write(
        "layerform.json",
        r#"{"layers": [{"name": "app", "files": ["app/**", "app/named.log", "app/dist"]}]}"#,
    );
    team.sandbox.sh(
        "git init -q; printf '%s\\n' .env '*.log' '*.tfvars' dist generated.tf > .gitignore; mkdir module app/dist
        touch app/{.env,read.log,named.log,other.log,tracked.log,terraform.tfvars,generated.tf,dist/a.zip} module/{main.tf,.env}
        git add -f app/tracked.log",
    );
    let configured = team.run("configure");
    assert!(configured.stderr.contains("git ignores app/terraform.tfvars"), "{configured}");
    let files = team.json("list definitions --format json")[0]["files"].clone();
    let expected = "module/main.tf app/dist/a.zip app/generated.tf app/main.tf app/named.log app/read.log app/tracked.log";
    assert_eq!(files, serde_json::json!(expected.split(' ').collect::<Vec<_>>()));
}

#[test]
fn the_default_store_survives_git_clean_wherever_it_began() {
    const CLEAN: &str = "git clean -ffdxq";
    let names = |team: &Team, options: &str| team.run(&format!("list variables {options}")).ok();
    let team = Team::local();
    team.sandbox.write("infra/layerform.json", "");
    team.run("-C infra set-env EARLY value").ok();
    team.sandbox.sh("git init -q; git add -A; git commit -qm one");
    team.run("-C infra set-env LATE value").ok();
    assert_eq!(team.sandbox.sh("git status --porcelain"), "");

    for options in ["-C infra", "--store infra/.terrace/layers"] {
        team.sandbox.sh(CLEAN);
        let listed = names(&team, options);
        assert!(listed.contains("EARLY") && listed.contains("LATE"), "{listed}");
        assert!(team.sandbox.read("infra/.terrace/layers/environment/variables.json").contains("LATE"));
    }
    team.sandbox.sh("git worktree add -q ../second");
    assert!(names(&team, "-C ../second/infra").contains("LATE"));

    team.sandbox.sh(&format!("{CLEAN}; mkdir -p infra/.terrace/layers"));
    team.run("-C infra list variables").refused(&["there are two stores", "--store"]);
    assert!(!names(&team, "--store infra/.terrace/layers").contains("LATE"));
}

#[test]
#[ignore = "needs tofu"]
fn a_variable_file_of_the_working_directory_chooses_a_module() {
    let team = Team::local();
    team.sandbox.write("modules/large/main.tf", logging("large", "\"large\""));
    team.sandbox.write("terraform.tfvars", "size = \"large\"\n");
    team.publish(&[("app", &[], "variable size {}\nmodule m { source = \"../modules/${var.size}\" }\n")]);
    team.run("spawn app ann").ok();
    team.run_as("bob", "kill app ann").ok();
    assert_eq!(team.journal(), "large");
}

#[test]
#[ignore = "needs tofu"]
fn a_json_variable_file_may_start_with_a_byte_order_mark() {
    let main = "variable a {}\nvariable b {}\n".to_owned() + &logging("it", "join(\"-\", [var.a, var.b])");
    let team =
        with_files(&[("app/main.tf", &main), ("app/terraform.tfvars.json", "\u{feff}{\"a\": \"layer\"}")]);
    team.sandbox.sh("rm -r app");
    team.sandbox.write("own.auto.tfvars.json", "\u{feff}{\"b\": \"own\"}\r\n");
    team.run("spawn app ann").ok();
    assert_eq!(team.journal(), "layer-own");
}

#[test]
fn a_misspelt_key_of_the_manifest_is_an_error() {
    let team = Team::local();
    team.sandbox
        .write("layerform.json", r#"{"layers": [{"name": "app", "files": [], "dependancies": ["eks"]}]}"#);
    team.run("configure").refused(&["layerform.json:1", "did you mean `dependencies`?"]);
}
