//! Tests the settings of `check`, its scope and its output formats.

use super::{accounts, assert_clean, backend, findings};
use crate::sandbox::{STACK, Sandbox};

fn with_two_roots() -> Sandbox {
    let code = backend("s3", "bucket = \"b\"");
    accounts(&[("legacy/x/main.tf", &code), ("other root/main.tf", &code)])
}

#[test]
fn a_rule_can_be_turned_off_for_some_paths_or_for_all() {
    let repo = with_two_roots();
    let disable = |rule: &str, inside: &str| {
        repo.write("terrace.hcl", format!("check {{\n  disable \"{rule}\" {{\n    {inside}\n  }}\n}}\n"));
    };
    for paths in [r#"paths = ["/legacy"]"#, r#"paths = ["legacy/**"]"#, r#"paths = ["/*/x"]"#] {
        disable("unmanaged-root", paths);
        assert_eq!(findings(&repo), ["unmanaged-root other root/main.tf:2"]);
    }
    disable("unmanaged-root", "");
    assert_clean(&repo);
    disable("unmanged-root", "");
    repo.terrace("check").refused(&["terrace.hcl:2", "did you mean `unmanaged-root`?"]);
    disable("unmanaged-root", "path = []");
    repo.terrace("check").refused(&["terrace.hcl:3", "no attribute `path`", "did you mean `paths`?"]);
    repo.terrace("check --allow state-move").refused(&["did you mean `state-moved`?"]);
}

#[test]
fn the_working_directory_narrows_the_findings() {
    let repo = with_two_roots();
    assert_eq!(repo.terrace("-C aws check --strict").ok(), "No findings\n");
    assert!(repo.terrace("-C legacy check").ok().ends_with("0 errors, 1 warning\n"));
}

#[test]
fn formats_for_programs() {
    let repo = with_two_roots();
    insta::assert_snapshot!(repo.terrace("-C legacy check --format json"), @r#"
    exit: 0
    --- stdout
    {
      "errors": 0,
      "findings": [
        {
          "allowed": false,
          "column": 3,
          "file": "legacy/x/main.tf",
          "line": 2,
          "message": "/legacy/x has a backend, but is not a stack",
          "notes": [
            "`list --changed` never names it, so it is never planned"
          ],
          "related": [],
          "remedy": "make it a stack with `terrace create`, or move it in with `terrace move`",
          "rule": "unmanaged-root",
          "severity": "warning",
          "stacks": []
        }
      ],
      "skipped": [],
      "warnings": 1
    }
    "#);
    insta::assert_snapshot!(repo.terrace("-C legacy check --format github"), @r"
    exit: 0
    --- stdout
    ::warning file=legacy/x/main.tf,line=2,col=3::[unmanaged-root] /legacy/x has a backend, but is not a stack%0A`list --changed` never names it, so it is never planned%0Amake it a stack with `terrace create`, or move it in with `terrace move`
    0 errors, 1 warning
    ");
    let sarif: serde_json::Value = serde_json::from_str(&repo.terrace("check --format sarif").ok()).unwrap();
    let run = &sarif["runs"][0];
    assert_eq!(run["tool"]["driver"]["rules"].as_array().unwrap().len(), 19);
    insta::assert_snapshot!(serde_json::to_string_pretty(&run["results"][1]).unwrap(), @r#"
    {
      "level": "warning",
      "locations": [
        {
          "physicalLocation": {
            "artifactLocation": {
              "uri": "other%20root/main.tf"
            },
            "region": {
              "startColumn": 3,
              "startLine": 2
            }
          }
        }
      ],
      "message": {
        "text": "/other root has a backend, but is not a stack\n`list --changed` never names it, so it is never planned\nmake it a stack with `terrace create`, or move it in with `terrace move`"
      },
      "properties": {
        "stacks": []
      },
      "relatedLocations": [],
      "ruleId": "unmanaged-root",
      "suppressions": []
    }
    "#);
    repo.write("broken.tm", "stack {");
    assert_eq!(findings(&repo), ["stale-code broken.tm:1"]);
}

#[test]
fn without_history_the_rules_that_need_it_are_skipped() {
    let repo = Sandbox::new(&[("s/stack.tm", STACK)]);
    insta::assert_snapshot!(repo.terrace("check"), @r"
    exit: 0
    --- stdout
    Skipped state-moved, abandoned-stack, left-over-file, broken-state-read: there is no git history
    Nothing found by the other rules
    ");
    repo.commit();
    insta::assert_snapshot!(repo.terrace("check"), @r"
    exit: 0
    --- stdout
    Skipped state-moved, abandoned-stack, left-over-file, broken-state-read: a comparison on the default branch needs two commits
    Nothing found by the other rules
    ");
    repo.terrace("check -B nowhere").refused(&["nowhere"]);
    repo.sh("rm -rf .git");
    repo.write("root.tm", "terramate {\n  required_version = \">= 0.1\"\n}\n");
    assert!(repo.terrace("check").ok().contains("there is no git history"));
}
