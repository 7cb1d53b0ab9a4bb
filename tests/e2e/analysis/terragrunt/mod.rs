//! Tests Terragrunt's units as stacks: creating, selecting, checking and moving them.

mod deploying;
mod stack_files;

use crate::sandbox::{STACK, Sandbox};

const ROOT: &str = r#"
locals {
  env = read_terragrunt_config(find_in_parent_folders("env.hcl"))
}
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_parent_terragrunt_dir()}/states/${path_relative_to_include()}.tfstate" }
}
inputs = local.env.locals
"#;

const MODULE: &str = r#"
variable "name" {}
variable "given" { default = "nothing" }
resource "terraform_data" "it" { input = "${var.name} with ${var.given}" }
output "id" { value = terraform_data.it.output }
"#;

const NEEDS_NET: &str =
    "dependency \"net\" {\n  config_path = \"../net\"\n}\ninputs = { given = dependency.net.outputs.id }\n";
const AFTER_NET: &str = "dependencies {\n  paths = [\"../net\"]\n}\n";

/// A `terragrunt.hcl` that includes `root.hcl`, has `modules/it` as its source, and goes on with `rest`.
fn unit(rest: &str) -> String {
    let include = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n";
    format!("{include}terraform {{\n  source = \"../../modules//it\"\n}}\n{rest}")
}

/// A repository with three units, none of which is a stack yet. `app` uses the outputs of `net`, and `later` only runs
/// after it.
fn units() -> Sandbox {
    Sandbox::new(&[
        (".gitignore", "states\n.terragrunt-cache\n"),
        ("root.hcl", ROOT),
        ("env.hcl", "locals {\n  name = \"far\"\n}\n"),
        ("live/env.hcl", "locals {\n  name = \"near\"\n}\n"),
        ("modules/it/main.tf", MODULE),
        ("live/net/terragrunt.hcl", &unit("")),
        ("live/app/terragrunt.hcl", &unit(NEEDS_NET)),
        ("live/later/terragrunt.hcl", &unit(AFTER_NET)),
    ])
}

/// The repository of [`units`], with each as a stack without `after`, on a new branch.
fn bare_stacks() -> Sandbox {
    let repo = units();
    for name in ["net", "app", "later"] {
        repo.write(&format!("live/{name}/stack.tm.hcl"), STACK);
    }
    repo.branch_off();
    repo
}

#[test]
fn create_makes_a_stack_of_each_unit() {
    let repo = units();
    repo.write("old/terragrunt.hcl", "");
    let lost =
        "include {\n  path = find_in_parent_folders()\n}\ndependencies {\n  paths = [\"../lost\"]\n}\n";
    repo.write("old/sourceless/terragrunt.hcl", lost);
    repo.write("live/net/.terragrunt-cache/a/terragrunt.hcl", "");
    repo.write("many/terragrunt.stack.hcl", "");
    let output = repo.terrace("create --all-terragrunt --tags tg");
    assert!(
        output.stderr.contains("/old/lost") && output.stderr.contains("/many/terragrunt.stack.hcl"),
        "{output}"
    );
    let created =
        ["live/app", "live/later", "live/net", "old/sourceless"].map(|dir| format!("Created stack /{dir}\n"));
    assert_eq!(output.ok(), created.concat());
    assert!(repo.read("live/later/stack.tm.hcl").contains("after       = [\"/live/net\"]"));
    assert_eq!(
        repo.terrace("list --run-order --tags tg").ok(),
        "live/net\nold/sourceless\nlive/app\nlive/later\n"
    );
    assert_eq!(repo.terrace("create --all-terragrunt").ok(), "");
}

#[test]
fn create_refuses_units_that_cannot_be_ordered_or_read() {
    let repo = units();
    repo.write("live/net/terragrunt.hcl", AFTER_NET.replace("net", "app"));
    repo.terrace("create --all-terragrunt").refused(&["/live/app needs /live/net needs /live/app"]);
    repo.write("live/net/terragrunt.hcl", AFTER_NET.replace("../net", "inner"));
    repo.write("live/net/inner/terragrunt.hcl", "oops =");
    repo.terrace("-C live/net/inner create --all-terragrunt").refused(&["terragrunt.hcl:1"]);
    assert_eq!(repo.terrace("list").ok(), "");
    repo.terrace("create --all-terragrunt").ok();
    assert!(repo.terrace("list --run-order").ok().starts_with("live/net/inner\nlive/net\n"));
}

#[test]
fn adoption_takes_units_but_not_their_sources() {
    let repo = units();
    repo.write("modules/it/provider.tf", "provider \"aws\" {}\n");
    repo.write("live/net/provider.tf", "provider \"aws\" {}\n");
    repo.write("plain/main.tf", "provider \"aws\" {}\n");
    repo.terrace("init --adopt").ok();
    assert_eq!(repo.terrace("list --run-order").ok(), "live/net\nplain\nlive/app\nlive/later\n");
}

#[test]
fn changes_are_followed_and_explained_until_that_is_turned_off() {
    let repo = bare_stacks();
    repo.sh("echo >> env.hcl");
    assert_eq!(repo.terrace("list --changed").ok(), "");
    repo.sh("git checkout -q env.hcl; git rm -q live/env.hcl");
    let why = repo.terrace("list --changed --why").ok();
    assert_eq!(why.matches("includes /root.hcl, which looks for /live/env.hcl").count(), 3, "{why}");
    repo.sh("git reset -q --hard; echo >> modules/it/main.tf");
    assert_eq!(repo.terrace("list --changed").ok(), "live/app\nlive/later\nlive/net\n");
    let off = "terramate {\nconfig {\nchange_detection {\nterragrunt {\nenabled = \"off\"\n}\n}\n}\n}\n";
    repo.write("root.tm", off);
    assert_eq!(repo.terrace("list --changed").ok(), "");
}

