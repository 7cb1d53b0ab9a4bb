//! Tests the spellings of flags, their variables, and the flags of Terramate Cloud.
use super::{NOTE, assert_runs, stacks};
use crate::sandbox::generating;

#[test]
fn flags_come_from_variables_and_in_terramates_spellings() {
    let repo = stacks(&[("a", r#"tags = ["x"]"#), ("b", r#"tags = ["x", "y"]"#), ("c", "")]);
    let variables = "TM_ARG_TAGS=x TM_ARG_RUN_REVERSE=1 TM_ARG_CHANGED= TM_ARG_RUN_PARALLEL= TM_ARG_CHDIR= TM_ARG_LOG_LEVEL=";
    assert_eq!(repo.sh(&format!("{variables} terrace run -- {NOTE}")), "b\na\n");
    assert_runs(&repo, "--reverse=true --dry-run=false --reverse", 0, "c b a");
    assert_eq!(repo.terrace("--no-tags x list --no-tags y").ok(), "c\n");
    repo.attempt("TM_ARG_RUN_DRY_RUN=maybe terrace run -- true").refused(&["maybe"]);
}

#[test]
fn a_flag_set_to_false_beats_its_variable_and_what_came_before() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    for flags in ["--reverse=false", "--reverse --reverse=true --reverse=false --dry-run=0"] {
        assert_eq!(repo.sh(&format!("TM_ARG_RUN_REVERSE=1 terrace run {flags} -- {NOTE}")), "a\nb\n");
    }
    assert_runs(&repo, "--reverse=false --reverse --cloud-sync-preview=false", 0, "b a");
    assert_eq!(repo.sh("TM_ARG_CHANGED=1 terrace -c list --changed=false"), "a\nb\n");
    assert_eq!(
        repo.sh("terrace -C a run --reverse=false -- echo --reverse --reverse=false"),
        "--reverse --reverse=false\n"
    );
}

#[test]
fn terramates_other_spellings_mean_the_same() {
    let repo = stacks(&[("a", "")]);
    assert_eq!(repo.sh("terrace -C '' list --verbose=2"), "a\n");
    assert!(repo.sh("terrace experimental run-graph --outfile ''").starts_with("digraph"));
    assert_eq!(
        repo.sh(r#"terrace experimental eval -g 'x=3;y=4' -g 's="a;b"' 'global.x * global.y' global.s"#),
        "12\na;b\n"
    );
    assert_eq!(repo.terrace("--version run -- touch ran").ok(), repo.terrace("version").ok());
    assert!(!repo.exists("a/ran"));
    assert_runs(&repo, "-j 100000", 0, "a");
    repo.sh("ulimit -d 1500000; terrace generate -j 100000");
}

#[test]
fn a_log_of_one_line_keeps_the_stack_and_the_notes() {
    let repo = stacks(&[("a", "")]);
    assert_eq!(
        repo.terrace("--log-fmt text run --quiet -- false").stderr,
        "error: `false` exited with 1; in stack /a\n"
    );
    repo.write("a/g.tm", generating("1"));
    let refusal = repo.terrace("--log-fmt text run -- true").refused(&["outdated; a/g.tf; hint: "]);
    assert_eq!(refusal.stderr.lines().count(), 1);
}

#[test]
fn cloud_flags_warn_once_and_cloud_filters_are_refused() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    repo.write("a/status", "2");
    let output =
        repo.attempt(&format!("terrace run --sync-drift-status --tofu-plan-file p --target t -- {NOTE}"));
    assert_eq!(output.stderr.matches("Terramate Cloud").count(), 1);
    assert_eq!(output.ok(), "a\nb\n");
    for command in
        ["list --status ok", "run --drift-status x -- true", "cloud login --google", "ui", "package create x"]
    {
        repo.terrace(command).refused(&["not supported"]);
    }
}

#[test]
fn log_flags_shape_warnings() {
    let repo = stacks(&[("a", "")]);
    assert_eq!(repo.terrace("list --tags x --log-level error").stderr, "");
    let line = repo.terrace("list --tags x --log-fmt json --log-destination stdout").ok();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&line).unwrap()["message"],
        "no stack has the tag `x`"
    );
}

#[test]
fn completions_complete_under_either_name() {
    let script = "ln -s $(command -v terrace) ~/terramate; source <(~/terramate completions bash)
        COMP_WORDS=(terramate run --dry); COMP_CWORD=2; _terramate terramate --dry run; echo $COMPREPLY";
    assert_eq!(stacks(&[]).sh(script), "--dry-run\n");
}
