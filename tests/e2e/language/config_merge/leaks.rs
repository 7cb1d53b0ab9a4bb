//! Tests that neither files outside the project nor environment variables get into a committed file unasked.

use crate::sandbox::{STACK, Sandbox, generating};

const CONFIG: &str = r#"tm_merge_config("stacks/{{facts.name}}", ".")"#;

fn project(yaml: &str, expression: &str) -> Sandbox {
    let template = generating(&expression.replace("CONFIG", CONFIG));
    Sandbox::new(&[("stacks/config.yaml", yaml), ("stacks/a/s.tm", STACK), ("stacks/g.tm", &template)])
}

#[test]
fn a_template_reads_through_no_link_that_leaves_the_project() {
    for (yaml, links) in [
        (r#"word: (( file "w" ))"#, "ln -s ../../../private/config.yaml stacks/a/w"),
        (
            r#"word: (( load "d/config.yaml" ))"#,
            "ln -s \"$PWD/../private\" .out; ln -s ../../.out stacks/a/d",
        ),
        ("word: none", "ln -s ../../../private/config.yaml stacks/a/config.yaml"),
        (
            "word: none",
            "mkdir other; ln -s ../../private other/stacks; sed -i.bak 's|\"\\.\"|\"../../other/stacks/a\"|' stacks/g.tm",
        ),
    ] {
        let repo = project(yaml, "CONFIG.word");
        repo.write("../private/config.yaml", "word: hunter2\n");
        repo.sh(links);
        let output = repo.terrace("generate").refused(&["$SANDBOX/private"]);
        assert!(!repo.exists("stacks/a/g.tf") && !output.to_string().contains("hunter2"), "{output}");
    }
    let repo = project(r#"word: (( file "w" ))"#, "CONFIG.word");
    repo.sh("printf inside > .word; ln -s ../../.word stacks/a/w; terrace generate");
    assert!(repo.read("stacks/a/g.tf").contains("inside"));
}

#[test]
fn a_variable_reaches_a_committed_file_only_if_the_settings_name_it() {
    const GENERATE: &str = "TOKEN=hunter2 terrace generate";
    for (yaml, expression) in [
        ("word: (( grab $TOKEN ))", "CONFIG"),
        ("word: (( raw_env $TOKEN ))", "tm_base64encode(CONFIG.word)"),
        ("word: (( grab all.$TOKEN ))\nall: {hunter2: 1}", "CONFIG.word"),
        ("word: {_: (( inject all.$TOKEN ))}\nall: {hunter2: {a: 1}}", "CONFIG.word"),
    ] {
        let repo = project(yaml, expression);
        let output = repo.attempt(GENERATE).refused(&["`TOKEN` reaches /stacks/a/g.tf", "terrace.hcl"]);
        assert!(!repo.exists("stacks/a/g.tf") && !output.to_string().contains("hunter2"), "{output}");
        repo.attempt("TOKEN=hunter2 terrace create stacks/b").refused(&["`TOKEN` reaches"]);

        repo.write(".gitignore", "g.tf\n");
        repo.sh(&format!("{GENERATE}; rm .gitignore stacks/a/g.tf"));
        repo.write("terrace.hcl", "generate {\n  environment = [\"TOKEN\"]\n}\n");
        repo.sh(GENERATE);
        assert!(repo.exists("stacks/a/g.tf"));
    }
    project("word: (( grab $TOKEN ))\nsize: (( grab $UNSET || 1 ))", "CONFIG.size").sh(GENERATE);
}
