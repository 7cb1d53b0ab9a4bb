//! Tests bundles together with the other commands, on the example in the manual.

use crate::sandbox::Sandbox;

/// A project with each code block of `docs/bundles.md` whose first line names a file.
fn example() -> Sandbox {
    let repo = Sandbox::new(&[]);
    let page = include_str!("../../../docs/bundles.md").replace("\r\n", "\n");
    for block in page.split("```").skip(1).step_by(2) {
        let text = block.split_once('\n').unwrap().1;
        if let Some((name, _)) = text.strip_prefix("# ").and_then(|rest| rest.split_once('\n')) {
            repo.write(name, text);
        }
    }
    repo.write("modules/queue/main.tf", "variable \"name\" {}\nvariable \"days\" {}\n");
    repo
}

fn deployed() -> Sandbox {
    let repo = example();
    repo.terrace("generate").ok();
    repo.branch_off();
    repo
}

fn edit(repo: &Sandbox, name: &str, old: &str, new: &str) {
    assert!(repo.read(name).contains(old), "{name} lacks {old}");
    repo.write(name, repo.read(name).replacen(old, new, 1));
}

const INSTANCE: &str = "teams/shop/orders.tm.yml";
const BUNDLE: &str = "bundles/service/bundle.tm.hcl";
const CODE: &str = "teams/shop/prod/orders/component_jobs_main.tf";

