//! Tests running and describing scripts.
use super::{config, stacks};
use crate::sandbox::Sandbox;

fn with_scripts() -> Sandbox {
    let repo = stacks(&[("d/a", ""), ("d/b", ""), ("other", "")]);
    repo.write("root.tm", config("experiments = [\"scripts\"]"));
    repo.write(
        "d/s.tm",
        "script \"tf\" \"go\" {\n  description = \"Go\"\n  lets {\n    who = terramate.stack.name\n  }\n  job {\n    \
         commands = [[\"echo\", let.who], [\"sh\", \"-c\", \"exit 2\", { sync_drift_status = true }]]\n  }\n}\n",
    );
    repo.write("d/b/s.tm", "script \"tf\" \"go\" {\n  job {\n    command = [\"echo\", \"own\"]\n  }\n}\n");
    repo
}

#[test]
fn the_nearest_script_runs() {
    let repo = with_scripts();
    let output = repo.terrace("script run tf go");
    assert!(
        output.stderr.contains("/d/a (script:0 job:0.1)> sh -c exit 2") && output.stderr.contains("Cloud")
    );
    assert_eq!(output.ok(), "a\nown\n");
    repo.terrace("script run tf og").refused(&["script not found", "`tf go`?"]);
}

#[test]
fn a_bad_command_anywhere_runs_nothing() {
    let repo = with_scripts();
    for (command, words) in [
        ("[]", "empty"),
        ("[\"a\", 1]", "only strings"),
        ("[\"a\", { mock_on_fial = true }]", "mock_on_fail"),
    ] {
        repo.write(
            "d/b/s.tm",
            format!("script \"tf\" \"go\" {{\n  job {{\n    command = {command}\n  }}\n}}\n"),
        );
        assert_eq!(repo.terrace("script run tf go").refused(&[words, "d/b/s.tm:3"]).stdout, "");
    }
}

#[test]
fn the_tree_shows_no_script_of_a_sibling() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    let script = |name: &str| format!("script \"{name}\" {{\n  job {{\n    command = [\"true\"]\n  }}\n}}\n");
    repo.write("root.tm", config("experiments = [\"scripts\"]") + &["x", "y", "z"].map(script).concat());
    repo.write("a/s.tm", script("own"));
    assert!(repo.terrace("script tree").ok().ends_with("#b\n      ~ x\n      ~ y\n      ~ z\n\n"));
}

#[test]
fn scripts_are_described() {
    let repo = with_scripts();
    assert_eq!(
        repo.terrace("script list").ok(),
        "tf go\n  Description: \"Go\"\n  Defined at /d\n    (+1 more)\n\n"
    );
    assert_eq!(
        repo.terrace("-C d/a script tree").ok(),
        "/\n└── d\n    │ * tf go: \n    │     Description: \"Go\"\n    └── #a\n          ~ tf go\n\n"
    );
    let info = repo.terrace("script info tf go").ok();
    assert!(
        info.ends_with("Definition: /d/b/s.tm:1,1-5,2\nStacks:\n  /d/b\nJobs:\n  * [\"echo\",\"own\"]\n\n"),
        "{info}"
    );
}
