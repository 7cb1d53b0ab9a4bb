//! Seeded random edits, with every request after each. `TERRACE_TEST_EDITS` sets how many.

use serde_json::json;

use super::client::Client;
use super::project_with_bundles;

/// The texts that an edit may insert.
const PIECES: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "\"",
    "${",
    "%{",
    "<<X\n",
    "\nX\n",
    "\n",
    "\r\n",
    "\r",
    " ",
    "=",
    ".",
    ",",
    ":",
    "#",
    "/*",
    "\\",
    "*",
    "é",
    "😀",
    "\u{feff}",
    "\u{a0}",
    "global.",
    "global",
    "let.",
    "terramate.stack.",
    "bundle.input.",
    "tm_merge(",
    "for a in ",
    "tag:",
    "../",
    "/",
    "!hcl ",
    "unset",
    "\nglobals \"a\" {\n",
    "\nmap \"m\" {\n",
    "\"\"",
    "\ndefine bundle ",
    "\nlets {\n",
    "\nstack {}\n",
];

const METHODS: [&str; 8] = [
    "hover",
    "completion",
    "definition",
    "references",
    "prepareRename",
    "rename",
    "formatting",
    "documentSymbol",
];

#[test]
fn no_edit_causes_a_panic() {
    let repo = project_with_bundles();
    repo.write(
        "terrace.hcl",
        "deployment \"a\" {\n  stacks    = [\"/stacks/*\"]\n  workspace = global.region\n}\n",
    );
    repo.write("stacks/app/x.tf.tmgen", "a = global.region\n");
    let names = repo.sh("git ls-files --others");
    let names: Vec<_> = names.lines().collect();
    let mut client = Client::new(&repo);
    let mut random = fastrand::Rng::with_seed(24);
    let mut answers = [0; METHODS.len()];
    for _ in 0..std::env::var("TERRACE_TEST_EDITS").map_or(400, |count| count.parse().unwrap()) / 4 {
        let name = names[random.usize(..names.len())];
        let mut text = repo.read(name);
        for _ in 0..4 {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + [0, 0, 1, 5, 40, 999][random.usize(..6)]);
            let piece = if random.u8(..4) == 0 { "" } else { PIECES[random.usize(..PIECES.len())] };
            text.replace_range(start..end, piece);
            client.edit(name, &text);
            for offset in [start + piece.len(), text.floor_char_boundary(random.usize(..=text.len()))] {
                let line = text[..offset].matches('\n').count();
                let column = text[..offset].rsplit('\n').next().unwrap();
                let position = json!({ "line": line, "character": column.encode_utf16().count() + random.usize(..5) / 4 });
                let params = json!({ "textDocument": { "uri": client.uri(name) }, "position": position, "newName": "b" });
                for (method, count) in METHODS.iter().zip(&mut answers) {
                    let response = client.request(&format!("textDocument/{method}"), params.clone());
                    let is_refusal = *method == "rename" && response["error"]["code"] == -32803;
                    assert!(
                        response["error"].is_null() || is_refusal,
                        "{method} at {position} of {text:?}: {response}"
                    );
                    *count += usize::from(response["result"].to_string().len() > "null".len());
                }
            }
            assert!(!client.shown.concat().contains("terrace failed"), "diagnostics of {text:?}");
        }
        client.edit(name, &repo.read(name));
    }
    assert!(answers.iter().all(|count| *count > 0), "some requests never found anything: {answers:?}");
}
