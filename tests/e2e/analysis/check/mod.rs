//! Tests each rule of `terrace check` where it fires, and where it nearly does.

mod configuration;
mod reading;
mod report;
mod state;

use crate::sandbox::Sandbox;

const BACKEND: &str = r#"generate_hcl "backend.tf" {
  content {
    terraform {
      backend "s3" {
        bucket = "state-${global.account}"
        key    = "${terramate.stack.id}.tfstate"
      }
    }
  }
}
"#;

/// A `stack` block with these attributes, which `; ` separates.
pub fn stack(attributes: &str) -> String {
    format!("stack {{\n  {}\n}}\n", attributes.replace("; ", "\n  "))
}

/// A `backend` block with these settings, which `; ` separates.
pub fn backend(kind: &str, settings: &str) -> String {
    format!("terraform {{\n  backend \"{kind}\" {{\n    {}\n  }}\n}}\n", settings.replace("; ", "\n    "))
}

/// Two accounts with a generated backend, on a branch with no changes yet.
fn accounts(more: &[(&str, &str)]) -> Sandbox {
    let a = stack("id = \"a\"");
    let b = stack("id = \"b\"");
    let c = stack("id = \"c\"");
    let files = [
        ("aws/backend.tm", BACKEND),
        ("aws/dev/account.tm", "globals {\n  account = \"111\"\n}\n"),
        ("aws/prod/account.tm", "globals {\n  account = \"222\"\n}\n"),
        ("aws/dev/a/stack.tm", &a),
        ("aws/dev/b/stack.tm", &b),
        ("aws/prod/c/stack.tm", &c),
    ];
    branched(&[&files, more].concat())
}

/// A repository with these files and their generated code, on a branch with no changes yet.
fn branched(files: &[(&str, &str)]) -> Sandbox {
    let repo = Sandbox::new(files);
    repo.terrace("generate").ok();
    repo.branch_off();
    repo
}

/// A line for each finding: its rule, file, line and stacks.
#[track_caller]
fn findings(repo: &Sandbox) -> Vec<String> {
    let output = repo.terrace("check --format json");
    let report: serde_json::Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    let line = |finding: &serde_json::Value| {
        assert!(finding["remedy"].is_string(), "{finding}");
        let stacks = finding["stacks"].as_array().unwrap().iter().map(|stack| format!(" {stack}"));
        format!("{} {}:{}{}", finding["rule"], finding["file"], finding["line"], stacks.collect::<String>())
            .replace('"', "")
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_clean(repo: &Sandbox) {
    assert_eq!(findings(repo), [""; 0]);
}

#[test]
fn the_example_has_no_findings() {
    let repo = Sandbox::copy_of(&["terramate.tm.hcl", "stacks", "modules"]);
    repo.branch_off();
    assert_eq!(repo.terrace("check --strict").ok(), "No findings\n");
}
