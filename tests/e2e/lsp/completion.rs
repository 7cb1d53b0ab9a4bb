//! What is suggested at each kind of place in a file.

use serde_json::json;

use super::client::{Client, edited};
use super::{CATALOGUE, INSTANCE, QUEUE, project_with_bundles};

/// Each case is a text with `|` for the cursor, and words that are offered or, after `-`, are not.
#[track_caller]
fn check(name: &str, cases: &[(&str, &str)]) {
    let repo = project_with_bundles();
    let mut client = Client::new(&repo);
    for (text, expected) in cases {
        client.edit(name, &text.replace('|', ""));
        let items = client.ask("completion", name, text);
        let labels: Vec<_> =
            items.as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap()).collect();
        let is_right =
            |word: &str| word.strip_prefix('-').map_or(labels.contains(&word), |it| !labels.contains(&it));
        assert!(expected.split_whitespace().all(is_right), "{text}\nwants {expected}, has {labels:?}");
        assert_eq!(expected.is_empty(), labels.is_empty(), "{text}\nhas {labels:?}");
    }
}

#[test]
fn blocks_and_attributes_come_from_the_schema() {
    check(
        "stacks/app/new.tm",
        &[
            ("|", "stack globals generate_hcl define -scaffold -deployment"),
            ("gen|\nglobals {}", "generate_file"),
            ("generate_hcl \"a\" {\n  condition = true\n  |", "inherit content lets -condition"),
            (
                "generate_hcl \"a\" {\n  content {\n    a {\n      tm_dynamic \"b\" {\n  f|\n",
                "for_each labels",
            ),
            ("terramate {\n  config {\n    git { | }\n  }\n}\n", "default_branch -check_remote"),
            ("define bundle input \"a\" {\n  |\n}", "type default attribute"),
            ("define bundle |", "input stack"),
            ("generate_file \"a\" {\n  context = |\n}", "root stack -global"),
            (
                "terramate {\n  config {\n    disable_safeguards = [\n      \"|\n    ]\n  }\n}",
                "git-untracked",
            ),
            ("globals \"aws\" {\n  |\n}", "version map"),
            ("# global.|", ""),
            ("globals {\n  a = 1 /* | */\n}", ""),
            ("nonsense {\n  |\n}", ""),
        ],
    );
}

#[test]
fn expressions_complete_in_files_that_do_not_parse() {
    check(
        "stacks/app/new.tm",
        &[
            ("globals {\n  own = 1\n  a = global.|\n}\n", "region bucket aws own"),
            ("globals {\n  a = \"é-${global.aws.|", "version -region"),
            ("globals {\n  a = {\n    b = tm_upper(global[\"aws\"].ver|\n  }\n}\n", "version"),
            ("globals {\n  a = <<X\n${terramate.stack.|}\nX\n}\n", "name path tags"),
            ("globals {\n  a = tm_|\n}\n", "tm_merge global terramate -let"),
            ("generate_hcl \"a\" {\n  lets {\n    x = { y = 1 }\n  }\n  content {\n    a = let.|\n", "x"),
            (
                "generate_hcl \"a\" {\n  lets {\n    x = global.aws\n  }\n  content {\n    a = let.x.|\n",
                "version",
            ),
            ("globals {\n  a = \"global.|\"\n}\n", ""),
        ],
    );
    check("unused/new.tm", &[("globals {\n  a = terramate.stack.path.|\n}\n", "to_root")]);
}

#[test]
fn strings_complete_to_stacks_tags_and_files() {
    check(
        "stacks/new/stack.tm",
        &[
            ("stack {\n  after = [\"|\"]\n}\n", "/stacks/network tag:base -/stacks/new"),
            ("stack {\n  wants = [\"../|\n}\n", "../app"),
            ("stack {\n  tags = [\"|\"]\n}\n", "base"),
            ("import {\n  source = \"/imports/|\"\n}\n", "/imports/main.tm.hcl"),
        ],
    );
}

#[test]
fn settings_and_bundles_complete() {
    check(
        "terrace.hcl",
        &[
            ("|", "deployment check -stack"),
            ("deployment \"a\" {\n  |\n}", "var_files"),
            ("deployment \"a\" {\n  workspace = global.|\n}", "region"),
            ("check {\n  disable \"|\n}", "unused-global"),
        ],
    );
    check("queue/c.tm.hcl", &[(&QUEUE.replace("days.value", "|"), "days")]);
    check("catalogue/b.tm.hcl", &[(&CATALOGUE.replace("let.double", "let.|"), "double")]);
    check("other.tm", &[("bundle \"a\" {\n  source = \"/catalogue\"\n  inputs {\n    |\n  }\n}\n", "size")]);
    check(
        "shop.tm.yml",
        &[
            ("|", "apiVersion spec"),
            ("spec:\n  so|", "source inputs"),
            ("kind: |", "BundleInstance"),
            (&format!("{INSTANCE}    |"), "size"),
            (&INSTANCE.replace("region)", "|"), "region"),
        ],
    );
}

#[test]
fn an_item_replaces_the_word_and_indexes_an_odd_key() {
    let repo = project_with_bundles();
    let mut client = Client::new(&repo);
    let text = "globals {\n  a = [\"😀\", global.aws.o]\n}\n";
    client.edit("x.tm", text);
    let items = client.ask("completion", "x.tm", "aws.o|");
    let results = [0, 1].map(|index| edited(text, &json!([items[index]["textEdit"]])));
    assert_eq!(results, ["aws[\"odd key\"]", "aws.version"].map(|new| text.replace("aws.o", new)));
    assert_eq!(items[1]["detail"], "\"6.0\"");
}
