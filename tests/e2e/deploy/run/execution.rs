//! Tests how commands run: their arguments, environment, failures, output and reports.
use serde_json::{Value, json};

use super::{assert_runs, config, stacks};
use crate::sandbox::Sandbox;

#[test]
fn arguments_and_streams_pass_untouched() {
    let repo = stacks(&[("a", "")]);
    let output = repo.attempt(
        "echo in | terrace run --quiet sh -c 'cat; printf \"%s|\" \"$@\" >&2' - '' '${x}' --changed",
    );
    assert_eq!((&*output.stdout, &*output.stderr), ("in\n", "|${x}|--changed|"));
    assert_eq!(repo.sh("terrace run --eval -- echo '${tm_upper(terramate.stack.name)}'"), "A\n");
    assert_runs(&repo, "--dry-run", 0, "");
    repo.terrace("run -- no-such-program").refused(&["no-such-program"]);
}

#[test]
fn the_nearest_definition_of_a_variable_wins() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    repo.write(
        "env.tm",
        config("run {\nenv {\nA = \"${env.LANG} ${terramate.stack.name}\"\nB = \"top\"\n}\n}"),
    );
    repo.write("b/env.tm", config("run {\nenv {\nA = unset\nB = \"near\"\n}\n}"));
    assert_eq!(repo.sh("terrace run -- sh -c 'echo $A,$B'"), "C.UTF-8 a,top\n,near\n");
    assert_eq!(repo.terrace("-C b debug show runtime-env").ok(), "\nstack \"/b\":\n\tB=near\n");
    repo.write("b/env.tm", config("run {\nenv {\nB = 1\n}\n}"));
    assert_runs(&repo, "", 1, "");
}

