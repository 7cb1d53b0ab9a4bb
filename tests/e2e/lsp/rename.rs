//! Renaming variables, imported files and stacks.

use serde_json::{Value, json};

use super::client::Client;
use super::{project, project_with_bundles};
use crate::sandbox::{Sandbox, generating};

fn request(client: &mut Client, name: &str, place: &str, new_name: &str) -> Value {
    let mut params = client.at(name, place);
    params["newName"] = json!(new_name);
    client.request("textDocument/rename", params)
}

/// Renames the thing at `place`, applies the edit to the disk, and returns the warnings.
#[track_caller]
fn rename(repo: &Sandbox, name: &str, place: &str, new_name: &str) -> String {
    let mut client = Client::new(repo);
    let response = request(&mut client, name, place, new_name);
    assert!(response["result"].is_object(), "{response}");
    client.apply(&response["result"]);
    client.shown.concat()
}

/// The error message of a rename that must fail.
#[track_caller]
fn refusal(repo: &Sandbox, name: &str, place: &str, new_name: &str) -> String {
    let response = request(&mut Client::new(repo), name, place, new_name);
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("{response}")).to_owned()
}

#[test]
fn renaming_variables_changes_no_generated_byte() {
    let repo = project_with_bundles();
    repo.write("stacks/odd.tm", "\u{feff}globals \"aws\" { extra = [\"😀\", global.region] }\r\n");
    for (name, place, new_name) in [
        ("stacks/app/stack.tm.hcl", "reg|ion", "location"),
        ("imports/main.tm.hcl", "[\"vers|ion", "release"),
        ("root.tm.hcl", "a|ws", "amazon"),
        ("imports/main.tm.hcl", "let.na|me", "title"),
        ("catalogue/b.tm.hcl", "dou|ble", "twice"),
    ] {
        assert_eq!(rename(&repo, name, place, new_name), "");
        assert!(repo.read(name).contains(new_name));
        repo.terrace("generate --check").ok();
    }
    assert_eq!(
        repo.read("stacks/odd.tm"),
        "\u{feff}globals \"amazon\" { extra = [\"😀\", global.location] }\r\n"
    );
    assert!(repo.read("shop.tm.yml").contains("tm_length(global.location)"));
}

#[test]
fn a_rename_that_would_break_or_change_code_says_so() {
    let repo = project();
    assert!(refusal(&repo, "root.tm.hcl", "reg|ion", "bucket").contains("`global.bucket` is set already"));
    assert!(refusal(&repo, "root.tm.hcl", "reg|ion", "two words").contains("not a valid name"));
    assert!(refusal(&repo, "imports/main.tm.hcl", "stack.na|me", "x").contains("only a global"));
    assert!(Client::new(&repo).ask("prepareRename", "imports/main.tm.hcl", "stack.na|me").is_null());
    repo.write("stacks/x.tm", generating("global[tm_lower(\"REGION\")]"));
    assert!(refusal(&repo, "root.tm.hcl", "reg|ion", "place").contains("the rename would cause this"));
    repo.write("stacks/x.tm", "globals { x = global.region");
    assert!(refusal(&repo, "root.tm.hcl", "reg|ion", "place").contains("fix this first"));
    repo.write("stacks/x.tm", generating("global.aws"));
    assert!(
        rename(&repo, "root.tm.hcl", "vers|ion", "release")
            .contains("changes generated code: /stacks/app/g.tf")
    );
}

#[test]
fn renaming_an_import_moves_its_file() {
    let repo = project();
    repo.write("imports/nested/empty.tm", "");
    repo.sh("printf 'import {\\n  source = \"nested/empty.tm\"\\n}\\n' >> imports/main.tm.hcl");
    assert_eq!(rename(&repo, "stacks/import.tm.hcl", "/imp|orts", "/templates/all.tm.hcl"), "");
    assert!(!repo.exists("imports/main.tm.hcl"));
    assert!(repo.read("templates/all.tm.hcl").contains("\"../imports/nested/empty.tm\""));
    repo.terrace("generate --check").ok();
}

#[test]
fn renaming_a_stack_moves_it_unless_its_state_would_be_lost() {
    let repo = project();
    repo.write("stacks/network/own.tf", "module \"m\" {\n  source = \"../../module\"\n}\n");
    repo.write("module/main.tf", "");
    rename(&repo, "stacks/app/stack.tm.hcl", "../net|work", "../base/vpc");
    assert!(repo.read("stacks/base/vpc/own.tf").contains("\"../../../module\""));
    assert_eq!(repo.terrace("list --run-order").ok(), "stacks/base/vpc\nstacks/app\n");
    let backend = "terraform {\nbackend \"s3\" {\nbucket = \"b\"\nkey = terramate.stack.path.relative\n}\n}";
    repo.write("stacks/b.tm", format!("generate_hcl \"b.tf\" {{\ncontent {{\n{backend}\n}}\n}}\n"));
    repo.terrace("generate").ok();
    assert!(refusal(&repo, "stacks/app/stack.tm.hcl", "../ba|se", "../vpc").contains("terrace move"));
}
