//! Paths and values that would give a wrong configuration without a word.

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
fn a_missing_level_is_one_warning() {
    let repo = project("../config/prodution/eu");
    for command in ["generate", "generate --check", "check"] {
        let output = repo.terrace(command);
        assert_eq!(output.stderr.matches("does not exist").count(), 1, "{output}");
        assert!(output.stderr.contains("config/prodution does not exist"), "{output}");
        assert!(output.stderr.contains("did you mean `production`?") && output.code == Some(0), "{output}");
    }
    assert!(repo.read("a/g.tf").contains("small"));
    let answer =
        |path| serde_json::from_str::<serde_json::Value>(&repo.sh(&QUERY.replace("PATH", path))).unwrap();
    assert!(
        answer("config/prodution/eu")["warnings"].as_str().unwrap().contains("did you mean `production`?")
    );
    assert!(answer("config/production/eu").get("warnings").is_none());
}

#[test]
fn an_id_that_yaml_takes_for_another_number_is_a_warning() {
    let repo = project("../config/production/eu");
    let harmless = "size: x\nmode: 0644\nsticky: 02755\nquoted: '012345670123'\nmeant: !!int 0123456\nid: 123456789012\n";
    repo.write("config/config.yaml", harmless);
    assert_eq!(repo.terrace("generate").stderr, "");

    repo.write("ids.yml", "- 000123456789\n");
    for (yaml, warning) in [
        ("size: x\nid: 012345670123", "reads 012345670123 as the number 1402433619"),
        (
            "size: x\nnames: {012345678901: a, 012345678902: b}",
            "reads 012345678901 as the number 12345678901",
        ),
        ("size: x\nid: (( grab $ID ))", "`$ID` starts with a zero"),
    ] {
        repo.write("config/config.yaml", yaml);
        for command in ["generate", "config merge --files config/config.yaml"] {
            let output = repo.attempt(&format!("ID=012345670123 terrace {command}"));
            assert_eq!((output.code, output.stderr.matches("warning").count()), (Some(0), 1), "{output}");
            assert!(output.stderr.contains(warning) && output.stderr.contains("config.yaml:2"), "{output}");
        }
    }
    repo.write("config/config.yaml", "ids: (( load \"../ids.yml\" ))");
    assert!(repo.terrace("generate").stderr.contains("ids.yml:1"));
}