#[test]
fn one_generate_settles_new_stacks() {
    let repo = example();
    let about = "tm_jsonencode([terramate.stack.id, terramate.stack.tags, terramate.stacks.list])";
    repo.write("about.tm", format!("generate_file \"about\" {{\n  content = {about}\n}}\n"));
    assert_eq!(repo.terrace("generate --check").code, Some(2));
    repo.terrace("run --disable-safeguards=git -- true").refused(&["outdated", "prod/orders/stack.tm.hcl"]);
    assert!(!repo.exists("teams/shop/dev"));

    let first = repo.terrace("generate");
    assert_eq!((first.code, &*first.stderr), (Some(0), ""));
    repo.terrace("generate --check").ok();
    assert!(include_str!("../../../docs/bundles.md").replace("\r\n", "\n").contains(&repo.read(CODE)));
    assert_eq!(repo.terrace("list --tags prod").ok(), "teams/shop/prod/orders\n");
    let block = repo.read("teams/shop/dev/orders/stack.tm.hcl");
    let id = block.strip_prefix("stack {\n  id = ").unwrap().strip_suffix("\n}\n").unwrap();
    let expected =
        format!(r#"[{id},["dev","service"],["/teams/shop/dev/orders","/teams/shop/prod/orders"]]"#);
    assert_eq!(repo.read("teams/shop/dev/orders/about"), expected);
    insta::assert_snapshot!(repo.terrace("graph --tags prod").ok(), @r#"
    flowchart LR
      n1["teams/shop/prod/orders"]
      n2(["modules/queue"])
      n3{{"orders in teams/shop/orders.tm.yml"}}
      n1 -.-> n2
      n3 -. makes .-> n1
    "#);
    repo.commit();
    repo.terrace("check").ok();
}

#[test]
fn a_failure_makes_no_stack() {
    let repo = example();
    edit(&repo, BUNDLE, "= bundle.input.days.value", "= bundle.input.days.value > 9 ? [] : null");
    repo.terrace("generate").refused(&["`days` must be a number", BUNDLE, "orders.tm.yml:5"]);
    assert!(!repo.exists("teams/shop/dev") && !repo.exists("teams/shop/prod"));
}

#[test]
fn a_changed_tag_or_input_selects_its_stacks() {
    let repo = deployed();
    edit(&repo, INSTANCE, "days: 14", "days: 30");
    let why = repo.terrace("list --changed --why").ok();
    assert_eq!(why.lines().count(), 1, "{why}");
    assert!(why.starts_with("teams/shop/prod/orders") && why.contains("`bundle.input.days`"), "{why}");

    repo.sh("git checkout -q .");
    edit(&repo, BUNDLE, "\"service\", bundle", "\"queue\", bundle");
    assert_eq!(repo.terrace("list --changed").ok(), "teams/shop/dev/orders\nteams/shop/prod/orders\n");

    repo.sh("git checkout -q .");
    edit(&repo, INSTANCE, "kind:", "# A comment\nkind:");
    assert_eq!(repo.terrace("list --changed").ok(), "");
}

#[test]
fn a_removed_instance_is_reported_and_keeps_its_code() {
    let repo = deployed();
    edit(&repo, INSTANCE, "  prod:\n    inputs:\n      days: 14\n", "");
    for command in ["generate", "check", "list --changed"] {
        let output = repo.terrace(command).to_string();
        assert!(output.contains("no bundle makes /teams/shop/prod/orders any more"), "{output}");
    }
    assert_eq!(repo.sh("git status --short"), format!(" M {INSTANCE}\n"));

    edit(&repo, "teams/shop/prod/orders/stack.tm.hcl", "{\n", "{\n  name = \"plain\"\n");
    assert_eq!(repo.terrace("generate").stderr, "");
    assert!(!repo.exists(CODE));
}

#[test]
fn a_false_condition_is_reported() {
    let repo = deployed();
    edit(&repo, BUNDLE, "stack \"main\" {\n", "stack \"main\" {\n  condition = false\n");
    assert!(repo.terrace("generate").stderr.contains("`condition` is false") && repo.exists(CODE));
}

#[test]
fn check_finds_an_abandoned_stack_without_components_by_the_base() {
    let repo = example();
    edit(&repo, BUNDLE, "\"jobs\" {\n", "\"jobs\" {\n    condition = false\n");
    repo.terrace("generate").ok();
    repo.branch_off();
    repo.sh(&format!("git rm -q {INSTANCE}"));
    assert!(repo.terrace("check").to_string().contains("no bundle makes /teams/shop/dev/orders"));
}

#[test]
fn stacks_move_only_with_their_instance() {
    let repo = deployed();
    repo.terrace("move teams/shop/prod teams/live").refused(&["would not make /teams/live/orders"]);
    assert_eq!(repo.sh("git status --short"), "");

    let id = repo.read("teams/shop/prod/orders/stack.tm.hcl");
    for command in [
        "move teams/shop shop",
        "move bundles catalogue",
        "move components/queue parts/queue",
        "move modules code",
    ] {
        repo.terrace(command).ok();
        repo.terrace("generate --check").ok();
    }
    assert_eq!(repo.read("shop/prod/orders/stack.tm.hcl"), id);
    assert!(repo.read("shop/orders.tm.yml").contains("source: /catalogue/service\n"));
    assert!(repo.read("shop/prod/orders/component_jobs_main.tf").contains("\"../../../code/queue\""));
}

#[test]
fn a_value_traces_back_to_the_line_of_its_instance() {
    let repo = deployed();
    let explanation = repo.terrace(&format!("explain {CODE}")).ok();
    assert!(explanation.contains(&format!("for the instance at {INSTANCE}:5\n")), "{explanation}");
    assert!(
        explanation.contains(&format!("\n    bundle.input.days = 14  ({INSTANCE}:14)\n")),
        "{explanation}"
    );
    let json = repo.terrace(&format!("explain {CODE} --format json")).ok();
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["inputs"][0]["computed_from"][0]["set_by"]["line"], 14);
}

#[test]
fn a_copy_of_a_stack_is_not_the_bundles() {
    let repo = deployed();
    assert!(
        repo.terrace("clone teams/shop/dev teams/shop/test").stderr.contains("will not get its components")
    );
    repo.sh("git clean -qfd");
    assert!(!repo.terrace("clone teams/shop teams/mail").stderr.contains("warning"));
    assert_eq!(repo.read("teams/mail/prod/orders/component_jobs_main.tf"), repo.read(CODE));
}

#[test]
fn a_bundle_in_git_is_fetched_once_and_leaves_the_tree_clean() {
    let repo = example();
    repo.sh("git init -q ../library; mv bundles components modules ../library; cd ../library
        git add -A; git commit -qm first; git tag v1; git rm -rq components; git commit -qm later");
    let library = format!("git::file://{}", repo.path("../library").canonicalize().unwrap().display());
    edit(&repo, INSTANCE, "/bundles/service", &format!("{library}//bundles/service?ref=v2"));
    repo.terrace("generate").refused(&["orders.tm.yml:7", "git checkout"]);
    edit(&repo, INSTANCE, "ref=v2", "ref=v1");
    repo.terrace("generate").ok();
    assert!(repo.read(CODE).contains(&format!("\"{library}//modules/queue?ref=v1\"")));
    repo.sh("rm -rf ../library");
    repo.terrace("generate --check").ok();
    assert!(!repo.sh("git status --short").contains(".terramate"));
}

#[test]
fn the_interactive_commands_say_what_to_do_instead() {
    for command in ["ui", "scaffold", "package create x", "component create"] {
        example().terrace(command).refused(&["is not supported", "write the files by hand"]);
    }
}

#[test]
fn a_global_that_only_a_hidden_definition_reads_is_in_use() {
    let repo = example();
    repo.write("globals.tm", "globals {\n  days = 7\n  spare = 1\n}\n");
    repo.sh("mv components .components");
    edit(&repo, BUNDLE, "/components", "/.components");
    edit(&repo, ".components/queue/component.tm.hcl", "component.input.days.value", "global.days");
    repo.terrace("generate").ok();
    let report = repo.terrace("check").to_string();
    assert!(report.contains("`global.spare` is never read") && !report.contains("`global.days`"), "{report}");

    edit(&repo, ".components/queue/component.tm.hcl", "global.days", "tm_length(global)");
    repo.terrace("generate").ok();
    assert!(!repo.terrace("check").to_string().contains("never read"));
}

#[test]
#[ignore = "needs OpenTofu"]
fn an_instance_is_deployed_changed_abandoned_and_destroyed() {
    let repo = example();
    let states = repo.path("../states").display().to_string();
    let backend = format!("backend \"local\" {{\n path = \"{states}/${{terramate.stack.id}}\"\n}}");
    repo.write(
        "state.tm",
        format!("generate_hcl \"state.tf\" {{\ncontent {{\nterraform {{\n{backend}\n}}\n}}\n}}\n"),
    );
    repo.write("modules/queue/queue.tf", "resource \"terraform_data\" \"queue\" {\n input = var.days\n}\n");
    repo.write(".gitignore", ".terraform*\n");
    let deploy = |number: u32| {
        repo.terrace("generate").ok();
        repo.commit();
        let review = repo.terrace(&format!("plan --pending --out ../plans{number}")).ok();
        repo.terrace(&format!("apply ../plans{number} --allow-destroy")).ok();
        review
    };
    assert!(deploy(1).contains("2 to create"));
    edit(&repo, INSTANCE, "days: 14", "days: 30");
    let review = deploy(2);
    assert!(review.contains("input = 14 -> 30") && !review.contains("dev/orders"), "{review}");

    edit(&repo, INSTANCE, "  prod:\n    inputs:\n      days: 30\n", "");
    let review = deploy(3);
    let warning = "no bundle makes /teams/shop/prod/orders any more";
    assert!(review.contains(warning) && !review.contains("to delete"), "{review}");
    assert!(repo.terrace("status").stderr.contains(warning));

    repo.sh("rm -r teams/shop/prod");
    assert!(deploy(4).contains("1 to delete"));
    assert_eq!(repo.sh("cat ../states/*[0-9a-f] | grep -c '\"terraform_data\"'"), "1\n");
}
