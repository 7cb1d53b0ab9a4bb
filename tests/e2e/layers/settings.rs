//! Tests how the environment and variables reach Terraform's own commands.

use super::team::{Team, resource};

/// A resource that logs the value of `expression` when it is made.
pub fn logging(name: &str, expression: &str) -> String {
    format!(
        "resource terraform_data {name} {{\n provisioner local-exec {{ command = \"echo ${{{expression}}} >> $WORLD/journal\" }}\n}}\n"
    )
}

/// A team that has published one layer, `app`, from these files.
pub fn with_files(files: &[(&str, &str)]) -> Team {
    let team = Team::local();
    team.sandbox.write("layerform.json", r#"{ "layers": [{ "name": "app", "files": ["app/**"] }] }"#);
    for (name, text) in files {
        team.sandbox.write(name, text);
    }
    team.run("configure").ok();
    team
}

#[test]
#[ignore = "needs tofu"]
fn a_setting_that_would_move_or_encrypt_the_state_is_refused() {
    let team = with_files(&[("app/main.tf", &resource("app", "pod", ""))]);
    let spawn =
        |name, value| team.sandbox.capture(team.command("spawn app ann --auto-approve").env(name, value));
    for flags in ["-backend-config=path=secret", "-upgrade '--backend-config' path=secret", "-backend=false"]
    {
        let refusal = spawn("TF_CLI_ARGS_init", flags).refused(&["TF_CLI_ARGS_init", "`-backend"]);
        assert!(!refusal.stderr.contains("secret"), "{refusal}");
    }
    spawn("TF_ENCRYPTION", "state {}").refused(&["TF_ENCRYPTION"]);
    team.run("set-env TF_CLI_ARGS_init -from-module=../other").refused(&["`-from-module`"]);
    assert_eq!(team.instances(), "");

    spawn("TF_CLI_ARGS_init", "-upgrade -lock-timeout 1m").ok();
    team.run("kill app ann").ok();
    assert_eq!(team.journal(), "+pod-ann -pod-ann");
}

#[test]
#[ignore = "needs tofu"]
fn a_variable_chooses_a_module_for_as_long_as_the_instance_lives() {
    let main = "variable size { default = \"small\" }\nmodule m { source = \"./${var.size}\" }\n";
    let small = logging("small", "\"small\"");
    let large = logging("large", "\"large\"");
    let team =
        with_files(&[("app/main.tofu", main), ("app/small/main.tf", &small), ("app/large/main.tf", &large)]);
    team.run("spawn app ann --var size=large --cost-tags").ok();
    assert!(team.run("refresh app ann").ok().contains("No changes"));
    team.run("kill app ann").ok();
    assert_eq!((&*team.journal(), &*team.instances()), ("large", ""));
}

#[test]
#[ignore = "needs tofu"]
fn the_apply_gets_the_ephemeral_value_that_the_plan_got_and_none_is_stored() {
    let main = "variable word { ephemeral = true }\n".to_owned() + &logging("it", "var.word");
    let team = with_files(&[("app/main.tf", &main), ("app/terraform.tfvars", "word = \"layer\"\n")]);
    team.sandbox.sh("rm -r app");
    team.run("spawn app one").ok();
    team.sandbox.write("terraform.tfvars", "word = \"sesame-file\"\nundeclared = 1\n");
    team.run("spawn app two").ok();
    team.run("spawn app three --var word=sesame-flag").ok();
    assert_eq!(team.journal(), "layer sesame-file sesame-flag");
    assert_eq!(team.sandbox.attempt("grep -r sesame .terrace ../home").code, Some(1));
    team.run("kill app three").ok();
}

#[test]
#[ignore = "needs tofu"]
fn a_flag_overrides_a_variable_file_of_the_layer() {
    let main = "variable sizes { type = list(number) }\nvariable zone { default = null }\n".to_owned()
        + &logging("it", "var.sizes[0]");
    let team = with_files(&[("app/main.tf", &main), ("app/terraform.tfvars", "sizes = [1]\n")]);
    team.sandbox.sh("rm -r app");
    for command in ["spawn app ann --var sizes=[2]", "refresh app ann", "kill app ann"] {
        team.run(command).ok();
    }
    assert_eq!(team.journal(), "2");
}
