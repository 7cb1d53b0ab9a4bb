//! Tests that paths and values which would silently give a wrong configuration are errors.

use crate::sandbox::{STACK, Sandbox, generating};

const QUERY: &str = r#"echo '{"project_config": "config/{{env}}/{{region}}", "config_path": "PATH"}' | terrace config external"#;

fn project(path: &str) -> Sandbox {
    let call =
        format!(r#"tm_try(tm_merge_config("config/{{{{env}}}}/{{{{region}}}}", "{path}").size, "none")"#);
    Sandbox::new(&[
        ("config/config.yaml", "size: small\n"),
        ("config/production/eu/config.yaml", "size: large\n"),
        ("a/stack.tm", STACK),
        ("b/stack.tm", STACK),
        ("g.tm", &generating(&call)),
    ])
}

#[test]
fn a_missing_root_is_an_error() {
    let repo = project("config/production/eu");
    let words = ["repo/a/config, the root of the layout, does not exist"];
    repo.terrace("generate").refused(&words);
    repo.attempt(&format!("cd a; {}", QUERY.replace("PATH", "config/production/eu"))).refused(&words);
}

#[test]
fn a_missing_level_is_an_error_unless_it_is_optional() {
    let repo = project("../config/prodution/eu");
    let words = ["config/prodution does not exist", "did you mean `production`?"];
    repo.terrace("generate").refused(&words);
    assert!(!repo.exists("a/g.tf"));
    assert_eq!(repo.terrace("check").code, Some(1));
    repo.attempt(&QUERY.replace("PATH", "config/prodution/eu")).refused(&words);

    let query = QUERY.replace("PATH", "config/production/us");
    repo.attempt(&query).refused(&["`{{region?}}`"]);
    assert!(repo.sh(&query.replace("{{region}}", "{{region?}}")).contains("region: us"));
}

#[test]
fn an_id_that_yaml_takes_for_another_number_is_an_error() {
    let repo = project("../config/production/eu");
    repo.write("ids.yml", "- 000123456789\n");
    for (yaml, words) in [
        ("size: x\nid: 012345670123", "put it in quotes"),
        ("size: x\nid: (( grab $ID ))", "raw_env $ID"),
        ("size: x\nid: (( grab $IDS ))", "raw_env $IDS"),
        ("size: x\nids: (( load \"../ids.yml\" ))", "ids.yml:1"),
    ] {
        repo.write("config/config.yaml", yaml);
        for command in ["generate", "-C a config merge --files ../config/config.yaml ../empty.yml"] {
            let script = format!("touch empty.yml; ID=011111111111 IDS=[011111111111] terrace {command}");
            let output = repo.attempt(&script).refused(&[words, "config.yaml:2"]);
            assert!(!output.to_string().contains("11111"), "{output}");
        }
    }
    repo.write("config/config.yaml", "id: (( raw_env $ID ))");
    assert_eq!(
        repo.sh("ID=011111111111 terrace config merge --files config/config.yaml"),
        "id: \"011111111111\"\n"
    );
}
