//! One review for stacks that read each other's outputs.

use serde_json::json;

use super::*;

/// An expression for the outputs of the stack `name`, which [`reads`] has declared.
fn outputs_of(name: &str) -> String {
    format!("data.terraform_remote_state.{name}.outputs")
}

/// The code of a `terraform_remote_state` block that reads the stack `name`.
fn reads(repo: &Sandbox, name: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"{name}\" {{\n backend = \"local\"\n config = {{ path = \"{}\" }}\n}}\n",
        state_file(repo, name)
    )
}

fn output(name: &str, value: &str) -> String {
    format!("output \"{name}\" {{\n value = {value}\n}}\n")
}

/// The code of a resource that is replaced whenever the expression `value` changes.
fn replaced_with(name: &str, value: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n triggers_replace = {value}\n}}\n")
}

/// Each change of a stack in a review, as `replace terraform_data.x`.
fn actions(review: &Value, stack: &str) -> Vec<String> {
    let stack = review["stacks"].as_array().unwrap().iter().find(|it| it["stack"] == stack).expect(stack);
    let line = |it: &Value| format!("{} {}", it["action"].as_str().unwrap(), it["address"].as_str().unwrap());
    stack["resources"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_reader_joins_the_review_only_if_an_output_that_it_uses_changes() {
    let repo = Sandbox::new(&[IGNORED]);
    let outputs = |used: &str, unused: &str| output("used", used) + &output("unused", unused);
    add_stack(&repo, "a", "", &(reads(&repo, "z") + &resource("x", &(outputs_of("z") + ".used"))));
    add_stack(&repo, "z", "", &outputs("1", "1"));
    repo.branch_off();
    // The reader's shard must find out by itself what the other stack is about to provide.
    repo.sh("for i in 1 2; do terrace plan --shard $i/2 --out ../shards/$i; done");
    assert_eq!(statuses(&review(&repo, "../shards")), ["/a changed", "/z changed"]);
    repo.terrace("apply ../shards/2").refused(&["1/2"]);
    repo.terrace("apply ../shards").ok();

    for (code, planned) in
        [(outputs("1", "2"), &["/z changed"][..]), (outputs("2", "2"), &["/a changed", "/z changed"])]
    {
        repo.write("z/main.tf", code);
        repo.commit();
        deploy(&repo, "").ok();
        assert_eq!(statuses(&review(&repo, "../plans")), planned);
        assert_eq!(repo.terrace("list --pending").ok(), "");
    }
    assert_eq!(deployed(&repo, "a"), [("x".to_owned(), json!(2))]);

    repo.write("z/main.tf", outputs("3", "2"));
    repo.commit();
    let shown = repo.sh("terrace plan z --pending --out ../plans; terrace apply ../plans");
    assert!(shown.contains("/a reads `used`, and is not in this review"), "{shown}");
    assert_eq!(
        repo.terrace("list --pending --why").ok(),
        "a - stack reads the output `used` of /z, which an apply has changed since\n"
    );

    repo.write("z/main.tf", output("unused", "2"));
    repo.commit();
    repo.terrace("plan z").refused(&["/a reads `used`"]);
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn every_kind_of_read_is_previewed_and_only_what_must_be_is_replaced() {
    for program in PROGRAMS {
        let repo = Sandbox::new(&[(".gitignore", ".terraform*\n")]);
        let sharing = format!(
            "sharing_backend \"b\" {{\n type = terraform\n filename = \"shared.tf\"\n command = [\"{program}\", \"output\", \"-json\"]\n}}\n"
        );
        repo.write(
            "sharing.tm",
            sharing + "terramate {\n config {\n experiments = [\"outputs-sharing\"]\n}\n}\n",
        );
        let network = |zone: &str| {
            replaced_with("vpc", &format!("\"{zone}\""))
                + &output("vpc", "{ id = terraform_data.vpc.id, name = \"main\" }")
        };
        add_stack(&repo, "net", "id = \"net\"", &network("north"));
        add_stack(&repo, "other", "", &output("vpc", "{ id = \"fixed\" }"));

        let vpc = outputs_of("net") + ".vpc";
        let uses =
            replaced_with("by_id", &format!("{vpc}.id")) + &replaced_with("by_name", &format!("{vpc}.name"));
        let paths =
            replaced_with("by_path", "[path.module, abspath(path.root), path.cwd, file(\"../.gitignore\")]");
        add_stack(&repo, "plain", "", &(reads(&repo, "net") + &uses + &paths));

        repo.write("modules/reader/main.tf", reads(&repo, "net") + &uses);
        add_stack(&repo, "caller", "", "module \"m\" {\n source = \"../modules/reader\"\n}\n");

        let each = format!(
            "data \"terraform_remote_state\" \"all\" {{\n for_each = toset([\"net\", \"other\"])\n backend = \"local\"\n config = {{ path = \"{}\" }}\n}}\n",
            state_file(&repo, "${each.key}")
        );
        let by_key =
            |key| replaced_with(key, &format!("data.terraform_remote_state.all[\"{key}\"].outputs.vpc.id"));
        add_stack(&repo, "each", "", &(each + &by_key("net") + &by_key("other")));

        let given = replaced_with("by_id", "var.vpc.id") + &replaced_with("by_name", "var.vpc.name");
        add_stack(&repo, "given", "after = [\"/net\"]", &given);
        repo.write(
            "given/input.tm",
            "input \"vpc\" {\n backend = \"b\"\n from_stack_id = \"net\"\n value = outputs.vpc.value\n}\n",
        );
        repo.terrace("generate").ok();
        repo.branch_off();

        let flags = format!("--terraform {program} -j 2");
        assert!(deploy(&repo, &flags).ok().contains("Stacks: 6 applied"), "{program}");
        repo.write("net/main.tf", network("south"));
        repo.commit();
        let before = repo.sh("cksum ../states/*");
        repo.terrace(&format!("plan --pending {flags} --out ../plans")).ok();
        assert_eq!(repo.sh("git status --short; cksum ../states/*"), before, "a preview changes nothing");
        let planned = review(&repo, "../plans");
        for (stack, address) in [
            ("/plain", "terraform_data.by_id"),
            ("/caller", "module.m.terraform_data.by_id"),
            ("/each", "terraform_data.net"),
            ("/given", "terraform_data.by_id"),
        ] {
            assert_eq!(actions(&planned, stack), [format!("replace {address}")], "{program} {stack}");
        }
        repo.terrace("apply ../plans -j 2 --allow-destroy=/net").refused(&["/plain:terraform_data.by_id"]);
        repo.terrace("apply ../plans -j 2 --allow-destroy").ok();
        repo.terrace(&format!("plan {flags} --detailed-exit-code")).ok();
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn what_terraform_cannot_plan_yet_is_deferred_and_a_misspelt_output_fails() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "net", "", &(resource("x", "1") + &output("id", "terraform_data.x.id")));
    let each = |name: &str| {
        let outputs = outputs_of("net");
        reads(&repo, "net")
            + &format!("resource \"terraform_data\" \"x\" {{\n for_each = toset([{outputs}.{name}])\n}}\n")
    };
    add_stack(&repo, "app", "", &each("idd"));
    repo.branch_off();
    repo.terrace("plan").refused(&["idd"]);

    repo.write("app/main.tf", each("id"));
    repo.commit();
    let shown = deploy(&repo, "").ok();
    assert!(
        shown.contains("it needs the output `id` of /net") && shown.contains("deferred: /app"),
        "{shown}"
    );
    deploy(&repo, "").ok();
    assert_eq!(repo.terrace("list --pending").ok(), "");
    assert_eq!(deployed(&repo, "app").len(), 1);
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_reader_shows_neither_the_new_value_of_a_sensitive_output_nor_the_old_one() {
    let repo = Sandbox::new(&[IGNORED]);
    let secret = |value: &str| output("key", &format!("\"{value}\"\n sensitive = true"));
    add_stack(&repo, "vault", "", &secret("hunter-first"));
    add_stack(&repo, "app", "", &(reads(&repo, "vault") + &resource("x", &(outputs_of("vault") + ".key"))));
    repo.branch_off();
    let mut shown = deploy(&repo, "").to_string();
    repo.write("vault/main.tf", secret("hunter-second"));
    repo.commit();
    repo.sh("terrace plan vault --out ../plans; terrace apply ../plans");
    shown += &(deploy(&repo, "").to_string() + &repo.sh("cat ../plans/*"));
    assert!(!shown.contains("hunter"), "{shown}");
    assert_eq!(deployed(&repo, "app"), [("x".to_owned(), json!("hunter-second"))]);
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_secret_that_was_rotated_and_is_no_longer_read_stays_hidden() {
    let repo = Sandbox::new(&[IGNORED]);
    let sharing = "sharing_backend \"b\" {\n type = terraform\n filename = \"shared.tf\"\n \
        command = [\"tofu\", \"output\", \"-json\"]\n}\n";
    repo.write(
        "sharing.tm",
        format!("{sharing}terramate {{\n config {{\n experiments = [\"outputs-sharing\"]\n}}\n}}\n"),
    );
    let secret = |value: &str| output("key", &format!("\"{value}\"\n sensitive = true"));
    add_stack(&repo, "vault", "id = \"vault\"", &secret("hunter-first"));
    add_stack(
        &repo,
        "reader",
        "",
        &(reads(&repo, "vault") + &resource("x", &(outputs_of("vault") + ".key"))),
    );
    add_stack(&repo, "given", "", &resource("x", "\"key=${var.key};\""));
    repo.write(
        "given/input.tm",
        "input \"key\" {\n backend = \"b\"\n from_stack_id = \"vault\"\n value = outputs.key.value\n}\n",
    );
    repo.terrace("generate").ok();
    repo.branch_off();
    deploy(&repo, "").ok();
    repo.write("vault/main.tf", secret("hunter-second"));
    repo.commit();
    repo.sh("terrace plan vault --out ../plans; terrace apply ../plans");

    repo.sh("rm given/input.tm given/shared.tf");
    for name in ["reader", "given"] {
        repo.write(&format!("{name}/main.tf"), resource("x", "\"plain\""));
    }
    repo.commit();
    let shown =
        deploy(&repo, "").ok() + &repo.sh("cat ../plans/*; git log -p refs/terrace/deployed -- stacks");
    assert!(
        !shown.contains("hunter") && shown.contains("\"key=(sensitive value);\" -> \"plain\""),
        "{shown}"
    );
}

#[test]
#[ignore = "needs OpenTofu, Terraform and MinIO"]
fn the_sensitive_outputs_of_a_state_outside_the_project_are_hidden() {
    let minio = Minio::start();
    for program in PROGRAMS {
        let repo = Sandbox::new(&[IGNORED]);
        let outputs =
            output("key", "\"hunter-outside\"\n sensitive = true") + &output("zone", "\"far-north\"");
        repo.write("../outside/main.tf", s3_backend(program) + &outputs);
        add_stack(&repo, "app", "", &(s3_read(program) + &resource("x", &outputs_of("up"))));
        repo.branch_off();
        let script = format!(
            "(cd ../outside; {program} init; {program} apply -auto-approve) > /dev/null
             terrace plan --terraform {program} --out ../plans; terrace apply ../plans; cat ../plans/*"
        );
        let shown = repo.capture(repo.command("bash").args(["-ec", &script]).envs(minio.env())).ok();
        assert!(!shown.contains("hunter") && shown.contains("far-north"), "{shown}");
    }
}

fn s3_settings(key: &str) -> String {
    format!(
        "bucket = \"{BUCKET}\"\n key = \"{key}\"\n use_path_style = true
         skip_credentials_validation = true\n skip_requesting_account_id = true\n"
    )
}

fn s3_backend(key: &str) -> String {
    format!("terraform {{\n backend \"s3\" {{\n {}}}\n}}\n", s3_settings(key))
}

/// A block named `up` that reads the state at `key`.
fn s3_read(key: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"up\" {{\n backend = \"s3\"\n config = {{\n {}}}\n}}\n",
        s3_settings(key)
    )
}

#[test]
#[ignore = "needs OpenTofu, Terraform and MinIO"]
fn sixteen_stacks_in_three_levels_take_one_round_and_so_does_a_new_range() {
    for program in PROGRAMS {
        deploy_sixteen_stacks_twice(program);
    }
}

fn deploy_sixteen_stacks_twice(program: &str) {
    let minio = Minio::start();
    let repo = Sandbox::new(&[IGNORED]);
    let add = |name: &str, source: Option<String>| {
        let mut code = s3_backend(name);
        let basis = match source {
            Some(source) => {
                code += &s3_read(&source);
                outputs_of("up") + ".id"
            }
            None => "file(\"../../range\")".to_owned(),
        };
        repo.write(&format!("{name}/stack.tm"), "stack {}\n");
        repo.write(
            &format!("{name}/main.tf"),
            code + &replaced_with("x", &basis) + &output("id", "terraform_data.x.id"),
        );
    };
    for region in ["a", "b", "c", "d"] {
        add(&format!("{region}/network"), None);
        add(&format!("{region}/cluster"), Some(format!("{region}/network")));
        add(&format!("{region}/database"), Some(format!("{region}/network")));
        add(&format!("{region}/app"), Some(format!("{region}/cluster")));
    }
    repo.branch_off();
    for (range, action) in [("10.1.0.0/16", "create"), ("10.2.0.0/16", "replace")] {
        repo.write("range", range);
        repo.commit();
        let round = format!(
            "terrace plan --pending -j 4 --terraform {program} --out ../plans; terrace apply -j 4 --allow-destroy ../plans"
        );
        let shown = repo.capture(repo.command("bash").args(["-ec", &round]).envs(minio.env())).ok();
        assert!(shown.contains("Stacks: 16 applied"), "{shown}");
        assert_eq!(review(&repo, "../plans")["counts"][action], 16);
        assert_eq!(repo.terrace("list --pending").ok(), "");
    }
}

/// Runs OpenTofu beside the stack, on its `main.tf` alone, so without the `cloud` block.
/// A preview reads no instance of `tfe_outputs`, so a built-in data source can take the place of that provider's.
const WITHOUT_THE_SERVICE: &str = r#"#!/bin/sh
beside=../.terraform-$(basename "$PWD")
# In the copy for a preview it is a link back to the project.
[ ! -L "$beside" ] || rm "$beside"
mkdir -p "$beside"
sed -e 's/data "tfe_outputs"/data "terraform_remote_state"/' -e 's/data[.]tfe_outputs[.]/data.terraform_remote_state./' \
    -e 's/organization = .*/backend = "local"/' main.tf > "$beside/main.tf"
cd "$beside" && exec tofu "$@"
"#;

#[test]
#[ignore = "needs OpenTofu"]
fn tfe_outputs_are_previewed_with_their_two_views() {
    let repo = Sandbox::new(&[IGNORED, ("net/stack.tm", "stack {}\n"), ("app/stack.tm", "stack {}\n")]);
    repo.write("../hosted", WITHOUT_THE_SERVICE);
    repo.sh("chmod +x ../hosted");
    repo.write(
        "net/cloud.tf",
        "terraform {\n cloud {\n organization = \"o\"\n workspaces { name = \"net\" }\n}\n}\n",
    );
    let outputs = output("id", "terraform_data.x.id")
        + &output("zone", "\"far-north\"")
        + &output("key", "\"hunter-hosted\"\n sensitive = true");
    repo.write("net/main.tf", resource("x", "1") + &outputs);
    let read = "data \"tfe_outputs\" \"net\" {\n organization = \"o\"\n workspace = \"net\"\n}\n";
    let uses = resource("open", "data.tfe_outputs.net.nonsensitive_values")
        + &resource("closed", "data.tfe_outputs.net.values.key");
    repo.write("app/main.tf", format!("{read}{uses}"));
    repo.branch_off();

    let shown =
        repo.terrace(&format!("plan --terraform {} --out ../plans", repo.path("../hosted").display())).ok();
    let planned = review(&repo, "../plans");
    assert_eq!(statuses(&planned), ["/app changed", "/net changed"]);
    let input_of = |resource: usize| {
        let attributes = planned["stacks"][0]["resources"][resource]["attributes"].as_array().unwrap();
        attributes.iter().find(|it| it["path"] == "input").unwrap()["after"].clone()
    };
    assert_eq!(input_of(0), "(sensitive value)", "{shown}");
    assert_eq!(input_of(1), json!({ "id": "(known after apply)", "zone": "far-north" }));
}
