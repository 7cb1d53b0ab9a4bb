//! The protocol itself: the life cycle, bad messages, and the encoding of positions.

use serde_json::{Value, json};

use super::client::Client;
use super::project;
use crate::sandbox::{Sandbox, TERRACE};

#[test]
fn no_bad_message_ends_the_server() {
    let repo = project();
    let mut client = Client::spawn(&repo, repo.command(TERRACE).arg("lsp"));
    let code = |response: Value| response["error"]["code"].as_i64();
    assert_eq!(code(client.request("textDocument/hover", json!({}))), Some(-32002));
    client.result("initialize", json!({ "capabilities": { "general": 7 }, "rootUri": "nonsense" }));
    for (bytes, expected) in [
        (&b"Content-Length: 5\r\n\r\n{nope"[..], -32700),
        (b"Content-Length: 2\r\n\r\n\xff\xfe", -32700),
        (b"Content-Length: many\r\n\r\n{}", -32700),
        (b"Content-Length: 99999999999999\r\n\r\n{}", -32700),
        (b"\xff stray\r\n\r\ncontent-length:2\nContent-Type: x\n\n[]", -32600),
        (b"Content-Length: 23\r\n\r\n{\"id\":1.5,\"method\":\"a\"}", -32600),
    ] {
        client.write(bytes);
        assert_eq!(code(client.receive()), Some(expected), "{}", String::from_utf8_lossy(bytes));
    }
    client.notify("textDocument/didOpen", json!({ "textDocument": 1 }));
    client.notify("$/cancelRequest", json!({ "id": 999 }));
    client.send(json!({ "id": 999, "result": null }));
    assert_eq!(code(client.request("textDocument/hover", json!({ "position": [] }))), Some(-32602));
    assert_eq!(code(client.request("no/such", Value::Null)), Some(-32601));
    let unopened =
        json!({ "textDocument": { "uri": "file:///x.tm" }, "position": { "line": 9, "character": 9 } });
    assert!(client.result("textDocument/hover", unopened).is_null());
    assert!(client.ask("hover", "root.tm.hcl", "reg|ion").to_string().contains("eu-west-1"));
    client.result("shutdown", Value::Null);
    assert_eq!(code(client.request("textDocument/hover", json!({}))), Some(-32600));
    client.notify("exit", Value::Null);
    assert_eq!(client.server.wait().unwrap().code(), Some(0));
}

#[test]
fn positions_follow_the_agreed_encoding() {
    let repo = Sandbox::new(&[("s.tm", "stack {}\n")]);
    for (offered, agreed, column) in [
        (json!(["utf-8", "utf-16"]), "utf-8", 25),
        (json!(["x", "utf-32"]), "utf-32", 21),
        (Value::Null, "utf-16", 22),
    ] {
        let mut client = Client::spawn(&repo, repo.command(TERRACE).arg("lsp"));
        let answer = client
            .result("initialize", json!({ "capabilities": { "general": { "positionEncodings": offered } } }));
        assert_eq!(answer["capabilities"]["positionEncoding"], agreed);
        client.edit("g.tm", "globals {\n  a = 1\n  b = [\"é😀\", global.x]\n}\n");
        let [start, end] = [column - 1, column].map(|character| json!({ "line": 2, "character": character }));
        let document = json!({ "uri": client.uri("g.tm"), "version": 9 });
        let range = json!({ "start": start, "end": end });
        let change = json!({ "textDocument": document, "contentChanges": [{ "range": range, "text": "a" }] });
        client.notify("textDocument/didChange", change);
        let hover = client.result("textDocument/hover", json!({ "textDocument": document, "position": end }));
        assert!(hover["range"] == range && hover.to_string().contains("`global.a`"), "{agreed}: {hover}");
    }
}

#[test]
fn terramate_ls_takes_that_programs_flags() {
    let repo = project();
    repo.sh(&format!("ln -s {TERRACE} ../terramate-ls"));
    assert_eq!(repo.sh("../terramate-ls -version"), "0.17.2\n");
    repo.attempt("../terramate-ls -mode=tcp").refused(&["stdio"]);
    for flags in ["", "-mode=stdio", "-mode stdio -log-level debug --log-fmt=json --stdio"] {
        let mut client =
            Client::spawn(&repo, repo.command(repo.path("../terramate-ls")).args(flags.split_whitespace()));
        assert_eq!(client.result("initialize", json!({}))["serverInfo"]["name"], "terrace");
        drop(client.server.stdin.take());
        assert_eq!(client.server.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn the_editor_creates_a_stack_with_an_id() {
    let repo = project();
    let mut client = Client::new(&repo);
    let uri = format!("uri={}", client.uri("stacks/new one"));
    let mut create = |arguments: &[&str]| {
        let params = json!({ "command": "terramate.createStack", "arguments": arguments });
        client.request("workspace/executeCommand", params)["error"]["message"]
            .as_str()
            .unwrap_or("")
            .to_owned()
    };
    assert!(create(&["name=x"]).contains("needs `uri=`"));
    assert!(create(&[&uri, "colour"]).contains("does not take \"colour\""));
    assert_eq!(create(&[&uri, "name=a \"${b}\"", "description=x=y"]), "");
    assert!(create(&[&uri, "genid=true"]).contains("already a stack"));
    let all: Value = serde_json::from_str(&repo.terrace("list --format json").ok()).unwrap();
    assert!(all.to_string().contains(r#""name":"a \"${b}\"""#), "{all}");
    assert!(repo.read("stacks/new one/stack.tm.hcl").contains("  id "));
}

#[test]
fn a_project_behind_a_link_keeps_the_editors_paths() {
    let repo = project();
    repo.sh("ln -s repo ../alias");
    let mut client = Client::new(&repo);
    let alias = client.uri("").replace("/repo", "/alias/");
    let document = json!({ "uri": format!("{alias}x.tm"), "version": 1, "languageId": "hcl", "text": "globals { a = global.bucket }" });
    client.notify("textDocument/didOpen", json!({ "textDocument": document }));
    let params = json!({ "textDocument": document, "position": { "line": 0, "character": 23 } });
    assert_eq!(client.result("textDocument/definition", params)[0]["uri"], format!("{alias}root.tm.hcl"));
}
