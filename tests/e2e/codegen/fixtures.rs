//! Tests the projects in `fixtures/`, whose generated files are committed. `UPDATE_FIXTURES=1` rewrites them.

use crate::sandbox::Sandbox;

/// A copy of the fixture `name`, after checking that its generated files are current.
fn current(name: &str) -> Sandbox {
    let repo = Sandbox::copy_of(&[&format!("fixtures/{name}/.")]);
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        repo.sh(&format!("terrace generate; cp -R * '{}/fixtures/{name}'", env!("CARGO_MANIFEST_DIR")));
    }
    assert_eq!(repo.terrace("generate --diff").ok(), "");
    repo
}

#[test]
fn templates_give_the_bytes_of_terramate() {
    current("language");
}

#[test]
fn templates_that_terramate_gets_wrong_give_the_committed_code() {
    current("meaning");
}

#[test]
#[ignore = "needs tofu"]
fn that_code_means_what_its_template_says() {
    let repo = current("meaning");
    let template = repo.read("stack.tm.hcl");
    let pairs = template
        .lines()
        .skip_while(|line| !line.contains("dollar_before_brace"))
        .filter_map(|line| Some(line.split_once(" = ")?.0.trim()));
    let names: Vec<&str> = pairs.collect();
    let wrong = names.iter().map(|name| {
        format!("jsonencode(local.{name}[0]) == jsonencode(local.{name}[1]) ? \"\" : \"{name} \"")
    });
    repo.write("../question", format!("join(\"\", [{}])\n", wrong.collect::<Vec<_>>().join(", ")));
    assert!(names.len() > 20);
    assert_eq!(repo.sh("tofu console -no-color < ../question"), "\"\"\n");
}

#[test]
fn a_preserved_layout_keeps_comments_order_and_blank_lines() {
    current("preserved");
}

#[test]
#[ignore = "needs tofu"]
fn a_preserved_layout_is_clean_for_tofu_fmt() {
    assert_eq!(current("preserved").sh("tofu fmt -check -diff"), "");
    for name in ["language", "meaning"] {
        let repo = Sandbox::copy_of(&[&format!("fixtures/{name}/."), "fixtures/preserved/terrace.hcl"]);
        if name == "meaning" {
            // `tofu fmt` itself drops the index from `a[true]`.
            repo.write("stack.tm.hcl", repo.read("stack.tm.hcl").replace("flags[true]", "flags.true"));
        }
        // The file of a sharing backend has no template, and so no layout to keep.
        assert_eq!(
            repo.sh(
                "terrace generate > /dev/null; rm -f blocks/sharing.tf; tofu fmt -check -diff -recursive"
            ),
            ""
        );
    }
}