#[test]
fn a_failure_stops_all_none_or_its_dependents() {
    let repo = stacks(&[
        ("a", ""),
        ("b", ""),
        ("c", r#"tags = ["skip"]; after = ["/a"]"#),
        ("d", r#"after = ["/c"]"#),
    ]);
    repo.write("a/status", "2");
    assert_runs(&repo, "", 1, "a");
    assert_runs(&repo, "--continue-on-error", 1, "a b c d");
    assert_runs(&repo, "--continue-on-error --skip-dependents --no-tags skip", 1, "a b");
    assert_runs(&repo, "--detailed-exit-code", 2, "a b c d");
    repo.write("b/status", "1");
    assert_runs(&repo, "--detailed-exit-code", 1, "a b");
}

#[test]
fn a_report_lets_a_run_resume() {
    let repo = stacks(&[("a", ""), ("b", ""), ("c", "")]);
    repo.write("b/status", "37");
    repo.commit();
    let outcomes = || {
        let report: Value = serde_json::from_str(&repo.read("run.json")).unwrap();
        let stacks = report["stacks"].as_array().unwrap().iter();
        stacks.map(|stack| json!([stack["stack"], stack["status"], stack["exit_code"]])).collect::<Value>()
    };
    assert_runs(&repo, "--report run.json", 1, "a b");
    assert_eq!(outcomes(), json!([["/a", "succeeded", 0], ["/b", "failed", 37], ["/c", "skipped", null]]));
    repo.sh("git rm -q b/status; git commit -qm fix");
    assert_runs(&repo, "--resume run.json --report run.json", 0, "b c");
    assert_eq!(outcomes(), json!([["/a", "succeeded", 0], ["/b", "succeeded", 0], ["/c", "succeeded", 0]]));
}

#[test]
fn resuming_runs_again_what_has_changed_and_what_reads_it() {
    let read = "data \"terraform_remote_state\" \"a\" {\n backend = \"local\"\n config = { path = \"../a/terraform.tfstate\" }\n}\n";
    for is_git in [true, false] {
        let repo = stacks(&[("a", ""), ("b", ""), ("reader", "")]);
        repo.write("root.tm", "terramate {\n required_version = \">= 0\"\n}\n");
        repo.write("reader/main.tf", read);
        repo.write(".gitignore", "*.tfvars\n");
        repo.commit();
        if !is_git {
            repo.sh("rm -rf .git");
        }
        let resume = "-X --resume b/run.json --report b/run.json";
        assert_runs(&repo, "--report b/run.json", 0, "a b reader");
        assert_runs(&repo, resume, 0, "");
        repo.write("a/main.tf", "");
        assert_runs(&repo, resume, 0, "a reader");
        repo.write("b/terraform.tfvars", "size = 2");
        repo.write("new/stack.tm", "stack {}");
        assert_runs(&repo, resume, 0, "b new");
        if is_git {
            repo.write("b/written-by-the-command", "");
            assert_runs(&repo, resume, 0, "");
        }
    }
}

#[test]
fn another_command_cannot_be_resumed() {
    let repo = stacks(&[("a", "")]);
    repo.write(
        "s.tm",
        config("experiments = [\"scripts\"]") + "script \"true\" {\njob {\ncommand = [\"false\"]\n}\n}\n",
    );
    repo.terrace("run --report ../run.json -- true").ok();
    repo.terrace("run --resume ../run.json -- true").ok();
    for other in ["run --resume ../run.json -- false", "script run --resume ../run.json true"] {
        repo.terrace(other).refused(&["the report is of another command, `true`"]);
    }
    repo.terrace("script run --report ../run.json true").refused(&[]);
    repo.terrace("run --resume ../run.json -- true").refused(&["the report is of the script `true`"]);
}

#[test]
fn a_report_keeps_no_value_of_a_variable_but_still_knows_its_command() {
    let repo = stacks(&[("a", "")]);
    repo.terrace("run --report ../run.json -- echo -var password=opensesame").ok();
    assert!(!repo.read("../run.json").contains("opensesame"));
    assert_eq!(repo.terrace("run --resume ../run.json -- echo -var password=opensesame").ok(), "");
    repo.terrace("run --resume ../run.json -- echo -var password=other").refused(&["another command"]);
}

#[test]
fn a_report_of_the_first_release_resumes_whole() {
    let repo = Sandbox::copy_of(&["fixtures/released/107a460/run/project/."]);
    repo.write("../old.json", include_str!("../../../../fixtures/released/107a460/run/report.json"));
    repo.write("../home/repaired", "");
    let output = repo.terrace("run --quiet --resume ../old.json --report ../new.json -- sh ../step.sh");
    assert_eq!((output.code, &*output.stderr, &*repo.read("../home/seen")), (Some(0), "", "database\napp\n"));
    let [old, new] =
        ["../old.json", "../new.json"].map(|name| serde_json::from_str::<Value>(&repo.read(name)).unwrap());
    assert_eq!(new["stacks"].as_array().unwrap()[..2], old["stacks"].as_array().unwrap()[..2]);
    assert_eq!((&new["format"], &new["stacks"][3]["status"]), (&json!(1), &json!("succeeded")));
}

#[test]
fn a_log_ends_by_naming_what_failed() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    let log =
        repo.attempt("terrace run --continue-on-error -- sh -c 'seq 50; test ${PWD##*/} = b' 2>&1").stdout;
    let (_, summary) = log.rsplit_once("50\n").unwrap();
    assert!(summary.starts_with("\nStacks: 1 succeeded, 1 failed\n  failed: /a ("), "{log}");
}

#[test]
fn pwd_names_the_stack_and_eval_reads_its_files() {
    let repo = stacks(&[("a", "")]);
    repo.write("a/word", "sesame");
    assert_eq!(repo.sh("terrace run -- printenv PWD"), "$SANDBOX/repo/a\n");
    assert_eq!(repo.sh(r#"terrace run --eval -- echo '${tm_file("word")}'"#), "sesame\n");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_fails_the_run_but_stops_no_command() {
    let repo = stacks(&[("a", ""), ("b", r#"after = ["/a"]"#)]);
    for flags in ["-j 2", "--output grouped", "--output prefixed"] {
        for sink in ["> /dev/full", "| true"] {
            let run =
                format!("terrace run {flags} -- sh -c 'seq 30000 && echo ${{PWD##*/}} >> ~/done' {sink}");
            repo.attempt(&format!("set -o pipefail; rm -f ~/done; {run}"))
                .refused(&["cannot write the output"]);
            assert_eq!(repo.read("../home/done"), "a\n", "{run}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_never_writes_to_a_pipe_that_has_lost_its_reader() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    repo.attempt("set -o pipefail; terrace run -- sh -c 'seq 300000 && echo ${PWD##*/} >> ~/done' | head -1")
        .refused(&["cannot write the output"]);
    assert_eq!(repo.read("../home/done"), "a\n");
    // Nor if terrace itself is killed.
    let output = repo.sh("terrace run -- sh -c 'kill -KILL $PPID; seq 300000 && echo end' | tail -n 2");
    assert_eq!(output, "300000\nend\n");
}

#[test]
#[cfg(target_os = "linux")]
fn relayed_output_is_whole_and_in_order() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    let talk = "echo 1; echo 2 >&2; echo 3 > /dev/stdout; echo 4 > /dev/stderr";
    assert_eq!(repo.sh(&format!("terrace run --quiet -- sh -c '{talk}' 2>&1 | xargs")), "1 2 3 4 1 2 3 4\n");
    // What a command leaves running neither holds up the run, nor loses its output.
    let linger = "(until test -f ~/ended; do sleep 0.02; done; echo late) &";
    assert_eq!(repo.sh(&format!("(terrace -C a run -- sh -c '{linger}'; touch ~/ended) | cat")), "late\n");
}

#[test]
fn parallel_output_never_mixes_within_a_line() {
    let repo = stacks(&[("a", ""), ("b", "")]);
    // Each stack waits in the middle of a line until the other has begun its own.
    let talk = "n=${PWD##*/}; printf $n; touch ~/$n; \
        for i in $(seq 1000); do test -f ~/a -a -f ~/b && break; sleep 0.01; done; echo $n; printf end-$n";
    let lines = |mode: &str| {
        let output = repo.sh(&format!("rm -f ~/a ~/b; terrace run -j 2 --output {mode} -- sh -c '{talk}'"));
        output.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let sorted = |mut lines: Vec<String>| {
        lines.sort();
        lines
    };
    assert_eq!(sorted(lines("plain")), ["aa", "bb", "end-a", "end-b"]);
    assert_eq!(sorted(lines("prefixed")), ["/a | aa", "/a | end-a", "/b | bb", "/b | end-b"]);
    let groups = lines("grouped").chunks(3).map(|group| group.join(" ")).collect();
    assert_eq!(sorted(groups), ["==> /a aa end-a", "==> /b bb end-b"]);
}
