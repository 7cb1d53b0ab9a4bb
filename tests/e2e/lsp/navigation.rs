//! Hover, definitions, references, symbols and formatting.

use insta::assert_snapshot;
use serde_json::json;

use super::client::{Client, edited};
use super::{project, project_with_bundles};

const TEMPLATE: &str = "imports/main.tm.hcl";
const APP: &str = "stacks/app/stack.tm.hcl";

#[track_caller]
fn hover(client: &mut Client, name: &str, place: &str) -> String {
    client.ask("hover", name, place)["contents"]["value"].as_str().unwrap_or("").replace("\n\n", "\n")
}

#[test]
fn hover_shows_values_by_stack_and_what_a_template_becomes() {
    let repo = project();
    let client = &mut Client::new(&repo);
    assert_snapshot!(hover(client, APP, "reg|ion"), @r#"
    `global.region`
    ```hcl
    "us-east-1"
    ```
    Set in `stacks/app/stack.tm.hcl:6`
    In /stacks/app
    "#);
    assert_snapshot!(hover(client, "root.tm.hcl", "global.reg|ion"), @r#"
    `global.region` has 2 values
    ```hcl
    "eu-west-1"
    ```
    Set in `root.tm.hcl:2`
    In /stacks/network
    ---
    ```hcl
    "us-east-1"
    ```
    Set in `stacks/app/stack.tm.hcl:6`
    In /stacks/app
    "#);
    assert_snapshot!(hover(client, TEMPLATE, "[\"ver|sion"), @r#"
    `global.aws.version`
    ```hcl
    "6.0"
    ```
    Set in `root.tm.hcl:4`
    In 2 stacks: /stacks/app, /stacks/network
    "#);
    assert_snapshot!(hover(client, TEMPLATE, "let.na|me"), @r#"
    `let.name` has 2 values
    ```hcl
    "APP"
    ```
    In /stacks/app
    ---
    ```hcl
    "NETWORK"
    ```
    In /stacks/network
    "#);
    assert_snapshot!(hover(client, TEMPLATE, "main|.tf"), @r#"
    `main.tf` is generated in 2 versions
    ```hcl
    // TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT
    bucket  = "state-eu-west-1"
    name    = "NETWORK"
    version = "6.0"
    ```
    In /stacks/network
    ---
    ```hcl
    // TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT
    bucket  = "state-us-east-1"
    name    = "APP"
    version = "6.0"
    ```
    In /stacks/app
    "#);
    client.edit(APP, "stack {}\nglobals {\n  region = \"unsaved\"\n  broken = (\n}\n");
    assert!(hover(client, TEMPLATE, "global.buc|ket").contains("state-unsaved"));
}

#[test]
fn hover_describes_functions_blocks_and_attributes() {
    let repo = project_with_bundles();
    let client = &mut Client::new(&repo);
    assert_snapshot!(hover(client, TEMPLATE, "tm_up|per"), @"
    ```hcl
    tm_upper(text)
    ```
    Converts to upper case.
    ");
    assert_snapshot!(hover(client, APP, "af|ter"), @r#"
    Directories and `tag:` filters for the stacks that run before it.
    ```hcl
    after = ["../network"]
    ```
    "#);
    assert_snapshot!(hover(client, TEMPLATE, "le|ts"), @"
    Sets `let.NAME` for the block around it.
    ```hcl
    lets {
      name = tm_lower(terramate.stack.name)
    }
    ```
    ");
    assert_snapshot!(hover(client, "shop.tm.yml", "sou|rce"), @"The directory of the definition: a path from the root, or a git address.");
    assert_snapshot!(hover(client, "queue/c.tm.hcl", "days.val|ue"), @"
    `component.input.days.value`
    ```hcl
    18
    ```
    In /made
    ");
    assert_snapshot!(hover(client, "catalogue/b.tm.hcl", "let.dou|ble"), @"
    `bundle.let.double`
    ```hcl
    18
    ```
    In /made
    ");
    assert!(hover(client, "shop.tm.yml", "global.reg|ion").contains("eu-west-1"));
}

#[test]
fn definitions_lead_through_imports_and_overrides() {
    let repo = project_with_bundles();
    let mut client = Client::new(&repo);
    for (name, place, expected) in [
        (TEMPLATE, "global.buc|ket", "root.tm.hcl:3:3"),
        (TEMPLATE, "[\"ver|sion", "root.tm.hcl:4:14"),
        (TEMPLATE, "let.na|me", "imports/main.tm.hcl:3:5"),
        (TEMPLATE, "stack.na|me", "stacks/app/stack.tm.hcl:1:1 stacks/network/stack.tm.hcl:2:3"),
        ("root.tm.hcl", "global.reg|ion", "root.tm.hcl:2:3 stacks/app/stack.tm.hcl:6:3"),
        (APP, "reg|ion", "stacks/app/stack.tm.hcl:6:3 root.tm.hcl:2:3"),
        (APP, "../net|work", "stacks/network/stack.tm.hcl:1:1"),
        ("stacks/import.tm.hcl", "/imp|orts", "imports/main.tm.hcl:1:1"),
        ("stacks/app/main.tf", "buc|ket", "imports/main.tm.hcl:1:1"),
        ("made/component_queue_q.tf", "da|ys", "queue/c.tm.hcl:5:1"),
        ("shop.tm.yml", "/cata|logue", "catalogue/b.tm.hcl:1:1"),
        ("queue/c.tm.hcl", "days.val|ue", "queue/c.tm.hcl:2:10"),
        ("catalogue/b.tm.hcl", "let.dou|ble", "catalogue/b.tm.hcl:11:5"),
    ] {
        assert_eq!(client.locations("definition", name, place).join(" "), expected, "{place}");
    }
}

#[test]
fn references_stay_with_the_stacks_that_share_the_name() {
    let repo = project_with_bundles();
    let private =
        "globals {\n  own = 1\n  copy = [for global in [{ own = 2 }] : global.own]\n  read = global.own\n}\n";
    repo.write("stacks/app/own.tm", private);
    repo.write("stacks/network/own.tm", private);
    repo.write(
        "terrace.hcl",
        "deployment \"a\" {\n  workspace = global.region\n  stacks = [\"tag:base\"]\n}\n",
    );
    let mut client = Client::new(&repo);
    let all =
        "root.tm.hcl:2:3 root.tm.hcl:3:28 shop.tm.yml:8:33 stacks/app/stack.tm.hcl:6:3 terrace.hcl:2:22";
    for (name, place, expected) in [
        (APP, "reg|ion", all),
        ("stacks/app/own.tm", "o|wn = 1", "stacks/app/own.tm:2:3 stacks/app/own.tm:4:17"),
        ("stacks/network/stack.tm.hcl", "sta|ck", "stacks/app/stack.tm.hcl:2:12 terrace.hcl:3:13"),
        (
            "stacks/network/stack.tm.hcl",
            "ba|se",
            "stacks/network/stack.tm.hcl:1:1 stacks/network/stack.tm.hcl:3:11 terrace.hcl:3:13",
        ),
        (TEMPLATE, "|generate_hcl", "stacks/import.tm.hcl:2:12"),
    ] {
        assert_eq!(client.locations("references", name, place).join(" "), expected, "{place}");
    }
}

#[test]
fn formatting_is_that_of_fmt_and_spares_a_broken_file() {
    let repo = project();
    let mut client = Client::new(&repo);
    let params = json!({ "textDocument": { "uri": client.uri("x.tm") } });
    let untidy = "globals {\r\na=\"😀\"\r\n    long = [1,2]\r\n}";
    client.edit("x.tm", untidy);
    repo.write("x.tm", untidy);
    repo.terrace("fmt").ok();
    assert_eq!(edited(untidy, &client.result("textDocument/formatting", params.clone())), repo.read("x.tm"));
    client.edit("x.tm", "globals {\na=\n}");
    assert!(client.result("textDocument/formatting", params).is_null());
}

#[test]
fn symbols_cover_a_document_and_the_project() {
    let repo = project();
    let mut client = Client::new(&repo);
    let outline = client.ask("documentSymbol", TEMPLATE, "|g");
    assert_eq!(outline[0]["name"], "generate_hcl \"main.tf\"");
    assert_eq!(outline[0]["children"][0]["children"][0]["name"], "name");
    let found = client.result("workspace/symbol", json!({ "query": "NetW" }));
    assert_eq!(
        found.as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["/stacks/network"]
    );
}
