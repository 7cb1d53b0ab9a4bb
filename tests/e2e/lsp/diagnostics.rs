//! The errors and findings that are published as documents and the disk change.

use insta::assert_snapshot;
use serde_json::json;

use super::client::Client;
use super::{APP, INSTANCE, NETWORK, ROOT, project, project_with_bundles};
use crate::sandbox::{STACK, Sandbox, generating};

#[test]
fn unsaved_text_is_parsed_checked_and_evaluated() {
    let repo = project();
    let mut client = Client::new(&repo);
    let mut after = |name: &str, text: &str| {
        client.edit(name, text);
        client.diagnostics()
    };
    assert_snapshot!(after("root.tm.hcl", ROOT), @"");
    assert_snapshot!(after("root.tm.hcl", &ROOT.replace("\"eu-west-1\"", "")), @"root.tm.hcl:2:12 1 - expected an expression, found the end of the line");
    assert_snapshot!(after("root.tm.hcl", &ROOT.replace("bucket", "buckit")), @"
    imports/main.tm.hcl:7:22 1 - `global.bucket` is not defined; in 2 stacks: /stacks/app, /stacks/network; hint: did you mean `buckit`?
    root.tm.hcl:3:3 2 unused-global `global.buckit` is never read; in 2 stacks: /stacks/app, /stacks/network; hint: did you mean `global.bucket`?
    ");
    assert_snapshot!(after("root.tm.hcl", &ROOT.replace("eu-west-1", "unsaved, so no code is stale")), @"");
    assert_snapshot!(after("stacks/app/stack.tm.hcl", &APP.replace("../network", "../netwrok")), @"stacks/app/stack.tm.hcl:2:12 2 dangling-reference no stack matches /stacks/netwrok; in /stacks/app; hint: did you mean /stacks/network?");
    assert_snapshot!(after("stacks/app/stack.tm.hcl", &APP.replace("after", "afetr")), @"stacks/app/stack.tm.hcl:2:3 1 - `stack` has no attribute `afetr`; hint: did you mean `after`?");
    after("stacks/app/stack.tm.hcl", APP);
    assert_snapshot!(after("terrace.hcl", "order {\n  state_read = true\n}\n"), @"terrace.hcl:2:3 1 - `order` has no attribute `state_read`; hint: did you mean `state_reads`?");
    assert_eq!(repo.read("root.tm.hcl"), ROOT);
}

#[test]
fn a_broken_stack_hides_no_error_of_another() {
    let repo = project();
    let mut client = Client::new(&repo);
    client.edit("stacks/network/stack.tm.hcl", &NETWORK.replace('}', ""));
    client.edit("stacks/app/stack.tm.hcl", &APP.replace("\"us-east-1\"", "global.missing"));
    assert_snapshot!(client.diagnostics(), @"
    stacks/app/stack.tm.hcl:6:19 1 - `global.missing` is not defined; in /stacks/app
    stacks/network/stack.tm.hcl:1:7 1 - this `{` is never closed
    ");
    client.notify(
        "textDocument/didClose",
        json!({ "textDocument": { "uri": client.uri("stacks/app/stack.tm.hcl") } }),
    );
    client.until_diagnostics(|all| !all.contains("missing"));
}

#[test]
fn changes_on_the_disk_are_noticed() {
    let repo = project();
    let mut client = Client::new(&repo);
    client.open("stacks/app/stack.tm.hcl");
    repo.write("root.tm.hcl", ROOT.replace("state-", "other-"));
    client.until_diagnostics(|all| all.contains("stale-code main.tf is out of date"));
    repo.terrace("generate").ok();
    client.until_diagnostics(str::is_empty);
}

#[test]
fn a_large_project_gets_its_errors_and_then_its_findings() {
    let repo = Sandbox::new(&[("t.tm", &generating("global.a")), ("g.tm", "")]);
    for number in 0..120 {
        repo.write(&format!("s{number}/s.tm"), STACK);
    }
    let mut client = Client::new(&repo);
    client.edit("g.tm", "globals {\n  b = 1\n}\n");
    assert!(client.diagnostics().contains("in 120 stacks: /s0, /s1, /s10, /s100, /s101, and 115 more"));
    client.until_diagnostics(|all| all.contains("unused-global"));
    assert_eq!(client.diagnostics().lines().count(), 2);
}

#[test]
fn instances_and_scripts_are_checked_and_nothing_is_fetched() {
    let repo = project_with_bundles();
    let mut client = Client::new(&repo);
    client.edit("shop.tm.yml", &INSTANCE.replace("!hcl tm_length(global.region)", "large"));
    assert_snapshot!(client.diagnostics(), @"shop.tm.yml:8:11 1 - the input `size` must be a number, but is a string");
    client.edit("shop.tm.yml", &INSTANCE.replace("/catalogue", "git::file:///nonexistent//catalogue"));
    assert_snapshot!(client.diagnostics(), @"shop.tm.yml:6:11 1 - git::file:///nonexistent has not been fetched; hint: run `terrace generate`");
    assert!(!repo.exists(".terramate"));
    client.edit("shop.tm.yml", INSTANCE);
    let script = "script \"x\" {\n  job {\n    command = [global.regoin]\n  }\n}\n";
    client.edit(
        "new.tm",
        &format!("{script}terramate {{\n  config {{\n    experiments = [\"scripts\"]\n  }}\n}}\n"),
    );
    assert_snapshot!(client.diagnostics(), @"");
}

#[test]
fn a_file_outside_any_project_is_judged_alone() {
    let repo = Sandbox::without_git();
    let mut client = Client::new(&repo);
    client.edit("alone.tm.hcl", "import {\n  source = \"/lib/a.tm\"\n}\nstack {\n  nmae = \"x\"\n}\n");
    client.edit("untitled:Untitled-1", "globals {\n  a = 1 +\n}\n");
    assert_snapshot!(client.diagnostics(), @"
    alone.tm.hcl:5:3 1 - `stack` has no attribute `nmae`; hint: did you mean `name`?
    untitled:Untitled-1:2:10 1 - expected an expression, found the end of the line
    ");
    client.edit("untitled:Untitled-1", "globals {\n  a = 1 + 2\n}\n");
    assert!(client.ask("hover", "untitled:Untitled-1", "|a =").to_string().contains("hcl\\n3\\n"));
}
