use serde_json::{Value, json};

use super::{assert_runs, config, stacks};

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
    repo.sh("git rm -q b/status; git commit -qm mend");
    assert_runs(&repo, "--resume run.json --report run.json", 0, "b c");
    assert_eq!(outcomes(), json!([["/a", "succeeded", 0], ["/b", "succeeded", 0], ["/c", "succeeded", 0]]));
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