#[test]
fn nothing_is_run_and_a_broken_unit_stops_nothing() {
    let repo = units();
    let runs = format!("inputs = {{ a = file(run_cmd(\"touch\", {:?})) }}\n", repo.path("ran"));
    repo.write("live/net/terragrunt.hcl", unit(&runs));
    repo.write("live/later/terragrunt.hcl", "inputs = {\n  oops =\n");
    repo.terrace("create --all-terragrunt").ok();
    repo.branch_off();
    repo.sh("echo >> root.hcl");
    let output = repo.terrace("list --changed");
    assert!(
        output.stderr.contains("live/later/terragrunt.hcl:") && output.stderr.contains("not known"),
        "{output}"
    );
    assert_eq!(output.ok(), "live/app\nlive/net\n");
    assert!(!repo.exists("ran"));
}

#[test]
fn only_dependency_blocks_feed_the_flags_and_both_kinds_are_drawn() {
    let repo = bare_stacks();
    repo.sh("echo >> live/net/terragrunt.hcl");
    for settings in ["", "order {\n  state_reads = true\n}\n"] {
        repo.write("terrace.hcl", settings);
        assert_eq!(repo.terrace("list --changed").ok(), "live/net\n");
        assert_eq!(repo.terrace("list --changed --include-all-dependents").ok(), "live/app\nlive/net\n");
        let graph = repo.terrace("graph").ok();
        assert!(["n3 --> n1", "n3 --> n2", "n1 -.-> n4"].iter().all(|edge| graph.contains(edge)), "{graph}");
    }
    assert_eq!(repo.terrace("list --run-order").ok(), "live/net\nlive/app\nlive/later\n");
}

#[test]
fn check_finds_a_new_unit_and_shared_or_moved_state() {
    let repo = bare_stacks();
    repo.write("live/new/terragrunt.hcl", unit(""));
    let output = repo.terrace("check");
    let said = output.to_string();
    assert!(
        !said.contains("unordered-dependency") && said.contains("/live/new is a Terragrunt unit"),
        "{said}"
    );
    output.ok();
    repo.write("root.hcl", ROOT.replace("${path_relative_to_include()}", "all"));
    repo.terrace("check").refused(&["has the same backend location", "differs from the base commit's"]);
}

#[test]
fn a_state_that_follows_the_path_is_guarded() {
    let repo = bare_stacks();
    let moved = repo.terrace("move live/later live/other --dry-run").to_string();
    assert!(moved.contains("states/live/other.tfstate"), "{moved}");
    repo.sh("git rm -q live/later/stack.tm.hcl; git commit -qm gone");
    repo.terrace("run --changed --deleted -- true")
        .refused(&["/live/later is no stack, but still has code for its state"]);
}

#[test]
fn move_and_clone_rewrite_the_paths_of_units() {
    let repo = bare_stacks();
    repo.write("root.hcl", "dependencies {\n  paths = [\"${get_repo_root()}/live/net\"]\n}\n");
    repo.commit();
    repo.terrace("move live/net live/core/net").ok();
    assert!(repo.read("live/core/net/terragrunt.hcl").contains("\"../../../modules//it\""));
    assert!(repo.read("live/app/terragrunt.hcl").contains("config_path = \"../core/net\""));
    assert!(repo.read("live/later/terragrunt.hcl").contains("paths = [\"../core/net\"]"));
    assert!(repo.read("root.hcl").contains("${get_repo_root()}/live/core/net\""));

    repo.terrace("move modules/it modules/all/it").ok();
    assert!(repo.read("live/app/terragrunt.hcl").contains("\"../../modules//all/it\""));
    repo.terrace("clone live/app live/more/app").ok();
    let copy = repo.read("live/more/app/terragrunt.hcl");
    assert!(copy.contains("\"../../core/net\"") && copy.contains("\"../../../modules//all/it\""), "{copy}");
}

#[test]
fn get_env_is_known_where_run_env_sets_it() {
    let repo = bare_stacks();
    repo.write("live/env.tm", "terramate {\nconfig {\nrun {\nenv {\nSTAGE = \"dev\"\n}\n}\n}\n}\n");
    repo.write("live/net/terragrunt.hcl", "inputs = { a = file(\"../../${get_env(\"STAGE\")}.txt\") }\n");
    assert_eq!(repo.terrace("list --affected-by dev.txt").ok(), "live/net\n");
    assert_eq!(repo.terrace("list --affected-by prod.txt").ok(), "");
}

#[test]
#[ignore = "needs terragrunt and tofu"]
fn two_dependent_units_are_planned_and_applied() {
    let repo = bare_stacks();
    let mocked = NEEDS_NET.replace("\"../net\"\n", "\"../net\"\n  mock_outputs = { id = \"mock\" }\n");
    repo.write("live/later/terragrunt.hcl", unit(&mocked));
    repo.sh("git commit -qam mocks; git switch -q main; git merge -q work; git push -q origin main");
    let first = repo.terrace("plan --out ../first");
    for status in ["/live/net: changed", "/live/app: changed", "/live/later: changed"] {
        assert!(first.stderr.contains(status), "{first}");
    }
    repo.terrace("apply ../first").ok();

    for name in ["app", "later"] {
        assert!(repo.read(&format!("states/live/{name}.tfstate")).contains("near with near with nothing"));
    }
    assert_eq!(repo.terrace("list --pending").ok(), "");
    repo.terrace("plan --detailed-exit-code").ok();
}
